"""Coordinate descent in single precision (Friedman et al. 2010), for several weightings of the samples at once.

The weightings are the folds of a cross-validation or the halves of stability selection. Each is swept over a working
set, from the strong rule (Tibshirani et al. 2012). They go down the penalties in step, so that one pass over the
table then checks the optimality conditions for all of them.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import without_allocation
from metabostat.kernels.lasso.problem import COX, LINEAR, LOGISTIC, CoxProblem, Problem, aligned_zeros, padded

MAX_SWEEPS = 300
MAX_CHECKS = 30
OVER_RELAXATION = 1.25
"""Each coefficient moves this many times as far as its own optimum, which correlated features repay."""
NEARLY_ACTIVE = 0.96
"""After two sweeps, a column whose gradient is below this share of the penalty leaves the working set."""
f32 = np.float32


class Descent:
    """A fit for each row of `weights`, starting from the model without features. A weight of 0 holds a sample out.

    Attributes:
        l1: Fits × columns: each column's multiple of the penalty. `l2` is its λ₂.
        coef: Fits × responses × columns, as are the `previous` solution and the log-likelihood's `gradient`.
        predictor: Fits × responses × samples, held-out ones included.
    """

    def __init__(self, problem: Problem, weights: Array, l1: Array, l2: Array) -> None:
        self._family, self._columns = int(problem.family), problem.features.single
        self._responses, self.weights = problem.single_responses, padded(weights)
        n_fits, n_responses, (n_columns, n) = len(weights), len(self._responses), self._columns.shape
        self.l1, self.l2 = np.empty((2, n_fits, n_columns), f32)
        self.l1[:], self.l2[:] = l1, l2
        self.coef, self.previous, self.gradient = np.zeros((3, n_fits, n_responses, n_columns), f32)
        self.coef[:, :, 0] = self.previous[:, :, 0] = problem.null_intercepts(weights)
        self.predictor, self._residual = aligned_zeros(2, n_fits, n_responses, n)
        self._scratch = aligned_zeros(2 + n_responses, n)
        self._members = np.empty((n_responses, n_columns + 1), np.uint32)
        self._pending = np.empty(n_fits, bool)
        self._at_risk, self._by_time = np.zeros((2, n), np.uint32), np.empty((2, 1))
        if isinstance(problem, CoxProblem):
            sets = problem.risk_sets
            self._at_risk[:, : len(sets.stop)] = sets.first, sets.stop
            self._by_time = np.empty((2, len(sets.times) + 1))

    def advance(self, penalty: float, last_penalty: float, tolerance: float) -> float:
        """Move every fit to the next penalty. Returns how far a gradient is from optimal, as a share of the penalty."""
        allowed, strong_rule = tolerance * penalty, max(2 * penalty - last_penalty, 0.8 * penalty)
        data = self._family, self._columns, self._responses, self._at_risk, self._by_time
        settings = self.weights, self.l1, self.l2
        state = self.coef, self.gradient, self.predictor, self._residual, self._pending, self._members, self._scratch
        _warm_start(self._columns, self.coef, self.previous, self.predictor)
        self._pending.fill(True)
        error = allowed
        for check in range(MAX_CHECKS):
            stay = 0.0 if check else NEARLY_ACTIVE  # or columns could leave and return without end
            error = max(error, _descend(*data, *settings, *state, penalty, strong_rule, stay, allowed))
            if _is_optimal(
                self._columns, self._residual, self.coef, self.l1, penalty, allowed, self.gradient, self._pending
            ):
                return error / penalty
        return max(error / penalty, 1.0)

    def keep(self, fits: Array) -> None:
        """Go on with only the fits in this mask."""
        count = np.count_nonzero(fits)
        for name in ("weights", "l1", "l2", "coef", "previous", "gradient", "_pending"):
            array = getattr(self, name)
            array[:count] = array[fits]
            setattr(self, name, array[:count])


@without_allocation
def _warm_start(columns: Array, coef: Array, previous: Array, predictor: Array) -> None:
    """Extrapolate from the last two solutions, since coefficients are nearly linear in log λ."""
    for f in range(coef.shape[0]):
        for k in range(coef.shape[1]):
            for j in range(coef.shape[2]):
                now = coef[f, k, j]
                guess = f32(2) * now - previous[f, k, j]
                previous[f, k, j] = now
                coef[f, k, j] = guess if guess * now > 0 else f32(0)
            for i in range(columns.shape[1]):
                predictor[f, k, i] = 0
            for j in range(coef.shape[2]):
                value = coef[f, k, j]
                if value != 0:
                    for i in range(columns.shape[1]):
                        predictor[f, k, i] += value * columns[j, i]


@without_allocation
def _descend(
    family: int,
    columns: Array,
    responses: Array,
    at_risk: Array,
    by_time: Array,
    weights: Array,
    l1: Array,
    l2: Array,
    coef: Array,
    gradient: Array,
    predictor: Array,
    residual: Array,
    pending: Array,
    members: Array,
    scratch: Array,
    penalty: float,
    strong_rule: float,
    stay: float,
    allowed: float,
) -> float:
    """Sweep each pending fit until no gradient in its working set is further off than allowed. Returns the furthest.

    The steps are nested functions, which numba compiles once; it would compile functions of their own twice.
    """
    n_responses, n = responses.shape
    working_residual, irls_weight, odds = scratch[0], scratch[1], scratch[2:]

    def choose_working_set(f: int, k: int) -> None:
        """List it in `members[k]`, with its size in the last place."""
        for j in range(len(columns)):  # marking first, and listing after, lets this loop use vector instructions
            members[k, j] = (coef[f, k, j] != 0) | (abs(gradient[f, k, j]) >= f32(strong_rule) * l1[f, j])
        size = np.uint32(0)
        for j in range(len(columns)):
            marked, members[k, size] = members[k, j], j
            size = np.uint32(size + marked)
        members[k, -1] = size

    def exponentiate(f: int, k: int) -> None:
        """exp, as a power of two times a Taylor series. Unlike the library's, it is compiled to vector instructions."""
        for i in range(n):
            x = min(max(predictor[f, k, i], f32(-40)), f32(40))
            power = np.floor(x * f32(1 / np.log(2)) + f32(0.5))
            x -= power * f32(np.log(2))
            series = f32(1 / 6) + x * (f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720)))
            series = f32(1) + x * (f32(1) + x * (f32(0.5) + x * series))
            odds[k, i] = series * np.int32((np.int32(power) + 127) << 23).view(f32)

    def sum_odds() -> None:
        """What divides each sample's odds to give its probability, in `working_residual`."""
        for i in range(n):
            working_residual[i] = f32(family == LOGISTIC)
        for c in range(n_responses):
            for i in range(n):
                working_residual[i] += odds[c, i]

    def sum_hazards(f: int) -> None:
        """Breslow's baseline hazard over the times at which each sample is at risk, in `working_residual`."""
        first, stop, changes, hazard = at_risk[0], at_risk[1], by_time[0], by_time[1]
        for time in range(len(hazard)):
            changes[time] = hazard[time] = 0
        for i in range(n):
            changes[stop[i]] += weights[f, i] * odds[0, i]
            hazard[stop[i]] += weights[f, i] * responses[0, i]
            if first[i]:
                changes[first[i]] -= weights[f, i] * odds[0, i]
        total = largest = 0.0
        for time in range(len(hazard) - 1, 0, -1):
            total += changes[time]
            largest = max(largest, total)
            hazard[time] /= max(total, 1e-15 * largest + 1e-30)
        for time in range(1, len(hazard)):
            hazard[time] += hazard[time - 1]
        for i in range(n):
            working_residual[i] = hazard[stop[i]] - hazard[first[i]]

    def linearise(f: int, k: int) -> None:
        """The weighted least-squares problem of iteratively reweighted least squares (IRLS)."""
        if family == COX:
            sum_hazards(f)
        else:
            sum_odds()
        for i in range(n):
            mean = odds[k, i] * working_residual[i] if family == COX else odds[k, i] / working_residual[i]
            mean = predictor[f, k, i] if family == LINEAR else mean
            error = responses[k, i] - mean
            # A sample far on the wrong side has next to no variance, and would ask for a step without end.
            least_variance = abs(error) * f32(0.25) + f32(1e-20)
            variance = mean if family == COX else mean * (f32(1) - mean)
            variance = f32(1) if family == LINEAR else max(variance, least_variance)
            working_residual[i] = error / variance
            irls_weight[i] = weights[f, i] * variance
            residual[f, k, i] = weights[f, i] * error

    def shuffle(k: int, state: int) -> None:
        """In a fixed order, features with a common factor converge very slowly."""
        for last in range(members[k, -1] - 1, 0, -1):
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF  # a linear congruential generator
            other = np.uint32((state * (last + 1)) >> 32)
            members[k, last], members[k, other] = members[k, other], members[k, last]

    def sweep(f: int, k: int, stay: float) -> np.float32:
        """Soft-threshold each coefficient of the working set in turn. Returns the largest error in a gradient."""
        error, kept = f32(0), np.uint32(0)
        for i in range(n):
            predictor[f, k, i] += working_residual[i]
        for position in range(members[k, -1]):
            j = members[k, position]
            slope = curvature = f32(0)
            for i in range(n):
                weighted = irls_weight[i] * columns[j, i]
                slope += weighted * working_residual[i]
                curvature += weighted * columns[j, i]
            old, threshold = coef[f, k, j], f32(penalty) * l1[f, j]
            members[k, kept] = j
            if old == 0 and abs(slope) <= threshold:
                kept = np.uint32(kept + ((stay == 0) | (abs(slope) >= f32(stay) * threshold)))
                continue
            kept = np.uint32(kept + 1)
            partial_gradient = slope + curvature * old
            curvature += l2[f, j] + f32(1e-20)
            new = np.copysign(max(abs(partial_gradient) - threshold, f32(0)), partial_gradient) / curvature
            error = max(error, curvature * abs(new - old))
            relaxed = old + f32(OVER_RELAXATION) * (new - old)
            new = relaxed if relaxed * new > 0 else new
            coef[f, k, j] = new
            for i in range(n):
                working_residual[i] -= (new - old) * columns[j, i]
        members[k, -1] = kept
        for i in range(n):
            predictor[f, k, i] -= working_residual[i]
        return error

    worst, error, last_swept = f32(0), f32(0), 0
    for f in range(len(pending)):
        if not pending[f]:
            continue
        for k in range(n_responses):
            choose_working_set(f, k)
        for turn in range(MAX_SWEEPS + 1):
            finished = turn == MAX_SWEEPS or (turn > 0 and error <= allowed)  # then only the residuals are renewed
            error = error if finished else f32(0)
            for k in range(n_responses):
                for c in range(0 if family == LINEAR else n_responses):
                    if turn + k == 0 or c == last_swept:
                        exponentiate(f, c)
                linearise(f, k)
                last_swept = k
                if not finished:
                    shuffle(k, turn + 1)
                    error = max(error, sweep(f, k, stay if turn else 0.0))
            if finished:
                break
        worst = max(worst, error)
    return float(worst)


