"""Conditional logistic regression, by the exact likelihood of each matched set, as R's `clogit` has it."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.exposure.likelihood import Derivatives, Predictors
from metabostat.kernels.matched_sets import subset_moments


@dataclass(frozen=True)
class ConditionalLogistic:
    """The chance that these samples are the cases, given how many cases each set has.

    Attributes:
        y: 1 for a case and 0 for a control.
        sets: A code per sample, in rising order. Each set holds both.
    """

    y: Array
    sets: Array
    takes_all_features: ClassVar[bool] = False

    @cached_property
    def _bounds(self) -> Array:
        return np.concatenate([[0], np.bincount(self.sets).cumsum()])

    def _moments(self, predictors: Predictors, predictor: Array) -> tuple[Array, Array, Array]:
        """The summed log denominators; each set's expected sum of its cases' rows; and their summed covariance."""
        count, width = len(predictors.features), predictors.width
        n_cases = np.bincount(self.sets, self.y).astype(np.int64)
        found = np.zeros(count), np.zeros((count, len(n_cases), width)), np.zeros((count, width, width))
        subset_moments(predictor, predictors.rows(), self._bounds, n_cases, *found)
        return found

    def derivatives(self, predictors: Predictors, coefficients: Array) -> Derivatives:
        predictor = predictors.linear(coefficients)
        log_denominators, expected, information = self._moments(predictors, predictor)
        score = predictors.rows()[:, self.y == 1].sum(axis=1) - expected.sum(axis=1)
        return Derivatives(predictor @ self.y - log_denominators, score, information)

    def score_residuals(self, predictors: Predictors, coefficients: Array) -> Array:
        """Only their sums over whole sets have a meaning."""
        residuals = predictors.rows() * self.y[:, None]
        residuals[:, self._bounds[:-1]] -= self._moments(predictors, predictors.linear(coefficients))[1]
        return residuals
