"""Normal regression with values below a limit (Tobit), for many features that share a model matrix.

With orthonormal columns and Olsen's (1978) parameters, the log-likelihood is concave and its curvature is the identity
less one small term for each gap. Newton's steps are therefore solved by conjugate gradients, at a cost that grows with
the gaps times the columns.
"""

import math

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled

_MOST_STEPS, _CONVERGED, _SOLVED = 40, 1e-13, 1e-20
_FAR_BELOW = -25.0


@compiled(error_model="numpy")
def _hazard(z: float) -> float:
    """φ(z) / Φ(z)."""
    if z < _FAR_BELOW:
        return -z - 1 / z
    return math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))


@compiled(error_model="numpy")
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled(error_model="numpy")
def _solve(rows: Array, lost: Array, corner: float, target: Array, out: Array, work: Array) -> None:
    """out = curvature⁻¹ × target, where curvature = I − Σ lost × row × rowᵀ, with `corner` added to its last cell."""
    left, direction, product = work[0], work[1], work[2]
    width = len(target)
    for k in range(width):
        out[k], left[k], direction[k] = 0.0, target[k], target[k]
    size = _dot(left, left)
    enough = _SOLVED * size
    for _ in range(2 * min(width, len(rows) + 2)):
        for k in range(width):
            product[k] = direction[k]
        product[width - 1] += corner * direction[width - 1]
        for gap in range(len(rows)):
            weight = lost[gap] * _dot(rows[gap], direction)
            for k in range(width):
                product[k] -= weight * rows[gap, k]
        curvature = _dot(direction, product)
        if not (size > enough and curvature > 0):
            return
        for k in range(width):
            out[k] += size / curvature * direction[k]
            left[k] -= size / curvature * product[k]
        previous, size = size, _dot(left, left)
        for k in range(width):
            direction[k] = left[k] + size / previous * direction[k]


@compiled(error_model="numpy")
def fit_censored(basis: Array, residuals: Array, gaps: Array) -> tuple[Array, Array, Array, Array]:
    """Maximum likelihood for each feature, as a correction of least squares with each gap at its limit.

    Args:
        basis: Samples × orthonormal columns.
        residuals: Features × samples, from that least-squares fit, scaled to unit length. The results share this unit.
        gaps: Features × samples: which values lie below their limit.

    Returns:
        For each feature the change in the last column's coefficient, that coefficient's variance, the residual SD,
        and, for each sample, how far below its limit a gap is expected to lie.
    """
    n_features, n_samples = gaps.shape
    last = basis.shape[1]
    change, variance, spread = np.zeros(n_features), np.zeros(n_features), np.zeros(n_features)
    depths = np.zeros((n_features, n_samples))
    rows, lost, places = np.zeros((n_samples, last + 1)), np.zeros(n_samples), np.zeros(n_samples, np.int64)
    point, slope, step, work = np.zeros(last + 1), np.zeros(last + 1), np.zeros(last + 1), np.zeros((3, last + 1))
    for feature in range(n_features):
        count = 0
        for sample in range(n_samples):
            if gaps[feature, sample]:
                for k in range(last):
                    rows[count, k] = basis[sample, k]
                rows[count, last], places[count] = residuals[feature, sample], sample
                count += 1
        n_seen = n_samples - count
        for k in range(last):
            point[k] = 0.0
        point[last] = math.sqrt(n_seen)  # one over the SD; the rest are the changes in the coefficients over minus it
        for _ in range(_MOST_STEPS):
            for k in range(last + 1):
                slope[k] = -point[k]
            slope[last] += n_seen / point[last]
            for gap in range(count):
                z = _dot(rows[gap], point)
                hazard = _hazard(z)
                lost[gap], depths[feature, places[gap]] = 1 - hazard * (z + hazard), (z + hazard) / point[last]
                for k in range(last + 1):
                    slope[k] += (z + hazard) * rows[gap, k]
            _solve(rows[:count], lost, n_seen / point[last] ** 2, slope, step, work)
            if not _dot(slope, step) > _CONVERGED:
                break
            share = 1 / max(1.0, -2 * step[last] / point[last])  # keeps the SD positive
            for k in range(last + 1):
                point[k] += share * step[k]
        spread[feature], change[feature] = 1 / point[last], -point[last - 1] / point[last]
        for k in range(last - 1):
            slope[k] = 0.0
        slope[last - 1], slope[last] = spread[feature], change[feature] * spread[feature]
        _solve(rows[:count], lost, n_seen / point[last] ** 2, slope, step, work)
        variance[feature] = _dot(slope, step)
    return change, variance, spread, depths
