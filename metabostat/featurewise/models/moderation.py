"""Empirical Bayes moderated variances, as in limma's `eBayes` (Smyth 2004, Stat Appl Genet Mol Biol 3:3).

The features' true variances are taken to follow a scaled inverse chi-squared distribution, whose two parameters are
learned from the table. Each feature's own variance is then averaged with that prior's.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import digamma, gammaln, zeta

from metabostat.core.arrays import Array
from metabostat.featurewise.models.fits import TOO_FEW, Fits

FEWEST_FEATURES = 3
# limma's constants, without which p would differ in the fourth digit: the least share of the median variance in each
# of the two estimators, and the interval and tolerance of its search for half the prior df over one plus that half.
_FLOOR_MOMENTS, _FLOOR_LIKELIHOOD = 1e-5, 1e-12
_SEARCHED, _SEARCH_TOLERANCE = (0.5, 0.9998), 2.0**-13


@dataclass(frozen=True)
class Squeezed:
    """Each feature's moderated variance and total degrees of freedom, and the prior that they share."""

    variance: Array
    df: Array
    prior_variance: float
    prior_df: float


@dataclass(frozen=True)
class Prior:
    """The distribution of a table's variances. No feature gets more degrees of freedom than the table's `total_df`."""

    variance: float
    df: float
    total_df: float

    @staticmethod
    def of(variance: Array, df: Array) -> "Prior":
        """Learn it from the variances that are above zero. Fewer than three give a prior that shrinks nothing."""
        usable = (df > 0) & (variance > 0)
        own, own_df = variance[usable], np.broadcast_to(df, variance.shape)[usable].astype(float)
        if len(own) < FEWEST_FEATURES:
            return Prior(np.nan, 0.0, np.inf)
        estimator = _prior_by_moments if np.ptp(own_df) == 0 else _prior_by_likelihood
        return Prior(*estimator(own, own_df), float(own_df.sum()))

    def squeeze(self, variance: Array, df: Array) -> Squeezed:
        """A feature with no degrees of freedom gets the prior's variance. One whose own is zero or NaN gets NaN."""
        df = np.broadcast_to(np.maximum(df, 0), variance.shape)
        squeezed = np.where(variance > 0, variance, np.nan)
        if self.df:
            squeezed = self.variance + (squeezed - self.variance) * df / (df + self.df)
        squeezed = np.where(df == 0, self.variance, squeezed)
        return Squeezed(squeezed, np.minimum(df + self.df, self.total_df), self.variance, self.df)


def squeeze_variances(variance: Array, df: Array) -> Squeezed:
    """Shrink variances towards their common prior."""
    return Prior.of(variance, df).squeeze(variance, df)


def moderate(fits: Fits, prior: Prior | None = None) -> Fits:
    """Least-squares fits with moderated variances, by default towards their own prior. Their tests are limma's."""
    squeezed = (prior or Prior.of(fits.variance, fits.df_residual)).squeeze(fits.variance, fits.df_residual)
    rescued = (fits.reason == TOO_FEW) & (fits.n > 0) & ~np.isnan(squeezed.variance)
    return replace(
        fits,
        variance=squeezed.variance,
        df_residual=squeezed.df,
        df_joint=fits.df_residual + squeezed.prior_df,  # limma limits only its t tests to the table's total
        reason=np.where(rescued, "", fits.reason),
    )


def _log_bias(df: Array | float) -> Array:
    """The mean of log(χ²/df)."""
    return digamma(df / 2) - np.log(df / 2)


def _log_variance(df: Array | float) -> Array:
    """The variance of log χ²."""
    return zeta(2, df / 2)


def _prior_by_moments(variance: Array, df: Array) -> tuple[float, float]:
    """Match the mean and the variance of the logs. All features have the same degrees of freedom."""
    variance = np.maximum(variance, _FLOOR_MOMENTS * np.median(variance))
    logs = np.log(variance) - _log_bias(df[0])
    excess = logs.var(ddof=1) - _log_variance(df[0])
    if excess <= 0:
        return float(variance.mean()), np.inf
    prior_df = brentq(lambda trial: _log_variance(trial) - excess, 1 / excess, 4 / excess + 4)
    return float(np.exp(logs.mean() + _log_bias(prior_df))), prior_df


def _prior_by_likelihood(variance: Array, df: Array) -> tuple[float, float]:
    """Match the precision-weighted mean of the logs, and maximise the likelihood of the scaled F distribution."""
    variance = np.maximum(variance, _FLOOR_LIKELIHOOD * np.median(variance))
    distinct, places, counts = np.unique(df, return_inverse=True, return_counts=True)
    centre = np.average(np.log(variance) - _log_bias(distinct)[places], weights=1 / _log_variance(distinct)[places])

    def prior_at(share: float) -> tuple[float, float]:
        prior_df = 2 * share / (1 - share)
        return float(np.exp(centre + _log_bias(prior_df))), prior_df

    def deviance(share: float) -> float:
        scale, prior_df = prior_at(share)
        constants = distinct * np.log(prior_df * scale) - 2 * (
            gammaln((distinct + prior_df) / 2) - gammaln(prior_df / 2)
        )
        return counts @ constants + (df + prior_df) @ np.log1p(df * variance / (prior_df * scale))

    return prior_at(minimize_scalar(deviance, bounds=_SEARCHED, options={"xatol": _SEARCH_TOLERANCE}).x)
