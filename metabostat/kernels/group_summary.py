"""Everything the test battery needs to know about each feature in each group, in one pass over sorted values."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled

MEAN, SQUARES, SHAPIRO_GAP, SPREAD_MEAN, SPREAD_SQUARES, RANK_SUM, N_FIELDS = range(7)


@compiled(error_model="numpy")
def summarise(
    ordered: Array,
    origin: Array,
    n_observed: Array,
    family: Array,
    classes: Array,
    n_classes: int,
    shapiro_weights: Array,
    offsets: Array,
    use_median: bool,
) -> tuple[Array, Array]:
    """Fields × classes × features, and each feature's Σ(t³ − t) over its runs of t tied values.

    Args:
        ordered: Features × samples, each row sorted, with its gaps last.
        origin: The sample that each of those values came from.
        n_observed: The number of values of each feature.
        family: The features to summarise.
        classes: The class of each sample.
        n_classes: The number of classes.
        shapiro_weights: The lower half of the Shapiro-Wilk weights for n values starts at `offsets[n]`.
        offsets: See above.
        use_median: Whether Levene's spreads are taken about the median or the mean.
    """
    out = np.full((N_FIELDS, n_classes, len(family)), np.nan)
    ties = np.zeros(len(family))
    split, ranks = np.empty((n_classes, ordered.shape[1])), np.empty(ordered.shape[1])
    split_ranks, count = np.empty((n_classes, ordered.shape[1])), np.empty(n_classes, np.uint32)
    for column, j in enumerate(family):
        values, samples, n = ordered[j], origin[j], n_observed[j]
        ties[column] = _rank(values, n, ranks)
        for group in range(n_classes):
            count[group] = 0
        for i in range(n):
            own = classes[samples[i]]
            place = count[own]
            split[own, place], split_ranks[own, place] = values[i], ranks[i]
            count[own] = place + 1
        for group in range(n_classes):
            size = np.int64(count[group])
            out[RANK_SUM, group, column] = 0.0
            if size:
                weights = shapiro_weights[offsets[size] :]
                _describe(split[group], split_ranks[group], size, weights, use_median, out[:, group, column])
    return out, ties


@compiled()
def _rank(values: Array, n: int, ranks: Array) -> float:
    """Rank n sorted values, with ties sharing their mean rank. Returns Σ(t³ − t)."""
    n_equal, following = 0, values[1:]
    for i in range(n):
        ranks[i] = i + 1
    for i in range(n - 1):
        n_equal += values[i] == following[i]
    ties, start = 0.0, 0
    while n_equal and start < n:
        stop = start + 1
        while stop < n and values[stop] == values[start]:
            stop += 1
        for i in range(start, stop):
            ranks[i] = (start + stop + 1) / 2
        ties += float(stop - start) ** 3 - (stop - start)
        n_equal, start = n_equal - (stop - start - 1), stop
    return ties


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _describe(values: Array, ranks: Array, n: int, weights: Array, use_median: bool, out: Array) -> None:
    median = (values[(n - 1) // 2] + values[n // 2]) / 2
    mean = rank_sum = 0.0
    for i in range(n):
        mean += values[i] - median
        rank_sum += ranks[i]
    out[RANK_SUM] = rank_sum
    mean = median + mean / n
    centre = median if use_median else mean
    squares = spread = 0.0
    for i in range(n):
        squares += (values[i] - mean) ** 2
        spread += abs(values[i] - centre)
    spread /= n
    spread_squares = 0.0
    for i in range(n):
        spread_squares += (abs(values[i] - centre) - spread) ** 2
    out[MEAN], out[SQUARES], out[SPREAD_MEAN], out[SPREAD_SQUARES] = mean, squares, spread, spread_squares
    if n >= 3 and values[n - 1] > values[0]:
        product = 0.0
        for i in range(n // 2):
            product += weights[i] * (values[np.uint64(n - 1 - i)] - values[i])
        out[SHAPIRO_GAP] = max(1 - product * product / squares, 0.0)
