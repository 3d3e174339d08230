"""Products and sums of each feature's model matrix, without building those matrices.

A row of such a matrix is the sample's covariates, and then its standardised value of the feature times each modifier.
Weights are features × samples, or one row for all the features.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled, inner, without_allocation
from metabostat.kernels.exposure_columns import Columns, Exposures, load_exposures
from metabostat.kernels.lanes import WIDTH, Lanes, allocate, get, put, zero
from metabostat.kernels.logistic import logistic_terms

Workspace = tuple[Array, Array, Array]
_BLOCK = 264
"""This many rows of a model matrix stay in the fastest cache."""
_RIDGE = 1e-15


@without_allocation
def add_exposures(predictor: Array, exposures: Exposures, coefficients: Array) -> None:
    """Add each feature's own columns, times their coefficients, to its linear predictor."""
    features, scalings, modifiers = exposures
    for feature in range(len(features)):
        values, centre, own = features[feature], scalings[feature, 0], predictor[feature]
        for column in range(len(modifiers)):
            coefficient = coefficients[feature, column] * scalings[feature, 1]
            for sample in range(len(values)):
                own[sample] += coefficient * modifiers[column, sample] * (values[sample] - centre)


@without_allocation
def fill_moments(features: Array, means: Array, sds: Array) -> None:
    """The mean and the SD of each row; NaN if it has gaps."""
    for feature in range(len(features)):
        values, total, squares = features[feature], 0.0, 0.0
        for sample in range(len(values)):
            total += values[sample]
        mean = total / len(values)
        for sample in range(len(values)):
            squares += (values[sample] - mean) ** 2
        means[feature], sds[feature] = mean, np.sqrt(squares / (len(values) - 1))


@inner(fastmath=SIMD, inline="always")
def _add(sums: Array, row: int, column: int, amount: Lanes) -> None:
    put(sums, (row, column), get(sums, (row, column)) + amount)


@inner(fastmath=SIMD)
def _add_tile(sums: Array, block: Array, weights: int, row: int, column: int) -> None:
    """Add the weighted products of two rows of the block with two. More sums would not fit in AVX2's registers."""
    a0 = a1 = b0 = b1 = zero()
    for place in range(block.shape[1]):
        weight = get(block, (weights, place))
        a, b = weight * get(block, (row, place)), weight * get(block, (row + 1, place))
        x0, x1 = get(block, (column, place)), get(block, (column + 1, place))
        a0, a1, b0, b1 = a0 + a * x0, a1 + a * x1, b0 + b * x0, b1 + b * x1
    for offset, (first, second) in enumerate(((a0, b0), (a1, b1))):
        _add(sums, row, column + offset, first)
        _add(sums, row + 1, column + offset, second)


@inner(fastmath=SIMD)
def _add_strip(sums: Array, block: Array, row: int, column: int) -> None:
    """Add the plain products of one row of the block with four."""
    a0 = a1 = a2 = a3 = zero()
    for place in range(block.shape[1]):
        a = get(block, (row, place))
        a0, a1 = a0 + a * get(block, (column, place)), a1 + a * get(block, (column + 1, place))
        a2, a3 = a2 + a * get(block, (column + 2, place)), a3 + a * get(block, (column + 3, place))
    for offset, total in enumerate((a0, a1, a2, a3)):
        put(sums, column + offset, get(sums, column + offset) + total)


@inner(inline="always")
def _copy(source: Array, target: Array) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@inner(inline="always")
def _fill(target: Array, value: float) -> None:
    for place in range(len(target)):
        target[place] = value


@inner(fastmath=SIMD, inline="always")
def _total(sums: Array, row: int, column: int) -> float:
    total = 0.0
    for lane in range(WIDTH):
        total += sums[row, column, lane]
    return total


# The cross-products are summed over blocks of samples, which lanes hold. The rows of a block are the model's columns,
# and then these. The first holds the linear predictor, and later a weighted column.
_WORK, _RESIDUALS, _WEIGHTS = range(3)


