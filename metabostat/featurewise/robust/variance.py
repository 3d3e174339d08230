"""The variance of a contrast in each feature: pooled, and by the sandwich estimator, each moderated across features.

The pooled variance is right if a feature follows the working covariance. The sandwich (Liang and Zeger 1986) holds
whatever the spreads and the correlations within subjects, but a small group can look tight by chance. So a feature gets
the more cautious of the two (Angrist and Pischke 2009, section 8.1).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy import sparse

from metabostat.core.arrays import Array
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.featurewise.models.moderation import FEWEST_FEATURES
from metabostat.featurewise.robust.projection import Projection, sums_of_squares
from metabostat.featurewise.shrinkage import penalised_mixture_weights

PRIOR_FEATURES = 10
"""What a table shares is shrunk to the plain model as if this many features followed that, as in `arrayWeights`."""
_COMPONENT_DF = 30
"""Of each inverse chi-squared component of the prior. Its logs then have an SD of half the grid's step."""
_GRID_STEP = 0.5
_STEPS_ABOVE_LARGEST = 4
_MOST_FEATURES = 1000
"""The prior is learned from at most this many, evenly spaced."""
_DIFFUSE_FEATURES = 2
"""So many features' worth of the prior is spread evenly, so that a table of few features is not overfitted."""
_TYPICAL_DF = 2
"""Where the sandwich leaves few residual degrees of freedom, the table's median variance makes up this many more."""
_NOTHING = 1e-9
_TINY = 1e-200


class Variance(NamedTuple):
    """Each feature's variance of a contrast of length 1, and its degrees of freedom."""

    value: Array
    df: Array


@dataclass(frozen=True)
class Sandwich:
    """The estimators of the variance of some contrasts, from whitened residuals.

    Attributes:
        model: What left the residuals.
        directions: Samples × contrasts: orthonormal weights that estimate each from whitened values.
        clusters: A code per sample, or None if every sample is independent.
    """

    model: Projection
    directions: Array
    clusters: Array | None

    @staticmethod
    def of(model: Projection, directions: Array) -> "Sandwich":
        """Clustered by the coarsest random intercept whose levels the model does not fit exactly."""
        choices = (Sandwich(model, directions, codes) for codes in (*reversed(model.covariance.groupings), None))
        return next(each for each in choices if each.clusters is None or each.pooled_df > _NOTHING)

    @property
    def lacks_replicates(self) -> bool:
        """Whether the contrasts compare the levels of a random intercept that the model fits exactly."""
        covariance = self.model.covariance
        coarser = takewhile(lambda codes: codes is not self.clusters, reversed(covariance.groupings))
        return any(
            np.abs(covariance.whiten(indicator_matrix(codes)).T @ self.directions).max() > 1e-6 for codes in coarser
        )

    @cached_property
    def _by_cluster(self) -> list[sparse.csr_array]:
        """For each contrast, samples × clusters: its weights, each in the column of its sample's cluster."""
        assert self.clusters is not None
        return [indicator_matrix(self.clusters, direction) for direction in self.directions.T]

    @cached_property
    def _score_matrix(self) -> sparse.csr_array:
        return sparse.hstack(self._by_cluster).T.tocsr()

    @cached_property
    def _covariances(self) -> tuple[Array, Array]:
        """Clusters × contrasts × contrasts under the working covariance: of the scores of errors, and of residuals."""
        of_errors = np.stack([block.T @ self.directions for block in self._by_cluster], axis=1)
        return of_errors, of_errors - self.model.fitted_products(self._by_cluster)

    @cached_property
    def _pooling(self) -> tuple[Array, float]:
        """Weights that make each cluster count for as many contrasts as it spans, and the degrees of freedom."""
        if self.clusters is None:
            return np.ones(len(self.directions)), self.model.df
        of_errors, of_residuals = self._covariances
        expected = np.trace(of_residuals, axis1=1, axis2=2)
        weights = np.trace(of_errors, axis1=1, axis2=2) / np.maximum((of_errors**2).sum(axis=(1, 2)), _TINY)
        weights[expected <= _NOTHING] = 0
        return weights, float(weights @ expected)

    @property
    def pooled_df(self) -> float:
        return self._pooling[1]

    def _scores(self, residuals: Array) -> Array:
        """Contrasts × clusters × features; without clusters, the residuals themselves."""
        if self.clusters is None:
            return residuals
        return (self._score_matrix @ residuals).reshape(self.directions.shape[1], -1, residuals.shape[1])

    def _pooled(self, scores: Array) -> Array:
        """With clusters it is the variance of their scores, so that each term has its own error stratum."""
        if self.clusters is None:
            return sums_of_squares(scores) / self.pooled_df
        return self._pooling[0] @ (scores**2).sum(axis=0) / self.pooled_df

    def estimates(self, residuals: Array, winsorised: Array, combinations: Array) -> tuple[Array, Array, Array]:
        """Each feature's pooled variance, its sandwich variance, and the degrees of freedom of that.

        The sandwich is corrected for leverage (HC2; Bell and McCaffrey 2002). Its degrees of freedom match the
        skewness (Pearson 1959). That gives fewer than Satterthwaite's where a small group weighs most.

        Args:
            residuals: Samples × features. They give the sandwich's ratio to the pooled variance, since winsorising
                would hide a small group's spread.
            winsorised: The residuals of the winsorised values, which give the pooled variance.
            combinations: Contrasts × features, or × 1 for all: the unit combination whose variance is wanted.
        """
        scores = self._scores(residuals)
        if self.clusters is None:
            shares = (self.directions @ combinations) ** 2
            squares, expected = shares * residuals**2, shares * (1 - self.model.leverages)[:, None]
        else:
            squares = (scores * combinations[:, None]).sum(axis=0) ** 2
            products = (combinations * combinations[:, None]).reshape(-1, combinations.shape[1])
            shares, expected = (each.reshape(len(each), -1) @ products for each in self._covariances)
        corrections = np.where(expected > _NOTHING, shares / np.maximum(expected, _NOTHING), 0)
        total = (corrections * expected).sum(axis=0) + _NOTHING  # with no cluster to show it, the variance is pooled
        ratio = ((corrections * squares).sum(axis=0) / (self._pooled(scores) + _TINY) + _NOTHING) / total
        second, third = ((shares * (corrections * shares) ** power).sum(axis=0) for power in (1, 2))
        df = np.where(third > 0, second**3 / (third**2 + _TINY), self.pooled_df)
        pooled = self._pooled(self._scores(winsorised))
        return pooled, pooled * ratio, np.broadcast_to(df, pooled.shape)


