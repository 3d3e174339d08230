"""Which labellings of two groups can have a hit at all. Most shuffles cannot, and a few matrix products show it.

Whatever its route, a feature's p is no smaller than that of the largest of three statistics: Student's, Welch's, and
Student's on ranks. The guards only raise it.
"""

import numpy as np
from scipy.special import fdtrc
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.featurewise.adjustment import Projection
from metabostat.featurewise.models.linear import least_squares

_MARGIN = 1.5
"""On the FDR, for the approximations here: the ranks' exact distribution, and each feature's own gaps."""


class Prospects:
    """The statistics of one table for many labellings at once.

    Args:
        X: Observations × features.
        projection: What the tests take out of it.
        by_ranks: Whether rank tests are among them.
    """

    def __init__(self, X: Array, projection: Projection, *, by_ranks: bool) -> None:
        self._projection = projection
        X, absorbed = projection.within_units(X)
        null = least_squares(X, projection.basis, columns=slice(0))
        self._seen = (~np.isnan(X)).astype(float)
        self._tables = [np.nan_to_num(null.residuals.T), *([_centred_ranks(X)] if by_ranks else [])]
        self._df = np.maximum(null.fits.df_residual - absorbed - 1, 1)

    def may_have_hits(self, case: Array, families: Array, fdr: float) -> Array:
        """For each labelling (a row of `case`, with 1 for a case), whether any q in its family may be under `fdr`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            largest = np.where(families, self._largest(case.astype(float)), 0)
        ordered = -np.sort(-np.nan_to_num(largest), axis=1)
        # The p at one rank is held against the threshold of the next that is looked at, which can only be kinder.
        ranks = np.unique(np.geomspace(1, ordered.shape[1], 40).round().astype(int))
        thresholds = np.append(ranks[1:] - 1, ranks[-1]) / np.maximum(families.sum(axis=1, keepdims=True), 1)
        return (fdtrc(1, self._df.max(), ordered[:, ranks - 1]) <= _MARGIN * fdr * thresholds).any(axis=1)

    def _largest(self, case: Array) -> Array:
        contrast = self._projection.residuals(case.T).T
        groups = np.stack([1 - case, case])
        reach, counts = (groups * contrast**2) @ self._seen, groups @ self._seen
        n = counts.sum(axis=0)
        information = reach.sum(axis=0) - (contrast @ self._seen) ** 2 / n
        largest = np.zeros_like(information)
        for table in self._tables:
            explained = (contrast @ table) ** 2 / information
            largest = np.fmax(largest, explained * self._df / np.maximum((table**2).sum(axis=0) - explained, 0))
        values = self._tables[0]
        cross = (groups * contrast) @ values
        estimate = cross.sum(axis=0) / information
        squares = np.maximum(groups @ values**2 - estimate * (2 * cross - estimate * reach), 0)
        variance = (reach * squares / counts).sum(axis=0) * n / self._df / information**2
        return np.fmax(largest, estimate**2 / variance)


def _centred_ranks(X: Array) -> Array:
    """Ranks about their mean, with gaps at zero."""
    seen = ~np.isnan(X)
    return (rankdata(np.where(seen, X, np.inf), axis=0) - (seen.sum(axis=0) + 1) / 2) * seen
