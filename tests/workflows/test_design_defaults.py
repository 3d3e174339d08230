"""What `analyse_design` does, unasked, about batches, repeats, dilution, absent features and curved responses."""

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from benchmarks.calibration.areas import designs
from metabostat.resampling.double_cv import DoubleCV
from tests.studies import real_study

AS_MEASURED = ms.Recipe(normalisation=None)


def study_of(draw, seed=0):
    return designs.Experiment("", draw).study(seed)


def analyse(study, *factors, **settings):
    factors = factors or (["a", "b"],)
    return ms.analyse_design(study, *factors, **({"n_splits": 20, "n_permutations": 59} | settings))


def says(result, words):
    return any(words in sentence for sentence in result.headline)


def test_the_batch_is_adjusted_for_in_the_tests_and_in_the_folds():
    study = study_of(designs.batches)
    study = study.with_intensities(study.intensities + 6 * study.samples[["batch"]].to_numpy() * np.sin(np.arange(40)))
    adjusted, ignored = analyse(study), analyse(study, recipe=ms.Recipe(adjust_batch=False))
    assert ignored.summary.loc["a", "p"] <= 0.05 < adjusted.summary.loc["a", "p"]
    assert adjusted.summary.loc["a", "accuracy"] < 0.6
    assert any("adjust_batch=False" in line for line in adjusted.decisions)


def test_a_covariate_is_adjusted_for_and_recorded():
    study = study_of(designs.confounding_age)
    adjusted = analyse(study, covariates="age")
    assert analyse(study).summary.loc["a", "p"] <= 0.05 < adjusted.summary.loc["a", "p"]
    assert adjusted.settings["covariates"] == ["age"]
    table = ms.compare_codings(study, ["a", "b"], covariates="age", codings="structured", n_splits=20)
    np.testing.assert_array_equal(table["structured"], adjusted.summary["accuracy"])


def test_cages_become_the_unit_unless_declined():
    study = study_of(designs.cages)
    found = analyse(study, subject="animal")
    assert analyse(study, subject=["animal"]).summary.loc["a", "p"] <= 0.05 < found.summary.loc["a", "p"]
    assert says(found, '"cage"')
    assert (found.held_out.T.groupby(study.samples["cage"]).nunique() == 1).all(axis=None)


@pytest.mark.parametrize("period", [{"covariates": "period"}, {"categorical": ["a", "period"]}])
def test_a_crossover_with_periods_and_missing_visits_is_analysed(period):
    study = study_of(designs.shifted(designs.crossover, (0, 4)))
    study = study.subset(study.samples.sample(frac=0.85, random_state=0).index)
    settings = {"categorical": "a", "ordinal": "b", "n_splits": 5, "n_permutations": 79} | period
    result = ms.analyse_design(study, subject="animal", **settings)
    assert says(result, '"a" has an effect')
    assert set(result.markers.query("effect == 'a'")["feature"][:5]) <= set(study.features.index[:10])


def test_an_overall_level_that_follows_a_factor_has_both_readings():
    study = study_of(designs.plain((8, 8)))
    change = 5.5 * (np.arange(40) < 10) - 1.5
    study = study.with_intensities(study.intensities + study.samples[["a"]].to_numpy() * change)
    result = analyse(study)
    assert says(result, 'The overall level differs by "a"')
    assert says(result, "biology or the amount of sample")
    either_way = result.markers.query("effect == 'a' and not follows_overall_level")
    assert sorted(either_way["feature"][:10]) == list(study.features.index[:10])
    assert len(either_way) <= 11
    assert (either_way["highest_in"][:10] == "1").all()
    assert not says(analyse(study, recipe=AS_MEASURED), "overall level")


def test_evident_dilution_is_normalised_and_makes_no_effect():
    study = study_of(designs.plain((12, 12), n_features=120))
    dilution = np.random.default_rng(1).normal(0, 1, (48, 1)) - study.samples[["a"]].to_numpy()
    study = study.with_intensities(0.4 * study.intensities + dilution)
    result = analyse(study)
    assert "dilution_normalised" in [decision.code for decision in result.decisions]
    assert result.summary.loc["a", "p"] > 0.05
    assert "a" not in set(result.markers["effect"])
    assert analyse(study, recipe=AS_MEASURED).summary.loc["a", "n_markers"] > 60


@pytest.mark.parametrize(("sizes", "spread_of_means"), [((8, 8), 0), ((4, 12), 2)])
def test_a_wide_spread_at_a_detection_limit_is_no_effect(sizes, spread_of_means):
    draw = designs.at_detection_limit(designs.plain(sizes, 2.0, 200), 0.15, spread_of_means)
    p = [designs.Experiment("", draw).tested(seed).table_.loc["a", "p"] for seed in range(12)]
    assert np.mean(p) > 0.3  # a uniform p has the mean 0.525, with an error of 0.08


