"""A consensus map as OpenMS's TextExporter writes it: MAP lines name the files, CONSENSUS lines follow."""

import re

import numpy as np

from metabostat.core.errors import InputError
from metabostat.io.exports import injection_ids, read_measure
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.table import TextTable
from metabostat.io.vocabulary import without_ending

_HEADER = ("rtcf", "mzcf")


def find(source: Source) -> list[Grid]:
    return source.with_header(*_HEADER)


def read(source: Source, grid: Grid) -> Peaks:
    header = grid.find_row(*_HEADER) or 0
    keys = grid.text(range(len(grid.kinds)), [0])[:, 0]
    is_keyed = keys[header].endswith("CONSENSUS")
    table = TextTable(grid, header, np.flatnonzero(keys == "CONSENSUS") if is_keyed else None)
    if table.find("consensus") and not is_keyed:
        raise InputError(f"{grid.name}: the columns are not in OpenMS's order, #CONSENSUS first. Export it again.")
    for column in table.find("rtcf|mzcf"):
        table.names[column] = table.names[column].removeprefix("#").removesuffix("_cf")
    peaks = read_measure(table, {"intensity": r"intensity[\W_]*(\d+)"}, r"[a-z]+_\d+|#CONSENSUS", "rowid")[0]
    files, maps = dict(grid.text(np.flatnonzero(keys == "MAP"), [1, 2])), peaks.samples.index
    if files and (unknown := set(maps) - set(files)):
        raise InputError(
            f"{grid.name} has intensities of map {min(unknown)}, which no MAP line names. Export it again."
        )
    ids = [without_ending(re.sub(r"\.featureXML$", ".mzML", files.get(map_id) or f"map {map_id}")) for map_id in maps]
    peaks.samples.index = injection_ids(ids, grid)
    return peaks
