"""The denominator of the conditional logistic likelihood, by the recursion of Gail et al. (1981, Biometrika 68:703).

A subset of k among the first i samples either leaves out the ith, or adds it to a subset of k − 1. So its sum of rows
is a mixture of two distributions, whose means and covariances are carried along and cannot overflow.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled


@compiled(fastmath=SIMD, error_model="numpy")
def subset_moments(
    predictor: Array,
    rows: Array,
    bounds: Array,
    n_cases: Array,
    log_denominators: Array,
    expected: Array,
    covariance: Array,
) -> None:
    """Over all subsets of each set that are as large as its cases, weighted by the product of their odds.

    Args:
        predictor: Features (or 1) × samples: the log odds.
        rows: Features × samples × columns.
        bounds: Where each set starts, and where the last ends.
        n_cases: In each set.
        log_denominators: Features. The log of each set's total weight is added.
        expected: Features × sets × columns. It gets the mean of a subset's sum of rows.
        covariance: Features × columns × columns. That of each set's sum is added.
    """
    width, most = rows.shape[2], n_cases.max() + 1
    logs, means, covariances = np.zeros(most), np.zeros((most, width)), np.zeros((most, width, width))
    difference = np.empty(width)
    for feature in range(len(rows)):
        log_odds = predictor[feature % len(predictor)]
        for matched in range(len(n_cases)):
            start, stop, size = bounds[matched], bounds[matched + 1], n_cases[matched]
            for sample in range(start, stop):
                n_seen, n_left = sample - start + 1, stop - sample - 1
                for k in range(min(n_seen, size), max(size - n_left, 1) - 1, -1):
                    with_it, share = logs[k - 1] + log_odds[sample], 1.0
                    if k == n_seen:
                        logs[k], means[k], covariances[k] = with_it, 0.0, 0.0
                    else:
                        logs[k] = np.logaddexp(logs[k], with_it)
                        share = np.exp(with_it - logs[k])
                    for i in range(width):
                        difference[i] = means[k - 1, i] + rows[feature, sample, i] - means[k, i]
                        means[k, i] += share * difference[i]
                    for i in range(width):
                        for j in range(width):
                            without = covariances[k, i, j] + share * difference[i] * difference[j]
                            covariances[k, i, j] = (1 - share) * without + share * covariances[k - 1, i, j]
            log_denominators[feature] += logs[size]
            for i in range(width):
                expected[feature, matched, i] = means[size, i]
                for j in range(width):
                    covariance[feature, i, j] += covariances[size, i, j]
