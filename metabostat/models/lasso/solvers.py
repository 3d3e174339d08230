"""The engines that fit a penalised regression: the native one, R's penalized, and R's glmnet for several classes."""

from typing import Any

import numpy as np

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.kernels import lasso
from metabostat.kernels.lasso import Family, Problem


class NativeSolver:
    """Solutions are responses × columns, on the standardised scale, with the intercepts first."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def solve(self, penalty: float, ridge: float, guess: Array | None) -> tuple[Array, Any]:
        """The solution, and R's own object if R made it."""
        return lasso.solve(self.problem, penalty, ridge, guess), None

    def path(self, grid: Array, ridge: float) -> Array:
        """A logistic solution at each penalty."""
        return lasso.path(self.problem, grid, ridge)

    def cv_loglik(self, grid: Array, folds: Array, ridge: float, *, stop_early: bool) -> Array:
        return lasso.cv_loglik(self.problem, grid, folds, ridge, stop_early=stop_early)


class PenalizedSolver(NativeSolver):
    def __init__(self, problem: Problem) -> None:
        self.data, self.family = (problem.Z, problem.responses[0]), problem.family.name.lower()

    def solve(self, penalty: float, ridge: float, guess: Array | None) -> tuple[Array, Any]:
        found = r.penalized.fit(*self.data, penalty, ridge, family=self.family)
        return np.append(found.intercept, found.coef)[None], found.r_object

    def path(self, grid: Array, ridge: float) -> Array:
        return np.column_stack(r.penalized.path(*self.data, grid, ridge))[:, None]

    def cv_loglik(self, grid: Array, folds: Array, ridge: float, *, stop_early: bool) -> Array:
        return r.penalized.cv_loglik(*self.data, grid, folds, ridge, stop_early=stop_early, family=self.family)


class GlmnetSolver(NativeSolver):
    def __init__(self, problem: Problem) -> None:
        self.data = problem.Z, problem.responses.T

    def solve(self, penalty: float, ridge: float, guess: Array | None) -> tuple[Array, Any]:
        found = r.run_script("multinomial.R", "multinomial_fit", *self.data, penalty, ridge)
        return np.asarray(found["solution"]), found["r_object"]

    def cv_loglik(self, grid: Array, folds: Array, ridge: float, *, stop_early: bool) -> Array:
        scores = r.run_script("multinomial.R", "multinomial_cv_loglik", *self.data, grid, folds, ridge)
        return lasso.until_past_best(scores) if stop_early else scores


def solver_for(problem: Problem, engine: str) -> NativeSolver:
    """R is not asked where no feature, or no response, varies."""
    if engine == "native" or not (problem.Z.size and problem.responses.any()):
        return NativeSolver(problem)
    return GlmnetSolver(problem) if problem.family is Family.MULTINOMIAL else PenalizedSolver(problem)
