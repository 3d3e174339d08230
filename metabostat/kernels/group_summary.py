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
    split = np.empty((n_classes, ordered.shape[1]))
    count, rank_sum = np.empty(n_classes, np.int64), np.empty(n_classes)
    for column, j in enumerate(family):
        for group in range(n_classes):
            count[group], rank_sum[group] = 0, 0.0
        start = 0
        while start < n_observed[j]:
            stop = start + 1
            while stop < n_observed[j] and ordered[j, stop] == ordered[j, start]:
                stop += 1
            ties[column] += (stop - start) ** 3 - (stop - start)
            for i in range(start, stop):
                group = classes[origin[j, i]]
                split[group, count[group]] = ordered[j, i]
                count[group] += 1
                rank_sum[group] += (start + stop + 1) / 2
            start = stop
        for group in range(n_classes):
            n = count[group]
            out[RANK_SUM, group, column] = rank_sum[group]
            if n:
                _describe(split[group], n, shapiro_weights, offsets[n], use_median, out[:, group, column])
    return out, ties


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _describe(values: Array, n: int, weights: Array, offset: int, use_median: bool, out: Array) -> None:
    median = (values[(n - 1) // 2] + values[n // 2]) / 2
    mean = 0.0
    for i in range(n):
        mean += values[i] - median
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
            product += weights[offset + i] * (values[n - 1 - i] - values[i])
        out[SHAPIRO_GAP] = max(1 - product * product / squares, 0.0)
