"""The default model's compiled passes, against NumPy's."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from metabostat.kernels.robust import draw_in, observed_moments

SIZES = st.integers(1, 40)


@settings(deadline=None, derandomize=True)
@given(SIZES, SIZES, st.floats(0, 1))
def test_moments_are_those_of_the_observed_values(n_samples, n_features, gaps):
    rng = np.random.default_rng(n_samples)
    table = pd.DataFrame(rng.normal(1e6, 1, (n_samples, n_features))).mask(rng.random((n_samples, n_features)) < gaps)
    means, variances = observed_moments(np.array(table, order="C"))
    assert_allclose(means, table.mean().fillna(0), rtol=1e-14)
    assert_allclose(variances, table.var(ddof=0).fillna(0), atol=1e-9)


@settings(deadline=None, derandomize=True)
@given(SIZES, SIZES)
def test_values_are_clipped_about_their_fit_but_not_beyond_what_is_spared(n_samples, n_features):
    rng = np.random.default_rng(n_samples)
    values, last, residuals, spared = rng.normal(size=(4, n_samples, n_features))
    spared[0] = np.nan
    relative_sds, bounds = rng.random(n_samples), rng.random(n_features)
    low, high = (last - residuals + sign * np.outer(relative_sds, bounds) for sign in (-1, 1))
    assert_array_equal(draw_in(values, last, residuals, relative_sds, bounds, None), values.clip(low, high))
    found = draw_in(values, last, residuals, relative_sds, bounds, spared)
    assert_array_equal(found, values.clip(np.fmin(low, spared), np.fmax(high, spared)))
