"""A Study that `ms.r.write_rds` stored."""

from metabostat.core.study import Study
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source


def _names(source: Source) -> list[str]:
    return [name for name, value in source.objects.items() if isinstance(value, Study)]


def recognises(path: Location) -> bool:
    return bool(_names(Source.of(path)))


def read(path: Location) -> Peaks:
    source = Source.of(path)
    return Peaks.of_study(source.object(_names(source)))
