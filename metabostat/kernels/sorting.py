"""Sort each feature and keep track of its samples, several times faster than `argsort`.

Each value gives its last few bits to its sample's number, so that NumPy's vectorised sort of plain numbers carries the
samples along. One pass of insertion then orders the values that those bits alone told apart.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled

_LAST = np.float64(np.finfo(float).max).view(np.int64)
_BLOCK_CELLS = 40_000
"""Features are sorted in blocks that stay in the processor's cache."""


def sort_features(X: Array) -> tuple[Array, Array, Array]:
    """Features × samples: the sorted values with the gaps last, and the sample of each; and each feature's count."""
    by_feature = np.asarray(X, dtype=float).T
    n_features, n_samples = by_feature.shape
    ordered, origin = np.empty(by_feature.shape), np.empty(by_feature.shape, dtype=np.uint32)
    counts, mask, step = (
        np.empty(n_features, np.int64),
        (1 << n_samples.bit_length()) - 1,
        1 + _BLOCK_CELLS // n_samples,
    )
    for start in range(0, n_features, step):
        block = slice(start, start + step)
        values, keys = np.array(by_feature[block], order="C"), ordered[block]
        _tag(values, values.view(np.int64), mask, keys.view(np.int64), counts[block])
        keys.sort(axis=1)
        origin[block] = keys.view(np.int64) & mask
        _untag(values, counts[block], keys, origin[block])
    return ordered, origin, counts


@compiled()
def _tag(values: Array, bits: Array, mask: int, keys: Array, counts: Array) -> None:
    for feature in range(len(values)):
        count = 0
        for sample in range(values.shape[1]):
            seen = values[feature, sample] == values[feature, sample]
            keys[feature, sample] = ((bits[feature, sample] if seen else _LAST) & ~mask) | sample
            count += seen
        counts[feature] = count


@compiled()
def _untag(values: Array, counts: Array, ordered: Array, origin: Array) -> None:
    for feature in range(len(values)):
        highest = -np.inf
        for i in range(counts[feature]):
            sample, place = origin[feature, i], i
            value = values[feature, sample]
            if value < highest:
                while place and ordered[feature, place - 1] > value:
                    ordered[feature, place] = ordered[feature, place - 1]
                    origin[feature, place] = origin[feature, place - 1]
                    place -= 1
                origin[feature, place] = sample
            else:
                highest = value
            ordered[feature, place] = value
