"""Gaps that lie below the detection limit: finding them, filling them, and estimating through them.

A gap that fell at random says nothing, and is left out. One below the limit says that the value was low, and leaving
it out hides the very features that fall furthest. Which is which is decided without labels, so that the decision
cannot make a finding.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from metabostat.core.arrays import Array
from metabostat.featurewise.adjustment import with_intercept
from metabostat.featurewise.models.linear import Basis
from metabostat.kernels.censored import fit_censored

LEAST_RATE, MOST_RATE = 0.02, 0.2
"""The bounds of a table's rate of random gaps."""
BEYOND_CHANCE = 0.01
FEWEST_VALUES, _FEWEST_FOR_SHAPE, _MOST_FEATURES = 3, 8, 500
_UNCUT, _CUT_OFF, _SCATTER = 0.2, 0.9, 1.4
"""The `_sharpness` of uncut values is under the first and that of cut ones about the second, give or take the third."""


def below_limit(X: Array) -> Array:
    """Which features of X (samples × features, logged) have more gaps than the table's random ones explain.

    The shape of the values says how many those are. Where features with gaps are plainly cut off below, hardly any
    gap is random. Where they plainly are not, only features that lack far more than a fifth are taken to be.
    """
    n_gaps = np.isnan(X).sum(axis=0)
    found = _beyond_chance(n_gaps, len(X), LEAST_RATE) & (len(X) - n_gaps >= FEWEST_VALUES)
    if not found.any():
        return found
    found[found] = np.fmax.reduce(X[:, found]) > np.fmin.reduce(X[:, found])
    perhaps_random = found & ~_beyond_chance(n_gaps, len(X), _random_rate(X))
    if _sharpness(X, perhaps_random)[0] > _UNCUT:
        return found
    found &= ~perhaps_random
    if _sharpness(X, found)[1] < _CUT_OFF - _UNCUT:
        found &= _beyond_chance(n_gaps, len(X), MOST_RATE)
    return found


def _beyond_chance(n_gaps: Array, n_samples: int, rate: float) -> Array:
    return (bdtrc(np.arange(-1, n_samples), n_samples, rate) < BEYOND_CHANCE)[n_gaps]


def _some(X: Array, features: Array) -> Array:
    return X[:, np.flatnonzero(features)[:: 1 + features.sum() // _MOST_FEATURES]]


def _random_rate(X: Array) -> float:
    """The typical share of gaps in the stronger half of the features."""
    X = _some(X, ~np.isnan(X).all(axis=0))
    means = np.nanmean(X, axis=0)
    return float(np.clip(np.median(np.isnan(X[:, means >= np.median(means)]).mean(axis=0)), LEAST_RATE, MOST_RATE))


def _sharpness(X: Array, features: Array) -> tuple[float, float]:
    """Bounds on the typical log ratio of the range of a feature's three highest values to that of its three lowest."""
    ordered = np.sort(_some(X, features & ((~np.isnan(X)).sum(axis=0) >= _FEWEST_FOR_SHAPE)), axis=0)
    if not ordered.size:
        return -np.inf, np.inf
    n, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(ordered.shape[1])
    top, bottom = ordered[n - 1, columns] - ordered[n - 3, columns], ordered[2] - ordered[0]
    typical, doubt = np.median(np.log((top + 1e-12) / (bottom + 1e-12))), 2 * _SCATTER / np.sqrt(len(n))
    return typical - doubt, typical + doubt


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
