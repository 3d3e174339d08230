"""asari's preferred or full feature table. The samples follow its fixed columns."""

from metabostat.io.exports import samples_beside
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADER = ("idnumber", "mz", "rtime", "parentmasstrackid|cselectivity|goodnessfitting")
_OWN = (
    r"idnumber|mz|rtime(leftbase|rightbase)?|parentmasstrackid|peakarea|cselectivity|goodnessfitting|snr"
    r"|detectioncounts"
)


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER, spare=1)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER, spare=1))
    peaks = samples_beside(source, table, table.find(_OWN), "idnumber", by_layout=True)
    peaks.features["rt"] = peaks.features[table.names[table.require("rtime", "rtime")]]
    return peaks
