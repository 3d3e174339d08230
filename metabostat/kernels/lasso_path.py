"""Penalised logistic regression along a path of penalties, by Newton steps on a working set.

It maximises Σ wᵢ·loglikᵢ − λ₁‖β‖₁ − (λ₂/2)‖β‖², as R's penalized does, with a free intercept. The working set
holds the non-zero coefficients with their signs. Each step solves the quadratic model on that set exactly,
dropping coefficients as they reach zero, and features enter when they break the optimality conditions. The
solver stops only when those conditions hold for every feature.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels import cholesky
from metabostat.kernels.cholesky import SIMD
from metabostat.kernels.compiling import compiled

DONE, FULL, STUCK = 0, 1, 2
MAX_STEPS = 500
LARGE = 150
"""From this size a working set costs so much to factor that an old factor is kept while it still makes progress."""


@compiled(fastmath=SIMD, error_model="numpy")
def solve_path(
    by_feature: Array,
    screen: Array,
    y: Array,
    weights: Array,
    grid: Array,
    ridge: float,
    tolerance: Array,
    capacity: int,
    max_features: int,
    predictor: Array,
    coefficients: Array,
    resume: Array,
) -> int:
    """Fit each penalty of a descending grid, each from the last. Returns DONE, FULL or STUCK.

    Args:
        by_feature: Features × samples.
        screen: Samples × features in single precision, used only to find the features worth a precise look.
        y: 0 or 1 per sample.
        weights: Copies of each sample; 0 holds it out.
        grid: The values of λ₁.
        ridge: λ₂.
        tolerance: For each penalty, how far a gradient may be from its optimal value.
        capacity: The largest working set, intercept included. FULL asks for more.
        max_features: The path ends at the first penalty that selects more than this.
        predictor: Filled with the linear predictor: penalties × samples.
        coefficients: Filled with the intercept and coefficients of the last `len(coefficients)` penalties.
        resume: The last two solutions of the path so far, or zeros to start one. Updated in place.
    """
    rows = np.flatnonzero(weights)
    n, p = len(rows), len(by_feature)
    columns, scratch = np.ones((capacity, n)), np.empty((capacity, n))
    factor = np.empty((capacity, capacity))
    member, inside = np.zeros(capacity, np.int64), np.zeros(p, np.bool_)
    state = np.zeros((6, capacity))
    beta, sign, earlier, start, gradient = state[0], state[1], state[2], state[3], state[4]
    work = np.empty((5, n))
    target, copies, residual, curvature, frozen = work[0], work[1], work[2], work[3], work[4]
    cases = total = 0.0
    for i in range(n):
        target[i], copies[i] = y[rows[i]], weights[rows[i]]
        cases, total = cases + target[i] * copies[i], total + copies[i]
    beta[0] = earlier[0] = np.log(max(cases, 1e-10) / max(total - cases, 1e-10))
    scores, live = np.empty(p, np.float32), np.empty(capacity, np.int64)
    size, stale = 1, True
    if resume[0, 0] != 0:
        beta[0], earlier[0] = resume[0, 0], resume[1, 0]
    for j in range(p):
        if resume[0, j + 1] != 0:
            if size == capacity:
                return FULL
            member[size], inside[j] = j, True
            beta[size], earlier[size], sign[size] = resume[0, j + 1], resume[1, j + 1], np.sign(resume[0, j + 1])
            for i in range(n):
                columns[size, i] = by_feature[j, rows[i]]
            size += 1

    for step in range(len(grid)):
        penalty, allowed = grid[step], tolerance[step]
        for k in range(size):  # coefficients are nearly linear in log λ
            guess = 2 * beta[k] - earlier[k]
            earlier[k] = beta[k]
            if k == 0 or guess * sign[k] > 0:
                beta[k] = guess
        loss = _evaluate(columns, beta, size, penalty, ridge, work)
        stale, last_error = stale or size < LARGE, np.inf
        for attempt in range(MAX_STEPS + 1):
            if attempt == MAX_STEPS:
                return STUCK
            error = _gradient(columns, state, size, penalty, ridge, residual)
            before = size
            if attempt == 0 or error < max(allowed, 0.02 * penalty):
                _screen(screen, rows, residual, scores)
                size = _admit(
                    by_feature, rows, scores, inside, member, columns, state, size, penalty + allowed, residual
                )
                for k in range(before, size):
                    gradient[k] -= penalty * sign[k]
                if size == before and error <= allowed:
                    if size == capacity and size <= p:
                        return FULL
                    break
            if stale or (size == before and error > (0.3 if size < LARGE else 0.6) * last_error):
                for i in range(n):
                    frozen[i] = curvature[i]
                cholesky.rebuild(factor, columns, size, frozen, ridge, scratch)
            else:
                for k in range(before, size):
                    cholesky.append(factor, columns, k, frozen, ridge)
            last_error = error if size == before else np.inf
            _newton_step(factor, state, size, live)
            stale, new_loss = False, _evaluate(columns, beta, size, penalty, ridge, work)
            for _ in range(60):
                if new_loss <= loss + 1e-13 * (1 + loss):
                    break
                for k in range(size):
                    beta[k] = (beta[k] + start[k]) / 2
                stale, new_loss = True, _evaluate(columns, beta, size, penalty, ridge, work)
            loss = new_loss
            size = _drop_zeros(inside, member, columns, state, size)
        _record(by_feature, member, beta, size, predictor[step], coefficients, step - len(grid) + len(coefficients))
        if size - 1 > max_features:
            break
    for j in range(p):
        resume[0, j + 1] = 0.0
    for k in range(size):
        at = member[k] + 1 if k else 0
        resume[0, at], resume[1, at] = beta[k], earlier[k]
    return DONE


@compiled(fastmath=SIMD, error_model="numpy")
def _evaluate(columns: Array, beta: Array, size: int, penalty: float, ridge: float, work: Array) -> float:
    """The objective to minimise. Leaves each sample's residual and curvature in `work`."""
    target, copies, residual, curvature = work[0], work[1], work[2], work[3]
    loss = 0.0
    for i in range(len(target)):
        residual[i] = beta[0]
    for k in range(1, size):
        value = beta[k]
        loss += penalty * abs(value) + ridge * value * value / 2
        for i in range(len(target)):
            residual[i] += value * columns[k, i]
    for i in range(len(target)):
        direction = 2 * target[i] - 1
        margin = direction * residual[i]
        small = np.exp(-abs(margin))
        inverse = 1 / (1 + small)
        loss += copies[i] * (max(-margin, 0.0) - np.log(inverse))
        residual[i] = copies[i] * direction * (small * inverse if margin > 0 else inverse)
        curvature[i] = copies[i] * max(small * inverse * inverse, 1e-12)
    return loss


