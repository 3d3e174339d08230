"""SERRF's input: the rows `batch`, `sampleType` and `time`, which is the run order, above the row `label`."""

from metabostat.core.sheet import plain
from metabostat.io.formats.stepped import read_stepped
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_ABOVE = ("batch", "sampletype", "time")
_ROLES = {"qc": "qc", "blank": "blank", "standard": r"validat\w*"}


def _grids(source: Source) -> list[Grid]:
    def is_above(grid: Grid, name: str) -> bool:
        return (row := grid.find_row(name)) is not None and row < (grid.find_row("label") or 0)

    return [grid for grid in source.with_header("label") if all(is_above(grid, name) for name in _ABOVE)]


def recognises(source: Source) -> bool:
    return bool(_grids(source))


def read(source: Source) -> Peaks:
    grid = source.only(_grids(source))
    table = TextTable(grid, grid.find_row("label"))
    peaks = read_stepped(table, table.first("label"), "label", ids="label")
    columns = {plain(name): name for name in peaks.samples}
    if "sampletype" in columns:
        peaks.add_roles(peaks.samples[columns["sampletype"]].astype(str).tolist(), _ROLES)
    peaks.settings["run_order"] = columns.get("time")
    return peaks
