"""Any table in either orientation. It is tried last."""

from metabostat.io.peaks import Peaks
from metabostat.io.plain.reader import read_plain
from metabostat.io.source import Location, Source


def recognises(path: Location) -> bool:
    return True


def read(path: Location) -> Peaks:
    source = Source.of(path)
    return read_plain(source, source.grid())
