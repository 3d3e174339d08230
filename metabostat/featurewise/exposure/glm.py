"""Linear and logistic regression, with the intercepts of a factor with many levels profiled out.

The profile's information is the Schur complement of those intercepts. So estimates and errors are those of the full
model, at a cost that does not grow with the levels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.featurewise.exposure.likelihood import TOLERANCE, Derivatives, Predictors, inverse
from metabostat.kernels.exposures import fill_logistic_derivatives, sums_by_level
from metabostat.kernels.logistic import fill_logistic_terms, quasi_newton_moves

_MOST_INTERCEPT_STEPS = 60
_LARGEST_INTERCEPT_STEP = 2.0
_INTERCEPT_TOLERANCE = 1e-6
"""The error that is left is about the square of the last step."""


@dataclass(frozen=True)
class GeneralisedLinear:
    """A model with its canonical link.

    Attributes:
        y: The outcome.
        weights: Sampling weights, or None.
        levels: A code per sample, in rising order, if each level has an intercept that is not among the predictors.
    """

    y: Array
    weights: Array | None = None
    levels: Array | None = None

    @property
    def takes_all_features(self) -> bool:
        return False

    def fitted(self, predictor: Array) -> tuple[Array, Array, Array]:
        """Each feature's log-likelihood, and its weighted residuals and variances."""
        raise NotImplementedError

    def derivatives(self, predictors: Predictors, coefficients: Array) -> Derivatives:
        loglik, residuals, variances = self.fitted(predictors.linear(coefficients))
        score, information = predictors.cross_products(residuals, variances)
        if self.levels is not None:
            totals, sums = self._level_sums(predictors, variances)
            information -= (sums / totals).swapaxes(1, 2) @ sums
        return Derivatives(np.resize(loglik, len(score)), score, information)

    def score_residuals(self, predictors: Predictors, coefficients: Array) -> Array:
        _, residuals, variances = self.fitted(predictors.linear(coefficients))
        return self._profiled_rows(predictors, variances) * residuals[:, :, None]

    def _profiled_rows(self, predictors: Predictors, variances: Array) -> Array:
        """The model matrices, less their weighted means in each level."""
        if self.levels is None:
            return predictors.rows()
        totals, sums = self._level_sums(predictors, variances)
        return predictors.rows() - (sums / totals)[:, self.levels]

    def _weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    @cached_property
    def _all_weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @cached_property
    def _sizes(self) -> Array:
        assert self.levels is not None
        return np.bincount(self.levels)

    @cached_property
    def _level_weights(self) -> Array:
        return self._totals(np.ones(len(self.y)))

    def _totals(self, values: Array) -> Array:
        """The weighted sum in each level, along the last axis."""
        return np.add.reduceat(self._weighted(values), self._sizes.cumsum() - self._sizes, axis=-1)

    def _by_sample(self, of_levels: Array) -> Array:
        return np.repeat(of_levels, self._sizes, axis=-1)

    def _means(self, values: Array) -> Array:
        return self._totals(values) / self._level_weights

    def _level_sums(self, predictors: Predictors, weights: Array) -> tuple[Array, Array]:
        """Features × levels × 1 of the weights' sums, and features × levels × columns of weighted sums."""
        sums = np.empty((len(predictors.features), len(self._sizes), 1 + predictors.width))
        sums_by_level(weights, predictors.covariates, predictors.exposures, self.levels, sums)
        return sums[:, :, :1], sums[:, :, 1:]


class Linear(GeneralisedLinear):
    """Least squares. Its log-likelihood is that of a residual variance of 1."""

    def fitted(self, predictor: Array) -> tuple[Array, Array, Array]:
        if self.levels is not None:
            predictor = predictor + self._by_sample(self._means(self.y - predictor))
        residuals = self.y - predictor
        return -(residuals**2) @ self._all_weights / 2, self._weighted(residuals), self._all_weights[None]

    def of_normal_scores(self, predictor: Array) -> "Linear":
        """The model whose outcome is Blom's normal scores of the residuals from one linear predictor.

        This is the fully adjusted two-stage rank normalisation of Sofer et al. (2019, Genet Epidemiol 43:263).
        """
        residuals = self.fitted(predictor)[1][0] / self._all_weights
        return replace(self, y=ndtri((rankdata(residuals.round(10)) - 3 / 8) / (len(residuals) + 1 / 4)))


class Logistic(GeneralisedLinear):
    """Of an outcome that is 0 or 1. Each level must hold both."""

    @property
    def takes_all_features(self) -> bool:
        return self.levels is None

    def fitted(self, predictor: Array) -> tuple[Array, Array, Array]:
        if self.levels is not None:
            predictor = predictor + self._by_sample(self._intercepts(predictor))
        logliks, (residuals, variances) = np.empty(len(predictor)), np.empty((2, *predictor.shape))
        fill_logistic_terms(predictor, self.y, self._all_weights, logliks, residuals, variances)
        return logliks, residuals, variances

    def derivatives(self, predictors: Predictors, coefficients: Array) -> Derivatives:
        if self.levels is not None or len(coefficients) != len(predictors.features):
            return super().derivatives(predictors, coefficients)
        found = Derivatives.empty(*coefficients.shape)
        outcome, outputs = (self.y, self._all_weights), (found.loglik, found.score, found.information)
        fill_logistic_derivatives(coefficients, outcome, predictors.columns, predictors.workspace(), outputs)
        return found

    def near_maxima(self, predictors: Predictors, start: Array, at_start: Derivatives) -> Array:
        """Coefficients from which Newton's method has mostly no step left to take. No intercept may be profiled out."""
        probabilities = expit(predictors.linear(start)[0])
        variances = self._weighted(probabilities * (1 - probabilities))
        by_sample = probabilities.astype(np.float32), variances.astype(np.float32)
        inverses = inverse(at_start.information)
        return start + quasi_newton_moves(predictors.columns, by_sample, at_start.score, inverses, TOLERANCE / 2)

    def _intercepts(self, predictor: Array) -> Array:
        """Features × levels: those at which the expected cases of each level are its observed ones."""
        shares, odds = self._means(self.y), np.exp(predictor)
        intercepts = np.log(shares / (1 - shares)) - self._means(predictor)
        for _ in range(_MOST_INTERCEPT_STEPS):
            complements = 1 / (1 + odds * self._by_sample(np.exp(intercepts)))
            expected = self._means(complements)
            steps = (expected - (1 - shares)) / (expected - self._means(complements**2))
            intercepts += steps.clip(-_LARGEST_INTERCEPT_STEP, _LARGEST_INTERCEPT_STEP)
            if not (np.abs(steps) > _INTERCEPT_TOLERANCE).any():
                break
        return intercepts

    def augmented_information(self, predictors: Predictors, coefficients: Array, covariance: Array) -> Array:
        """The information of the augmented data whose maximum is Firth's estimate. logistf's errors come from it."""
        variances = self.fitted(predictors.linear(coefficients))[2]
        rows = self._profiled_rows(predictors, variances)
        leverages = variances * np.einsum("fni,fni->fn", rows @ covariance, rows)
        return (rows * (variances * (1 + leverages))[:, :, None]).swapaxes(1, 2) @ rows
