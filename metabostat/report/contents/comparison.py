"""The report of a comparison of methods: the answer, the markers, the methods and the checks."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from metabostat.arms.base import titles_of
from metabostat.biology import compounds
from metabostat.biology.compounds import in_compounds, one_per_compound
from metabostat.core.errors import listed
from metabostat.core.result import counted, series, short_number
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.contents.validation import confusion_table, held_out_charts, p_figure, roc_table
from metabostat.report.document import Block, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence, evidence_of
from metabostat.report.methods.feature_tests import describe_tests
from metabostat.report.methods.preparation import data_paragraph, in_fold_sentence
from metabostat.report.plot.fitted import fitted_of
from metabostat.report.profiles import profiles_of
from metabostat.report.wording import titled
from metabostat.workflows.compare.result import Comparison

_BOX_PLOTS = 2
_MOST_IN_HEAT_MAP = 25
_SUMMARY = ["balanced_accuracy", "rmse", "p_adjusted", "verdict", "n_selected", "n_selected_null", "stability"]


@document_of.register
def comparison_report(result: Comparison) -> Document:
    """The answer, the markers, the methods side by side, and the checks."""
    pca = Chart("pca", shared.pca_caption(len(result.prepared.qc) > 0), partial(plot.pca, result))
    (evidence,) = evidence_of(result)
    document = Document(
        title=result.outcome.title,
        answer=result.headline,
        cautions=result.cautions,
        tone="found" if result.evidence or len(evidence.hits) else "none",
        key_figures=_key_figures(result, evidence),
        sections=[_markers(result, evidence), _prediction(result), _selections(result)],
        sheets=_sheets(result),
        methods=comparison_methods(result),
        evidence=[evidence],
        profiles=profiles_of(result),
    )
    return shared.with_checks(document, result, [pca], imputed=True)


def _key_figures(result: Comparison, evidence: Evidence) -> list[tuple[str, str]]:
    """A method is named only if it beats the others; otherwise the figures span them all."""
    summary = result.summary if result.best is None else result.summary.loc[[result.best]]
    whose = titles_of(result.arms)[summary.index[0]] if len(summary) == 1 else f"over {len(summary)} methods"
    smallest_p = result.validation[summary.index[0]].smallest_p
    figures = [
        (f"{len(evidence.hits)} of {len(evidence.rows)}", f"features with q < {evidence.fdr:g}"),
        p_figure(result.p, smallest_p),
    ]
    labels = {metric.name: metric.title for metric in result.outcome.metrics} | {"rmse": "RMSE"}
    for column, label in (labels | {"auc": "AUC within pairs"} if result.paired else labels).items():
        if column in summary and summary[column].notna().any():
            written = short_number if column == "rmse" else "{:z.2f}".format
            ends = dict.fromkeys(map(written, (summary[column].min(), summary[column].max())))
            figures.append((" to ".join(ends), f"held-out {label}, {whose}"))
    return figures


def _markers(result: Comparison, evidence: Evidence) -> Section:
    """The FDR list with its figures, and the rest."""
    hits, limit = evidence.hits, f"q < {evidence.fdr:g}"
    blocks: list[Block] = [f"No feature has {limit}, so there is no list of markers.", _marker_charts(result, evidence)]
    if len(hits):
        voters = series(f"“{titles_of(result.arms)[name]}”" for name in result.voters)
        caption = (
            f"The {counted(len(hits), 'feature')}{in_compounds(result.compounds, hits)} with {limit}, the strongest "
            f"first. {_change_words(result)} "
            f"The consensus is those that are also selected by {voters}."
        )
        blocks[0] = _tests_table(result, evidence, hits, caption)
    if len(others := evidence.rows.index.drop(hits)):
        table = _tests_table(result, evidence, others, f"These do not have {limit}, and should not be read as markers.")
        blocks.append(replace(table, folded_as=f"Look through the {counted(len(others), 'feature')} without evidence"))
    return Section("Markers", blocks)


def _change_words(result: Comparison) -> str:
    if "ratio" in result.univariate:
        return "A hazard ratio is for one standard deviation of the prepared feature, in its own Cox model."
    if result.groups is None:
        scale = "the values as given" if result.scale in ("unknown", "raw", "glog") else "log₂ intensity"
        return (
            f"A change is in {scale} for each unit of “{result.observed.name}”, and the effect size is the partial "
            "correlation."
        )
    if len(result.groups.levels) == 2:
        return shared.changes_caption(result.groups.case, result.groups.reference)
    return "The test is of any difference among the groups, and the effect size runs from 0 to 1."


def _tests_table(result: Comparison, evidence: Evidence, features: pd.Index, caption: str) -> Table:
    more = result.markers.loc[features].reindex(columns=["effect_size", "consensus", "putative"])
    if not features.isin(evidence.hits).any():
        del more["consensus"]
    more = titled(more.replace({"putative": {"": None}}).dropna(axis=1, how="all"), putative="Putative match")
    return shared.tests_table(evidence, more, result, caption, "markers")


def _marker_charts(result: Comparison, evidence: Evidence) -> list[Chart]:
    charts, hits, profiles = shared.effect_charts(evidence), evidence.hits, profiles_of(result)
    if len(hits) > 2:
        caption = (
            "Each marker standardised, in every sample, with gaps in grey. The tree joins markers that move together."
        )
        count = min(len(hits), _MOST_IN_HEAT_MAP)
        charts.append(Chart("heat_map", caption, partial(plot.heat_map, profiles, n_features=count)))
    boxes = "" if profiles.is_quantity else ", with the median and quartiles"
    leading = one_per_compound(result.compounds, hits)[: _BOX_PLOTS - len(charts) % 2]  # figures stand in pairs
    for rank, feature in enumerate(leading, start=1):
        caption = f"{evidence.names[feature]}: observed values{boxes}."
        charts.append(Chart(f"box_plot_{rank}", caption, partial(plot.box_plot, profiles, feature)))
    return charts


def _prediction(result: Comparison) -> Section:
    metric, titles = result.outcome.metric, titles_of(result.arms)
    leader = str(result.summary[metric.name].idxmax())
    scores = {each.name: each.title for each in result.outcome.metrics}
    table = result.summary.reindex(columns=[*scores, *_SUMMARY, "r2y", "q2_apparent"]).dropna(axis=1, how="all")
    table = titled(table, "Method", n_selected_null="Selected if shuffled", q2_apparent="Apparent Q²", **scores)
    caption = (
        f"Performance is measured on held-out samples, with every step refitted in each fold. {metric.title} is 1 for "
        f"perfect prediction and {metric.chance:g} for none. “Selected if shuffled” is the median under shuffled "
        "labels, and stability is the agreement of the selections across folds."
    )
    if "R²Y" in table:
        caption += " R²Y and the apparent Q² are the customary figures, which flatter."
    formats = dict.fromkeys((*scores.values(), "R²Y", "Apparent Q²", "Balanced accuracy", "Stability"), ".2f")
    blocks: list[Block] = [Table(table.rename(titles), caption, "summary", formats | {"Selected if shuffled": "g"})]
    if result.best is None and len(titles) > 1:
        shown = f"Figures of one method's predictions show {titles[leader]}, whose {metric.title} is highest."
        blocks.append(f"No method is clearly the best. {shown}")
    charts = [
        Chart("q2", f"Each method's held-out {metric.title} (± SD over repeats).", partial(plot.q2, result)),
        *held_out_charts(result, result.validation[leader], leader),
    ]
    if isinstance(result.outcome, SurvivalTimes):
        charts.append(Chart("kaplan_meier", shared.HELD_OUT_RISK_GROUPS, partial(plot.kaplan_meier, result, leader)))
    if (fitted := fitted_of(result, None, "scores")).parts.get("scores") is not None:
        caption = (
            f"The customary score plot of {fitted.name}, which saw these samples. It separates even noise, so judge it "
            f"by the held-out {metric.title}."
        )
        charts.append(Chart("fitted_scores", caption, partial(plot.fitted_scores, result)))
    return Section("How well each method predicts", [*blocks, charts])


def _selections(result: Comparison) -> Section:
    charts = []
    if len(result.voters) == 3:
        caption = "The features that three methods share. Areas are not to scale."
        charts.append(Chart("venn", caption, partial(plot.venn, result)))
    if len(result.arms) > 1 and not len(result.arms) == len(result.voters) == 3:
        caption = "Each bar counts the features that are selected by the methods dotted under it, and by no other."
        charts.append(Chart("overlap", caption, partial(plot.overlap, result)))
    for part in ("s_plot", "path", "frequency"):
        learned = fitted_of(result, None, part).parts.get(part)
        if learned is not None and learned.notna().any(axis=None):
            charts.append(shared.model_chart(part, result))
    blocks: list[Block] = [charts, *_by_method(result), _sensitivity(result)]
    if result.evidence is False:
        blocks.insert(0, "No method predicts better than chance, so these lists should not be read as markers.")
    return Section("What each method selects", blocks)


def _by_method(result: Comparison) -> list[Table]:
    """Each method's own columns, for the features that any of them selects."""
    titles = {"n_methods": "Methods", "q": "q"} | result.marker_titles
    table = (
        result.markers.loc[result.markers["n_methods"] > 0, list(titles)].replace("", None).dropna(axis=1, how="all")
    )
    if table.empty:
        return []
    formats = {title: ".0%" if name.endswith("_frequency") else ".2f" for name, title in result.marker_titles.items()}
    caption = "The features that any method selects; “Methods” counts those that do. A VIP is a ranking, not a test."
    shown = shared.feature_table(table.rename(columns=titles), result, caption, "markers", formats, annotated=False)
    return [replace(shown, folded_as="Look up each method's own measure of the features that it selects")]


