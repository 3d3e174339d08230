"""Ridge regression and the blend, against scikit-learn and refits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import metabostat as ms
from metabostat.kernels.ridge import RidgeSolver
from metabostat.models.linear_scores import LinearScoreClassifier, LinearScoreRegressor
from tests.studies import gaussian_study

QUICK = {"n_permutations": 3, "n_bootstraps": 0, "n_repeats": 1, "engine": "native"}


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)


@given(st.integers(0, 999), st.sampled_from([4, 40]), st.sampled_from([1, 3]), st.sampled_from([0, 10, 20]))
def test_leaving_subjects_out_equals_refitting_without_them(seed, n_features, most_repeats, position):
    rng = np.random.default_rng(seed)
    units = rng.permutation(np.repeat(np.arange(10), rng.integers(1, most_repeats + 1, 10)))
    X, y = rng.normal(size=(len(units), n_features)), rng.normal(size=len(units))
    solver = RidgeSolver(X, units)
    refits = cross_val_predict(
        Ridge(solver.penalties[position]), standardised(X), y, groups=units, cv=LeaveOneGroupOut()
    )
    np.testing.assert_allclose(solver.left_out_errors(y[:, None])[position, :, 0], y - refits, atol=1e-7)


@pytest.mark.parametrize("n_features", [5, 80])
def test_the_fit_is_scikit_learns_at_the_chosen_penalty(n_features):
    X = gaussian_study(n_features=n_features).intensities
    y = X.iloc[:, :4].sum(axis=1) + np.sin(np.arange(40))
    model = LinearScoreRegressor().fit(X, y)
    np.testing.assert_allclose(model.predict(X), Ridge(model.penalty_).fit(standardised(X), y).predict(standardised(X)))


def test_the_blend_is_the_mean_of_the_standardised_scores():
    study = gaussian_study(n_markers=3)
    X, y, lasso = study.intensities, study.samples["group"], ms.LassoLogistic(engine="native")
    scores = [standardised(model.fit(X, y).decision_function(X)) for model in (LinearScoreClassifier(), lasso)]
    blend = LinearScoreClassifier(lasso).fit(X, y).decision_function(X)
    np.testing.assert_allclose(standardised(blend), standardised(np.mean(scores, axis=0)), atol=1e-7)


@pytest.mark.parametrize("n_groups", [2, 3])
def test_the_batch_of_shuffles_equals_the_plain_estimator(n_groups):
    study = gaussian_study(21, 21, 30, n_markers=4)
    study = ms.Study(study.intensities, study.samples.assign(group=np.arange(42) * n_groups // 42))
    result = ms.compare_methods(study, "group", arms={"fast": "ridge", "plain": LinearScoreClassifier()}, **QUICK)
    fast, plain = result.validation.values()
    np.testing.assert_allclose(
        [fast.q2, fast.balanced_accuracy, *fast.null], [plain.q2, plain.balanced_accuracy, *plain.null]
    )
