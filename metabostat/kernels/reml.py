"""Each feature's REML fit for subjects within clusters, with the slopes for Satterthwaite's degrees of freedom.

In units of the residual variance, the covariance is I + γ₁ Z₁Z₁ᵀ + γ₂ Z₂Z₂ᵀ. Its inverse splits any
cross-product into parts within subjects, between the subjects of a cluster, and between clusters. Nothing is
subtracted, so large variance ratios lose no digits, and only the first part reads every row.

A point holds log(1 + γ₁ × size₁) and log(1 + γ₂ × size₂). The criterion is nearly quadratic in these.
"""

from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner
from metabostat.kernels.least_squares import factorise, inverse_form, solve

SUBJECT, CLUSTER = 0, 1
HIGHEST = 30.0
"""The bound of each parameter, whose other bound is 0."""
_N_PARAMETERS = 2
_DELTA = 1e-3
"""The step of central differences, which are then good to about 1e-6."""
_FLAT = 1e-5
_MOST_STEPS, _LONGEST_STEP, _LAST_STEP = 100, 2.0, 2e-4


class Work(NamedTuple):
    """One feature's observed rows, sorted by cluster and subject, and room to work on them."""

    data: Array  # the model's columns and then the values × rows
    subject_starts: Array
    cluster_starts: Array  # counted in subjects
    counts: Array  # subjects and clusters
    sizes: Array  # rows in the largest subject and cluster
    information: Array  # the rows of each subject
    means: Array  # columns × subjects
    within: Array
    roots: Array  # of each subject's weight
    scaled: Array  # columns × up to twice the rows
    factor: Array


@inner(fastmath=SIMD)
def _cross_products(columns: Array, length: int, out: Array) -> None:
    for i in range(len(out)):
        for j in range(i + 1):
            total = 0.0
            for row in range(length):
                total += columns[i, row] * columns[j, row]
            out[i, j] = total


@inner(fastmath=SIMD)
def split_subjects(work: Work) -> None:
    """Split the rows into each subject's mean and the deviations from it, which no variance ratio affects."""
    data, starts, n_subjects = work.data, work.subject_starts, work.counts[0]
    for subject in range(n_subjects):
        work.information[subject] = starts[subject + 1] - starts[subject]
    for column in range(len(data)):
        for subject in range(n_subjects):
            total = 0.0
            for row in range(starts[subject], starts[subject + 1]):
                total += data[column, row]
            work.means[column, subject] = total / work.information[subject]
            for row in range(starts[subject], starts[subject + 1]):
                work.scaled[column, row] = data[column, row] - work.means[column, subject]
    _cross_products(work.scaled, starts[n_subjects], work.within)


@inner(fastmath=SIMD)
def _split_clusters(work: Work, ratio: float) -> float:
    """Turn the scaled subject means into deviations from their cluster's, followed by the clusters' own means."""
    n_subjects, starts, scaled, roots = work.counts[0], work.cluster_starts, work.scaled, work.roots
    log_determinant = 0.0
    for cluster in range(work.counts[1]):
        weight = 0.0
        for subject in range(starts[cluster], starts[cluster + 1]):
            weight += roots[subject] ** 2
        log_determinant += np.log1p(ratio * weight)
        root = np.sqrt(weight / (1 + ratio * weight))
        for column in range(len(scaled)):
            mean = 0.0
            for subject in range(starts[cluster], starts[cluster + 1]):
                mean += roots[subject] * scaled[column, subject] / weight
            for subject in range(starts[cluster], starts[cluster + 1]):
                scaled[column, subject] -= roots[subject] * mean
            scaled[column, n_subjects + cluster] = root * mean
    return log_determinant


