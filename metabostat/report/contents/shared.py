"""The parts that several reports have: what was done, tables of features, the audit, the QCs and the ledger."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import pandas as pd

from metabostat.core.names import display_names
from metabostat.core.study import Study
from metabostat.preprocess.analysis import Analysis
from metabostat.report import plot
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table
from metabostat.report.evidence import Evidence
from metabostat.report.methods.preparation import steps_taken
from metabostat.report.wording import FOLLOWS_LEVEL, titled
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.features.result import FormulaFits
from metabostat.workflows.inspection import Inspection
from metabostat.workflows.panel.result import Panel

Checked = Comparison | DesignResult | Panel | FormulaFits
Audited = Checked | Inspection

_VERDICTS = ["refused", "warning", "note", "ok"]
_MOST_ANNOTATIONS = 8
_LONGEST_ANNOTATION = 60
_MOST_INTERVALS = 15


class HasStudy(Protocol):
    """A result that knows its study."""

    @property
    def study(self) -> Study: ...


HELD_OUT_RISK_GROUPS = (
    "Kaplan-Meier curves of thirds of the samples, ranked by models that never saw them, with 95% bands. With delayed "
    "entry they start once each third has ten at risk."
)
MODEL_CHARTS: dict[str, tuple[Callable[..., object], str]] = {
    "scores": (plot.fitted_scores, "Each sample on the first components. Any ellipse holds about 95% of a class."),
    "loadings": (plot.loadings, "Each feature on the same components."),
    "vip": (plot.vip, "The features that the model relies on most. A VIP is a ranking, not a test."),
    "s_plot": (plot.s_plot, "Each feature's contribution to the predictive score, and its reliability."),
    "standardised_coef": (plot.coefficients, "The largest coefficients."),
    "path": (plot.lasso_path, "Coefficients as the penalty is relaxed to the chosen value. The largest are named."),
    "frequency": (plot.selection_frequency, "How often the method, tuned again on each resample, selects a feature."),
}
"""The figure of each part of a fitted model."""


def model_chart(part: str, result: object) -> Chart:
    draw, caption = MODEL_CHARTS[part]
    return Chart(draw.__name__, caption, partial(draw, result))


def steps_before_tests(analysis: Analysis | None) -> list[str]:
    """The steps, such as logarithms, before the tests of each feature. A named test may have had no analysis."""
    if analysis is None:
        return ["The values were tested as they stand."]
    return steps_taken(analysis.prepared, analysis.values, imputed=False)


def effect_charts(evidence: Evidence, suffix: str = "") -> list[Chart]:
    """One term's volcano plot, and the changes of its leading hits."""
    caption = "Each feature's own test, coloured where it passes the FDR. A point opens its card."
    charts = [Chart(f"volcano{suffix}", caption, partial(plot.volcano, evidence), evidence.term)]
    if len(evidence.hits) and evidence.has_intervals:
        caption = "The strongest hits. Having been chosen for their changes, they tend to overstate them."
        draw = partial(plot.changes, evidence, n_features=min(len(evidence.hits), _MOST_INTERVALS))
        charts.append(Chart(f"changes{suffix}", caption, draw, evidence.term))
    return charts


def tests_table(evidence: Evidence, more: pd.DataFrame, result: HasStudy | None, caption: str, sheet: str) -> Table:
    """One term's tests of the features that index `more`, whose columns follow."""
    titles = {"q": "q", "higher_in": evidence.higher, "estimate": evidence.measure, "low": "95% from", "high": "to"}
    rows = evidence.rows.loc[more.index]
    shown = rows[[*titles, "contrast"]].rename(columns=titles | {"contrast": "Contrast"}).dropna(axis=1, how="all")
    if rows["follows_overall_level"].any():
        shown[FOLLOWS_LEVEL] = rows["follows_overall_level"]
        caption += " A hit that follows the overall level would not hold if the samples were normalised."
    shown = pd.concat([shown, more.drop(columns=shown.columns, errors="ignore")], axis=1)
    formats = {"Effect size": ".2f"} | dict.fromkeys((evidence.measure, "95% from", "to"), evidence.number_format)
    if result is not None:
        return feature_table(shown, result, caption, sheet, formats, terms=evidence.term)
    named = shown.rename(index=evidence.names).rename_axis("Feature")
    return Table(named, caption, sheet, formats, searchable=True, features=list(shown.index), terms=evidence.term)


