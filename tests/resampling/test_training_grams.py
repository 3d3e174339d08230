from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression

import metabostat as ms
from metabostat.design.designing import find_design
from metabostat.preprocess import FeatureScaler
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.presence import PresenceRule
from metabostat.resampling.training_grams import TrainingGrams, too_many_gaps


def setting(gaps, n_replicates=1, **recipe):
    study = ms.datasets.simulate_design(n_replicates=n_replicates, n_features=40, gaps=gaps)
    study.intensities.iloc[:, :5] = study.intensities.iloc[:, :5].fillna(1e5)
    prepared = ms.prepare(study, ms.Recipe(**({"imputation": "knn"} | recipe)))
    return prepared, prepared.study.intensities, np.arange(27 * n_replicates) % 4 > 0


def grams_of(prepared, table, scaling, presence, nuisance=None, **settings):
    """`presence` is the share of the training rows that must have a feature."""
    sheet = pd.DataFrame(nuisance, table.index).add_prefix("covariate")
    study = ms.Study(table, sheet, intensity_scale="raw")
    prepared = replace(prepared, study=study)
    design = find_design(study, sheet[[]], False, list(sheet))
    analysis = Analysis(prepared, sheet[[]], design)
    vars(analysis)["presence_rule"] = PresenceRule(presence, smallest_group=1)
    return TrainingGrams(analysis, scaling, **settings)


def centred(gram, train):
    contrasts = np.eye(len(train)) - np.outer(train, np.ones(len(train))) / train.sum()
    return contrasts.T @ gram.times(contrasts)


@pytest.mark.parametrize("n_replicates", [1, 9])
@pytest.mark.parametrize("scaling", ["center", "uv", "level"])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_the_cached_route_equals_scikit_learn_on_the_training_rows(gaps, scaling, n_replicates):
    prepared, table, train = setting(gaps, n_replicates)
    logs = np.log2(table.to_numpy())
    filled = KNNImputer().fit(logs[train]).transform(logs)[:, np.isfinite(logs[train]).mean(axis=0) >= 0.68]
    expected = FeatureScaler(scaling).fit(filled[train]).transform(filled)
    assert (filled.shape[1] < 40) == bool(gaps)
    found = grams_of(prepared, table, scaling, 0.68)(train)
    np.testing.assert_allclose(centred(found, train), expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize(
    "recipe", [{}, {"normalisation": "pqn"}, {"transform": "glog"}, {"imputation": "half_minimum"}]
)
def test_test_rows_do_not_change_the_training_rows(recipe):
    prepared, table, train = setting(0.2, **recipe)
    changed = table.copy()
    changed[~train] = table[~train].to_numpy()[:, ::-1] / 50
    grams = (grams_of(prepared, values, "pareto", 0.75)(train) for values in (table, changed))
    first, second = (centred(gram, train)[np.ix_(train, train)] for gram in grams)
    np.testing.assert_allclose(first, second, atol=1e-8)


@pytest.mark.parametrize("n_replicates", [1, 9])
@pytest.mark.parametrize("scaling", ["center", "uv"])
@pytest.mark.parametrize("gaps", [0, 0.03])
def test_the_cached_route_fills_absent_features_and_takes_out_the_nuisance(gaps, scaling, n_replicates):
    prepared, table, train = setting(gaps, n_replicates)
    table = table.copy()
    if gaps:
        table.iloc[: len(table) // 2, -3:] = np.nan
    nuisance, logs = np.random.default_rng(0).normal(size=(len(table), 2)), np.log2(table.to_numpy())
    filled, low = KNNImputer().fit(logs[train]).transform(logs), too_many_gaps(logs[train])
    assert low[-3:].all() == bool(gaps)
    filled[:, low] = np.where(np.isnan(logs), np.nanmin(logs[train], axis=0) - 1, logs)[:, low]
    filled -= nuisance @ LinearRegression().fit(nuisance[train], filled[train]).coef_.T
    expected = FeatureScaler(scaling).fit(filled[train]).transform(filled)
    grams = grams_of(prepared, table, scaling, 0.2, nuisance, fills_low=True)
    np.testing.assert_allclose(centred(grams(train), train), expected @ expected.T, atol=1e-8)
    np.testing.assert_allclose(grams.adjusted(grams.complete(train), train).std(axis=0), filled.std(axis=0))
