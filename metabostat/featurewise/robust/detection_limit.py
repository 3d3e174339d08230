"""Censored (Tobit) regression with some gaps at random (Karpievitch et al. 2009, Bioinformatics 25:2028).

Any value is lost at random with one probability, which the table shares. It is also lost if it lies below the
feature's detection limit, which is taken to be its lowest observed value. Both fits here are by the EM algorithm.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import expit, ndtr

from metabostat.core.arrays import Array
from metabostat.featurewise.robust.projection import LinearModel, Projection, sums_of_squares
from metabostat.preprocess.censored import LOWEST_Z, gap_terms

_RATE_STEPS = 30
_LEAST_RATE = 0.01
"""A few samples cannot show that no gap is random, and one that is taken as censored would hide a large effect."""
_MOST_RATE = 0.2
"""Higher rates are not told from a limit that is not sharp."""
_MOST_STEPS = 100
_TOLERANCE = 1e-3
"""A feature has converged when no gap moves by this many standard deviations in a step."""
_PENALTY = 0.1
"""Firth's own share, a half, understates a fourfold fall into the limit by a tenth in groups of 20."""
_LEAST_SD = 0.05
"""The residual SD is at least this share of the SD of the observed values."""


def random_gap_rates(values: Array, limits: Array) -> Array:
    """For each feature, the probability of a gap that has nothing to do with its limit. It reads no labels.

    The table's rate is found by maximum likelihood, with a mean and an SD for each feature. A feature may also have no
    limit within its range, and then all its gaps are random. So its own rate rises towards 1 with the posterior
    probability of that, from even odds and a factor of 1/(n + 1) for the unknown place of a limit.
    """
    n, n_gaps, rates = len(values), np.isnan(values).sum(axis=0), np.zeros(values.shape[1])
    gappy = np.flatnonzero(n_gaps)
    heights = values[:, gappy] - limits[:, gappy]
    varies = np.fmax.reduce(heights) - np.fmin.reduce(heights) > 1e-9
    if not varies.any():
        return rates
    heights, gappy = heights[:, varies], gappy[varies]
    n_gaps, n_seen = n_gaps[gappy], n - n_gaps[gappy]
    seen_mean, seen_variance = np.nanmean(heights, axis=0), np.nanvar(heights, axis=0)
    mean, variance, rate = seen_mean, seen_variance, n_gaps.sum() / values.size / 2
    for _ in range(_RATE_STEPS):
        sd, deviations = np.sqrt(variance), seen_variance + (seen_mean - mean) ** 2
        z = np.maximum(-mean / sd, LOWEST_Z)
        censored, depth = gap_terms(z, rate)
        misfit = n_seen / 2 * (np.log(variance / seen_variance) + deviations / variance - 1)
        has_limit = expit(n_gaps * np.log1p((1 - rate) * ndtr(z) / rate) - misfit - np.log(n + 1))
        shift = (n_seen * (seen_mean - mean) - n_gaps * sd * depth) / n
        mean, variance = mean + shift, (n_seen * deviations + n_gaps * variance * (1 - z * depth)) / n - shift**2
        rate = np.clip((n_gaps * (1 - censored)).sum() / values.size, _LEAST_RATE, _MOST_RATE)
    rates[gappy] = 1 - has_limit * (1 - rate)
    return rates


@dataclass(frozen=True)
class Filled:
    """Samples × features after the censored regression.

    Attributes:
        values: With each gap at its expectation.
        information: What each value tells about its mean: 1 if it was observed, and 0 for a random gap.
        z: For a gap, how many SDs its limit lies above its mean; 0 for an observed value.
        sd: Each feature's residual SD; 0 for one without gaps.
        censored_share: The share of each feature's gaps that are expected to lie below the limit.
        lost_df: The information that each feature's gaps lack, counted in samples.
    """

    values: Array
    information: Array
    z: Array
    sd: Array
    censored_share: Array
    lost_df: Array

    def take(self, features: Array) -> "Filled":
        return Filled(*(getattr(self, field.name)[..., features] for field in fields(self)))