@compiled(fastmath=SIMD, error_model="numpy")
def _gradient(columns: Array, state: Array, size: int, penalty: float, ridge: float, residual: Array) -> float:
    """Fill in the working set's penalised gradient, and return its largest size."""
    beta, sign, gradient = state[0], state[1], state[4]
    largest = 0.0
    for k in range(size):
        total = 0.0
        for i in range(len(residual)):
            total += columns[k, i] * residual[i]
        gradient[k] = total - (penalty * sign[k] + ridge * beta[k] if k else 0.0)
        largest = max(largest, abs(gradient[k]))
    return largest


@compiled(fastmath=SIMD, error_model="numpy")
def _screen(screen: Array, rows: Array, residual: Array, scores: Array) -> None:
    """Every feature's gradient in single precision, four samples at a time."""
    for j in range(len(scores)):
        scores[j] = 0
    whole = len(rows) - len(rows) % 4
    for i in range(0, whole, 4):
        a, b, c, d = screen[rows[i]], screen[rows[i + 1]], screen[rows[i + 2]], screen[rows[i + 3]]
        ra, rb = np.float32(residual[i]), np.float32(residual[i + 1])
        rc, rd = np.float32(residual[i + 2]), np.float32(residual[i + 3])
        for j in range(len(scores)):
            scores[j] += ra * a[j] + rb * b[j] + rc * c[j] + rd * d[j]
    for i in range(whole, len(rows)):
        a, ra = screen[rows[i]], np.float32(residual[i])
        for j in range(len(scores)):
            scores[j] += ra * a[j]


@compiled(fastmath=SIMD, error_model="numpy")
def _admit(
    by_feature: Array,
    rows: Array,
    scores: Array,
    inside: Array,
    member: Array,
    columns: Array,
    state: Array,
    size: int,
    limit: float,
    residual: Array,
) -> int:
    """Add the features whose gradient exceeds `limit`, and return the new size of the working set."""
    rounding = 0.0
    for i in range(len(rows)):
        rounding += 1e-5 * abs(residual[i])
    suspect = np.float32(limit - rounding)
    for j in range(len(scores)):
        if abs(scores[j]) < suspect or inside[j] or size == len(member):
            continue
        total = 0.0
        for i in range(len(rows)):
            columns[size, i] = by_feature[j, rows[i]]
            total += columns[size, i] * residual[i]
        if abs(total) > limit:
            member[size], inside[j] = j, True
            state[0, size], state[1, size], state[2, size], state[4, size] = 0.0, np.sign(total), 0.0, total
            size += 1
    return size


@compiled(fastmath=SIMD, error_model="numpy")
def _newton_step(factor: Array, state: Array, size: int, live: Array) -> None:
    """Move to the quadratic model's minimum. A coefficient that reaches zero stays there, and leaves the factor."""
    beta, sign, start, gradient, direction = state[0], state[1], state[3], state[4], state[5]
    for k in range(size):
        start[k], live[k] = beta[k], k
    while True:
        cholesky.solve(factor, size, gradient, direction)
        length, blocking = 1.0, 0
        for k in range(size - 1, 0, -1):
            if direction[k] * sign[live[k]] < 0 and -beta[live[k]] / direction[k] < length:
                length, blocking = max(-beta[live[k]] / direction[k], 0.0), k
        for k in range(size):
            beta[live[k]] += length * direction[k]
            gradient[k] *= 1 - length
        if not blocking:
            return
        beta[live[blocking]] = 0.0
        cholesky.remove(factor, size, blocking)
        size -= 1
        for k in range(blocking, size):
            live[k], gradient[k] = live[k + 1], gradient[k + 1]


@compiled(error_model="numpy")
def _drop_zeros(inside: Array, member: Array, columns: Array, state: Array, size: int) -> int:
    kept = 1
    for k in range(1, size):
        if state[0, k] == 0:
            inside[member[k]] = False
            continue
        if kept < k:
            member[kept] = member[k]
            for row in range(3):
                state[row, kept] = state[row, k]
            for i in range(columns.shape[1]):
                columns[kept, i] = columns[k, i]
        kept += 1
    return kept


@compiled(fastmath=SIMD, error_model="numpy")
def _record(
    by_feature: Array, member: Array, beta: Array, size: int, predictor: Array, coefficients: Array, row: int
) -> None:
    for i in range(len(predictor)):
        predictor[i] = beta[0]
    for k in range(1, size):
        column, value = by_feature[member[k]], beta[k]
        for i in range(len(predictor)):
            predictor[i] += value * column[i]
    if row >= 0:
        coefficients[row, 0] = beta[0]
        for k in range(1, size):
            coefficients[row, 1 + member[k]] = beta[k]
