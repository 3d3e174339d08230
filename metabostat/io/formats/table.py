"""Any table in either orientation. It is tried last."""

from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Peaks:
    grid = source.grid()
    peaks = read_plain(source, grid)
    if grid.options.start is None:
        peaks.set_aside_subtotals(grid)
    return peaks
