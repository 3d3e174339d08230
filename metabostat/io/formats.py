"""The formats that `read` knows, in the order in which it tries to recognise them."""

from collections.abc import Callable
from typing import NamedTuple

from metabostat.io import archives, companions, exports, plain
from metabostat.io.grid import Grid
from metabostat.io.peaks import Hints, Peaks


class Format(NamedTuple):
    """How to tell a format, and how to read it."""

    recognise: Callable[[Grid], bool]
    read: Callable[[Grid, Hints], Peaks]


def _has(header: Callable[[Grid], int | None]) -> Callable[[Grid], bool]:
    return lambda grid: header(grid) is not None


FORMATS = {
    "mwtab": Format(archives.is_mwtab, archives.read_mwtab),
    "mztab-m": Format(archives.is_mztab, archives.read_mztab),
    "metabolights": Format(archives.is_maf, archives.read_maf),
    "msdial": Format(_has(exports.msdial_header), exports.read_msdial),
    "progenesis": Format(_has(exports.progenesis_header), exports.read_progenesis),
    "mzmine": Format(_has(exports.mzmine_header), exports.read_mzmine),
    "compound-discoverer": Format(_has(exports.discoverer_header), exports.read_discoverer),
    "mass-profiler": Format(_has(exports.profiler_header), exports.read_profiler),
    "xcms": Format(_has(exports.xcms_header), exports.read_xcms),
    "workbook": Format(companions.is_workbook, companions.read_workbook),
    "w4m": Format(companions.is_w4m, companions.read_w4m),
    "table": Format(lambda grid: True, plain.read_table),
    # MetaboAnalyst's files have no mark of their own, and read as plain tables when their labels are words.
    "metaboanalyst": Format(lambda grid: False, plain.read_metaboanalyst),
}
