"""The power of a future study of many features, from the t statistics of a pilot.

The largest effects of a pilot are the luckiest, so they are not taken as they stand. A share of the features is taken
to differ, by amounts of some spread. Each such mixture is weighted by how well it explains all the statistics.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import product

import numpy as np
from scipy import special, stats
from scipy.interpolate import PchipInterpolator

from metabostat.core.arrays import Array
from metabostat.featurewise.pilot import Pilot
from metabostat.featurewise.size_correction import size_factor

EFFECTS = np.append(0, np.geomspace(0.05, 12, 64))
"""Differences between the groups, in SDs."""
_SHARES = special.expit(np.linspace(-8, 4, 49))
_MEANS = np.geomspace(0.2, 8, 79)
_SHAPES = (*(stats.gamma(cv**-2, scale=cv**2) for cv in (0.03, 0.18, 0.35, 0.7)), stats.uniform(0.3, 1.4))
"""Distributions of the effects over their mean, from all alike to widely spread."""
_PRIOR_SD_OF_LOG_MEAN, _PRIOR_OF_SHAPES = 0.7, (3, 1, 1, 0.3, 1)
"""Even priors favour a multitude of effects too small to see, and plan studies of twice the size that is needed."""
_EDGES = np.append(2 * np.sinh(np.linspace(0, 4.5, 61)), np.inf)
"""Bins of |t|: 0.15 wide near 0, and wider where the statistic itself varies more."""
_N_LEVELS, _LEAST_LEVEL = 28, 1e-7
_WIDTH_STEP, _WIDEST = 0.05, 1.3
"""One strong common factor moves all the statistics alike. Taken for wider noise, it would hide the real effects."""
_THINNING = 53
"""The test for any effect uses every 53rd mixture, which spreads evenly over the shares, means and shapes."""
_CERTAIN = 200.0
"""A noncentrality past every bin and critical value that matters. Larger ones only cost time."""
_NEGLIGIBLE = -100.0
"""A log weight. Far smaller ones would underflow, and slow the arithmetic."""
_N_TRUTHS, _PILOTS_PER_TRUTH, _FLATTENING = 400, 4, 0.25
"""The mixtures that pilots are simulated from are drawn with the likelihood to this power, to reach its neighbours."""
_N_AVERAGED = 2000
_STUDY_SIZES = np.geomspace(1.8, 8500, 40)
"""Power is worked out at these, and interpolated. They span 3 to 5000 at any `size_factor`."""
_GOALS = (0.6, 0.85)
"""Sizes are corrected at these powers and interpolated, so that one curve serves whatever power is asked for."""


@cache
def _mixtures() -> tuple[Array, Array]:
    """Mixtures × the share of the features at each of `EFFECTS`, and each mixture's prior weight."""
    edges = np.concatenate([[0], np.sqrt(EFFECTS[1:-1] * EFFECTS[2:]), [np.inf]])
    shapes = np.stack([np.diff(shape.cdf(edges / _MEANS[:, None])) for shape in _SHAPES], axis=1)
    shapes = shapes.reshape(-1, len(edges) - 1)
    mixtures = np.array([np.append(1 - share, share * shape) for share, shape in product(_SHARES, shapes)])
    of_means = stats.norm.pdf(np.log(_MEANS), 0, _PRIOR_SD_OF_LOG_MEAN)
    prior = np.einsum("s,m,v->smv", 1 - _SHARES, of_means, _PRIOR_OF_SHAPES).ravel()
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

    @cached_property
    def _counts(self) -> Array:
        """The statistics in each bin: of the pilot, and then of each rotation."""
        return np.array([np.histogram(np.abs(t), _EDGES)[0] for t in (self.pilot.t, *self.pilot.null)])

    def _log_joint(self, counts: Array, mixtures: Array, prior: Array) -> Array:
        """Rows of counts × widths × mixtures: the log of prior × likelihood."""
        chances, weights = self._widths
        return np.tensordot(counts, np.log(mixtures @ chances.sum(axis=1)), (1, 2)) + np.log(np.outer(weights, prior))

    def _weighed(self, counts: Array, mixtures: Array, prior: Array) -> tuple[Array, Array]:
        """For each row of counts: the posterior of the mixtures, and their log Bayes factor against no effect."""
        joint = self._log_joint(counts, mixtures, prior)
        largest = joint.max(axis=(1, 2))
        weights = np.exp(np.maximum(joint - largest[:, None, None], _NEGLIGIBLE)).sum(axis=1)
        none = special.logsumexp(self._log_joint(counts, np.eye(1, len(EFFECTS)), np.ones(1)), axis=(1, 2))
        return weights / weights.sum(axis=1, keepdims=True), largest + np.log(weights.sum(axis=1)) - none

    @cached_property
    def evidence(self) -> Array:
        """The log of the Bayes factor for any effect, up to a constant: in the pilot, and then in each rotation."""
        mixtures, prior = _mixtures()
        return self._weighed(self._counts, mixtures[::_THINNING], prior[::_THINNING])[1]

    @cached_property
    def _joint(self) -> Array:
        """The posterior weight of widths × mixtures."""
        return special.softmax(self._log_joint(self._counts[:1], *_mixtures())[0])

    def forecast(self, least_effect: float, fdr: float, *, paired: bool) -> "Forecast":
        """The power of the next study, corrected on pilots simulated from the mixtures that this one leaves open."""
        (mixtures, prior), rng = _mixtures(), np.random.default_rng(0)
        weights = self._joint.sum(axis=0)
        drawn, inclusion = _draw(prior * (weights / prior) ** _FLATTENING, _N_TRUTHS, rng)
        truths = Forecast(mixtures[drawn], weights[drawn] / inclusion, least_effect, paired, fdr)
        own = truths.weights / truths.weights.sum()
        simulated = self._simulated(truths.mixtures, prior[drawn] / inclusion, rng)
        factors = tuple(size_factor(goal, _STUDY_SIZES, truths.powers, own, *simulated) for goal in _GOALS)
        drawn, inclusion = _draw(weights, _N_AVERAGED, rng)
        return Forecast(mixtures[drawn], weights[drawn] / inclusion, least_effect, paired, fdr, factors)

    def _simulated(self, truths: Array, prior: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The posteriors of simulated pilots that show an effect, and each truth's chance of each such pilot.

        A truth that seldom shows does so only by luck, which no plan can undo; its chances are zero.
        """
        chances, weights = self._widths
        sources = np.repeat(np.arange(len(truths)), _PILOTS_PER_TRUTH)
        bins = (truths @ chances.sum(axis=1))[rng.choice(len(weights), len(sources), p=weights), sources]
        counts = rng.multinomial(len(self.pilot.t), bins / bins.sum(axis=1, keepdims=True))
        posteriors, evidence = self._weighed(counts, truths, prior)
        posteriors = posteriors[evidence > np.quantile(self._weighed(self._counts[1:], truths, prior)[1], 0.95)]
        from_each = posteriors / prior / (posteriors @ (1 / prior))[:, None]
        n_showing = from_each.sum(axis=0)
        return posteriors, (from_each * (n_showing > 0.4 * _PILOTS_PER_TRUTH) / n_showing).T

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
        return float(_reaching(least_effect) @ self._given_bin.sum(axis=0) @ self._counts[0])


def _draw(weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A mask of up to about so many entries, drawn by their weights, and the chance that each of them had."""
    inclusion = np.minimum(count * weights / weights.sum(), 1)
    drawn = rng.random(len(weights)) < inclusion
    return drawn, inclusion[drawn]


def _reaching(least_effect: float) -> Array:
    """A mask of `EFFECTS`, which never holds the effect of zero."""
    return max(least_effect, EFFECTS[1]) <= EFFECTS


@lru_cache(maxsize=256)
def _rejections(n: float, paired: bool, fdr: float) -> tuple[Array, Array]:
    """Levels of a two-sided t-test, and its power at effects × levels, with n subjects a group or n pairs."""
    levels, df = np.geomspace(_LEAST_LEVEL * fdr, fdr, _N_LEVELS), n - 1 if paired else 2 * n - 2
    critical, centres = -special.stdtrit(df, levels / 2), np.sqrt(n / 2) * EFFECTS[:, None]
    power = sum(np.nan_to_num(stats.nct.sf(critical, df, side * np.minimum(centres, _CERTAIN))) for side in (1, -1))
    return levels, np.minimum(power, 1)


def _found_shares(mixtures: Array, wanted: Array, n: float, *, paired: bool, fdr: float) -> Array:
    """For each mixture, the chance that Benjamini and Hochberg's procedure finds a feature with a `wanted` effect.

    Among many features it rejects at the largest level α at which α = fdr × the share of p-values under α.
    """
    levels, power = _rejections(n, paired, fdr)
    slack = np.log(fdr * (mixtures @ power) / levels + 1e-300)
    below = np.clip((slack >= 0).sum(axis=1) - 1, 0, _N_LEVELS - 2)
    rows = np.arange(len(mixtures))
    step = np.clip(slack[rows, below] / np.maximum(slack[rows, below] - slack[rows, below + 1], 1e-12), 0, 1)
    found = wanted @ power
    return (1 - step) * found[rows, below] + step * found[rows, below + 1]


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
        size_factors: On the sizes at which the mean power over the mixtures is each of `_GOALS`.
    """

    mixtures: Array
    weights: Array
    least_effect: float
    paired: bool
    fdr: float
    size_factors: tuple[float, ...] = (1.0, 1.0)

    @cached_property
    def powers(self) -> Array:
        """Mixtures × `_STUDY_SIZES`. A mixture whose effects all fall short has the power for the least that counts."""
        counted = _reaching(self.least_effect)
        wanted = self.mixtures * counted
        wanted[:, counted.argmax()] += 1e-12
        wanted /= wanted.sum(axis=1, keepdims=True)
        found = [_found_shares(self.mixtures, wanted, n, paired=self.paired, fdr=self.fdr) for n in _STUDY_SIZES]
        return np.column_stack(found)

    @cached_property
    def _at_log_size(self) -> PchipInterpolator:
        return PchipInterpolator(np.log(_STUDY_SIZES), self.powers, axis=1)

    @cached_property
    def _corrected(self) -> tuple[Array, Array]:
        """Log sizes in fine steps, each times its factor, and the mean power that they stand for."""
        log_sizes = np.log(np.geomspace(_STUDY_SIZES[0], _STUDY_SIZES[-1], 400))
        mean = PchipInterpolator(np.log(_STUDY_SIZES), np.average(self.powers, 0, self.weights))(log_sizes)
        return np.maximum.accumulate(log_sizes + np.interp(mean, _GOALS, np.log(self.size_factors))), mean

    def power(self, n: int) -> float:
        """The power to plan on."""
        return float(np.interp(np.log(n), *self._corrected))

    def at(self, n: int) -> tuple[float, float, float]:
        """The power, and a range that holds it and the 10th and 90th percentiles over the mixtures."""
        power = self.power(n)
        low, high = np.quantile(self._at_log_size(np.log(n)), [0.1, 0.9], weights=self.weights, method="inverted_cdf")
        return power, min(float(low), power), max(float(high), power)

    def size_for(self, power: float, fewest: int, most: int) -> int | None:
        """The smallest size with this power; None if even the largest falls short."""
        sizes = range(fewest, most + 1)
        position = bisect_left(sizes, power, key=self.power)
        return sizes[position] if position < len(sizes) else None
