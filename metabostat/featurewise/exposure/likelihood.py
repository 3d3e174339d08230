"""Maximum likelihood for many models that share their covariates, by Newton's method, with or without Firth's penalty.

Arrays have the features on their first axis. One of length 1 stands for all the features, as at the start of a fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.exposure_columns import Columns, Exposures
from metabostat.kernels.exposures import Workspace, add_exposures, fill_cross_products, invert, workspace
from metabostat.kernels.lanes import WIDTH

_CELLS_IN_CACHE = 32_000
TOLERANCE = 2e-7
"""A fit has converged when no coefficient of a standardised column would move by this much."""
_SMALL_VARIANCE = 0.01
"""The information is one step out of date, which shows in the limits if errors are large. So with a larger variance
than this, the tolerance is up to a hundred times smaller."""
_MOST_STEPS = 20
"""A finite maximum takes about five. Under separation, the steps never shrink."""
_MOST_FIRTH_STEPS = 300
_MOST_HALVINGS = 12
_LARGEST_OVERSHOOT = 0.5
"""The information lacks the curvature of Firth's penalty. So a step is halved too if it ends on a slope that falls by
this share of what it rose at the start (the strong Wolfe condition)."""
_DIFFERENCE = 1e-5
_ROUNDING_ERROR = 1e-10


@dataclass(frozen=True)
class Predictors:
    """The columns of each feature's model: the covariates, and then the feature times each modifier.

    Attributes:
        covariates: Samples × columns.
        transposed: The same, column by column in memory.
        modifiers: Columns × samples. A row of ones gives the feature's main effect.
        features: Features × samples.
        scalings: Features × (centre, scale): what is taken from each, and what it is then multiplied by.
    """

    covariates: Array
    transposed: Array
    modifiers: Array
    features: Array
    scalings: Array

    @staticmethod
    def of_covariates(covariates: Array) -> "Predictors":
        """The one model that has no feature."""
        both = np.ascontiguousarray(covariates), np.ascontiguousarray(covariates.T)
        return Predictors(*both, np.zeros((0, len(covariates))), np.zeros((1, len(covariates))), np.zeros((1, 2)))

    @property
    def width(self) -> int:
        return self.covariates.shape[1] + len(self.modifiers)

    @property
    def exposures(self) -> Exposures:
        """As the kernels take them. They would be compiled twice if only some features were read-only."""
        features = self.features.view()
        features.flags.writeable = False
        return features, self.scalings, self.modifiers

    @property
    def columns(self) -> Columns:
        return self.transposed, self.exposures

    def workspace(self) -> Workspace:
        return workspace(self.width, len(self.covariates))

    def take(self, features: Array | slice) -> "Predictors":
        return Predictors(
            self.covariates, self.transposed, self.modifiers, self.features[features], self.scalings[features]
        )

    def chunks(self, count: int | None = None) -> Iterator[slice]:
        """Runs of the features, or of `count` of them, whose arrays stay in the processor's cache."""
        size = WIDTH * max(round(_CELLS_IN_CACHE / WIDTH / len(self.covariates)), 1)
        return (slice(start, start + size) for start in range(0, len(self.features) if count is None else count, size))

    def linear(self, coefficients: Array) -> Array:
        """Features × samples: the linear predictor."""
        of_covariates, of_exposures = coefficients[:, : len(self.transposed)], coefficients[:, len(self.transposed) :]
        predictor = of_covariates @ self.transposed
        if of_exposures.any():
            add_exposures(predictor, self.exposures, np.ascontiguousarray(of_exposures))
        return predictor

    def cross_products(self, residuals: Array, weights: Array) -> tuple[Array, Array]:
        """Xᵀr, and features × columns × columns of XᵀWX."""
        sums, gram = np.empty((len(self.features), self.width)), np.empty((len(self.features), self.width, self.width))
        fill_cross_products(residuals, weights, self.columns, self.workspace(), sums, gram)
        return sums, gram

    def rows(self) -> Array:
        """Features × samples × columns: the model matrices themselves."""
        covariates = np.broadcast_to(self.covariates, (len(self.features), *self.covariates.shape))
        return np.concatenate(
            [covariates, standardised(self.features, self.scalings)[:, :, None] * self.modifiers.T], axis=2
        )


def standardised(features: Array, scalings: Array) -> Array:
    """Features × samples, each less its centre and times its scale."""
    return (features - scalings[:, :1]) * scalings[:, 1:]


@dataclass
class Derivatives:
    """Each feature's log-likelihood, with its gradient and its negative Hessian."""

    loglik: Array
    score: Array
    information: Array

    @staticmethod
    def empty(count: int, width: int) -> "Derivatives":
        return Derivatives(np.empty(count), np.empty((count, width)), np.empty((count, width, width)))

    def take(self, features: Array) -> "Derivatives":
        return Derivatives(self.loglik[features], self.score[features], self.information[features])


class Likelihood(Protocol):
    """An outcome under a model."""

    @property
    def takes_all_features(self) -> bool:
        """Whether `derivatives` holds no array of features × samples, and so need not be given them in chunks."""

    def derivatives(self, predictors: Predictors, coefficients: Array) -> Derivatives: ...

    def score_residuals(self, predictors: Predictors, coefficients: Array) -> Array:
        """Features × samples × columns: each sample's share of the score."""


