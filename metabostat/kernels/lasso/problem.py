"""A penalised regression as the solvers see it: its likelihood, standardised features without twins, and penalties.

Responses, linear predictors and means are all responses × samples.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from math import ceil, prod

import numpy as np
from scipy.special import expit, logit, softmax

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled
from metabostat.kernels.scaling import ROUNDING
from metabostat.kernels.survival import RiskSets

LINEAR, LOGISTIC, MULTINOMIAL, COX = range(4)
RAREST = 1e-10
"""The share given to a class that has no sample, so that its intercept is finite."""
N_PENALTIES = 30
LOWEST_PENALTY = 0.01
"""The end of the grid, as a share of its start: glmnet's choice for wide tables."""
SAME_PROJECTION = 1e-8
"""Columns whose projections on `generic_direction` are this close are compared in full, as possible twins."""
STRIDE = 64
"""Single-precision rows are padded to a multiple of this, which the compiled loops take in one stride."""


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


@dataclass(frozen=True)
class StandardisedFeatures:
    """Standardised features, which any number of responses can share. Constants are left out, and twins share a column.

    Attributes:
        columns: Columns × samples. The first is all ones; the others have weighted mean 0 and SD 1 (divisor n).
        weights: The number of copies of each sample.
        column: The column that stands for each feature of X, or 0 for none.
        share: What a unit of that column's coefficient is worth for the feature, in the units of X.
        centre: The mean of each feature of X.
    """

    columns: Array
    weights: Array
    column: Array
    share: Array
    centre: Array

    @staticmethod
    def of(X: Array, weights: Array | None = None, merge_twins: bool = True) -> "StandardisedFeatures":
        weights = np.ones(len(X)) if weights is None else weights.astype(float)
        centre = weights @ X / weights.sum()
        columns = np.empty((X.shape[1] + 1, len(X)))
        columns[0] = 1
        Z = np.subtract(X.T, centre[:, None], out=columns[1:])
        sd = np.sqrt(np.square(Z) @ weights / weights.sum())
        varies = sd > ROUNDING * np.abs(centre)
        sd[~varies] = np.inf
        Z *= 1 / sd[:, None]
        leader, sign = _twins(Z, varies) if merge_twins else (np.arange(len(Z)), np.ones(len(Z)))
        kept = varies & (leader == np.arange(len(Z)))
        column = np.where(varies, np.cumsum(kept)[leader], 0)
        share = sign / np.bincount(leader, minlength=len(Z))[leader] / sd
        if not kept.all():
            columns = columns[np.append(True, kept)]
        return StandardisedFeatures(columns, weights, column, share, centre)

    @cached_property
    def single(self) -> Array:
        return padded(self.columns)

    @cached_property
    def penalised(self) -> Array:
        """1 for each column but the intercept's."""
        return np.minimum(np.arange(len(self.columns)), 1.0)

    @property
    def multiplicity(self) -> Array:
        """How many features of X each column stands for."""
        return np.bincount(self.column[self.column > 0], minlength=len(self.columns))


@dataclass(frozen=True)
class Problem:
    """Features and what they are to predict. A solution is responses × columns, with the intercepts first.

    Attributes:
        responses: Responses × samples: 0 or 1 for classes, and a quantity standardised like the features.
        y_centre: The mean of a quantity, as `y_scale` is its SD. Penalties are in units of that SD.
    """

    features: StandardisedFeatures
    family: Family
    responses: Array
    y_centre: float = 0.0
    y_scale: float = 1.0

    @staticmethod
    def of(features: StandardisedFeatures, y: Array, family: Family) -> "Problem":
        """`y` has a row per sample. Several classes are given as codes, or as a 0/1 column each."""
        if family is Family.COX:
            return CoxProblem(features, family, y[None, :, -1].astype(float), times=y, risk_sets=RiskSets.of(y))
        if family is Family.MULTINOMIAL and y.ndim == 1:
            y = y[:, None] == np.arange(y.max() + 1)
        responses = np.ascontiguousarray(y.reshape(len(y), -1).T, dtype=float)
        if family is not Family.LINEAR:
            return Problem(features, family, responses)
        share = features.weights / features.weights.sum()
        centre = float(responses[0] @ share)
        sd = float(np.sqrt((responses[0] - centre) ** 2 @ share))
        if sd <= ROUNDING * abs(centre):
            return Problem(features, family, np.zeros_like(responses), centre)
        return Problem(features, family, (responses - centre) / sd, centre, sd)

    @property
    def weights(self) -> Array:
        return self.features.weights

    @property
    def Z(self) -> Array:
        """Samples × standardised features."""
        return self.features.columns[1:].T

    @cached_property
    def top_penalty(self) -> float:
        """Just above the smallest penalty that selects nothing."""
        return float(just_above((self.weights * (self.responses - self._null_means()) @ self.Z).ravel()))

    def _null_means(self) -> Array:
        return (self.responses @ self.weights / self.weights.sum())[:, None]

    def means(self, predictor: Array, weights: Array) -> Array:
        """The expected responses of the samples with these weights."""
        return self.family.mean(predictor)

    @cached_property
    def single_responses(self) -> Array:
        return padded(self.responses)

    def null_intercepts(self, weights: Array) -> Array:
        """The intercepts of the model without features, for one row of weights or for each of several."""
        return self.family.link(weights @ self.responses.T / weights.sum(axis=-1, keepdims=True))

    def grid(self, size: int = N_PENALTIES) -> Array:
        """Penalties evenly spaced in the log, from the one that selects nothing to a hundredth of it."""
        return self.top_penalty * relative_grid(size)

    def steps_to(self, penalty: float) -> Array:
        """The penalties of the grid that lead down to this one, and itself."""
        grid = self.grid()
        return np.append(grid[(grid > penalty * (1 + 1e-12)) & (penalty > 0)], penalty)

    def loglik(self, predictors: Array, weights: Array) -> float:
        """The total over fits, of fits × responses × samples and fits × samples."""
        return loglik(int(self.family), self.responses, predictors, weights)

    def held_out_loglik(self, predictors: Array, held_out: Array) -> float:
        """The same for the samples that each fit did not see, whose weights are `held_out`."""
        return self.loglik(predictors, held_out)

    def in_units_of_x(self, solutions: Array) -> tuple[Array, Array]:
        """The intercepts and the coefficients of X, which take the place of the last axis."""
        coef = solutions[..., self.features.column] * (self.features.share * self.y_scale) + 0.0
        return solutions[..., 0] * self.y_scale + self.y_centre - coef @ self.features.centre, coef


