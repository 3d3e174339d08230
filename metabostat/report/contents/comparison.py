"""The report of a comparison of selection methods."""

from functools import partial

import pandas as pd

from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Block, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.methods.comparison import comparison_methods
from metabostat.report.wording import method_name
from metabostat.workflows.compare.result import Comparison

_BOX_PLOTS = 4
_SUMMARY = {
    "n_selected": "Selected",
    "n_selected_null": "Selected if shuffled",
    "r2y": "R²Y",
    "q2": "Q²",
    "q2_apparent": "Apparent Q²",
    "auc": "AUC",
    "p": "p",
    "p_adjusted": "Adjusted p",
    "stability": "Stability",
    "verdict": "Verdict",
}
_MARKERS = {
    "consensus": "Consensus",
    "n_methods": "Methods",
    "higher_in": "Higher in",
    "log2_fold_change": "log₂ fold change",
    "effect_size": "Effect size",
    "q": "q",
    "vip_opls_uv": "VIP (UV)",
    "lasso_frequency": "LASSO frequency",
    "putative": "Putative match",
    "identical_to": "Identical to",
}


@document_of.register
def comparison_report(result: Comparison) -> Document:
    """The answer, the audit, the methods side by side, the markers and the ledger."""
    groups, best = result.groups, result.summary["q2"].idxmax()
    pca = Chart("pca", shared.pca_caption(len(result.prepared.qc) > 0), partial(plot.pca, result))
    row = result.summary.loc[best]
    return Document(
        title=f"{groups.column}: {groups.case} against {groups.reference}",
        answer=[sentence for sentence in result.headline if sentence not in result.audit.warnings],
        cautions=result.audit.warnings,
        tone="found" if result.evidence else "none",
        key_figures=[
            ("not tested" if pd.isna(result.p) else f"{result.p:.3g}", "permutation p, over all methods"),
            (f"{row['q2']:z.2f}", f"held-out Q², {method_name(best)}"),
            (f"{row['auc']:.2f}", f"held-out AUC, {method_name(best)}"),
            (f"{len(result.consensus)} of {len(result.markers)}", "features in the consensus"),
        ],
        sections=[
            shared.audit_section(result, [*shared.qc_charts(result), pca]),
            _methods_compared(result, best),
            _markers(result),
            shared.ledger_section(result.ledger),
        ],
        sheets=_sheets(result),
        methods=comparison_methods(result),
    )


def _methods_compared(result: Comparison, best: str) -> Section:
    table = result.summary[list(_SUMMARY)].dropna(axis=1, how="all").rename(index=method_name, columns=_SUMMARY)
    caption = (
        "Q² and AUC are measured on held-out samples, with every step refitted in each fold. R²Y and the apparent Q² "
        "are the customary figures, which flatter. “Selected if shuffled” is the median under shuffled labels, and "
        "stability is the agreement of the selections across folds."
    )
    formats = dict.fromkeys(("R²Y", "Q²", "Apparent Q²", "AUC", "Stability"), ".2f") | {"Selected if shuffled": "g"}
    charts = [
        Chart(
            "opls_scores",
            "Each sample is scored by models that never saw it, averaged over the repeats. Unlike fitted scores, "
            "these do not separate noise.",
            partial(plot.opls_scores, result),
        ),
        Chart("q2", "Held-out Q² (± SD over repeats), and the apparent Q².", partial(plot.q2, result)),
        Chart("roc", "ROC curves of held-out samples, averaged over the folds.", partial(plot.roc, result)),
    ]
    if result.settings["n_permutations"]:
        caption_null = (
            "The best method's Q² under shuffled labels. Real and shuffled labels use one partition, so the line may "
            "differ from the table's Q². The p is this method's own, before adjustment."
        )
        charts.append(Chart("permutation_null", caption_null, partial(plot.permutation_null, result, best)))
    summary = Table(table.rename_axis("Method"), caption, "summary", formats)
    return Section("The methods compared", [summary, charts])


