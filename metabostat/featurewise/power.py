"""The power of a future study of many features at a false discovery rate, from the t statistics of a pilot.

The distribution of the true effects is deconvolved from the statistics by nonparametric maximum likelihood, and gives
the average power of Benjamini and Hochberg's procedure (Ferreira and Zwinderman 2006, Int J Biostat 2:8).
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special, stats

from metabostat.core.arrays import Array
from metabostat.featurewise.shrinkage import mixture_weights

N_BOOTSTRAPS = 100
MEASURABLE = 2.0
"""In standard errors. Smaller effects only widen the null distribution, which does not show their size."""
_EFFECT_GRID = np.geomspace(0.05, 12, 64)
"""Differences between the groups, in SDs."""
_BIN_EDGES = np.append(2 * np.sinh(np.linspace(0, 4.5, 46)), np.inf)
"""Of |t|: 0.2 apart near 0, and further where the statistic itself varies more."""
_LEVELS_OVER_FDR = np.geomspace(1e-7, 1, 28)
_LARGEST_NONCENTRALITY = 200.0
"""It is past every bin and critical value that matters, and larger ones only cost time."""


@dataclass(frozen=True)
class Pilot:
    """Each feature's t statistic for the groups.

    Attributes:
        se: The standard error of an effect, in SDs.
        screened: Labellings × features: the quick statistics that shuffles get. The first labelling is the real one.
    """

    t: Array
    df: float
    se: float
    screened: Array


@dataclass(frozen=True)
class EffectMixture:
    """The distribution of the sizes of the true effects, as a pilot shows it. Effects count from `min_effect` up."""

    pilot: Pilot
    min_effect: float

    @property
    def least_counted(self) -> float:
        return max(self.min_effect, float(_EFFECT_GRID[0]))

    @cached_property
    def effects(self) -> Array:
        """The grid. An effect too small for the pilot to measure is read with caution: as none, or as `min_effect`."""
        measurable = _EFFECT_GRID[MEASURABLE * self.pilot.se <= _EFFECT_GRID]
        return np.union1d([0, self.least_counted], measurable)

    @cached_property
    def _likelihood_by_side(self) -> Array:
        """Two sides × bins × effects: the chance of a statistic on the effect's own side, and on the other."""
        noncentrality = np.minimum(self.effects / self.pilot.se, _LARGEST_NONCENTRALITY)
        tails = [stats.nct.sf(_BIN_EDGES[:, None], self.pilot.df, side * noncentrality) for side in (1, -1)]
        return np.maximum(-np.diff(np.nan_to_num(tails), axis=1), 1e-100)

    @cached_property
    def _likelihood(self) -> Array:
        return self._likelihood_by_side.sum(axis=0)

    @cached_property
    def weights(self) -> Array:
        """The share of the features at each of `effects`."""
        return mixture_weights(self._likelihood, _bin_counts(self.pilot.t))

    def bootstrap(self, rng: np.random.Generator) -> Array:
        """Resamples × effects: the weights for resamples of the features."""
        counts = _bin_counts(self.pilot.t)
        resamples = rng.multinomial(counts.sum(), counts / counts.sum(), N_BOOTSTRAPS)
        return np.array([mixture_weights(self._likelihood, each) for each in resamples])

    def evidence(self) -> tuple[Array, Array]:
        """The statistic of the test for any effect: in the pilot, and in each shuffle.

        Shuffles allow for correlated and skewed features, and the full tests for unequal spreads. An effect must
        stand by both, so the pilot gets the smaller of its two likelihood ratios.
        """
        full, quick, *shuffled = map(self._log_likelihood_ratio, [self.pilot.t, *self.pilot.screened])
        return np.minimum(full, quick), np.array(shuffled)

    def _log_likelihood_ratio(self, t: Array) -> float:
        """Of the mixture that fits these statistics best, against no effect in any feature."""
        counts = _bin_counts(t)
        fitted = self._likelihood @ mixture_weights(self._likelihood, counts)
        return float(counts @ np.log(fitted / self._likelihood[:, 0]))

    def posterior_means(self) -> Array:
        """Each feature's expected true effect, given its statistic."""
        own_side, other_side = self._likelihood_by_side * self.weights
        by_bin = (own_side - other_side) @ self.effects / (own_side + other_side).sum(axis=1)
        middles = np.append((_BIN_EDGES[:-2] + _BIN_EDGES[1:-1]) / 2, _BIN_EDGES[-2])
        sizes = np.interp(np.abs(self.pilot.t), np.append(0, middles), np.append(0, by_bin))
        return np.sign(self.pilot.t) * sizes

    @property
    def n_changed(self) -> float:
        """The expected number of features whose effect counts."""
        return float(len(self.pilot.t) * self.weights[self.effects >= self.least_counted].sum())


