"""Nested cross-validation: the fast paths equal plain refits, and nothing leaks."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import metabostat as ms
from metabostat.arms.estimator import EstimatorLearner
from metabostat.arms.fold import Fold, Split
from metabostat.arms.pls import PLSLearner
from metabostat.resampling import metrics
from metabostat.resampling.arguments import read_dataset
from tests.studies import gaussian_study, real_study


def data(n=15, p=40, seed=0, n_markers=4):
    study = gaussian_study(n, n, p, seed, n_markers)
    return study.intensities, study.samples["group"]


MODELS = [
    ms.OPLSDA(),
    ms.OPLSDA(2, scaling="pareto"),
    ms.PLSDA(scaling="range"),
    ms.PLSDA(40, scaling="center"),
    ms.LassoLogistic(engine="native"),
    ms.LassoLogistic(1.0, "native", l2_penalty=2.0),
]


@pytest.mark.parametrize("p", [3, 120])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_predictions_and_metrics_are_those_of_a_plain_loop(model, p):
    X, y = data(p=p)
    found = ms.validate(model, X, y, n_permutations=0, n_repeats=1)
    folds, truth = found.folds[0].to_numpy(), (y == "b").to_numpy()
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    plain = cross_val_predict(model, X, y, cv=PredefinedSplit(folds), method=method)
    plain = plain[:, 1] if plain.ndim == 2 else plain + 0.5
    np.testing.assert_allclose(found.predictions["predicted"], plain, atol=1e-7)
    assert found.q2 == pytest.approx(r2_score(truth, plain), abs=1e-7)
    assert found.auc == pytest.approx(np.mean([roc_auc_score(truth[folds == k], plain[folds == k]) for k in range(7)]))
    called = cross_val_predict(model, X, y, cv=PredefinedSplit(folds))
    assert found.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, called))


@given(
    st.integers(0, 999),
    st.sampled_from([ms.OPLSDA, ms.PLSDA]),
    st.sampled_from([0.1, 0.9, 1.0]),
    st.sampled_from([6, 60]),
)
def test_a_batch_of_labellings_with_their_own_features_equals_refitting_each(seed, kind, share, p):
    rng, model, (X, y) = np.random.default_rng(seed), kind(), data(10, p, seed)
    problem, inner = read_dataset(model, X, y, None)[0], np.arange(20) % 5
    labellings = np.array([rng.permutation(problem.y) for _ in range(4)])
    fold, masks = Fold.of(problem, Split(inner == 0, labellings, inner, select=True)), rng.random((4, p)) < share
    fast = PLSLearner(model).fit(fold, masks)
    plain = EstimatorLearner(clone(model).set_params(cv=fold.inner), 0).fit(replace(fold, inner=None), masks)
    np.testing.assert_allclose(fast.predicted, plain.predicted, atol=1e-8)
    np.testing.assert_array_equal(fast.selected, plain.selected)


def q2_of_one_component(X, labellings, folds):
    """Cross-validated PLS in closed form: y is regressed on the score Z Zᵀy."""
    press = 0
    for held in folds == np.unique(folds)[:, None]:
        Z, mean = (X - X[~held].mean(axis=0)) / X[~held].std(axis=0), labellings[:, ~held].mean(axis=1, keepdims=True)
        scores = (labellings[:, ~held] - mean) @ Z[~held] @ Z.T
        slope = (scores * labellings)[:, ~held].sum(axis=1) / (scores[:, ~held] ** 2).sum(axis=1)
        press += ((mean + slope[:, None] * scores - labellings)[:, held] ** 2).sum(axis=1)
    return 1 - press / labellings.var(axis=1) / len(X)


@pytest.mark.parametrize(("n", "n_folds"), [(4, 8), (8, 4)], ids=["leave one out", "inside four folds"])
def test_the_permutation_null_is_drawn_from_every_labelling_written_out(n, n_folds):
    X, y = data(n, 10, n_markers=1)
    folds, truth = np.arange(2 * n) % n_folds, (y == "b").to_numpy(dtype=float)
    every = np.array([np.isin(range(2 * n), cases) for cases in combinations(range(2 * n), n)], dtype=float)
    if n_folds < 2 * n:
        every = every[(every @ np.eye(n_folds)[folds] == 2).all(axis=1)]
    exact, (real,) = (q2_of_one_component(X.to_numpy(), each, folds) for each in (every, truth[None]))
    found = ms.validate(ms.PLSDA(1), X, y, cv=folds, n_permutations=1999)
    assert found.tested == pytest.approx(real)
    assert np.abs(found.null[:, None] - exact).min(axis=1).max() < 1e-9
    assert found.p == pytest.approx((exact >= real - 1e-9).mean(), abs=0.035)  # three binomial errors


@pytest.mark.parametrize("model", [ms.PLS(), ms.OPLS(1)], ids=repr)
def test_quantities(model):
    X = data()[0]
    y = X.iloc[:, :5].sum(axis=1) + np.sin(np.arange(30))
    found = ms.validate(model, X, y, cv=LeaveOneOut(), n_permutations=19)
    assert found.q2 == pytest.approx(r2_score(y, cross_val_predict(model, X, y, cv=LeaveOneOut())))
    assert (found.p, np.isnan(found.auc)) == (0.05, True)


def test_three_classes():
    X, y = data(18, 20, n_markers=0)[0], np.repeat([*"abc"], 12)
    X = X + 3 * (pd.factorize(y)[0][:, None] == np.arange(20) % 3)
    found = ms.validate(ms.PLSDA(2), X, y, n_permutations=19, n_repeats=1)
    assert (found.auc, found.balanced_accuracy, found.p) == (1, 1, 0.05)


@pytest.mark.realdata
def test_the_leak_free_q2_of_sacurine():
    study = real_study("sacurine")
    found = ms.validate(ms.OPLSDA(2), study.intensities, study.samples["gender"], cv=np.arange(183) % 7)
    assert (found.q2, found.p) == (pytest.approx(0.591, abs=5e-4), 0.001)


def mean_over_noise(model, n, p, name, count=10, **options):
    options = {"n_permutations": 0, "n_repeats": 1} | options
    return np.mean([getattr(ms.validate(model, *data(n, p, seed, 0), **options), name) for seed in range(count)])


def test_features_chosen_inside_the_folds_find_nothing_in_noise():
    model = make_pipeline(SelectKBest(k=47), ms.OPLSDA(1))
    assert mean_over_noise(model, 20, 838, "q2") < 0
    assert mean_over_noise(model, 20, 838, "auc") == pytest.approx(0.5, abs=0.12)


def test_three_against_three_has_no_q2_and_states_its_smallest_p():
    assert mean_over_noise(ms.OPLSDA(1), 3, 500, "q2") < 0
    found = ms.validate(ms.OPLSDA(1), *data(3, 40, n_markers=40), n_permutations=99)
    assert found.folds[0].nunique() == 3
    assert found.p >= found.smallest_p == pytest.approx(0.1)


def test_a_model_without_features_has_an_auc_of_one_half():
    found = ms.validate(DummyClassifier(), *data(10), n_permutations=19)
    assert (found.auc, found.p) == (0.5, 1)
    np.testing.assert_allclose(found.roc.curve["true_positive_rate"], found.roc.curve.index, atol=1e-8)


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_repeat_injections_and_copies_stay_in_one_fold(jitter):
    subjects, y, areas = np.tile(np.arange(20), 4), np.tile(np.arange(20) % 2, 4), []
    named = subjects if jitter else None
    for rng in map(np.random.default_rng, range(12)):
        X = rng.normal(size=(20, 200))[subjects] + jitter * rng.normal(size=(80, 200))
        found = ms.validate(ms.PLSDA(2), X, y, subject=named, n_permutations=0, n_repeats=2)
        assert (found.folds.groupby(subjects).nunique() == 1).all(axis=None)
        areas.append(found.auc)
    assert np.mean(areas) == pytest.approx(0.5, abs=0.15)
    with pytest.raises(ms.InputError, match="different folds"):
        ms.validate(ms.PLSDA(2), X, y, cv=KFold(5, shuffle=True, random_state=0), subject=named)


def test_imputation_inside_the_folds_never_sees_labels():
    X, y = data(15, 100, n_markers=0)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.4)
    assert ms.validate(make_pipeline(ms.preprocess.KNNImputer(), ms.PLSDA(2)), X, y, n_permutations=0).auc < 0.75


def test_a_multilevel_model_sees_a_change_that_subjects_hide():
    rng, subjects, y = np.random.default_rng(0), np.repeat(range(12), 2), np.tile([0, 1], 12)
    X = 10 * rng.normal(size=(12, 50))[subjects] + rng.normal(size=(24, 50)) + np.outer(y, np.arange(50) < 20) * 2
    options = {"subject": subjects, "n_permutations": 19, "n_repeats": 1}
    plain, within = (ms.validate(model, X, y, **options) for model in (ms.OPLSDA(0), ms.Multilevel(ms.OPLSDA(0))))
    assert plain.q2 < 0.3 < 0.8 < within.q2
    assert within.p == 0.05


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("model", [ms.OPLSDA(), ms.LassoLogistic()], ids=repr)
def test_order_changes_nothing(model, as_array):
    X, y = data()
    shuffled = X.sample(frac=1, random_state=0).iloc[:, ::-1]
    pairs = (
        [(X.to_numpy(), y.to_numpy()), (shuffled.to_numpy(), y[shuffled.index].to_numpy())]
        if as_array
        else [(X, y), (shuffled, y)]
    )
    first, second = (ms.validate(model, *pair, n_permutations=9, n_repeats=2) for pair in pairs)
    np.testing.assert_allclose([first.q2, first.auc, *first.null], [second.q2, second.auc, *second.null], atol=1e-7)


def test_class_weights_and_two_valued_quantities_keep_their_meaning():
    X, y = data()
    options, folds = {"n_permutations": 0, "cv": np.arange(30) % 3}, PredefinedSplit(np.arange(30) % 3)
    weighted = LogisticRegression(class_weight={"a": 1, "b": 5}, tol=1e-10)
    coded = LogisticRegression(class_weight={0: 1, 1: 5}, tol=1e-10)
    expected = cross_val_predict(coded, X, (y == "b").astype(int), cv=folds, method="predict_proba")[:, 1]
    np.testing.assert_allclose(ms.validate(weighted, X, y, **options).predictions["predicted"], expected, atol=1e-3)
    with pytest.raises(ms.InputError, match="class_weight names"):
        ms.validate(coded, X, y, **options)
    dose = y.map({"a": 10, "b": 50})
    expected = cross_val_predict(ms.PLS(1), X, dose, cv=folds)
    np.testing.assert_allclose(ms.validate(ms.PLS(1), X, dose, **options).predictions["predicted"], expected)


def test_an_unseeded_model_is_seeded():
    first, second = (ms.validate(RandomForestClassifier(3), *data(), n_permutations=0, n_repeats=1) for _ in range(2))
    assert first.q2 == second.q2


def test_the_roc_curve_has_the_auc_as_its_area_inside_its_interval():
    found = ms.validate(ms.OPLSDA(0), *data(40, n_markers=1), n_permutations=0)
    curve = found.roc.curve
    assert np.trapezoid(curve["true_positive_rate"], curve.index) == pytest.approx(found.auc, abs=0.01)
    assert (curve["low"] <= curve["true_positive_rate"]).all()
    assert (curve["high"] >= curve["true_positive_rate"] - 1e-12).all()
    rng = np.random.default_rng(0)
    for end in (found.roc.auc_low, found.roc.auc_high):
        # Hanley and McNeil's variance is exact for exponential scores, and cross-validation doubles it.
        cases, controls = rng.exponential(end / (1 - end), (4000, 40)), rng.exponential(1, (4000, 40))
        sd = (stats.mannwhitneyu(cases, controls, axis=1).statistic / 40**2).std()
        assert abs(end - found.auc) == pytest.approx(1.96 * np.sqrt(2) * sd, rel=0.04)


def test_the_roc_curve_is_right_at_a_low_false_positive_rate():
    y, rng = np.repeat([0, 1], 30), np.random.default_rng(0)
    draws = ((rng.normal(size=60) + 1.5 * y)[:, None] for _ in range(60))
    points = pd.DataFrame(
        ms.validate(ms.PLSDA(1), X, y, n_permutations=0, n_repeats=1).roc.curve.iloc[1] for X in draws
    )
    truth = stats.norm.cdf(1.5 + stats.norm.ppf(0.02))
    assert points["true_positive_rate"].mean() == pytest.approx(truth, abs=0.12)
    assert ((points["low"] <= truth) & (truth <= points["high"])).mean() >= 0.95


def test_on_noise_the_aucs_interval_holds_a_half():
    missed = 0
    for seed in range(100):
        X = np.random.default_rng(seed).normal(size=(30, 50))
        roc = ms.validate(ms.OPLSDA(0), X, np.arange(30) % 2, n_permutations=0, n_repeats=2).roc
        missed += not roc.auc_low < 0.5 < roc.auc_high
    assert missed <= 11  # the 99.5% point of Binomial(100, 0.05)


def test_cv_anova_is_the_f_test_of_a_regression_that_fits_as_well_with_two_terms_a_component():
    found = ms.validate(ms.OPLSDA(1), *data(), n_permutations=0, n_repeats=1)
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, 30), 6, increasing=True))[0]
    regression = sm.OLS(
        np.sqrt(found.q2) * basis[:, 1] + np.sqrt(1 - found.q2) * basis[:, 5], sm.add_constant(basis[:, 1:5])
    ).fit()
    assert (found.q2, found.p_cv_anova) == pytest.approx((regression.rsquared, regression.f_pvalue))


def test_stability_is_one_for_equal_lists_and_zero_for_random_ones():
    assert metrics.selection_stability(np.array([10, 10, 0, 0, 0]), 10) == 1
    random = np.random.default_rng(0).binomial(10, 0.3, 5000)
    assert metrics.selection_stability(random, 10) == pytest.approx(0, abs=0.01)


def test_the_paired_comparison_is_least_squares_of_folds_that_correlate_by_their_share():
    differences = np.random.default_rng(0).normal(0.3, 1, 70)
    expected = sm.GLS(differences, np.ones(70), sigma=np.where(np.eye(70), 1, 1 / 7)).fit()
    mean, error, _ = metrics.corrected_t_test(differences, 7)
    assert (mean, error) == pytest.approx((expected.params[0], expected.bse[0]))


@pytest.mark.parametrize("size", [4, 40])
def test_folds_that_all_agree_tell_arms_apart_only_in_a_study_of_some_size(size):
    by_fold = {name: pd.DataFrame({"q2": [value] * 40, "auc": value}) for name, value in (("a", 1.0), ("b", 0.5))}
    separated = stats.mannwhitneyu(range(size), range(size, 2 * size), use_continuity=False, method="asymptotic")
    at_twice_the_variance = stats.chi2.sf(stats.chi2.isf(separated.pvalue, 1) / 2, 1)
    np.testing.assert_allclose(metrics.compare_in_pairs(by_fold, 4, (size, size))["p"], at_twice_the_variance)


def test_a_class_of_one_is_refused_by_name():
    with pytest.raises(ms.InputError, match='class "rare" has one sample'):
        ms.validate(ms.OPLSDA(), data()[0], ["rare"] + ["common"] * 29)


@pytest.mark.parametrize("n_features", [8, 60])
def test_a_group_that_only_spreads_more_is_no_evidence(n_features):
    y, p_values = np.repeat([0, 1], [10, 30]), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = (rng.normal(size=(40, n_features)) + rng.normal(size=(40, 1))) * np.where(y, 1, 3)[:, None]
        p_values.append(ms.validate(ms.PLSDA(1), X, y, cv=3, n_permutations=19, n_repeats=1, random_state=seed).p)
    assert np.sum(np.array(p_values) <= 0.05) <= stats.binom.ppf(0.99, 200, 0.05)


def test_equal_spreads_keep_a_true_difference_and_suit_a_pipeline_that_logs_and_imputes():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [10, 30])
    logs = 0.2 * rng.normal(size=(40, 30)) * np.where(y, 1, 3)[:, None] + np.outer(y, np.arange(30) < 6)
    X = np.where(rng.random(logs.shape) < 0.05, np.nan, np.exp(logs))
    model = make_pipeline(FunctionTransformer(np.log), SimpleImputer(), ms.PLSDA(1))
    found = ms.validate(model, X, y, cv=3, n_permutations=19, n_repeats=1)
    assert found.p == 0.05
    assert [decision.code for decision in found.decisions] == ["dispersions_equalised"]


class BySubject(GroupKFold):
    pass


def test_a_search_may_split_by_subject_whatever_its_splitter_is_called():
    (X, y), subject = data(p=5), np.arange(30) // 3
    first, second = (
        ms.validate(
            GridSearchCV(LogisticRegression(), {"fit_intercept": [True, False]}, cv=cv),
            X,
            y,
            3,
            subject,
            0,
            n_repeats=1,
        )
        for cv in (GroupKFold(2), BySubject(2))
    )
    pd.testing.assert_frame_equal(first.predictions, second.predictions)
