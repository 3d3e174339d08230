"""Sort a table once, then summarise its features under any number of labellings."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from metabostat.core.arrays import Array
from metabostat.kernels import group_summary as kernel
from metabostat.kernels.scaling import ROUNDING
from metabostat.univariate import shapiro

ALPHA = 0.05
"""The level of the Shapiro-Wilk and Levene tests that route a feature."""
MIN_OBSERVED = 3
UNBALANCED = 1.25


@dataclass(frozen=True)
class Summary:
    """Arrays of groups × features, from the observed values. `sizes` and `ties` are per group and per feature."""

    sizes: Array
    n: Array
    mean: Array
    squares: Array
    rank_sum: Array
    ties: Array
    p_shapiro: Array
    p_levene: Array

    @property
    def variance(self) -> Array:
        return self.squares / (self.n - 1)

    @property
    def normal(self) -> Array:
        """Whether every group passes Shapiro-Wilk. A group whose values are all equal does not."""
        return (self.p_shapiro >= ALPHA).all(axis=0)

    @property
    def sparse(self) -> Array:
        return (self.n < MIN_OBSERVED).any(axis=0)

    @property
    def flat(self) -> Array:
        """Whether no group varies, beyond rounding."""
        return (self.squares <= (self.n - 1) * (ROUNDING * self.mean) ** 2).all(axis=0)

    @property
    def constant(self) -> Array:
        return self.flat & (np.ptp(self.mean, axis=0) <= ROUNDING * np.abs(self.mean[0]))


def is_unbalanced(n: Array) -> Array:
    """Whether, along axis 0, one count is over 1.25 times another."""
    return n.max(axis=0) > UNBALANCED * n.min(axis=0)


class SortedTable:
    """Samples × features with gaps as NaN, ready to be summarised."""

    def __init__(self, X: Array) -> None:
        by_feature = np.ascontiguousarray(X.T)
        self._origin = np.argsort(by_feature, axis=1).astype(np.int32)
        self._ordered = np.take_along_axis(by_feature, self._origin, axis=1)
        gaps = np.isnan(X)
        self._n_observed = len(X) - gaps.sum(axis=0)
        self._with_gaps = np.flatnonzero(self._n_observed < len(X))
        self._gaps = gaps[:, self._with_gaps].astype(np.float32)

    def summarise(self, classes: Array, n_classes: int, levene_center: str, family: Array) -> Summary:
        """Summarise the features at the positions `family`."""
        member = classes == np.arange(n_classes)[:, None]
        sizes = member.sum(axis=1)
        n = np.repeat(sizes[:, None], len(self._ordered), axis=1)
        n[:, self._with_gaps] -= (member.astype(np.float32) @ self._gaps).astype(int)
        n = n[:, family]
        needed = np.flatnonzero(np.bincount(n.ravel()))
        offsets = np.zeros(needed[-1] + 1, dtype=np.int64)
        offsets[needed] = np.cumsum(needed // 2) - needed // 2
        weights = np.concatenate([shapiro.weights(int(size)) for size in needed])
        sorted_parts = (self._ordered, self._origin, self._n_observed, family)
        out, ties = kernel.summarise(
            *sorted_parts, classes.astype(np.int64), n_classes, weights, offsets, levene_center == "median"
        )
        spread, rounding = out[kernel.SPREAD_MEAN], ROUNDING * np.abs(out[kernel.MEAN]).max(axis=0)
        # Where every value is equally far from its group's centre, Levene's F is 0/0 and the rest is rounding.
        undefined = (out[kernel.SPREAD_SQUARES] <= n * rounding**2).all(axis=0) & (np.ptp(spread, axis=0) <= rounding)
        return Summary(
            sizes=sizes,
            n=n,
            mean=out[kernel.MEAN],
            squares=out[kernel.SQUARES],
            rank_sum=out[kernel.RANK_SUM],
            ties=ties,
            p_shapiro=shapiro.p_value(out[kernel.SHAPIRO_GAP], n),
            p_levene=np.where(undefined, np.nan, one_way_anova(n, spread, out[kernel.SPREAD_SQUARES])[1]),
        )


def one_way_anova(n: Array, mean: Array, squares: Array) -> tuple[Array, Array]:
    """F and its p-value, from each group's count, mean and sum of squares."""
    total, k = n.sum(axis=0), len(n)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = (n * (mean - (n * mean).sum(axis=0) / total) ** 2).sum(axis=0)
        statistic = between / (k - 1) / (squares.sum(axis=0) / (total - k))
    return statistic, fdtrc(k - 1, total - k, statistic)
