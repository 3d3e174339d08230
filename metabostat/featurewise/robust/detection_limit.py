"""Censored (Tobit) regression with some gaps at random (Karpievitch et al. 2009, Bioinformatics 25:2028).

Any value is lost at random with one probability, which the table shares. It is also lost if it lies below the
feature's detection limit, which is taken to be its lowest observed value. Both fits here are by the EM algorithm.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from scipy.linalg import null_space
from scipy.special import bdtrc, betaincinv, expit, ndtr

from metabostat.core.arrays import Array, count_present, in_chunks
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.featurewise.robust.projection import LinearModel, Projection, sums_of_squares
from metabostat.kernels.robust import observed_moments
from metabostat.kernels.tobit import LOWEST_Z, Features, Samples, fill_by_em
from metabostat.preprocess.censored import gap_terms

_RATE_STEPS = 30
_LEAST_RATE = 0.003
"""A few samples cannot show that no gap is random, and one that is taken as censored would hide a large effect.
At 0.01, a feature that a small knockout lacks could pass for random."""
_BEYOND_CHANCE = 1e-4
_DEEPEST = 2
"""In SDs below the limit: where the cells of an `undetermined` feature are taken to lie, at the most."""
_LEAST_SD = 0.05
"""The residual SD is at least this share of the SD of the observed values."""


def lost_at_floor(values: Array) -> Array:
    """The share of information that each feature lacks by values that tie with its lowest, as imputed ones do.

    Each lacks what a value that is censored at the mean does.
    """
    return (1 - 2 / np.pi) * ((values == np.fmin.reduce(values)).sum(axis=0) - 1) / len(values)


def random_gap_rates(values: Array, limits: Array, factors: Sequence[Array] = ()) -> Array:
    """For each feature, the probability of a gap that has nothing to do with its limit.

    The table's rate is found by maximum likelihood, with a mean and an SD for each feature. A feature may also have no
    limit within its range, and then all its gaps are random. So its own rate rises towards 1 with the posterior
    probability of that, from even odds and a factor of 1/(n + 1) for the unknown place of a limit.

    A feature has a rate of 0, however normal its values look, if it has far more gaps than chance gives the other
    features, in all or in a level of one of the `factors`. Those are the absences of an on/off marker.
    """
    gaps, n, rates = np.isnan(values), len(values), np.zeros(values.shape[1])
    n_gaps = n - count_present(values)
    if not len(gappy := np.flatnonzero(n_gaps)):
        return rates
    highest_rate = _highest_rate(n_gaps, n)
    varies, seen_mean, seen_variance = in_chunks(_heights_above_limit, values[:, gappy], limits[:, gappy])
    gappy, seen_mean, seen_variance = gappy[varies], seen_mean[varies], seen_variance[varies]
    n_gaps, n_seen = n_gaps[gappy], n - n_gaps[gappy]
    mean, variance, rate = seen_mean, seen_variance, highest_rate
    for _ in range(_RATE_STEPS):
        sd, deviations = np.sqrt(variance), seen_variance + (seen_mean - mean) ** 2
        z = np.maximum(-mean / sd, LOWEST_Z)
        censored, depth = gap_terms(z, rate)
        misfit = n_seen / 2 * (np.log(variance / seen_variance) + deviations / variance - 1)
        has_limit = expit(n_gaps * np.log1p((1 - rate) * ndtr(z) / rate) - misfit - np.log(n + 1))
        shift = (n_seen * (seen_mean - mean) - n_gaps * sd * depth) / n
        mean, variance = mean + shift, (n_seen * deviations + n_gaps * variance * (1 - z * depth)) / n - shift**2
        rate = np.clip(n_gaps @ (1 - censored) / values.size, _LEAST_RATE, highest_rate)
    # Unequal spreads make a censored feature look partly random, so only those without a limit vouch for the rate.
    rate = np.clip(n_gaps @ (1 - has_limit) / values.size, _LEAST_RATE, rate)
    rates[gappy] = 1 - has_limit * (1 - rate)

    for codes in (np.zeros(n, dtype=int), *factors):
        for size, inside in zip(np.bincount(codes).tolist(), indicator_matrix(codes).T @ gaps, strict=True):
            n_possible = (bdtrc(np.arange(size), size, _highest_rate(inside, size)) >= _BEYOND_CHANCE).sum()
            rates[inside > n_possible] = 0
    return rates


def _highest_rate(n_gaps: Array, n: int) -> float:
    """The rate of random gaps that would by itself give the lower quartile of the features their counts of gaps."""
    count = np.quantile(n_gaps, 0.25, method="inverted_cdf")
    share = (n_gaps <= count).sum() / (len(n_gaps) + 1)
    return float(np.fmax(betaincinv(count + 1, n - count, 1 - share), _LEAST_RATE))


def _heights_above_limit(values: Array, limits: Array) -> tuple[Array, Array, Array]:
    """Whether each feature's observed heights vary, and their mean and variance."""
    heights = values - limits
    return np.fmax.reduce(heights) - np.fmin.reduce(heights) > 1e-9, *_observed_moments(heights)


