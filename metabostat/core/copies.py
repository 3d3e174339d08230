"""Rows that are copies of one sample."""

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, first_rows

_CHANCE = 0.01
_WIDE = 200
_FEW = 16


def copy_codes(values: Array) -> Array:
    """A code per row, shared by identical rows, unless so few and so coarse features make ties likely by chance."""
    some = values[:, :: 1 + values.shape[1] // _FEW]
    if pd.Index(np.nansum(some * np.sqrt(2 + np.arange(some.shape[1])), axis=1)).is_unique:  # as most tables are
        return np.arange(len(values))
    # Adding zero merges -0.0 with 0.0, and every gap gets the same bytes.
    codes = pd.factorize(np.array([hash((np.fmin(row, np.inf) + 0.0).tobytes()) for row in values]))[0]
    first = first_rows(codes)
    if len(first) in (1, len(codes)) or values.shape[1] > _WIDE:
        return codes
    n_pairs, expected_ties = len(first) * (len(first) - 1) / 2, len(codes) * (len(codes) - 1) / 2
    for column in values[first].T:
        counts = np.unique(column, return_counts=True)[1]
        expected_ties *= max((counts * (counts - 1) / 2).sum(), 1) / n_pairs
    return codes if expected_ties < _CHANCE else np.arange(len(codes))
