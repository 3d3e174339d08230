"""What holds for every latent-variable estimator."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import metabostat as ms
from metabostat.kernels.scaling import SCALINGS
from tests.ropls_cases import MODELS, estimator_differences, inputs, stops_early

SUPERVISED = [ms.PLS, ms.PLSDA, ms.OPLS, ms.OPLSDA, ms.SparsePLSDA]
ALL = [ms.PCA, *SUPERVISED]


def example(name="two_class"):
    X, sheet = inputs(name)
    return X, sheet["group"].astype("category").cat.codes


def output(model, X):
    return next(getattr(model, name) for name in ("decision_function", "predict", "transform") if hasattr(model, name))(
        X
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", ALL)
def test_scikit_learn_checks(kind):
    results = check_estimator(kind(), on_fail=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("name", MODELS)
def test_recorded_ropls_model(name):
    # ropls stops at a step of 1e-6; what remains is that step times r/(1 − r), for a convergence rate r below 0.9.
    tolerance = 1e-5 if stops_early(name) else 1e-8
    assert {key: value for key, value in estimator_differences(name, "native").items() if not value < tolerance} == {}


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in ALL for name in ("two_class", "two_class_missing")]
    + [(ms.PLSDA, "three_class"), (ms.SparsePLSDA, "three_class")],
)
def test_order_of_rows_and_columns_changes_nothing(kind, name):
    X, y = example(name)
    shuffled = X.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    first, second = kind().fit(X, y), kind().fit(shuffled, y)
    assert_allclose(second.q2_curve_, first.q2_curve_, atol=1e-8)
    assert_allclose(second.scores_.loc[X.index], first.scores_, atol=1e-8)
    assert_allclose(second.loadings_.loc[X.columns], first.loadings_, atol=1e-8)
    assert_allclose(output(second, X), output(first, X), atol=1e-8)


@pytest.mark.parametrize("kind", SUPERVISED)
@given(scaling=st.sampled_from(SCALINGS), count=st.integers(1, 4), gaps=st.booleans())
def test_coefficients_are_in_the_units_of_x(kind, scaling, count, gaps):
    complete, y = example()
    X = complete.mask(np.random.default_rng(count).random(complete.shape) < 0.1 * gaps)
    model = kind(count, scaling=scaling, **({"n_features": 9} if kind is ms.SparsePLSDA else {})).fit(X, y)
    assert_allclose(complete @ model.coef_ + model.intercept_, output(model, complete), atol=1e-9)
    assert_allclose(model.transform(X), model.scores_, rtol=1e-8, atol=1e-8)
    assert (model.vip_**2).mean() == pytest.approx(1)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("scaling", ["uv", "none"])
def test_constant_features_keep_their_row_and_have_no_effect(kind, scaling):
    X, y = example()
    wider = X.assign(flat=0.1, empty=np.nan)
    plain, model = kind(2, scaling=scaling).fit(X, y), kind(2, scaling=scaling).fit(wider, y)
    assert list(model.constant_.index[model.constant_]) == ["flat", "empty"]
    assert (model.weights_.loc[["flat", "empty"]] == 0).all(axis=None)
    assert '"flat"' in model.notes_[0]
    assert_allclose(output(model, X.assign(flat=1e9, empty=-4.0)), output(plain, X), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("kind", ALL)
def test_a_feature_constant_within_a_fold_leaves_everything_finite(kind):
    X, y = example()
    model = kind().fit(X.assign(rare=np.eye(len(X))[0]), y)
    tables = [value for value in vars(model).values() if isinstance(value, pd.Series | pd.DataFrame)]
    assert all(np.isfinite(table.to_numpy(float)).all() for table in tables)


@pytest.mark.parametrize("kind", ALL)
def test_more_components_than_the_rank_are_capped_and_recorded(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 30))
    model = kind(8).fit(X, np.arange(20) % 2)
    assert (model.n_orthogonal_ + 1 if kind in (ms.OPLS, ms.OPLSDA) else model.n_components_) == 3
    assert "capped" in model.notes_[0]
    assert model.r2x_ == pytest.approx(1)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_table_with_nothing_in_it_predicts_the_mean(kind):
    model = kind(1)
    model = model.set_params(**({"n_features": 1} if kind is ms.SparsePLSDA else {}))
    model.fit(np.ones((8, 3)), [0, 0, 0, 0, 0, 1, 1, 1])
    assert_allclose(output(model, np.eye(3)), 3 / 8 - 0.5 * hasattr(model, "classes_"))
    assert (model.r2y_, model.vip_.max()) == (0, 0)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("names", [lambda n: [f"m{j}" for j in range(n)], lambda n: np.linspace(9, 1, n)])
def test_columns_are_matched_by_name(kind, names):
    X, y = example()
    X = X.set_axis(names(X.shape[1]), axis=1)
    model = pickle.loads(pickle.dumps(kind(2).fit(X, y)))
    assert_allclose(output(model, X.iloc[:, ::-1].assign(note="text")), output(model, X))
    with pytest.raises(ms.InputError, match=f'lacks the features "{X.columns[0]}"'):
        output(model, X.iloc[:, 1:])


@pytest.mark.parametrize("kind", ALL)
def test_wide_data_build_no_square_matrix_of_features(kind):
    X = np.random.default_rng(0).normal(size=(12, 6000))
    tracemalloc.start()
    kind().fit(X, np.arange(12) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10


@pytest.mark.parametrize("kind", ALL)
def test_refitting_forgets_and_inputs_stay_unchanged(kind):
    X, y = example("two_class_missing")
    values = X.to_numpy(copy=True)
    fixed = kind(1, **({"n_features": 5} if kind is ms.SparsePLSDA else {}))
    model = kind().fit(values, y).set_params(**fixed.get_params()).fit(values, y)
    assert not hasattr(model, "q2_curve_")
    assert_allclose(values, X)
    assert_allclose(output(model, values), output(clone(fixed).fit(values, y), values))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.assign(M03=np.inf), y), 'infinite values in the columns "M03"'),
        (lambda X, y: (X.assign(sex="F"), y), 'columns "sex"'),
        (lambda X, y: (X.mul([np.nan] + [1] * 39, axis=0), y), "only NaN for the samples"),
        (lambda X, y: (X, y.iloc[1:]), "it lacks"),
        (lambda X, y: (X, y.mask(y.index == y.index[0])), "NaN for the samples"),
        (lambda X, y: (X, y.mask(y.index == y.index[0], 7)), 'class "7" has only 1 sample'),
        (lambda X, y: (X, y * 0), "only one class"),
        (lambda X, y: (X, X["M01"]), "use PLS, OPLS"),
    ],
)
def test_bad_data_are_refused_by_name(change, message):
    with pytest.raises(ms.InputError, match=message):
        ms.PLSDA().fit(*change(*example()))


@pytest.mark.parametrize("kind", [ms.PCA, ms.PLS, ms.OPLSDA])
@pytest.mark.parametrize(
    ("count", "settings"), [(-1, {}), (1.5, {}), (1, {"scaling": "z"}), (1, {"engine": "R"}), (None, {"cv": 1})]
)
def test_bad_settings_are_refused(kind, count, settings):
    with pytest.raises(ms.InputError):
        kind(count, **settings).fit(*example())
