"""Adjustments for multiple testing. A missing p-value stays missing and is not counted, as in R's `p.adjust`.

These run in every fold of every permutation, where the libraries' checks would cost more than the tests do.
"""

import numpy as np

from metabostat.core.arrays import Array


def benjamini_hochberg(p: Array) -> Array:
    """q-values, which control the false discovery rate. In a table, each row is a family of its own."""
    order = np.argsort(p, axis=-1)
    n_tests = np.count_nonzero(~np.isnan(p), axis=-1, keepdims=True)
    scaled = np.take_along_axis(p, order, axis=-1) * n_tests / np.arange(1, p.shape[-1] + 1)
    q = np.empty(p.shape)
    np.put_along_axis(q, order, np.fmin.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1], axis=-1)
    return np.minimum(q, 1)


def holm(p: Array) -> Array:
    """p-values that control the family-wise error rate."""
    p = np.asarray(p, dtype=float)
    adjusted, order = np.full(len(p), np.nan), np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