def _sensitivity(result: Comparison) -> Table:
    names = {arm.family: arm.title for arm in result.arms.values()} | {
        "battery": "Pass the FDR",
        "consensus": "Consensus",
    }
    counts = result.sensitivity.counts.rename(columns=names)
    counts["FDR list retained"] = result.sensitivity.retained["battery"]
    caption = "How many features are selected when one preprocessing choice is changed."
    varied = counts.dropna(axis=1, how="all").rename_axis("Preprocessing")
    return Table(varied, caption, "sensitivity", {"FDR list retained": ".0%"})


def _sheets(result: Comparison) -> list[Sheet]:
    """The markers, the methods' performance, and the other preprocessing."""
    varied = pd.concat({"n_selected": result.sensitivity.counts, "retained": result.sensitivity.retained}, axis=1)
    survival = result.sensitivity.survival
    return [
        Sheet("summary", "One row per method.", result.summary),
        *_of_features(result),
        *_of_methods(result),
        Sheet("sensitivity", "The selections under other preprocessing.", varied.rename_axis("variant")),
        Sheet("survival", "The share of other preprocessing choices that select a feature.", survival),
        Sheet("pca", "PCA scores and outlier distances.", result.pca.scores.rename_axis("sample")),
    ]


def _of_features(result: Comparison) -> list[Sheet]:
    groups, order = result.groups, result.markers.index
    direction = f' Changes are "{groups.case}" over "{groups.reference}".' if groups and len(groups.levels) == 2 else ""
    tests = result.univariate.loc[order[order.isin(result.univariate.index)]]
    sheets = [
        Sheet("markers", f"Every feature that passed the filters, the FDR list first.{direction}", result.markers),
        Sheet(
            "consensus", f"The part of the FDR list that the voting methods select too.{direction}", result.consensus
        ),
        Sheet("univariate", f"Each feature's own test.{direction}", tests),
        Sheet("selected", "Which method selects which feature.", result.selected.loc[order]),
    ]
    if len(followers := result.markers[result.markers["follows_overall_level"].eq(True)]):
        sheets.append(Sheet("overall_level", f"The hits that would not hold after normalising.{direction}", followers))
    if result.compounds["compound"].duplicated().any():
        sheets.append(Sheet("compounds", "Which features are ions of one compound.", result.compounds))
    if result.effects is not None:
        sheets.append(Sheet("effects", f"Hedges' g and power for the consensus.{direction}", result.effects))
    if result.annotations is not None:
        sheets.append(Sheet("annotations", "Putative matches by mass.", result.annotations))
    return sheets


