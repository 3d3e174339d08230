"""The products and sums of each feature's model matrix, against the matrices themselves."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from metabostat.featurewise.exposure.likelihood import Predictors
from metabostat.kernels.exposures import sums_by_level


@settings(deadline=None)
@given(st.integers(1, 600), st.integers(0, 6), st.integers(1, 3), st.integers(1, 19), st.booleans())
def test_any_shape_gives_the_products_of_the_matrices(n_samples, n_covariates, n_modifiers, n_features, shared):
    rng = np.random.default_rng(n_samples)
    covariates = rng.normal(size=(n_samples, n_covariates))
    modifiers, features = rng.normal(size=(n_modifiers, n_samples)), rng.normal(size=(n_features, n_samples))
    predictors = Predictors(covariates, np.ascontiguousarray(covariates.T), modifiers, features)
    residuals, weights = rng.random((2, 1 if shared else n_features, n_samples))
    rows = predictors.rows()

    sums, gram = predictors.cross_products(residuals, weights)
    assert_allclose(sums, (rows * residuals[:, :, None]).sum(axis=1), atol=1e-10)
    assert_allclose(gram, (rows * weights[:, :, None]).swapaxes(1, 2) @ rows, atol=1e-10)

    levels, by_level = rng.integers(5, size=n_samples), np.empty((n_features, 5, 1 + predictors.width))
    sums_by_level(weights, covariates, features, modifiers, levels, by_level)
    with_ones = np.concatenate([np.ones((n_features, n_samples, 1)), rows], axis=2)
    assert_allclose(by_level, np.eye(5)[levels].T @ (with_ones * weights[:, :, None]), atol=1e-10)
