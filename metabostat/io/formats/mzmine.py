"""MZmine's legacy (GNPS) export, and its full one."""

from metabostat.io.exports import features_in_rows, left_out, measure_columns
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


def _grids(source: Source) -> list[Grid]:
    return [grid for header in _HEADERS for grid in source.with_header(*header)]


def recognises(source: Source) -> bool:
    return bool(_grids(source))


def read(source: Source) -> Peaks:
    grid = source.only(_grids(source))
    table = TextTable(grid, grid.find_row(r".+peak(area|height)|datafile.+"))
    samples, ids = measure_columns(table, _MEASURES)
    peaks = features_in_rows(table, samples, "(row)?id", ids=ids, skip=left_out(table, _PER_FILE, samples))
    peaks.set_aside_rows_without_position(grid)
    return peaks
