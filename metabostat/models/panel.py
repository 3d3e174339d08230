"""The model of a panel: features in order of entry, and the step from their score to a call or a risk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from metabostat.core.arrays import Array
from metabostat.core.outcome import Outcome
from metabostat.design.design import Design
from metabostat.featurewise.exposure.cox import Cox
from metabostat.featurewise.exposure.likelihood import Predictors
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.kernels.forward import forward_path
from metabostat.kernels.survival import entry_exit_event
from metabostat.models.baseline_hazard import BaselineHazard

RIDGE = 0.5
"""Added to the diagonal of the features' correlation matrix. None would be stepwise regression, and much a ranking."""
MAX_CORRELATION = 0.9
"""A feature that correlates more than this with a chosen one is its stand-in, and never its companion."""
_LEAST_SLOPE = 0.02
"""In log odds per SD of the features' score. It keeps the ranking where held-out scores show no signal."""
_SLOPE_PRIOR_SD = 5.0
_FEWEST_FOR_A_LEVEL = 20
_FLAT_PENALTY = 1e-7
"""It only keeps the coefficients finite where a clinical column separates the groups."""


@dataclass(frozen=True)
class PanelSamples:
    """All that a panel knows of its samples, but for their features.

    Attributes:
        weights: The repeats of a subject with one outcome share a weight of 1.
        clinical: Rows × the terms that stay in the model.
        nuisance: Those, and then the terms that only guide the selection, such as the batch.
        batches: A code per row, as `units` is for what is not independent.
    """

    outcome: Outcome
    weights: Array
    clinical: Array
    nuisance: Array
    batches: Array
    units: Array

    @staticmethod
    def of(outcome: Outcome, design: Design, clinical: Array, names: Sequence[str]) -> "PanelSamples":
        """`clinical` holds the terms of the design's covariates `names`."""
        visits = pd.factorize(design.subjects * (outcome.codes.max() + 1) + outcome.codes)[0]
        weights = 1 / np.bincount(visits)[visits]
        others = design.nuisance.without(names).matrix
        nuisance = clinical if others is None else np.column_stack([clinical, others])
        batches = design.nuisance.without([*design.nuisance.covariates, *design.nuisance.drift]).cells
        return PanelSamples(replace(outcome, ids=None), weights, clinical, nuisance, batches, design.units)

    @property
    def y(self) -> Array:
        return self.outcome.y

    @property
    def is_survival(self) -> bool:
        return isinstance(self.outcome, SurvivalTimes)

    def take(self, rows: Array) -> "PanelSamples":
        columns = self.weights, self.clinical, self.nuisance, self.batches, self.units
        return PanelSamples(self.outcome.take(rows), *(column[rows] for column in columns))

    def responses(self, labellings: Array) -> Array:
        """Labellings × rows: what the features are regressed on."""
        return self.outcome.as_numbers(labellings)[..., 0]

    def pair_weights(self) -> Array:
        """Rows × rows: the weight of each pair whose first should score higher. It shares a batch, and not a unit."""
        comparable = (self.batches[:, None] == self.batches) & (self.units[:, None] != self.units)
        return np.outer(self.weights, self.weights) * (self.outcome.ordered_pairs() & comparable)

    def balanced_weights(self) -> Array:
        """Overlap weights (Li, Morgan and Zaslavsky 2018), under which every batch has the same share of cases."""
        weights, y, batches = self.weights, self.y, self.batches
        if self.is_survival:  # a Cox model has the batches as strata instead
            return weights
        share = np.bincount(batches, weights * y) / np.maximum(np.bincount(batches, weights), 1e-300)
        balanced = weights * (np.abs(y - share[batches]) + 1e-9)
        return balanced * (np.bincount(y, weights) / np.bincount(y, balanced))[y]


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
    def learn(X: Array, responses: Array, samples: PanelSamples, allowed: Array, size: int) -> "FeaturePath":
        """`responses` is labellings × rows, and `allowed` labellings × features."""
        weights, nuisance = samples.weights / samples.weights.sum(), samples.nuisance
        root = np.sqrt(weights)[:, None]
        centre, nuisance_centre = weights @ X, weights @ nuisance
        Z = X - centre
        Z *= root
        targets = (responses.T - responses @ weights) * root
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
        order, coef = forward_path(Z, np.ascontiguousarray(targets.T), allowed & varies, size, RIDGE, MAX_CORRELATION)
        return FeaturePath(order, coef / sd[order][:, None, :], centre, nuisance_centre, slopes)

    def scores(self, X: Array, nuisance: Array) -> Array:
        """Labellings × rows × sizes, less what `nuisance` predicts. It may hold only the first of the columns."""
        known = nuisance.shape[1]
        expected = np.tensordot(nuisance - self.nuisance_centre[:known], self.slopes[:known, self.order], 1)
        return np.swapaxes(X[:, self.order] - self.centre[self.order] - expected, 0, 1) @ np.swapaxes(self.coef, 1, 2)

    def lock(self, size: int, log_odds: "LogOdds") -> tuple[Array, Array, "LogOdds"]:
        """The first labelling's panel of this size: its features, their coefficients, and the other terms."""
        features = self.order[0, :size]
        features = features[features >= 0]
        coef = log_odds.slope * self.coef[0, size - 1, : len(features)]
        # The path scores what the clinical columns leave of each feature, so that part moves to their coefficients.
        n_terms = len(log_odds.clinical)
        explained = self.slopes[:n_terms, features] @ coef
        intercept = log_odds.intercept - self.centre[features] @ coef + self.nuisance_centre[:n_terms] @ explained
        return features, coef, LogOdds(float(intercept), log_odds.clinical - explained, 1.0)


