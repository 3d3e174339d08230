"""Bioconductor's SummarizedExperiment, or a class that extends it, in an .rds or .rda file."""

from typing import Any

import numpy as np
import pandas as pd

from metabostat.io.layouts.r_containers import as_labels, choose_assay, from_container, slot
from metabostat.io.peaks import Peaks
from metabostat.io.source import Location, Source
from metabostat.r.convert import study_settings

_SLOTS = ("assays", "colData")
_OF_ONE_ASSAY = ("intensity_scale", "zeros")  # an assay that was added in R may be on another scale


def recognises(path: Location) -> bool:
    return bool(Source.of(path).objects_with(*_SLOTS))


def read(path: Location) -> Peaks:
    source = Source.of(path)
    experiment = source.object(source.objects_with(*_SLOTS))
    # Before Bioconductor 3.10 the assays were kept in an environment.
    assays = slot(experiment, "assays", "data", "listData") or slot(
        experiment, "assays", ".xData", ".->data", "listData"
    )
    if not isinstance(assays, dict):
        assays = {str(number): assay for number, assay in enumerate(assays or [], 1)}
    holder = slot(experiment, "rowRanges") or experiment
    names = next(
        (n for where in ((), ("ranges",), ("partitioning",)) if (n := slot(holder, *where, "NAMES")) is not None), None
    )
    samples = _frame(experiment["colData"], slot(experiment, "colData", "rownames"))
    assay = choose_assay(source, assays)
    peaks = from_container(source, assay, assays[assay], samples, _frame(slot(holder, "elementMetadata"), names))
    if stored := slot(experiment, "metadata", "metabostat"):
        peaks.is_tidy = True
        peaks.settings |= {
            name: value
            for name, value in study_settings(stored, peaks.samples.index).items()
            if assay == "intensities" or name not in _OF_ONE_ASSAY
        }
    return peaks


def _frame(frame: Any, names: Any) -> pd.DataFrame:
    """An S4Vectors DataFrame, less its columns that are themselves tables or lists."""
    columns = slot(frame, "listData")
    items = columns.items() if isinstance(columns, dict | pd.Series) else []
    plain = [
        pd.Series(_vector(values), name=name)
        for name, values in items
        if not isinstance(values, list) and np.ndim(values) == 1
    ]
    table = pd.concat(plain, axis=1) if plain else pd.DataFrame()
    labels = as_labels(names)
    return table if labels is None else table.reindex(range(len(labels))).set_axis(labels)


def _vector(values: Any) -> Any:
    return values.array if isinstance(values, pd.Series) else values
