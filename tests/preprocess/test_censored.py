"""In a diluted study, neither the values nor their fills may follow the dilution."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metabostat as ms
from metabostat.preprocess.censored import CensoredNormalizer
from metabostat.preprocess.normalise import Normalizer


@pytest.fixture(scope="module")
def urine():
    """Natural logs with up to 40% of a feature under its limit, and each sample's log dilution."""
    rng = np.random.default_rng(0)
    dilution = rng.normal(0, 0.6, 300)
    logs = rng.normal(10, 1, 100) + rng.normal(0, 0.5, (300, 100)) + dilution[:, None]
    limits = np.quantile(logs, rng.uniform(0, 0.4, 100), axis=0).diagonal()
    return np.where(logs < limits, np.nan, logs), dilution


def test_dilutions_are_unbiased_where_the_plain_quotient_is_not(urine):
    logs, dilution = urine
    plain, censored = (kind().fit(np.exp(logs)).dilutions(np.exp(logs)) for kind in (Normalizer, CensoredNormalizer))
    assert stats.linregress(dilution, np.log(censored)).slope == pytest.approx(1, abs=0.05)
    assert stats.linregress(dilution, np.log(plain)).slope < 0.85


def test_the_mean_and_sd_are_scipys_for_censored_data(urine):
    logs = urine[0][:, :3]
    steady = np.ones((len(logs), 7))  # every dilution is then 1
    fitted = CensoredNormalizer(reference=np.array([np.nan] * 3 + [1] * 7)).fit(np.hstack([np.exp(logs), steady]))
    for column, mean, sd in zip(logs.T, fitted.mean_, fitted.sd_, strict=False):
        data = stats.CensoredData.left_censored(np.fmax(column, np.nanmin(column)), np.isnan(column))
        np.testing.assert_allclose([mean, sd], stats.norm.fit(data), atol=0.05)  # a few EM steps


def test_what_models_are_given_does_not_follow_the_dilution(urine):
    logs, dilution = urine
    table = pd.DataFrame(np.exp(logs), [f"s{row:03d}" for row in range(len(logs))]).add_prefix("f")
    study, correlations = ms.Study(table, intensity_scale="raw"), {}
    for imputation in ("auto", "half_minimum"):
        prepared = ms.prepare(study, ms.Recipe(imputation=imputation))
        pipeline = ms.preprocess.Pipeline.fit(prepared, table.index[:150], table.columns)
        new = ms.preprocess.Pipeline.from_dict(pipeline.to_dict()).transform(table[150:])
        correlations[imputation] = new.corrwith(pd.Series(dilution, table.index)).mean()
    assert abs(correlations["auto"]) < 0.05 < abs(correlations["half_minimum"])


def test_a_sample_whose_reference_features_are_all_below_the_limit_is_among_the_most_dilute(urine):
    values = np.vstack([np.exp(urine[0]), np.full(100, np.nan)])
    dilutions = CensoredNormalizer().fit(values).dilutions(values)
    assert dilutions[-1] < np.quantile(dilutions, 0.1)
