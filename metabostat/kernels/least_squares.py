"""Least squares for many features that share a model matrix, each on the rows that it has."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner

ALIASED_BELOW = 1e-10
"""The share of a column's squared length that must be left, after the gaps and the columns before it."""


@compiled(fastmath=SIMD, error_model="numpy")
def factorise(gram: Array, least_pivot: float) -> None:
    """Cholesky's factor, in place in the lower triangle. A column that adds nothing gets an infinite diagonal.

    Solving with that factor then gives the column a coefficient of zero.
    """
    for k in range(len(gram)):
        pivot = gram[k, k]
        for i in range(k):
            total = 0.0
            for j in range(i):
                total += gram[i, j] * gram[k, j]
            gram[k, i] = (gram[k, i] - total) / gram[i, i]
            pivot -= gram[k, i] ** 2
        gram[k, k] = np.sqrt(pivot) if pivot > least_pivot else np.inf


@compiled(fastmath=SIMD, error_model="numpy")
def solve(factor: Array, size: int, right: Array, out: Array) -> None:
    """Solve Gram × out = right for the first `size` entries."""
    for i in range(size):
        total = 0.0
        for j in range(i):
            total += factor[i, j] * out[j]
        out[i] = (right[i] - total) / factor[i, i]
    for i in range(size - 1, -1, -1):
        value = out[i] / factor[i, i]
        out[i] = value
        for j in range(i):
            out[j] -= value * factor[i, j]


@inner(fastmath=SIMD)
def inverse_form(factor: Array, rows: Array, scratch: Array, out: Array) -> None:
    """out = rows × Gram⁻¹ × rowsᵀ. `scratch` has the shape of `rows`."""
    count, width = rows.shape
    for a in range(count):
        for i in range(width):
            total = 0.0
            for j in range(i):
                total += factor[i, j] * scratch[a, j]
            scratch[a, i] = (rows[a, i] - total) / factor[i, i]
        for b in range(a + 1):
            total = 0.0
            for j in range(width):
                total += scratch[a, j] * scratch[b, j]
            out[a, b] = total
            out[b, a] = total


@inner()
def _null_vector(factor: Array, weights: Array, out: Array) -> None:
    """The direction that the observed rows cannot see, with these weights on the aliased columns."""
    for i in range(len(out) - 1, -1, -1):
        total = 0.0
        for j in range(i + 1, len(out)):
            total += factor[j, i] * out[j]
        out[i] = weights[i] if factor[i, i] == np.inf else -total / factor[i, i]


@compiled(fastmath=SIMD, error_model="numpy")
def solve_with_gaps(
    basis: Array, seen: Array, products: Array, rows: Array, null_weights: Array
) -> tuple[Array, Array, Array, Array]:
    """Solve each feature's normal equations, whose matrix is the identity less the rows of its gaps.

    Args:
        basis: Samples × orthonormal columns.
        seen: Features × samples: which values were observed.
        products: Features × columns: the observed values times the basis.
        rows: Combinations of the columns, whose unscaled covariance is wanted.
        null_weights: A number per column, for `_null_vector`.

    Returns:
        For each feature, its coefficients, that covariance, its aliased columns and a vector of its null space.
    """
    n_features, width = products.shape
    coefficients, null = np.zeros((n_features, width)), np.zeros((n_features, width))
    aliased = np.zeros((n_features, width), dtype=np.bool_)
    unscaled = np.zeros((n_features, len(rows), len(rows)))
    gram, scratch = np.zeros((width, width)), np.zeros(rows.shape)
    for feature in range(n_features):
        for i in range(width):
            for j in range(i + 1):
                gram[i, j] = 1.0 if i == j else 0.0
        for sample in range(len(basis)):
            if not seen[feature, sample]:
                for i in range(width):
                    value = basis[sample, i]
                    for j in range(i + 1):
                        gram[i, j] -= value * basis[sample, j]
        factorise(gram, ALIASED_BELOW)
        solve(gram, width, products[feature], coefficients[feature])
        inverse_form(gram, rows, scratch, unscaled[feature])
        _null_vector(gram, null_weights, null[feature])
        for i in range(width):
            aliased[feature, i] = gram[i, i] == np.inf
    return coefficients, unscaled, aliased, null
