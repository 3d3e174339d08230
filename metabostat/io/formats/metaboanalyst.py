"""MetaboAnalyst's input: a plain table whose second column or row is the class, even if that is a number."""

from dataclasses import replace

from metabostat.io.peaks import Peaks
from metabostat.io.plain.layout import find_layout
from metabostat.io.plain.orientation import samples_are_rows
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source


def recognises(source: Source) -> bool:
    """Never: these files have no mark of their own, and read as plain tables when their labels are words."""
    return False


def read(source: Source) -> Peaks:
    grid = source.grid()
    layout = find_layout(grid)
    table, in_rows = layout.table, samples_are_rows(layout, source.sample_cells)
    label = table.names[table.columns[1]] if in_rows else layout.first_labels[0]
    grid.options = replace(grid.options, metadata=[*grid.options.metadata, label])
    return read_plain(source, grid, usually_in_rows=in_rows)