def fill_gaps(values: Array, limits: Array, model: LinearModel, random_rates: Array) -> Filled:
    """Put each gap at its expectation under a model, given the feature's other values. `limits` may have one row.

    In the manner of Firth (1993), a censored value also counts for a share of its leverage as a value at the limit.
    That keeps the estimates finite where a group has no value at all.
    """
    gaps = np.isnan(values)
    active, per_feature = np.flatnonzero(gaps.any(axis=0)), np.zeros((3, values.shape[1]))
    if not len(active):
        return Filled(values, np.broadcast_to(1.0, values.shape), np.broadcast_to(0.0, values.shape), *per_feature)
    filled = Filled(values.copy(), np.ones(values.shape), np.zeros(values.shape), *per_feature)
    covariance, limits, least_sd = model.covariance, np.broadcast_to(limits, values.shape), _least_sd(values)
    current, gaps = values.take(active, axis=1), gaps.take(active, axis=1)
    current = np.where(gaps, np.nanmean(current, axis=0), current)  # from the limit, a random gap would look censored
    unknown, (rows, columns) = np.zeros(len(active)), np.nonzero(gaps)
    for step in range(_MOST_STEPS):
        residuals = model.residuals(covariance.whiten(current))
        squares = sums_of_squares(residuals)
        sd = np.maximum(np.sqrt(squares / np.maximum(model.df - unknown, 1)), least_sd[active])

        variances = covariance.conditional_variances[rows]
        before, limit = current[rows, columns], limits[rows, active[columns]]
        mean = before - variances * covariance.whiten_transposed(residuals)[rows, columns]
        spread = sd[columns] * np.sqrt(variances)
        z = np.maximum((limit - mean) / spread, LOWEST_Z)
        censored, depth = gap_terms(z, random_rates[active][columns])
        at_limit = censored * model.leverages[rows] * _PENALTY
        after = (mean - spread * depth + at_limit * limit) / (1 + at_limit)
        information = (np.maximum(depth * (z + depth), 0) + at_limit) / (1 + at_limit)
        current[rows, columns], unknown = after, np.bincount(columns, 1 - information)

        moving = np.bincount(columns, np.abs(after - before) > _TOLERANCE * spread) > 0
        moving &= step < _MOST_STEPS - 1
        done = ~moving[columns]
        places = rows[done], active[columns[done]]
        filled.values[places], filled.information[places], filled.z[places] = after[done], information[done], z[done]
        filled.sd[active], filled.censored_share[active] = sd, np.bincount(columns, censored) / np.bincount(columns)
        filled.lost_df[active] = unknown
        if not moving.any():
            break
        active, current, unknown = active[moving], current.compress(moving, axis=1), unknown[moving]
        rows, columns = rows[~done], (np.cumsum(moving) - 1)[columns[~done]]
    return filled


def _least_sd(values: Array) -> Array:
    """Observed values that are all equal say nothing of the spread, and get the table's typical one."""
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    sd = np.nanstd(values, axis=0)
    return np.where(varies, _LEAST_SD * sd, np.median(sd[varies]) if varies.any() else 1.0)


def censored_covariance(filled: Filled, gaps: Array, model: Projection) -> Array:
    """Features × rank × rank: the covariance of the coefficients of `model.basis`, which is the identity without gaps.

    It is the inverse of the observed information, in Olsen's (1978) parameters. The last of those is the SD.
    """
    vectors, residuals = model.basis.vectors, model.residuals(model.covariance.whiten(filled.values))
    rank, standardised = vectors.shape[1], np.where(gaps, filled.z, residuals / filled.sd)
    information = np.empty((gaps.shape[1], rank + 1, rank + 1))
    information[:, :rank, :rank] = _weighted_grams(vectors, filled.information)
    information[:, rank, :rank] = information[:, :rank, rank] = (filled.information * standardised).T @ vectors
    information[:, rank, rank] = (filled.information * standardised**2).sum(axis=0) + (~gaps).sum(axis=0)
    return np.linalg.inv(information + 1e-9 * np.eye(rank + 1))[:, :rank, :rank]


def _weighted_grams(vectors: Array, weights: Array) -> Array:
    """Features × columns × columns: the cross-products of the vectors under each feature's weights of the samples."""
    return np.stack([weights.T @ (vectors * vector[:, None]) for vector in vectors.T], axis=1)


def dependence_on_empty_cells(gaps: Array, model: Projection, row: Array) -> Array:
    """For each feature, whether a contrast rises (1) or falls (−1) with values that are all gaps, or does both (0).

    Such values could lie any distance below the limit, so the contrast has no bound on that side. It is NaN where the
    observed values estimate the contrast by themselves.
    """
    vectors, contrast = model.basis.vectors, row @ model.basis.to_columns
    contrast, found = contrast / np.linalg.norm(contrast), np.full(gaps.shape[1], np.nan)
    possible = np.flatnonzero(model.leverages @ gaps > 1 - 1e-6)  # an empty cell has a leverage of 1 in all
    grams = _weighted_grams(vectors, ~gaps[:, possible]) + 1e-12 * np.eye(len(contrast))
    is_unbounded = np.linalg.solve(grams, contrast) @ contrast > 1e6
    in_gaps = (vectors @ contrast) @ gaps[:, possible[is_unbounded]]
    found[possible[is_unbounded]] = np.sign(in_gaps.round(9))
    return found
