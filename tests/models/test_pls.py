import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, RepeatedKFold, cross_val_predict

import metabostat as ms
from tests.ropls_cases import inputs
from tests.studies import gaussian_study


@pytest.mark.parametrize("responses", [["y1"], ["y1", "y2"]])
def test_q2_curve_is_that_of_scikit_learn_refitted_in_each_fold(responses):
    X, sheet = inputs("three_class")
    Y, folds = sheet[responses], np.arange(len(X)) % 5
    model = ms.PLS(max_components=4, cv=folds).fit(X, Y)
    for count, q2 in model.q2_curve_.items():
        peer = PLSRegression(count, tol=1e-22, max_iter=5000)
        held_out = cross_val_predict(peer, X, Y, cv=PredefinedSplit(folds)).reshape(Y.shape)
        assert q2 == pytest.approx(1 - (((Y - held_out) ** 2).sum() / ((Y - Y.mean()) ** 2).sum()).mean(), abs=1e-8)
    assert model.n_components_ == (model.q2_curve_ >= model.q2_curve_.max() - 0.01).idxmax()


def test_repeats_are_averaged():
    X, sheet = inputs("three_class")
    pairs = list(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X))
    both, first, second = (ms.PLS(cv=cv).fit(X, sheet["y1"]).q2_curve_ for cv in (pairs, pairs[:3], pairs[3:]))
    assert_allclose(both, (first + second) / 2)


def test_all_components_give_least_squares():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, 5)), rng.normal(size=(30, 2))
    model = ms.PLS(5).fit(X, Y)
    assert_allclose(np.vstack([model.intercept_, model.coef_]), np.linalg.lstsq(np.c_[np.ones(30), X], Y)[0])


def test_components_past_the_rank_add_nothing_and_the_simpler_model_wins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 12))
    model = ms.PLS().fit(X, X[:, 0])
    assert_allclose(model.q2_curve_.loc[2:], 1)
    assert model.n_components_ <= 2


@pytest.mark.parametrize("size", [3, 20])
def test_noise_has_no_positive_q2(size):
    studies = (gaussian_study(size, size, 500, seed) for seed in range(15))
    curves = [ms.PLSDA(max_components=3).fit(s.intensities, s.samples["group"]).q2_curve_ for s in studies]
    assert (np.mean(curves, axis=0) < 0).all()


def test_repeat_injections_and_copies_stay_in_one_fold():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(20), 3)
    copies, y = rng.normal(size=(20, 300))[subjects], subjects % 2
    repeats = copies + rng.normal(0, 0.1, copies.shape)
    assert ms.PLSDA().fit(repeats, y).q2_curve_.max() > 0.8
    assert ms.PLSDA().fit(repeats, y, groups=subjects).q2_curve_.max() < 0.15
    assert ms.PLSDA().fit(copies, y).q2_curve_.max() < 0.15


def test_the_second_sorted_class_is_positive():
    study = gaussian_study(n_markers=5, shift=3)
    X, y = study.intensities, study.samples["group"].astype(pd.CategoricalDtype(["b", "unused", "a"]))
    model = ms.PLSDA(1).fit(X, y)
    assert list(model.classes_) == ["a", "b"]
    assert (model.coef_.iloc[:5] > 0).all()
    assert_allclose(model.decision_function(X), PLSRegression(1).fit(X, y == "b").predict(X) - 0.5)
    assert model.score(X, y[::-1]) == 1


def test_a_constant_response_column_is_predicted_as_it_is():
    X, sheet = inputs("three_class")
    model = ms.PLS(2).fit(X, pd.DataFrame({"flat": 4.0, "y1": sheet["y1"]}))
    assert_allclose(model.predict(X), np.c_[np.full(len(X), 4.0), PLSRegression(2).fit(X, sheet["y1"]).predict(X)])
    assert '"flat"' in model.notes_[0]


def test_selectivity_ratio_is_that_of_the_target_projection():
    X, sheet = inputs("three_class")
    Z = ((X - X.mean()) / X.std()).to_numpy()
    direction = PLSRegression(3, scale=False).fit(Z, sheet["y1"]).coef_[0]
    t = Z @ direction / np.linalg.norm(direction)
    explained = np.outer(t, Z.T @ t / (t @ t))
    expected = explained.var(axis=0) / (Z - explained).var(axis=0)
    assert_allclose(ms.PLS(3).fit(X, sheet["y1"]).selectivity_ratio_, expected)
    assert_allclose(ms.OPLS(2).fit(X, sheet["y1"]).selectivity_ratio_, expected)
    assert list(ms.PLSDA(2).fit(X, sheet["group"]).selectivity_ratio_) == ["A", "B", "C"]