def qc_charts(result: Audited) -> list[Chart]:
    """The figures that the study's QCs and run order allow."""
    charts, prepared = [], result.prepared
    if result.study.run_order is not None and len(prepared.qc):
        caption = "A typical feature over the run: of those kept, the middle one by QC CV before correction."
        charts.append(Chart("drift_before", caption, partial(plot.drift, result)))
        if prepared.correction:
            caption = "The same feature after correction. Each QC is corrected without its own value."
            charts.append(Chart("drift_after", caption, partial(plot.drift, result, corrected=True)))
    if prepared.quality["qc_cv"].notna().any():
        caption = "The CV of each feature in the pooled QCs. A curve further to the left is more precise."
        charts.append(Chart("qc_cv", caption, partial(plot.qc_cv, result)))
    return charts


def pca_caption(has_qcs: bool) -> str:
    """What a PCA figure shows."""
    qcs = " The QCs are projected in, and should cluster tightly." if has_qcs else ""
    return f"PCA of the UV-scaled samples. The dashed line is Hotelling's 95% ellipse of all of them.{qcs}"


def changes_caption(case: str, reference: str) -> str:
    """How to read the tests of two groups."""
    return (
        f"Changes are “{case}” over “{reference}”, and a log₂ fold change of 1 is a doubling. The effect size runs "
        "from −1 to 1."
    )


def with_checks(document: Document, result: Checked, charts: Sequence[Chart] = (), *, imputed: bool) -> Document:
    """With what every analysis reports: what was done to the data, the audit, the QCs and what was dropped.

    `imputed` says whether any of its models needed the gaps filled in.
    """
    checks = [audit_section(result, charts), ledger_section(result.ledger, result.study)]
    return replace(
        document,
        decisions=[*result.decisions, *steps_taken(result.prepared, result.values, imputed=imputed)],
        ledger=result.ledger,
        sections=[*document.sections, *checks],
        sheets=[*document.sheets, *quality_sheets(result, result.ledger)],
    )


def audit_section(result: Audited, charts: Sequence[Chart]) -> Section:
    """The checks of the design, the gravest first; the quality figures; and the notes."""
    table = result.audit.table.sort_values("verdict", key=lambda verdict: verdict.map(_VERDICTS.index), kind="stable")
    columns = ["verdict", "factor", "finding"] if len(set(table["factor"]) - {""}) > 1 else ["verdict", "finding"]
    columns += ["advice"] if table["advice"].any() else []
    checks = Table(titled(table[columns]), "Checks of the design, the gravest first.", "audit")
    notes = [note for note in result.notes if note not in result.audit.notes]
    return Section("Checks", [checks, [*charts, *qc_charts(result)], Bullets(notes)])


def ledger_section(ledger: pd.DataFrame, study: Study | None = None) -> Section:
    """How many features and samples each rule dropped, and then each of them."""
    blocks: list[Block] = ["No feature and no sample was dropped."]
    if len(ledger):
        counts = ledger.groupby(["kind", "rule"], sort=False).size().rename("dropped").reset_index()
        caption = "Each feature or sample that was dropped, with the value that the rule judged and its limit."
        rows = ledger[["name", "kind", "rule", "value", "limit"]].sort_values("kind", ascending=False, kind="stable")
        if study is not None:
            named = rows["name"].map(display_names(study.features)).where(rows["kind"] == "feature")
            rows = rows.assign(name=named.astype(object).fillna(rows["name"]))
        blocks = [Table(titled(counts)), Table(titled(rows), caption, "ledger", searchable=True)]
    return Section("What was dropped", blocks)


