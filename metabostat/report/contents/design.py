"""The report of a designed experiment."""

import re
from functools import partial

import pandas as pd

from metabostat.core.errors import listed
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.contents.smaller import codings_table
from metabostat.report.document import Block, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.methods.design import design_methods
from metabostat.report.wording import p_value
from metabostat.workflows.design.result import ALPHA, DesignResult

_BOX_PLOTS, _NAMED = 2, 3
_SUMMARY = {
    "kind": "Kind",
    "n_levels": "Levels",
    "accuracy": "Accuracy",
    "accuracy_sd": "SD over splits",
    "chance": "Chance",
    "p": "p",
    "p_adjusted": "Adjusted p",
    "p_paired": "Paired p",
    "n_components": "Components",
}
_INTERACTIONS = {
    "df": "df",
    "share": "Share of variation",
    "f": "Pseudo-F",
    "p": "p",
    "p_adjusted": "Adjusted p",
    "interact": "Interact",
    "scale": "Scale",
    "n_features": f"Features at q ≤ {ALPHA}",
}


@document_of.register
def design_report(result: DesignResult, codings: pd.DataFrame | None = None) -> Document:
    """The answer, the audit, each factor's results, the interactions, the features and the ledger."""
    summary = result.summary
    return Document(
        title=" × ".join(summary.index),
        answer=[
            *(sentence for sentence in result.headline if sentence not in result.audit.warnings),
            *_leading(result),
        ],
        cautions=result.audit.warnings,
        tone="found" if (summary["p_adjusted"] <= ALPHA).any() else "none",
        key_figures=[
            (f"{row['accuracy']:.0%}", f"{name} predicted right; {p_value(row['p'])}")
            for name, row in summary.iterrows()
        ],
        sections=[
            shared.audit_section(result, shared.qc_charts(result)),
            _overview(result, codings),
            *(_factor(result, name, number) for number, name in enumerate(summary.index, start=1)),
            _effects(result),
            _features(result),
            shared.ledger_section(result.ledger),
        ],
        sheets=_sheets(result, codings),
        methods=design_methods(result, codings),
    )


def _leading(result: DesignResult) -> list[str]:
    """The first features of each factor for which there is evidence."""
    top = result.top_features.groupby("factor", sort=False)["feature"]
    return [
        f'For "{name}", the features of highest VIP are {listed(features.head(_NAMED))}.'
        for name, features in top
        if result.summary.loc[name, "p_adjusted"] <= ALPHA
    ]


def _overview(result: DesignResult, codings: pd.DataFrame | None) -> Section:
    table = result.summary[list(_SUMMARY)].dropna(axis=1, how="all").rename(columns=_SUMMARY).rename_axis("Factor")
    caption = (
        "Accuracy is measured on held-out samples. Chance is its mean when that factor is shuffled within the levels "
        "of the others. The paired p is the published figure, and is not a permutation p."
    )
    formats = dict.fromkeys(("Accuracy", "SD over splits", "Chance"), ".1%")
    blocks: list[Block] = [Table(table, caption, "summary", formats)]
    if codings is not None:
        blocks.append(codings_table(codings))
    caption = "The response that the model was given: a row for each cell of the design."
    blocks.append([Chart("y_coding", caption, partial(plot.y_coding, result))])
    return Section("The factors", blocks)


