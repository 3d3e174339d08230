"""SERRF's input: the rows `batch`, `sampleType` and `time`, which is the run order, above the row `label`."""

from metabostat.core.sheet import plain
from metabostat.io.formats.stepped import read_stepped
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_ABOVE = ("batch", "sampletype", "time")
_ROLES = {"qc": "qc", "blank": "blank", "standard": r"validat\w*"}


def find(source: Source) -> list[Grid]:
    return [grid for grid in source.with_header("label") if all(grid.is_above(name, "label") for name in _ABOVE)]


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row("label"))
    peaks = read_stepped(table, table.first("label"), "label", ids="label")
    columns = {plain(name): name for name in peaks.samples}
    if "sampletype" in columns:
        peaks.add_roles(peaks.samples[columns["sampletype"]].astype(str).tolist(), _ROLES)
    peaks.settings["run_order"] = columns.get("time")
    return peaks
