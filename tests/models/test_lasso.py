"""The LASSO against its optimality conditions, penalized's recorded values, live penalized and scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import metabostat as ms
from metabostat.kernels import lasso
from tests.optimality import assert_stationary, logistic_problem
from tests.studies import real_study

ENGINES = ["native", pytest.param("r", marks=pytest.mark.r)]


@pytest.fixture(scope="module")
def example():
    table = pd.read_csv(Path(__file__).parents[1] / "reference/inputs/two_class.csv")
    return np.log(table.filter(regex=r"^M\d")), table["group"]


def problem(seed, n=30, p=80):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + np.outer(y, np.arange(p) < 3), y


@parametrize_with_checks([ms.LassoLogistic(engine="native")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_values_recorded_from_penalized(example, engine):
    model = ms.LassoLogistic(2, engine).fit(*example)
    expected = {"M01": 0.67577892, "M03": 1.77881215, "M05": -0.37612797, "M07": -1.34533683, "M09": -0.83037717}
    expected |= {"M10": -2.12563221, "M11": -1.71575395}
    assert model.coef_[model.get_support()].to_dict() == pytest.approx(expected, abs=1e-6)
    assert (model.intercept_, model.engine_) == (pytest.approx(32.11552601, abs=1e-5), engine)


def test_the_recorded_cross_validated_likelihood_and_top_penalty(example):
    found = logistic_problem(example[0].to_numpy(), (example[1] == "control").to_numpy())
    assert found.grid()[0] == pytest.approx(14.9129, abs=1e-4)
    assert lasso.cv_loglik(found, np.array([2.0]), np.arange(40) % 5, 0.0)[0] == pytest.approx(-7.72087615, abs=1e-6)


def assert_optimal(model, X, y, penalty, ridge):
    Z, residuals = (X - X.mean(axis=0)) / X.std(axis=0), y - model.predict_proba(X)[:, 1]
    assert_stationary(Z, residuals, model.standardised_coef_.to_numpy(), penalty, ridge, 1e-7)


@given(
    st.integers(0, 999),
    st.integers(6, 60),
    st.integers(1, 150),
    st.sampled_from([0, 1e-3, 0.1, 3]),
    st.sampled_from([0, 0.5]),
)
def test_the_optimality_conditions_hold(seed, n, p, penalty, ridge):
    X, y = problem(seed, n, p)
    ridge = ridge or float(penalty == 0)
    assert_optimal(ms.LassoLogistic(penalty, "native", l2_penalty=ridge).fit(X, y), X, y, penalty, ridge)


@pytest.mark.parametrize(("n", "p", "ridge"), [(700, 300, 0.0), (400, 600, 0.0), (100, 600, 5.0)])
def test_they_hold_for_large_models(n, p, ridge):
    X, y = problem(0, n, p)
    model = ms.LassoLogistic(0.3, "native", l2_penalty=ridge).fit(X, y)
    assert np.count_nonzero(model.standardised_coef_) > 150
    assert_optimal(model, X, y, 0.3, ridge)


def test_ridge_is_scikit_learns():
    X, y = problem(0)
    Z, quarter = (X - X.mean(axis=0)) / X.std(axis=0), np.full(len(y), 1 / 4)
    expected = LogisticRegression(tol=1e-12, max_iter=9999).fit(Z, y, quarter)
    found = ms.LassoLogistic(0, "native", l2_penalty=4).fit(X, y)
    np.testing.assert_allclose(found.standardised_coef_, expected.coef_[0], atol=1e-6)


@given(st.integers(0, 999))
def test_weights_are_copies_and_the_quick_pass_picks_the_same_penalty(seed):
    (X, y), folds = problem(seed), np.arange(30) % 5
    copies = np.random.default_rng(seed).integers(1, 4, 30)
    weighted, repeated = logistic_problem(X, y, copies), logistic_problem(X.repeat(copies, axis=0), y.repeat(copies))
    scores = lasso.cv_loglik(repeated, repeated.grid(), folds.repeat(copies), 0.0)
    np.testing.assert_allclose(lasso.cv_loglik(weighted, weighted.grid(), folds, 0.0), scores, atol=1e-6)
    assert lasso.best_by_cv(weighted, weighted.grid(), folds, 0.0).step == lasso.best(scores)


@pytest.mark.parametrize("engine", ENGINES)
def test_twins_share_a_coefficient_and_constants_get_none(example, engine):
    X, y = example
    alone = ms.LassoLogistic(2, engine).fit(X, y)
    model = ms.LassoLogistic(2, engine).fit(X.assign(twin=X["M10"], mirror=5 - 2 * X["M10"], flat=0.1), y)
    assert model.twins_ == [["M10", "twin", "mirror"]]
    third = alone.coef_["M10"] / 3
    np.testing.assert_allclose(model.coef_[["M10", "twin", "mirror", "flat"]], [third, third, -third / 2, 0], atol=1e-7)


@pytest.mark.parametrize("engine", ENGINES)
def test_separated_groups_get_a_finite_fit(engine):
    X, y = problem(0)
    X[:, 0] += 50 * y
    model = ms.LassoLogistic(engine=engine).fit(X, y)
    assert model.penalty_ == pytest.approx(model.tuning_.index[0] / 100)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == 1


def test_a_tie_goes_to_the_simpler_model():
    assert lasso.best(np.array([-5.0, -3.0, -3.0 + 1e-9, -4.0])) == 1


def test_order_changes_nothing_and_columns_are_matched_by_name(example):
    X, y = example
    first, shuffled = ms.LassoLogistic(engine="native").fit(X, y), X.sample(frac=1, random_state=0).iloc[:, ::-1]
    second = ms.LassoLogistic(engine="native").fit(shuffled, y)
    np.testing.assert_allclose(second.coef_[X.columns], first.coef_, atol=1e-7)
    np.testing.assert_allclose(first.decision_function(shuffled), shuffled @ first.coef_ + first.intercept_)


@pytest.mark.r
@pytest.mark.parametrize(
    "settings", [{}, {"l2_penalty": 2.0}, {"criterion": "aic"}, {"penalty": 0, "l2_penalty": None}]
)
def test_both_engines_choose_the_same_penalty_and_features(example, settings):
    in_r, native = (ms.LassoLogistic(engine=engine, **settings).fit(*example) for engine in ("r", "native"))
    assert in_r.engine_ == ms.LassoLogistic(**settings).fit(*example).engine_ == "r"
    assert (in_r.penalty_, in_r.l2_penalty_) == (native.penalty_, native.l2_penalty_)
    assert (in_r.get_support() == native.get_support()).all()
    np.testing.assert_allclose(in_r.standardised_coef_, native.standardised_coef_, atol=1e-5)


@pytest.mark.r
def test_optl1_lands_beside_the_grids_best():
    X, y = problem(1, 60, 40)
    on_grid, searched = (ms.LassoLogistic(criterion=name).fit(X, y).penalty_ for name in ("cv", "optl1"))
    assert 100 ** (-1 / 29) < searched / on_grid < 100 ** (1 / 29)


@pytest.mark.r
@pytest.mark.realdata
def test_the_engines_agree_on_sacurine():
    study = real_study("sacurine")
    in_r, native = (
        ms.LassoLogistic(engine=name).fit(study.intensities, study.samples["gender"]) for name in ("r", "native")
    )
    assert in_r.penalty_ == native.penalty_
    np.testing.assert_allclose(in_r.standardised_coef_, native.standardised_coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"penalty": -1}, "at least 0"), ({"penalty": 0}, "both 0"), ({"criterion": "optl1"}, "R's own search")],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ms.InputError, match=message):
        ms.LassoLogistic(engine="native", **settings).fit(*problem(0))


def test_a_class_of_one_is_refused_by_name():
    with pytest.raises(ms.InputError, match='class "rare"'):
        ms.LassoLogistic(engine="native").fit(problem(0)[0], ["rare"] + ["common"] * 29)


@pytest.mark.parametrize("engine", ENGINES)
def test_tuning_stops_five_penalties_past_the_best_and_a_tenth_worse(engine):
    X, y = np.random.default_rng(0).normal(size=(60, 80)), np.arange(60) % 2
    whole = ms.LassoLogistic(engine="native", stop_early=False).fit(X, y).tuning_.to_numpy()
    last = next(k for k in range(30) if k >= whole[: k + 1].argmax() + 5 and whole[k] < 1.1 * whole[: k + 1].max())
    assert last < 20
    np.testing.assert_allclose(ms.LassoLogistic(engine=engine).fit(X, y).tuning_, whole[: last + 1], atol=1e-5)
