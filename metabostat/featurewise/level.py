"""Tell a feature's own change from a change in the overall level of the samples, as dilution makes.

The data cannot say whether a shift that most features share is dilution or biology. So a feature that changed for
neither reason sits either at no change or at the common shift, and a hit must differ from both.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from metabostat.core.arrays import Array
from metabostat.featurewise.adjustment import Projection
from metabostat.featurewise.fdr import benjamini_hochberg

FEWEST_FEATURES = 20
SUSPECT, CLEAR = 0.1, 0.01
"""The level is allowed for from the first p. A weaker one lifts no feature into the tail where hits are made."""
_NEGLIGIBLE = 0.15
"""A common shift of less than this, in a typical feature's standard errors, makes no false hits."""
_WINDOW, _STEPS = 1.5, 8
"""The common shift is the mode of the features' own, smoothed over this many standard errors."""
_LEAST_PRESENT, _MOST_FEATURES = 0.8, 1000
LENIENCY = 4
"""A feature's own p is divided by this in `beyond_level`.

Half of the false hits at either place would lie between the two, and are refused. So the features at the level spend
half of their share of the errors, and those at no change twice theirs. That keeps the FDR while the latter are no more
than half as many as the former; with more, the commonest change could not be found anyway.
"""


@dataclass(frozen=True)
class Level:
    """An overall level that follows a term.

    Attributes:
        of_samples: Each row's level, on the scale of the logs.
        shift: Its change per unit of each column of the term.
        p: Of that change.
    """

    of_samples: Array
    shift: Array
    p: float

    def differs(self, n_followers: int) -> bool:
        """Whether to tell the reader that the level differs, given how many features cannot be told from it."""
        return self.p < (0.05 if n_followers else CLEAR)


class OverallLevel:
    """Measures the overall level of the rows on the features that do not change by themselves.

    A median over all features, as in PQN, is dragged along when many of them change in one direction.

    Args:
        X: Rows × features, logged, with gaps as NaN.
        others: Rows × the columns that are adjusted for, with or without an intercept.
        units: A code (0, 1, ...) per row, if the term varies within these units and is tested there.
    """

    def __init__(self, X: Array, others: Array | None = None, units: Array | None = None) -> None:
        usable = _best_observed(X)
        values = X[:, np.flatnonzero(usable)[:: 1 + usable.sum() // _MOST_FEATURES]]
        self._projection, self._enough = Projection(len(X), others, units), values.shape[1] >= FEWEST_FEATURES
        if not self._enough:
            return
        seen = ~np.isnan(values)
        centred = np.where(seen, values - np.nanmean(values, axis=0), 0.0)
        rough = (centred.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[:, None]
        self._values = np.where(seen, centred, rough)
        self._residuals = self._projection.residuals(self._values)
        self._typical_squares = np.median((self._residuals**2).sum(axis=0))
        self._rough = self._projection.residuals(rough)
        self._own_squares = ((self._residuals - self._rough) ** 2).sum(axis=0)

    def following(self, term: Array) -> Level | None:
        """The level, if it may follow the term (rows × columns) closely enough to make false hits."""
        if not self._enough or not self._typical_squares > 0:
            return None
        columns = self._projection.residuals(np.asarray(term, dtype=float))
        axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
        axes = axes[:, sizes > 1e-7 * sizes[0]]
        rank, df = axes.shape[1], self._projection.df - axes.shape[1]
        if rank < 1 or df < 1:
            return None
        weights, lopsided = self._weights(axes, df)
        level = self._residuals @ weights
        common = axes.T @ level
        explained = common @ common
        p = float(fdtrc(rank, df, explained / rank / max((level @ level - explained) / df, 1e-100)))
        if not p < SUSPECT:
            return None
        # Many small true changes in one direction pull the mode a little way after them.
        negligible, size = _NEGLIGIBLE * np.sqrt(self._typical_squares / self._projection.df), np.sqrt(explained)
        if size - np.clip(lopsided @ common / size, 0, negligible) < negligible:
            return None
        return Level(self._values @ weights, np.linalg.lstsq(columns, level)[0], p)

    def _weights(self, axes: Array, df: int) -> tuple[Array, Array]:
        """Each feature's share in the level, and how far the mean change lies beyond the common one.

        A share is large if the feature is precise, and if its change is near the common one.
        """
        changes = axes.T @ self._residuals - axes.T @ self._rough
        variance = np.maximum(self._own_squares - (changes**2).sum(axis=0), 0) / df
        # Half of each variance is the typical one, so that a feature that is steady by chance cannot rule.
        precision = 2 / (variance + max(np.median(variance), 1e-20 * self._typical_squares))
        common = np.median(changes, axis=1)
        for _ in range(_STEPS):
            distance = ((changes - common[:, None]) ** 2).sum(axis=0) * precision
            weights = precision * np.exp((distance.min() - distance) / (2 * _WINDOW**2))
            weights /= weights.sum()
            common = changes @ weights
        return weights, changes @ precision / precision.sum() - common


def _best_observed(X: Array) -> Array:
    """The features that vary and have few gaps or, if those are too few, that have the fewest."""
    varies, gaps = np.fmax.reduce(X) > np.fmin.reduce(X), np.isnan(X).mean(axis=0)
    usable = varies & (gaps <= 1 - _LEAST_PRESENT)
    if usable.sum() >= FEWEST_FEATURES:
        return usable
    return varies & (gaps <= np.sort(gaps[varies])[: 3 * FEWEST_FEATURES].max(initial=0))


def beyond_level(p: Array, p_levelled: Array, agree: Array, leniency: Array | float = LENIENCY) -> Array:
    """The p of differing both from no change and from the overall level.

    Args:
        p: Each feature's p as measured.
        p_levelled: Its p with the level taken out.
        agree: Whether it changes in the same direction in both. If not, it lies between the two.
        leniency: What `p` is divided by first.
    """
    both = np.where(agree, np.maximum(p / leniency, np.nan_to_num(p_levelled, nan=1.0)), 1.0)
    return np.where(np.isnan(p), np.nan, both)


def q_beyond_level(p: Array, p_beyond: Array) -> Array:
    """q-values from `beyond_level`'s p. None is under its own p as measured, or under the least q as measured."""
    return np.maximum(benjamini_hochberg(p_beyond), np.maximum(p, np.fmin.reduce(benjamini_hochberg(p), initial=1)))


@dataclass(frozen=True)
class Discoveries:
    """The q-values of one family of tests, and the features that would be hits but for the overall level."""

    q: Array
    follows_overall_level: Array

    @staticmethod
    def of(p: Array, p_beyond: Array | None, fdr: float) -> "Discoveries":
        """Where the overall level changes no hit, the q-values are those of `p` itself."""
        q = benjamini_hochberg(p)
        guarded = q if p_beyond is None else q_beyond_level(p, p_beyond)
        changed = (q <= fdr) != (guarded <= fdr)
        return Discoveries(guarded if changed.any() else q, changed & (q <= fdr))
