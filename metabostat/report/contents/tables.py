"""The reports of a bare table, of a table of tests, of a cross-check, and of a result that has no report of its own."""

from dataclasses import replace

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.result import Result, counted
from metabostat.featurewise.univariate import GroupComparison
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence, evidence_of, is_test_table
from metabostat.report.profiles import Profiles
from metabostat.report.spreadsheets import flat
from metabostat.report.wording import titled
from metabostat.workflows.crosscheck.run import Crosscheck

_NAMED = 5
_MOST_VOLCANOES = 8
_SHOWN = ["effect_size", "p", "test", "vip_low", "vip_high", "selectivity_ratio", "p_permutation", "p_association"]
_TITLES = {
    "vip_low": "VIP, 95% from",
    "vip_high": "VIP, to",
    "p_permutation": "Permutation p",
    "p_association": "p of association",
}


@document_of.register
def result_report(result: Result) -> Document:
    """The headline, the leading tables and the notes."""
    tables = result.leading_tables()
    sheets = [Sheet(f"table_{number}", title, tables[title]) for number, title in enumerate(tables, start=1)]
    sections = [Section(sheet.about, [Table(sheet.table, sheet=sheet.name)]) for sheet in sheets]
    if result.notes:
        sections.append(Section("Notes", [Bullets(result.notes)]))
    return Document(type(result).__name__, result.headline, "none", sections, sheets, decisions=result.decisions)


@document_of.register
def crosscheck_report(result: Crosscheck) -> Document:
    """Each quantity's distance from R."""
    table = titled(result.table[["analysis", "quantity", "verdict", "difference", "tolerance", "measure", "package"]])
    caption = "The largest difference between the engines. A check that was not run has not passed."
    section = Section("The checks", [Bullets(result.notes), Table(table, caption, "crosscheck", searchable=True)])
    sheet = Sheet("crosscheck", "Each quantity's largest difference from R.", result.table)
    return Document("Cross-check against R", result.headline, "found" if result.passed else "alert", [section], [sheet])


@document_of.register
def table_report(table: pd.DataFrame) -> Document:
    """One table. That of `compare_codings`, and a table of tests, also get an answer."""
    if table.columns.name == "coding":
        answer = ["The held-out accuracy of each coding. It is not a test; analyse_design gives the p of each factor."]
        sheet = Sheet("codings", "The held-out accuracy of each coding.", table)
        return Document(
            "Codings compared", answer, "none", [Section("Accuracy", [shared.codings_table(table)])], [sheet]
        )
    sheets = [Sheet("table", "The table that was saved.", table)]
    if is_test_table(table):
        return _tests_report(table, sheets)
    answer = [f"A table of {counted(len(table), 'row')} and {counted(table.shape[1], 'column')}."]
    section = Section("Table", [Table(flat(table), sheet="table", searchable=True)])
    return Document("Table", answer, "none", [section], sheets)


@document_of.register
def series_report(values: pd.Series) -> Document:
    """One column, such as the frequencies of `bootstrap_selection`."""
    return table_report(values.to_frame())


def _tests_report(table: pd.DataFrame, sheets: list[Sheet]) -> Document:
    about, terms = table.attrs, evidence_of(table)
    source: GroupComparison | None = getattr(about.get("source"), "comparison", None)
    n_hits, n_tests = sum(len(each.hits) for each in terms), sum(len(each.rows) for each in terms)
    tested = counted(n_tests, "feature" if len(terms) == 1 else "test")
    answer = [f"Of {tested}, {n_hits or 'none'} {'have' if n_hits > 1 else 'has'} q < {terms[0].fdr:g}."]
    if len(terms) == 1 and n_hits:
        answer += _leading(terms[0])
    sections = [_term_section(each, number, source, len(terms)) for number, each in enumerate(terms, start=1)]
    if about.get("notes"):
        sections.append(Section("Notes", [Bullets(about["notes"])]))
    document = Document(
        title=f"{about['group']}: {about['case']} against {about['reference']}"
        if "case" in about
        else "Tests of each feature",
        answer=answer,
        tone="found" if n_hits else "none",
        sections=sections,
        sheets=sheets,
        cautions=about.get("cautions", ()),
        decisions=about.get("decisions", ()),
        evidence=terms,
    )
    return document if source is None or len(terms) > 1 else _with_its_data(document, table, source)


def _with_its_data(document: Document, table: pd.DataFrame, source: GroupComparison) -> Document:
    """A table of `univariate_tests` knows its values, and so also whether rows were cut from it."""
    groups, analysis, sheet = source.groups, source.analysis, source.study.features
    if n_cut := len(source.values.columns.difference(table.index)):
        n_tested = source.values.shape[1]
        cut = f"This table holds {n_tested - n_cut} of the {n_tested} features that were tested. Each q allows for all."
        document = replace(document, cautions=[cut, *document.cautions])
        sheet = sheet[sheet.index.isin(table.index)]
    labels = groups.labels.astype(pd.CategoricalDtype(groups.levels)).rename(groups.column)
    values = source.values.loc[:, source.values.columns.isin(sheet.index)]
    return replace(
        document,
        decisions=[*document.decisions, *shared.steps_before_tests(analysis)],
        profiles=Profiles.ranked_by(document.evidence[0], values, labels, source.scale, sheet),
        ledger=None if analysis is None else analysis.ledger,
    )


def _leading(evidence: Evidence) -> list[str]:
    names, higher_in = evidence.names[evidence.hits], evidence.rows.loc[evidence.hits, "higher_in"]
    if higher_in.isna().any() or (higher_in == "").any():
        return [f"The strongest: {listed(names, _NAMED)}."]
    by_group = names.groupby(higher_in, sort=False, observed=True)
    return [f'{evidence.higher} "{level}": {listed(own, _NAMED)}.' for level, own in by_group]


def _term_section(evidence: Evidence, number: int, source: GroupComparison | None, n_terms: int) -> Section:
    """Of a table that is not our own, every further column is shown under the name that the user gave it."""
    rows = evidence.table.loc[evidence.rows.index]
    more = titled(rows.filter(_SHOWN), **_TITLES)
    if "Test" in more and more["Test"].nunique() == 1:
        del more["Test"]
    if source is None:
        own = rows.drop(columns=[*_SHOWN, *evidence.rows], errors="ignore")
        more = more.join(own.rename(columns={name: f"{name}, as given" for name in more}))
    caption = "The strongest first."
    if len(evidence.levels) == 2:
        caption += f" {shared.changes_caption(evidence.levels[1], evidence.levels[0])}"
    blocks: list[Block] = [shared.tests_table(evidence, more.dropna(axis=1, how="all"), source, caption, "table")]
    if number <= _MOST_VOLCANOES:
        blocks.append(shared.effect_charts(evidence, "" if n_terms == 1 else f"_{number}"))
    return Section("The tests" if n_terms == 1 else evidence.term, blocks)