def _markers(result: Comparison) -> Section:
    markers = result.markers
    columns = [name for name in _MARKERS if name in markers and (markers[name].notna() & (markers[name] != "")).any()]
    table = markers[columns].rename(columns=_MARKERS)
    caption = (
        f"The best supported first. Changes are “{result.groups.case}” over “{result.groups.reference}”. The consensus "
        "is what OPLS-DA (UV), FDR + OPLS-DA (UV) and the LASSO all select; “Methods” counts the methods that select "
        "a feature."
    )
    formats = dict.fromkeys(("log₂ fold change", "Effect size", "VIP (UV)"), ".2f") | {"LASSO frequency": ".0%"}
    blocks: list[Block] = []
    if result.evidence is False:
        blocks.append("There is no evidence of a difference, so these features should not be read as markers.")
    blocks += [shared.feature_table(table, result, caption, "markers", formats), _charts(result)]
    names = {"battery": "Tests", "opls": "OPLS-DA", "fdr_opls": "FDR + OPLS-DA", "lasso": "LASSO"}
    counts = result.sensitivity.counts.rename(columns=names | {"consensus": "Consensus"})
    counts["Consensus retained"] = result.sensitivity.retained["consensus"]
    caption = "How many features are selected when one preprocessing choice is changed."
    varied = counts.dropna(axis=1, how="all").rename_axis("Preprocessing")
    blocks.append(Table(varied, caption, "sensitivity", {"Consensus retained": ".0%"}))
    return Section("Markers" if result.evidence else "Features", blocks)


def _charts(result: Comparison) -> list[Chart]:
    volcano = "Each feature's own test, as in the table, coloured where it passes the FDR."
    if result.univariate["log2_fold_change"].isna().all():
        volcano += " Fold changes are not available, so the effect size is shown."
    captions = {
        "volcano": volcano,
        "venn": "The features that three methods share; the centre is the consensus. Areas are not to scale.",
        "s_plot": "Each feature's contribution to the predictive score, and its reliability, in all the samples.",
        "lasso_path": "Coefficients as the penalty is relaxed to the chosen value. The largest are named.",
    }
    if result.settings["n_bootstraps"]:
        captions["selection_frequency"] = "How often the LASSO, tuned again on each resample, selects a feature."
    charts = [Chart(name, caption, partial(getattr(plot, name), result)) for name, caption in captions.items()]
    shown = _BOX_PLOTS - len(charts) % 2  # figures stand in pairs
    for rank, feature in enumerate(result.markers.index[: 0 if result.evidence is False else shown], start=1):
        caption = f"{feature}: observed values, with the median and quartiles."
        charts.append(Chart(f"box_plot_{rank}", caption, partial(plot.box_plot, result, feature)))
    return charts


def _sheets(result: Comparison) -> list[Sheet]:
    direction = f'Changes are "{result.groups.case}" over "{result.groups.reference}".'
    null = pd.DataFrame({arm: each.null for arm, each in result.validation.items()}).rename_axis("permutation")
    roc = pd.concat({arm: each.roc.curve for arm, each in result.validation.items()}, names=["method"])
    order, sensitivity = result.markers.index, result.sensitivity
    varied = pd.concat({"n_selected": sensitivity.counts, "retained": sensitivity.retained}, axis=1)
    sheets = [
        Sheet("summary", "One row per method.", result.summary),
        Sheet("consensus", f"The features that three methods agree on. {direction}", result.consensus),
        Sheet("markers", f"Every feature that passed the filters, best first. {direction}", result.markers),
        Sheet("univariate", f"Each feature's tests. {direction}", result.univariate.loc[order]),
        Sheet("selected", "Which method selects which feature.", result.selected.loc[order]),
        Sheet("effects", f"Hedges' g and power for the consensus. {direction}", result.effects),
        Sheet("overlap", "How many features each pair of methods shares.", result.overlap.rename_axis("method")),
        Sheet("pairwise", "Paired comparisons of the methods' held-out Q² and AUC.", result.pairwise),
        Sheet("predictions", "Held-out predictions, from 0 (reference) to 1 (case).", _by_sample(result.predictions)),
        Sheet("roc", "Held-out ROC curves with 95% bands.", roc),
        Sheet("permutation_null", "Each method's Q² under shuffled labels.", null),
        Sheet("sensitivity", "The selections under other preprocessing.", varied.rename_axis("variant")),
        Sheet("survival", "The share of other preprocessing choices that select a feature.", sensitivity.survival),
        Sheet("pca", "PCA scores and outlier distances.", _by_sample(result.pca.scores)),
        *shared.quality_sheets(result, result.ledger),
    ]
    if result.annotations is not None:
        sheets.append(Sheet("annotations", "Putative matches by mass.", result.annotations))
    return sheets


def _by_sample(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename_axis("sample")
