"""The power of a future study of many features, from the t statistics of a pilot.

The largest effects of a pilot are the luckiest, so they are not taken as they stand. A share of the features is taken
to differ, by gamma-distributed amounts. Each such mixture is weighted by how well it explains all the statistics.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import product

import numpy as np
from scipy import special, stats
from scipy.linalg import orth

from metabostat.core.arrays import Array

EFFECTS = np.append(0, np.geomspace(0.05, 12, 64))
"""Differences between the groups, in SDs."""
_SHARES = special.expit(np.linspace(-8, 4, 25))
_MEANS, _VARIATIONS = np.geomspace(0.2, 8, 40), (0.07, 0.15, 0.3, 0.5, 0.8)
_PRIOR_SD_OF_LOG_MEAN, _PRIOR_OF_VARIATIONS = 0.5, (3, 1, 1, 1, 1)
"""Even priors favour a multitude of effects too small to see, and plan studies of twice the size that is needed."""
_EDGES = np.append(2 * np.sinh(np.linspace(0, 4.5, 61)), np.inf)
"""Bins of |t|: 0.15 wide near 0, and wider where the statistic itself varies more."""
_N_LEVELS, _LEAST_LEVEL = 28, 1e-7
_WIDTH_STEP, _WIDEST = 0.05, 1.3
"""One strong common factor moves all the statistics alike. Taken for wider noise, it would hide the real effects."""
_THINNING = 13
"""The test for any effect uses every 13th mixture, which spreads evenly over the shares, means and variations."""
_CERTAIN = 200.0
"""A noncentrality past every bin and critical value that matters. Larger ones only cost time."""


@dataclass(frozen=True)
class Pilot:
    """Each feature's t statistic for the groups, and those of random contrasts among the residuals.

    Attributes:
        reach: What an effect of one SD adds to the noncentrality.
        null: Rotations × features. They keep the features' correlation and hold no effect.
    """

    t: Array
    df: int
    reach: float
    null: Array

    @staticmethod
    def of(X: Array, y: Array, others: Array, n_rotations: int, rng: np.random.Generator) -> "Pilot":
        """`others` has the columns that are adjusted for, the intercept included. A constant feature gets t = 0."""
        basis = orth(others, rcond=1e-10)
        residuals = X - basis @ (basis.T @ X)
        lengths = np.linalg.norm(residuals, axis=0)
        residuals /= np.where(lengths > 1e-10 * np.linalg.norm(X, axis=0), lengths, np.inf)
        contrasts = np.column_stack([y, rng.normal(size=(n_rotations, len(y))).T])
        contrasts -= basis @ (basis.T @ contrasts)
        reach, df = np.linalg.norm(contrasts, axis=0), len(y) - basis.shape[1] - 1
        r = (contrasts / reach).T @ residuals
        t = r * np.sqrt(df / np.maximum(1 - r**2, 1e-12))
        return Pilot(t[0], df, float(reach[0]), t[1:])


@cache
def _mixtures() -> tuple[Array, Array]:
    """Mixtures × the share of the features at each of `EFFECTS`, and each mixture's prior weight."""
    edges = np.concatenate([[0], np.sqrt(EFFECTS[1:-1] * EFFECTS[2:]), [np.inf]])
    shapes = [np.diff(special.gammainc(cv**-2, edges / (mean * cv**2))) for mean, cv in product(_MEANS, _VARIATIONS)]
    mixtures = np.array([np.append(1 - share, share * shape) for share, shape in product(_SHARES, shapes)])
    of_means = stats.norm.pdf(np.log(_MEANS), 0, _PRIOR_SD_OF_LOG_MEAN)
    prior = np.einsum("s,m,v->smv", 1 - _SHARES, of_means, _PRIOR_OF_VARIATIONS).ravel()
    return mixtures, prior / prior.sum()


@lru_cache(maxsize=256)
def _chances(df: int, reach: float, width: float) -> Array:
    """Effects × bins of |t|, for a statistic on the effect's own side and on the other."""
    centres = np.array([1, -1])[:, None, None] * np.minimum(reach * EFFECTS[:, None] / width, _CERTAIN)
    return np.maximum(-np.diff(np.nan_to_num(stats.nct.sf(_EDGES / width, df, centres))), 1e-100)


