"""Bioconductor's ExpressionSet, or a class that extends it, in an .rds or .rda file."""

from metabostat.io.formats.summarized_experiment import choose_assay, from_container, slot
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source

_SLOTS = ("assayData", "phenoData", "featureData")


def recognises(source: Source) -> bool:
    return bool(source.objects_with(*_SLOTS))


def read(source: Source) -> Peaks:
    container = source.first_object(source.objects_with(*_SLOTS))
    assays = dict(sorted((container["assayData"] or {}).items(), key=lambda item: (item[0] != "exprs", item[0])))
    samples, features = (slot(container, side, "data") for side in ("phenoData", "featureData"))
    assay = choose_assay(source, assays)
    return from_container(source, assay, assays[assay], samples, features)
