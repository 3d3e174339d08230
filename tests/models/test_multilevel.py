import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.cross_decomposition import PLSRegression

import metabostat as ms
from metabostat.models.latent.multilevel import within_subject


def paired(n=24, shift=1.5, seed=0):
    rng = np.random.default_rng(seed)
    subjects, after = np.repeat(np.arange(n), 2), np.tile([0, 1], n)
    values = rng.normal(0, 10, (n, 40))[subjects] + rng.normal(size=(2 * n, 40))
    values[:, :8] += shift * after[:, None]
    ids = [f"s{i:02d}" for i in range(2 * n)]
    X = pd.DataFrame(values, ids).add_prefix("m")
    return X, pd.Series(np.where(after, "treated", "baseline"), ids), pd.Series(subjects, ids)


@pytest.mark.parametrize("model", [ms.PLSDA(2), ms.OPLSDA(1)])
def test_it_is_pls_of_the_within_subject_deviations(model):
    X, y, subjects = paired()
    within = X - X.groupby(subjects).transform("mean")
    expected = PLSRegression(2).fit(within[:30], y[:30] == "treated").predict(within[30:]) - 0.5
    fitted = pickle.loads(pickle.dumps(clone(ms.Multilevel(model)).fit(X[:30], y, groups=subjects[::-1])))
    assert_allclose(fitted.decision_function(X.iloc[30:, ::-1], groups=subjects), expected)
    assert_allclose(fitted.transform(X[:30], subjects), fitted.scores_)
    assert is_classifier(fitted)


def test_it_finds_an_effect_that_differences_between_subjects_hide():
    X, y, subjects = paired()
    model = ms.Multilevel(ms.OPLSDA()).fit(X, y, subjects)
    assert model.q2_curve_.max() > 0.6
    assert ms.OPLSDA().fit(X, y, subjects).q2_curve_[0] < 0.1
    assert set(model.vip_.nlargest(8).index) == set(X.columns[:8])
    assert model.score(*paired(seed=1)) > 0.9


def test_mirror_images_stay_in_one_fold():
    curves = [ms.Multilevel(ms.PLSDA()).fit(*paired(shift=0, seed=seed)).q2_curve_ for seed in range(10)]
    assert np.mean(curves, axis=0).max() < 0


def test_subjects_without_a_change_are_left_out_and_listed():
    X, y, subjects = paired()
    model = ms.Multilevel(ms.PLSDA(cv=subjects[1:].to_numpy() % 4)).fit(X[1:], y, subjects)
    assert list(model.left_out_) == ["s01"]
    assert_allclose(model.coef_, ms.Multilevel(ms.PLSDA(cv=subjects % 4)).fit(X[2:], y, subjects).coef_)
    with pytest.warns(ms.MetabostatWarning, match="s01"):
        assert model.decision_function(X[1:], subjects)[0] == pytest.approx(0)


def test_constants_stay_zero_and_lone_values_become_gaps():
    found = within_subject(np.array([[0.1, 1, 5], [0.1, 3, np.nan], [0.1, np.nan, np.nan]]), np.zeros(3))
    np.testing.assert_array_equal(found, [[0, -1, np.nan], [0, 1, np.nan], [0, np.nan, np.nan]])


def test_misuse_is_refused():
    X, y, subjects = paired()
    model = ms.Multilevel(ms.PLSDA(1))
    with pytest.raises(ms.InputError, match="subject of each row"):
        model.fit(X, y, subjects).predict(X)
    with pytest.raises(ms.InputError, match="does not change within any subject"):
        model.fit(X, subjects % 2, subjects)
    with pytest.raises(ms.InputError, match="divides by the mean"):
        model.set_params(model__scaling="level").fit(X, y, subjects)
