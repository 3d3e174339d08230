"""Solve with a Cholesky factor inside compiled loops."""

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD as SIMD
from metabostat.kernels.compiling import compiled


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
