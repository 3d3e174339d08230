"""Gaps below the detection limit, against survival::survreg and planted truths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from metabostat.featurewise.adjustment import with_intercept
from metabostat.featurewise.gaps import below_limit, censored_fit


@pytest.mark.r
@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([1e-3, 1.0, 1e3]), st.integers(1, 8))
def test_the_censored_fit_is_survregs(oracle, seed, unit, n_covariates):
    rng, case = np.random.default_rng(seed), np.arange(60) % 2
    covariates = rng.normal(size=(60, n_covariates))
    values = unit * (20 + rng.normal(size=(60, 5)) + covariates[:, :1] - np.outer(case, [0, 0.5, 1, 1.5, 2]))
    values[values < np.quantile(values, 0.3, axis=0)] = np.nan
    matrix = with_intercept(60, covariates, case)
    found, expected = censored_fit(values, matrix), oracle.censored(values, matrix)
    for name in ("estimate", "se", "sd"):
        np.testing.assert_allclose(getattr(found, name), expected[name], rtol=1e-5, atol=1e-6 * unit)


def test_a_gap_is_filled_with_the_mean_of_the_fitted_tail():
    values = np.random.default_rng(0).normal(10, 2, (50, 1))
    values[values < 9] = np.nan
    seen, limit = values[~np.isnan(values)], np.nanmin(values)
    mean, sd = stats.norm.fit(stats.CensoredData(seen, left=[limit] * (50 - len(seen))))
    expected = stats.truncnorm.mean(-np.inf, (limit - mean) / sd, mean, sd)
    filled = censored_fit(values, np.ones((50, 1))).filled
    np.testing.assert_allclose(filled, np.nan_to_num(values, nan=expected), rtol=1e-4)


@pytest.mark.parametrize("random_rate", [0, 0.05, 0.15])
def test_gaps_below_the_limit_are_told_from_random_ones(random_rate):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 300)) + np.where(np.arange(300) < 30, 0, 6)
    values[(values < 0) | (rng.random(values.shape) < random_rate)] = np.nan
    found = below_limit(values)
    assert found[:30].all()
    assert found[30:].mean() < 0.03


def test_a_limit_that_cuts_every_feature_alike_is_seen_in_their_shape():
    values = np.random.default_rng(0).normal(size=(40, 100))
    assert below_limit(np.where(values < np.quantile(values, 0.2, axis=0), np.nan, values)).all()


def test_gaps_that_leave_the_values_uncut_are_below_the_limit_only_where_they_are_very_many():
    rng = np.random.default_rng(0)
    values, share = rng.normal(size=(40, 400)), np.repeat([0.6, 0.15, 0], [10, 140, 250])
    found = below_limit(np.where(rng.random(values.shape) < share, np.nan, values))
    assert found[:10].all()
    assert found[10:].sum() <= 1
