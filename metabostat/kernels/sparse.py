"""Sparse PLS predictions for a whole grid of component counts and feature counts."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.nipals import EXHAUSTED, pls_path, ratio, soft_threshold


def sparse_path(X: Array, Y: Array, new: Array, count: int, sizes: Array) -> Array:
    """Predictions for `new` with 1 to `count` components of each size: counts × sizes × rows × responses."""
    if Y.shape[1] > 1 or np.isnan(X.sum() + new.sum()):
        return np.stack([pls_path(X, Y, new, count, keep) for keep in sizes], axis=1)
    return _all_sizes_at_once(X, Y[:, 0], new, count, sizes)[..., None]


def _all_sizes_at_once(X: Array, y: Array, new: Array, count: int, sizes: Array) -> Array:
    """X is never deflated: each score is made orthogonal to the earlier ones, which comes to the same.

    Scores of the training and the new rows sit side by side, so that one update serves both.
    """
    n, both = len(X), np.vstack([X, new])
    floor = EXHAUSTED * np.linalg.norm(X) * np.linalg.norm(y)
    fitted, path = np.zeros((len(sizes), len(both))), np.empty((count, len(sizes), len(new)))
    earlier: list[tuple[Array, Array]] = []
    for step in range(count):
        left = y - fitted[:, :n]
        weights = left @ X
        weights[np.linalg.norm(weights, axis=1) <= floor] = 0.0
        scores = soft_threshold(weights, sizes) @ both.T
        for other, size in earlier:
            scores -= other * ratio(_dots(scores[:, :n], other[:, :n]), size)
        earlier.append((scores, _dots(scores[:, :n], scores[:, :n])))
        fitted += scores * ratio(_dots(scores[:, :n], left), earlier[-1][1])
        path[step] = fitted[:, n:]
    return path


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)[:, None]