def _of_methods(result: Comparison) -> list[Sheet]:
    null = pd.DataFrame({arm: each.null for arm, each in result.validation.items()}).rename_axis("permutation")
    sheets = [
        Sheet("overlap", "How many features each pair of methods shares.", result.overlap.rename_axis("method")),
        Sheet("pairwise", "Paired comparisons of the methods' held-out performance.", result.pairwise),
        Sheet("predictions", "Each method's held-out prediction.", result.predictions.rename_axis("sample")),
        Sheet("folds", "The fold that held each sample out, in each repeat.", result.folds.rename_axis("sample")),
        Sheet("permutation_null", f"Each method's {result.outcome.metric.title} under shuffled labels.", null),
    ]
    if isinstance(result.outcome, SurvivalTimes):
        curves = pd.concat({arm: each.kaplan_meier for arm, each in result.validation.items()}, names=["method"])
        sheets.append(Sheet("kaplan_meier", "Kaplan-Meier curves of held-out risk groups, with 95% limits.", curves))
    if result.groups is not None:
        rocs, counts = (
            pd.concat({arm: table_of(each) for arm, each in result.validation.items()}, names=["method"])
            for table_of in (roc_table, confusion_table)
        )
        sheets.append(Sheet("roc", "Held-out ROC curves with 95% bands.", rocs))
        sheets.append(
            Sheet("confusion", "Held-out samples by observed and predicted group, averaged over repeats.", counts)
        )
    return sheets


# The Methods text


