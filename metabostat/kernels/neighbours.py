"""k-nearest-neighbour (kNN) imputation. Troyanskaya et al. 2001, Bioinformatics 17:520."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled


def rank_donors(distances: Array) -> Array:
    """Each row's donors, nearest first. Those at a distance of NaN, which share no feature with it, are -1."""
    nearest = np.argsort(distances, axis=1, kind="stable").astype(np.int32)
    nearest[np.isnan(np.take_along_axis(distances, nearest, axis=1))] = -1
    return np.ascontiguousarray(nearest)


@compiled()
def fill_from_neighbours(X: Array, nearest: Array, donors: Array, may_give: Array, fallback: Array, k: int) -> None:
    """Fill each gap of X, in place, with the feature's mean in the k nearest donors that have it.

    Args:
        X: Rows × features.
        nearest: Rows × donors, from `rank_donors`.
        donors: Donors × features.
        may_give: Which donors count, such as the training rows. One ranking then serves every training set.
        fallback: Each feature's value where no donor has it.
        k: The number of neighbours.
    """
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            if not np.isnan(X[row, feature]):
                continue
            total, found = 0.0, 0
            for rank in range(nearest.shape[1]):
                donor = nearest[row, rank]
                if donor < 0 or found == k:
                    break
                if may_give[donor] and not np.isnan(donors[donor, feature]):
                    total += donors[donor, feature]
                    found += 1
            X[row, feature] = total / found if found else fallback[feature]
