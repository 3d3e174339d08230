"""Active-set Newton steps (Osborne et al. 2000), from a rough solution to one that meets the KKT conditions.

Each step solves the quadratic model exactly on the coefficients that are not zero or are about to enter, with their
signs fixed. A coefficient that reaches zero on the way stays there.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso.problem import CoxProblem, Family, Problem

KKT_TOLERANCE = 1e-9
"""How far a gradient may be from optimal, as a share of the penalty."""
DAMPING = 1e-11
"""Added to the diagonal, relatively. A singular set then gives a long step, which ends where a coefficient is zero."""
MAX_STEPS = 500
MAX_HALVINGS = 60
MAX_ENTERING = 50
SURE_STEP = 0.1
"""A step that moves no linear predictor further than this cannot overshoot."""


def finish(problem: Problem, weights: Array, rough: Array, penalty: float, ridge: float) -> Array:
    """The solution for these weights, from a rough one."""
    columns, family = problem.features.columns, problem.family
    l1, l2 = penalty * problem.features.penalised, ridge * problem.features.penalised
    allowed = KKT_TOLERANCE * (penalty or 1.0) + 1e-13 * len(weights)
    coef = rough.astype(float)
    predictor = predict(problem, coef)

    def objective(coef: Array, predictor: Array) -> float:
        cost = np.abs(coef) @ l1 + coef**2 @ l2 / 2
        return problem.loglik(predictor[None], weights[None]) - cost.sum()

    for _ in range(MAX_STEPS):
        mean = problem.means(predictor, weights)
        gradient = weights * (problem.responses - mean) @ columns.T - l2 * coef
        free = (coef != 0) | (l1 == 0)
        free |= _entering((np.abs(gradient) - l1) * ~free, allowed)
        response, column = np.nonzero(free)
        old, gradient = coef[free], gradient[free]
        sign = np.sign(np.where(old == 0, gradient, old)) * (l1[column] > 0)
        gradient -= penalty * sign
        if np.abs(gradient).max() <= allowed:
            return centred(coef, family, ridge)
        used = columns[column]
        if isinstance(problem, CoxProblem):
            hessian = problem.risk_sets.information(used, predictor[0], weights)
            hessian[0, 0] = 1  # the intercept has neither slope nor curvature
        else:
            hessian = _hessian(family, used, response, mean, weights)
        hessian.flat[:: len(used) + 1] += DAMPING * hessian.diagonal() + l2[column]
        step = np.zeros_like(coef)
        step[free] = _minimum(hessian, gradient, old, sign) - old
        change = step[:, column] * (response == np.arange(len(coef))[:, None]) @ used
        if np.abs(change).max() > SURE_STEP:
            before = objective(coef, predictor)
            for _ in range(MAX_HALVINGS):
                if objective(coef + step, predictor + change) >= before - 1e-13 * (1 - before):
                    break
                step, change = step / 2, change / 2
        coef, predictor = coef + step, predictor + change
    raise ArithmeticError(f"The LASSO did not converge at the penalty {penalty * problem.y_scale:g}. Use a larger one.")


def finish_each(problem: Problem, weights: Array, rough: Array, penalty: float, ridge: float) -> Array:
    """The solution for each row of weights: fits × responses × columns."""
    return np.array([finish(problem, *each, penalty, ridge) for each in zip(weights, rough, strict=True)])


def predict(problem: Problem, solution: Array) -> Array:
    """The linear predictor: responses × samples."""
    used = np.flatnonzero(solution.any(axis=0))
    return solution[:, used] @ problem.features.columns[used]


def centred(solution: Array, family: Family, ridge: float) -> Array:
    """Of equally good multinomial solutions, glmnet's: intercepts that sum to 0, and a median of 0 for each feature."""
    if family is Family.COX:
        solution[:, 0] = 0
    if family is Family.MULTINOMIAL:
        solution[:, 0] -= solution[:, 0].mean()
        if ridge == 0 and len(solution) % 2 == 0:
            solution[:, 1:] -= np.median(solution[:, 1:], axis=0)
    return solution


def _entering(excess: Array, allowed: float) -> Array:
    """The coefficients whose gradient most exceeds the penalty."""
    entering = excess > allowed
    if np.count_nonzero(entering) > MAX_ENTERING:
        entering = excess >= np.sort(excess[entering])[-MAX_ENTERING]
    return entering


def _hessian(family: Family, used: Array, response: Array, mean: Array, weights: Array) -> Array:
    if len(mean) == 1:
        rooted = used * np.sqrt(weights * family.curvature(mean, 0))
        return rooted @ rooted.T
    hessian = np.empty((len(used), len(used)))
    for k in range(len(mean)):  # `response` is sorted, so each pair of responses has a block
        start, stop = np.searchsorted(response, [k, k + 1])
        weighted = used[:stop] * (weights * family.curvature(mean, k))[response[:stop]]
        hessian[:stop, start:stop] = weighted @ used[start:stop].T
        hessian[start:stop, :start] = hessian[:start, start:stop].T
    return hessian


def _minimum(hessian: Array, gradient: Array, start: Array, sign: Array) -> Array:
    """The quadratic model's optimum among coefficients that keep their signs. A sign of 0 leaves one free."""
    coef, live = start.copy(), np.arange(len(start))
    while True:
        direction = np.linalg.solve(hessian, gradient)
        crossing = (coef[live] + direction) * sign[live] < 0
        if not crossing.any():
            coef[live] += direction
            return coef
        room = np.full(len(live), np.inf)
        room[crossing] = np.maximum(-coef[live[crossing]] / direction[crossing], 0)
        kept = room > room.min()
        coef[live] = np.where(kept, coef[live] + room.min() * direction, 0)
        live, hessian, gradient = live[kept], hessian[np.ix_(kept, kept)], gradient[kept] * (1 - room.min())