@dataclass(frozen=True)
class Effects:
    """What a pilot says about the true effects."""

    pilot: Pilot

    @cached_property
    def _widths(self) -> tuple[Array, Array]:
        """The chances of the bins at each width that the noise may have, and each width's prior weight.

        Correlated features err together, so one pilot's noise is wider or narrower than Student's distribution
        (Efron 2007). Taken for many small effects, that would call for a far larger study. The rotations show how much.
        """
        t, df = self.pilot.null, self.pilot.df
        excess = (df + 1) * (t**2 / (t**2 + df)).mean(axis=1) - 1
        shared = np.sqrt(max(1 - 2 / t.shape[1] / max(excess.var(), 1e-12), 0))
        log_widths = np.minimum(np.log1p(excess * shared) / 2, np.log(_WIDEST))
        steps, counts = np.unique(np.round(log_widths / _WIDTH_STEP), return_counts=True)
        chances = [_chances(df, round(self.pilot.reach, 8), float(np.exp(step * _WIDTH_STEP))) for step in steps]
        return np.array(chances), counts / counts.sum()

    def _log_joint(self, t: Array, mixtures: Array, prior: Array) -> Array:
        """Rows of t × widths × mixtures: the log of prior × likelihood."""
        chances, weights = self._widths
        counts = np.array([np.histogram(np.abs(row), _EDGES)[0] for row in t], dtype=float)
        return np.tensordot(counts, np.log(mixtures @ chances.sum(axis=1)), (1, 2)) + np.log(np.outer(weights, prior))

    @cached_property
    def evidence(self) -> Array:
        """The log of the Bayes factor for any effect, up to a constant: in the pilot, and then in each rotation."""
        t, (mixtures, prior) = np.vstack([self.pilot.t, self.pilot.null]), _mixtures()
        some = self._log_joint(t, mixtures[::_THINNING], prior[::_THINNING])
        none = self._log_joint(t, np.eye(1, len(EFFECTS)), np.ones(1))
        return special.logsumexp(some, axis=(1, 2)) - special.logsumexp(none, axis=(1, 2))

    @cached_property
    def _joint(self) -> Array:
        """The posterior weight of widths × mixtures."""
        return special.softmax(self._log_joint(self.pilot.t[None], *_mixtures())[0])

    @property
    def posterior(self) -> tuple[Array, Array]:
        """The mixtures that the pilot leaves credible, and their weights."""
        weights = self._joint.sum(axis=0)
        kept = weights > 1e-3 * weights.max()
        return _mixtures()[0][kept], weights[kept] / weights[kept].sum()

    @cached_property
    def _given_bin(self) -> Array:
        """Sides × effects × bins: the chance of each true effect for a statistic in each bin."""
        joint = np.einsum("we,wseb->seb", self._joint @ _mixtures()[0], self._widths[0])
        return joint / joint.sum(axis=(0, 1))

    def shrunk(self) -> Array:
        """Each feature's expected true effect, given its statistic."""
        by_bin = EFFECTS @ (self._given_bin[0] - self._given_bin[1])
        middles = np.append((_EDGES[:-2] + _EDGES[1:-1]) / 2, _EDGES[-2])
        return np.sign(self.pilot.t) * np.interp(np.abs(self.pilot.t), np.append(0, middles), np.append(0, by_bin))

    def count(self, least_effect: float) -> float:
        """The expected number of features with at least this effect."""
        in_bins = np.histogram(np.abs(self.pilot.t), _EDGES)[0]
        return float(_reaching(least_effect) @ self._given_bin.sum(axis=0) @ in_bins)


def _reaching(least_effect: float) -> Array:
    """A mask of `EFFECTS`, which never holds the effect of zero."""
    return max(least_effect, EFFECTS[1]) <= EFFECTS


@lru_cache(maxsize=1024)
def _rejections(n: int, paired: bool, fdr: float) -> tuple[Array, Array]:
    """Levels of a two-sided t-test, and its power at effects × levels, with n subjects a group or n pairs."""
    levels, df = np.geomspace(_LEAST_LEVEL * fdr, fdr, _N_LEVELS), n - 1 if paired else 2 * n - 2
    critical, centres = -special.stdtrit(df, levels / 2), np.sqrt(n / 2) * EFFECTS[:, None]
    power = sum(np.nan_to_num(stats.nct.sf(critical, df, side * np.minimum(centres, _CERTAIN))) for side in (1, -1))
    return levels, np.minimum(power, 1)


def found_shares(mixtures: Array, n: int, *, paired: bool, fdr: float) -> Array:
    """Mixtures × effects: the chance that Benjamini and Hochberg's procedure finds a feature.

    Among many features it rejects at the largest level α at which α = fdr × the share of p-values under α.
    """
    levels, power = _rejections(n, paired, fdr)
    slack = np.log(fdr * (mixtures @ power) / levels + 1e-300)
    below = np.clip((slack >= 0).sum(axis=1) - 1, 0, _N_LEVELS - 2)
    rows = np.arange(len(mixtures))
    step = np.clip(slack[rows, below] / np.maximum(slack[rows, below] - slack[rows, below + 1], 1e-12), 0, 1)[:, None]
    return (1 - step) * power.T[below] + step * power.T[below + 1]


def assumed_mixture(effect: float, share: float) -> Array:
    """The mixture in which this share of the features differ, all by this effect."""
    position = np.interp(np.log(effect), np.log(EFFECTS[1:]), np.arange(1, len(EFFECTS)))
    mixture = share * np.maximum(1 - np.abs(np.arange(len(EFFECTS)) - position), 0)
    mixture[0] = 1 - share
    return mixture


@dataclass(frozen=True)
class Forecast:
    """Power against the size of a study, over weighted mixtures.

    Attributes:
        least_effect: Power is the share that is found of the features with at least this effect.
    """

    mixtures: Array
    weights: Array
    least_effect: float
    paired: bool
    fdr: float

    def at(self, n: int) -> tuple[float, float, float]:
        """The power's median over the mixtures, and its 10th and 90th percentiles."""
        found, counted = found_shares(self.mixtures, n, paired=self.paired, fdr=self.fdr), _reaching(self.least_effect)
        wanted = self.mixtures @ counted
        power, weights = (self.mixtures * found) @ counted / (wanted + 1e-300), self.weights * (wanted > 1e-9) + 1e-300
        median, low, high = np.quantile(power, [0.5, 0.1, 0.9], weights=weights, method="inverted_cdf")
        return float(median), float(low), float(high)

    def size_for(self, power: float, fewest: int, most: int) -> int | None:
        """The smallest size with this median power; None if even the largest falls short."""
        sizes = range(fewest, most + 1)
        position = bisect_left(sizes, power, key=lambda n: self.at(n)[0])
        return sizes[position] if position < len(sizes) else None
