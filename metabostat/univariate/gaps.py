"""Gaps that lie below the detection limit: finding them, filling them, and estimating through them.

A gap that fell at random says nothing, and is left out. One below the limit says that the value was low, and leaving
it out hides the very features that fall furthest. Which is which is decided without labels, so that the decision
cannot make a finding.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from metabostat.core.arrays import Array
from metabostat.kernels.censored import fit_censored
from metabostat.univariate.adjustment import with_intercept
from metabostat.univariate.models.linear import Basis

LEAST_RATE, MOST_RATE = 0.02, 0.2
"""The bounds of a table's rate of random gaps."""
BEYOND_CHANCE = 0.01
_CUT_OFF = 0.3
"""The typical skewness from which values count as cut off below. Normal ones that lose 5% to a limit have 0.35."""
_FEWEST_VALUES, _MOST_FEATURES = 3, 500


def below_limit(X: Array) -> Array:
    """Which features of X (samples × features, logged) have more gaps than the table's random ones explain."""
    n_gaps = np.isnan(X).sum(axis=0)
    found = _beyond_chance(n_gaps, len(X), LEAST_RATE) & (len(X) - n_gaps >= _FEWEST_VALUES)
    if found.any():
        found &= _beyond_chance(n_gaps, len(X), _random_rate(X[:, :: 1 + X.shape[1] // _MOST_FEATURES]))
        found[found] = np.fmax.reduce(X[:, found]) > np.fmin.reduce(X[:, found])
    return found


def _beyond_chance(n_gaps: Array, n_samples: int, rate: float) -> Array:
    return (bdtrc(np.arange(-1, n_samples), n_samples, rate) < BEYOND_CHANCE)[n_gaps]


def _random_rate(X: Array) -> float:
    """The typical share of gaps in the stronger features, unless their values too are visibly cut off."""
    X = X[:, (~np.isnan(X)).sum(axis=0) >= _FEWEST_VALUES]
    if not X.size:
        return LEAST_RATE
    means = np.nanmean(X, axis=0)
    deviations = (X - means)[:, means >= np.median(means)]
    squares = deviations**2
    skewness = np.nanmean(squares * deviations, axis=0) / np.maximum(np.nanmean(squares, axis=0), 1e-100) ** 1.5
    if np.median(skewness) > _CUT_OFF:
        return LEAST_RATE
    return float(np.clip(np.median(np.isnan(deviations).mean(axis=0)), LEAST_RATE, MOST_RATE))


@dataclass(frozen=True)
class CensoredFit:
    """Censored normal regressions, as by R's `survival::survreg`. A feature's limit is its lowest observed value.

    Attributes:
        estimate: Each feature's coefficient of the model matrix's last column.
        se: Its standard error, from the observed information.
        sd: The residual SD.
        filled: The values, with each gap at its expectation.
        rank: Of the model matrix.
    """

    estimate: Array
    se: Array
    sd: Array
    filled: Array
    rank: int


def censored_fit(X: Array, matrix: Array, offset: Array | None = None) -> CensoredFit:
    """Regress each feature of X, less each sample's `offset`, on a model matrix, with every gap below the limit."""
    gaps, basis = np.isnan(X), Basis.of(matrix)
    at_limit = np.where(gaps, np.fmin.reduce(X), X)
    if offset is not None:
        at_limit -= offset[:, None]
    coefficients = at_limit.T @ basis.vectors
    residuals = at_limit.T - coefficients @ basis.vectors.T
    unit = np.maximum(np.linalg.norm(residuals, axis=1), 1e-100)
    change, variance, sd, depths = fit_censored(
        basis.vectors, np.ascontiguousarray(residuals / unit[:, None]), np.ascontiguousarray(gaps.T)
    )
    to_column = basis.to_columns[-1, -1] if basis.kept[-1] else np.nan
    return CensoredFit(
        estimate=(coefficients[:, -1] + change * unit) * to_column,
        se=np.sqrt(np.abs(variance)) * unit * to_column,
        sd=sd * unit,
        filled=at_limit - depths.T * unit,
        rank=basis.vectors.shape[1],
    )


def fill_below_limit(
    X: Array, covariates: Array | None = None, *, features: Array | None = None, offset: Array | None = None
) -> Array:
    """X with the gaps below the limit at their expectation, given the covariates alone.

    A test of the filled values is then the score test of a censored regression, in any design.

    Args:
        X: Samples × features, logged.
        covariates: Samples × columns, with or without an intercept.
        features: A mask of those to fill; by default, `below_limit(X)`.
        offset: A number per sample that is taken from its values and from its limits.
    """
    features = below_limit(X) if features is None else features
    if not features.any():
        return X if offset is None else X - offset[:, None]
    filled = X.copy() if offset is None else X - offset[:, None]
    filled[:, features] = censored_fit(X[:, features], with_intercept(len(X), covariates), offset).filled
    return filled