def observed_means(values: Array) -> Array:
    """Each feature's mean; 0 where it has no value."""
    return _observed_moments(values)[0]


def _observed_moments(values: Array) -> tuple[Array, Array]:
    return observed_moments(np.require(values, float, ["C", "W"]))  # one layout, so that the kernel is compiled once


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

    def take(self, features: Array | slice) -> "Filled":
        return Filled(*(getattr(self, field.name)[..., features] for field in fields(self)))


def fill_gaps(
    values: Array,
    limits: Array,
    model: LinearModel,
    random_rates: Array,
    seen_sds: Array | None = None,
    bounded: Array | None = None,
) -> Filled:
    """Tobit regression: put each gap at its expectation, given the feature's other values. `limits` may have one row.

    In the manner of Firth (1993), a censored value also counts for a share of its leverage as a value at the limit.
    That keeps the estimates finite where a group has no value at all. `seen_sds` are the whole table's
    `observed_sds`, and `bounded` marks the features whose means may not lie far below the limit.
    """
    if not np.isnan(values).any():
        information, z = np.broadcast_to(1.0, values.shape), np.broadcast_to(0.0, values.shape)
        return Filled(values, information, z, *np.zeros((3, values.shape[1])))
    values = np.ascontiguousarray(values)
    seen_sds = observed_sds(values) if seen_sds is None else seen_sds
    lowest_means = np.where(bounded is not None and bounded, limits.min(axis=0) - _DEEPEST * seen_sds, -np.inf)
    by_feature = (values, limits, random_rates, _LEAST_SD * seen_sds, lowest_means)
    cells = model.cells if len(limits) == 1 else np.arange(len(values))
    samples = Samples(cells, model.leverages, model.covariance.conditional_variances)
    return Filled(*in_chunks(partial(_fill, model, samples), *by_feature))


def _fill(model: LinearModel, samples: Samples, values: Array, limits: Array, *settings: Array) -> tuple[Array, ...]:
    """The gaps start at the feature's mean, since from the limit a random gap would look censored."""
    gaps = np.isnan(values)
    start = np.where(gaps, observed_means(values), values)
    residuals = model.residuals(model.covariance.whiten(start))
    gradients, limits = model.covariance.whiten_transposed(residuals), np.broadcast_to(limits, gaps.shape)
    features = Features(*np.array([*settings, sums_of_squares(residuals)]))
    filled = (start, np.ones(gaps.shape), np.zeros(gaps.shape), *np.zeros((3, gaps.shape[1])))
    fill_by_em(gaps, limits, gradients, model.residual_form, float(model.df), samples, features, filled)
    return filled


def observed_sds(values: Array) -> Array:
    """The SD of each feature's observed values. Where they are all equal, it is the table's typical one."""
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    sd = np.sqrt(_observed_moments(values)[1])
    return np.where(varies, sd, np.median(sd[varies]) if varies.any() else 1.0)


