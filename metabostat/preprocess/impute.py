"""Fill gaps from the training rows. Imputation never sees labels."""

import numpy as np
from sklearn.metrics.pairwise import nan_euclidean_distances

from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice, check_count
from metabostat.core.scale import LOG_BASES
from metabostat.preprocess.base import ValueTransformer

_ROWS_AT_ONCE = 256
"""Whose distances to every donor are held in memory."""


class HalfMinimumImputer(ValueTransformer):
    """Fill each gap (NaN) with half of the feature's smallest training value.

    Args:
        intensity_scale: On a log scale, half the minimum is the minimum less log 2. On an "unknown" scale,
            and where a raw minimum is not positive, the minimum itself is used.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> ms.preprocess.HalfMinimumImputer().fit_transform([[4.0], [np.nan], [6.0]]).tolist()
        [[4.0], [2.0], [6.0]]
    """

    _learns = ("fill",)

    def __init__(self, intensity_scale: str = "raw") -> None:
        self.intensity_scale = intensity_scale

    def _learn(self, X: Array) -> None:
        check_choice("intensity_scale", self.intensity_scale, ("raw", *LOG_BASES, "unknown"))
        fill = np.fmin.reduce(X, axis=0)
        if self.intensity_scale == "raw":
            fill = np.minimum(fill, fill / 2)
        elif self.intensity_scale in LOG_BASES:
            fill = fill - 1 / np.log2(LOG_BASES[self.intensity_scale])
        self.fill_ = np.nan_to_num(fill, nan=1.0)  # any constant serves a feature that was never observed

    def _apply(self, X: Array) -> Array:
        return np.where(np.isnan(X), self.fill_, X)


class KNNImputer(ValueTransformer):
    """Fill each gap (NaN) with the feature's mean in the nearest training rows that have it.

    It gives the values of scikit-learn's `KNNImputer`, without a Python loop over features.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> imputer = ms.preprocess.KNNImputer(1).fit([[1.0, 10.0], [9.0, 90.0]])
        >>> imputer.transform([[8.0, np.nan]]).tolist()
        [[8.0, 90.0]]
    """

    _learns, _mixes_features = ("donors", "mean"), True

    def __init__(self, n_neighbours: int = 5) -> None:
        self.n_neighbours = n_neighbours

    def _learn(self, X: Array) -> None:
        check_count("n_neighbours", self.n_neighbours, 1)
        self.donors_ = np.array(X, order="C")
        self.mean_ = np.nansum(X, axis=0) / np.maximum((~np.isnan(X)).sum(axis=0), 1)

    def _apply(self, X: Array) -> Array:
        from metabostat.kernels.neighbours import fill_from_neighbours, rank_donors

        filled = np.array(X, order="C")
        all_gappy, centred = np.flatnonzero(np.isnan(X).any(axis=1)), self.donors_ - self.mean_
        for start in range(0, len(all_gappy), _ROWS_AT_ONCE):
            rows = all_gappy[start : start + _ROWS_AT_ONCE]
            distances = nan_euclidean_distances(X[rows] - self.mean_, centred, squared=True)
            gappy, everyone = filled[rows], np.ones(len(self.donors_), dtype=bool)
            fill_from_neighbours(gappy, rank_donors(distances), self.donors_, everyone, self.mean_, self.n_neighbours)
            filled[rows] = gappy
        return filled
