"""Bioconductor's SummarizedExperiment, or a class that extends it, in an .rds or .rda file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.core.errors import InputError, listed
from metabostat.io.cells import parse
from metabostat.io.exports import choose_quantity
from metabostat.io.grid import Grid
from metabostat.io.peaks import Peaks
from metabostat.io.source import Source
from metabostat.io.vocabulary import MZ, RT, is_named
from metabostat.r.convert import study_settings

_OF_ONE_ASSAY = ("intensity_scale", "zeros")  # an assay that was added in R may be on another scale


def find(source: Source) -> list[Grid]:
    return source.with_slots("assays", "colData")


def read(source: Source, grid: Grid) -> Peaks:
    experiment = grid.file.r_object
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
    peaks, assay = read_assay(grid, assays, samples, _frame(slot(holder, "elementMetadata"), names))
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
    if names is None:
        return table
    labels = list(map(str, np.atleast_1d(names)))
    return table.reindex(range(len(labels))).set_axis(labels)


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


def read_assay(
    grid: Grid, assays: Mapping[str, object], samples: pd.DataFrame, features: pd.DataFrame
) -> tuple[Peaks, str]:
    """The first assay of intensities, or the one in `measured=`, and its name."""
    if not assays or not set(grid.options.measured[:1]) <= set(assays):
        raise InputError(f"{grid.name} has the assays {listed(assays) or 'none'}. Name one with measured=.")
    name = choose_quantity(sorted(assays, key=lambda name: is_named(name, f"{RT}|{MZ}|background")), grid, doubt=True)
    if not isinstance(matrix := assays[name], pd.DataFrame | np.ndarray) or matrix.ndim != 2:
        raise InputError(f'The assay "{name}" of {grid.name} is no ordinary matrix. Save it after as.matrix() in R.')
    table = pd.DataFrame(matrix)
    try:
        values = table.to_numpy(dtype=float, na_value=np.nan).T
    except ValueError as error:
        raise InputError(f'The assay "{name}" of {grid.name} holds text ({error}). Make it numeric in R.') from None
    if codes := grid.options.missing:
        values = np.where(np.isin(values, parse(list(codes)).values), np.nan, values)
    peaks = Peaks(values, _labelled(samples, table.columns), _labelled(features, table.index))
    peaks.orientation = "samples_in_columns"
    peaks.declare_units(name)
    return peaks, name


def _labelled(sheet: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    """A side without row names takes the matrix's."""
    if not isinstance(sheet.index, pd.RangeIndex):
        return sheet
    names = labels + 1 if isinstance(labels, pd.RangeIndex) else labels
    return sheet.reindex(range(len(labels))).set_axis(names.astype(str))
