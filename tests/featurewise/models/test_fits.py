"""The models on plain arrays, against statsmodels, algebra and recorded limma."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import metabostat as ms
from metabostat.featurewise.models.fits import NO_SPREAD, TOO_FEW
from metabostat.featurewise.models.linear import fit_linear
from metabostat.featurewise.models.mixed import fit_mixed
from metabostat.featurewise.models.moderation import Prior

LIMMA = json.loads((Path(__file__).parents[2] / "reference" / "limma" / "runs.json").read_bytes())
seeds = st.integers(0, 10_000)


@given(seeds, st.integers(1, 30), st.sampled_from([1e-6, 1, 1e9]))
def test_least_squares_with_gaps(seed, width, unit):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([np.ones(2 * width + 12), unit * (100 + rng.normal(size=(2 * width + 12, width)))])
    values = 1e4 + rng.normal(size=(len(matrix), 3))
    values[:, 1:][rng.random((len(matrix), 2)) < 0.15] = np.nan
    fits = fit_linear(values, matrix, columns=slice(1, None))
    for feature, column in enumerate(values.T):
        plain = sm.OLS(column - 1e4, matrix / [1, *[unit] * width] - [0, *[100] * width], missing="drop").fit()
        np.testing.assert_allclose(fits.t_tests().p[feature], plain.pvalues[1:], rtol=1e-7)
        assert fits.f_test(np.eye(width)).f[feature] == pytest.approx(plain.fvalue, rel=1e-7)


def test_gaps_take_away_only_what_they_hide():
    groups = np.repeat([0, 1, 2], 4)
    values = np.tile(np.random.default_rng(0).normal(size=(12, 1)), 5)
    values[groups == 0, 1], values[1:, 2], values[:, 3], values[:, 4] = np.nan, np.nan, 7.0, np.nan
    fits = fit_linear(values, np.column_stack([np.ones(12), groups == 1, groups == 2]))
    tests = fits.t_tests([[0, 1, 0], [0, -1, 1]])
    assert list(fits.reason) == ["", "", TOO_FEW, NO_SPREAD, TOO_FEW]
    assert np.isnan(tests.p[1, 0])  # R would call the difference from the last group by this name
    assert tests.p[1, 1] == pytest.approx(stats.ttest_ind(values[4:8, 1], values[8:, 1]).pvalue)
    assert np.isnan(fits.f_test(np.eye(3)[1:]).p[1:]).all()


@given(seeds, st.integers(2, 6), st.integers(2, 5), st.sampled_from([0, 0.5, 3, 1e4]))
def test_a_balanced_mixed_model_tests_the_means_of_its_subjects(seed, per_group, repeats, subject_sd):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(np.repeat(np.arange(2 * per_group), repeats))
    values = rng.normal(size=(len(subjects), 6)) + subject_sd * rng.normal(size=(2 * per_group, 6))[subjects]
    fits = fit_mixed(values, np.column_stack([np.ones(len(subjects)), subjects % 2]), subjects)
    means, tests = pd.DataFrame(values).groupby(subjects).mean().to_numpy(), fits.t_tests([0, 1])
    exact, singular = stats.ttest_ind(means[1::2], means[::2]), fits.components[:, 0] == 0
    np.testing.assert_allclose(tests.df[~singular, 0], exact.df[~singular], rtol=1e-4)
    np.testing.assert_allclose(tests.p[~singular, 0], exact.pvalue[~singular], rtol=1e-4)
    np.testing.assert_allclose(tests.df[singular, 0], len(subjects) - 2)  # lmerTest takes a zero variance for known


def test_a_group_of_one_subject_has_no_test():
    subjects = np.repeat([0, 1], 6)
    values = np.random.default_rng(0).normal(size=(12, 20)) + 5 * subjects[:, None]
    matrix = np.column_stack([np.ones(12), subjects, np.tile(np.arange(6), 2)])
    p = fit_mixed(values, matrix, subjects).t_tests().p
    assert np.isnan(p[:, 1]).all()
    np.testing.assert_allclose(p[:, 2], fit_linear(values, matrix).t_tests().p[:, 2], rtol=1e-5)


def test_a_feature_seen_once_in_each_subject_gets_least_squares():
    subjects, values = np.repeat(np.arange(12), 2), np.random.default_rng(0).normal(size=(24, 10))
    values[::2] = np.nan
    matrix = np.column_stack([np.ones(24), subjects % 2])
    mixed, plain = fit_mixed(values, matrix, subjects), fit_linear(values, matrix)
    np.testing.assert_allclose(mixed.t_tests().p, plain.t_tests().p, rtol=1e-5)


@pytest.mark.parametrize("name", LIMMA["runs"])
def test_moderated_tests_are_limma_s(name):
    run, ids = LIMMA["runs"][name], [f"s{i:02d}" for i in range(11)]
    table = pd.DataFrame(np.array(run["values"], dtype=float).T, ids, [f"m{j:02d}" for j in range(40)])
    study = ms.Study(table, pd.DataFrame(LIMMA["sheet"], ids), intensity_scale="log2")
    fit = ms.fit_features(study, "group + age", moderate=True, recipe=ms.Recipe(min_group_presence=None))
    plain = fit_linear(table.to_numpy(), fit.model_matrix.to_numpy())
    assert min(Prior.of(plain.variance, plain.df_residual).df, 1e99) == pytest.approx(run["prior_df"], rel=1e-6)
    p = np.array(run["p"], dtype=float)
    whole = ~np.isnan(p).any(axis=1)  # elsewhere limma drops a column, and the others change their meaning
    assert whole.sum() >= 39
    np.testing.assert_allclose(fit.coefficients["p"].to_numpy().reshape(4, -1).T[whole], p[whole], rtol=1e-6)
    np.testing.assert_allclose(fit.coefficients.loc["groupb", "low"][whole], np.array(run["low"])[whole], rtol=1e-6)
    if run["p_group"] is not None:
        np.testing.assert_allclose(fit.terms.loc["group", "p"], run["p_group"], rtol=1e-6)
