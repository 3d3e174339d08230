"""The tagged sort, against NumPy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from metabostat.kernels.sorting import sort_features


@given(st.integers(1, 300), st.sampled_from([0.0, 1e-15, 1e-12, 1.0]), st.integers(0, 99))
def test_values_that_differ_only_in_their_last_bits_are_sorted_too(n, step, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (n, 4)) + step * rng.integers(9, size=(n, 4))
    X[rng.random(X.shape) < 0.2] = np.nan
    for column, ordered, origin, count in zip(X.T, *sort_features(X), strict=True):
        np.testing.assert_array_equal(ordered[:count], np.sort(column[~np.isnan(column)]))
        np.testing.assert_array_equal(column[origin[:count]], ordered[:count])
        assert len(set(origin)) == n
