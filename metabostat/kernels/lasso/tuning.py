"""Choose the penalty by its held-out log-likelihood, or by AIC."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import descent, newton, paths
from metabostat.kernels.lasso.problem import Problem

TIE = 1e-6
"""Log-likelihoods this close are tied, and the larger penalty wins."""
PATIENCE, WORSE = 5, 1.1
"""Tuning may end once the held-out log-likelihood is this many penalties past its best, and this many times as low."""
CAREFUL, CARELESS = 2e-3, 3e-2
"""The descent's tolerances in the rough pass: near the best score, and far from it."""
DOUBT = 8.0
"""A score's error over the descent's, per root of the coefficients in use: typically 0.5, and this in the worst 1%."""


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


def best_by_cv(problem: Problem, grid: Array, folds: Array, ridge: float, *, stop_early: bool = False) -> Trial:
    """The step of `best(cv_loglik(...))`, solving more tightly only where a rough pass leaves the winner in doubt."""
    training, held_out = _split(problem, folds)
    fits, family, copies = paths.start(problem, training, ridge), int(problem.family), problem.weights.mean()

    def attempt(step: int, tolerance: float) -> Trial:
        error = descent.advance(fits, family, grid[step], grid[max(step - 1, 0)], tolerance)
        doubt = DOUBT * error * sqrt(copies * (4 + np.count_nonzero(fits.coef != 0)))
        return Trial(step, fits.coef.copy(), tolerance, problem.loglik(fits.predictor.astype(float), held_out), doubt)

    def refined(trial: Trial) -> Trial:
        fits.coef[:] = fits.earlier[:] = trial.coef
        better = attempt(trial.step, max(min(trial.tolerance / 10, CAREFUL), paths.FINE))
        # Most of the doubt is for the few problems that converge slowly, and their scores would have moved.
        return better._replace(doubt=min(better.doubt, better.doubt / 5 + abs(better.score - trial.score) / 2))

    trials: list[Trial] = []
    scores: list[float] = []
    tolerance = CAREFUL
    for step in range(len(grid)):
        trials.append(attempt(step, tolerance))
        if scores:  # the further this score is from the best before it, the more roughly the next is solved
            tolerance *= abs(trials[-1].score - max(scores)) / (1.5 * trials[-1].doubt)
            tolerance = min(max(tolerance, CAREFUL), CARELESS)
        scores.append(trials[-1].score)
        if stop_early and _past_best(scores):
            break
    while len(trials := _contenders(trials)) > 1:
        rough = [position for position, trial in enumerate(trials) if trial.tolerance > paths.FINE]
        if not rough:
            exact = (newton.finish_each(problem, training, each.coef, grid[each.step], ridge) for each in trials)
            return trials[best([_exact_score(problem, solutions, held_out) for solutions in exact])]
        # Of the leader and its strongest rival, the one that is less sure is refined.
        leader = max(rough, key=lambda position: trials[position].score)
        rival = max(set(rough) - {leader} or rough, key=lambda position: trials[position].highest)
        chosen = rival if trials[rival].doubt > 2 * trials[leader].doubt else leader
        trials[chosen] = refined(trials[chosen])
    return trials[0]


def _contenders(trials: list[Trial]) -> list[Trial]:
    surely_reached = max(trial.score - trial.doubt for trial in trials)
    return [trial for trial in trials if trial.highest >= surely_reached]


def aic_scores(problem: Problem, solutions: Array) -> Array:
    """−AIC / 2 of each logistic solution: its log-likelihood less the intercept and the features in it."""
    fitted = np.array([_exact_score(problem, each[None], problem.weights[None]) for each in solutions])
    return fitted - 1 - np.count_nonzero(solutions[:, 0, 1:], axis=1)
