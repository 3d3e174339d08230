"""The products and sums of each feature's model matrix, against the matrices themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from metabostat.featurewise.exposure.glm import Logistic
from metabostat.featurewise.exposure.likelihood import TOLERANCE, Predictors, evaluate, inverse, maximise
from metabostat.kernels.exposures import sums_by_level


def predictors_of(rng, n_samples, n_covariates, n_modifiers, n_features):
    covariates = rng.normal(size=(n_samples, n_covariates))
    modifiers, features = rng.normal(size=(n_modifiers, n_samples)), rng.normal(5, 2, (n_features, n_samples))
    scalings = rng.normal([5, 0.5], 0.1, (n_features, 2))
    return Predictors(covariates, np.ascontiguousarray(covariates.T), modifiers, features, scalings)


@settings(deadline=None)
@given(st.integers(1, 600), st.integers(0, 6), st.integers(1, 3), st.integers(1, 19), st.booleans())
def test_any_shape_gives_the_products_of_the_matrices(n_samples, n_covariates, n_modifiers, n_features, shared):
    rng = np.random.default_rng(n_samples)
    predictors = predictors_of(rng, n_samples, n_covariates, n_modifiers, n_features)
    residuals, weights = rng.random((2, 1 if shared else n_features, n_samples))
    rows = predictors.rows()

    sums, gram = predictors.cross_products(residuals, weights)
    assert_allclose(sums, (rows * residuals[:, :, None]).sum(axis=1), atol=1e-10)
    assert_allclose(gram, (rows * weights[:, :, None]).swapaxes(1, 2) @ rows, atol=1e-10)

    levels, by_level = rng.integers(5, size=n_samples), np.empty((n_features, 5, 1 + predictors.width))
    sums_by_level(weights, predictors.covariates, predictors.exposures, levels, by_level)
    with_ones = np.concatenate([np.ones((n_features, n_samples, 1)), rows], axis=2)
    assert_allclose(by_level, np.eye(5)[levels].T @ (with_ones * weights[:, :, None]), atol=1e-10)


@settings(deadline=None)
@given(st.integers(1, 600), st.integers(0, 6), st.integers(1, 3), st.integers(1, 19), st.sampled_from([0.1, 3, 500]))
@pytest.mark.parametrize("heaviest", [1, 3])
def test_logistic_derivatives_are_scipys_at_any_odds(heaviest, n_samples, n_covariates, n_modifiers, n_features, size):
    rng = np.random.default_rng(n_samples)
    predictors = predictors_of(rng, n_samples, n_covariates, n_modifiers, n_features)
    y, weights = rng.integers(2, size=n_samples).astype(float), rng.uniform(1, heaviest, n_samples)
    coefficients, rows = rng.normal(0, size, (n_features, predictors.width)), predictors.rows()
    log_odds = np.einsum("fni,fi->fn", rows, coefficients)
    variances = weights * expit(log_odds) * expit(-log_odds)

    found = Logistic(y, weights).derivatives(predictors, coefficients)
    assert_allclose(found.loglik, log_expit((2 * y - 1) * log_odds) @ weights, rtol=1e-12, atol=1e-13)
    assert_allclose(found.score, np.einsum("fni,fn->fi", rows, weights * (y - expit(log_odds))), atol=1e-10)
    assert_allclose(found.information, np.einsum("fni,fn,fnj->fij", rows, variances, rows), atol=1e-10)


def test_the_likelihood_of_many_even_odds_does_not_overflow():
    y = np.arange(5500) % 2.0
    assert_allclose(Logistic(y).fitted(np.zeros((1, len(y))))[0], -len(y) * np.log(2), rtol=1e-14)


@settings(deadline=None)
@given(st.integers(1, 20), st.integers(0, 12))
def test_inverses_are_numpys(count, width):
    roots = np.random.default_rng(count).normal(size=(count, width, 2 * width + 2))
    matrices = roots @ roots.swapaxes(1, 2)
    assert_allclose(inverse(matrices), np.linalg.inv(matrices), atol=1e-10)


def test_the_quasi_newton_search_ends_at_newtons_maximum():
    rng = np.random.default_rng(0)
    predictors = predictors_of(rng, 1500, 4, 2, 30)
    y = (rng.logistic(size=1500) < predictors.rows()[0] @ [0.3, 0, 0, -0.2, 0.5, 0.2]).astype(float)
    likelihood = Logistic(y, rng.uniform(1, 3, 1500))
    null = maximise(likelihood, Predictors.of_covariates(predictors.covariates), np.zeros((1, 4)))
    start = np.append(null.coefficients, [[0, 0]], axis=1)
    near = likelihood.near_maxima(predictors, start, evaluate(likelihood, predictors, start))
    assert_allclose(near, maximise(likelihood, predictors, start).coefficients, atol=5 * TOLERANCE)
