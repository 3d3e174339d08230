"""The report of a designed experiment."""

import re
from dataclasses import replace
from functools import partial

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.names import display_names
from metabostat.core.result import counted, series
from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import evidence_of
from metabostat.report.methods.feature_tests import about_hits, default_model
from metabostat.report.methods.preparation import SCALINGS, data_paragraph, in_fold_sentence
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import p_value, titled
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.shared import ALPHA

_MOST_MARKER_PLOTS, _PLOTS_PER_EFFECT = 8, 2
_FEW_FACTORS, _MOST_CELLS_DRAWN = 4, 64
"""With more factors each gets one figure, and with more cells the Y coding is only a table."""
_SUMMARY = ["kind", "n_levels", "p", "p_adjusted", "n_markers", "accuracy", "accuracy_sd", "chance", "p_paired"]
_MARKERS = ["q", "effect", "estimate", "low", "high", "highest_in", "lowest_in", "p"]
_TITLES = {"n_levels": "Levels", "n_markers": "Markers", "accuracy_sd": "SD over splits", "p_paired": "Paired p"}
_ASCA_TITLES = {"share": "Share of variation", "f": "Pseudo-F", "n_features": "Markers"}
_CODINGS = {
    "structured": "a structured response: a binary block for each categorical factor and one column for each "
    "ordinal factor",
    "cells": "one class for each cell of the design",
    "separate": "a separate PLS-DA for each factor",
    "joint": "blocks for the factors and their interactions, decoded jointly over the cells",
}
_SCHEMES = {
    "replicate": "each holding out one replicate of every cell",
    "subject": "each holding out whole subjects, with identical rows counted as one subject",
    "k-fold": "drawn by grouped k-fold, since cells lacked replicates",
}


@document_of.register
def design_report(result: DesignResult, codings: pd.DataFrame | None = None) -> Document:
    """The answer, the markers, the tests, how well each factor is predicted, and the checks."""
    summary, found = result.summary, result.summary["p_adjusted"] <= ALPHA
    document = Document(
        title=" × ".join(summary.index),
        answer=[*_overview(result), *result.headline],
        cautions=result.cautions,
        tone="found" if found.any() or result.interactions["interact"].any() or len(result.markers) else "none",
        key_figures=[
            (str(row["n_markers"]), f"markers of {name}; adjusted {p_value(row['p_adjusted'])}")
            for name, row in summary.iterrows()
        ],
        evidence=evidence_of(result),
        profiles=_profiles(result),
        sections=[
            _markers(result),
            _effects(result),
            *(_factor(result, name) for name in summary.index),
            _model(result, codings),
        ],
        sheets=_sheets(result, codings),
        methods=design_methods(result, codings),
    )
    return shared.with_checks(document, result, imputed=True)


def _profiles(result: DesignResult) -> Profiles:
    """A large study's page holds the values of the first features only, so those of every effect lead."""
    q = pd.DataFrame({effect: tests["q"] for effect, tests in result.asca.features_.items()})
    ranked = q.min(axis=1).sort_values(kind="stable").index
    return replace(profiles_of(result, result.summary["n_markers"].idxmax()), values=result.values[ranked])


def _overview(result: DesignResult) -> list[str]:
    """One line above the verdicts on several factors, of which the first is no more important than the rest."""
    if len(result.summary) < 2:
        return []
    found = [f'"{name}"' for name in result.summary.index[result.summary["p_adjusted"] <= ALPHA]]
    if n_interactions := int(result.interactions["interact"].sum()):
        found.append(counted(n_interactions, "interaction"))
    return [
        f"There is evidence for {series(found)}." if found else "No factor or interaction passes its test as a whole."
    ]


def _stem(result: DesignResult, effect: str) -> str:
    """A file name may hold neither every character nor two names that differ only in case."""
    number = result.asca.table_.index.get_loc(effect) + 1
    return "_".join([str(number), *re.findall("[a-z0-9]+", effect.lower())])[:30]


