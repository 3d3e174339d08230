"""penalized.R against plain calls of penalized, glmnet and the optimality conditions."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from metabostat import InputError, r
from tests.optimality import assert_stationary
from tests.studies import real_study

pytestmark = pytest.mark.r


def penalized(function, Z, y, *arguments):
    return r.run_script("penalized.R", function, Z, y.astype(float), *arguments)


def fit_at(Z, y, lambda1, lambda2=0.0):
    return SimpleNamespace(**penalized("fit", Z, y, lambda1, lambda2))


def path(Z, y, grid):
    found = penalized("path", Z, y, grid, 0.0)
    return found["intercepts"], found["coefs"]


def standardised(X):
    X = X[:, np.ptp(X, axis=0) > 0]
    return (X - X.mean(axis=0)) / X.std(axis=0)


def problem(n=40, p=60, seed=0):
    X, y = np.random.default_rng(seed).normal(size=(n, p)), np.arange(n) % 2
    X[:, :3] += y[:, None]
    return standardised(X), y


def grid_for(Z, y, count=30):
    return np.abs(Z.T @ (y - y.mean())).max() * np.geomspace(1, 0.01, count)


def assert_optimal(Z, y, intercept, coef, lambda1, lambda2=0.0):
    assert_stationary(Z, y - expit(Z @ coef + intercept), coef, lambda1, lambda2, 1e-6)


@given(st.integers(6, 30), st.integers(1, 80), st.floats(0.001, 1.5), st.sampled_from([0.0, 0.5]), st.integers(0, 99))
def test_fits_are_optimal(n, p, share, lambda2, seed):
    Z, y = problem(n, p, seed)
    lambda1 = share * grid_for(Z, y)[0]
    fit = fit_at(Z, y, lambda1, lambda2)
    assert fit.coef.shape == (p,)
    assert_optimal(Z, y, fit.intercept, fit.coef, lambda1, lambda2)


@pytest.mark.parametrize(("p", "lambda2"), [(60, 2.0), (10, 2.0), (2, 0.0)])
def test_ridge_and_no_penalty(p, lambda2):
    Z, y = problem(p=p)
    fit = fit_at(Z, y, 0.0, lambda2)
    assert_optimal(Z, y, fit.intercept, fit.coef, 0.0, lambda2)


def test_the_path_is_glmnets_and_starts_empty():
    Z, y = problem()
    grid = grid_for(Z, y)
    intercepts, coefs = path(Z, y, grid)
    options = {"lambda": grid / len(y), "standardize": False, "control": {"thresh": 1e-20, "maxit": 10**7}}
    other = r.call("glmnet::glmnet", Z, y, "binomial", **options)
    np.testing.assert_allclose(coefs, r.call("as.matrix", other["beta"]).T, atol=1e-6)
    np.testing.assert_allclose(intercepts, other["a0"], atol=1e-6)
    assert not coefs[0].any()
    assert not fit_at(Z, y, grid[0]).coef.any()


@pytest.mark.parametrize("lambda2", [0.0, 1.0])
def test_held_out_likelihood_is_cvl_with_folds_from_zero(lambda2, tmp_path):
    (tmp_path / "cvl.R").write_text("cvl <- function(y, Z, ...) penalized::cvl(y, Z, ..., trace = FALSE)$cvl")
    cvl = r.source(tmp_path / "cvl.R").cvl
    Z, y = problem()
    folds, grid = np.arange(40) % 5, grid_for(Z, y, 5)
    expected = [cvl(y, Z, lambda1=value, lambda2=lambda2, fold=folds + 1, model="logistic") for value in grid]
    np.testing.assert_allclose(penalized("cv_loglik", Z, y, grid, folds, lambda2), expected, rtol=1e-6)


def test_opt_l1_finds_a_peak_of_the_held_out_likelihood():
    Z, y = problem(100, 20)
    folds, grid = np.arange(100) % 5 * 2, grid_for(Z, y)
    best = penalized("opt_l1", Z, y, folds, grid[-1], grid[0], 0.0)
    assert penalized("cv_loglik", Z, y, best * np.array([1.02, 1, 0.98]), folds, 0.0).argmax() == 1


def test_identical_columns_share_one_coefficient(capsys):
    Z, y = problem()
    twins, grid = np.hstack([Z, Z]), grid_for(Z, y, 8)
    coefs = path(twins, y, grid)[1]
    np.testing.assert_allclose(coefs[:, :60] + coefs[:, 60:], path(Z, y, grid)[1], atol=1e-6)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("distance", [1e-3, 1e-5, 1e-7])
def test_columns_that_nearly_coincide_are_solved(distance):
    Z, y = problem(60, 12)
    Z = standardised(np.hstack([Z, Z[:, :6] + distance * np.random.default_rng(1).normal(size=(60, 6))]))
    grid = grid_for(Z, y, 8)
    for penalty, intercept, coef in zip(grid, *path(Z, y, grid), strict=True):
        assert_optimal(Z, y, intercept, coef, penalty)


@pytest.mark.parametrize("p", [30, 200])
def test_two_rows_are_solved(p):
    Z, y = np.random.default_rng(p).normal(size=(2, p)), np.arange(2)
    grid = grid_for(Z, y, 8)
    for penalty, intercept, coef in zip(grid, *path(Z, y, grid), strict=True):
        assert_optimal(Z, y, intercept, coef, penalty)


def test_the_r_object_is_the_fit_and_can_be_pickled():
    Z, y = problem()
    fit = pickle.loads(pickle.dumps(fit_at(Z, y, 2.0)))
    r.restart()
    assert fit.r_object.r_class == ("penfit",)
    np.testing.assert_allclose(fit.r_object["penalized"], fit.coef, atol=1e-7)
    predicted = r.call("penalized::predict", fit.r_object, Z)
    np.testing.assert_allclose(predicted, expit(Z @ fit.coef + fit.intercept), atol=1e-7)


@pytest.mark.realdata
@pytest.mark.parametrize(("name", "group"), [("diaplasma", "type"), ("mtbls79", "Class")])
def test_bootstrap_copies_of_collinear_studies(name, group):
    study = real_study(name)
    ids = np.random.default_rng(0).choice(study.roles.index[study.roles == "sample"], 69)
    Z = standardised(study.intensities.loc[ids].fillna(0).to_numpy())
    y = study.samples.loc[ids, group].factorize()[0]
    grid = grid_for(Z, y)
    for lambda1, intercept, coef in zip(grid, *path(Z, y, grid), strict=True):
        assert_optimal(Z, y, intercept, coef, lambda1)


def test_separated_classes_without_a_penalty_are_refused():
    Z, y = problem()
    with pytest.raises(InputError, match="separates"):
        fit_at(np.c_[Z[:, :2], 2 * y - 1], y, 0.0)
