"""Bioconductor's ExpressionSet, or a class that extends it, in an .rds or .rda file."""

from metabostat.io.layouts.r_containers import choose_assay, from_container, slot
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source

_SLOTS = ("assayData", "phenoData", "featureData")


def recognises(path: Location) -> bool:
    return bool(Source.of(path).objects_with(*_SLOTS))


def read(path: Location) -> Peaks:
    source = Source.of(path)
    container = source.object(source.objects_with(*_SLOTS))
    assays = dict(sorted((container["assayData"] or {}).items(), key=lambda item: (item[0] != "exprs", item[0])))
    samples, features = (slot(container, side, "data") for side in ("phenoData", "featureData"))
    assay = choose_assay(source, assays)
    return from_container(source, assay, assays[assay], samples, features)