def _markers(result: DesignResult) -> Section:
    markers = result.markers
    if markers.empty:
        return Section("Markers", ["No feature is a marker of a factor or of an interaction."])
    columns = [*_MARKERS, "follows_overall_level"] if markers["follows_overall_level"].any() else _MARKERS
    table = titled(markers.set_index("feature")[columns].dropna(axis=1, how="all"), estimate="Difference")
    caption = f"The features at q < {result.settings['fdr']:g} for each effect."
    if markers["estimate"].notna().any():
        levels = (column.cat.categories for _, column in result.factors.items())
        directions = [f"“{each[1]}” less “{each[0]}”" for each in levels if len(each) == 2]
        caption += f" Differences are {series(directions)}." if directions else " A difference is a slope."
    ranked = markers.assign(rank=markers.groupby("effect").cumcount() + 1).query(f"rank <= {_PLOTS_PER_EFFECT}")
    drawn = ranked.sort_values(["rank", "q"], kind="stable").head(_MOST_MARKER_PLOTS).sort_index()
    charts = [_marker_chart(result, *row) for row in drawn[["effect", "feature", "name", "rank"]].to_numpy()]
    shown = shared.feature_table(table, result, caption, "markers", {}, terms=markers["effect"].tolist())
    return Section("Markers", [shown, charts])


def _marker_chart(result: DesignResult, effect: str, feature: str, name: str, rank: int) -> Chart:
    stem = f"{_stem(result, effect)}_{rank}"
    if effect in result.summary.index:
        caption = f"{name}, a marker of {effect}: observed values, with the median and quartiles."
        return Chart(f"box_plot_{stem}", caption, partial(plot.box_plot, result, feature, effect))
    caption = f"{name}, a marker of {effect}: means and standard errors. Without an interaction the lines are parallel."
    return Chart(f"interaction_{stem}", caption, partial(plot.interaction, result, effect, feature))


def _effects(result: DesignResult) -> Section:
    table = titled(result.summary[[*_SUMMARY, "n_components"]].dropna(axis=1, how="all"), "Factor", **_TITLES)
    caption = (
        "The verdict on a factor is its adjusted p. Accuracy says how well one model predicts it in held-out samples, "
        "and chance is that accuracy with the factor shuffled. The paired p is the published figure, and is not a test."
    )
    formats = dict.fromkeys(("Accuracy", "SD over splits", "Chance", "Share of variation"), ".1%")
    blocks: list[Block] = [Table(table, caption, "summary", formats)]
    if len(result.interactions):
        table = titled(result.interactions, "Pair", **_ASCA_TITLES)
        caption = "Whether the effect of one factor depends on another. The answer holds for the scale named."
        blocks.append(Table(table, caption, "interactions", formats))
    table = titled(result.asca.table_[["df", "share", "f", "p"]], "Effect", **_ASCA_TITLES)
    caption = "ASCA: the variation that each effect explains. Shares add up to 100% only in a balanced design."
    return Section("Factors and interactions", [*blocks, Table(table, caption, "asca", formats)])


def _factor(result: DesignResult, name: str) -> Section:
    row, stem, blocks = result.summary.loc[name], _stem(result, name), list[Block]()
    caption = "Held-out predictions for each true level, averaged over the splits."
    charts = [Chart(f"confusion_{stem}", caption, partial(plot.confusion, result, name))]
    if len(result.summary) <= _FEW_FACTORS:
        caption = "This factor's effect with the residuals added. It is a fit to all samples, not a validation."
        charts.append(Chart(f"asca_{stem}", caption, partial(plot.asca_scores, result, name)))
        if pd.notna(row["chance"]):
            caption = "The accuracy in single test sets, with the real levels and with shuffled ones."
            charts.append(Chart(f"null_{stem}", caption, partial(plot.factor_null, result, name)))
        caption = "The features that the model of all samples relies on most. A VIP is a ranking, not a test."
        charts.append(Chart(f"vip_{stem}", caption, partial(plot.vip, result, name)))
    if row["p_adjusted"] > ALPHA:
        blocks.append("This factor is not shown to have an effect on the table as a whole, so its VIPs may be noise.")
    blocks.append(charts)
    if len(within := result.conditional_accuracy[result.conditional_accuracy["factor"] == name]):
        table = within[["given", "level", "accuracy"]].set_axis(["Within", "Level", "Accuracy"], axis=1)
        caption = f"How well “{name}” is predicted within each level of another factor."
        blocks.append(Table(table, caption, "conditional_accuracy", {"Accuracy": ".1%"}))
    return Section(f"Factor: {name}", blocks)


def _ranked_vip(result: DesignResult) -> pd.DataFrame:
    return result.vip.loc[result.vip.max(axis=1).sort_values(ascending=False, kind="stable").index]


