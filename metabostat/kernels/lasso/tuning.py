"""Choose the penalty by its held-out log-likelihood, or by AIC."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import newton, paths
from metabostat.kernels.lasso.problem import Problem

TIE = 1e-6
"""Log-likelihoods this close are tied, and the larger penalty wins."""
PATIENCE, WORSE = 5, 1.1
"""Tuning may end once the held-out log-likelihood is this many penalties past its best, and this many times as low."""
CAREFUL, CARELESS = 2e-3, 3e-2
"""The descent's tolerances in the rough pass: near the best score, and far from it."""
CLIMBING, BEHIND = 0.015, 0.005
"""The rough pass strides while each penalty gains the first share of the score, or loses the second."""
DOUBT = 8.0
"""A score's error over the descent's, per root of the coefficients in use: typically 0.5, and this in the worst 1%."""
FEW_ROWS = 64
"""With few rows, features are so alike that a rough fit may hold the wrong ones. A fine one costs little then."""


def best(scores: Array | Sequence[float]) -> int:
    """The position of the highest score; of tied ones, the first."""
    good_enough = max(scores) - TIE
    return next(position for position, score in enumerate(scores) if score >= good_enough)


def _past_best(scores: Array | Sequence[float]) -> bool:
    return scores[-1] < WORSE * max(scores) and len(scores) > best(scores) + PATIENCE


def until_past_best(scores: Array) -> Array:
    """The part of a whole curve that stopping early would have computed."""
    return scores[: next((end for end in range(1, len(scores)) if _past_best(scores[:end])), len(scores))]


def _split(problem: Problem, folds: Array) -> tuple[Array, Array]:
    """Each fold's weights of the training samples, and of the held-out ones."""
    held_out = problem.weights * (folds == np.unique(folds)[:, None])
    return problem.weights - held_out, held_out


def _exact_score(problem: Problem, solutions: Array, weights: Array) -> float:
    return problem.loglik(np.array([newton.predict(problem, each) for each in solutions]), weights)


def cv_loglik(problem: Problem, grid: Array, folds: Array, ridge: float, *, stop_early: bool = False) -> Array:
    """The held-out log-likelihood at each penalty. As in penalized, features are not standardised again in folds."""
    problem = problem if grid.any() else paths.rotated(problem)[0]
    training, held_out = _split(problem, folds)
    scores = []
    for solutions in paths.solutions_along(problem, training, grid, ridge):
        scores.append(_exact_score(problem, solutions, held_out))
        if stop_early and _past_best(scores):
            break
    return np.array(scores)


class Trial(NamedTuple):
    """The folds' rough solutions at one step of the grid, their score, and how far that may be off."""

    step: int
    coef: Array
    tolerance: float
    score: float
    doubt: float

    @property
    def highest(self) -> float:
        return self.score + self.doubt


