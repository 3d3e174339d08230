"""Principal components of scaled data, with or without gaps, and their cross-validation."""

import numpy as np
from scipy import stats
from scipy.linalg import eigh

from metabostat.core.arrays import Array
from metabostat.kernels.nipals import EXHAUSTED, Residual, unit

_WELL_RESOLVED = 1e-3
"""A Gram matrix, which is quicker than the SVD, loses no digit that matters for a component with this share of X."""


def principal_axes(X: Array, count: int) -> Array:
    """Up to `count` loadings, as columns: by an eigendecomposition or the SVD, or by NIPALS if there are gaps."""
    left = Residual(X)
    floor = EXHAUSTED * np.sqrt(left.sum_of_squares())
    if left.observed is None:
        axes = leading_axes(X, count)
        if axes.shape[1] == count and np.linalg.norm(X @ axes[:, -1]) ** 2 > _WELL_RESOLVED * left.sum_of_squares():
            return axes
        _, sizes, axes = np.linalg.svd(X, full_matrices=False)
        return axes[:count][sizes[:count] > floor].T
    found: list[Array] = []
    while len(found) < min(count, *X.shape) and np.sqrt(left.sum_of_squares()) > floor:
        # This start, unlike the first column, is the same in any column order.
        loading, _ = nipals_axis(left, left.values @ leading_axes(left.values, 1)[:, 0], 1e-11, 2000)
        left.remove(left.values @ loading, loading)
        found.append(loading)
    return np.reshape(found, (len(found), X.shape[1])).T


def nipals_axis(left: Residual, score: Array, tolerance: float, max_passes: int) -> tuple[Array, int]:
    """The next loading, iterated from a first guess of its score, and the passes that it took."""
    loading = np.zeros(left.values.shape[1])
    for passes in range(1, max_passes + 1):
        previous, loading = loading, unit(left.regress_columns(score))
        score = left.values @ loading
        if np.linalg.norm(loading - previous) < tolerance:
            return loading, passes
    return loading, max_passes


def leading_axes(X: Array, count: int) -> Array:
    """Up to `count` loadings of a complete matrix, from the smaller of its two Gram matrices."""
    wide = X.shape[1] > X.shape[0]
    gram = X @ X.T if wide else X.T @ X
    values, vectors = eigh(gram, subset_by_index=(max(len(gram) - count, 0), len(gram) - 1))
    kept = np.flatnonzero(values > EXHAUSTED * np.trace(gram))[::-1]
    return X.T @ vectors[:, kept] / np.sqrt(values[kept]) if wide else vectors[:, kept]


def scores_and_residuals(X: Array, loadings: Array) -> tuple[Array, Array]:
    """The scores of any rows, and what the components leave of them (zero in the gaps)."""
    left, scores = Residual(X), np.empty((len(X), loadings.shape[1]))
    for index, loading in enumerate(loadings.T):
        scores[:, index] = left.values @ loading
        left.remove(scores[:, index], loading)
    return scores, left.values


def signs(X: Array, loadings: Array) -> Array:
    """The sign that makes each component's largest loading positive or, if two tie, skews its scores right."""
    lead = loadings.max(axis=0) + loadings.min(axis=0)
    skew = (scores_and_residuals(X, loadings)[0] ** 3).sum(axis=0)
    return np.where(np.where(np.abs(lead) > 1e-8, lead, skew) < 0, -1.0, 1.0)


def cell_errors(new: Array, loadings: Array, count: int, weights: Array) -> Array:
    """PRESS of 1 to `count` components, when each cell of `new` is predicted from the rest of its row.

    This is the element-wise cross-validation of Bro et al. (2008).
    Leaving feature j out of the least-squares projection divides its residual by 1 − h_j, where h_j is its
    leverage in the orthonormal loadings. `weights` multiplies each feature's squared error.
    """
    observed = ~np.isnan(new)
    filled = np.where(observed, new, 0.0)
    left, free = filled.copy(), np.ones(new.shape[1])
    total = (filled**2).sum(axis=0)
    press = np.full(count, total @ weights)
    for index, loading in enumerate(loadings.T[:count]):
        left -= np.outer(filled @ loading, loading)
        free -= loading**2
        # Nothing else in the row predicts a feature that has a component to itself.
        alone = free < 1e-9
        press[index:] = (
            np.where(alone, total, (left**2 * observed).sum(axis=0) / np.where(alone, 1, free) ** 2) @ weights
        )
    return press


def distance_limit(distances: Array, confidence: float) -> float:
    """A quantile of distances to a model, whose power 2/3 is close to normal (Wilson and Hilferty)."""
    z = distances ** (2 / 3)
    return float(max(z.mean() + stats.norm.ppf(confidence) * z.std(ddof=1), 0.0) ** 1.5)
