"""The REML criterion of one feature, for subjects within clusters and AR(1) residuals within subjects.

In units of the residual variance, the covariance is R(ρ) + γ₁ Z₁Z₁ᵀ + γ₂ Z₂Z₂ᵀ. Its inverse splits any
cross-product into parts within subjects, between the subjects of a cluster, and between clusters. Nothing is
subtracted, so large variance ratios lose no digits, and only the first part reads every row.

A point holds log(1 + γ₁ × size₁), log(1 + γ₂ × size₂) and atanh(ρ). The criterion is nearly quadratic in these.
"""

from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, inner
from metabostat.kernels.least_squares import factorise

SUBJECT, CLUSTER, SERIAL = 0, 1, 2


class Work(NamedTuple):
    """One feature's observed rows, sorted by cluster, subject and visit, and room to work on them."""

    data: Array  # the model's columns and then the values × rows
    lags: Array  # visits since the subject's previous row; 0 in its first
    subject_starts: Array
    cluster_starts: Array  # counted in subjects
    counts: Array  # subjects and clusters
    sizes: Array  # rows in the largest subject and cluster
    serial: Array  # the ρ that `within` and `means` are for, and log |R| there
    information: Array  # per subject: 1ᵀR⁻¹1
    means: Array  # columns × subjects
    within: Array
    weights: Array  # 3 × rows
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
def _reduce_subjects(work: Work, rho: float) -> None:
    """Whiten each subject's series, and split it into its weighted mean and the rest."""
    data, scaled, starts, means, information = work.data, work.scaled, work.subject_starts, work.means, work.information
    own, previous, ones = work.weights[0], work.weights[1], work.weights[2]
    n_subjects, log_determinant = work.counts[0], 0.0
    for subject in range(n_subjects):
        information[subject] = 0.0
        for row in range(starts[subject], starts[subject + 1]):
            own[row], previous[row] = 1.0, 0.0
            if work.lags[row] > 0 and rho != 0:
                carried = rho ** work.lags[row]
                own[row] = 1 / np.sqrt(1 - carried**2)
                previous[row] = carried * own[row]
                log_determinant -= 2 * np.log(own[row])
            ones[row] = own[row] - previous[row]
            information[subject] += ones[row] ** 2
    for column in range(len(data)):
        for subject in range(n_subjects):
            total, last = 0.0, 0.0
            for row in range(starts[subject], starts[subject + 1]):
                scaled[column, row] = own[row] * data[column, row] - previous[row] * last
                last = data[column, row]
                total += ones[row] * scaled[column, row]
            mean = total / information[subject]
            means[column, subject] = mean
            for row in range(starts[subject], starts[subject + 1]):
                scaled[column, row] -= ones[row] * mean
    _cross_products(scaled, starts[n_subjects], work.within)
    work.serial[0], work.serial[1] = rho, log_determinant


@inner(fastmath=SIMD)
def _split_clusters(work: Work, ratio: float) -> float:
    """Turn the scaled subject means into deviations from their cluster's, followed by the clusters' own means."""
    n_subjects, starts, scaled, roots = work.counts[0], work.cluster_starts, work.scaled, work.weights[0]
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
    rho = np.tanh(point[SERIAL])
    if rho != work.serial[0]:
        _reduce_subjects(work, rho)
    scaled, means, factor, within, roots = work.scaled, work.means, work.factor, work.within, work.weights[0]
    ratio, length = np.expm1(point[SUBJECT]) / work.sizes[SUBJECT], work.counts[0]
    log_determinant, product = work.serial[1], 1.0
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
