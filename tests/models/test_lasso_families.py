"""The linear and multinomial LASSO against their optimality conditions, scikit-learn, penalized and glmnet."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.utils.estimator_checks import parametrize_with_checks

import metabostat as ms
from metabostat.datasets.two_groups import correlated_noise
from metabostat.kernels import lasso
from metabostat.kernels.lasso import paths
from tests.optimality import assert_stationary, logistic_problem


def problem(seed, n=45, p=60, n_classes=3):
    rng = np.random.default_rng(seed)
    classes = np.arange(n) % n_classes
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 1.5 * (classes[:, None] == np.arange(p))
    return 5 + X * rng.uniform(0.5, 3, p), classes, 40 + 7 * (X[:, 0] + rng.normal(size=n))


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@parametrize_with_checks([ms.LassoLinear(engine="native"), ms.LassoMultinomial()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


SHAPES = st.integers(0, 999), st.integers(10, 60), st.integers(1, 100)
PENALTIES = st.sampled_from([(0, 2), (1e-3, 0), (0.1, 0), (3, 0), (0.1, 0.5), (1e4, 0)])


@given(*SHAPES, PENALTIES)
def test_a_linear_fit_is_optimal(seed, n, p, penalties):
    X, _, y = problem(seed, n, p)
    model = ms.LassoLinear(penalties[0], "native", l2_penalty=penalties[1]).fit(X, y)
    assert_stationary(standardised(X), y - model.predict(X), model.standardised_coef_.to_numpy(), *penalties, 1e-7)


@given(*SHAPES, PENALTIES, st.integers(2, 5))
def test_a_multinomial_fit_is_optimal(seed, n, p, penalties, n_classes):
    X, y, _ = problem(seed, n, p, n_classes)
    model = ms.LassoMultinomial(penalties[0], l2_penalty=penalties[1]).fit(X, y)
    for label, probability in enumerate(model.predict_proba(X).T):
        coef = model.standardised_coef_[label].to_numpy()
        assert_stationary(standardised(X), (y == label) - probability, coef, *penalties, 1e-7)


def test_the_linear_elastic_net_and_its_held_out_error_are_scikit_learns():
    (X, _, y), folds = problem(0), np.arange(45) % 5
    Z, precise = standardised(X), {"tol": 1e-13, "max_iter": 10**5}
    expected = ElasticNet(50 / 45, l1_ratio=0.8, **precise).fit(Z, y)
    found = ms.LassoLinear(40, "native", l2_penalty=10).fit(X, y)
    np.testing.assert_allclose(found.standardised_coef_, expected.coef_, atol=1e-7)
    for penalty, error in ms.LassoLinear(engine="native", cv=folds).fit(X, y).tuning_.iloc[::4].items():
        fits = [Lasso(penalty / 36, **precise).fit(Z[folds != fold], y[folds != fold]) for fold in range(5)]
        predicted = np.choose(folds, [fit.predict(Z) for fit in fits])
        assert error == pytest.approx(np.mean((predicted - y) ** 2), rel=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_quantity_changes_no_selection(unit):
    X, _, y = problem(1)
    plain, scaled = (ms.LassoLinear(engine="native").fit(X, values) for values in (y, (y + 1000) * unit))
    np.testing.assert_allclose(scaled.coef_ / unit, plain.coef_, atol=1e-7)
    assert scaled.penalty_ / unit == pytest.approx(plain.penalty_)
    assert scaled.path_.shape == plain.path_.shape


@given(st.integers(0, 999), st.sampled_from(lasso.Family), st.booleans(), st.sampled_from([0.0, 2.0]))
def test_the_search_picks_the_exact_curves_penalty(seed, family, shuffled, ridge):
    X, classes, quantity = problem(seed, n=(20, 70)[seed % 2])
    times = np.column_stack([quantity.round(1), classes > 0])
    y = [quantity, classes == 0, classes, times][family]
    y = np.random.default_rng(seed).permutation(y) if shuffled else y
    found = lasso.Problem.of(lasso.StandardisedFeatures.of(X), y, family)
    arguments = found, found.grid(), np.arange(len(X)) % 5, ridge
    exact = lasso.cv_loglik(*arguments, stop_early=True)
    assert lasso.best_by_cv(*arguments, stop_early=True).step == lasso.best(exact)


@pytest.mark.parametrize("seed", [93, 135, 138])
def test_the_search_is_exact_where_few_rows_make_the_features_alike(seed):
    found = logistic_problem(np.random.default_rng(seed).normal(size=(12, 300)), np.arange(12) % 2)
    arguments = found, found.grid(), np.arange(12) % 5, 0.0
    exact = lasso.cv_loglik(*arguments, stop_early=True)
    assert lasso.best_by_cv(*arguments, stop_early=True).step == lasso.best(exact)


def test_several_classes_keep_their_labels_and_twins_share():
    X, codes, _ = problem(2)
    X, y = pd.DataFrame(X).add_prefix("M"), np.array(["x", "y", "z"])[codes]
    alone, model = (ms.LassoMultinomial(3).fit(table, y) for table in (X, X.assign(twin=-X["M0"], flat=1.0)))
    assert model.twins_ == [["M0", "twin"]]
    assert model.coef_.loc["twin", "x"] == pytest.approx(-alone.coef_.loc["M0", "x"] / 2)
    assert alone.path_.iloc[-1]["x", "M0"] == pytest.approx(alone.standardised_coef_.loc["M0", "x"])
    assert alone.coef_.loc["M0", "x"] > 0


def test_a_constant_quantity_is_predicted_as_it_is():
    X = problem(0)[0]
    np.testing.assert_allclose(ms.LassoLinear().fit(X, np.full(45, 0.3)).predict(X), 0.3)


@pytest.mark.r
@pytest.mark.parametrize("ridge", [0.0, 4.0])
def test_the_linear_model_is_a_plain_call_of_penalized(ridge):
    X, _, y = problem(3)
    settings = {"lambda1": 30.0, "lambda2": ridge, "standardize": True, "trace": False, "epsilon": 1e-14}
    expected = ms.r.call("penalized::penalized", y, X, model="linear", **settings)
    found = ms.LassoLinear(30, "native", l2_penalty=ridge).fit(X, y)
    np.testing.assert_allclose(found.coef_, expected["penalized"], atol=1e-6)


@pytest.mark.r
@pytest.mark.parametrize(("n_classes", "ridge"), [(2, 0.0), (3, 0.0), (4, 0.0), (3, 2.0)])
def test_the_multinomial_model_is_glmnets(n_classes, ridge):
    X, y, _ = problem(4, 60, 15, n_classes)
    native, in_r = (ms.LassoMultinomial(0.5, engine, l2_penalty=ridge).fit(X, y) for engine in ("native", "r"))
    np.testing.assert_allclose(native.coef_, in_r.coef_, atol=1e-5)
    np.testing.assert_allclose(native.intercept_, in_r.intercept_, atol=1e-4)


@pytest.mark.r
@pytest.mark.parametrize("settings", [{}, {"penalty": 0, "l2_penalty": None}])
@pytest.mark.parametrize("model", [ms.LassoLinear, ms.LassoMultinomial])
def test_both_engines_tune_alike(model, settings):
    X, classes, quantity = problem(5, 30, 6)
    y = quantity if model is ms.LassoLinear else classes
    native, in_r = (model(engine=engine, cv=3, **settings).fit(X, y) for engine in ("native", "r"))
    assert (in_r.engine_, in_r.penalty_, in_r.l2_penalty_) == ("r", native.penalty_, native.l2_penalty_)
    np.testing.assert_allclose(in_r.tuning_, native.tuning_, rtol=1e-4)
    np.testing.assert_allclose(in_r.standardised_coef_, native.standardised_coef_, atol=1e-5)


def test_bad_responses_are_named():
    X, classes, quantity = problem(0)
    with pytest.raises(ms.InputError, match="one quantity"):
        ms.LassoLinear(engine="native").fit(X, np.c_[quantity, quantity])
    with pytest.raises(ms.InputError, match='class "7"'):
        ms.LassoMultinomial().fit(X, np.append(classes[1:], 7))


def test_a_saved_model_keeps_its_curves_and_not_the_table():
    X, _, y = problem(0, 400, 60)
    model = ms.LassoLinear(engine="native").fit(X, -y).fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < X.nbytes / 4
    assert pickle.loads(saved).tuning_.idxmin() == model.penalty_
    assert pickle.loads(saved).path_.iloc[-1][0] == pytest.approx(model.standardised_coef_[0])


def test_the_descent_settles_when_many_correlated_features_enter_at_once():
    X, y = correlated_noise(900, 600, np.random.default_rng(0)), np.arange(900) % 2
    found = logistic_problem(X, y)
    fits, grid = paths.start(found, found.weights[None], 0.0), found.grid()[:18:2]
    assert max(fits.advance(now, last, 0.03) for last, now in pairwise(grid)) < 0.031