def quality_sheets(result: Audited, ledger: pd.DataFrame) -> list[Sheet]:
    """The audit, the ledger and, if there are QCs, each feature's figures in them."""
    sheets = [
        Sheet("audit", "The checks of the design.", result.audit.table),
        Sheet("ledger", "Each dropped feature or sample, with the rule and the value.", ledger),
    ]
    if len(quality := result.prepared.quality.dropna(how="all")):
        about = "Each feature's presence and CV in the QCs, and its correction."
        sheets.append(Sheet("qc", about, quality.rename_axis("feature")))
    return sheets


def annotations_for(table: pd.DataFrame, result: HasStudy) -> pd.DataFrame:
    """The feature sheet for a table's rows, under names that the table does not use. Block, m/z and RT lead."""
    sheet = result.study.features.loc[table.index].dropna(axis=1, how="all")
    sheet = sheet[sorted(sheet.columns, key=lambda name: name not in ("block", "mz", "rt"))]
    return sheet.rename(columns=lambda name: f"{name}_annotation" if name in table else str(name))


def feature_table(
    table: pd.DataFrame,
    result: HasStudy,
    caption: str,
    sheet: str,
    formats: dict[str, str],
    *,
    annotated: bool = True,
    terms: str | Sequence[str] = "",
) -> Table:
    """A searchable table of features that can be clicked, under their compound names, with a few annotations.

    `table` is indexed by feature ID, and a feature may have several rows. A row's card leads with its term.
    """
    ids, names = table.index, display_names(result.study.features).loc[table.index]
    known = annotations_for(table, result) if annotated else table[[]]
    known = known[[title for title, column in known.items() if not _only_repeats(column, names)]]
    legible = [
        name for name in known if known[name].dropna().astype(str).str.len().quantile(0.9) <= _LONGEST_ANNOTATION
    ]
    annotations = known[legible[:_MOST_ANNOTATIONS]]  # spectra and structures would fill the page
    if annotations.shape[1] < known.shape[1]:
        caption += f" More annotations are in tables/{sheet}.csv."
    formats = formats | dict.fromkeys(annotations.columns, ".10g")  # masses need their digits
    own_ids = table[[]] if (names == ids).all() else ids.to_frame(name="ID")
    parts = [table, _ions(result, ids) if annotated else table[[]], own_ids, annotations]
    shown = pd.concat([part.reset_index(drop=True) for part in parts], axis=1).set_axis(pd.Index(names, name="Feature"))
    return Table(shown, caption, sheet, formats, searchable=True, features=ids.tolist(), terms=terms)


def _ions(result: HasStudy, ids: pd.Index) -> pd.DataFrame:
    """The compound and the ion of each feature that shares its compound with others, if the result has `compounds`."""
    compounds = getattr(result, "compounds", None)
    if compounds is None:
        return pd.DataFrame(index=ids)
    grouped = compounds[compounds["compound"].duplicated(keep=False)].reindex(ids)
    names = grouped["compound"].map(display_names(result.study.features))
    return pd.DataFrame({"Ion of": names.to_numpy(), "Ion": grouped["ion"].to_numpy()}).dropna(axis=1, how="all")


def _only_repeats(column: pd.Series, names: pd.Series) -> bool:
    """Whether an annotation says nothing that the features' names do not."""
    pairs = zip(column, names, strict=True)
    return column.dtype.kind == "O" and all(pd.isna(own) or name.startswith(str(own).strip()) for own, name in pairs)


def codings_table(codings: pd.DataFrame) -> Table:
    """The table of `compare_codings`."""
    caption = "The held-out accuracy of each coding of Y, on the same splits."
    return Table(codings.rename_axis("Factor"), caption, "codings", dict.fromkeys(codings.columns, ".1%"))
