"""Choose the penalty by its cross-validated log-likelihood, or by AIC (Zou et al. 2007)."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import newton, paths
from metabostat.kernels.lasso.problem import Family, Problem

TIE = 1e-6
"""Log-likelihoods this close are tied, and the larger penalty wins."""
PATIENCE = 5
"""Early stopping needs the held-out log-likelihood to be this many penalties past its best."""
DETERIORATION = 1.1
"""It also needs the log-likelihood to be this many times as low as its best."""
COX_DETERIORATION = 1.01
"""Most of a partial log-likelihood is the size of the risk sets, which no model changes."""
TOLERANCE_NEAR_BEST = 2e-3
TOLERANCE_FAR_FROM_BEST = 3e-2
ERROR_FACTOR = 8.0
"""A score's error over the descent's, per root of the coefficients in use: typically 0.5, and this in the worst 1%."""
FEW_ROWS = 64
"""With few rows, features are so alike that a rough fit may hold the wrong ones. A fine one costs little then."""


def best(scores: Array | Sequence[float]) -> int:
    """The position of the highest score; of tied ones, the first."""
    good_enough = max(scores) - TIE
    return next(position for position, score in enumerate(scores) if score >= good_enough)


def _past_best(scores: Array | Sequence[float], family: Family) -> bool:
    deterioration = COX_DETERIORATION if family is Family.COX else DETERIORATION
    return scores[-1] < deterioration * max(scores) and len(scores) > best(scores) + PATIENCE


def until_past_best(scores: Array, family: Family) -> Array:
    """The part of a whole curve that stopping early would have computed."""
    return scores[: next((end for end in range(1, len(scores)) if _past_best(scores[:end], family)), len(scores))]


def _split(problem: Problem, folds: Array) -> tuple[Array, Array]:
    """Each fold's weights of the training samples, and of the held-out ones."""
    held_out = problem.weights * (folds == np.unique(folds)[:, None])
    return problem.weights - held_out, held_out


def _exact_score(problem: Problem, solutions: Array, weights: Array) -> float:
    return problem.held_out_loglik(np.array([newton.predict(problem, each) for each in solutions]), weights)


def cv_loglik(problem: Problem, grid: Array, folds: Array, ridge: float, *, stop_early: bool = False) -> Array:
    """The held-out log-likelihood at each penalty. As in penalized, features are not standardised again in folds."""
    problem = problem if grid.any() else paths.rotated(problem)[0]
    training, held_out = _split(problem, folds)
    scores = []
    for solutions in paths.solutions_along(problem, training, grid, ridge):
        scores.append(_exact_score(problem, solutions, held_out))
        if stop_early and _past_best(scores, problem.family):
            break
    return np.array(scores)


class Candidate(NamedTuple):
    """The folds' rough solutions at one step of the grid, their score, and how far that may be off."""

    step: int
    coef: Array
    tolerance: float
    score: float
    margin: float

    @property
    def upper_bound(self) -> float:
        return self.score + self.margin


class _Search:
    """The folds of one cross-validation, as they stand in the descent."""

    def __init__(self, problem: Problem, grid: Array, folds: Array, ridge: float) -> None:
        self.problem, self.grid, self.ridge = problem, grid.tolist(), ridge
        self.training, self.held_out = _split(problem, folds)
        self.fits, self.copies = paths.start(problem, self.training, ridge), float(problem.weights.mean())

    def evaluate(self, step: int, tolerance: float) -> Candidate:
        fits, grid = self.fits, self.grid
        error = fits.advance(grid[step], grid[max(step - 1, 0)], tolerance)
        margin = ERROR_FACTOR * error * sqrt(self.copies * (4 + np.count_nonzero(fits.coef != 0)))
        if tolerance <= paths.FINE and error > 1.01 * tolerance:  # the descent has stalled, at any distance
            margin = np.inf
        score = self.problem.held_out_loglik(fits.predictor.astype(float), self.held_out)
        return Candidate(step, fits.coef.copy(), tolerance, score, margin)

    def first_pass(self, *, rough: bool, stop_early: bool) -> list[Candidate]:
        """A candidate for each step. A rough one is looser the more the last score differed from the best before it."""
        candidates: list[Candidate] = []
        scores: list[float] = []
        tolerance = TOLERANCE_NEAR_BEST if rough else paths.FINE
        for step in range(len(self.grid)):
            candidates.append(new := self.evaluate(step, tolerance))
            if rough and scores:
                sufficient = tolerance * abs(new.score - max(scores)) / (1.5 * new.margin)
                tolerance = min(max(sufficient, TOLERANCE_NEAR_BEST), TOLERANCE_FAR_FROM_BEST)
            scores.append(new.score)
            if stop_early and _past_best(scores, self.problem.family):
                break
        return candidates

    def refined(self, rough: Candidate) -> Candidate:
        self.fits.coef[:] = self.fits.previous[:] = rough.coef
        tolerance = max(min(rough.tolerance / 10, TOLERANCE_NEAR_BEST), paths.FINE)
        better = self.evaluate(rough.step, tolerance)
        # Most of the margin is for the few problems that converge slowly, and their scores would have moved.
        margin = better.margin / 5 + abs(better.score - rough.score) / 2
        return better._replace(margin=min(better.margin, margin))

    def exact_score(self, rough: Candidate) -> float:
        solutions = newton.finish_each(self.problem, self.training, rough.coef, self.grid[rough.step], self.ridge)
        return _exact_score(self.problem, solutions, self.held_out)


def best_by_cv(problem: Problem, grid: Array, folds: Array, ridge: float, *, stop_early: bool = False) -> Candidate:
    """The step of `best(cv_loglik(...))`, solving more tightly only where a first pass leaves the winner open."""
    search = _Search(problem, grid, folds, ridge)
    candidates = search.first_pass(rough=len(folds) > FEW_ROWS, stop_early=stop_early)
    while len(candidates := _contenders(candidates)) > 1:
        rough = [position for position, candidate in enumerate(candidates) if candidate.tolerance > paths.FINE]
        if not rough:
            return candidates[best([search.exact_score(candidate) for candidate in candidates])]
        # The leader is refined, unless its strongest rival is much less sure.
        leader = max(rough, key=lambda position: candidates[position].score - candidates[position].margin)
        rival = max(set(rough) - {leader} or rough, key=lambda position: candidates[position].upper_bound)
        chosen = rival if candidates[rival].margin > 2 * candidates[leader].margin else leader
        candidates[chosen] = search.refined(candidates[chosen])
    return candidates[0]


def _contenders(candidates: list[Candidate]) -> list[Candidate]:
    best_lower_bound = max(candidate.score - candidate.margin for candidate in candidates)
    return [candidate for candidate in candidates if candidate.upper_bound >= best_lower_bound]


def aic_scores(problem: Problem, solutions: Array) -> Array:
    """−AIC / 2 of each logistic solution: its log-likelihood less the intercept and the features in it."""
    fitted = np.array([_exact_score(problem, each[None], problem.weights[None]) for each in solutions])
    return fitted - 1 - np.count_nonzero(solutions[:, 0, 1:], axis=1)
