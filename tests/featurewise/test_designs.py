"""Pairs, several groups and covariates, against live R and algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metabostat as ms
from tests.studies import real_study


def awkward(n_rows, seed=0):
    """Twelve features: some skewed, some with ties, some with gaps."""
    rng = np.random.default_rng(seed)
    values = rng.normal(5, 1, (n_rows, 12))
    values[:, ::3] = np.exp(values[:, ::3]) / 10
    values[:, ::4] = values[:, ::4].round()
    values[:, 6:][rng.random((n_rows, 6)) < 0.1] = np.nan
    return values


def study_of(values, **columns):
    return ms.Study(pd.DataFrame(values), pd.DataFrame(columns), intensity_scale="log2")


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_pairs_are_matched_by_subject(seed):
    rows = pd.DataFrame({"x": [10, 20, 30, 40, 11, 22, 31, 43], "when": [*"aaaabbbb"], "who": [*"wxyz"] * 2})
    rows = rows.sample(frac=1, random_state=seed).reset_index(drop=True)
    study = ms.Study(rows[["x"]], rows[["when", "who"]])
    for test in ("auto", "tree"):
        assert ms.univariate_tests(study, "when", subject="who", test=test)["p"].item() == pytest.approx(
            0.03535, abs=1e-5
        )


def test_the_paired_fold_change_is_geometric():
    sheet = pd.DataFrame({"when": [*"aabb"], "who": [*"xyxy"]})
    study = ms.Study(pd.DataFrame({"x": [100, 400, 200, 200]}), sheet)
    assert ms.univariate_tests(study, "when", subject="who")["log2_fold_change"].item() == pytest.approx(0)


def test_a_named_paired_test_leaves_out_a_subject_without_a_partner():
    values = awkward(9)[:, 1:4]
    study = study_of(values, g=[*"aaaabbbbb"], who=[*"wxyzwxyzq"])
    found = ms.univariate_tests(study, "g", subject="who", test="paired-t")
    close(found["p"], stats.ttest_rel(values[4:8], values[:4]).pvalue)
    assert "left out 1 subject" in found.attrs["decisions"][0]


def test_a_stray_pair_leaves_the_groups_independent():
    values = awkward(12)[:, 1:4]
    found = ms.univariate_tests(
        study_of(values, g=np.repeat([0, 1], 6), who=[*"abcdefaghijk"]), "g", subject="who", test="tree"
    )
    close(found["p_student"], stats.ttest_ind(values[6:], values[:6]).pvalue)


VISITS = {
    "missing visits": (np.r_[0:14, 0:9, 3:14], np.repeat([0, 1, 2], [14, 9, 11])),
    "partly paired": (np.r_[0:20, 10:30], np.repeat([0, 1], 20)),
    "crossover": (np.r_[0:14, 0:14], np.repeat([0, 1], 14)),
}


@pytest.mark.r
@pytest.mark.parametrize("name", VISITS)
def test_real_designs_get_lmertests_mixed_model(oracle, name):
    (who, g), rng = VISITS[name], np.random.default_rng(0)
    period = (g + (who % 3 == 0)) % 2
    values = awkward(len(g))[:, [1, 2, 7, 10]] + 2 * rng.normal(size=(30, 4))[who] + period[:, None]
    study, options = study_of(values, g=g, who=who, period=period), {"subject": "who", "covariates": "period"}
    found = ms.univariate_tests(study, "g", test="mixed-model", **options)
    expected = oracle.mixed(values, g, period, who)
    np.testing.assert_allclose(found["p"], expected["p"], rtol=1e-4)  # lme4's optimiser stops at about 1e-6
    if g.max() == 1:
        np.testing.assert_allclose(found["log2_fold_change"], expected["coef"], rtol=1e-4)


def test_a_covariate_that_is_constant_in_each_pair_changes_nothing():
    who = np.tile(range(10), 2)
    study = study_of(awkward(20)[:, :6], g=np.repeat([0, 1], 10), who=who, age=who + 20.5)
    plain, adjusted = (
        ms.univariate_tests(study, "g", subject="who", test="tree", covariates=names) for names in ((), "age")
    )
    close(adjusted["p"], plain["p"])


@pytest.mark.parametrize("test", ["tree", "anova"])
def test_a_group_of_two_leaves_the_anova_standing(test):
    g = np.repeat([0, 1, 2], [9, 9, 2])
    values = np.random.default_rng(0).normal(10, 1, (20, 6)) + 2 * (g == 1)[:, None]
    found = ms.univariate_tests(study_of(values, g=g), "g", test=test)
    by_anova = (found["test"] == "anova").to_numpy()
    assert by_anova.sum() >= 5
    close(found["p"][by_anova], stats.f_oneway(values[:9], values[9:18], values[18:]).pvalue[by_anova])


def test_a_feature_absent_in_one_condition_is_tested_on_presence():
    values = np.array([[np.nan] * 7 + [1.0] * 9]).T
    study = study_of(values, g=np.repeat([0, 1], 8), who=[*range(8)] * 2)
    found = ms.univariate_tests(study, "g", subject="who", test="tree").iloc[0]
    assert (found["test"], found["p"]) == ("mcnemar", pytest.approx(stats.binomtest(0, 7).pvalue))


@pytest.mark.r
@pytest.mark.parametrize("n", [7, 20, 60])
def test_paired_tests_are_rs(oracle, n):
    values = awkward(2 * n, n)
    study = study_of(values, g=np.repeat([0, 1], n), who=[*range(n)] * 2)
    found = ms.univariate_tests(study, "g", subject="who", test="tree")
    for name, expected in oracle.paired(values[:n], values[n:]).items():
        close(found[f"p_{name}"], expected)


@pytest.mark.r
def test_friedman_is_rs(oracle):
    values = awkward(36)
    study = study_of(values, g=np.repeat([0, 1, 2], 12), who=[*range(12)] * 3)
    found = ms.univariate_tests(study, "g", subject="who", test="tree")
    close(found["p"], oracle.friedman(values, 3))


@pytest.mark.r
@pytest.mark.parametrize("sizes", [(9, 9, 9), (7, 12, 20, 9)])
def test_several_groups_are_rs(oracle, sizes):
    values, g = awkward(sum(sizes)), np.repeat(range(len(sizes)), sizes)
    found, expected = ms.univariate_tests(study_of(values, g=g), "g", test="tree"), oracle.many_groups(values, g)
    for name, p in expected.items():
        close(found[f"p_{name}"], p)
    parametric = np.where(expected["levene"] < 0.05, "welch-anova", "anova")
    assert found["test"].tolist() == np.where(expected["shapiro"] < 0.05, "kruskal-wallis", parametric).tolist()


@pytest.mark.r
@pytest.mark.parametrize("test", ["anova", "welch-anova", "kruskal-wallis"])
def test_post_hoc_tests_are_rs_and_cover_only_the_hits(oracle, test):
    g, values = np.repeat(range(3), 10), np.random.default_rng(1).normal(9, 1, (30, 4))
    values[:, 1] += 2 * g
    found = ms.posthoc_tests(study_of(values, g=g), "g", test=test)
    assert set(found["feature"]) == {"1"}
    close(found["p_holm"], oracle.pairwise(values[:, 1], g, test))


@pytest.mark.r
@pytest.mark.parametrize("sizes", [(14, 26), (12, 13, 15)])
def test_linear_models_are_rs(oracle, sizes):
    values, g, rng = awkward(40), np.repeat(range(len(sizes)), sizes), np.random.default_rng(0)
    age, site = rng.normal(50, 10, 40) + 5 * g, rng.choice([*"xyz"], 40)
    study, expected = study_of(values, g=g, age=age, site=site), oracle.linear(values, g, age, site)
    found = ms.univariate_tests(study, "g", test="linear-model", covariates=["age", "site"])
    close(found["p"], expected["p"])
    if len(sizes) == 2:
        close(found["log2_fold_change"], expected["coef"])
        found = ms.univariate_tests(study, "g", test="linear-model-welch", covariates=["age", "site"])
        close(found["p"], oracle.linear_welch(values, g, age, site))


def test_presence_that_age_decides_is_no_hit():
    g = np.repeat([0, 1], 20)
    age = np.arange(40.0) + 3 * np.sin(np.arange(40))
    values = age / 10 + np.random.default_rng(0).normal(5, 0.3, 40)
    study = study_of(np.where(values > np.median(values), values, np.nan)[:, None], g=g, age=age)
    with pytest.warns(ms.MetabostatWarning, match="strongly confounded"):
        plain, adjusted = (ms.univariate_tests(study, "g", covariates=names)["p"].item() for names in (None, "age"))
    assert plain < 1e-4 < 0.05 < adjusted


@pytest.mark.parametrize("stored", [str, lambda age: pd.Timestamp("2020-01-01") + pd.Timedelta(days=age)])
def test_a_covariate_stored_as_text_or_as_dates_is_a_number(stored):
    values, g, age = awkward(30), np.arange(30) % 2, np.arange(30) // 2 + 20
    as_number, other = (study_of(values, g=g, age=ages) for ages in (age, [stored(each) for each in age.tolist()]))
    close(*(ms.univariate_tests(study, "g", covariates="age")["p"] for study in (as_number, other)))


def test_the_unequal_variance_model_without_covariates_is_welch():
    values, g = awkward(30), np.repeat([0, 1], [9, 21])
    expected = stats.ttest_ind(values[9:], values[:9], equal_var=False, nan_policy="omit").pvalue
    close(ms.univariate_tests(study_of(values, g=g), "g", test="linear-model-welch")["p"], expected)


def test_a_covariate_that_is_the_group_is_refused():
    g = np.repeat([0, 1], 6)
    with pytest.raises(ms.InputError, match=r'"g" is fully confounded with the covariates "site"'):
        ms.univariate_tests(study_of(awkward(12), g=g, site=np.array(["x", "y"])[g]), "g", covariates="site")


@pytest.mark.realdata
def test_age_and_bmi_account_for_diaplasmas_hits():
    study = real_study("diaplasma")
    plain, adjusted = (ms.univariate_tests(study, "type", covariates=names) for names in ([], ["age", "bmi"]))
    assert (adjusted["q"] < 0.05).sum() < (plain["q"] < 0.05).sum() / 10