@inner(fastmath=SIMD)
def evaluate(work: Work, point: Array) -> tuple[float, float]:
    """log |V| + log |XᵀV⁻¹X| and the residual sum of squares. Leaves the factor of [X y]ᵀV⁻¹[X y] in `work`."""
    scaled, means, factor, within, roots = work.scaled, work.means, work.factor, work.within, work.roots
    ratio, length = np.expm1(point[SUBJECT]) / work.sizes[SUBJECT], work.counts[0]
    log_determinant, product = 0.0, 1.0
    for subject in range(length):
        inflation = 1 + ratio * work.information[subject]
        roots[subject] = np.sqrt(work.information[subject] / inflation)
        product *= inflation
        if subject % 16 == 15:  # a logarithm costs as much as many products, which must not overflow
            log_determinant, product = log_determinant + np.log(product), 1.0
    log_determinant += np.log(product)
    for column in range(len(scaled)):
        for subject in range(length):
            scaled[column, subject] = roots[subject] * means[column, subject]
    if point[CLUSTER] != 0:
        log_determinant += _split_clusters(work, np.expm1(point[CLUSTER]) / work.sizes[CLUSTER])
        length += work.counts[1]
    _cross_products(scaled, length, factor)
    for i in range(len(factor)):
        for j in range(i + 1):
            factor[i, j] += within[i, j]
    factorise(factor, 0.0)
    for i in range(len(factor) - 1):
        if factor[i, i] < np.inf:
            log_determinant += 2 * np.log(factor[i, i])
    return log_determinant, factor[-1, -1] ** 2


@inner()
def _load(work: Work, basis: Array, aliased: Array, values: Array, layout: Array) -> int:
    """Copy one feature's observed rows into `work`, and return its residual degrees of freedom."""
    data, width = work.data, len(aliased)
    n_rows, n_subjects, n_clusters, last = 0, 0, 0, -1
    for sample in range(len(values)):
        if np.isnan(values[sample]):
            continue
        if last < 0 or layout[sample, 0] != layout[last, 0]:
            work.cluster_starts[n_clusters] = n_subjects
            n_clusters += 1
        if last < 0 or layout[sample, 1] != layout[last, 1]:
            work.subject_starts[n_subjects] = n_rows
            n_subjects += 1
        for column in range(width):
            data[column, n_rows] = 0.0 if aliased[column] else basis[sample, column]
        data[width, n_rows] = values[sample]
        n_rows, last = n_rows + 1, sample
    work.subject_starts[n_subjects], work.cluster_starts[n_clusters] = n_rows, n_subjects
    work.counts[0], work.counts[1] = n_subjects, n_clusters
    split_subjects(work)
    return n_rows - width + aliased.sum()


@inner()
def _deviance(work: Work, df: int, point: Array) -> float:
    log_determinant, squares = evaluate(work, point)
    return log_determinant + df * np.log(squares)


@inner()
def _differentiate(work: Work, df: int, point: Array, here: float, used: Array, gradient: Array, factor: Array) -> None:
    """The gradient and the factor of a positive Hessian. A parameter held at a bound gets an infinite diagonal."""
    for i in range(_N_PARAMETERS):
        gradient[i], factor[i, 0], factor[i, 1] = 0.0, 0.0, 0.0
        factor[i, i] = np.inf
        if not used[i]:
            continue
        centre = point[i]
        point[i] = centre + _DELTA
        above = _deviance(work, df, point)
        point[i] = centre - _DELTA
        below = _deviance(work, df, point)
        slope = (above - below) / (2 * _DELTA)
        if (centre <= 0.0 and slope > _FLAT) or (centre >= HIGHEST and slope < -_FLAT):
            point[i] = centre
            continue
        pivot = (above + below - 2 * here) / _DELTA**2
        for j in range(i):
            if factor[j, j] == np.inf:
                continue
            other, mixed = point[j], 0.0
            for sign_i in (-1.0, 1.0):
                for sign_j in (-1.0, 1.0):
                    point[i], point[j] = centre + sign_i * _DELTA, other + sign_j * _DELTA
                    mixed += sign_i * sign_j * _deviance(work, df, point) / (2 * _DELTA) ** 2
            point[j] = other
            for k in range(j):
                mixed -= factor[i, k] * factor[j, k]
            factor[i, j] = mixed / factor[j, j]
            pivot -= factor[i, j] ** 2
        point[i], gradient[i], factor[i, i] = centre, slope, np.sqrt(max(abs(pivot), _FLAT))


