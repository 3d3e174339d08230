"""The REML criterion of one feature, for subjects within clusters.

In units of the residual variance, the covariance is I + γ₁ Z₁Z₁ᵀ + γ₂ Z₂Z₂ᵀ. Its inverse splits any
cross-product into parts within subjects, between the subjects of a cluster, and between clusters. Nothing is
subtracted, so large variance ratios lose no digits, and only the first part reads every row.

A point holds log(1 + γ₁ × size₁) and log(1 + γ₂ × size₂). The criterion is nearly quadratic in these.
"""

from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, inner
from metabostat.kernels.least_squares import factorise

SUBJECT, CLUSTER = 0, 1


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