def observed_information(filled: Filled, gaps: Array, model: Projection) -> Array:
    """For each feature, that on the coefficients of `model.basis` and, last, on the SD, in Olsen's (1978) parameters.

    A gap counts as a value whose residual variance is larger, so that it costs a pair its contrast.
    What the gaps cost the effects of absorbed factors is left out, which would take their levels cubed in each feature.
    """
    covariance, rank = model.covariance, model.basis.vectors.shape[1]
    standardised = np.where(gaps, filled.z, model.residuals(covariance.whiten(filled.values)) / filled.sd)
    vectors, last = covariance.unwhiten(model.basis.vectors), covariance.unwhiten(standardised)
    weights = filled.information / covariance.spreads[:, None] ** 2
    information = np.empty((gaps.shape[1], rank + 1, rank + 1))
    information[:, :rank, :rank] = _weighted_grams(vectors, weights)
    information[:, rank, :rank] = information[:, :rank, rank] = (weights * last).T @ vectors
    information[:, rank, rank] = (weights * last**2).sum(axis=0) + (~gaps).sum(axis=0)
    for codes, ratio in zip(covariance.groupings, covariance.ratios, strict=True):  # by Woodbury's identity
        members = indicator_matrix(codes).T
        sums = np.stack([*(members @ (weights * each[:, None]) for each in vectors.T), members @ (weights * last)]).T
        left = 1 / (1 + ratio * (members @ weights))
        information -= ratio * sums.mT @ (sums * left.T[:, :, None])
        weights = weights * left[codes]
    return information + 1e-9 * np.eye(rank + 1)


def _weighted_grams(vectors: Array, weights: Array) -> Array:
    """Features × columns × columns: the cross-products of the vectors under each feature's weights of the samples."""
    return np.stack([weights.T @ (vectors * vector[:, None]) for vector in vectors.T], axis=1)


def undetermined(gaps: Array, model: Projection, hypothesis: Array) -> Array:
    """The features whose observed values determine neither any part of a hypothesis nor the model without it.

    A metabolite that appears only in the treated after baseline is one. Its other cells could lie at any depths, and so
    meet any null hypothesis. It is tested with those cells at one depth.
    """
    vectors, found = model.basis.vectors, np.zeros(gaps.shape[1], dtype=bool)
    null_axes = null_space(hypothesis @ model.basis.to_columns)
    possible = np.flatnonzero(model.leverages @ gaps > len(hypothesis) + 1 - 1e-6)  # an empty cell has a leverage of 1
    if len(possible):
        grams = _weighted_grams(vectors, ~gaps[:, possible])
        full, null = (np.linalg.matrix_rank(each, 1e-9, True) for each in (grams, null_axes.T @ grams @ null_axes))
        found[possible] = (full == null) & (null < null_axes.shape[1])
    return found


def dependence_on_empty_cells(gaps: Array, model: Projection, row: Array) -> Array:
    """For each feature, whether a contrast rises (1) or falls (−1) with values that are all gaps, or does both (0).

    Such values could lie any distance below the limit, so the contrast has no bound on that side. It is NaN where the
    observed values estimate the contrast by themselves.
    """
    vectors, contrast = model.basis.vectors, row @ model.basis.to_columns
    contrast, found = contrast / np.linalg.norm(contrast), np.full(gaps.shape[1], np.nan)
    gap_leverages = np.einsum("i,ij->j", model.leverages, gaps)
    possible = np.flatnonzero(gap_leverages > 1 - 1e-6)  # an empty cell has a leverage of 1 in all
    grams = _weighted_grams(vectors, ~gaps[:, possible]) + 1e-12 * np.eye(len(contrast))
    is_unbounded = np.linalg.solve(grams, contrast) @ contrast > 1e6
    in_gaps = (vectors @ contrast) @ gaps[:, possible[is_unbounded]]
    found[possible[is_unbounded]] = np.sign(in_gaps.round(9))
    return found