@pytest.mark.parametrize(
    ("draw", "random_term", "settings"),
    [
        (designs.at_detection_limit(designs.plain((5, 9), 2.0), 0.15), "", {}),
        (designs.batches, "", {}),
        (designs.confounding_age, "", {"covariates": "age"}),
        (designs.missing_visits, "", {}),
        (designs.crossover, " + (1 | animal)", {"covariates": "period"}),
    ],
)
def test_markers_are_those_of_fit_features(draw, random_term, settings):
    study = study_of(designs.shifted(draw, (0, 3)))
    subject = {"subject": "animal"} if random_term else {}
    result = analyse(study, n_splits=1, n_permutations=0, fdr=0.1, **subject, **settings)
    fit = ms.fit_features(study, f"factor(a) * factor(b){random_term}", fdr=0.1, **settings)
    for effect, term in {"a": "factor(a)", "b": "factor(b)", "a × b": "factor(a):factor(b)"}.items():
        columns = ["f", "p", "q", "hit", "follows_overall_level"]
        expected = fit.terms.loc[term, columns].dropna()
        pd.testing.assert_frame_equal(
            result.asca.features_[effect].loc[expected.index, columns], expected, check_names=False
        )
        assert set(result.markers.query("effect == @effect")["feature"]) == set(expected.index[expected["hit"]])
    markers = result.markers.query("effect == 'a'").set_index("feature")
    differences = fit.contrasts("factor(a)").droplevel(0).loc[markers.index]
    np.testing.assert_allclose(
        markers[["estimate", "se", "low", "high"]], differences[["estimate", "se", "low", "high"]]
    )
    assert len(markers) >= 3
    assert (markers["highest_in"].eq("1") == markers["estimate"].gt(0)).all()


@pytest.mark.parametrize(("sizes", "gaps"), [((4, 4), 0.0), ((3, 9), 0.05), ((6, 3, 6), 0.03)])
def test_features_absent_in_every_knockout_lead_its_effect(sizes, gaps):
    study = study_of(designs.plain(sizes, n_features=60, gaps=gaps))
    absent = study.features.index[:10]
    table = study.intensities.copy()
    table.loc[study.samples["a"] == 1, absent] = np.nan
    named = pd.DataFrame({"compound": "compound " + table.columns}, table.columns)
    result = analyse(ms.Study(table, study.samples, named, intensity_scale="log2"))
    markers = result.markers.query("effect == 'a'")[:10]
    assert says(result, '"a" has an effect')
    assert says(result, 'led by "compound f00')
    assert set(markers["feature"]) == set(absent)
    # A factor's VIP is the largest over its levels, and two of three levels may differ only by noise.
    assert result.vip["a"].nlargest(10).index.isin(absent).sum() >= (10 if len(sizes) == 2 else 7)
    assert (markers["lowest_in"] == "1").all()


def test_a_few_features_absent_in_a_small_knockout_add_up_to_an_effect():
    found = 0
    for seed in range(10):
        sheet, rng = designs.crossed((4, 4, 2)), np.random.default_rng(seed)
        values = np.where(rng.random((20, 200)) < 0.05, np.nan, rng.normal(size=(20, 200)))
        values[sheet["a"] == 2, :5] = np.nan
        found += ms.ASCA(["a", "b"], n_permutations=199).fit(pd.DataFrame(values), sheet).table_.loc["a", "p"] <= 0.025
    assert found >= 8


def test_gaps_do_not_let_a_small_group_of_wide_spread_score_above_its_shuffles():
    values, sheet = designs.plain((3, 5, 8), 3.0, 8000, 0.15)(np.random.default_rng(0))
    asca = ms.ASCA(["a", "b"], n_permutations=0).fit(pd.DataFrame(values), sheet)
    n_high = (asca.shuffled_scores("a", 20) > 5).sum(axis=1)
    assert n_high[0] < n_high[1:].mean() + 3 * np.sqrt(n_high[1:].mean())  # three errors of a count


@pytest.mark.parametrize(("sizes", "share", "spread_of_means"), [((4, 4), 0.15, 0), ((4, 12), 0.4, 3)])
def test_a_detection_limit_does_not_let_a_level_of_wide_spread_score_above_its_shuffles(sizes, share, spread_of_means):
    draw, n_high = designs.at_detection_limit(designs.plain(sizes, 3.0, 10_000), share, spread_of_means), 0
    for seed in range(6):
        values, sheet = draw(np.random.default_rng(seed))
        values = values[:, np.isfinite(values).sum(axis=0) >= 4]  # the presence rule
        asca = ms.ASCA(["a", "b"], n_permutations=0).fit(pd.DataFrame(values), sheet)
        n_high += (asca.shuffled_scores("a", 20) > 4).sum(axis=1)
    assert n_high[0] < n_high[1:].mean() + 3 * np.sqrt(n_high[1:].mean())  # three errors of a count


