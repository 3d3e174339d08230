"""Bioconductor's ExpressionSet, or a class that extends it, in an .rds or .rda file."""

from metabostat.io.formats.summarized_experiment import read_assay, slot
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source


def find(source: Source) -> list[Grid]:
    return source.with_slots("assayData", "phenoData", "featureData")


def read(source: Source, grid: Grid) -> Peaks:
    container = grid.file.r_object
    assays = dict(sorted((container["assayData"] or {}).items(), key=lambda item: (item[0] != "exprs", item[0])))
    samples, features = (slot(container, side, "data") for side in ("phenoData", "featureData"))
    return read_assay(grid, assays, samples, features)[0]