def _model(result: DesignResult, codings: pd.DataFrame | None) -> Section:
    vip = _ranked_vip(result).add_prefix("VIP, ")
    caption = "Each feature's VIP for each factor, the highest first. A VIP above 1 is common in pure noise."
    blocks: list[Block] = [shared.feature_table(vip, result, caption, "vip", dict.fromkeys(vip.columns, ".2f"))]
    if codings is not None:
        blocks.append(shared.codings_table(codings))
    if len(result.cells) <= _MOST_CELLS_DRAWN:
        caption = "The response that the model was given: a row for each cell of the design."
        blocks.append([Chart("y_coding", caption, partial(plot.y_coding, result))])
    return Section("The model", blocks)


def _by_feature(result: DesignResult, tables: dict[str, pd.DataFrame], kind: str) -> pd.DataFrame:
    """Tables by feature, one under the other, with the compound names if there are any."""
    table = pd.concat(tables, names=[kind, "feature"])
    ids = table.index.get_level_values("feature")
    names = display_names(result.study.features)[ids].to_numpy()
    return table if (names == ids).all() else table.assign(name=names)


def _long(matrices: dict, names: list[str]) -> pd.DataFrame:
    """Confusion matrices with different levels, as one table with a row per entry."""
    return pd.concat({key: table.stack() for key, table in matrices.items()}).rename_axis(names).to_frame("share")


def _sheets(result: DesignResult, codings: pd.DataFrame | None) -> list[Sheet]:
    vip = _ranked_vip(result).rename_axis("feature")
    confusion = _long(result.confusion, ["factor", "true", "predicted"])
    scores, loadings = (
        (pd.concat(parts, axis=1) if parts else pd.DataFrame()).rename_axis(rows)
        for parts, rows in ((result.asca.scores_, "sample"), (result.asca.loadings_, "feature"))
    )
    by_factor = {name: result.asca.features_[name] for name in result.summary.index}
    annotated = vip.join(shared.annotations_for(vip, result))
    sheets = [
        Sheet("summary", "One row per factor.", result.summary),
        Sheet("markers", "The hits of each factor and interaction.", result.markers),
        Sheet("factor_features", "Each feature's test of each factor.", _by_feature(result, by_factor, "factor")),
        Sheet("confusion", "The share of each true level that was predicted as each level.", confusion),
        Sheet("vip", "Each feature's VIP for each factor, with its annotations.", annotated),
        Sheet("column_vip", "The VIP for each column of Y.", result.column_vip.loc[vip.index].rename_axis("feature")),
        Sheet("top_features", "The features of highest VIP for each factor.", result.top_features),
        Sheet("asca", "The variation that each effect explains, and its test.", result.asca.table_),
        Sheet("asca_scores", "Each effect's scores.", scores),
        Sheet("asca_loadings", "Each effect's loadings.", loadings),
        Sheet("y_coding", "The Y of each cell.", result.y_coding),
        Sheet("cells", "The samples and replicates of each cell.", result.cells),
        Sheet("sample_accuracy", "How often each sample was right.", result.sample_accuracy.rename_axis("sample")),
        Sheet("wrong_blocks", "The share of predictions by factors wrong.", result.wrong_blocks.to_frame()),
        Sheet("splits", "The accuracy and component count in each split.", result.splits),
        Sheet("permutation_null", "Each factor's accuracy in a test set when it is shuffled.", result.null),
    ]
    if result.conditional_confusion:
        within = _long(result.conditional_confusion, ["factor", "given", "level", "true", "predicted"])
        sheets += [
            Sheet("conditional_accuracy", "Accuracy within each level of another factor.", result.conditional_accuracy),
            Sheet("conditional_confusion", "Confusion within each level of another factor.", within),
            Sheet("interactions", "The test of each pair of factors.", result.interactions),
        ]
    if result.interaction_features:
        carriers = _by_feature(result, result.interaction_features, "interaction")
        sheets.append(Sheet("interaction_features", "Each feature's part in each interaction.", carriers))
    if codings is not None:
        sheets.append(Sheet("codings", "The held-out accuracy of each coding.", codings))
    return sheets


# The Methods text


