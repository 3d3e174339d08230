"""Tune and fit a penalised logistic regression on plain arrays, with either engine.

Python standardises the features and supplies the folds and the grid, so both engines solve the same problem.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice
from metabostat.kernels import lasso
from metabostat.kernels.lasso import Problem


@dataclass(frozen=True)
class LassoSettings:
    """The penalties (None to tune one), how to tune, and the engine: "native" or "r"."""

    penalty: float | None
    l2_penalty: float | None
    criterion: str
    engine: str
    stop_early: bool = True

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, ("cv", "aic", "optl1"))
        for name, value in (("penalty", self.penalty), ("l2_penalty", self.l2_penalty)):
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise InputError(f"{name} must be a number of at least 0, or None to tune it; got {value!r}.")
        if self.penalty == 0 and self.l2_penalty == 0:
            raise InputError("penalty and l2_penalty are both 0, and separable data then have no fit. Set one.")
        if self.l2_penalty is None and (self.penalty is None or self.criterion != "cv"):
            raise InputError('To tune l2_penalty, fix penalty (0 gives ridge regression) and keep criterion="cv".')
        if self.criterion == "optl1" and self.penalty is None and self.engine != "r":
            raise InputError('criterion="optl1" is R\'s own search. Use engine="r", or criterion="cv".')

    @property
    def needs_folds(self) -> bool:
        return None in (self.penalty, self.l2_penalty) and self.criterion != "aic"


@dataclass(frozen=True)
class LassoFit:
    """A fit in the units of X. `scores` are what tuning maximised along `grid`, if they were kept."""

    problem: Problem
    penalty: float
    l2_penalty: float
    intercept: float
    coef: Array
    grid: Array
    scores: Array | None
    r_object: Any = None


def fit_lasso(
    X: Array,
    y: Array,
    settings: LassoSettings,
    folds: Array | None,
    weights: Array | None = None,
    keep_scores: bool = False,
) -> LassoFit:
    """Fit X to labels of 0 and 1. `weights` are whole numbers of copies of each row."""
    if weights is not None and settings.engine == "r":
        rows = np.repeat(np.arange(len(y)), weights)
        X, y, folds, weights = X[rows], y[rows], None if folds is None else folds[rows], None
    problem = Problem.of(X, y, weights, merge_twins=settings.l2_penalty == 0)
    grid = problem.grid()
    use_r = settings.engine == "r" and len(problem.by_feature) > 0
    penalty, ridge, scores = settings.penalty, settings.l2_penalty, None
    if ridge is None:
        assert penalty is not None
        grid = problem.weights.sum() * np.geomspace(1e3, 1e-3, 19) * max(1, len(problem.by_feature) / len(y))
        scores = np.array([_cv_loglik(problem, np.array([float(penalty)]), folds, each, use_r)[0] for each in grid])
        ridge = grid[lasso.best(scores)]
    elif penalty is None:
        penalty, scores = _tune(problem, grid, folds, float(ridge), settings, use_r, keep_scores)
    penalty, ridge, r_object = float(penalty), float(ridge), None
    if use_r:
        found = r.penalized.fit(problem.by_feature.T, problem.y, penalty, ridge)
        solution, r_object = np.append(found.intercept, found.coef)[None], found.r_object
    else:
        steps = problem.grid()
        solution = lasso.path(problem, np.append(steps[(steps > penalty) & (penalty > 0)], penalty), ridge, 1)
    intercept, coef = problem.in_units_of_x(solution)
    return LassoFit(problem, penalty, ridge, float(intercept[0]), coef[0], grid, scores, r_object)


def _cv_loglik(problem: Problem, grid: Array, folds: Array | None, ridge: float, use_r: bool) -> Array:
    assert folds is not None
    if use_r:
        return r.penalized.cv_loglik(problem.by_feature.T, problem.y, grid, folds, ridge)
    return lasso.cv_loglik(problem, grid, folds, ridge)


def _tune(
    problem: Problem,
    grid: Array,
    folds: Array | None,
    ridge: float,
    settings: LassoSettings,
    use_r: bool,
    keep_scores: bool,
) -> tuple[float, Array | None]:
    Z, criterion, stop_early = problem.by_feature.T, settings.criterion, settings.stop_early
    if criterion == "aic":
        solutions = (
            np.column_stack(r.penalized.path(Z, problem.y, grid, ridge))
            if use_r
            else lasso.path(problem, grid, ridge, len(grid))
        )
        fitted = lasso.loglik(problem, solutions[:, :1] + solutions[:, 1:] @ problem.by_feature)
        scores = fitted - 1 - np.count_nonzero(solutions[:, 1:], axis=1)  # −AIC / 2
        return grid[lasso.best(scores)], scores
    assert folds is not None
    if criterion == "optl1" and use_r:
        return r.penalized.opt_l1(Z, problem.y, folds, grid[-1], grid[0], ridge), None
    if use_r:
        scores = r.penalized.cv_loglik(Z, problem.y, grid, folds, ridge, stop_early=stop_early)
    elif keep_scores:
        scores = (lasso.cv_until_worse if stop_early else lasso.cv_loglik)(problem, grid, folds, ridge)
    else:
        return grid[lasso.best_by_cv(problem, grid, folds, ridge, stop_early=stop_early)], None
    return grid[lasso.best(scores)], scores