@dataclass(frozen=True, kw_only=True)
class CoxProblem(Problem):
    """Cox's partial likelihood with Breslow's ties, which is Poisson's with the baseline hazard profiled out.

    The responses are the events. The intercept changes nothing, and is reported as zero.
    """

    times: Array
    risk_sets: RiskSets = field(repr=False)

    def _null_means(self) -> Array:
        return self.means(np.zeros_like(self.responses), self.weights)

    def means(self, predictor: Array, weights: Array) -> Array:
        return self.risk_sets.expected(predictor[0], weights)[None]

    def null_intercepts(self, weights: Array) -> Array:
        return np.zeros((*weights.shape[:-1], 1))

    def loglik(self, predictors: Array, weights: Array) -> float:
        return float(self.risk_sets.loglik(predictors[:, 0, : len(self.times)], weights).sum())

    def held_out_loglik(self, predictors: Array, held_out: Array) -> float:
        """What they add to the partial log-likelihood of the others (Verweij and van Houwelingen 1993)."""
        everyone = np.tile(self.weights, (len(held_out), 1))
        return self.loglik(predictors, everyone) - self.loglik(predictors, everyone - held_out)


@cache
def relative_grid(size: int) -> Array:
    return LOWEST_PENALTY ** (np.arange(size) / (size - 1))


def just_above(gradients: Array) -> Array:
    """A penalty at which no feature enters, from the gradients (on the last axis) of the model without any."""
    return np.abs(gradients).max(axis=-1, initial=1e-6) * (1 + 1e-6)


def aligned_zeros(*shape: int) -> Array:
    """Single-precision zeros that start on a cache line, so that no vector instruction straddles two."""
    size = prod(shape)
    memory = np.zeros(size + 16, np.float32)
    start = -memory.ctypes.data // 4 % 16
    return memory[start : start + size].reshape(shape)


def padded(rows: Array) -> Array:
    """In single precision, with zeros after the last sample."""
    stride = STRIDE if rows.shape[1] > STRIDE // 2 else STRIDE // 2
    single = aligned_zeros(len(rows), ceil(rows.shape[1] / stride) * stride)
    single[:, : rows.shape[1]] = rows
    return single


@lru_cache(maxsize=64)
def generic_direction(n_samples: int) -> Array:
    """A direction without pattern. Equal columns have equal projections on it, and others next to never do."""
    return np.sin(np.arange(1.0, n_samples + 1) ** 2)


def _twins(Z: Array, varies: Array) -> tuple[Array, Array]:
    """For each row of Z, the first of the rows equal to it up to sign, and that sign."""
    leader, sign = np.arange(len(Z)), np.ones(len(Z))
    projection = np.abs(Z @ generic_direction(Z.shape[1]))
    order = np.flatnonzero(varies)[np.argsort(projection[varies], kind="stable")]
    for position in np.flatnonzero(np.diff(projection[order]) < SAME_PROJECTION):
        first, second = leader[order[position]], order[position + 1]
        direction = np.sign(Z[first] @ Z[second])
        if np.abs(Z[first] - direction * Z[second]).max() < 1e-9:
            leader[second], sign[second] = first, direction
    return leader, sign
