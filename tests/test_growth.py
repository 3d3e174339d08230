"""No call may cost more than the arithmetic needs as subjects and batches grow. Memory is counted, never time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import metabostat as ms

pytestmark = pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")

CALLS = {
    "fit_features": lambda study: ms.fit_features(study, "group * visit + age + (1 | subject)"),
    "exposures": lambda study: ms.fit_features(study, "group ~ feature + age"),
    "univariate_tests": lambda study: ms.univariate_tests(study, "group", covariates="age"),
    "paired tests": lambda study: ms.univariate_tests(study, "visit", subject="subject"),
    "audit": lambda study: ms.audit(study, ["group", "visit"]),
    "inspect": ms.inspect,
    "kNN": lambda study: ms.preprocess.KNNImputer().fit_transform(study.intensities.where(study.intensities > 11)),
    "plan_study": lambda study: ms.plan_study(study, "group"),
    "paired plan": lambda study: ms.plan_study(study, "visit", subject="subject"),
}


def biobank(n_samples):
    """Two visits a subject, a plate for every 16 samples, and gaps."""
    row, rng = np.arange(n_samples), np.random.default_rng(0)
    values = rng.normal(12, 1, (n_samples, 6)) + rng.normal(size=(n_samples // 2, 6)).repeat(2, axis=0)
    values[values < 9.5] = np.nan
    sheet = {
        "group": np.array(["a", "b"])[row // 2 % 2],
        "visit": np.array(["first", "second"])[row % 2],
        "subject": row // 2,
        "plate": rng.permutation(n_samples) // 16,
        "age": rng.normal(50, 9, n_samples),
    }
    return ms.Study(pd.DataFrame(values), pd.DataFrame(sheet), intensity_scale="log2")


def peak_memory(call, study):
    tracemalloc.start()
    try:
        call(study)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def growth(call):
    """How many times the memory four times the samples take: 4 if it is linear, and 16 if it is quadratic."""
    call(biobank(200))  # imports and compiled code
    return peak_memory(call, biobank(2560)) / peak_memory(call, biobank(640))


@pytest.mark.parametrize("name", CALLS)
def test_memory_is_linear_in_the_subjects_and_batches(name):
    assert growth(CALLS[name]) < 5


@pytest.mark.parametrize("column", ["subject", "plate"])
def test_the_check_catches_a_dense_column_for_each_level(column):
    def with_indicators(study):
        indicators = pd.get_dummies(study.samples[column], dtype=float)
        return indicators, CALLS["univariate_tests"](study)

    assert growth(with_indicators) > 5


@pytest.mark.parametrize(("formula", "block"), [("group + age + plate", "plate"), ("visit + subject", "subject")])
def test_a_large_block_is_absorbed_and_leaves_the_other_terms_as_they_were(monkeypatch, formula, block):
    study = biobank(240 if block == "plate" else 40)
    study = ms.Study(study.intensities.fillna(9.5), study.samples, intensity_scale="log2")
    tested = ms.fit_features(study, formula)
    monkeypatch.setattr("metabostat.featurewise.formula.analysis._MOST_TESTED_LEVELS", 10)
    absorbed = ms.fit_features(study, formula)

    assert sorted(absorbed.formula.split()) == sorted(tested.formula.split())
    assert "block_only_adjusted_for" in [decision.code for decision in absorbed.decisions]
    pd.testing.assert_frame_equal(absorbed.terms, tested.terms.drop(block), rtol=1e-6)
    slopes = absorbed.coefficients.drop("(Intercept)")
    pd.testing.assert_frame_equal(slopes, tested.coefficients.loc[slopes.index], rtol=1e-6)