@dataclass
class Maximum:
    """The coefficients at which each feature's search ended, with the log-likelihood and the information there."""

    coefficients: Array
    loglik: Array
    information: Array
    converged: Array

    def take(self, features: Array) -> "Maximum":
        return Maximum(*(values[features] for values in vars(self).values()))

    def put(self, features: Array, other: "Maximum") -> None:
        """Replace the results of some features."""
        for name, values in vars(other).items():
            getattr(self, name)[features] = values


def evaluate(
    likelihood: Likelihood, predictors: Predictors, coefficients: Array, features: Array | None = None
) -> Derivatives:
    """`likelihood.derivatives` of the features at these positions, or of all, a chunk at a time."""
    count = len(predictors.features if features is None else features)
    if features is not None and count == len(predictors.features) and (features == np.arange(count)).all():
        features = None  # so that no feature is copied
    if likelihood.takes_all_features:
        return likelihood.derivatives(predictors if features is None else predictors.take(features), coefficients)
    found = Derivatives.empty(count, predictors.width)
    for chunk in predictors.chunks(count):
        own = coefficients if len(coefficients) == 1 else coefficients[chunk]
        part = likelihood.derivatives(predictors.take(chunk if features is None else features[chunk]), own)
        found.loglik[chunk], found.score[chunk], found.information[chunk] = part.loglik, part.score, part.information
    return found


def evaluate_penalised(
    likelihood: Likelihood, predictors: Predictors, coefficients: Array, features: Array
) -> Derivatives:
    """With Firth's (1993, Biometrika 80:27) penalty, half the log determinant of the information.

    The penalty's gradient is taken by central differences, which serves every likelihood alike.
    """
    found = evaluate(likelihood, predictors, coefficients, features)
    found.loglik += np.linalg.slogdet(found.information)[1] / 2
    shifts = _DIFFERENCE * np.concatenate([np.eye(predictors.width), -np.eye(predictors.width)])
    for place, feature in enumerate(features):
        shifted = evaluate(likelihood, predictors, coefficients[place] + shifts, np.full(len(shifts), feature))
        above, below = np.split(np.linalg.slogdet(shifted.information)[1] / 2, 2)
        found.score[place] += (above - below) / (2 * _DIFFERENCE)
    return found


def inverse(information: Array) -> Array:
    """Of each matrix. A singular one gets an enormous inverse, and raises no error."""
    return invert(np.ascontiguousarray(information))


def maximise(
    likelihood: Likelihood,
    predictors: Predictors,
    start: Array,
    free: Array | None = None,
    *,
    firth: bool = False,
    at_start: Derivatives | None = None,
) -> Maximum:
    """Newton's method with step halving. Only the columns at the positions `free` may move.

    `at_start` saves an evaluation where the caller has made it already.
    """
    count, objective = len(predictors.features), evaluate_penalised if firth else evaluate
    moving = slice(None) if free is None else free
    coefficients, steps = np.zeros((count, predictors.width)) + start, np.zeros((count, predictors.width))
    with np.errstate(all="ignore"):
        active, converged = np.ones(count, dtype=bool), np.zeros(count, dtype=bool)
        now = at_start or objective(likelihood, predictors, coefficients if firth else start, np.arange(count))
        for _ in range(_MOST_FIRTH_STEPS if firth else _MOST_STEPS):
            covariance = inverse(now.information[:, moving][:, :, moving])
            steps[:, moving] = np.einsum("fij,fj->fi", covariance, now.score[:, moving])
            variance = np.einsum("fii->fi", covariance).max(axis=1, initial=_SMALL_VARIANCE)
            tolerance = TOLERANCE * (0.1 if firth else np.maximum(_SMALL_VARIANCE / variance, 0.01))
            done = active & (np.abs(steps).max(axis=1, initial=0) < tolerance)
            coefficients[done] += steps[done]
            converged |= done
            active &= ~done
            if not active.any():
                break

            pending = np.flatnonzero(active)
            for _ in range(_MOST_HALVINGS):
                trial = objective(likelihood, predictors, coefficients[pending] + steps[pending], pending)
                floor = now.loglik[pending] - _ROUNDING_ERROR * (1 + np.abs(now.loglik[pending]))
                rose = np.isfinite(trial.loglik + trial.score.sum(axis=1)) & (trial.loglik >= floor)
                if firth:
                    slope_before = np.einsum("fi,fi->f", now.score[pending], steps[pending])
                    rose &= np.einsum("fi,fi->f", trial.score, steps[pending]) > -_LARGEST_OVERSHOOT * slope_before
                moved, pending = pending[rose], pending[~rose]
                coefficients[moved] += steps[moved]
                for name, values in vars(trial).items():
                    getattr(now, name)[moved] = values[rose]
                if not len(pending):
                    break
                steps[pending] /= 2
            active[pending] = False
    return Maximum(coefficients, now.loglik, now.information, converged)
