"""What the default does about batches, repeats, dilution, detection limits and small groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metabostat.featurewise.question import Question, set_up
from metabostat.featurewise.screen import Screen
from metabostat.featurewise.wording import describe_tests
from scipy import stats

import metabostat as ms
from benchmarks.calibration import flaws
from metabostat.featurewise.models.linear import fit_linear
from metabostat.featurewise.models.moderation import moderate
from tests.studies import gaussian_study

pytestmark = pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
FLAWED = {
    flawed.make.__name__: flawed
    for flawed in flaws.TO_BE_NOTICED + flaws.TO_BE_MODELLED
    if "sacurine" not in flawed.name
}


def hits(table):
    return table["q"] < 0.05


@pytest.mark.parametrize(
    ("name", "undo"),
    [
        ("batches", {"recipe": ms.Recipe(adjust_batch=False)}),
        ("repeats_in_a_column", {"subject": False}),
        ("repeats_in_the_ids", {"subject": False}),
        ("cages", {"subject": ["subject"]}),
        ("dilute", {"recipe": ms.Recipe(normalisation=None)}),
    ],
)
def test_a_flaw_makes_no_hits_until_its_remedy_is_undone(name, undo):
    found = np.zeros((4, 2))
    for seed in range(4):
        study, options = FLAWED[name].draw(150, seed)[0], FLAWED[name].options
        default = ms.univariate_tests(study, "group", **options)
        found[seed] = hits(default).sum(), hits(ms.univariate_tests(study, "group", **options | undo)).sum()
        assert any("undoes this" in sentence for sentence in default.attrs["decisions"])
    assert found[:, 0].sum() <= 1
    assert found[:, 1].sum() >= 8


def test_found_repeats_are_announced():
    with pytest.warns(ms.MetabostatWarning, match="repeats of 16 subjects"):
        ms.univariate_tests(flaws.REPEATS.draw(30, 0)[0], "group")


def diluted(n_features=200):
    study = gaussian_study(60, 60, n_features)
    change = np.log2(0.5) + np.select([np.arange(n_features) < 10, np.arange(n_features) < 20], [-1.5, 1], 0)
    return study.with_intensities(study.intensities + np.outer(study.samples["group"] == "b", change))


def test_what_follows_the_overall_level_has_a_list_of_its_own():
    with pytest.warns(ms.MetabostatWarning, match=r'overall level differs.*(49|50|51)% lower in "b"'):
        found = ms.univariate_tests(diluted(), "group")
    assert found.attrs["level_differs"]
    assert hits(found)[:10].all()
    assert hits(found)[10:].sum() <= 2  # the next ten did not move, and only seem to rise against the level
    assert found["follows_overall_level"][20:].mean() > 0.95
    assert not (hits(found) & found["follows_overall_level"]).any()
    assert "both with and without" in describe_tests(found)


def test_the_level_is_found_where_every_feature_has_many_gaps():
    study = diluted(100)
    gaps = np.random.default_rng(0).random(study.intensities.shape) < 0.3
    found = ms.univariate_tests(study.with_intensities(study.intensities.mask(gaps)), "group")
    assert found.attrs["level_differs"]
    assert not hits(found)[found.index >= "m0020"].any()


def test_each_block_of_a_merged_study_has_its_own_level():
    clean = gaussian_study(60, 60, 300, seed=1, n_markers=10)
    found = ms.univariate_tests(ms.merge({"urine": diluted(60), "plasma": clean}), "group")
    assert 20 <= hits(found).sum() <= 23
    assert 'level of "urine" differs' in " ".join(found.attrs["cautions"])


def test_a_named_normalisation_is_taken_at_its_word_also_from_a_prepared_study():
    study, recipe = diluted(), ms.Recipe(normalisation="pqn")
    normalised = study.intensities.sub((study.intensities - study.intensities.median()).median(axis=1), axis=0)
    expected = stats.ttest_ind(normalised[60:], normalised[:60]).statistic
    for table in (
        ms.univariate_tests(study, "group", recipe=recipe),
        ms.univariate_tests(ms.prepare(study, recipe).study, "group"),
        ms.univariate_tests(ms.prepare(study, recipe).study, "group", test="student"),
    ):
        by_t = (table["test"] == "student").to_numpy()
        np.testing.assert_allclose(table["statistic"][by_t], expected[by_t], atol=0.01)  # medians of raw or of logs
        assert not table["follows_overall_level"].any()


@pytest.mark.parametrize("options", [{"test": "welch"}, {"test": "tree", "recipe": ms.Recipe.published()}])
def test_a_named_test_takes_raw_values_as_they_stand(options):
    study = flaws.BATCHES.draw(30, 0)[0]
    found, raw = ms.univariate_tests(study, "group", subject=False, **options), study.intensities
    np.testing.assert_allclose(found["p_welch"], stats.ttest_ind(raw[40:], raw[:40], equal_var=False).pvalue)
    np.testing.assert_allclose(found["log2_fold_change"], np.log2(raw[40:].mean() / raw[:40].mean()))


def test_the_fold_change_of_raw_values_is_geometric_with_the_t_tests_interval():
    study = flaws.Flawed("", flaws.plain).draw(12, 0)[0]
    found, logs = ms.univariate_tests(study, "group"), np.log2(study.intensities)
    for name, row in found.iterrows():
        expected = stats.ttest_ind(logs[name][20:], logs[name][:20], equal_var=row["test"] == "student")
        limits = row[["log2_fold_change_low", "log2_fold_change_high"]].to_numpy(dtype=float)
        np.testing.assert_allclose(limits, expected.confidence_interval())


def test_a_drop_into_the_detection_limit_is_found_and_measured():
    drop = flaws.Flawed("", flaws.plain, fold_change=1 / 4, share=0.2, limit=1.5)
    found = ms.univariate_tests(drop.draw(200, 0)[0], "group")[:40]
    assert hits(found).mean() > 0.9
    assert found["log2_fold_change"].median() == pytest.approx(-2, abs=0.25)
    assert ((found["log2_fold_change_low"] < -2) & (found["log2_fold_change_high"] > -2)).mean() >= 0.85


def test_a_feature_that_one_group_lacks_gets_an_open_interval():
    study = gaussian_study(12, 12, 5)
    study.intensities.iloc[12:, 0] = np.nan
    found = ms.univariate_tests(study, "group").iloc[0]
    assert (found["test"], found["higher_in"], found["log2_fold_change_low"]) == ("fisher", "a", -np.inf)
    assert found["log2_fold_change"] < found["log2_fold_change_high"] < 0


def test_a_dropped_feature_keeps_its_row():
    study = gaussian_study(10, 10, 5)
    study.intensities.iloc[::2, 3] = np.nan
    found = ms.univariate_tests(study, "group", recipe=ms.Recipe(exclude_features=["m0001"]))
    assert found["dropped_by"].tolist() == ["", "excluded by name", "", "group presence", ""]
    assert found["p"].isna().tolist() == (found["test"] == "dropped").tolist() == [False, True, False, True, False]


@pytest.mark.parametrize("sizes", [(4, 5), (3, 4, 4)])
@pytest.mark.parametrize("covariates", [(), ("age",)])
def test_the_moderated_test_is_that_of_the_linear_models_which_limma_checks(sizes, covariates):
    rng, g = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    values, age = rng.normal(10, rng.lognormal(0, 0.4, 80), (len(g), 80)), rng.normal(size=len(g))
    values[rng.random(values.shape) < 0.04] = np.nan
    study = ms.Study(pd.DataFrame(values), pd.DataFrame({"g": g, "age": age}), intensity_scale="log2")
    matrix = np.column_stack([np.ones(len(g)), *[age] * len(covariates), np.eye(len(sizes))[g][:, 1:]])
    expected = moderate(fit_linear(values, matrix)).f_test(np.eye(matrix.shape[1])[1 - len(sizes) :]).p
    np.testing.assert_allclose(ms.univariate_tests(study, "g", test="moderated", covariates=covariates)["p"], expected)


def test_features_that_rise_against_dilution_are_found():
    flawed = flaws.Flawed("", lambda *size: flaws.plain(*size, (40, 40)), fold_change=2, share=0.25)
    found = []
    for seed in range(8):
        drawn = flawed.values(120, seed)
        drawn.logs[40:] += np.log2(0.7)
        found.append(hits(ms.univariate_tests(drawn.study("raw"), "group")))
    assert np.mean(np.array(found)[:, :30]) >= 0.8
    assert np.sum(np.array(found)[:, 30:]) <= 0.05 * np.sum(found)


def test_a_comparison_and_a_formula_agree_beside_dilution():
    drawn = flaws.Flawed("", flaws.plain, fold_change=3, share=0.2).values(60, 0)
    drawn.logs[20:] += np.log2(0.6)
    drawn.sheet["age"] = np.random.default_rng(0).normal(50, 10, 40)
    table = ms.univariate_tests(drawn.study("raw"), "group", covariates="age")
    terms = ms.fit_features(drawn.study("raw"), "factor(group) + age", moderate=False).terms.loc["factor(group)"]
    assert table["follows_overall_level"].sum() > 20
    np.testing.assert_allclose(table[["p", "q"]], terms.loc[table.index, ["p", "q"]], rtol=1e-6)


def test_a_small_panel_is_tested_as_measured_with_a_caution():
    study = gaussian_study(20, 20, 12)
    study = study.with_intensities(study.intensities + 2.0 * (np.arange(40) >= 20)[:, None])
    table = ms.univariate_tests(study, "group")
    assert hits(table).all()
    assert "tested as measured" in table.attrs["cautions"][0]
    assert not ms.univariate_tests(study, "group", recipe=ms.Recipe(normalisation=None)).attrs["cautions"]


def test_scaled_logs_are_still_told_from_their_level():
    study = gaussian_study(20, 20, 30)
    logs = study.intensities - 1.0 * (np.arange(40) >= 20)[:, None]
    table = ms.univariate_tests(ms.Study((logs - logs.mean()) / logs.std(), study.samples), "group")
    assert hits(table).sum() <= 1
    assert table["follows_overall_level"].sum() > 15


def test_small_groups_are_moderated_by_default():
    assert set(ms.univariate_tests(gaussian_study(5, 5, 50), "group")["test"]) == {"moderated"}
    assert "moderated" not in set(ms.univariate_tests(gaussian_study(20, 20, 50), "group")["test"])


@pytest.mark.parametrize("name", FLAWED)
def test_the_screen_on_all_rows_is_the_table(name):
    flawed = replace(FLAWED[name], fold_change=4, share=0.2)
    setup = set_up(flawed.draw(60, 0)[0], Question("group", **flawed.options))
    table, codes, names = setup.table(), setup.groups.codes.to_numpy(), setup.values.table.columns
    screen = Screen(setup.values.table.to_numpy(), setup.design, codes, codes.max() + 1, guard_level=True)
    p, q = np.array(screen.run(codes[None], names.isin(table.index)[None]))[:, 0, names.isin(table.index)]
    if name in ("crossover", "missing_visits", "partly_paired"):
        assert stats.pearsonr(np.log(p), np.log(table["p"])).statistic > 0.85
    else:
        np.testing.assert_allclose(p, table["p_beyond_level"], rtol=1e-6)
        np.testing.assert_array_equal(q < 0.05, hits(table))
    assert describe_tests(table).endswith(".")


@settings(max_examples=6)
@given(st.sampled_from(["batches", "dilute", "near_the_limit", "batches_within_subjects"]), st.integers(0, 99))
def test_order_and_unit_change_nothing(name, seed):
    study, options = FLAWED[name].draw(40, seed)[0], FLAWED[name].options
    table = 1000 * study.intensities.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    one, other = (ms.univariate_tests(each, "group", **options) for each in (study, ms.Study(table, study.samples)))
    columns = ["p", "q", "log2_fold_change", "log2_fold_change_low"]
    np.testing.assert_allclose(other.loc[one.index, columns], one[columns], rtol=1e-5)


def test_post_hoc_tests_follow_the_same_rules():
    g = np.repeat([0, 1, 2], 12)
    batch = (np.arange(36) % 12 < np.array([9, 3, 6])[g]).astype(int)
    logs = np.random.default_rng(0).normal(16, 0.5, (36, 10)) + 3 * batch[:, None]
    logs[:, 0] += 2 * (g == 2)
    study = ms.Study(pd.DataFrame(2**logs), pd.DataFrame({"g": g, "batch": batch}))
    found = ms.posthoc_tests(study, "g").set_index(["feature", "reference", "case"])
    assert (found["p_holm"] < 0.05).to_dict() == {("0", "0", "1"): False, ("0", "0", "2"): True, ("0", "1", "2"): True}
    assert found["p"].iloc[1] == pytest.approx(ms.univariate_tests(study, "g", 0, case=2)["p"].iloc[0])


@pytest.mark.parametrize("name", ["dilute", "batches", "random_gaps", "matched_sets", "crossover", "partly_paired"])
def test_skipping_hopeless_labellings_loses_no_hit(name):
    flawed, rng = FLAWED[name], np.random.default_rng(0)
    setup = set_up(flawed.draw(40, 0)[0], Question("group", **flawed.options))
    X, design, codes = setup.values.table.to_numpy(), setup.design, setup.groups.codes.to_numpy()
    labellings = codes[design.null_scheme(codes).draw(40, rng)]
    families = rng.random((40, 40)) < 0.9
    every, hopeful = (Screen(X, design, codes, 2, fdr=fdr).run(labellings, families)[1] for fdr in (None, 0.2))
    np.testing.assert_array_equal(hopeful < 0.2, every < 0.2)
    assert (every < 0.2).any()
    assert (np.nanmin(hopeful, axis=1) == 1).any()


@pytest.mark.parametrize("name", ["batches", "dilute", "near_the_limit"])
def test_compare_methods_reports_the_same_table(name):
    study = replace(FLAWED[name], fold_change=0.25, share=0.2).draw(30, 0)[0]
    result = ms.compare_methods(study, "group", arms=["opls_uv"], n_repeats=1, n_permutations=0, n_jobs=1)
    alone, columns = ms.univariate_tests(study, "group"), ["p", "q", "log2_fold_change"]
    np.testing.assert_allclose(result.univariate[columns], alone.loc[alone["test"] != "dropped", columns])