def comparison_methods(result: Comparison) -> list[str]:
    """The paragraphs, from the data to the validation."""
    tests = describe_tests(result.univariate)
    if "slope" in result.univariate:
        unit = "the analysed value" if result.scale in ("unknown", "raw", "glog") else "log₂ intensity"
        tests += f" A slope is the change in {unit} for each unit of the outcome, with a 95% confidence interval."
    ran_in_r = " The tests ran in R." if result.engines["battery"] == "r" else ""
    return [
        f"{data_paragraph(result)} {in_fold_sentence(result)}",
        " ".join([result.outcome.describe(), *_describe_design(result)]),
        f"{tests}{ran_in_r} A marker had q < {result.settings['fdr']:g}.",
        " ".join(_describe_models(result)),
        " ".join(_describe_validation(result)),
    ]


def _describe_design(result: Comparison) -> list[str]:
    design, sentences = result.design, []
    if design.subject_labels is not None:
        count, column = len(np.unique(design.subjects)), design.subject_labels.name
        sentences.append(f'The {count} subjects in "{column}" were kept whole in all folds, shuffles and resamples.')
    if design.cluster_labels is not None:
        count, column = len(np.unique(design.clusters)), design.cluster_labels.name
        sentences.append(f'So were the {count} clusters of subjects in "{column}".')
    if result.paired:
        sentences.append("The models were fitted to the variation within subjects [@multilevel].")
    if names := design.nuisance.names:
        sentences.append(
            f"The models were adjusted for {listed(names, 50)}, by regressing each feature on these in training rows."
        )
    return sentences


def _describe_models(result: Comparison) -> list[str]:
    settings, titles = result.settings, titles_of(result.arms)
    sentences = ["Methods were compared after Bujak et al. [@selection]."] if len(titles) > 1 else []
    for name, arm in result.arms.items():
        sentences.append(result.arm_sentences[name])
        if arm.recipe is not None:
            shared = result.prepared.recipe.to_dict()
            own = [
                f"{key}={value!r}" for key, value in arm.recipe.to_dict().items() if value not in (shared[key], "auto")
            ]
            sentences.append(f"It had its own preparation ({', '.join(own) or 'with the defaults'}).")
        if arm.bootstrapped and settings["n_bootstraps"]:
            sentences.append(
                f"Its selection frequencies came from {settings['n_bootstraps']} bootstrap resamples, each repeating "
                "any tuning."
            )
    sentences.append(
        f"The consensus is the markers also selected by {'; '.join(titles[name] for name in result.voters)}."
    )
    if result.compounds["compound"].duplicated().any():
        sentences.append(compounds.METHODS)
    if result.annotations is not None:
        sentences.append(f"Selected features were matched to a compound table within {settings['ppm']:g} ppm.")
    return sentences


def _describe_validation(result: Comparison) -> list[str]:
    n_shuffles = len(next(iter(result.validation.values())).null)
    sentences = [
        f"All methods were validated on the same splits, by {_scheme(result)}.",
        "Every step that learns from biological samples, including the presence filter, imputation, scaling, "
        "preselection and tuning, was refitted in each training fold.",
        *(metric.definition for metric in result.outcome.metrics),
    ]
    if result.groups is not None:
        against = "" if len(result.groups.levels) == 2 else ", with each group against the rest"
        sentences.append(f"ROC curves pooled the folds of each repeat{against}.")
    if isinstance(result.outcome, SurvivalTimes):
        sentences.append("Kaplan-Meier curves are of thirds of the samples, by their mean rank in held-out folds.")
    if n_shuffles:
        among = " among samples with like batches and covariates" if result.design.nuisance.names else ""
        adjusted = ", adjusted for the number of methods by the maximum statistic [@westfall_young]"
        ending = adjusted if len(result.arms) > 1 else ""
        sentences.append(
            f"The whole procedure was repeated on {n_shuffles} permutations of the outcome{among}, with "
            f"{result.outcome.metric.title} on one partition as the statistic and p = (b + 1)/(B + 1) "
            f"[@permutation]{ending}."
        )
    else:
        sentences.append("No permutation test was run.")
    return [*sentences, f"The random seed was {result.settings['random_state']}."]


def _scheme(result: Comparison) -> str:
    cv, n_folds = result.settings["cv"], result.folds.iloc[:, 0].nunique()
    if isinstance(cv, str):
        return f'holding out each of the {n_folds} values of "{cv}" in turn'
    scheme = f"{n_folds}-fold cross-validation"
    if cv is None:
        scheme = scheme if result.outcome.strata(result.outcome.y) is None else f"stratified {scheme}"
    elif not isinstance(cv, int):
        scheme += f" ({type(cv).__name__})"
    return f"{counted(result.folds.shape[1], 'repeat')} of {scheme}"
