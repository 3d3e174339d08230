"""A Study that `ms.r.write_rds` stored."""

from metabostat.core.study import Study, study_arguments
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source


def find(source: Source) -> list[Grid]:
    return [grid for grid in source.parts if isinstance(grid.file.r_object, Study)]


def read(source: Source, grid: Grid) -> Peaks:
    study = grid.file.r_object
    return Peaks(study.intensities.to_numpy(), study.samples, study.features, study_arguments(study), is_tidy=True)
