"""Fixed- and random-effects pooling of every compound at once.

The estimates are those of metafor's `rma`, with τ² by REML (Viechtbauer 2005, J Educ Behav Stat 30:261). Its z test
takes τ² as known, which with few cohorts makes false hits. It also trusts Wald's errors, which grow faster than a large
log odds ratio does (Hauck and Donner 1977, JASA 72:851).

So p pools each cohort's own test, as a signed z, with weights that do not depend on the estimate (Whitlock 2005, J Evol
Biol 18:1368). It is averaged over each compound's posterior for τ², under a prior that is fitted to all the compounds:
a partially Bayes p-value (Ignatiadis and Sen 2025, Ann Stat 53:1).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from metabostat.core.arrays import Array
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.hypotheses import Columns
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.shrinkage import penalised_mixture_weights

_RATIOS = np.concatenate([[0], 2.0 ** np.arange(-4, 36)])
"""The values of τ², over the typical sampling variance, at which each compound's likelihood is taken."""
_PSEUDO_COUNT = 0.25
"""The prior holds this many further compounds, spread over the plausible ratios, so that it rules none of them out."""
_LARGEST_PLAUSIBLE_RATIO = 100
_BISECTIONS = 40


@dataclass(frozen=True)
class _Pooled:
    """The weighted mean of each compound, at some τ². Arrays have the cohorts on their first axis."""

    weights: Array
    total: Array
    mean: Array
    residuals: Array

    @staticmethod
    def at(tau2: Array | float, estimates: Array, variances: Array) -> "_Pooled":
        weights = variances + tau2
        total = np.reciprocal(weights, out=weights).sum(axis=0)
        mean = np.einsum("c...,c...->...", weights, estimates) / total
        return _Pooled(weights, total, mean, estimates - mean)

    @property
    def test(self) -> TTests:
        return TTests(self.mean, self.total**-0.5, np.full(self.mean.shape, np.inf))

    @property
    def squares(self) -> Array:
        """At a τ² of 0, this is Cochran's Q."""
        return np.einsum("c...,c...,c...->...", self.weights, self.residuals, self.residuals)

    @property
    def trace(self) -> Array:
        return self.total - (self.weights**2).sum(axis=0) / self.total

    @property
    def restricted_loglik(self) -> Array:
        logs = np.log(self.weights + (self.weights == 0)).sum(axis=0)
        return (logs - np.log(self.total) - self.squares) / 2

    @property
    def is_rising(self) -> Array:
        """Whether that likelihood rises with τ²."""
        return ((self.weights * self.residuals) ** 2).sum(axis=0) > self.trace


class _RandomEffects:
    """The model of cohorts × compounds with gaps as NaN, fitted at a τ² of 0, on a grid, and by REML."""

    def __init__(self, estimates: Array, errors: Array) -> None:
        is_present = ~np.isnan(estimates + errors)
        estimates, variances = np.where(is_present, estimates, 0), np.where(is_present, errors**2, np.inf)
        self.n_cohorts = is_present.sum(axis=0)
        self.fixed = _Pooled.at(0, estimates, variances)
        self.typical_variance = (self.n_cohorts - 1) / self.fixed.trace  # Higgins and Thompson (2002, Stat Med 21:1539)
        grid = _RATIOS[:, None] * self.typical_variance
        self.loglik, self._means, self._totals = _on_grid(grid, estimates, variances)
        self.tau2 = _reml(grid, self.loglik.argmax(axis=0), estimates, variances)
        self.random = _Pooled.at(self.tau2, estimates, variances).test

    def averaged_p(self) -> Array:
        """The z test's p averaged over the posterior for τ², and never less than at the fitted τ²."""
        at_each_tau2 = _conditional_p(self.random.estimate, self._means, self._totals)
        return (_posterior(self.loglik) * at_each_tau2).sum(axis=0).clip(self.random.p, 1)


def signed_z(estimates: Array, errors: Array, p: Array) -> Array:
    """The normal deviate of each two-sided p, with its estimate's sign. Wald's z stands in for a p of 0 or NaN."""
    return np.where((p > 0) & (p <= 1), -np.sign(estimates) * ndtri(p / 2), estimates / errors)


