"""The single steps, against algebra and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import impute
from sklearn.utils.estimator_checks import parametrize_with_checks

from metabostat import preprocess as pp

STEPS = [pp.HalfMinimumImputer, pp.KNNImputer, pp.LogTransformer, pp.GlogTransformer, pp.FeatureScaler, pp.Normalizer]


def table(seed=0, gaps=0.15):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.lognormal(8, 1, (14, 9)), columns=[*"abcdefghi"]).mask(rng.random((14, 9)) < gaps)


@parametrize_with_checks([step() for step in [*STEPS, pp.PresenceFilter]])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("names", [[*"abcdefghi"], np.linspace(100, 200, 9)])
@pytest.mark.parametrize("step", [*STEPS, pp.PresenceFilter])
def test_columns_are_matched_by_name_and_the_input_is_untouched(step, names):
    X = table().set_axis(names, axis=1)
    fitted = step().fit(X)
    pd.testing.assert_frame_equal(fitted.transform(X.iloc[:, ::-1]), fitted.transform(X))
    pd.testing.assert_frame_equal(X, table().set_axis(names, axis=1))


@pytest.mark.parametrize("scaling", ["center", "uv", "pareto", "vast", "range", "level"])
def test_scalings_follow_van_den_berg(scaling):
    X = table().assign(constant=0.1)
    sd, mean = X.std(), X.mean()
    divisor = {
        "center": 1,
        "uv": sd,
        "pareto": sd**0.5,
        "vast": sd**2 / mean,
        "range": X.max() - X.min(),
        "level": mean,
    }
    found = pp.FeatureScaler(scaling).fit_transform(X)
    pd.testing.assert_frame_equal(found.iloc[:, :-1], ((X - mean) / divisor[scaling]).iloc[:, :-1])
    np.testing.assert_allclose(found["constant"], 0, atol=1e-15)


@pytest.mark.parametrize(("scale", "log"), [("log2", np.log2), ("log10", np.log10), ("ln", np.log)])
def test_half_minimum_is_the_same_on_every_scale(scale, log):
    X = table()
    pd.testing.assert_frame_equal(pp.HalfMinimumImputer().fit_transform(X), X.fillna(X.min() / 2))
    pd.testing.assert_frame_equal(pp.HalfMinimumImputer(scale).fit_transform(log(X)), log(X.fillna(X.min() / 2)))
    pd.testing.assert_frame_equal(pp.HalfMinimumImputer("unknown").fit_transform(X), X.fillna(X.min()))


@given(st.integers(0, 999), st.integers(1, 12))
def test_knn_is_scikit_learns(seed, k):
    train, new = table(seed), table(seed + 1)
    found, expected = (
        step(n_neighbors).fit(train).transform(new) for step, n_neighbors in ((pp.KNNImputer, k), (_sklearn_knn, k))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def _sklearn_knn(k):
    return impute.KNNImputer(n_neighbors=k)


def test_the_generalised_log_follows_its_formula_through_zero():
    x = np.array([[-3.0], [0], [2], [1e6]])
    np.testing.assert_allclose(pp.GlogTransformer(2).fit_transform(x), np.log2((x + np.sqrt(x**2 + 4)) / 2))


@pytest.mark.parametrize("method", ["pqn", "total", "median"])
def test_normalisation_removes_dilution_on_any_known_scale(method):
    X, dilution = table(), np.linspace(0.2, 5, 14)[:, None]
    fitted = pp.Normalizer(method).fit(X)
    pd.testing.assert_frame_equal(fitted.transform(X * dilution), fitted.transform(X))
    np.testing.assert_allclose(10 ** pp.Normalizer(method, "log10").fit_transform(np.log10(X)), fitted.transform(X))


def test_pqn_ignores_one_huge_peak():
    X = np.tile(np.arange(1.0, 10), (5, 1))
    X[0, 0] = 1000
    np.testing.assert_allclose(pp.Normalizer("pqn").fit_transform(X), X)


def test_presence_needs_four_fifths_of_one_group():
    X = pd.DataFrame({"one group": [1, 1, 1, 1, *[None] * 6], "neither": [1, 1, 1, None, None] * 2}, dtype=float)
    assert pp.PresenceFilter().fit(X, [0] * 5 + [1] * 5).get_support().tolist() == [True, False]