def moderated(pooled: Variance, sandwich: Variance, abundance_ranks: Array) -> tuple[Variance, Variance]:
    """Both variances, moderated. The sandwich's prior follows what a feature's other residuals say of its variance."""
    other_squares = np.maximum(pooled.df * pooled.value - sandwich.df * sandwich.value, 0)
    other_df = np.maximum(pooled.df - sandwich.df, 0)
    others = (other_squares + _TYPICAL_DF * np.median(pooled.value)) / (other_df + _TYPICAL_DF) + _TINY
    relative = squeeze(Variance(sandwich.value / others, sandwich.df), abundance_ranks)
    return squeeze(pooled, abundance_ranks), Variance(relative.value * others, relative.df)


def squeeze(own: Variance, abundance_ranks: Array) -> Variance:
    """Empirical Bayes variances (Smyth 2004), under a prior of any shape (Ignatiadis and Sen 2025).

    One inverse chi-squared prior, as in limma, misses a minority of features that spread more. So the prior is a
    mixture of them on a grid, with weights fitted by EM. Each posterior is reduced to the inverse chi-squared
    distribution with its mean and variance, which gives t and F tests.
    """
    if len(own.value) < FEWEST_FEATURES:
        return Variance(own.value + _TINY, own.df)
    values = np.maximum(own.value, 1e-5 * np.median(own.value) + _TINY)
    scale = abundance_trend(values, abundance_ranks)
    scale *= np.median(values / scale)
    values = values / scale
    lowest, highest = np.log([values.min(), values.max()]) / _GRID_STEP
    grid = np.exp(_GRID_STEP * np.arange(round(lowest), round(highest) + _STEPS_ABOVE_LARGEST + 1))[:, None]
    squares, df = own.df * values + _COMPONENT_DF * grid, own.df + _COMPONENT_DF
    log_likelihoods = _COMPONENT_DF / 2 * np.log(grid) - df / 2 * np.log(squares)
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
    some = np.ascontiguousarray(likelihoods[:, :: 1 + len(values) // _MOST_FEATURES])
    weights = penalised_mixture_weights(some, np.full(len(grid), _DIFFUSE_FEATURES / len(grid)))

    marginal = weights @ likelihoods
    mean = weights @ (likelihoods * squares) / marginal / (df - 2)
    mean_square = weights @ (likelihoods * squares**2) / marginal / ((df - 2) * (df - 4))
    posterior_df = 4 + 2 / (mean_square / mean**2 - 1)
    return Variance(scale * mean * (1 - 2 / posterior_df), posterior_df)


def abundance_trend(variances: Array, abundance_ranks: Array) -> Array:
    """Each feature's relative prior variance, from a line through the log variances, as with limma's `trend=TRUE`.

    Weak peaks are the noisy ones. The line is on the ranks of abundance, so that no feature sets its own prior.
    """
    ranks = abundance_ranks - (len(abundance_ranks) + 1) / 2
    slope = ranks @ np.log(variances) / np.maximum(ranks @ ranks, 1) * len(ranks) / (len(ranks) + PRIOR_FEATURES)
    return np.exp(slope * ranks)