def pool(
    estimates: Array, errors: Array, z: Array | None = None, null_errors: Array | None = None, fdr: float = 0.05
) -> Columns:
    """The columns of `MetaAnalysis.table`, from cohorts × compounds with gaps as NaN. Each needs two cohorts.

    Args:
        estimates: Each cohort's estimates.
        errors: Their standard errors.
        z: The `signed_z` of each cohort's own tests; left out, Wald's.
        null_errors: The errors that the estimates would have without an effect; left out, `errors`.
        fdr: The false discovery rate that makes a hit.
    """
    model = _RandomEffects(estimates, errors)
    z = estimates / errors if z is None else z
    null_errors = errors if null_errors is None else null_errors
    is_close = partial(np.allclose, rtol=1e-9, atol=0, equal_nan=True)
    is_walds = is_close(null_errors, errors) and is_close(z * null_errors, estimates)
    p = (model if is_walds else _RandomEffects(z * null_errors, null_errors)).averaged_p()
    random, fixed = model.random, model.fixed
    low, high = random.interval()
    q, n_same_direction = benjamini_hochberg(p), (estimates * random.estimate > 0).sum(axis=0)
    return {
        "estimate": random.estimate,
        "se": random.se,
        "low": low,
        "high": high,
        "p": p,
        "q": q,
        "hit": q < fdr,
        "replicates": (q < fdr) & (n_same_direction == model.n_cohorts),
        "tau2": model.tau2,
        "i2": 100 * model.tau2 / (model.tau2 + model.typical_variance),
        "n_cohorts": model.n_cohorts,
        "n_same_direction": n_same_direction,
        "p_heterogeneity": chdtrc(model.n_cohorts - 1, fixed.squares),
        "p_random": random.p,
        "estimate_fixed": fixed.mean,
        "se_fixed": fixed.test.se,
        "p_fixed": fixed.test.p,
    }


def _on_grid(grid: Array, estimates: Array, variances: Array) -> Array:
    """The restricted log-likelihood, the mean and the total weight, each as values of τ² × compounds."""
    found = np.empty((3, *grid.shape))
    for place, tau2 in enumerate(grid):
        pooled = _Pooled.at(tau2, estimates, variances)
        found[:, place] = pooled.restricted_loglik, pooled.mean, pooled.total
    return found


def _reml(grid: Array, best: Array, estimates: Array, variances: Array) -> Array:
    """Each compound's τ², by bisection between the neighbours of its best value on the grid."""
    compounds = np.arange(len(best))
    low, high = grid[np.maximum(best - 1, 0), compounds], grid[np.minimum(best + 1, len(grid) - 1), compounds]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_rising = _Pooled.at(middle, estimates, variances).is_rising
        low, high = np.where(is_rising, middle, low), np.where(is_rising, high, middle)
    return low


def _posterior(loglik: Array) -> Array:
    """Ratios × compounds, under the prior on the ratios that the EM algorithm fits (Laird 1978, JASA 73:805)."""
    likelihood = np.exp(loglik - loglik.max(axis=0))
    is_plausible = _RATIOS <= _LARGEST_PLAUSIBLE_RATIO
    prior = penalised_mixture_weights(likelihood, _PSEUDO_COUNT * is_plausible / is_plausible.sum())
    return prior[:, None] * likelihood / (prior @ likelihood)


def _conditional_p(estimate: Array, means: Array, totals: Array) -> Array:
    """At each τ², the chance of an estimate as far from zero, given the differences between the cohorts.

    The weighted mean at the true τ² is independent of those differences, which fix how far the estimate lies from it.
    """
    offset, precision = estimate - means, np.sqrt(totals)
    return ndtr((offset - np.abs(estimate)) * precision) + ndtr((-offset - np.abs(estimate)) * precision)


def standardised(estimates: Array, errors: Array, sds: Array, n_units: Array | float) -> tuple[Array, Array]:
    """Estimates in standard deviations, with errors that allow for those being estimated (Hedges and Olkin 1985)."""
    effects = estimates / sds
    return effects, np.sqrt((errors / sds) ** 2 + effects**2 / (2 * n_units))


def agreement(estimates: Array, errors: Array) -> Array:
    """For each cohort, how well its z scores agree in sign with the others' together, itself as a z score.

    It is about standard normal where compounds are independent and have no effect.
    """
    z = np.nan_to_num(estimates / errors)
    products = z * (z.sum(axis=0) - z)
    return products.sum(axis=1) / np.sqrt(np.maximum((products**2).sum(axis=1), 1e-300))
