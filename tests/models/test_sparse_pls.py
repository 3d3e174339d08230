import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import metabostat as ms
from metabostat.kernels.nipals import pls_path, sparse_path
from tests.ropls_cases import inputs
from tests.studies import gaussian_study


@pytest.mark.parametrize("name", ["two_class", "two_class_missing", "three_class"])
def test_without_sparsity_it_is_plsda(name):
    X, sheet = inputs(name)
    sparse = ms.SparsePLSDA(n_features=X.shape[1]).fit(X, sheet["group"])
    plain = ms.PLSDA(max_components=3).fit(X, sheet["group"])
    assert_allclose(sparse.q2_curve_.squeeze(), plain.q2_curve_)
    for attribute in ("scores_", "loadings_", "coef_", "vip_"):
        assert_allclose(getattr(sparse, attribute), getattr(plain, attribute))


def test_weights_are_soft_thresholded_correlations():
    X, sheet = inputs("two_class")
    correlation = X.corrwith(sheet["group"] == "control")
    shrunk = np.sign(correlation) * (correlation.abs() - correlation.abs().nlargest(8).iloc[-1]).clip(lower=0)
    model = ms.SparsePLSDA(2, 7).fit(X, sheet["group"])
    assert_allclose(model.weights_["p1"], shrunk / np.linalg.norm(shrunk))
    assert list((model.weights_ != 0).sum()) == [7, 7]


@pytest.mark.parametrize("name", ["two_class", "two_class_missing", "three_class"])
def test_features_outside_the_support_have_no_effect(name):
    X, sheet = inputs(name)
    model = ms.SparsePLSDA(2, 5).fit(X, sheet["group"])
    assert 5 <= len(model.get_support(indices=True)) <= 10
    assert_allclose(model.decision_function(X * np.where(model.get_support(), 1, 9)), model.decision_function(X))


@given(st.integers(0, 999), st.integers(3, 20), st.integers(1, 40))
def test_the_fast_path_is_the_plain_one(seed, n, p):
    rng = np.random.default_rng(seed)
    X, Y, new, sizes = rng.normal(size=(n, p)), rng.normal(size=(n, 1)), rng.normal(size=(4, p)), np.array([1, 3, 50])
    plain = np.stack([pls_path(X, Y, new, 4, keep) for keep in sizes], axis=1)
    assert_allclose(sparse_path(X, Y, new, 4, sizes), plain, atol=1e-8)


def test_tuning_finds_planted_markers():
    study = gaussian_study(40, 40, 300, n_markers=8)
    support = ms.SparsePLSDA().fit(study.intensities, study.samples["group"]).get_support()
    assert support[:8].all()
    assert support.sum() <= 20


def test_selection_is_repeated_in_each_fold():
    studies = (gaussian_study(20, 20, 838, seed) for seed in range(10))
    curves = [ms.SparsePLSDA().fit(s.intensities, s.samples["group"]).q2_curve_ for s in studies]
    assert np.mean(curves, axis=0).max() < 0


def test_identical_features_are_selected_together():
    study = gaussian_study(n_markers=1, shift=4)
    X = study.intensities.assign(twin=study.intensities["m0000"] * 3)
    model = ms.SparsePLSDA(1, 1).fit(X, study.samples["group"])
    assert list(X.columns[model.get_support()]) == ["m0000", "twin"]


@pytest.mark.parametrize("n_features", [0, 0.5, [], "all"])
def test_a_bad_count_is_refused(n_features):
    with pytest.raises(ms.InputError, match="n_features"):
        ms.SparsePLSDA(1, n_features).fit(np.eye(4), [0, 0, 1, 1])
