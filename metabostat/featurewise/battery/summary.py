"""Sort a table once, then summarise its features under any number of labellings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from metabostat.core.arrays import Array
from metabostat.featurewise.battery import shapiro
from metabostat.kernels import group_summary as kernel
from metabostat.kernels.scaling import ROUNDING

ALPHA = 0.05
"""The level of the Shapiro-Wilk and Levene tests that route a feature."""
MIN_OBSERVED = 3


@dataclass(frozen=True)
class GroupSummary:
    """Arrays of groups × features, from the observed values. `sizes` and `ties` are per group and per feature.

    `shapiro_gap` is 1 − W, and the spreads are the distances from a group's centre, which Levene's test compares.
    """

    sizes: Array
    n: Array
    mean: Array
    squares: Array
    rank_sum: Array
    ties: Array
    shapiro_gap: Array
    spread_mean: Array
    spread_squares: Array

    @cached_property
    def p_shapiro(self) -> Array:
        return shapiro.p_value(self.shapiro_gap, self.n)

    @cached_property
    def p_levene(self) -> Array:
        rounding = ROUNDING * np.abs(self.mean).max(axis=0)
        # Where every value is equally far from its group's centre, Levene's F is 0/0 and the rest is rounding.
        alike = (self.spread_squares <= self.n * rounding**2).all(axis=0) & (
            np.ptp(self.spread_mean, axis=0) <= rounding
        )
        return np.where(alike, np.nan, one_way_anova(self.n, self.spread_mean, self.spread_squares)[1])

    @property
    def normal(self) -> Array:
        """Whether no group fails Shapiro-Wilk. One whose values are all equal fails; one of two values cannot."""
        return ((self.p_shapiro >= ALPHA) | (self.n < MIN_OBSERVED)).all(axis=0)

    @cached_property
    def flat(self) -> Array:
        """Whether no group varies, beyond rounding."""
        return ~(self.squares > (self.n - 1) * (ROUNDING * self.mean) ** 2).any(axis=0)


class SortedTable:
    """Samples × features with gaps as NaN, ready to be summarised."""

    def __init__(self, X: Array) -> None:
        by_feature = np.ascontiguousarray(X.T, dtype=float)
        self._n_observed = np.count_nonzero(~np.isnan(by_feature), axis=1)
        gaps_last = np.where(np.isnan(by_feature), np.inf, by_feature)  # NaN would keep NumPy from its vectorised sort
        self._ordered, self._origin = np.sort(gaps_last, axis=1), np.argsort(gaps_last, axis=1)
        self._with_gaps = np.flatnonzero(self._n_observed < len(X))
        self._gaps = np.isnan(X[:, self._with_gaps]).astype(np.float32)

    def summarise(self, classes: Array, levene_center: str, family: Array) -> GroupSummary:
        """Summarise the features at the positions `family`."""
        n_classes = int(classes.max()) + 1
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
            *sorted_parts, classes.astype(np.uint32), n_classes, weights, offsets, levene_center == "median"
        )
        return GroupSummary(
            sizes=sizes,
            n=n,
            mean=out[kernel.MEAN],
            squares=out[kernel.SQUARES],
            rank_sum=out[kernel.RANK_SUM],
            ties=ties,
            shapiro_gap=out[kernel.SHAPIRO_GAP],
            spread_mean=out[kernel.SPREAD_MEAN],
            spread_squares=out[kernel.SPREAD_SQUARES],
        )


def one_way_anova(n: Array, mean: Array, squares: Array) -> tuple[Array, Array]:
    """F and its p-value, from each group's count, mean and sum of squares."""
    total, k = n.sum(axis=0), len(n)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = (n * (mean - (n * mean).sum(axis=0) / total) ** 2).sum(axis=0)
        statistic = between / (k - 1) / (squares.sum(axis=0) / (total - k))
    return statistic, fdtrc(k - 1, total - k, statistic)
