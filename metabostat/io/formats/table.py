"""Any table in either orientation. It is tried last."""

from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source


def find(source: Source) -> list[Grid]:
    return source.candidates()


def read(source: Source, grid: Grid) -> Peaks:
    peaks = read_plain(source, grid)
    if grid.options.start is None:
        peaks.set_aside_subtotals(grid)
    return peaks