def _bin_counts(t: Array) -> Array:
    return np.histogram(np.abs(t), _BIN_EDGES)[0]


@dataclass(frozen=True)
class AveragePower:
    """The share that a study finds of the features with at least `least_counted`, against its size.

    Attributes:
        weights: Mixtures × `effects`: the estimate, and then any resamples.
    """

    effects: Array
    weights: Array
    least_counted: float
    paired: bool
    fdr: float

    @staticmethod
    def of_pilot(mixture: EffectMixture, fdr: float, rng: np.random.Generator, *, paired: bool) -> "AveragePower":
        weights = np.vstack([mixture.weights, mixture.bootstrap(rng)])
        return AveragePower(mixture.effects, weights, mixture.least_counted, paired, fdr)

    @staticmethod
    def assuming(effect: float, share: float, fdr: float, *, paired: bool) -> "AveragePower":
        """The power if this share of the features differ, all by this effect."""
        return AveragePower(np.array([0, effect]), np.array([[1 - share, share]]), effect, paired, fdr)

    def at(self, n: int) -> tuple[float, float, float]:
        """The power with n a group, and a range that holds it and the 10th and 90th percentiles of the resamples."""
        powers = self._powers(n)
        low, high = np.quantile(powers, [0.1, 0.9])
        return float(powers[0]), float(min(low, powers[0])), float(max(high, powers[0]))

    def size_for(self, power: float, fewest: int, most: int) -> int | None:
        """The smallest size with this power; None if even the largest falls short."""
        sizes = range(fewest, most + 1)
        position = bisect_left(sizes, power, key=lambda n: self._powers(n)[0])
        return sizes[position] if position < len(sizes) else None

    def _powers(self, n: int) -> Array:
        """Among many features, BH rejects at the largest level α at which α = fdr × the share of p-values under α."""
        by_level = _power_by_level(tuple(self.effects), n, self.fdr, paired=self.paired)
        counts = self.effects >= self.least_counted
        counted = self.weights * counts
        counted[:, counts.argmax()] += 1e-12  # where no effect counts, the power is for the least that would
        found = counted @ by_level / counted.sum(axis=1, keepdims=True)
        # It falls as α rises, and is 0 at the level that BH settles on.
        log_slack = np.log(self.weights @ by_level / _LEVELS_OVER_FDR + 1e-300)
        return np.array([np.interp(0, -slack, own) for slack, own in zip(log_slack, found, strict=True)])


@lru_cache(maxsize=256)
def _power_by_level(effects: tuple[float, ...], n: int, fdr: float, *, paired: bool) -> Array:
    """Effects × levels: the power of a two-sided t-test with n subjects a group, or n pairs."""
    df = n - 1 if paired else 2 * n - 2
    return t_test_power(np.sqrt(n / 2) * np.array(effects)[:, None], df, fdr * _LEVELS_OVER_FDR)


def t_test_power(noncentrality: Array, df: Array | int, alpha: Array | float) -> Array:
    """The power of a two-sided t-test, from the noncentral F distribution of t²."""
    critical = special.stdtrit(df, alpha / 2)
    size = np.clip(np.abs(noncentrality), 1e-6, _LARGEST_NONCENTRALITY)
    return stats.ncf.sf(critical**2, 1, df, size**2)
