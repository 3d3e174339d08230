"""The parts that several reports have: the audit, the QCs and the ledger."""

from functools import partial

import pandas as pd

from metabostat.report import plot
from metabostat.report.document import Block, Bullets, Chart, Section, Sheet, Table
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.inspection import Inspection

Prepared = Comparison | DesignResult | Inspection
_VERDICTS = ["refused", "warning", "note", "ok"]
_MOST_ANNOTATIONS, _LONGEST = 8, 60


def qc_charts(result: Prepared) -> list[Chart]:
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
    return f"PCA of the UV-scaled samples. The dashed line is Hotelling's 95% ellipse.{qcs}"


def audit_section(result: Prepared, charts: list[Chart]) -> Section:
    """The checks of the design, the gravest first; the quality figures; and the notes."""
    table = result.audit.table.sort_values("verdict", key=lambda verdict: verdict.map(_VERDICTS.index), kind="stable")
    columns = ["verdict", *["factor"] * (len(set(table["factor"]) - {""}) > 1), "finding"]
    checks = Table(table[columns].rename(columns=str.capitalize), "Checks of the design.", "audit")
    notes = [note for note in result.notes if note not in result.audit.notes]
    return Section("Audit and quality control", [Bullets(notes), charts, checks])


def ledger_section(ledger: pd.DataFrame) -> Section:
    """How many features and samples each rule dropped, and then each of them."""
    blocks: list[Block] = ["No feature and no sample was dropped."]
    if len(ledger):
        counts = ledger.groupby(["kind", "rule"], sort=False).size().rename("dropped").reset_index()
        caption = "Each feature or sample that was dropped, with the value that the rule judged and its limit."
        rows = ledger[["name", "kind", "rule", "value", "limit"]].sort_values("kind", ascending=False, kind="stable")
        blocks = [
            Table(counts.rename(columns=str.capitalize)),
            Table(rows.rename(columns=str.capitalize), caption, "ledger", searchable=True),
        ]
    return Section("What was dropped", blocks)


def quality_sheets(result: Prepared, ledger: pd.DataFrame) -> list[Sheet]:
    """The audit, the ledger and, if there are QCs, each feature's figures in them."""
    sheets = [
        Sheet("audit", "The checks of the design.", result.audit.table),
        Sheet("ledger", "Each dropped feature or sample, with the rule and the value.", ledger),
    ]
    if len(quality := result.prepared.quality.dropna(how="all")):
        about = "Each feature's presence and CV in the QCs, and its correction."
        sheets.append(Sheet("qc", about, quality.rename_axis("feature")))
    return sheets


def annotations_for(table: pd.DataFrame, result: Prepared) -> pd.DataFrame:
    """The feature sheet for a table's rows, m/z and retention time first, under names that the table does not use."""
    sheet = result.study.features.loc[table.index].dropna(axis=1, how="all")
    sheet = sheet[sorted(sheet.columns, key=lambda name: name not in ("mz", "rt"))]
    return sheet.rename(columns=lambda name: f"{name}_annotation" if name in table else str(name))


def feature_table(table: pd.DataFrame, result: Prepared, caption: str, sheet: str, formats: dict[str, str]) -> Table:
    """A searchable table of features with their first few annotations, whose masses need more digits."""
    known = annotations_for(table, result)
    legible = [name for name in known if known[name].dropna().astype(str).str.len().quantile(0.9) <= _LONGEST]
    annotations = known[legible[:_MOST_ANNOTATIONS]]  # spectra and structures would fill the page
    if annotations.shape[1] < known.shape[1]:
        caption += f" More annotations are in tables/{sheet}.csv."
    formats = formats | dict.fromkeys(annotations.columns, ".10g")
    return Table(table.join(annotations).rename_axis("Feature"), caption, sheet, formats, searchable=True)
