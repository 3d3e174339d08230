"""The Compounds table of Thermo's Compound Discoverer."""

from metabostat.io.exports import read_measure
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_HEADER = (r"rtmin|calcmw|molecularweight", r"(norm|group)?area.*(raw|f\d+|ratio)|grouparea.+")
_MEASURES = {
    "areas": r"area: *(.+?)(?: *\(F\d+\))?",
    "normalised areas": r"norm\.? area: *(.+?)(?: *\(F\d+\))?",
    "group areas": r"group area: *(.+)",
}


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER))
    peaks, measure = read_measure(table, _MEASURES, r".+: .+(\(F\d+\)|\.raw)", "name")
    if measure == "group areas":
        grid.notes.add("Each sample is one of Compound Discoverer's groups, not an injection.", doubt=True)
    return peaks
