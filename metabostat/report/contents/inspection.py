"""The report of an inspection."""

from functools import partial

from metabostat.models.structure import Structure
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.document import Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.methods.preparation import steps_taken
from metabostat.report.plot.quality import colourable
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
        caption = "An inspection filters nothing. By default an analysis drops the features that miss the limit."
        read.append(Table(qc, caption, formats={"median QC CV": ".1%"}))
        sheets.append(Sheet("qc_summary", "The QC CV before and after correction.", qc))
    if result.structure is not None:
        sheets += _structure_sheets(result.structure)
    ledger = result.prepared.ledger
    return Document(
        title="Inspection of a study",
        answer=result.headline,
        decisions=[*result.decisions, *_for_the_pca(result)],
        features=result.study.features,
        ledger=ledger,
        cautions=result.audit.warnings,
        tone="none",
        key_figures=[(f"{cv:.1%}", f"median QC CV {stage}") for stage, cv in qc["median QC CV"].items()],
        sections=[
            Section("What was read", read),
            *_structure_sections(result),
            shared.audit_section(result, charts),
            *([shared.ledger_section(ledger, result.study)] if len(ledger) else []),
        ],
        sheets=sheets,
    )


def _structure_sections(result: Inspection) -> list[Section]:
    if (structure := result.structure) is None:
        return []
    n_samples, n_features = structure.shape
    charts = [Chart("scree", "The variance of each principal component.", partial(plot.scree, result))]
    if len(structure.variance):
        caption = (
            "Each column on its own, less what chance would explain, with subjects allowed for. Columns that go "
            "together claim the same variance."
        )
        if structure.shares_shape != structure.shape:
            caption += " From a sample of {} samples and {} features.".format(*structure.shares_shape)
        charts.append(Chart("variance_shares", caption, partial(plot.variance_shares, result)))
        caption = "The percentage of each component's variance that a column explains, where its q is under 0.05."
        charts.append(Chart("component_associations", caption, partial(plot.component_associations, result)))
    evident = structure.variance.index[structure.variance["q"] < 0.05]
    for number, column in enumerate(colourable(result.study, evident)[:2], start=1):
        if len(components := structure.components_of(column)) == 2:
            caption = f'The two components that go most with "{column}".'
            charts.append(Chart(f"scores_{number}", caption, partial(plot.pca, result, column, components=components)))
    for name, shown, total, draw in (
        ("samples", len(structure.sample_correlations), n_samples, plot.sample_map),
        ("features", len(structure.feature_correlations), n_features, plot.correlation_map),
    ):
        which = f"the {total}" if shown == total else f"a random {shown} of the {total}"
        caption = f"Pearson's correlations among {which} {name} of the PCA, clustered by Ward's method."
        charts.append(Chart(f"{name}_map", caption, partial(draw, result)))
    return [Section("What structures the table", [charts])]


def _structure_sheets(structure: Structure) -> list[Sheet]:
    return [
        Sheet("components", "The share of variance of each component.", structure.explained.to_frame()),
        Sheet("variance", "The share of the table's variance that each column explains alone.", structure.variance),
        Sheet("associations", "Each component against each column.", structure.associations),
    ]


def _for_the_pca(result: Inspection) -> list[str]:
    prepared = result.prepared
    return [] if result.pca_before is None else steps_taken(prepared, prepared.study.intensities, imputed=True)
