"""What the default does about batches, repeats, dilution, detection limits and small groups."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import metabostat as ms
from benchmarks.calibration import flaws
from metabostat.featurewise.models.linear import fit_linear
from metabostat.featurewise.models.moderation import Prior, moderate
from metabostat.featurewise.screening import screen_for
from metabostat.preprocess.analysis import Analysis
from metabostat.report.methods.feature_tests import describe_tests
from tests.studies import gaussian_study, real_study

pytestmark = pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
FLAWED = {
    flawed.make.__name__: flawed
    for flawed in flaws.TO_BE_NOTICED + flaws.TO_BE_MODELLED
    if "sacurine" not in flawed.name
}


def hits(table):
    return table["hit"]


@pytest.mark.parametrize(
    ("name", "undo"),
    [
        ("batches", {"recipe": ms.Recipe(adjust_batch=False)}),
        ("repeats_in_a_column", {"subject": False}),
        ("repeats_in_the_ids", {"subject": False}),
        ("cages", {"subject": ["subject"]}),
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


def diluted(n_features=200, dilution_sd=0.0):
    """The second group is halved. Against that, ten features fall and ten rise."""
    study = gaussian_study(60, 60, n_features)
    change = np.log2(0.5) + np.select([np.arange(n_features) < 10, np.arange(n_features) < 20], [-1.5, 1], 0)
    levels = np.random.default_rng(1).normal(0, dilution_sd, (120, 1))
    return study.with_intensities(study.intensities + np.outer(study.samples["group"] == "b", change) + levels)


def codes_of(decisions):
    return {decision.code for decision in decisions}


def test_a_shift_of_one_group_is_tested_as_measured_and_given_both_readings():
    with pytest.warns(ms.MetabostatWarning, match=r'(49|50|51)% lower in "b".*biology or the amount of sample'):
        found = ms.univariate_tests(diluted(), "group")
    assert "dilution_normalised" not in codes_of(found.attrs["decisions"])
    assert hits(found)[20:].mean() > 0.95
    assert not found["follows_overall_level"][:10].any()
    assert found["follows_overall_level"][20:].mean() > 0.95
    assert hits(found)[found["follows_overall_level"]].all()
    assert "tested with and without normalisation" in describe_tests(found)


def test_inspect_and_the_tests_give_one_size_of_the_overall_level():
    checks = ms.inspect(diluted(), "group").audit.table.set_index("check")
    size = re.search(r"it is \d+% lower", checks.loc["overall level", "finding"])[0]
    assert size in ms.univariate_tests(diluted(), "group").attrs["cautions"][-1]


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_evident_dilution_is_normalised(gaps):
    study = diluted(100, dilution_sd=0.9)
    lost = np.random.default_rng(0).random(study.intensities.shape) < gaps
    found = ms.univariate_tests(study.with_intensities(study.intensities.mask(lost)), "group")
    assert "dilution_normalised" in codes_of(found.attrs["decisions"])
    assert hits(found)[:20].mean() > 0.85
    assert hits(found)[20:].sum() <= 3
    assert found["log2_fold_change"][:10].mean() == pytest.approx(-1.5, abs=0.2)
    assert "was removed as dilution" in found.attrs["cautions"][-1]
    assert not found["follows_overall_level"][:10].any()
    assert found["follows_overall_level"][10:20].mean() > 0.6, "as measured, these ten are level"


@pytest.mark.parametrize(("shift", "dilution_sd"), [(-1, 0.7), (-0.5, 0)])
def test_a_dilution_that_hides_below_the_limit_leaves_no_hit_that_holds_either_way(shift, dilution_sd):
    rng, case = np.random.default_rng(0), np.arange(200) % 2
    logs = rng.normal(15, 0.5, (200, 60)) + rng.normal(shift * case, dilution_sd)[:, None]
    table = pd.DataFrame(logs).mask(logs < np.quantile(logs, 0.4, axis=0))
    study = ms.Study(table, pd.DataFrame({"case": case}), intensity_scale="log2")
    assert bool(ms.prepare(study).diluted) == bool(dilution_sd)
    for formula in ("case ~ feature", "feature ~ case"):
        found = ms.fit_features(study, formula).terms
        assert (hits(found) & ~found["follows_overall_level"]).sum() <= 1


def test_each_block_of_a_merged_study_has_its_own_dilution():
    clean = gaussian_study(60, 60, 300, seed=1, n_markers=10)
    merged = ms.merge({"urine": diluted(90, dilution_sd=0.9), "plasma": clean})
    assert ms.prepare(merged).diluted == ("urine",)
    assert 28 <= hits(ms.univariate_tests(merged, "group")).sum() <= 34


@pytest.mark.parametrize("normalisation", ["auto", "pqn", "total"])
def test_ratios_percentages_and_sizes_are_never_normalised(normalisation):
    study, names = diluted(60, dilution_sd=0.9), ["TG_by_PG", "DHA_pct", "HDL size", "Kyn/Trp ratio", "PUFA %"]
    table = study.intensities.assign(
        **dict(zip(names, gaussian_study(60, 60, 5, 3).intensities.to_numpy().T, strict=True))
    )
    study = ms.Study(table, study.samples, intensity_scale="log2")
    processed = ms.prepare(study, ms.Recipe(normalisation=normalisation)).processed.intensities
    np.testing.assert_array_equal(processed[names], table[names])
    assert processed["m0050"].std() < 0.9 * table["m0050"].std()


def test_a_few_samples_that_fall_together_are_no_dilution():
    study = gaussian_study(15, 15, 15)
    study.intensities.iloc[-4:] -= np.log2(20)
    assert ms.prepare(study).diluted == ()


@pytest.mark.realdata
def test_real_findings_that_share_a_direction_are_found():
    assert ms.univariate_tests(real_study("mars-ibs"), "Study.Group", "H", case="C").loc["NMR_Butyrate", "hit"]
    study = real_study("gastrectomy")
    present = study.observed.notna().groupby(study.samples["Study.Group"]).sum()
    switched = present.columns[(present.min() == 0) & (present.max() >= 20)]
    assert len(switched)
    assert ms.univariate_tests(study, "Study.Group").loc[switched, "hit"].all()


@pytest.mark.realdata
def test_the_skewed_dilutions_of_forty_real_urines_are_evident():
    flawed = flaws.Flawed("urine", flaws.dilute_corrected_urine)
    tables = [ms.univariate_tests(flawed.draw(100, seed)[0], "group") for seed in range(30)]
    assert sum(table["hit"].any() for table in tables) <= stats.binom.ppf(0.99, 30, 0.05)
    assert sum("dilution_normalised" in codes_of(table.attrs["decisions"]) for table in tables) >= 24


def test_a_named_normalisation_is_taken_at_its_word_also_from_a_prepared_study():
    study, recipe = diluted(), ms.Recipe(normalisation="pqn")
    normalised = study.intensities.sub((study.intensities - study.intensities.median()).median(axis=1), axis=0)
    expected = stats.ttest_ind(normalised[60:], normalised[:60]).statistic
    for table in (
        ms.univariate_tests(study, "group", test="student", recipe=recipe),
        ms.univariate_tests(ms.prepare(study, recipe).study, "group", test="student"),
    ):
        np.testing.assert_allclose(table["statistic"], expected, atol=0.01)  # medians of raw or of logs
    assert not ms.univariate_tests(study, "group", recipe=recipe)["follows_overall_level"].any()


@pytest.mark.parametrize("options", [{"test": "welch"}, {"test": "tree", "recipe": ms.Recipe.published()}])
def test_a_named_test_takes_raw_values_as_they_stand(options):
    study = flaws.BATCHES.draw(30, 0)[0]
    found, raw = ms.univariate_tests(study, "group", subject=False, **options), study.intensities
    np.testing.assert_allclose(found["p_welch"], stats.ttest_ind(raw[40:], raw[:40], equal_var=False).pvalue)
    np.testing.assert_allclose(found["log2_fold_change"], np.log2(raw[40:].mean() / raw[:40].mean()))


@pytest.mark.parametrize("fdr", [0.01, 0.05, 0.3])
def test_q_is_the_benjamini_hochberg_value_of_the_p_beside_it(fdr):
    found = ms.univariate_tests(diluted(), "group", fdr=fdr)
    np.testing.assert_allclose(found["q"], stats.false_discovery_control(found["p"]))
    assert hits(found).equals(found["q"] < fdr)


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
    assert (found["hit"], found["higher_in"], found["log2_fold_change_low"]) == (True, "a", -np.inf)
    assert found["log2_fold_change"] < found["log2_fold_change_high"] < 0


def test_a_dropped_feature_keeps_its_row():
    study = gaussian_study(10, 10, 5)
    study.intensities.iloc[4:, 3] = np.nan
    found = ms.univariate_tests(study, "group", recipe=ms.Recipe(exclude_features=["m0001"]))
    assert found["dropped_by"].tolist() == ["", "excluded by name", "", "group presence", ""]
    assert found["p"].isna().tolist() == (found["test"] == "dropped").tolist() == [False, True, False, True, False]
    assert "too_rare_to_test" in codes_of(found.attrs["decisions"])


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
    flawed = flaws.Flawed("", flaws.dilute, fold_change=3, share=0.25)
    found = np.array([hits(ms.univariate_tests(flawed.draw(120, seed)[0], "group")) for seed in range(8)])
    assert found[:, :30].mean() >= 0.8
    assert found[:, 30:].sum() <= 0.06 * found.sum()


def test_a_small_panel_is_tested_as_measured_with_a_caution():
    study = gaussian_study(20, 20, 12)
    study = study.with_intensities(study.intensities + 2.0 * (np.arange(40) >= 20)[:, None])
    table = ms.univariate_tests(study, "group")
    assert hits(table).all()
    assert table.attrs["level_differs"]
    assert not ms.univariate_tests(study, "group", recipe=ms.Recipe(normalisation=None)).attrs["cautions"]


@pytest.mark.parametrize("name", ["batches", "repeats_in_a_column", "cages", "sites", "matched_sets", "crossover"])
def test_the_screen_of_a_fold_is_least_squares_but_for_winsorising_and_moderation(name, monkeypatch):
    monkeypatch.setattr("metabostat.featurewise.robust.huber.HUBER_K", np.inf)
    monkeypatch.setattr("metabostat.featurewise.screening.Prior.of", lambda *_: Prior(1.0, 0.0, np.inf))
    flawed = replace(FLAWED[name], fold_change=4, share=0.2)
    study = flawed.draw(40, 0)[0]
    analysis = Analysis.of_outcome(study, group="group", **flawed.options)
    screen = screen_for(analysis.values.to_numpy(), analysis.design, analysis.outcome)
    p = screen.run(analysis.outcome.y[None], np.ones((1, 40), dtype=bool))[0][0]
    expected = ms.univariate_tests(study, "group", test="linear-model", recipe=ms.Recipe(), **flawed.options)["p"]
    np.testing.assert_allclose(p, expected, rtol=1e-6)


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


@pytest.mark.parametrize("test", ["auto", "tree"])
@pytest.mark.parametrize("name", ["dilute", "batches", "random_gaps", "matched_sets", "crossover", "partly_paired"])
def test_skipping_hopeless_labellings_loses_no_hit(name, test):
    flawed, rng = FLAWED[name], np.random.default_rng(0)
    analysis = Analysis.of_outcome(flawed.draw(40, 0)[0], group="group", **flawed.options)
    X, design, outcome = analysis.values.to_numpy(), analysis.design, analysis.outcome
    labellings, families = outcome.y[design.null_scheme(outcome.y).draw(40, rng)], rng.random((40, X.shape[1])) < 0.9
    every, hopeful = (screen_for(X, design, outcome, test, fdr=fdr).run(labellings, families)[1] for fdr in (None, 0.2))
    np.testing.assert_array_equal(hopeful < 0.2, every < 0.2)
    assert (every < 0.2).any()
    assert (hopeful > every).any()


def merged_with_a_diluted_block(n_features, seed):
    urine, plasma = (
        each.draw(n_features, seed)[0] for each in (FLAWED["dilute"], flaws.Flawed("", flaws.plain, None, (), 4, 0.2))
    )
    return ms.merge({"urine": urine, "plasma": plasma})


EVERY_FLAW = {**FLAWED, **{each.make.__name__: each for each in flaws.IN_THE_RUN[1:]}}


@pytest.mark.parametrize("name", [*EVERY_FLAW, "merged"])
def test_every_workflow_gives_the_same_hits_estimates_and_intervals(name):
    flawed = replace(EVERY_FLAW.get(name, FLAWED["dilute"]), fold_change=0.15, share=0.2)
    study, options = merged_with_a_diluted_block(30, 0) if name == "merged" else flawed.draw(30, 0)[0], flawed.options
    study.samples["group"] = study.samples["group"].map("g{}".format)
    alone = ms.univariate_tests(study, "group", **options).query("test != 'dropped'").sort_index()
    alone = alone.rename(columns={"log2_fold_change_low": "low", "log2_fold_change_high": "high"})
    assert hits(alone).any()
    is_one_contrast = "se" in alone
    columns = ["p", "q", "hit", *(["estimate", "se", "low", "high"] if is_one_contrast else [])]

    quickly = {"n_permutations": 0, "n_jobs": 1, **options}
    comparison = ms.compare_methods(study, "group", arms=["ridge"], n_repeats=1, **quickly).univariate
    fit = ms.fit_features(study, " + ".join(["group", *options["covariates"]]), subject=options["subject"])
    design = ms.analyse_design(study, categorical="group", n_splits=2, **quickly)
    others = {
        "compare_methods": comparison.rename(columns={"log2_fold_change_low": "low", "log2_fold_change_high": "high"}),
        "fit_features": fit.coefficients.loc["groupg1"] if is_one_contrast else fit.terms.loc["group"],
        "analyse_design": design.asca.features_["group"],
    }
    for workflow, table in others.items():
        found, expected = (each.loc[alone.index, columns].to_numpy(dtype=float) for each in (table, alone))
        np.testing.assert_allclose(found, expected, rtol=1e-6, err_msg=workflow)