def test_the_values_drawn_for_gaps_follow_neither_the_order_nor_the_units_of_the_features():
    rng = np.random.default_rng(0)
    values, sheet = designs.at_detection_limit(designs.plain((4, 4), 2.0, 100), 0.15)(rng)
    other = (values + rng.normal(size=100))[:, rng.permutation(100)]
    sheet = sheet.set_axis([f"s{row:02d}" for row in sheet.index])
    asca = ms.ASCA(["a", "b"], n_permutations=19)
    first, second = (asca.fit(pd.DataFrame(each, sheet.index), sheet).table_ for each in (values, other))
    np.testing.assert_allclose(first["statistic"], second["statistic"], rtol=1e-6)


def test_an_error_that_drop_outs_share_is_no_effect_of_their_group():
    standings = []
    for seed in range(12):
        values, sheet = designs.drop_out(np.random.default_rng(seed))
        asca = ms.ASCA(["a", "b"], n_permutations=19).fit(values, sheet.reset_index(drop=True), sheet["animal"].array)
        standings.append(asca.table_.loc["a", "p"])
    assert np.mean(standings) > 0.35  # a uniform p has the mean 0.525, with an error of 0.08


def test_a_response_that_rises_and_returns_has_one_verdict():
    result = analyse(study_of(designs.shifted(designs.plain((3,) * 5), (0, 2, 3, 2, 0))), "b", "a")
    assert says(result, '"a" has an effect (p = 0.0167, the smallest possible with 59 shuffles; adjusted p = 0.0333)')
    np.testing.assert_array_equal(result.summary["p"], result.asca.table_["p"][result.summary.index])


def test_a_factor_that_acts_only_through_an_interaction_is_not_dismissed():
    study = ms.datasets.simulate_design({"a": list("xy"), "b": list("pq")}, {"a × b": 2}, n_features=30)
    result = analyse(study)
    assert says(result, '"a" acts through "a × b"')
    assert not says(result, "o evidence")


def test_markers_are_counted_as_compounds():
    study = study_of(designs.shifted(designs.plain((8, 8)), (0, 3)))
    isotope = study.intensities["f000"] - 3 + np.random.default_rng(1).normal(0, 0.02, 32)
    table = study.intensities.assign(f001=isotope)
    ions = pd.DataFrame({"mz": 200.0 + 17.3 * np.arange(40), "rt": 1.0 + np.arange(40)}, table.columns)
    ions.loc["f001"] = (201.00336, 1.0)
    result = analyse(ms.Study(table, study.samples, ions, intensity_scale="log2"))
    count = result.summary.loc["a", "n_markers"]
    assert f"{count} features ({count - 1} compounds)" in result.headline[0]


def test_three_against_three_cannot_be_judged():
    result = analyse(ms.datasets.simulate_design({"a": list("xy")}, {"a": 3}, n_replicates=3, n_features=30), "a")
    assert result.headline[0].startswith('"a" cannot be judged (p = 0.1, the smallest possible')


def test_a_series_without_replicates_is_tested_for_a_curve():
    study = study_of(designs.shifted(designs.plain((1,) * 10), 0.25 * (np.arange(10) - 4.5) ** 2))
    result = analyse(study.subset(study.samples.index[::2]), (), "a")
    assert result.asca.table_.loc["a", "df"] == 2
    assert says(result, '"a" has an effect')


def test_a_checkpoint_spares_the_second_run_its_fits(tmp_path, monkeypatch):
    study = study_of(designs.plain((3, 3)))
    first = analyse(study, checkpoint=tmp_path)
    monkeypatch.delattr(DoubleCV, "run")
    pd.testing.assert_frame_equal(analyse(study, checkpoint=tmp_path).summary, first.summary)


@pytest.mark.realdata
def test_acute_inflammation_has_no_p_below_what_eight_subjects_allow():
    result = analyse(real_study("acute-inflammation"), "group", "time", n_permutations=199)
    np.testing.assert_allclose(result.asca.table_.loc[["group", "group × time"], "p"], 1 / 35)
    assert says(result, "the smallest possible with so few replicates")
    assert says(result, '"time" has an effect')
    assert says(result, 'The overall level differs by "group"')
    fit = ms.fit_features(result.study, "group * factor(time) + (1 | ind)")
    assert result.summary.loc["time", "n_markers"] == (fit.terms.loc["factor(time)", "q"] < 0.05).sum() > 11


@pytest.mark.realdata
def test_markers_of_a_design_with_empty_cells_are_those_of_fit_features():
    study = real_study("mtbls1892-tomato")
    result = analyse(study, ["genotype", "pollination"], "flowering_day", n_splits=1, n_permutations=0)
    fit = ms.fit_features(study, "(genotype + pollination + factor(flowering_day))^2")
    for term, (_, found) in zip(fit.summary.index, result.asca.features_.items(), strict=True):
        np.testing.assert_allclose(found["p"], fit.terms.loc[term, "p"][found.index], rtol=1e-6)