def design_methods(result: DesignResult, codings: pd.DataFrame | None) -> list[str]:
    """The paragraphs, from the data to the model."""
    return [
        f"{data_paragraph(result)} {in_fold_sentence(result)}",
        _describe_tests(result),
        _describe_model(result, codings),
    ]


def _describe_model(result: DesignResult, codings: pd.DataFrame | None) -> str:
    settings = result.settings
    sentences = [
        f"Features were {SCALINGS[settings['scaling']]}, and modelled by the native engine's PLS with "
        f"{_CODINGS[settings['coding']]} [@structured].",
    ]
    if isinstance(settings["ordinal"], dict):
        spacings = (f'"{name}": {spacing}' for name, spacing in settings["ordinal"].items() if spacing)
        sentences.append(f"Ordinal levels were spaced as follows: {'; '.join(spacings)}.")
    if weights := settings["block_weights"]:
        sentences.append(f"Blocks were weighted: {series(f'{name} by {value:g}' for name, value in weights.items())}.")
    if result.n_filled_low:
        sentences.append(
            f"In features with more gaps than the table's random ones explain ({result.n_filled_low} in all the "
            "samples), the model saw half the training minimum instead of the neighbours' values."
        )
    if result.design.nuisance.names:
        sentences.append("The model saw each feature less its regression on the adjusted columns in the training set.")
    sentences.append(
        f"Accuracy was estimated by double cross-validation over {len(result.splits)} splits, "
        f"{_SCHEMES[result.scheme]}. The number of components, at most {settings['max_components']}, was chosen by "
        f"{_inner_loop(result)} within each training set, where the presence filter, imputation and scaling "
        "were also refitted. A factor's VIP is the largest among its columns of Y, in the model of all samples."
    )
    if settings["n_permutations"]:
        sentences.append("Accuracy by chance is the mean over shuffles of a factor within the levels of the others.")
    if codings is not None:
        sentences.append(f"The codings {series(codings.columns)} were compared on the same splits.")
    seed = settings["random_state"]
    return " ".join([*sentences, "The run was not seeded." if seed is None else f"The random seed was {seed}."])


def _inner_loop(result: DesignResult) -> str:
    is_small = (~result.held_out).sum(axis=1) <= LEAVE_ONE_OUT_UP_TO
    loops = ("leave-one-out" if small else f"{INNER_FOLDS}-fold" for small in is_small.unique())
    return f"{' or '.join(loops)} cross-validation"


def _describe_tests(result: DesignResult) -> str:
    design, count = result.design, result.settings["n_permutations"]
    factors = series(f'"{name}" ({row["kind"]}, {row["n_levels"]} levels)' for name, row in result.summary.iterrows())
    sentences = [
        f"The design had {len(result.cells)} cells, formed by {factors}.",
        f"The variation was partitioned by ASCA [@asca], with type {result.asca.ss_type_} sums of squares.",
    ]
    if design.nuisance.names:
        sentences.append(f"Every effect was adjusted for {listed(design.nuisance.names, 50)}.")
    if (units := design.subject_labels if design.cluster_labels is None else design.cluster_labels) is not None:
        sentences.append(
            f'The {design.clusters.max() + 1} values of "{units.name}" were the units of all tests and splits, and '
            "each effect was tested in its own error stratum."
        )
    sentences.append(_shuffles(count) if count else "No permutation test was run.")
    if count and result.values.isna().any(axis=None):
        sentences.append(
            "For each such test, gaps were imputed by censored regression without that effect; where a detection limit "
            "made most of them and levels differed in spread, they were given random errors."
        )
    model = default_model(has_repeats=units is not None, has_gaps=bool(result.values.isna().any(axis=None)))
    sentences.append(f"Each feature was tested for each effect (type III) in {model}")
    sentences.append(
        f"The false discovery rate was controlled at {result.settings['fdr']:g} within each effect [@fdr]."
    )
    return " ".join([*sentences, *about_hits(result.markers, result.compounds)])


def _shuffles(count: int) -> str:
    return (
        f"Each effect was tested on all features at once by up to {count} permutations of its independent units "
        "within the design's blocks, or rotations for an effect within subjects, after weighting the units to equal "
        "variance. The statistic joined two scores, the moderated variance explained summed over features and the sum "
        "of their likelihood ratios, with p = (b + 1)/(B + 1) [@permutation] and Holm's adjustment over the factors "
        "and over the interactions."
    )
