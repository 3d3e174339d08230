"""An alignment from Thermo's LipidSearch. Each quantity has a column for each sample, as in "Area[s1-1]"."""

import re

from metabostat.io.exports import features_in_rows, left_out, measure_columns
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source

_HEADER = ("lipid(molec|ion)", "rej")
_QUANTITIES = (
    "Area",
    "OriginalArea",
    "OrgArea",
    "MainArea",
    "Height",
    "OriginalHeight",
    "OrgHeight",
    "MainHeight",
    "Conc",
)
_MEASURES = {quantity: rf"{quantity}\[(.+)\]" for quantity in _QUANTITIES}


def recognises(source: Source) -> bool:
    return any("[" in "".join(grid.top[grid.find_row(*_HEADER) or 0][1]) for grid in source.with_header(*_HEADER))


def read(source: Source) -> Peaks:
    table = source.table(*_HEADER)
    samples, ids = measure_columns(table, _MEASURES)
    peaks = features_in_rows(table, samples, _HEADER[0], ids=ids, skip=left_out(table, r".+\[.+\]", samples))
    # Lines such as "#[s1-1]:liver_1.raw" above the header name each sample's file.
    above = (re.fullmatch(r"#\[(.+)\]:(.+)", cells[0].strip()) for _, cells in table.grid.top[: table.header])
    if files := {line[1]: line[2] for line in above if line}:
        peaks.samples["file name"] = peaks.samples.index.map(files)
    if (column := table.first("basert")) is not None:
        peaks.features["rt"] = peaks.features[table.names[column]]
    if rejected := sum(mark.lower() in ("1", "true") for mark in table.column(table.find("rej")[0])):
        source.notes.add(f'{rejected} lipids are marked as rejected in "Rej", and were kept.', doubt=True)
    peaks.declare_raw()
    return peaks
