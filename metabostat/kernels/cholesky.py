"""A Cholesky factor of a working set's weighted Gram matrix, which grows and shrinks one column at a time."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled

SIMD = {"reassoc", "contract", "nsz", "arcp"}
"""numba's fast-math flags that let sums vectorise while NaN and infinity keep their meaning."""
DAMPING = 1e-11
"""Added to the diagonal, relatively. A singular set then gives a long step, which ends where a coefficient is zero."""
BLAS_FROM = 24


@compiled(fastmath=SIMD, error_model="numpy")
def append(factor: Array, columns: Array, k: int, weights: Array, ridge: float) -> None:
    """Extend the factor of `columns[:k]` by `columns[k]`. Column 0, the intercept, gets no ridge."""
    for i in range(k + 1):
        total = 0.0
        for row in range(len(weights)):
            total += columns[i, row] * columns[k, row] * weights[row]
        factor[k, i] = total
    _eliminate(factor, k, ridge if k else 0.0)


@compiled(fastmath=SIMD, error_model="numpy")
def _eliminate(factor: Array, k: int, ridge: float) -> None:
    """Turn row k from Gram entries into the factor's."""
    floor = DAMPING * factor[k, k] + 1e-300
    pivot = factor[k, k] + ridge
    for i in range(k):
        total = 0.0
        for j in range(i):
            total += factor[i, j] * factor[k, j]
        factor[k, i] = (factor[k, i] - total) / factor[i, i]
        pivot -= factor[k, i] ** 2
    factor[k, k] = np.sqrt(max(pivot, 0.0) + floor)


@compiled(fastmath=SIMD, error_model="numpy")
def rebuild(factor: Array, columns: Array, size: int, weights: Array, ridge: float, scratch: Array) -> None:
    """Factor the Gram matrix of `columns[:size]` afresh. `scratch` has the shape of `columns`."""
    if size < BLAS_FROM:
        for k in range(size):
            append(factor, columns, k, weights, ridge)
        return
    for k in range(size):
        for row in range(len(weights)):
            scratch[k, row] = columns[k, row] * weights[row]
    gram = np.dot(scratch[:size], columns[:size].T)
    for k in range(size):
        for i in range(k + 1):
            factor[k, i] = gram[k, i]
        _eliminate(factor, k, ridge if k else 0.0)


@compiled(fastmath=SIMD, error_model="numpy")
def remove(factor: Array, size: int, k: int) -> None:
    """Drop column k from a factor of `size` columns, by Givens rotations."""
    for i in range(k, size - 1):
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for j in range(k, size - 1):
        length = np.sqrt(factor[j, j] ** 2 + factor[j, j + 1] ** 2)
        cos, sin = factor[j, j] / length, factor[j, j + 1] / length
        for i in range(j, size - 1):
            left, right = factor[i, j], factor[i, j + 1]
            factor[i, j], factor[i, j + 1] = cos * left + sin * right, cos * right - sin * left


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
