import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import metabostat as ms
from metabostat.kernels.scaling import SCALINGS
from tests.ropls_cases import inputs


@given(st.integers(0, 999), st.integers(8, 30), st.integers(2, 60), st.integers(0, 4), st.sampled_from(SCALINGS))
def test_opls_predicts_as_pls_with_one_more_component(seed, n, p, count, scaling):
    rng = np.random.default_rng(seed)
    X, y, new = rng.lognormal(size=(n, p)), rng.normal(size=n), rng.lognormal(size=(5, p))
    opls, pls = ms.OPLS(count, scaling=scaling).fit(X, y), ms.PLS(count + 1, scaling=scaling).fit(X, y)
    assert_allclose(opls.predict(new), pls.predict(new), atol=1e-8)
    assert opls.r2y_ == pytest.approx(pls.r2y_)
    assert opls.explained_.sum().tolist() == pytest.approx([opls.r2x_, opls.r2y_])
    curves = ms.OPLS(scaling=scaling), ms.PLS(scaling=scaling, max_components=6)
    assert_allclose(*(model.fit(X, y).q2_curve_ for model in curves), atol=1e-7)


def test_orthogonal_scores_are_unrelated_to_the_classes_and_follow_for_new_rows():
    X, sheet = inputs("two_class")
    model = ms.OPLSDA(2).fit(X, sheet["group"])
    assert_allclose(model.orthogonal_scores_.groupby(sheet["group"]).mean(), 0, atol=1e-12)
    assert_allclose(model.transform_orthogonal(X.iloc[:3, ::-1]), model.orthogonal_scores_.iloc[:3])
    assert (model.orthogonal_vip_**2).mean() == pytest.approx(1)


def test_no_orthogonal_component_is_a_model_too():
    X, sheet = inputs("two_class")
    model = ms.OPLSDA(0).fit(X, sheet["group"])
    assert model.transform_orthogonal(X).shape == model.orthogonal_scores_.shape == (40, 0)
    assert (model.orthogonal_vip_ == 0).all()


@pytest.mark.parametrize("name", ["two_class", "two_class_missing"])
def test_s_plot_is_covariance_and_correlation_with_the_score(name):
    X, sheet = inputs(name)
    model = ms.OPLSDA(1, scaling="pareto").fit(X, sheet["group"])
    score = model.scores_["p1"]
    assert_allclose(model.s_plot_["covariance"], (X / X.std() ** 0.5).apply(score.cov))
    assert_allclose(model.s_plot_["correlation"], X.corrwith(score))


@pytest.mark.realdata
def test_leak_free_q2_on_sacurine():
    X, sheet = inputs("sacurine")
    model = ms.OPLSDA(cv=np.arange(len(X)) % 7).fit(X, sheet["gender"])
    assert_allclose(model.q2_curve_[[0, 1, 2, 4]], [0.394, 0.546, 0.591, 0.584], atol=5e-4)
    assert (model.n_orthogonal_, (model.vip_ > 1).sum()) == (2, 35)


def test_more_than_one_response_is_refused():
    X, sheet = inputs("three_class")
    with pytest.raises(ms.InputError, match="one response"):
        ms.OPLS().fit(X, sheet[["y1", "y2"]])


def test_three_classes_have_two_predictive_components_and_orthogonal_ones_that_ignore_them():
    X, sheet = inputs("three_class")
    model, Y = ms.OPLSDA(2).fit(X, sheet["group"]), np.eye(3)[np.unique(sheet["group"], return_inverse=True)[1]]
    assert list(model.explained_.index) == ["p1", "p2", "o1", "o2"]
    assert_allclose(Y.T @ model.orthogonal_scores_, 0, atol=1e-8)
    # The definition, in matrices: filter X twice, and regress the classes on its projection onto their means.
    left = ((X - X.mean()) / X.std()).to_numpy()
    W = np.linalg.svd(left.T @ (Y - Y.mean(axis=0)), full_matrices=False)[0][:, :2]
    for name in ("o1", "o2"):
        t = left @ np.linalg.svd((left - left @ W @ W.T).T @ left @ W)[0][:, :1]
        assert_allclose(np.abs(model.orthogonal_scores_[name]), np.abs(t[:, 0]), atol=1e-8)
        left = left - t @ np.linalg.pinv(t) @ left
    assert_allclose(model.decision_function(X), Y.mean(axis=0) + left @ W @ np.linalg.pinv(left @ W) @ Y, atol=1e-8)
    assert_allclose(X @ model.coef_ + model.intercept_, model.decision_function(X), atol=1e-8)
    assert (model.vip_**2).mean() == pytest.approx(1)
    assert model.explained_["r2y"].sum() == pytest.approx(model.r2y_)


def test_three_classes_are_tuned_and_validated():
    X, sheet = inputs("three_class")
    folds = np.arange(len(X)) % 4
    tuned = ms.OPLSDA(cv=folds).fit(X, sheet["group"])
    found = ms.validate(ms.OPLSDA(1), X, sheet["group"], cv=folds, n_permutations=0)
    assert found.q2 == pytest.approx(tuned.q2_curve_[1], abs=0.01)
