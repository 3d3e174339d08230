"""Least squares for every column of a table at once, each on the rows where it was observed."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from metabostat.core.arrays import Array

_VALUES_AT_ONCE = 2**19


class ObservedFit(NamedTuple):
    """A sequential fit with an intercept per block. The last axis of each array runs over the table's columns.

    Attributes:
        coefficients: Those of the leading predictors, fitted without the others.
        residuals: What that fit leaves; zero at the gaps.
        explained: The sum of squares that each predictor adds to those before it.
        estimable: Whether it adds a degree of freedom on the observed rows.
        n_free: The observed rows, less one per block.
    """

    coefficients: Array
    residuals: Array
    explained: Array
    estimable: Array
    n_free: Array


def _block_sums(values: Array, blocks: Array) -> Array:
    members = csr_array((np.ones(len(blocks)), (blocks, np.arange(len(blocks)))))
    return (members @ values.reshape(len(blocks), -1)).reshape(members.shape[0], *values.shape[1:])


def centre_in_blocks(values: Array, blocks: Array) -> Array:
    """Complete columns less their mean in each block (0, 1, ...)."""
    return values - (_block_sums(values, blocks) / np.bincount(blocks)[:, None])[blocks]


def fit_observed(X: Array, predictors: Array, blocks: Array, n_leading: int) -> ObservedFit:
    """Fit each column of X (NaN for gaps) on predictors that are orthonormal and centred in each block."""
    (n, p), k = X.shape, predictors.shape[1]
    fit = ObservedFit(np.empty((n_leading, p)), np.empty((n, p)), np.empty((k, p)), np.ones((k, p), bool), np.empty(p))
    gappy = np.isnan(X).any(axis=0)
    complete, step = np.flatnonzero(~gappy), max(1, _VALUES_AT_ONCE // n)
    for start in range(0, len(complete), step):
        columns = complete[start : start + step]
        values = centre_in_blocks(X[:, columns], blocks)
        along = predictors.T @ values
        fit.coefficients[:, columns], fit.explained[:, columns] = along[:n_leading], along**2
        fit.residuals[:, columns] = values - predictors[:, :n_leading] @ along[:n_leading]
    fit.n_free[:] = n - blocks.max() - 1
    partial, step = np.flatnonzero(gappy), max(1, _VALUES_AT_ONCE // (n * (k + 1)))
    for start in range(0, len(partial), step):
        _fit_with_gaps(X, partial[start : start + step], predictors, blocks, fit)
    return fit


def _fit_with_gaps(X: Array, columns: Array, predictors: Array, blocks: Array, fit: ObservedFit) -> None:
    """Gauss-Jordan elimination on each column's normal equations, skipping predictors that its gaps make redundant."""
    values, k, n_leading = X[:, columns], predictors.shape[1], len(fit.coefficients)
    seen = ~np.isnan(values)
    counts = _block_sums(seen.astype(float), blocks)
    fit.n_free[columns] = np.maximum(counts - 1, 0).sum(axis=0)
    table = np.concatenate([seen[:, :, None] * predictors[:, None], np.where(seen, values, 0)[:, :, None]], axis=2)
    table -= (_block_sums(table, blocks) / np.maximum(counts, 1)[:, :, None])[blocks]
    table *= seen[:, :, None]
    table = table.transpose(1, 0, 2)
    normal = table[:, :, :k].transpose(0, 2, 1) @ table
    coefficients = np.zeros((len(columns), n_leading))
    for i in range(k):
        fit.estimable[i, columns] = adds = normal[:, i, i] > 1e-9
        pivot = normal[:, i, i:] / np.where(adds, normal[:, i, i], np.inf)[:, None]
        fit.explained[i, columns] = pivot[:, -1] * normal[:, i, -1]
        rows = slice(0 if i < n_leading else i, None)
        normal[:, rows, i:] -= normal[:, rows, i, None] * pivot[:, None]
        normal[:, i, i:] = pivot
        if i == n_leading - 1:
            coefficients = normal[:, :n_leading, -1].copy()
    fit.coefficients[:, columns] = coefficients.T
    fit.residuals[:, columns] = (table[:, :, -1] - (table[:, :, :n_leading] @ coefficients[:, :, None])[:, :, 0]).T
