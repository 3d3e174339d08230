"""Coordinate descent in single precision (Friedman et al. 2010), for several weightings of the samples at once.

The weightings are the folds of a cross-validation or the halves of stability selection. They go down the penalties
in step, so that one pass over the table checks every feature for all of them.
"""

from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner
from metabostat.kernels.lasso.families import LINEAR, LOGISTIC
from metabostat.kernels.lasso.problem import Problem, padded

MAX_SWEEPS, MAX_CHECKS = 300, 30
OVERSHOOT = 1.25
"""Each coefficient moves this many times as far as its own optimum, which correlated features repay."""
IN_REACH = 0.96
"""After two sweeps, a feature whose gradient is below this share of the penalty is left to the check of all."""
f32 = np.float32
leaf = inner(fastmath=SIMD)


class Fits(NamedTuple):
    """What the descent reads and updates, all in single precision.

    Attributes:
        columns: Columns × samples, as `responses` is responses × samples.
        weights: Fits × samples; 0 holds a sample out.
        l1: Fits × columns: each column's multiple of the penalty. `l2` is its λ₂.
        coef: Fits × responses × columns, as are the solution before it and the likelihood's gradient.
        predictor: Fits × responses × samples, held-out ones included.
    """

    columns: Array
    responses: Array
    weights: Array
    l1: Array
    l2: Array
    coef: Array
    earlier: Array
    gradient: Array
    predictor: Array


def start(problem: Problem, weights: Array, l1: Array, l2: Array) -> Fits:
    """A model without features for each row of `weights`."""
    columns, responses = problem.features.single, padded(problem.responses)
    coef = np.zeros((3, len(weights), len(responses), len(columns)), f32)
    coef[:2, :, :, 0] = problem.family.link(weights @ problem.responses.T / weights.sum(axis=1, keepdims=True))
    penalties = np.empty((2, len(weights), len(columns)), f32)
    penalties[0], penalties[1] = l1, l2
    predictor = np.empty((len(weights), *responses.shape), f32)
    return Fits(columns, responses, padded(weights), penalties[0], penalties[1], coef[0], coef[1], coef[2], predictor)


@compiled(fastmath=SIMD, error_model="numpy")
def advance(fits: Fits, family: int, penalty: float, last_penalty: float, tolerance: float) -> float:
    """Move every fit to the next penalty. Returns how far a gradient is from optimal, as a share of the penalty."""
    n_fits, n_responses, n_columns = fits.coef.shape
    n = fits.columns.shape[1]
    coef, earlier = fits.coef.reshape(-1), fits.earlier.reshape(-1)
    for at in range(len(coef)):  # coefficients are nearly linear in log λ
        guess = f32(2) * coef[at] - earlier[at]
        earlier[at] = coef[at]
        coef[at] = guess if guess * coef[at] > 0 else f32(0)
    residual, work = np.empty((n_fits, n_responses, n), f32), np.empty((n_responses + 2, n), f32)
    members = np.empty((n_responses, n_columns + 1), np.uint32)
    errors, moved = np.empty(n_fits), np.empty(n_fits, np.bool_)
    allowed, likely = tolerance * penalty, max(2 * penalty - last_penalty, 0.8 * penalty)  # the strong rule
    for check in range(MAX_CHECKS):
        settled = True
        for f in range(n_fits):
            moved[f] = check == 0 or (moved[f] and _any_left_out(fits, f, f32(penalty), f32(allowed)))
            if moved[f]:
                _choose_members(fits, f, f32(likely), members)
                if check == 0:
                    _predict(fits, f, members)
                reach = f32(IN_REACH if check == 0 else 0.0)  # or features could leave and return without end
                errors[f] = _sweep(fits, f, family, f32(penalty), f32(allowed), reach, members, residual[f], work)
                settled = False
        if settled:
            break
        _screen(fits.columns, residual, moved, fits.gradient)
    worst = tolerance if settled else 1.0
    for f in range(n_fits):
        worst = max(worst, errors[f] / penalty)
    return worst