@compiled(error_model="numpy")
def _minimise(work: Work, df: int, used: Array, point: Array, factor: Array) -> bool:
    """Newton's method within the bounds. Leaves the optimum in `point`, and its Hessian's factor in `factor`."""
    gradient, step, trial = np.zeros(_N_PARAMETERS), np.zeros(_N_PARAMETERS), np.zeros(_N_PARAMETERS)
    for i in range(_N_PARAMETERS):
        point[i] = 1.0 if used[i] else 0.0
    here, moved = _deviance(work, df, point), np.inf
    for _ in range(_MOST_STEPS):
        _differentiate(work, df, point, here, used, gradient, factor)
        if moved < _LAST_STEP:
            return True
        solve(factor, _N_PARAMETERS, gradient, step)
        longest = max(abs(step[0]), abs(step[1]))
        if not np.isfinite(longest):
            return False
        share = min(1.0, _LONGEST_STEP / longest)
        while True:
            for i in range(_N_PARAMETERS):
                trial[i] = min(max(point[i] - share * step[i], 0.0), HIGHEST)
            there, moved = _deviance(work, df, trial), share * longest
            if there <= here or moved < _LAST_STEP:
                break
            share /= 2
        here = there
        for i in range(_N_PARAMETERS):
            point[i] = trial[i]
    return False


@compiled(error_model="numpy")
def _covariance_slopes(work: Work, df: int, point: Array, factor: Array, used: Array, rows: Array, out: Array) -> None:
    """The derivatives of the covariance along directions in which the parameters' errors are uncorrelated.

    As in lmerTest, a variance that is estimated as zero is taken for known.
    """
    count, scratch = len(rows), np.zeros(rows.shape)
    above, below = np.zeros((count, count)), np.zeros((count, count))
    for i in range(_N_PARAMETERS):
        if not used[i] or factor[i, i] == np.inf:
            continue
        centre = point[i]
        point[i] = centre + _DELTA
        squares_above = evaluate(work, point)[1]
        inverse_form(work.factor, rows, scratch, above)
        point[i] = centre - _DELTA
        squares_below = evaluate(work, point)[1]
        inverse_form(work.factor, rows, scratch, below)
        point[i] = centre
        for a in range(count):
            for b in range(count):
                change = (squares_above * above[a, b] - squares_below * below[a, b]) / (2 * _DELTA * df)
                for j in range(i):
                    change -= factor[i, j] * out[j, a, b]
                out[i, a, b] = change / factor[i, i]


@compiled(error_model="numpy")
def fit_features_by_reml(
    work: Work, basis: Array, aliased: Array, values: Array, layout: Array, used: Array, rows: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """Fit each row of `values` (features × samples).

    Args:
        work: Room for a feature without gaps.
        basis: Samples × the model's columns.
        aliased: Features × columns to leave out.
        values: With gaps as NaN.
        layout: Samples × (cluster, subject), sorted.
        used: Which of the two parameters the model has.
        rows: Combinations of the columns, whose covariance is wanted.

    Returns:
        For each feature, its coefficients, that covariance unscaled, its slopes, the residual variance
        (NaN if the search failed) and the optimum.
    """
    n_features, width, count = len(values), basis.shape[1], len(rows)
    coefficients, points = np.zeros((n_features, width)), np.zeros((n_features, _N_PARAMETERS))
    unscaled, slopes = np.zeros((n_features, count, count)), np.zeros((n_features, _N_PARAMETERS, count, count))
    variance, hessian_factor, scratch = np.zeros(n_features), np.eye(_N_PARAMETERS), np.zeros(rows.shape)
    for feature in range(n_features):
        df, point = _load(work, basis, aliased[feature], values[feature], layout), points[feature]
        if df < 1 or not _minimise(work, df, used, point, hessian_factor):
            variance[feature] = np.nan
            continue
        _covariance_slopes(work, df, point, hessian_factor, used, rows, slopes[feature])
        variance[feature] = evaluate(work, point)[1] / df
        inverse_form(work.factor, rows, scratch, unscaled[feature])
        for i in range(width - 1, -1, -1):
            total = work.factor[width, i]
            for j in range(i + 1, width):
                total -= work.factor[j, i] * coefficients[feature, j]
            coefficients[feature, i] = total / work.factor[i, i]
    return coefficients, unscaled, slopes, variance, points
