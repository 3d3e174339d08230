"""The formats that `read` knows, one module each."""

from importlib import import_module
from typing import Protocol, cast

from metabostat.io.peaks import Peaks
from metabostat.io.source import Source


class Format(Protocol):
    """What a format's module defines. The source has the file's tables and the user's options."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Peaks: ...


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
    "metaboanalyst",
    "table",
)
FORMATS = {
    name: cast(Format, import_module(f"{__name__}.{name.replace('-', '_')}")) for name in _IN_ORDER_OF_RECOGNITION
}
