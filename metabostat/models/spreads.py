"""Make samples exchangeable where groups differ in dispersion.

A permutation test asks whether the groups are alike in every way. If a small group merely varies more, a model fits
its labels better than shuffled ones, and the test reports a difference although no feature is higher or lower.
Spatial signs, the directions of the samples from their centre, have one distribution in groups that differ in
dispersion alone (Serneels, De Nolf and Van Espen 2006, J. Chem. Inf. Model. 46:1402).
"""

import numpy as np
from scipy.stats import kruskal

from metabostat.core.arrays import Array

_DISPERSION_ALPHA = 0.01
_N_ITERATIONS = 3
_LEAST_DISTANCE = 1e-3
_RADIUS_QUANTILE = 0.1
"""The rows are moved in to this quantile of their distances: the Winsor radius of Raymaekers and Rousseeuw (2019)."""


def dispersions_differ(X: Array, classes: Array) -> bool:
    """Whether the distance to the group's centroid differs among groups: PERMDISP (Anderson 2006), on ranks."""
    values, seen = _varying(X, len(X))[1:]
    members = classes == np.unique(classes)[:, None]
    centroids = (members @ values) / np.maximum(members.astype(float) @ seen, 1)
    squares = ((values - members.T @ centroids) * seen) ** 2
    precision = 1 / np.where(squares.any(axis=0), squares.sum(axis=0) / seen.sum(axis=0), np.inf)
    distances = squares @ precision / np.maximum(seen.sum(axis=1), 1)
    unbiased = [distances[rows] * rows.sum() / max(rows.sum() - 1, 1) for rows in members]
    return bool(np.ptp(distances) > 0 and kruskal(*unbiased).pvalue < _DISPERSION_ALPHA)


def spatial_signs(X: Array, n_train: int) -> Array:
    """Every row moved to the same standardised distance from the centre of the first `n_train`. It reads no label.

    The centre weighs each row by its precision: the plain mean would be mostly the noise of the widest rows, which
    the others would then all share. Rows only move inwards, so positive values stay positive. Gaps stay gaps.
    """
    varies, values, seen = _varying(X, n_train)
    n_seen, distances = np.maximum(seen.sum(axis=1), 1), np.ones(len(X))
    for _ in range(_N_ITERATIONS):
        weights = distances[:n_train] ** -2
        centre = (weights @ values[:n_train]) / (weights @ seen[:n_train])
        squares = ((values - centre) * seen) ** 2
        variances = (weights @ squares[:n_train]) / seen[:n_train].sum(axis=0)
        distances = np.sqrt(squares @ (1 / variances) / n_seen).clip(_LEAST_DISTANCE)
    shrinkage = np.minimum(np.quantile(distances[:n_train], _RADIUS_QUANTILE) / distances, 1)
    signs = X.copy()
    signs[:, varies] = centre + (X[:, varies] - centre) * shrinkage[:, None]
    return signs


def _varying(X: Array, n_train: int) -> tuple[Array, Array, Array]:
    """A mask of the features that vary in the training rows, their values with 0 for a gap, and 1 where seen."""
    varies = np.fmax.reduce(X[:n_train]) > np.fmin.reduce(X[:n_train])
    values = X[:, varies]
    gaps = np.isnan(values)
    values[gaps] = 0
    return varies, values, 1.0 - gaps
