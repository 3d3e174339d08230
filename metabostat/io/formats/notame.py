"""notame's spreadsheet: rows about samples, such as `Injection_order`, above the features of all LC-MS modes."""

from metabostat.io.formats.stepped import find_step, read_stepped
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADER = (r"mass|(average)?mz", r"rt|retentiontime|averagertmin", "split|column|featureid|ionmode")


def find(source: Source) -> list[Grid]:
    grids = [grid for grid in source.with_header(*_HEADER) if grid.find_row("injectionorder") is not None]
    return [grid for grid in grids if find_step(grid, grid.find_row(*_HEADER)) and grid.find_row("filetype") is None]


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER))
    for column in table.find("mass"):
        table.names[column] = "m/z"  # which is what notame means by it
    peaks = read_stepped(table, find_step(grid, table.header), "featureid", ids="sampleid", heading="Datafile")
    if not table.find("featureid"):
        modes = table.frame(table.find("split") or table.find("column|(ion)?mode")).to_numpy()
        peaks.features.index = ["_".join([*mode, name]) for mode, name in zip(modes, peaks.features.index, strict=True)]
    return peaks
