"""The array type used in annotations, and the small operations on gaps and on codes that every package needs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_CHUNK_CELLS = 2**16
_NARROWEST_CHUNK = 16
_LONGEST_SORTED = 128
"""The median of more values is found sooner by selection."""


def quiet_gaps(values: Array) -> Array:
    """The values with every gap as NumPy's own NaN. R's NA is a signalling NaN, which `np.fmin` does not skip."""
    gaps = np.isnan(values)
    return np.where(gaps, np.nan, values) if gaps.any() else values


def count_present(X: Array) -> Array:
    """How many values each column has. Only the columns with gaps are counted."""
    counts, has_gaps = np.full(X.shape[1], len(X)), np.isnan(X.min(axis=0, initial=np.inf))
    if has_gaps.any():
        counts[has_gaps] -= np.isnan(X if has_gaps.all() else X[:, has_gaps]).sum(axis=0)
    return counts


def column_medians(X: Array) -> Array:
    """The median of each column's observed values; NaN where there is none."""
    if not len(X):
        return np.full(X.shape[1], np.nan)
    return in_chunks(_medians, X)[0]


def _medians(X: Array) -> tuple[Array]:
    lower, upper = middle_values(np.array(X.T, order="C"))
    return ((lower + upper) / 2,)


def middle_values(lines: Array) -> tuple[Array, Array]:
    """The two observed values of each row whose mean is its median. The rows are reordered in place."""
    length = lines.shape[1]
    if length > _LONGEST_SORTED and not np.isnan(lines.min(initial=0)):
        lines.partition(length // 2)
        return lines[:, : length - length // 2].max(axis=1), lines[:, length // 2]
    lines.sort()
    counts = (~np.isnan(lines)).sum(axis=1) if np.isnan(lines[:, -1]).any() else length
    each = np.arange(len(lines))
    return lines[each, np.maximum(counts - 1, 0) // 2], lines[each, counts // 2]


def column_chunks(table: Array) -> list[slice]:
    """Runs of columns so small that work on one stays in the processor's cache, and needs no fresh memory."""
    n_rows, n_columns = table.shape
    width = max(_CHUNK_CELLS // max(n_rows, 1), _NARROWEST_CHUNK)
    return [slice(start, start + width) for start in range(0, n_columns, width)]


def in_chunks(function: Callable[..., tuple[Array, ...]], table: Array, *others: Array) -> tuple[Array, ...]:
    """`function(table, *others)`, for one that treats each column by itself. Every array has the columns last."""
    chunks = column_chunks(table)
    if len(chunks) <= 1:
        return function(table, *others)
    results: tuple[Array, ...] = ()
    for chunk in chunks:
        parts = function(table[:, chunk], *(each[..., chunk] for each in others))
        results = results or tuple(np.empty((*part.shape[:-1], table.shape[1]), part.dtype) for part in parts)
        for result, part in zip(results, parts, strict=True):
            result[..., chunk] = part
    return results


def is_constant(values: Array) -> bool:
    """Whether these values, which have no gaps, are all the same."""
    return not len(values) or bool((values == values[0]).all())


def has_two_values(values: Array) -> bool:
    """Whether there are exactly two distinct values among these, which have no gaps."""
    others = values[values != values[:1]]
    return len(others) > 0 and is_constant(others)


def indicators(codes: Array) -> Array:
    """One 0/1 column per code."""
    return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)


def first_rows(codes: Array) -> Array:
    """The position of the first row with each code, in order of code."""
    return np.unique(codes, return_index=True)[1]


def row_codes(rows: Array) -> Array:
    """A code per row of a matrix, shared by equal rows and rising with their sorted order."""
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()
