"""MetaboAnalyst's input: a plain table whose second column or row is the class, even if that is a number."""

from metabostat.core.errors import InputError
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.layout import find_layout
from metabostat.io.plain.orientation import samples_are_rows
from metabostat.io.plain.reader import label_column, read_plain
from metabostat.io.source import Source


def find(source: Source) -> list[Grid]:
    return source.candidates()


def read(source: Source, grid: Grid) -> Peaks:
    layout, sheet = find_layout(grid), source.sample_cells
    table, in_rows = layout.table, samples_are_rows(layout, sheet)
    names = label_column(layout, sheet, in_rows=in_rows)
    if names == table.columns[-1] or (names is None and not in_rows):
        raise InputError(
            f"{grid.name}: the columns are not in MetaboAnalyst's order, names first; "
            f'{grid.place(table.rows[-1], table.columns[0])}. Put the names there, or give format="table".'
        )
    grid.declare(metadata=[table.names[table.columns[1]] if in_rows else layout.labels[names or min(layout.labels)][0]])
    return read_plain(source, grid, usually_in_rows=in_rows)
