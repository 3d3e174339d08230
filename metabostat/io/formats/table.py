"""Any table in either orientation. It is tried last."""

from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Source


def recognises(source: Source) -> bool:
    return True


def read(source: Source) -> Peaks:
    return read_plain(source, source.grid())
