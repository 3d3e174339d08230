"""The likelihoods. Responses, linear predictors and means are all responses × samples."""

from enum import IntEnum

import numpy as np
from scipy.special import expit, logit, softmax

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled

LINEAR, LOGISTIC, MULTINOMIAL, COX = range(4)
RAREST = 1e-10
"""The share given to a class that has no sample, so that its intercept is finite."""


class Family(IntEnum):
    """What is modelled: a quantity, one 0/1 response, a 0/1 response for each class, or a censored time."""

    LINEAR = LINEAR
    LOGISTIC = LOGISTIC
    MULTINOMIAL = MULTINOMIAL
    COX = COX

    def mean(self, predictor: Array) -> Array:
        """The expected responses; for a censored time, the log hazard ratio."""
        if self in (Family.LINEAR, Family.COX):
            return predictor
        return expit(predictor) if self is Family.LOGISTIC else softmax(predictor, axis=0)

    def link(self, mean: Array) -> Array:
        """A linear predictor that gives these means."""
        if self is Family.LINEAR:
            return mean
        share = np.minimum(np.maximum(mean, RAREST), 1 - RAREST)
        return logit(share) if self is Family.LOGISTIC else np.log(share)

    def curvature(self, mean: Array, response: int) -> Array:
        """How fast the mean of one response changes with each response's predictor."""
        if self is Family.LINEAR:
            return np.ones_like(mean)
        slopes = -mean[response] * mean
        slopes[response] = np.maximum(mean[response] * (1 - mean[response]), 1e-12)
        return slopes


@compiled(error_model="numpy")
def loglik(family: int, responses: Array, predictors: Array, weights: Array) -> float:
    """The log-likelihood, summed over fits that each have a predictor and a row of weights.

    For a quantity it is minus half the sum of squared errors, as in penalized.
    """
    total = 0.0
    for f in range(len(weights)):
        for i in range(weights.shape[1]):
            if weights[f, i] == 0:
                continue
            if family == LINEAR:
                total -= weights[f, i] * (responses[0, i] - predictors[f, 0, i]) ** 2 / 2
                continue
            top = 0.0 if family == LOGISTIC else -np.inf  # the first of two classes has the predictor 0
            for k in range(len(responses)):
                top = max(top, predictors[f, k, i])
            own, odds = -top, np.exp(-top) if family == LOGISTIC else 0.0
            for k in range(len(responses)):
                own += responses[k, i] * predictors[f, k, i]
                odds += np.exp(predictors[f, k, i] - top)
            total += weights[f, i] * (own - np.log(odds))
    return total
