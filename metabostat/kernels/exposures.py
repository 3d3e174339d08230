"""Products and sums of each feature's model matrix, without building those matrices.

A row of such a matrix is the sample's covariates, and then its value of the feature times each modifier. Weights are
features × samples, or one row for all the features.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner, without_allocation

_BLOCK = 384
"""This many rows of a model matrix stay in the fastest cache."""


@without_allocation
def add_exposures(predictor: Array, features: Array, modifiers: Array, coefficients: Array) -> None:
    """Add each feature's own columns, times their coefficients, to its linear predictor."""
    for feature in range(len(features)):
        for column in range(len(modifiers)):
            coefficient = coefficients[feature, column]
            for sample in range(features.shape[1]):
                predictor[feature, sample] += coefficient * modifiers[column, sample] * features[feature, sample]


@without_allocation
def logistic_terms(odds: Array, y: Array, weights: Array, residuals: Array, variances: Array) -> None:
    """Fill in the weighted residuals and variances, and add 1 to the odds."""
    for feature in range(len(odds)):
        for sample in range(len(y)):
            odds[feature, sample] += 1
            complement = 1 / odds[feature, sample]
            residuals[feature, sample] = weights[sample] * (y[sample] - (1 - complement))
            variances[feature, sample] = weights[sample] * (1 - complement) * complement


@inner(fastmath=SIMD)
def _add_products(out: Array, weights: Array, values: Array, block: Array, count: int) -> None:
    """Add the weighted products of the values with the block's first rows, four rows to a pass."""
    for start in range(0, count, 4):
        first = second = third = fourth = 0.0
        for place in range(len(weights)):
            weighted = weights[place] * values[place]
            first += weighted * block[start, place]
            second += weighted * block[start + 1, place]
            third += weighted * block[start + 2, place]
            fourth += weighted * block[start + 3, place]
        for offset in range(min(4, count - start)):
            out[start + offset] += (first, second, third, fourth)[offset]


@compiled(fastmath=SIMD, error_model="numpy")
def add_cross_products(
    residuals: Array, weights: Array, covariates: Array, features: Array, modifiers: Array, sums: Array, gram: Array
) -> None:
    """Add Xᵀr to `sums` and XᵀWX to `gram`. Here the covariates are columns × samples."""
    n_shared, width = len(covariates), sums.shape[1]
    block, ones = np.zeros((width + 3, _BLOCK)), np.ones(_BLOCK)
    for start in range(0, features.shape[1], _BLOCK):
        size = min(_BLOCK, features.shape[1] - start)
        for column in range(n_shared):
            source = covariates[column, start : start + size]
            for row in range(size):
                block[column, row] = source[row]
        for feature in range(len(features)):
            values = features[feature, start : start + size]
            own_weights = weights[feature % len(weights), start : start + size]
            own_residuals = residuals[feature % len(residuals), start : start + size]
            for column in range(n_shared, width):
                source = modifiers[column - n_shared, start : start + size]
                for row in range(size):
                    block[column, row] = source[row] * values[row]
            _add_products(sums[feature], own_residuals, ones, block, width)
            for column in range(n_shared if feature >= len(weights) else 0, width):
                _add_products(gram[feature, column], own_weights, block[column], block, column + 1)
    for feature in range(len(features)):
        for column in range(width):
            for other in range(column + 1):
                own = feature % len(weights) if column < n_shared else feature
                gram[feature, column, other] = gram[feature, other, column] = gram[own, column, other]


@inner(fastmath=SIMD, inline="always")
def _add_row(
    sums: Array, place: int, weight: float, sample: int, covariates: Array, value: float, modifiers: Array
) -> None:
    """Add the weight, and then the weighted row, to one row of `sums`."""
    width = covariates.shape[1]
    sums[place, 0] += weight
    for column in range(width):
        sums[place, 1 + column] += weight * covariates[sample, column]
    for column in range(len(modifiers)):
        sums[place, 1 + width + column] += weight * value * modifiers[column, sample]


@compiled(fastmath=SIMD, error_model="numpy")
def sums_by_level(
    weights: Array, covariates: Array, features: Array, modifiers: Array, levels: Array, sums: Array
) -> None:
    """Add to `sums`, which is features × levels × (1 + columns), the weights and the weighted rows of each level."""
    for feature in range(len(features)):
        own, values, out = weights[feature % len(weights)], features[feature], sums[feature]
        for sample in range(len(levels)):
            _add_row(out, levels[sample], own[sample], sample, covariates, values[sample], modifiers)


@compiled(fastmath=SIMD, error_model="numpy")
def risk_set_means(
    risks: Array,
    covariates: Array,
    features: Array,
    modifiers: Array,
    first: Array,
    stop: Array,
    events: Array,
    tie_first: Array,
    totals: Array,
    means: Array,
) -> None:
    """Fill in each event's total risk and mean row. The kth of d tied events has lost k/d of each of them (Efron).

    A sample is at risk for the events from `first` up to `stop`. `events` holds their samples, and `tie_first` the
    first event at the same time.
    """
    size = 1 + means.shape[2]
    changes, at_risk, tied = np.empty((len(events) + 1, size)), np.empty(size), np.empty((1, size))
    for feature in range(len(features)):
        own, values = risks[feature % len(risks)], features[feature]
        changes[:] = 0
        for sample in range(len(own)):
            if first[sample] < stop[sample]:
                _add_row(changes, stop[sample], own[sample], sample, covariates, values[sample], modifiers)
                if first[sample] > 0:
                    _add_row(changes, first[sample], -own[sample], sample, covariates, values[sample], modifiers)

        at_risk[:] = 0
        end = len(events)
        while end > 0:
            start = tie_first[end - 1]
            for column in range(size):
                at_risk[column] += changes[end, column]
                tied[0, column] = 0
            for sample in events[start : end if end - start > 1 else start]:
                _add_row(tied, 0, own[sample], sample, covariates, values[sample], modifiers)
            for event in range(start, end):
                lost = (event - start) / (end - start)
                total = totals[feature % len(risks), event] = at_risk[0] - lost * tied[0, 0]
                for column in range(1, size):
                    means[feature, event, column - 1] = (at_risk[column] - lost * tied[0, column]) / total
            end = start
