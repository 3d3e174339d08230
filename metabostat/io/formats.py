"""The formats that `read` knows."""

from collections.abc import Callable
from typing import NamedTuple

from metabostat.io import plain
from metabostat.io.grid import Grid
from metabostat.io.peaks import Hints, Peaks


class Format(NamedTuple):
    """How to tell a format, and how to read it."""

    recognise: Callable[[Grid], bool]
    read: Callable[[Grid, Hints], Peaks]


FORMATS = {
    "table": Format(lambda grid: True, plain.read_table),
}
