"""The formats that `read` knows, one module each."""

from importlib import import_module
from typing import Protocol, cast

from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source


class Format(Protocol):
    """What a format's module defines. The source has the file's tables and the user's options."""

    def find(self, source: Source) -> list[Grid]:
        """The tables that are in this format, likeliest first."""

    def read(self, source: Source, grid: Grid) -> Peaks:
        """Read the first of them."""


_IN_ORDER_OF_RECOGNITION = (
    "study",
    "summarized-experiment",
    "expression-set",
    "mwtab",
    "mztab-m",
    "openms",
    "w4m",
    "metabolights",
    "metabolon",
    "biocrates",
    "nightingale",
    "notame",
    "serrf",
    "msdial",
    "progenesis",
    "mzmine",
    "compound-discoverer",
    "mass-profiler",
    "masshunter",
    "skyline",
    "lipidsearch",
    "asari",
    "el-maven",
    "metaboscape",
    "xcms",
    "workbook",
    "stepped",
    "pivoted",
    "long",
    "table",
    "metaboanalyst",  # it has no mark of its own, so it is read only when it is named
)
FORMATS = {
    name: cast(Format, import_module(f"{__name__}.{name.replace('-', '_')}")) for name in _IN_ORDER_OF_RECOGNITION
}
