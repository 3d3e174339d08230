"""The array type used in annotations, and the small operations on gaps and on codes that every package needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def quiet_gaps(values: Array) -> Array:
    """The values with every gap as NumPy's own NaN. R's NA is a signalling NaN, which `np.fmin` does not skip."""
    gaps = np.isnan(values)
    return np.where(gaps, np.nan, values) if gaps.any() else values


def column_medians(X: Array) -> Array:
    """The median of each column's observed values; NaN where there is none."""
    if not len(X):
        return np.full(X.shape[1], np.nan)
    ordered, count, columns = np.sort(X, axis=0), (~np.isnan(X)).sum(axis=0), np.arange(X.shape[1])
    return (ordered[np.maximum(count - 1, 0) // 2, columns] + ordered[count // 2, columns]) / 2


def indicators(codes: Array) -> Array:
    """One 0/1 column per code."""
    return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)


def first_rows(codes: Array) -> Array:
    """The position of the first row with each code, in order of code."""
    return np.unique(codes, return_index=True)[1]


def row_codes(rows: Array) -> Array:
    """A code per row of a matrix, shared by equal rows and rising with their sorted order."""
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()
