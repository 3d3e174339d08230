"""The reports of an inspection, a cross-check and a bare table."""

from functools import partial

import pandas as pd

from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.workflows.crosscheck.run import Crosscheck
from metabostat.workflows.inspection import Inspection


@document_of.register
def inspection_report(result: Inspection) -> Document:
    """What was read, the audit, and the QCs before and after correction."""
    description = result.description.rename_axis("Property").to_frame("As read")
    sheets = [
        Sheet("description", "What was read.", description),
        *shared.quality_sheets(result, result.prepared.ledger),
    ]
    charts, caption = [], shared.pca_caption(len(result.prepared.qc) > 0)
    for name, overview in (("pca_before", result.pca_before), ("pca_after", result.pca_after)):
        if overview is not None:
            charts.append(Chart(name, caption, partial(plot.pca, result, corrected=name == "pca_after")))
            sheets.append(Sheet(name, "PCA scores and outlier distances.", overview.scores.rename_axis("sample")))
    read, qc = [Table(description)], result.qc.rename_axis("Stage")
    if len(qc):
        read.append(Table(qc, formats={"median QC CV": ".1%"}))
        sheets.append(Sheet("qc_summary", "The QC CV before and after correction.", qc))
    roles, n_features = result.study.roles.value_counts(), result.study.intensities.shape[1]
    n_warnings = len(result.audit.warnings)
    return Document(
        title="Inspection of a study",
        answer=[
            f"The study has {roles.get('sample', 0)} samples, {roles.get('qc', 0)} QCs, {roles.get('blank', 0)} blanks "
            f"and {n_features} features.",
            f"The audit gave {n_warnings or 'no'} warning{'s' * (n_warnings > 1)}.",
            *(["No group was named, so confounding was not checked."] * (not result.settings["group"])),
        ],
        cautions=result.audit.warnings,
        tone="none",
        key_figures=[(f"{cv:.1%}", f"median QC CV {stage}") for stage, cv in qc["median QC CV"].items()],
        sections=[
            Section("What was read", read),
            shared.audit_section(result, charts + shared.qc_charts(result)),
            shared.ledger_section(result.prepared.ledger),
        ],
        sheets=sheets,
    )


@document_of.register
def crosscheck_report(result: Crosscheck) -> Document:
    """Each quantity's distance from R."""
    table = result.table[["analysis", "quantity", "verdict", "difference", "tolerance", "measure", "package"]]
    caption = "The largest difference between the engines. A check that was not run has not passed."
    noted = result.table[result.table["note"] != ""].groupby("note", sort=False)["analysis"]
    notes = Bullets([f"{', '.join(analyses.unique())}: {note}" for note, analyses in noted])
    return Document(
        title="Cross-check against R",
        answer=[result.headline, f"{result.title}."],
        tone="found" if result.passed else "alert",
        sections=[Section("The checks", [notes, Table(table, caption, "crosscheck", searchable=True)])],
        sheets=[Sheet("crosscheck", "Each quantity's largest difference from R.", result.table)],
    )


def codings_table(codings: pd.DataFrame) -> Table:
    """The table of `compare_codings`."""
    caption = "The held-out accuracy of each coding of Y, on the same splits."
    return Table(codings.rename_axis("Factor"), caption, "codings", dict.fromkeys(codings.columns, ".1%"))
