"""A workbook with the sheets "Data" and "Peak". The features are the columns of Data that Peak names."""

from metabostat.io.grid import Grid
from metabostat.io.joining import match_ids
from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source
from metabostat.io.table import TextTable


def find(source: Source) -> list[Grid]:
    grids = source.candidates()
    return grids if source.part("peak") and (source.options.format or source.part("data") in grids[:1]) else []


def read(source: Source, grid: Grid) -> Peaks:
    peak, header = TextTable(source.part("peak") or grid, ragged=True), TextTable(grid).names
    features = set(match_ids(peak.column(peak.require("name", "Name")), header).values())
    others = [name for name in header if name and name not in features]
    grid.declare(metadata=others, measured=features, orientation="samples_in_rows")
    return read_plain(source, grid)
