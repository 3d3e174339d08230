"""The reports of a bare table, and of a table of tests."""

from functools import partial

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.result import counted
from metabostat.report import plot
from metabostat.report.contents import shared
from metabostat.report.contents.smaller import codings_table
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.plot.volcanoes import FDR, is_test_table, names_in, term_name
from metabostat.report.spreadsheets import flat

_NAMED, _MOST_VOLCANOES = 5, 8


@document_of.register
def table_report(table: pd.DataFrame) -> Document:
    """One table. That of `compare_codings`, and a table of tests, also get an answer."""
    if table.columns.name == "coding":
        answer = ["The held-out accuracy of each coding. It is not a test; analyse_design gives the p of each factor."]
        sheet = Sheet("codings", "The held-out accuracy of each coding.", table)
        return Document("Codings compared", answer, "none", [Section("Accuracy", [codings_table(table)])], [sheet])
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
    about, ranked = table.attrs, table.sort_values(["q", "p"], kind="stable")
    hits, is_by_feature = ranked[ranked["q"] < FDR], table.index.nlevels == 1
    tested = counted(table["p"].count(), "feature" if is_by_feature else "test")
    answer = [f"Of {tested}, {len(hits) or 'none'} {'have' if len(hits) > 1 else 'has'} q < {FDR:g}."]
    if is_by_feature and len(hits):
        answer += _leading(hits, len(about.get("levels", ())))
    caption = "Each feature's test, coloured where it passes the FDR."
    charts = [Chart("volcano", caption, partial(plot.volcano, table))]
    if not is_by_feature:
        terms = map(term_name, table.index.droplevel(-1).unique()[:_MOST_VOLCANOES])
        charts = [
            Chart(f"volcano_{number}", f"{term}. {caption}", partial(plot.volcano, table, term))
            for number, term in enumerate(terms, start=1)
        ]
    blocks: list[Block] = [_tests_table(ranked), charts]
    title = (
        f"{about['group']}: {about['case']} against {about['reference']}"
        if "case" in about
        else "Tests of each feature"
    )
    return Document(
        title=title,
        answer=answer,
        tone="found" if len(hits) else "none",
        sections=[Section("The tests", [*blocks, Bullets(about.get("notes", ()))])],
        sheets=sheets,
        cautions=about.get("cautions", ()),
        decisions=about.get("decisions", ()),
    )


def _leading(hits: pd.DataFrame, n_groups: int) -> list[str]:
    names = names_in(hits)
    if "higher_in" not in hits or hits["higher_in"].isna().any():
        return [f"The strongest: {listed(names, _NAMED)}."]
    word, by_group = (
        "Highest" if n_groups > 2 else "Higher",
        names.groupby(hits["higher_in"], sort=False, observed=True),
    )
    return [f'{word} in "{level}": {listed(own, _NAMED)}.' for level, own in by_group]


def _tests_table(ranked: pd.DataFrame) -> Table:
    """The columns that a biologist reads come first, under plain titles."""
    about, shown = ranked.attrs, ranked.dropna(axis=1, how="all")
    titles = {"compound": "Compound"} | shared.TEST_TITLES | {"p": "p", "follows_overall_level": "Follows the level"}
    first = [name for name in titles if name in shown]
    caption = "The strongest first."
    if "case" in about:
        caption += f" {shared.changes_caption(about['case'], about['reference'])}"
    return Table(shown[[*first, *shown.columns.drop(first)]].rename(columns=titles), caption, "table", searchable=True)
