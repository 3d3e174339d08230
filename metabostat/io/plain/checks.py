"""Signs that a plain table is damaged, or is not one table."""

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.io import vocabulary as words
from metabostat.io.cells import Kind
from metabostat.io.grid import Grid
from metabostat.io.plain.layout import Layout


def require_header(layout: Layout, label: int | None, side: list[str]) -> None:
    """Refuse a first line that is a row of data like the next."""
    table, grid = layout.table, layout.table.grid
    heads = grid.kinds[table.header, table.columns[1:][~layout.text_columns[1:]]]
    if (heads == Kind.TEXT).any():
        return
    corner = table.names[table.columns[0] if label is None else label]
    known = f"{words.ABOUT_SAMPLES}|{words.ABOUT_FEATURES}|name"
    stems = set(map(words.stem, side))
    if not words.is_named(corner, known) and (
        label is None or words.stem(corner) in stems or words.like_feature(corner) or words.like_sample(corner)
    ):
        raise InputError(
            f'{grid.name}: line {grid.lines[table.header]} starts with "{corner}" and holds numbers, so the header '
            'seems to be missing. Add one, with "sample" or "feature" in its first cell.'
        )


def name_for_unnamed(layout: Layout, column: int) -> str:
    """A name for a column that has none, which only words and the row numbers that R and pandas write may lack."""
    table = layout.table
    if column == table.columns[0] and (table.grid.kinds[table.rows, column] == Kind.INTEGER).all():
        return "row number"
    if not layout.text_columns[table.columns == column].all():
        raise InputError(f"{table.grid.name}: column {column + 1} has numbers but no name. Name it in the header.")
    return f"column {column + 1}"


def require_one_table(layout: Layout, label: int | None, side: list[str], *, in_rows: bool) -> None:
    """Refuse a row of words among the samples, and a second header."""
    table, data = layout.table, np.flatnonzero(~layout.text_rows)
    last = table.columns[~layout.text_columns][-1]
    for row in np.flatnonzero(layout.text_rows):
        if not (len(data) and data[0] < row < data[-1]):
            continue
        repeats_corner = label is not None and side[row] == table.names[label]
        if in_rows or repeats_corner or table.grid.text([table.rows[row]], [last])[0, 0] == table.names[last]:
            column = table.columns[(table.grid.kinds[table.rows[row], table.columns] == Kind.TEXT)][-1]
            raise InputError(
                f"{table.grid.name}: {table.grid.place(table.rows[row], column)}, in a row of words among the "
                "intensities. Remove the row; if a second table starts there, save each in its own file."
            )


def sample_ids(ids: pd.Index, grid: Grid, rows: np.ndarray, label: int | None) -> list[str]:
    """The IDs of samples in rows, none of which may be empty."""
    if label is None:
        grid.notes.add("No column holds sample IDs, so the rows were numbered. Name one with id_column=.", doubt=True)
        return [str(row + 1) for row in range(len(ids))]
    if "" in ids:
        raise InputError(f"{grid.name}: line {grid.lines[rows[list(ids).index('')]]} has no sample ID. Give it one.")
    return list(ids)
