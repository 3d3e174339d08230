"""The native penalised logistic regression: standardising, twins, the grid, and cross-validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels import lasso_path
from metabostat.kernels.scaling import ROUNDING

N_PENALTIES, LOWEST_PENALTY = 30, 0.01
TIGHT, QUICK = 1e-9, 1e-5
"""How far a gradient may be from optimal, as a share of the penalty: in any reported fit, and in a first pass."""
TIE = 1e-6
"""Log-likelihoods this close are tied, and the larger penalty wins."""
PATIENCE, WORSE = 5, 1.1
"""Tuning ends once the held-out log-likelihood is this many penalties past its best, and this many times as low."""


@dataclass(frozen=True)
class Problem:
    """Labels and standardised features. Constant features are left out, and twins share a column.

    Attributes:
        by_feature: Columns × samples, each with weighted mean 0 and SD 1 (divisor n, as in penalized).
        y: 0 or 1 per sample.
        weights: The number of copies of each sample.
        column: The column that stands for each feature of X, or −1.
        share: What a unit of that column's coefficient is worth for the feature, in the units of X.
        centre: The mean of each feature of X.
    """

    by_feature: Array
    y: Array
    weights: Array
    column: Array
    share: Array
    centre: Array

    @staticmethod
    def of(X: Array, y: Array, weights: Array | None = None, merge_twins: bool = True) -> "Problem":
        weights = np.ones(len(y)) if weights is None else weights.astype(float)
        centre = weights @ X / weights.sum()
        Z = np.subtract(X.T, centre[:, None], order="C")
        sd = np.sqrt(np.einsum("ji,ji,i->j", Z, Z, weights) / weights.sum())
        varies = sd > ROUNDING * np.abs(centre)
        sd[~varies] = np.inf
        Z *= 1 / sd[:, None]
        leader, sign = _twins(Z, varies) if merge_twins else (np.arange(len(Z)), np.ones(len(Z)))
        kept = varies & (leader == np.arange(len(Z)))
        column = np.where(varies, (np.cumsum(kept) - 1)[leader], -1)
        share = sign / np.bincount(leader, minlength=len(Z))[leader] / sd
        return Problem(Z if kept.all() else Z[kept], y.astype(float), weights, column, share, centre)

    @cached_property
    def screen(self) -> Array:
        return np.ascontiguousarray(self.by_feature.T, dtype=np.float32)

    def grid(self, size: int = N_PENALTIES) -> Array:
        """Penalties evenly spaced in the log, from just above the one that selects nothing to a hundredth of it."""
        residual = self.weights * (self.y - self.weights @ self.y / self.weights.sum())
        top = np.abs(self.by_feature @ residual).max(initial=1e-6) * (1 + 1e-6)
        return top * LOWEST_PENALTY ** (np.arange(size) / (size - 1))

    def in_units_of_x(self, solutions: Array) -> tuple[Array, Array]:
        """Intercepts and coefficients of X, from rows of [intercept, standardised coefficients]."""
        coef = solutions[:, self.column + 1] * self.share + 0.0
        return solutions[:, 0] - coef @ self.centre, coef


def _twins(Z: Array, varies: Array) -> tuple[Array, Array]:
    """For each row of Z, the first of the rows equal to it up to sign, and that sign."""
    leader, sign = np.arange(len(Z)), np.ones(len(Z))
    shadow = Z @ np.sin(np.arange(1.0, Z.shape[1] + 1) ** 2)  # equal rows cast equal shadows
    order = np.flatnonzero(varies)[np.argsort(np.abs(shadow[varies]), kind="stable")]
    for position in np.flatnonzero(np.diff(np.abs(shadow[order])) < 1e-8):
        first, second = leader[order[position]], order[position + 1]
        direction = np.sign(Z[first] @ Z[second])
        if np.abs(Z[first] - direction * Z[second]).max() < 1e-9:
            leader[second], sign[second] = first, direction
    return leader, sign


def _solve(
    problem: Problem,
    weights: Array,
    grid: Array,
    ridge: float,
    tolerance: Array,
    n_kept: int,
    most: int | None = None,
    resume: Array | None = None,
) -> tuple[Array, Array]:
    """The linear predictors at every penalty, and the solutions at the last `n_kept`."""
    p, n = problem.by_feature.shape
    capacity = min(p, 2 * n + 16) + 1
    allowed = tolerance * np.where(grid > 0, grid, 1.0) + 1e-13 * n
    data = (problem.by_feature, problem.screen, problem.y, weights)
    resume = np.zeros((2, p + 1)) if resume is None else resume
    while True:
        predictor, solutions = np.empty((len(grid), n)), np.zeros((n_kept, p + 1))
        status = lasso_path.solve_path(*data, grid, ridge, allowed, capacity, most or p, predictor, solutions, resume)
        if status == lasso_path.DONE:
            return predictor, solutions
        if status == lasso_path.STUCK:
            raise ArithmeticError(f"The LASSO did not converge at penalties down to {grid[-1]:g}. Use a larger one.")
        capacity = min(2 * capacity, p + 1)


def _rotated(problem: Problem) -> tuple[Problem, Array]:
    """The same ridge problem on at most n columns, and the rotation that takes its coefficients back."""
    rotation, small = np.linalg.qr(problem.by_feature)
    rotated = Problem(np.ascontiguousarray(small), problem.y, problem.weights, *[np.empty(0)] * 3)
    return rotated, rotation


def path(problem: Problem, grid: Array, ridge: float, n_kept: int) -> Array:
    """Rows of [intercept, standardised coefficients] at the last `n_kept` penalties of a descending grid."""
    tolerance = np.where(np.arange(len(grid)) >= len(grid) - n_kept, TIGHT, 1e-2)
    if grid.any():
        return _solve(problem, problem.weights, grid, ridge, tolerance, n_kept)[1]
    rotated, rotation = _rotated(problem)
    solutions = _solve(rotated, problem.weights, grid, ridge, tolerance, n_kept)[1]
    return np.column_stack([solutions[:, 0], solutions[:, 1:] @ rotation.T])


def first_to_enter(problem: Problem, count: int, ridge: float) -> Array:
    """The features of X selected at the last penalty, on a fine grid, before more than `count` are."""
    grid = problem.grid(4 * N_PENALTIES)
    solutions = _solve(problem, problem.weights, grid, ridge, np.asarray(QUICK), len(grid), count)[1]
    sizes = (solutions[:, 1:] != 0) @ np.bincount(problem.column + 1)[1:]
    too_many = np.flatnonzero(sizes > count)
    return problem.in_units_of_x(solutions[[too_many[0] - 1 if len(too_many) else -1]])[1][0] != 0


def loglik(problem: Problem, predictor: Array) -> Array:
    """The summed log-likelihood of each row of linear predictors."""
    return -np.logaddexp(0, predictor * (1 - 2 * problem.y)) @ problem.weights


def cv_loglik(problem: Problem, grid: Array, folds: Array, ridge: float, tolerance: Array | float = TIGHT) -> Array:
    """The held-out log-likelihood at each penalty. As in penalized, features are not standardised again in folds."""
    problem = problem if grid.any() else _rotated(problem)[0]
    held_out = np.empty((len(grid), len(folds)))
    for fold in np.unique(folds):
        out = folds == fold
        held_out[:, out] = _solve(problem, problem.weights * ~out, grid, ridge, np.asarray(tolerance), 0)[0][:, out]
    return loglik(problem, held_out)


def cv_until_worse(problem: Problem, grid: Array, folds: Array, ridge: float, tolerance: float = TIGHT) -> Array:
    """`cv_loglik` as far as the first penalty that is `PATIENCE` past the best so far and `WORSE` times as low."""
    masks = [folds == fold for fold in np.unique(folds)]
    paths = np.zeros((len(masks), 2, len(problem.by_feature) + 1))
    scores = np.empty(0)
    while len(scores) < len(grid):
        leader = best(scores) if len(scores) else 0
        if len(scores) > leader + PATIENCE and scores[-1] < WORSE * scores[leader]:
            break
        steps = grid[len(scores) : max(leader + PATIENCE, len(scores)) + 1]
        held_out = np.empty((len(steps), len(folds)))
        for out, resume in zip(masks, paths, strict=True):
            found = _solve(problem, problem.weights * ~out, steps, ridge, np.asarray(tolerance), 0, resume=resume)
            held_out[:, out] = found[0][:, out]
        scores = np.append(scores, loglik(problem, held_out))
    return scores


def best(scores: Array) -> int:
    """The position of the highest score; of tied ones, the first."""
    return int(np.argmax(scores >= scores.max() - TIE))


def best_by_cv(problem: Problem, grid: Array, folds: Array, ridge: float, *, stop_early: bool = False) -> int:
    """`best(cv_loglik(...))`, solving tightly only where a quick pass leaves the winner in doubt."""
    scores = (cv_until_worse if stop_early else cv_loglik)(problem, grid, folds, ridge, QUICK)
    contenders = np.flatnonzero(scores >= scores.max() - QUICK * problem.weights.sum())
    if len(contenders) == 1:
        return int(contenders[0])
    tolerance = np.full(contenders[-1] + 1, 1e-2)
    tolerance[contenders] = TIGHT
    return int(contenders[best(cv_loglik(problem, grid[: len(tolerance)], folds, ridge, tolerance)[contenders])])