class _Search:
    """The folds of one cross-validation, as they stand in the descent."""

    def __init__(self, problem: Problem, grid: Array, folds: Array, ridge: float) -> None:
        self.problem, self.grid, self.ridge = problem, grid.tolist(), ridge
        self.training, self.held_out = _split(problem, folds)
        self.fits, self.copies = paths.start(problem, self.training, ridge), float(problem.weights.mean())

    def attempt(self, step: int, tolerance: float) -> Trial:
        fits, grid = self.fits, self.grid
        error = fits.advance(grid[step], grid[max(step - 1, 0)], tolerance)
        doubt = DOUBT * error * sqrt(self.copies * (4 + np.count_nonzero(fits.coef != 0)))
        if tolerance <= paths.FINE and error > 1.01 * tolerance:  # the descent has stalled, at any distance
            doubt = np.inf
        score = self.problem.loglik(fits.predictor.astype(float), self.held_out)
        return Trial(step, fits.coef.copy(), tolerance, score, doubt)

    def fine_pass(self, *, stop_early: bool) -> list[Trial]:
        trials, scores = [], []
        for step in range(len(self.grid)):
            trials.append(self.attempt(step, paths.FINE))
            scores.append(trials[-1].score)
            if stop_early and _past_best(scores):
                break
        return trials

    def rough_pass(self, *, stop_early: bool) -> list[Trial]:
        """A trial for each step. The more the last score differed from the best before it, the less care it gets."""
        trials = [self.attempt(0, CAREFUL)]
        scores, tolerance, stride, lead, slope = [trials[0].score], CAREFUL, 1, 0.0, 0.0
        while len(trials) < len(self.grid) and not (stop_early and _past_best(scores)):
            last, last_stride = trials[-1], stride
            stride = min(_stride(lead, last.score), len(self.grid) - len(trials))
            if stride != last_stride:
                self.fits.previous[:] = last.coef + (self.fits.previous - last.coef) * (stride / last_stride)
            trial = self.attempt(last.step + stride, tolerance)
            for step in range(last.step + 1, trial.step):  # passed over, unless it turns out that it might win
                trials.append(Trial(step, trial.coef, 1.0, max(last.score, trial.score), slope + trial.doubt))
            lead, slope = (trial.score - max(scores)) / stride, abs(trial.score - last.score) / stride
            tolerance = min(max(tolerance * abs(lead) / (1.5 * trial.doubt), CAREFUL), CARELESS)
            trials.append(trial)
            scores += [last.score] * (stride - 1) + [trial.score]
        return trials

    def refined(self, trial: Trial) -> Trial:
        self.fits.coef[:] = self.fits.previous[:] = trial.coef
        better = self.attempt(trial.step, max(min(trial.tolerance / 10, CAREFUL), paths.FINE))
        if trial.tolerance > CARELESS:
            return better
        # Most of the doubt is for the few problems that converge slowly, and their scores would have moved.
        return better._replace(doubt=min(better.doubt, better.doubt / 5 + abs(better.score - trial.score) / 2))

    def exact_score(self, trial: Trial) -> float:
        solutions = newton.finish_each(self.problem, self.training, trial.coef, self.grid[trial.step], self.ridge)
        return _exact_score(self.problem, solutions, self.held_out)


def best_by_cv(problem: Problem, grid: Array, folds: Array, ridge: float, *, stop_early: bool = False) -> Trial:
    """The step of `best(cv_loglik(...))`, solving more tightly only where a first pass leaves the winner in doubt."""
    search = _Search(problem, grid, folds, ridge)
    trials = (search.fine_pass if len(folds) <= FEW_ROWS else search.rough_pass)(stop_early=stop_early)
    while len(trials := _contenders(trials)) > 1:
        rough = [position for position, trial in enumerate(trials) if trial.tolerance > paths.FINE]
        if not rough:
            return trials[best([search.exact_score(trial) for trial in trials])]
        # The leader is refined, unless its strongest rival is much less sure.
        leader = max(rough, key=lambda position: trials[position].score - trials[position].doubt)
        rival = max(set(rough) - {leader} or rough, key=lambda position: trials[position].highest)
        chosen = rival if trials[rival].doubt > 2 * trials[leader].doubt else leader
        trials[chosen] = search.refined(trials[chosen])
    return trials[0]


def _stride(lead: float, score: float) -> int:
    """How many penalties to take at once, given the last score's lead over the best before it, per penalty."""
    if lead > CLIMBING * -score:
        return 3
    # Further behind, the search is about to stop, and a step too many would be the dearest of all.
    return 2 if 4 * BEHIND * score < lead < BEHIND * score else 1


def _contenders(trials: list[Trial]) -> list[Trial]:
    surely_reached = max(trial.score - trial.doubt for trial in trials)
    return [trial for trial in trials if trial.highest >= surely_reached]


def aic_scores(problem: Problem, solutions: Array) -> Array:
    """−AIC / 2 of each logistic solution: its log-likelihood less the intercept and the features in it."""
    fitted = np.array([_exact_score(problem, each[None], problem.weights[None]) for each in solutions])
    return fitted - 1 - np.count_nonzero(solutions[:, 0, 1:], axis=1)
