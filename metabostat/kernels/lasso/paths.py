"""Exact solutions down a grid of penalties."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import descent, newton
from metabostat.kernels.lasso.problem import Problem

ROUGH = 1e-2
"""The descent's tolerance on the way to a penalty."""
FINE = 2e-5
"""Its tolerance where one Newton step should finish the fit."""


def start(problem: Problem, weights: Array, ridge: float) -> descent.Descent:
    """The descent's first state, with the same penalty on every feature."""
    return descent.Descent(problem, weights, problem.features.penalised, ridge * problem.features.penalised)


def solutions_along(problem: Problem, weights: Array, grid: Array, ridge: float) -> Iterator[Array]:
    """At each penalty of a descending grid, the solution for each row of weights."""
    fits, last = start(problem, weights, ridge), problem.top_penalty
    for penalty in grid:
        if penalty > 0:
            fits.advance(penalty, max(last, penalty), FINE)
        yield newton.finish_each(problem, weights, fits.coef, penalty, ridge)
        last = penalty


def path(problem: Problem, grid: Array, ridge: float) -> Array:
    """Penalties × responses × columns."""
    if not grid.any():
        return solve(problem, 0.0, ridge)[None]
    return np.concatenate(list(solutions_along(problem, problem.weights[None], grid, ridge)))


def solve(problem: Problem, penalty: float, ridge: float, guess: Array | None = None) -> Array:
    """The solution at one penalty: responses × columns. Without a guess at it, the grid leads there."""
    if penalty == 0:
        small, rotation = rotated(problem)
        solution = next(solutions_along(small, problem.weights[None], np.zeros(1), ridge))[0]
        return np.column_stack([solution[:, 0], solution[:, 1:] @ rotation.T])
    if penalty >= problem.top_penalty:
        solution = np.zeros((len(problem.responses), len(problem.features.columns)))
        solution[:, 0] = problem.null_intercepts(problem.weights)
        return newton.centred(solution, problem.family, ridge)
    fits = start(problem, problem.weights[None], ridge)
    if guess is not None:
        fits.coef[:] = fits.previous[:] = guess
    last = penalty
    for step in problem.steps_to(penalty) if guess is None else [penalty]:
        fits.advance(step, max(last, step), ROUGH)
        last = step
    fits.previous[:] = fits.coef
    fits.advance(penalty, penalty * 1.05, FINE)
    return newton.finish(problem, problem.weights, fits.coef[0], penalty, ridge)


def rotated(problem: Problem) -> tuple[Problem, Array]:
    """The same ridge problem on at most n columns, and the rotation that takes its coefficients back."""
    rotation, small = np.linalg.qr(problem.Z.T)
    features = replace(problem.features, columns=np.vstack([problem.features.columns[0], small]))
    return replace(problem, features=features), rotation