def _lengths(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _inverse(columns: Array, levels: Array) -> Array:
    """The pseudo-inverse of centred columns, whatever their units. Constant ones get rows of zero."""
    lengths = _lengths(columns)
    lengths = np.where(lengths > 1e-10 * levels, lengths, np.inf)
    return np.linalg.pinv(columns / lengths, rcond=1e-9) / lengths[:, None]


def binormal_auc(scores: Array, responses: Array, samples: PanelSamples) -> Array:
    """Labellings × sizes: the smoothed AUC that normal scores would have, at equal values of the nuisance.

    It uses the distance between the groups' scores, and so is steadier than a count of pairs (Pepe 2003, section 4.4).
    With martingale residuals as the responses it is the C-index likewise, nearly so where events are rare.
    """
    weights, nuisance = samples.weights / samples.weights.sum(), samples.nuisance
    root, centre = np.sqrt(weights), weights @ nuisance
    targets = (responses - (responses @ weights)[:, None]) * root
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
    """A regression on the clinical columns and the features' score: logistic, or Cox's of the log hazard ratio."""

    intercept: float
    clinical: Array
    slope: float

    @staticmethod
    def learn(
        clinical: Array, score: Array | None, y: Array, weights: Array, batches: Array | None = None
    ) -> "LogOdds":
        """`score` must be held out (pre-validation; Tibshirani and Efron 2002), or luck would pass for confidence.

        `y` is 0 or 1, or the columns of a survival time, whose strata are the `batches`.
        """
        columns = np.column_stack([clinical, np.zeros(len(y)) if score is None else score])
        centre = np.average(columns, axis=0, weights=weights)
        sd = np.sqrt(np.average((columns - centre) ** 2, axis=0, weights=weights))
        sd = np.where(sd > 1e-10 * np.abs(centre), sd, np.inf)
        design = np.column_stack([np.ones(len(y)), (columns - centre) / sd])
        penalties = np.append(np.full(columns.shape[1], _FLAT_PENALTY), _SLOPE_PRIOR_SD**-2)
        derivatives = _logistic(design, y, weights) if y.ndim == 1 else _cox(design, y, weights, batches)
        coef = _maximise(derivatives, penalties, np.zeros(len(penalties)), slice(None))
        if coef[-1] < _LEAST_SLOPE:
            coef = _maximise(derivatives, penalties, np.append(coef[:-1], _LEAST_SLOPE), slice(-1))
        slopes = coef[1:] / sd
        return LogOdds(float(coef[0] - slopes @ centre), slopes[:-1], float(slopes[-1]))

    def __call__(self, clinical: Array, score: Array | float = 0.0) -> Array:
        return self.intercept + clinical @ self.clinical + self.slope * score


ScoreAndInformation = Callable[[Array], tuple[Array, Array]]


def _logistic(design: Array, y: Array, weights: Array) -> ScoreAndInformation:
    def derivatives(coef: Array) -> tuple[Array, Array]:
        fitted = expit(design @ coef)
        return (weights * (y - fitted)) @ design, (design.T * (weights * fitted * (1 - fitted))) @ design

    return derivatives


def _cox(design: Array, y: Array, weights: Array, strata: Array | None) -> ScoreAndInformation:
    entry, exit, event = entry_exit_event(y)
    cox = Cox(exit, event, entry if y.shape[1] == 3 else None, strata, weights)
    predictors = Predictors.of_covariates(design)

    def derivatives(coef: Array) -> tuple[Array, Array]:
        found = cox.derivatives(predictors, coef[None])
        found.information[0, 0, 0] = 1  # the intercept has neither slope nor curvature, and stays at zero
        return found.score[0], found.information[0]

    return derivatives


def _maximise(derivatives: ScoreAndInformation, penalties: Array, start: Array, free: slice) -> Array:
    """Newton's method with bounded steps. It runs for every size in every fold, where statsmodels' set-up is slow."""
    coef = start.copy()
    for _ in range(100):
        score, information = derivatives(coef)
        step = np.linalg.solve((information + np.diag(penalties))[free, free], (score - penalties * coef)[free])
        longest = np.abs(step).max()
        if not np.isfinite(longest):
            break
        coef[free] += step / max(longest / 2, 1)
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


@dataclass(frozen=True)
class Tuning:
    """What held-out scores decide: the size, the log odds of each size, and the cut-off of the chosen one.

    A survival time has no cut-off, but a `baseline` hazard, and the `tertiles` of the score.
    """

    size: int
    binormal_auc: Array
    log_odds: list[LogOdds]
    clinical_only: LogOdds
    cutoff: float = np.nan
    baseline: BaselineHazard | None = None
    tertiles: tuple[float, ...] = ()


@dataclass(frozen=True)
class PanelRule:
    """The smallest panel wins whose binormal AUC is within `tolerance` of the best."""

    max_size: int
    tolerance: float
    aim: Aim

    def tune(self, samples: PanelSamples, locked: Array, adjusted: Array) -> Tuning:
        """Decide from these samples' held-out scores, as repeats × rows × sizes; see `PathPredictions`."""
        aucs = binormal_auc(adjusted, samples.responses(samples.y[None]), samples).mean(axis=0)
        size = int(np.argmax(aucs >= aucs.max() - self.tolerance - 1e-9)) + 1
        weights = samples.balanced_weights()
        clinical_only = LogOdds.learn(samples.clinical, None, samples.y, weights, samples.batches)

        n_repeats = len(locked)
        rows = np.tile(np.arange(len(weights)), n_repeats)
        y, clinical, weights = samples.y[rows], samples.clinical[rows], weights[rows] / n_repeats
        scores = locked.reshape(len(rows), -1).T
        log_odds = [LogOdds.learn(clinical, score, y, weights, samples.batches[rows]) for score in scores]
        tuning, chosen = Tuning(size, aucs, log_odds, clinical_only), log_odds[size - 1](clinical, scores[size - 1])
        if not samples.is_survival:
            return replace(tuning, cutoff=self.aim.cutoff(chosen, y, weights))
        tertiles = tuple(np.quantile(chosen, [1 / 3, 2 / 3]).tolist())
        return replace(tuning, baseline=BaselineHazard.learn(chosen, y, weights), tertiles=tertiles)


def partial_correlations(X: Array, columns: Array, samples: PanelSamples) -> Array:
    """These columns × all the features: correlations given the outcome, the nuisance and the samples' overall level."""
    known = [np.ones(len(X)), samples.outcome.numbers, samples.nuisance]
    if X.shape[1] >= _FEWEST_FOR_A_LEVEL:  # dilution makes unrelated features correlate
        varying = X[:, np.ptp(X, axis=0) > 0]
        known.append(np.median((varying - varying.mean(axis=0)) / varying.std(axis=0), axis=1))
    model = np.column_stack(known)
    residuals = X - model @ np.linalg.lstsq(model, X)[0]
    lengths = _lengths(residuals)
    residuals /= np.where(lengths > 1e-10 * _lengths(X), lengths, np.inf)
    return (residuals[:, columns].T @ residuals).round(10)


def aligned_on_medians(
    samples: pd.DataFrame, anchors: pd.DataFrame, target: pd.Series, *, is_raw: bool
) -> pd.DataFrame:
    """Each feature scaled, or if it is a logarithm shifted, so that the `anchors` would have the `target` median."""
    level = anchors.median().reindex(samples.columns)
    if is_raw:
        return samples * (target / level).where((target > 0) & (level > 0), 1.0)
    return samples + (target - level).fillna(0.0)
