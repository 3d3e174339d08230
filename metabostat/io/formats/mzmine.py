"""MZmine's legacy (GNPS) export, and its full one."""

from metabostat.io.exports import read_measure
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADERS = (("row(id|mz|retentiontime)", r".+peak(area|height)"), ("id", r"datafile.+"))
_MEASURES = {
    "areas": r"(.+?) (?:filtered )?peak area|datafile:([^:]+):area",
    "heights": r"(.+?) (?:filtered )?peak height|datafile:([^:]+):height",
}
_PER_FILE = r"datafile:.+|.+ (peak|feature) (status|name|m/z|rt|duration|charge|#|fwhm|tailing|asym|area|height).*"


def find(source: Source) -> list[Grid]:
    return [grid for header in _HEADERS for grid in source.with_header(*header)]


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(r".+peak(area|height)|datafile.+"))
    peaks = read_measure(table, _MEASURES, _PER_FILE, "(row)?id")[0]
    peaks.set_aside_rows_without_position(grid)
    return peaks
