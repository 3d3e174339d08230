"""Where a plain table has its header, its words and its intensities: as they are found, or as the user declares."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.grid import Grid, column_position
from metabostat.io.plain.axis import wordy
from metabostat.io.table import TextTable

CELL_RANGE = re.compile(r"([A-Z]{1,4})([1-9]\d*)(?::([A-Z]{1,4})([1-9]\d*))?")
_IDS = f"{words.SAMPLE_ID}|{words.SUBJECT_ID}|{words.FEATURE_ID}|{words.ROW_NUMBER}|name"
_LEADING = 20


@dataclass(frozen=True)
class Layout:
    """A table, with masks over its rows and columns.

    Attributes:
        text_rows: The rows of words, and those above the intensities that the user declared.
        text_columns: The columns of words.
        labels: The columns that could name the rows, by position.
        outside: The columns beside the intensities, if the user declared where those are.
    """

    table: TextTable
    text_rows: np.ndarray
    text_columns: np.ndarray
    labels: dict[int, list[str]]
    outside: np.ndarray | None = None

    @property
    def first_labels(self) -> list[str]:
        return self.labels[min(self.labels)]


def find_layout(grid: Grid, sheet: pd.DataFrame | None = None) -> Layout:
    """The layout of a table that may have this sample sheet."""
    header = None if grid.options.header is None else grid.row_at(grid.options.header)
    if grid.options.start is not None:
        return _declared(grid, header, grid.options.start)
    table = TextTable(grid, header, labels_above=True)
    text, numbers = grid.tally(table.rows, table.columns, axis=0)
    numeric = numbers > text
    numeric[0] = False
    if not numeric.any():
        raise InputError(
            f"{grid.name} has no columns of numbers; {grid.place(table.rows[-1], table.columns[-1])}. Give the peak "
            "table, and delimiter= if its cells were not split. A sample sheet goes in samples=."
        )
    text_rows = wordy(*grid.tally(table.rows, table.columns[numeric], axis=1))
    text_rows |= (table.rows < table.header) & (header is not None)
    text_columns = wordy(*grid.tally(table.rows[~text_rows], table.columns, axis=0))
    in_sheet = set() if sheet is None else set(map(str, sheet.columns))
    named = [
        column
        for column in table.columns[:_LEADING]
        if (name := table.names[column]) in in_sheet or words.is_named(name, _IDS) or words.mentions_id(name)
    ]
    labels = _labels(table, [table.columns[0], *named, *table.columns[text_columns][:_LEADING]])
    return Layout(table, text_rows, text_columns, labels)


def _labels(table: TextTable, columns: list[int]) -> dict[int, list[str]]:
    if (asked := table.grid.options.id_column) is not None:
        if asked not in table.names:
            raise InputError(f'{table.grid.name} has no column "{asked}". It has {listed(table.names)}.')
        columns = [*columns, table.names.index(asked)]
    columns = sorted(set(columns))
    return dict(zip(map(int, columns), table.grid.text(table.rows, columns).T.tolist(), strict=True))


def _declared(grid: Grid, header: int | None, start: str) -> Layout:
    """The intensities fill a range of cells. The rows above it and the columns beside it are metadata."""
    rows, block = _cell_range(grid, start)
    above = np.arange(rows[0])
    if header is not None and header >= rows[0]:
        raise InputError(f'header={grid.options.header} must be above start="{start}", the first cell of intensities.')
    likeliest = grid.likeliest_header(rows[0], block)
    header = likeliest if header is None else header
    if grid.options.orientation != "samples_in_rows" and not grid.can_name(header, block):
        header = likeliest  # samples are often headed by their groups, with their IDs further up
    columns = np.flatnonzero(grid.kinds[rows].any(axis=0))
    columns = np.union1d(columns, block)
    outside = ~np.isin(columns, block)
    filled = grid.kinds[np.ix_(above, block)] != Kind.EMPTY
    is_title = (grid.kinds[above, 0] != Kind.EMPTY) & (2 * filled.sum(axis=1) < len(block)) & (block[0] > 1)
    facts = above[filled.any(axis=1) & ~is_title & (above != header)]
    table = TextTable(grid, header, [*facts, *rows], columns=columns)

    # The annotations may be named in another row than the samples, and each row above them in another column.
    left = columns[columns < block[0]]
    naming = max([header, *above[::-1]], key=lambda row: np.count_nonzero(grid.kinds[row, left]))
    for column, name in zip(left, grid.text([naming], left)[0], strict=True):
        table.names[column] = name
    labels = _labels(table, list(columns[outside][:_LEADING]) or [block[0]])
    for at, cells in enumerate(grid.text(facts, range(block[0]))):
        for column in labels.values():
            column[at] = next(filter(None, cells[::-1]), "")
    text, numbers = grid.tally(rows, columns, axis=0)
    return Layout(table, np.isin(table.rows, facts), outside & (text > numbers), labels, outside)


def _cell_range(grid: Grid, start: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns from a cell such as D6, or in a range such as D6:K90, less those that are only words."""
    left, top, right, bottom = CELL_RANGE.findall(start)[0]
    rows = np.flatnonzero((grid.lines >= int(top)) & (grid.lines <= int(bottom or grid.lines[-1])))
    columns = np.arange(grid.kinds.shape[1])[column_position(left) : column_position(right) + 1 if right else None]
    if not len(rows) or not len(columns) or rows[0] == 0:
        raise InputError(f'start="{start}" must be a cell of {grid.name}, below its header. {grid.remedy}')
    text, numbers = grid.tally(rows, columns, axis=0)
    is_headed = grid.kinds[: rows[0], columns].any(axis=0)
    is_remark = (grid.kinds[rows] != Kind.EMPTY).sum(axis=1) == 1
    rows = rows[~is_remark | (grid.lengths[rows] > columns[-1]) | bool(bottom)]
    columns = columns[(numbers > 0) | (is_headed & (text == 0))]
    if not numbers.any():
        raise InputError(f'{grid.name} has no numbers from start="{start}" on. {grid.remedy}')
    return rows, columns
