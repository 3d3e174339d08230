"""Bootstrap frequencies, stability selection and VIP q-values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import metabostat as ms
from metabostat.arms.vip_q import Importance
from metabostat.datasets.two_groups import correlated_noise
from metabostat.kernels import lasso
from metabostat.resampling.arguments import read_dataset
from tests.optimality import logistic_problem
from tests.studies import gaussian_study


def data(n=20, p=100, seed=0, n_markers=3, shift=2.0):
    study = gaussian_study(n, n, p, seed, n_markers, shift)
    return study.intensities, study.samples["group"]


@pytest.mark.parametrize("model", [ms.LassoLogistic(), ms.OPLSDA()], ids=repr)
def test_the_fast_bootstrap_equals_refitting_the_repeated_rows(model):
    fast, plain = (ms.bootstrap_selection(each, *data(), n_bootstraps=15) for each in (model, make_pipeline(model)))
    pd.testing.assert_series_equal(fast, plain)
    assert set(fast.nlargest(3, keep="all").index) >= {"m0000", "m0001", "m0002"}


def test_copies_of_a_sample_do_not_tune_the_penalty_on_themselves():
    # With copies in different folds, a resample of this noise selects a median of 16 features.
    sizes = [
        ms.bootstrap_selection(ms.LassoLogistic(), *data(20, 800, seed, 0), n_bootstraps=1, random_state=seed).sum()
        for seed in range(21)
    ]
    assert np.median(sizes) <= 3


def test_a_grid_search_too_keeps_copies_in_one_fold():
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(ms.LassoLogistic(), {"penalty": [0.5, 3, 20]}, scoring="neg_log_loss", cv=cv)
    sizes = [ms.bootstrap_selection(search, *data(20, 300, seed, 0), n_bootstraps=1).sum() for seed in range(7)]
    assert np.median(sizes) <= 3


def test_a_pipelines_selection_is_traced_to_the_features():
    found = ms.bootstrap_selection(
        make_pipeline(SelectKBest(k=3), KNeighborsClassifier()), *data(shift=4), n_bootstraps=5
    )
    assert found[found > 0].to_dict() == {"m0000": 1, "m0001": 1, "m0002": 1}
    with pytest.raises(ms.InputError, match="shows no selection"):
        ms.bootstrap_selection(KNeighborsClassifier(), *data(), n_bootstraps=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: ms.bootstrap_selection(ms.LassoLogistic(), X, y, n_bootstraps=20),
        lambda X, y: ms.stability_selection(ms.LassoLogistic(), X, y, n_pairs=10).frequency,
        lambda X, y: ms.vip_test(ms.PLSDA(), X, y, n_permutations=100, n_bootstraps=10).astype(float),
    ],
)
def test_order_changes_nothing(call):
    X, y = data()
    np.testing.assert_allclose(
        call(X.sample(frac=1, random_state=0).iloc[:, ::-1], y).loc[X.columns], call(X, y), atol=1e-9
    )


@pytest.mark.parametrize("ridge", [0.0, 5.0])
def test_a_half_sample_selects_what_the_estimator_does_just_before_the_limit(ridge):
    X, y = data()
    problem = logistic_problem(X.to_numpy(), (y == "b").to_numpy())
    fits = (
        ms.LassoLogistic(penalty, "native", l2_penalty=ridge).fit(X, y).get_support() for penalty in problem.grid(120)
    )
    expected = next(fits)
    while (following := next(fits)).sum() <= 6:
        expected = following
    np.testing.assert_array_equal(lasso.first_to_enter(problem, 6, ridge), expected)


@pytest.mark.parametrize("ridge", [0.0, 5.0])
def test_stability_selection_finds_the_markers_within_its_bound(ridge):
    found = ms.stability_selection(ms.LassoLogistic(l2_penalty=ridge), *data(30, 300))
    assert found.selected[found.selected].index.tolist() == ["m0000", "m0001", "m0002"]
    assert found.expected_false == pytest.approx(found.frequency.sum() ** 2 / (0.5 * 300))
    assert found.expected_false <= 1


@pytest.mark.parametrize("model", [ms.PLSDA(3), ms.OPLSDA(2, scaling="pareto")], ids=repr)
def test_the_batched_importance_is_the_estimators_vip_unnormalised(model):
    X, y = data()
    scaled = ms.preprocess.FeatureScaler(model.scaling).fit_transform(X)
    expected = model.fit(X, y).vip_ * np.linalg.norm(scaled.T @ (y == "b"))
    np.testing.assert_allclose(Importance(model, read_dataset(model, X, y, None)[0])(None, 1)[0], expected, rtol=1e-8)


@pytest.mark.parametrize("model", [ms.PLSDA(), ms.OPLSDA()], ids=repr)
def test_vip_q_values_find_planted_markers_and_not_their_correlates(model):
    power, false_share, y = [], [], np.repeat([0, 1], [81, 69])
    for seed in range(8):
        X = correlated_noise(150, 650, np.random.default_rng(seed)) + 0.9 * np.outer(y, np.arange(650) < 15)
        chosen = ms.vip_test(model, X, y, n_permutations=200, n_bootstraps=0)["selected"].to_numpy()
        power.append(chosen[:15].mean())
        false_share.append(chosen[15:].sum() / chosen.sum())
    assert np.mean(power) >= 0.9
    assert np.mean(false_share) <= 0.05 + 2 * stats.sem(false_share)


def test_vip_above_one_selects_a_third_of_noise_and_its_q_value_none():
    found = ms.vip_test(ms.OPLSDA(1), *data(20, 500, n_markers=0))
    assert (found["vip"] > 1).mean() == pytest.approx(0.32, abs=0.04)
    assert not found["selected"].any()
    assert stats.kstest(found["p_permutation"], "uniform").pvalue > 0.01
    assert found["vip"].between(found["vip_low"], found["vip_high"]).mean() > 0.9


def test_vip_test_takes_gaps_a_quantity_and_three_classes():
    X, y = data(15, 12, shift=3)
    options = {"n_permutations": 100, "n_bootstraps": 0}
    with_gaps = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    assert ms.vip_test(ms.PLSDA(1), with_gaps, y, **options)["selected"].tolist() == [True] * 3 + [False] * 9
    assert (
        ms.vip_test(ms.PLSDA(2), X, y.where(np.arange(30) % 3 > 0, "c"), **options)["p_association"].idxmin() < "m0003"
    )
    quantity = X["m0005"] + np.sin(np.arange(30))
    found = ms.vip_test(ms.PLS(1), X, quantity, **options)
    assert found.index[found["selected"]].tolist() == ["m0005"]
