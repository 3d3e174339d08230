"""The model of a panel: features in order of entry, and the step from their score to a probability and a call."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from metabostat.core.arrays import Array
from metabostat.kernels.forward import forward_path

RIDGE = 0.5
"""Added to the diagonal of the features' correlation matrix. None would be stepwise regression, and much a ranking."""
MOST_ALIKE = 0.9
"""A feature that correlates more than this with a chosen one is its stand-in, and never its companion."""
_LEAST_SLOPE, _SLOPE_PRIOR = 0.02, 5.0
"""In log odds per SD of the features' score. The first keeps the ranking where held-out scores show no signal."""
_FLAT = 1e-7
"""A penalty that only keeps the coefficients finite where a clinical column separates the groups."""


@dataclass(frozen=True)
class FeaturePath:
    """The panels of every size, for each of several labellings, fitted to what the nuisance leaves of the features.

    Attributes:
        order: Labellings × steps: the features in order of entry; −1 once none is left.
        coef: Labellings × sizes × steps, in the units of X.
        centre: The mean of each feature.
        nuisance_centre: The mean of each nuisance column.
        slopes: Nuisance columns × features.
    """

    order: Array
    coef: Array
    centre: Array
    nuisance_centre: Array
    slopes: Array

    @staticmethod
    def learn(X: Array, labellings: Array, weights: Array, nuisance: Array, allowed: Array, size: int) -> "FeaturePath":
        weights = weights / weights.sum()
        root, centre, nuisance_centre = np.sqrt(weights)[:, None], weights @ X, weights @ nuisance
        Z, targets = (X - centre) * root, (labellings.T - labellings @ weights) * root
        total, slopes = _lengths(Z), np.empty((0, X.shape[1]))
        sd = total
        if nuisance.shape[1]:
            columns = (nuisance - nuisance_centre) * root
            inverse = _inverse(columns, np.abs(nuisance_centre))
            slopes = inverse @ Z
            Z -= columns @ slopes
            targets -= columns @ (inverse @ targets)
            sd = _lengths(Z)
        varies = sd > 1e-7 * total + 1e-10 * np.abs(centre)
        sd = np.where(varies, sd, np.inf)
        Z /= sd
        order, coef = forward_path(Z, np.ascontiguousarray(targets.T), allowed & varies, size, RIDGE, MOST_ALIKE)
        return FeaturePath(order, coef / sd[order][:, None, :], centre, nuisance_centre, slopes)

    def scores(self, X: Array, nuisance: Array) -> Array:
        """Labellings × rows × sizes, less what `nuisance` predicts. It may hold only the first of the columns."""
        known = nuisance.shape[1]
        expected = np.tensordot(nuisance - self.nuisance_centre[:known], self.slopes[:known, self.order], 1)
        return np.swapaxes(X[:, self.order] - self.centre[self.order] - expected, 0, 1) @ np.swapaxes(self.coef, 1, 2)


def _lengths(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _inverse(columns: Array, levels: Array) -> Array:
    """The pseudo-inverse of centred columns, whatever their units. Constant ones get rows of zero."""
    lengths = _lengths(columns)
    lengths = np.where(lengths > 1e-10 * levels, lengths, np.inf)
    return np.linalg.pinv(columns / lengths, rcond=1e-9) / lengths[:, None]


def smoothed_auc(scores: Array, labellings: Array, weights: Array, nuisance: Array) -> Array:
    """Labellings × sizes: the AUC that normal scores would have, at equal values of the nuisance.

    It uses the distance between the groups' scores, and so is steadier than a count of pairs.
    """
    weights = weights / weights.sum()
    root, centre = np.sqrt(weights), weights @ nuisance
    targets = (labellings - (labellings @ weights)[:, None]) * root
    scores = (scores - (weights @ scores)[:, None]) * root[:, None]
    if nuisance.shape[1]:
        columns = (nuisance - centre) * root[:, None]
        inverse = _inverse(columns, np.abs(centre))
        targets, scores = targets - targets @ inverse.T @ columns.T, scores - columns @ (inverse @ scores)
    squares = np.maximum((targets**2).sum(axis=1, keepdims=True), 1e-300)
    difference = (targets[:, None] @ scores)[:, 0] / squares
    within = np.maximum((scores**2).sum(axis=1) - difference**2 * squares, 1e-20)
    return ndtr(difference / np.sqrt(2 * within))


@dataclass(frozen=True)
class LogOdds:
    """A logistic regression on the clinical columns and the features' score."""

    intercept: float
    clinical: Array
    slope: float

    @staticmethod
    def learn(clinical: Array, score: Array | None, y: Array, weights: Array) -> "LogOdds":
        """`score` must be held out, or the probabilities would be as confident as the selection was lucky."""
        columns = np.column_stack([clinical, np.zeros(len(y)) if score is None else score])
        centre = np.average(columns, axis=0, weights=weights)
        sd = np.sqrt(np.average((columns - centre) ** 2, axis=0, weights=weights))
        sd = np.where(sd > 1e-10 * np.abs(centre), sd, np.inf)
        design = np.column_stack([np.ones(len(y)), (columns - centre) / sd])
        penalties = np.append(np.full(columns.shape[1], _FLAT), _SLOPE_PRIOR**-2)
        coef = _logistic(design, y, weights, penalties, np.zeros(len(y)))
        if coef[-1] < _LEAST_SLOPE:
            rest = _logistic(design[:, :-1], y, weights, penalties[:-1], _LEAST_SLOPE * design[:, -1])
            coef = np.append(rest, _LEAST_SLOPE)
        slopes = coef[1:] / sd
        return LogOdds(float(coef[0] - slopes @ centre), slopes[:-1], float(slopes[-1]))

    def __call__(self, clinical: Array, score: Array | float = 0.0) -> Array:
        return self.intercept + clinical @ self.clinical + self.slope * score


def _logistic(design: Array, y: Array, weights: Array, penalties: Array, offset: Array) -> Array:
    """Newton's method with bounded steps. It runs for every size in every fold, where statsmodels' set-up is slow."""
    coef = np.zeros(design.shape[1])
    for _ in range(100):
        fitted = expit(design @ coef + offset)
        information = (design.T * (weights * fitted * (1 - fitted))) @ design + np.diag(penalties)
        step = np.linalg.solve(information, (weights * (y - fitted)) @ design - penalties * coef)
        longest = np.abs(step).max()
        coef += step / max(longest / 2, 1)
        if longest < 1e-8:
            break
    return coef


@dataclass(frozen=True)
class Aim:
    """What the cut-off is for: a least sensitivity, a least specificity, or with neither, Youden's index."""

    sensitivity: float | None = None
    specificity: float | None = None

    def cutoff(self, score: Array, y: Array, weights: Array) -> float:
        """The score from which a sample is called a case. It lies midway between two of these scores."""
        values, position = np.unique(score.round(10), return_inverse=True)
        cases, controls = (np.append(0, np.bincount(position, weights * (y == code)).cumsum()) for code in (1, 0))
        sensitivity, specificity = 1 - cases / cases[-1], controls / controls[-1]
        cutoffs = np.concatenate([[values[0] - 1e-6], (values[1:] + values[:-1]) / 2, [values[-1] + 1e-6]])
        if self.sensitivity is not None:
            return float(cutoffs[sensitivity >= self.sensitivity - 1e-9][-1])
        if self.specificity is not None:
            return float(cutoffs[specificity >= self.specificity - 1e-9][0])
        index = sensitivity + specificity
        tied = np.flatnonzero(index >= index.max() - 1e-9)
        return float(cutoffs[tied[len(tied) // 2]])