def _factor(result: DesignResult, name: str, number: int) -> Section:
    # A file name may hold neither every character nor two names that differ only in case.
    stem = "_".join([str(number), *re.findall("[a-z0-9]+", name.lower())])[:30]
    caption = "Held-out predictions for each true level, averaged over the splits."
    charts = [Chart(f"confusion_{stem}", caption, partial(plot.confusion, result, name))]
    if pd.notna(result.summary.loc[name, "p"]):
        caption = (
            "Accuracy with this factor shuffled. The test uses fewer splits, so the line may differ from the table."
        )
        charts.append(Chart(f"null_{stem}", caption, partial(plot.factor_null, result, name)))
    caption = "The features that the model of all samples relies on most. A VIP is a ranking, not a test."
    charts.append(Chart(f"vip_{stem}", caption, partial(plot.vip, result, name)))
    caption = "This factor's effect with the residuals added. It is a fit to all samples, not a validation."
    charts.append(Chart(f"asca_{stem}", caption, partial(plot.asca_scores, result, name)))
    top = result.top_features.loc[result.top_features["factor"] == name, "feature"]
    for rank, feature in enumerate(top.head(_BOX_PLOTS), start=1):
        caption = f"{feature}: observed values in each cell, with the median and quartiles."
        charts.append(Chart(f"box_plot_{stem}_{rank}", caption, partial(plot.box_plot, result, feature, name)))
    blocks: list[Block] = [charts]
    if result.summary.loc[name, "p_adjusted"] > ALPHA:
        blocks.insert(0, "There is no evidence for this factor, so its top features should not be read as markers.")
    if len(within := result.conditional_accuracy[result.conditional_accuracy["factor"] == name]):
        table = within[["given", "level", "accuracy"]].set_axis(["Within", "Level", "Accuracy"], axis=1)
        caption = f"How well “{name}” is predicted within each level of another factor."
        blocks.append(Table(table, caption, "conditional_accuracy", {"Accuracy": ".1%"}))
    return Section(f"Factor: {name}", blocks)


def _effects(result: DesignResult) -> Section:
    formats = {"Share of variation": ".1%", "Sum of squares": ".4g"}
    asca = result.asca.table_.rename(columns=_INTERACTIONS | {"sum_of_squares": "Sum of squares"})
    caption = (
        "ASCA: the variation that each effect explains. Shares add up to 100% only in a balanced design. "
        "An effect without a p was not tested."
    )
    blocks: list[Block] = [Table(asca.rename_axis("Effect"), caption, "asca", formats)]
    if len(result.interactions):
        table = result.interactions.rename(columns=_INTERACTIONS).rename_axis("Pair")
        caption = "Whether the effect of one factor depends on another. The answer holds for the scale named."
        blocks.append(Table(table, caption, "interactions", formats))
    if len(carriers := _carriers(result)) and len(carriers := carriers[carriers["q"] <= ALPHA]):
        table = carriers.reset_index().rename(columns={"interaction": "Pair", "feature": "Feature", "f": "F"})
        caption = f"The features whose own interaction has q ≤ {ALPHA}."
        shown = table[["Feature", "Pair", "F", "p", "q"]]
        blocks.append(Table(shown, caption, "interaction_features", searchable=True))
    return Section("Variation and interactions", blocks)


def _carriers(result: DesignResult) -> pd.DataFrame:
    if not result.interaction_features:
        return pd.DataFrame()
    return pd.concat(result.interaction_features, names=["interaction", "feature"])


def _ranked_vip(result: DesignResult) -> pd.DataFrame:
    return result.vip.loc[result.vip.max(axis=1).sort_values(ascending=False, kind="stable").index]


def _features(result: DesignResult) -> Section:
    vip = _ranked_vip(result).add_prefix("VIP, ")
    caption = "Each feature's VIP for each factor, the highest first. A VIP above 1 is common in pure noise."
    return Section("Features", [shared.feature_table(vip, result, caption, "vip", dict.fromkeys(vip.columns, ".2f"))])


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
    annotated = vip.join(shared.annotations_for(vip, result))
    sheets = [
        Sheet("summary", "One row per factor.", result.summary),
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
        Sheet("permutation_null", "Each factor's accuracy when it is shuffled.", result.null),
    ]
    if result.conditional_confusion:
        within = _long(result.conditional_confusion, ["factor", "given", "level", "true", "predicted"])
        sheets += [
            Sheet("conditional_accuracy", "Accuracy within each level of another factor.", result.conditional_accuracy),
            Sheet("conditional_confusion", "Confusion within each level of another factor.", within),
            Sheet("interactions", "The test of each pair of factors.", result.interactions),
        ]
    if len(carriers := _carriers(result)):
        sheets.append(Sheet("interaction_features", "Each feature's part in each interaction.", carriers))
    if codings is not None:
        sheets.append(Sheet("codings", "The held-out accuracy of each coding.", codings))
    return sheets + shared.quality_sheets(result, result.ledger)
