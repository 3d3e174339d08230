"""The battery for two independent groups, against SciPy and known values. tests/r compares it with R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import metabostat as ms
from metabostat.featurewise import benjamini_hochberg, holm
from tests.studies import gaussian_study, real_study


def one_feature(reference, case, scale="raw", test="tree", **options):
    labels = ["ref"] * len(reference) + ["case"] * len(case)
    table, sheet = pd.DataFrame({"x": [*reference, *case]}), pd.DataFrame({"g": labels})
    return ms.univariate_tests(ms.Study(table, sheet, intensity_scale=scale), "g", "ref", test=test, **options).iloc[0]


@given(st.integers(3, 60), st.integers(3, 60), st.integers(0, 999))
def test_every_intermediate_p_is_scipys(m, n, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(size=m), rng.lognormal(0.5, size=n)
    found, method = one_feature(a, b), "exact" if max(m, n) < 50 else "asymptotic"
    assert found["p_student"] == pytest.approx(stats.ttest_ind(b, a).pvalue, rel=1e-9)
    assert found["p_welch"] == pytest.approx(stats.ttest_ind(b, a, equal_var=False).pvalue, rel=1e-9)
    assert found["p_mann_whitney"] == pytest.approx(stats.mannwhitneyu(b, a, method=method).pvalue, rel=1e-9)
    assert found["p_levene"] == pytest.approx(stats.levene(a, b).pvalue, rel=1e-9)
    assert found["p_shapiro_case"] == pytest.approx(stats.shapiro(b).pvalue, rel=1e-4)  # SciPy's quantiles are coarser


def test_mann_whitney_is_exact_feature_by_feature():
    table = pd.DataFrame({"untied": np.arange(1.0, 21), "tied": [1, *range(1, 20)]})
    found = ms.univariate_tests(ms.Study(table, pd.DataFrame({"g": np.arange(20) > 9})), "g", test="mann-whitney")
    assert found.loc["untied", "p"] == pytest.approx(1.083e-5, rel=1e-3)
    assert found.loc["tied", "p"] == pytest.approx(stats.mannwhitneyu(table["tied"][10:], table["tied"][:10]).pvalue)


@pytest.mark.parametrize(("centre", "expected"), [("median", 0.26798), ("mean", 0.14969)])
def test_levene_centres(centre, expected):
    assert one_feature([1, 2, 3, 4], [2, 4, 6, 8, 20], levene_center=centre)["p_levene"] == pytest.approx(
        expected, abs=1e-5
    )


def test_directions_are_case_over_reference():
    found = one_feature([1, 2, 3], [4, 5, 6])
    assert (found["effect_size"], found["higher_in"]) == (1, "case")
    assert found["log2_fold_change"] == pytest.approx(np.log2(5 / 2))
    assert one_feature([4, 5, 6], [1, 2, 3], "log10")["log2_fold_change"] == pytest.approx(-3 * np.log2(10))
    assert np.isnan(one_feature([1, 2, 3], [4, 5, 6], "unknown")["log2_fold_change"])


@settings(max_examples=8)
@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=30))
def test_a_missing_p_is_not_counted(values):
    p = np.array([0.01, *values])
    known = ~np.isnan(p)
    for adjust, method in ((benjamini_hochberg, "fdr_bh"), (holm, "holm")):
        assert np.isnan(adjust(p)[~known]).all()
        np.testing.assert_allclose(adjust(p)[known], multipletests(p[known], method=method)[1], atol=1e-15)


def test_constant_and_sparse_features_keep_their_rows():
    study = gaussian_study(6, 6, 3)
    table = study.intensities.assign(constant=7.0, absent=[*[np.nan] * 5, *range(1, 8)], gap=[0, *range(1, 12)])
    found = ms.univariate_tests(ms.Study(table, study.samples), "group", test="tree")
    assert found.loc[["constant", "absent"], "test"].tolist() == ["constant", "fisher"]
    assert found.loc["absent", "p"] == pytest.approx(stats.fisher_exact([[1, 5], [6, 0]]).pvalue)
    assert found.loc["absent", "higher_in"] == "b"
    assert found["p_presence"].notna().tolist() == [False] * 4 + [True] * 2
    np.testing.assert_allclose(found["q"].drop("constant"), stats.false_discovery_control(found["p"].drop("constant")))


def test_repeat_injections_and_copies_count_once():
    study = gaussian_study(5, 5, 30, n_markers=3)
    sheet = pd.concat([study.samples.assign(subject=study.samples.index)] * 2, ignore_index=True)
    for offset, subject in ((0.25, "subject"), (0, None)):
        table = pd.concat([study.intensities - offset, study.intensities + offset], ignore_index=True)
        once, twice = (
            ms.univariate_tests(each, "group", subject=by, test="tree")
            for each, by in ((study, None), (ms.Study(table, sheet), subject))
        )
        np.testing.assert_allclose(twice["p"], once["p"])


def test_copies_add_no_evidence_to_the_default_model():
    study = gaussian_study(8, 8, 200, n_markers=20)
    doubled = ms.Study(*(pd.concat([part] * 2, ignore_index=True) for part in (study.intensities, study.samples)))
    once, twice = (ms.univariate_tests(each, "group") for each in (study, doubled))
    assert (twice["se"] / once["se"]).median() == pytest.approx(1, abs=0.05)


def test_unlabelled_samples_are_left_out_and_named():
    study = gaussian_study(5, 5, 3)
    sheet = study.samples.copy()
    sheet.loc["s000", "group"] = None
    with pytest.warns(ms.MetabostatWarning, match="s000"):
        found = ms.univariate_tests(ms.Study(study.intensities, sheet), "group")
    assert (found["n_reference"] == 4).all()


def test_the_battery_alone_refuses_confounding_and_lists_empty_samples():
    study = gaussian_study(5, 5, 30)
    with pytest.raises(ms.InputError, match='fully confounded with the batch "batch"'):
        ms.univariate_tests(ms.Study(study.intensities, study.samples.assign(batch=[1] * 5 + [2] * 5)), "group")
    study.intensities.loc["s001"] = np.nan
    with pytest.warns(ms.MetabostatWarning, match='no observed value.*"s001"'):
        assert "s001" in ms.univariate_tests(study, "group").attrs["left_out"]


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((1, 5), {}, '"a" of "group" has one sample'),
        ((5, 5), {"reference": "z"}, 'reference "z" is not a group'),
        ((5, 5), {"test": "anova"}, "does not apply to 2 independent groups"),
        ((5, 5), {"subject": "who"}, 'subject column "who" is not in'),
    ],
)
def test_mistakes_are_named(sizes, options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.univariate_tests(gaussian_study(*sizes, 3), "group", **options)


@pytest.mark.realdata
def test_sacurine():
    found = ms.univariate_tests(real_study("sacurine", intensity_scale="log10"), "gender", test="tree")
    assert found["test"].value_counts().to_dict() == {"mann-whitney": 77, "student": 30, "welch": 2}
    assert (found["q"] < 0.05).sum() == 46
    assert found.loc["p.Anisic.acid", "log2_fold_change"] == pytest.approx(-3.35, abs=0.005)


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
def test_mtbls79_shuffled_by_animal_finds_nothing():
    study, rng, hits = real_study("mtbls79"), np.random.default_rng(0), []
    sheet = study.samples[study.roles == "sample"]
    animals = sheet.groupby("Class2")["Class"].first()
    for _ in range(5):
        shuffled = sheet.assign(
            Class=sheet["Class2"].map(dict(zip(animals.index, rng.permutation(animals), strict=True)))
        )
        fake = ms.Study(study.intensities.loc[sheet.index], shuffled)
        hits.append([(ms.univariate_tests(fake, "Class", subject=by)["q"] < 0.05).sum() for by in ("Class2", False)])
    by_animal, by_injection = np.median(hits, axis=0)
    assert by_animal == 0
    assert by_injection > 20


def test_a_numeric_level_may_be_named_as_it_was_typed():
    study = ms.Study(pd.DataFrame({"x": [1.0, 2, 3, 7, 8, 9]}), pd.DataFrame({"dose": [0.5] * 3 + [1.0] * 3}))
    assert ms.univariate_tests(study, "dose", reference="1.0").loc["x", "higher_in"] == "1"