@without_allocation
def _is_optimal(
    columns: Array,
    residual: Array,
    coef: Array,
    l1: Array,
    penalty: float,
    allowed: float,
    gradient: Array,
    pending: Array,
) -> bool:
    """Renew the pending fits' gradients. Those in which a zero coefficient breaks the KKT conditions stay pending."""
    last = len(columns) - 1
    for first in range(0, len(columns), 4):  # four columns at a time; for so few fits it takes a third of BLAS's time
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for f in range(len(pending)):
            for k in range(coef.shape[1] if pending[f] else 0):
                a = b = c = d = f32(0)
                for i in range(columns.shape[1]):
                    a += residual[f, k, i] * columns[first, i]
                    b += residual[f, k, i] * columns[second, i]
                    c += residual[f, k, i] * columns[third, i]
                    d += residual[f, k, i] * columns[fourth, i]
                gradient[f, k, first], gradient[f, k, second] = a, b
                gradient[f, k, third], gradient[f, k, fourth] = c, d
    optimal = True
    for f in range(len(pending)):
        violated = False
        for k in range(coef.shape[1] if pending[f] else 0):
            for j in range(len(columns)):
                limit = f32(penalty) * l1[f, j] + f32(2 * allowed)
                violated |= (coef[f, k, j] == 0) & (abs(gradient[f, k, j]) > limit)
        pending[f] = violated
        optimal &= not violated
    return optimal
