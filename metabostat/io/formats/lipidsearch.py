"""An alignment from Thermo's LipidSearch. Each quantity has a column for each sample, as in "Area[s1-1]"."""

import re

from metabostat.io.exports import read_measure
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable

_NAME = "lipid(molec|ion)"
_HEADER = (_NAME, "rej", "basert|calcmass|fattyacid|lipidgroup")
_QUANTITIES = [*(kind + name for name in ("Area", "Height") for kind in ("", "Original", "Org", "Main")), "Conc"]
_MEASURES = {quantity: rf"{quantity}\[(.+)\]" for quantity in _QUANTITIES}


def find(source: Source) -> list[Grid]:
    headers = {
        grid: grid.top[grid.find_row(*_HEADER, spare=1) or 0][1] for grid in source.with_header(*_HEADER, spare=1)
    }
    return [grid for grid, cells in headers.items() if re.search(r"(?i)(area|height|conc)\[", " ".join(cells))]


def read(source: Source, grid: Grid) -> Peaks:
    table = TextTable(grid, grid.find_row(*_HEADER, spare=1))
    table.require(_NAME, "LipidMolec")
    peaks = read_measure(table, _MEASURES, r".+\[.+\]", _NAME)[0]
    # Lines such as "#[s1-1]:liver_1.raw" above the header name each sample's file.
    above = (re.fullmatch(r"#\[(.+)\]:(.+)", cells[0].strip()) for _, cells in grid.top[: table.header])
    if files := {line[1]: line[2] for line in above if line}:
        peaks.samples["file name"] = peaks.samples.index.map(files)
    if (column := table.first("basert")) is not None:
        peaks.features["rt"] = peaks.features[table.names[column]]
    if rejected := sum(mark.lower() in ("1", "true") for at in table.find("rej") for mark in table.column(at)):
        source.notes.add(f'{rejected} lipids are marked as rejected in "Rej", and were kept.', doubt=True)
    peaks.declare_raw()
    return peaks
