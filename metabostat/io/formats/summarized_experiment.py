"""Bioconductor's SummarizedExperiment, or a class that extends it, in an .rds or .rda file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.core.errors import InputError, listed
from metabostat.io.cells import parse
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.vocabulary import MZ, RT, is_named
from metabostat.r.convert import study_settings

_SLOTS = ("assays", "colData")
_OF_ONE_ASSAY = ("intensity_scale", "zeros")  # an assay that was added in R may be on another scale


def recognises(source: Source) -> bool:
    return bool(source.objects_with(*_SLOTS))


def read(source: Source) -> Peaks:
    experiment = source.first_object(source.objects_with(*_SLOTS))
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


def _frame(frame: object, names: ArrayLike | None) -> pd.DataFrame:
    """An S4Vectors DataFrame, with a column for each column of a matrix or table in it."""
    columns = slot(frame, "listData")
    items = columns.items() if isinstance(columns, dict | pd.Series) else []
    parts = [_columns(str(name), values).reset_index(drop=True) for name, values in items]
    table = pd.concat(parts, axis=1) if parts else pd.DataFrame()
    labels = as_labels(names)
    return table if labels is None else table.reindex(range(len(labels))).set_axis(labels)


def _columns(name: str, values: object) -> pd.DataFrame:
    if (lengths := slot(values, "lengths")) is not None:  # a run-length encoding, Rle
        return pd.Series(slot(values, "values")).repeat(lengths).to_frame(name)
    if slot(values, "listData") is not None and slot(values, "nrows") is not None:
        values = _frame(values, None)
    if values is None or isinstance(values, dict | list):
        return pd.DataFrame()
    if not isinstance(values, pd.DataFrame | np.ndarray) or values.ndim < 2:
        return pd.Series(values).to_frame(name)
    table = pd.DataFrame(values)
    parts = table.columns + 1 if isinstance(table.columns, pd.RangeIndex) else table.columns
    return table.set_axis([name] if len(parts) == 1 else [f"{name}.{part}" for part in parts], axis=1)


def slot(value: object, *names: str) -> Any:
    """A slot or element, and then one of that, and so on; None if one of them is not there."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return None if isinstance(value, str) and value == "\1NULL\1" else value


def as_labels(names: ArrayLike | None) -> list[str] | None:
    return None if names is None else list(map(str, np.atleast_1d(names)))


def choose_assay(source: Source, assays: Mapping[str, object]) -> str:
    """The first assay of intensities, or the one in `measured=`."""
    asked = source.options.measured or sorted(assays, key=lambda name: is_named(name, f"{RT}|{MZ}|background"))
    if not asked or asked[0] not in assays:
        raise InputError(f"{source.path.name} has the assays {listed(assays) or 'none'}. Name one with measured=.")
    name = asked[0]
    source.options.applied.add(name)
    if others := [other for other in assays if other != name]:
        source.notes.add(
            f'The assay "{name}" was read, not {listed(others)}. For another, give measured=.',
            doubt=not source.options.measured,
        )
    return name


def from_container(source: Source, name: str, matrix: object, samples: pd.DataFrame, features: pd.DataFrame) -> Peaks:
    """One assay with its two sides. A side without row names takes the matrix's."""
    if not isinstance(matrix, pd.DataFrame | np.ndarray) or matrix.ndim != 2:
        raise InputError(
            f'The assay "{name}" of {source.path.name} is no ordinary matrix. Save it after as.matrix() in R.'
        )
    table = pd.DataFrame(matrix)
    try:
        values = table.to_numpy(dtype=float, na_value=np.nan).T
    except ValueError as error:
        raise InputError(
            f'The assay "{name}" of {source.path.name} holds text ({error}). Make it numeric in R.'
        ) from None
    if codes := source.options.missing:
        values = np.where(np.isin(values, parse(list(codes)).values), np.nan, values)
    peaks = Peaks(values, _labelled(samples, table.columns), _labelled(features, table.index))
    peaks.orientation = "samples_in_columns"
    peaks.declare_units(name)
    return peaks


def _labelled(sheet: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    if not isinstance(sheet.index, pd.RangeIndex):
        return sheet
    names = labels + 1 if isinstance(labels, pd.RangeIndex) else labels
    return sheet.reindex(range(len(labels))).set_axis(names.astype(str))
