"""A Study that `ms.r.write_rds` stored."""

from metabostat.core.study import Study, study_arguments
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source


def _names(source: Source) -> list[str]:
    return [name for name, value in source.objects.items() if isinstance(value, Study)]


def recognises(source: Source) -> bool:
    return bool(_names(source))


def read(source: Source) -> Peaks:
    study = source.first_object(_names(source))
    return Peaks(study.intensities.to_numpy(), study.samples, study.features, study_arguments(study), is_tidy=True)
