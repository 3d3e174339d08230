"""Adjustments for multiple testing. A missing p-value stays missing and is not counted, as in R's `p.adjust`.

These run in every fold of every permutation, where the libraries' checks would cost more than the tests do.
"""

import numpy as np

from metabostat.core.arrays import Array


def benjamini_hochberg(p: Array) -> Array:
    """q-values, which control the false discovery rate."""
    q, order = np.full(len(p), np.nan), _ascending(p)[::-1]
    q[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return np.minimum(q, 1)


def holm(p: Array) -> Array:
    """p-values that control the family-wise error rate."""
    p = np.asarray(p, dtype=float)
    adjusted, order = np.full(len(p), np.nan), _ascending(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _ascending(p: Array) -> Array:
    return np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
