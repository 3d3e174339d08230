import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import decomposition

import metabostat as ms
from metabostat.kernels.principal import cell_errors


def low_rank(n, p, rank=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)) + rng.normal(0, 0.5, (n, p))


def test_scores_t2_and_distance_follow_from_scikit_learn():
    X, new = np.split(low_rank(50, 20), [40])
    model, peer = ms.PCA(3, scaling="center").fit(X), decomposition.PCA(3).fit(X)
    assert_allclose(model.transform(new), peer.transform(new))
    assert_allclose(model.explained_["r2x"], peer.explained_variance_ratio_)
    for rows, found in ((X, model.diagnostics_), (new, model.diagnose(new))):
        scores = peer.transform(rows)
        assert_allclose(found["t2"], (scores**2 / peer.explained_variance_).sum(axis=1))
        assert_allclose(found["distance"], np.linalg.norm(rows - peer.inverse_transform(scores), axis=1))


def test_t2_allows_for_scores_that_are_not_centred():
    model = ms.PCA(3, scaling="none").fit(low_rank(30, 10) + 5)
    scores = model.scores_.to_numpy()
    expected = cdist(scores, [scores.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(scores.T))) ** 2
    assert_allclose(model.t2_, expected[:, 0])


@pytest.mark.parametrize(("n", "p"), [(60, 15), (30, 300)])
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_cross_validation_finds_the_rank(n, p, gaps):
    X = low_rank(n, p)
    X[np.random.default_rng(1).random(X.shape) < gaps] = np.nan
    assert ms.PCA().fit(X).n_components_ == 3


def test_features_seen_once_or_in_one_fold_do_not_swamp_q2():
    X, rare, folds = low_rank(42, 30), np.full((42, 2), np.nan), np.arange(42) % 7
    rare[0, 0], rare[[1, 8], 1] = 1e6, (1e6, 1e6 + 9)
    assert_allclose(ms.PCA(cv=folds).fit(np.c_[X, rare]).q2_curve_, ms.PCA(cv=folds).fit(X).q2_curve_, atol=0.01)


def test_noise_gets_one_component_and_no_positive_q2():
    model = ms.PCA().fit(np.random.default_rng(0).normal(size=(40, 200)))
    assert model.n_components_ == 1
    assert model.q2_curve_.max() < 0


def test_each_cell_is_predicted_without_itself():
    rng = np.random.default_rng(0)
    new, loadings = rng.normal(size=(4, 7)), np.linalg.qr(rng.normal(size=(7, 2)))[0]
    press = 0
    for j in range(7):
        scores = np.linalg.lstsq(np.delete(loadings, j, 0), np.delete(new, j, 1).T)[0]
        press += ((new[:, j] - loadings[j] @ scores) ** 2).sum()
    assert cell_errors(new, loadings, 2, np.ones(7))[1] == pytest.approx(press)


def test_limits_flag_about_five_percent_of_training_and_of_new_rows():
    rates = []
    for seed in range(40):
        X, new = np.split(low_rank(130, 100, seed=seed), [30])
        model = ms.PCA(3).fit(X)
        tables = model.diagnostics_, model.diagnose(new)
        rates.append([(table[name] > table[f"{name}_limit"]).mean() for table in tables for name in ("t2", "distance")])
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.025)


def test_both_kinds_of_outlier_are_flagged_and_kept():
    X = low_rank(60, 40)
    X[0] *= 6
    X[1] += np.random.default_rng(5).normal(0, 2, 40)
    model = ms.PCA(3).fit(X)
    assert model.t2_[0] > model.t2_limit_
    assert model.distance_[1] > model.distance_limit_
    assert model.outliers_[:2].all()
    assert len(model.scores_) == 60


@pytest.mark.parametrize("n", [2, 3, 6])
def test_a_model_of_full_rank_flags_no_rounding_error(n):
    model = ms.PCA(10).fit(low_rank(n, 20))
    assert model.n_components_ == n - 1
    assert not model.outliers_.any()


def test_the_sign_of_two_tied_loadings_does_not_depend_on_their_order():
    X = low_rank(20, 2)
    assert_allclose(ms.PCA(2).fit(X).scores_, ms.PCA(2).fit(X[:, ::-1]).scores_)


def test_bad_input_is_refused():
    with pytest.raises(ms.InputError, match="constant"):
        ms.PCA().fit(np.ones((5, 3)))
    with pytest.raises(ms.InputError, match="between 0 and 1"):
        ms.PCA(confidence=95).fit(low_rank(9, 4))