def workspace(width: int, n_samples: int) -> Workspace:
    """A block, in lanes and as plain rows; and the products of its rows for each of a group of features."""
    block = allocate(width + 3, min(_BLOCK, n_samples + WIDTH - 1) // WIDTH)
    products = allocate(WIDTH * (width + 3), width + 3).reshape(WIDTH, width + 3, width + 3, WIDTH)
    return block, block.reshape(len(block), -1), products


@without_allocation
def fill_cross_products(
    residuals: Array, weights: Array, columns: Columns, work: Workspace, sums: Array, gram: Array
) -> None:
    """Fill `sums` with Xᵀr and `gram` with XᵀWX. What is the same for all the features is summed only for the first."""
    (block, rows, products), (n_features, n_samples), width = work, columns[1][0].shape, sums.shape[1]
    shared = len(residuals) == 1, len(weights) == 1
    for first in range(0, n_features, WIDTH):
        group = range(first, min(first + WIDTH, n_features))
        _clear(products, len(group))
        for start in range(0, n_samples, _BLOCK):
            stop = _load_covariates(rows, columns, start)
            for feature in group:
                load_exposures(rows, columns, feature, start, stop)
                if feature == first or not shared[0]:
                    _copy(residuals[feature % len(residuals), start:stop], rows[width + _RESIDUALS])
                if feature == first or not shared[1]:
                    _copy(weights[feature % len(weights), start:stop], rows[width + _WEIGHTS])
                _add_products(products[feature - first], block, _known(columns, shared, feature))
        for feature in group:
            _store(products[feature - first], _known(columns, shared, feature), feature, sums, gram)


@without_allocation
def fill_logistic_derivatives(
    coefficients: Array,
    outcome: tuple[Array, Array],
    columns: Columns,
    work: Workspace,
    found: tuple[Array, Array, Array],
) -> None:
    """The same for logistic models, whose residuals and variances never leave the block.

    `outcome` holds y and the weights. `found` gets the log-likelihoods, the scores and the informations.
    """
    (block, rows, products), (n_features, n_samples), width = work, columns[1][0].shape, coefficients.shape[1]
    predictor, residuals, variances = rows[width + _WORK], rows[width + _RESIDUALS], rows[width + _WEIGHTS]
    (y, weights), (logliks, scores, informations) = outcome, found
    _fill(logliks, 0.0)
    for first in range(0, n_features, WIDTH):
        group = range(first, min(first + WIDTH, n_features))
        _clear(products, len(group))
        for start in range(0, n_samples, _BLOCK):
            stop = _load_covariates(rows, columns, start)
            for feature in group:
                load_exposures(rows, columns, feature, start, stop)
                _put_predictor(block, coefficients[feature])
                logliks[feature] += logistic_terms(predictor, y[start:stop], weights[start:stop], residuals, variances)
                _add_products(products[feature - first], block, (0, 0))
        for feature in group:
            _store(products[feature - first], (0, 0), feature, scores, informations)


@inner()
def _clear(products: Array, count: int) -> None:
    for feature in range(count):
        for row in range(products.shape[1]):
            for column in range(products.shape[2]):
                put(products, (feature, row, column), 0.0)


@inner()
def _load_covariates(rows: Array, columns: Columns, start: int) -> int:
    """Those of the samples from `start` on. It returns where they stop."""
    covariates = columns[0]
    stop = min(start + _BLOCK, covariates.shape[1])
    if start == 0 or stop == covariates.shape[1]:
        for row in range(len(rows)):
            _fill(rows[row], 0.0)
    for column in range(len(covariates)):
        _copy(covariates[column, start:stop], rows[column])
    return stop


@inner(fastmath=SIMD)
def _put_predictor(block: Array, coefficients: Array) -> None:
    for place in range(block.shape[1]):
        total = zero()
        for column in range(len(coefficients)):
            total = total + coefficients[column] * get(block, (column, place))
        put(block, (len(coefficients) + _WORK, place), total)


@inner(inline="always")
def _known(columns: Columns, shared: tuple[bool, bool], feature: int) -> tuple[int, int]:
    """How many entries of Xᵀr, and how many rows of XᵀWX, are the first feature's too."""
    n_covariates = len(columns[0]) if feature else 0
    return n_covariates * shared[0], n_covariates * shared[1]


@inner(fastmath=SIMD)
def _add_products(products: Array, block: Array, known: tuple[int, int]) -> None:
    width = len(block) - 3
    for column in range(known[0], width, 4):
        _add_strip(products[width + _RESIDUALS], block, width + _RESIDUALS, column)
    for row in range(known[1], width - 1, 2):
        for column in range(0, row + 2, 2):
            _add_tile(products, block, width + _WEIGHTS, row, column)
    if (width - known[1]) % 2:
        for place in range(block.shape[1]):
            put(block, (width + _WORK, place), get(block, (width + _WEIGHTS, place)) * get(block, (width - 1, place)))
        for column in range(0, width, 4):
            _add_strip(products[width - 1], block, width + _WORK, column)


@inner(fastmath=SIMD)
def _store(products: Array, known: tuple[int, int], feature: int, sums: Array, gram: Array) -> None:
    width = sums.shape[1]
    for row in range(width):
        sums[feature, row] = sums[0, row] if row < known[0] else _total(products, width + _RESIDUALS, row)
        for column in range(row + 1):
            total = gram[0, row, column] if row < known[1] else _total(products, row, column)
            gram[feature, row, column] = gram[feature, column, row] = total


# The sums below take eight features at a time, one in each lane. The last feature fills the lanes that are left over.


@inner(fastmath=SIMD)
def _fill_lanes(own: Array, weights: Array, exposures: Exposures, start: int) -> None:
    """Make `own` samples × (weight, value), for the features from `start` on."""
    features, scalings, _ = exposures
    for lane in range(WIDTH):
        feature = min(start + lane, len(features) - 1)
        own_weights, values = weights[feature % len(weights)], features[feature]
        centre, scale = scalings[feature, 0], scalings[feature, 1]
        for sample in range(len(values)):
            own[sample, 0, lane], own[sample, 1, lane] = own_weights[sample], (values[sample] - centre) * scale


@inner(fastmath=SIMD, inline="always")
def _add_row(
    sums: Array, place: int, sign: float, sample: int, own: Array, covariates: Array, modifiers: Array
) -> None:
    """Add a sample's weight, and then its weighted row, to one row of `sums`."""
    weight, width = sign * get(own, (sample, 0)), covariates.shape[1]
    _add(sums, place, 0, weight)
    for column in range(width):
        _add(sums, place, 1 + column, weight * covariates[sample, column])
    for column in range(len(modifiers)):
        _add(sums, place, 1 + width + column, weight * get(own, (sample, 1)) * modifiers[column, sample])


@inner()
def _copy_lanes(lanes: Array, out: Array, start: int) -> None:
    """From rows × columns × lanes to features × rows × columns."""
    for lane in range(min(WIDTH, len(out) - start)):
        for row in range(out.shape[1]):
            for column in range(out.shape[2]):
                out[start + lane, row, column] = lanes[row, column, lane]


@compiled(error_model="numpy")
def invert(matrices: Array) -> Array:
    """Of each positive definite matrix, by Gauss-Jordan elimination. A trace of ridge keeps a singular one finite."""
    width, inverses = matrices.shape[1], np.empty(matrices.shape)
    own = allocate(width, width)
    for start in range(0, len(matrices), WIDTH):
        for lane in range(WIDTH):
            matrix, trace = matrices[min(start + lane, len(matrices) - 1)], 0.0
            for row in range(width):
                trace += matrix[row, row]
                _copy(matrix[row], own[row, :, lane])
            for row in range(width):
                own[row, row, lane] += _RIDGE * abs(trace) + 1e-300
        for pivot in range(width):
            scale = 1.0 / get(own, (pivot, pivot))
            put(own, (pivot, pivot), 1.0)
            for column in range(width):
                put(own, (pivot, column), scale * get(own, (pivot, column)))
            for row in range(width):
                if row != pivot:
                    factor = get(own, (row, pivot))
                    put(own, (row, pivot), 0.0)
                    for column in range(width):
                        put(own, (row, column), get(own, (row, column)) - factor * get(own, (pivot, column)))
        _copy_lanes(own, inverses, start)
    return inverses


@compiled(fastmath=SIMD, error_model="numpy")
def sums_by_level(weights: Array, covariates: Array, exposures: Exposures, levels: Array, sums: Array) -> None:
    """Fill `sums`, which is features × levels × (1 + columns), with the weights and the weighted rows of each level."""
    own, by_level = allocate(len(levels), 2), allocate(sums.shape[1], sums.shape[2])
    features, _, modifiers = exposures
    for start in range(0, len(features), WIDTH):
        _fill_lanes(own, weights, exposures, start)
        by_level[:] = 0
        for sample in range(len(levels)):
            _add_row(by_level, levels[sample], 1.0, sample, own, covariates, modifiers)
        _copy_lanes(by_level, sums, start)


@compiled(fastmath=SIMD, error_model="numpy")
def risk_set_moments(
    risks: Array,
    columns: Columns,
    at_risk: tuple[Array, Array],
    events: tuple[Array, Array, Array],
    of_events: Array,
    moments: Array,
) -> None:
    """Each event's total risk and mean row. The kth of d tied events has lost k/d of each of them (Efron).

    Args:
        risks: Features (or 1) × samples.
        columns: Samples × covariates, and the exposures.
        at_risk: For each sample, the first event at which it is at risk, and the first at which it no longer is.
        events: For each event, its sample, the first event at the same time, and its weight.
        of_events: Features × events × (1 + columns). It gets the total and, if it has room, the mean row.
        moments: Features × (1 + columns) × columns. It gets the weighted sum of those means, and of their products.
    """
    (covariates, exposures), (first, stop), (samples, tie_first, weights) = columns, at_risk, events
    (features, _, modifiers), width = exposures, moments.shape[2]
    own, changes, found = allocate(len(first), 2), allocate(len(samples) + 1, 1 + width), allocate(1 + width, width)
    sums = allocate(2, 1 + width)  # over those at risk, and over the tied events
    for start in range(0, len(features), WIDTH):
        _fill_lanes(own, risks, exposures, start)
        changes[:], found[:], sums[:] = 0, 0, 0
        for sample in range(len(first)):
            if first[sample] < stop[sample]:
                _add_row(changes, stop[sample], 1.0, sample, own, covariates, modifiers)
                if first[sample] > 0:
                    _add_row(changes, first[sample], -1.0, sample, own, covariates, modifiers)

        end = len(samples)
        while end > 0:
            tie = tie_first[end - 1]
            for column in range(1 + width):
                _add(sums, 0, column, get(changes, (end, column)))
                put(sums, (1, column), 0.0)
            for event in range(tie, end if end - tie > 1 else tie):
                _add_row(sums, 1, 1.0, samples[event], own, covariates, modifiers)
            for event in range(tie, end):  # its result takes the place of a change that has been added
                _mean_row(changes, event + 1, sums, (event - tie) / (end - tie))
                _add_moments(found, changes, event + 1, weights[event])
            end = tie
        _copy_lanes(changes[1:], of_events, start)
        _copy_lanes(found, moments, start)


@inner(fastmath=SIMD, inline="always")
def _mean_row(out: Array, place: int, sums: Array, lost: float) -> None:
    """The total risk and the mean row of those at risk, less a share of the tied events."""
    total = get(sums, (0, 0)) - lost * get(sums, (1, 0))
    put(out, (place, 0), total)
    scale = 1.0 / total
    for column in range(1, sums.shape[1]):
        put(out, (place, column), scale * (get(sums, (0, column)) - lost * get(sums, (1, column))))


@inner(fastmath=SIMD, inline="always")
def _add_moments(moments: Array, means: Array, place: int, weight: float) -> None:
    for column in range(moments.shape[1]):
        weighted = weight * get(means, (place, 1 + column))
        _add(moments, 0, column, weighted)
        for other in range(moments.shape[1]):
            _add(moments, 1 + column, other, weighted * get(means, (place, 1 + other)))
