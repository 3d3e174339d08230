"""The inner loop of kNN imputation."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled


def fill_from_neighbours(X: Array, rows: Array, distances: Array, donors: Array, fallback: Array, k: int) -> None:
    """Fill the gaps in `X[rows]`, in place. `distances` is rows × donors, NaN where they share no feature."""
    nearest = np.ascontiguousarray(np.argsort(distances, axis=1, kind="stable"))
    _fill(X, rows, nearest, (~np.isnan(distances)).sum(axis=1), donors, fallback, k)


@compiled()
def _fill(X: Array, rows: Array, nearest: Array, n_donors: Array, donors: Array, fallback: Array, k: int) -> None:
    for r in range(len(rows)):
        for j in range(X.shape[1]):
            if not np.isnan(X[rows[r], j]):
                continue
            total, found = 0.0, 0
            for rank in range(n_donors[r]):
                value = donors[nearest[r, rank], j]
                if not np.isnan(value):
                    total += value
                    found += 1
                    if found == k:
                        break
            X[rows[r], j] = total / found if found else fallback[j]