@leaf
def _screen(columns: Array, residual: Array, moved: Array, gradient: Array) -> None:
    """Every column's gradient, four at a time. For so few fits it takes a third of BLAS's time."""
    last = len(columns) - 1
    for first in range(0, len(columns), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for f in range(len(moved)):
            for k in range(residual.shape[1] if moved[f] else 0):
                a = b = c = d = f32(0)
                for i in range(columns.shape[1]):
                    a += residual[f, k, i] * columns[first, i]
                    b += residual[f, k, i] * columns[second, i]
                    c += residual[f, k, i] * columns[third, i]
                    d += residual[f, k, i] * columns[fourth, i]
                gradient[f, k, first], gradient[f, k, second] = a, b
                gradient[f, k, third], gradient[f, k, fourth] = c, d


@leaf
def _any_left_out(fits: Fits, f: int, penalty: float, allowed: float) -> bool:
    coef, gradient, l1 = fits.coef, fits.gradient, fits.l1
    found = False
    for k in range(coef.shape[1]):
        for j in range(coef.shape[2]):
            found |= (coef[f, k, j] == 0) & (abs(gradient[f, k, j]) > penalty * l1[f, j] + f32(2) * allowed)
    return found


@leaf
def _choose_members(fits: Fits, f: int, likely: float, members: Array) -> None:
    """List each response's working set, with its size in the last place."""
    for k in range(len(members)):
        coef, gradient, l1, own = fits.coef[f, k], fits.gradient[f, k], fits.l1[f], members[k]
        for j in range(len(coef)):  # marking first, and listing after, lets this loop use vector instructions
            own[j] = (coef[j] != 0) | (abs(gradient[j]) >= likely * l1[j])
        size = np.uint32(0)
        for j in range(len(coef)):
            marked, own[size] = own[j], j
            size = np.uint32(size + marked)
        own[-1] = size


@leaf
def _predict(fits: Fits, f: int, members: Array) -> None:
    for k in range(len(members)):
        predictor = fits.predictor[f, k]
        for i in range(len(predictor)):
            predictor[i] = 0
        for j in members[k, : members[k, -1]]:
            value = fits.coef[f, k, j]
            if value != 0:
                for i in range(len(predictor)):
                    predictor[i] += value * fits.columns[j, i]


@leaf
def _sweep(
    fits: Fits,
    f: int,
    family: int,
    penalty: float,
    allowed: float,
    reach: float,
    members: Array,
    residual: Array,
    work: Array,
) -> np.float32:
    """Sweep one fit's working set until no gradient is further off than allowed. Returns the largest that was."""
    columns, coef, predictor, l1, l2 = fits.columns, fits.coef[f], fits.predictor[f], fits.l1[f], fits.l2[f]
    responses, weights, target, curvature, odds = fits.responses, fits.weights[f], work[0], work[1], work[2:]
    for k in range(len(coef)):
        _exponentiate(family, predictor[k], odds[k])
    for sweep in range(MAX_SWEEPS):
        error = f32(0)
        for k in range(len(coef)):
            own, kept = predictor[k], 0
            _shuffle(members[k], sweep)
            _linearise(family, responses[k], weights, own, odds, odds[k], residual[k], curvature)
            for i in range(len(own)):
                target[i] = residual[k, i] + curvature[i] * own[i]
            for position in range(members[k, -1]):
                j = members[k, position]
                slope = bend = f32(0)
                for i in range(len(own)):
                    slope += columns[j, i] * (target[i] - curvature[i] * own[i])
                    bend += columns[j, i] * columns[j, i] * curvature[i]
                old = coef[k, j]
                pull, bend = slope + bend * old, bend + l2[j] + f32(1e-20)
                new = np.copysign(max(abs(pull) - penalty * l1[j], f32(0)), pull) / bend
                members[k, kept] = j
                kept += (sweep == 0) | (abs(pull) >= reach * penalty * l1[j])
                if new == old:
                    continue
                error = max(error, bend * abs(new - old))
                further = old + f32(OVERSHOOT) * (new - old)
                coef[k, j] = further if further * new > 0 else new
                step = coef[k, j] - old
                for i in range(len(own)):
                    own[i] += step * columns[j, i]
            members[k, -1] = kept
            _exponentiate(family, own, odds[k])
        if error <= allowed:
            break
    for k in range(len(coef)):
        _linearise(family, responses[k], weights, predictor[k], odds, odds[k], residual[k], curvature)
    return error


@leaf
def _shuffle(members: Array, seed: int) -> None:
    """Put a working set in another order. In a fixed one, features with a common factor converge very slowly."""
    state = seed + 1
    for last in range(members[-1] - 1, 0, -1):
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF  # a linear congruential generator
        other = (state * (last + 1)) >> 32
        members[last], members[other] = members[other], members[last]


@leaf
def _linearise(
    family: int, y: Array, weights: Array, predictor: Array, odds: Array, own: Array, residual: Array, curvature: Array
) -> None:
    """Fill in the weighted residuals and curvatures of one response."""
    if family == LINEAR:
        for i in range(len(y)):
            residual[i], curvature[i] = weights[i] * (y[i] - predictor[i]), weights[i]
        return
    for i in range(len(y)):
        residual[i] = f32(family == LOGISTIC)
    for k in range(len(odds)):
        for i in range(len(y)):
            residual[i] += odds[k, i]
    for i in range(len(y)):
        mean = own[i] / residual[i]
        residual[i] = weights[i] * (y[i] - mean)
        # A sample far on the wrong side has next to no curvature, and would ask for a step without end.
        curvature[i] = max(weights[i] * mean * (f32(1) - mean), abs(residual[i]) * f32(0.25))


@inner(fastmath={"contract", "nnan", "nsz"})
def _exponentiate(family: int, predictor: Array, odds: Array) -> None:
    """exp, as a power of two times a Taylor series. Unlike the library's, it is compiled to vector instructions."""
    if family == LINEAR:
        return
    for i in range(len(predictor)):
        x = min(max(predictor[i], f32(-40)), f32(40))
        power = np.floor(x * f32(1 / np.log(2)) + f32(0.5))
        x -= power * f32(np.log(2))
        series = f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))
        series = f32(1) + x * (f32(1) + x * (f32(0.5) + x * series))
        odds[i] = series * np.int32((np.int32(power) + 127) << 23).view(f32)
