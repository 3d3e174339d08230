"""`fit_features` with an outcome on the left: its design, its wording, its refusals and its outputs."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import metabostat as ms
from tests.studies import SHARED, real_study

COX, LOGISTIC = "Surv(time, event) ~ feature + age + bmi", "event ~ feature + age + bmi"
NUMBERS = ["estimate", "se", "p"]


@pytest.fixture(scope="module")
def study():
    return ms.datasets.simulate_cohort(500, n_features=12, n_markers=2, hazard_ratio=2)


@pytest.fixture(scope="module")
def cox(study):
    return ms.fit_features(study, COX)


def with_columns(study, intensities=None, **columns):
    table = study.intensities if intensities is None else intensities
    return ms.Study(table, study.samples.assign(**columns), study.features, intensity_scale="raw")


def feature_rows(study, formula, **options):
    return ms.fit_features(study, formula, **options).coefficients.loc["feature"]


def test_a_strong_risk_factor_is_called_a_confounder_only_until_the_formula_has_it(study):
    noise = np.random.default_rng(0).normal(size=len(study.samples))
    study = with_columns(study, age=60 + 10 * study.samples["event"] + 3 * noise)
    assert any('strongly confounded with "age"' in each for each in ms.fit_features(study, "event ~ feature").headline)
    adjusted = ms.fit_features(study, "event ~ feature + age")
    assert not any('"age"' in each for each in (*adjusted.headline, *adjusted.notes))


def test_weights_do_not_bring_an_intercept_for_each_pair(study):
    matched = with_columns(study, pair=[f"p{row // 2}" for row in range(500)], w=1.0)
    with pytest.raises(ms.InputError, match='"pair" are too small for an intercept each'):
        ms.fit_features(matched, "event ~ feature + pair", weights="w")


def test_small_sets_are_conditioned_on_beside_strata_and_beside_one_large_level(study):
    rows = np.arange(500)
    pairs, mixed = [f"p{row // 2}" for row in rows], [f"p{row // 2}" if row < 60 else "rest" for row in rows]
    matched = with_columns(study, pair=pairs, mixed=mixed, half=rows // 250)
    for written, meant in {"pair + strata(half)": "strata(pair)", "mixed": "strata(mixed)"}.items():
        ours, conditional = (feature_rows(matched, f"event ~ feature + {each}") for each in (written, meant))
        assert_allclose(ours[NUMBERS], conditional[NUMBERS], rtol=1e-6)


def test_the_unit_of_the_weights_does_not_matter_under_separation(study):
    small = study.subset(study.samples.index[:40])
    table = small.intensities.assign(m0001=small.intensities["m0001"] * 1000.0 ** small.samples["event"])
    weights = np.random.default_rng(0).uniform(1, 3, 40)
    once, scaled = (feature_rows(with_columns(small, table, w=k * weights), LOGISTIC, weights="w") for k in (1, 1000))
    assert once.loc["m0001", "firth"]
    assert_allclose(once[NUMBERS], scaled[NUMBERS], rtol=1e-6)


def test_gaps_that_one_sex_has_more_of_make_no_interaction():
    rng, n = np.random.default_rng(0), 40_000
    is_male, level = rng.integers(2, size=n), rng.normal(size=n)
    table = pd.DataFrame(15 + rng.normal(level[:, None], 0.5, (n, 10)) + is_male[:, None])
    sheet = pd.DataFrame({"male": is_male, "ill": rng.random(n) < 1 / (1 + np.exp(1 - level))})
    study = ms.Study(table.mask(table < table.quantile(0.4)), sheet, intensity_scale="log2")
    fit = ms.fit_features(study, "ill ~ feature * male", recipe=ms.Recipe(normalisation=None))
    assert "gaps_left_out" in [decision.code for decision in fit.decisions]
    assert not fit.coefficients.loc["feature:male", "hit"].any()


def test_ratios_are_per_sd_of_the_logs(study, cox):
    logs, sheet = np.log(study.intensities["m0001"]), study.samples
    theirs = sm.PHReg(
        sheet["time"], sheet[["age", "bmi"]].assign(x=logs / logs.std()), sheet["event"], ties="efron"
    ).fit()
    ours = cox.coefficients.loc["feature", "m0001"]
    limits = np.exp([theirs.params[-1], *theirs.conf_int()[-1]])
    assert_allclose(ours[["ratio", "ratio_low", "ratio_high"]].astype(float), limits, rtol=1e-6)
    assert set(cox.hits.index) == {("feature", "m0001"), ("feature", "m0002")}
    assert cox.headline[0] == '2 of 12 features are associated with the hazard of "event" at q < 0.05.'
    assert cox.coefficients.loc["feature", "p"].equals(cox.terms.loc["feature", "p"])
    assert pickle.loads(pickle.dumps(cox)).coefficients.equals(cox.coefficients)


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e6]))
def test_order_and_units_do_not_matter(study, cox, seed, unit):
    rng = np.random.default_rng(seed)
    table = study.intensities.iloc[rng.permutation(500), rng.permutation(12)] * unit
    other = with_columns(study, table, time=study.samples["time"] * unit, age=study.samples["age"] / unit)
    assert_allclose(feature_rows(other, COX)[NUMBERS], cox.coefficients.loc["feature"][NUMBERS], rtol=1e-6)


def test_a_batch_is_adjusted_for_as_if_it_were_written(study):
    batch = np.where(np.arange(500) % 3 > study.samples["event"], "early", "late")
    shifted = with_columns(
        study, study.intensities * np.exp(0.3 * np.outer(batch == "late", (-1) ** np.arange(12))), batch=batch
    )
    for formula, added in ((COX, "strata(batch)"), (LOGISTIC, "batch")):
        fit = ms.fit_features(shifted, formula)
        assert fit.formula == f"{formula} + {added}"
        assert len(fit.hits) == 2
        assert_allclose(fit.coefficients.loc["feature"][NUMBERS], feature_rows(shifted, fit.formula)[NUMBERS], 1e-6)
    assert len(ms.fit_features(shifted, LOGISTIC, recipe=ms.Recipe(adjust_batch=False)).hits) > 6


def test_a_site_without_events_says_nothing(study):
    quiet = (study.samples["site"] == "east") & (study.samples["event"] == 0)
    labelled = with_columns(study, site=study.samples["site"].mask(quiet, "quiet"))
    for formula in (f"{COX} + site", f"{LOGISTIC} + site"):
        ours, without = feature_rows(labelled, formula), feature_rows(labelled.subset(~quiet), formula)
        assert not ours["firth"].any()
        assert_allclose(ours["t"], without["t"], rtol=1e-6)


def test_repeats_are_found_and_add_no_precision(study):
    ids = study.samples.index
    sheet = pd.concat([study.samples.assign(subject=ids).add_suffix(copy, axis=0) for copy in "ab"])
    table = pd.DataFrame(np.tile(study.intensities, (2, 1)), sheet.index, study.intensities.columns)
    twice = ms.fit_features(ms.Study(table, sheet, intensity_scale="raw"), LOGISTIC)
    once = feature_rows(with_columns(study, w=1.0), LOGISTIC, weights="w")
    assert twice.formula.endswith("+ cluster(subject)")
    assert_allclose(twice.coefficients.loc["feature"]["t"], once["t"], rtol=1e-6)


def test_pairs_as_a_term_are_conditioned_on(study):
    events = study.samples["event"]
    ids = [*events.index[events == 1], *events.index[events == 0][: events.sum()]]
    pairs = with_columns(study.subset(ids), pair=pd.Series(np.arange(len(ids)) % events.sum(), ids))
    fit = ms.fit_features(pairs, "event ~ feature + pair")
    assert (fit.model, fit.formula) == ("conditional logistic", "event ~ feature + strata(pair)")
    logs = np.log(pairs.intensities.loc[ids, "m0001"])
    cases, controls = np.split((logs / logs.std()).to_numpy(), 2)
    theirs = sm.Logit(np.ones(len(cases)), cases - controls).fit(disp=False)
    assert fit.coefficients.loc["feature", "m0001"]["estimate"] == pytest.approx(theirs.params[0], rel=1e-6)


def test_gaps_are_filled_without_the_outcome(study):
    gappy = study.intensities.mask(study.intensities < study.intensities.quantile(0.3))
    fit = ms.fit_features(with_columns(study, gappy), LOGISTIC)
    shuffled = ms.fit_features(with_columns(study, gappy, event=study.samples["event"].to_numpy()[::-1]), LOGISTIC)
    assert_allclose(fit.exposures, shuffled.exposures)
    assert fit.features["below_limit"].all()
    assert_allclose(fit.coefficients.loc["feature"]["estimate"][:2], feature_rows(study, LOGISTIC)["estimate"][:2], 0.2)


def test_a_hazard_that_fades_is_reported():
    study = ms.datasets.simulate_cohort(800, n_features=4, n_markers=0, yearly_risk=0.05)
    early = (study.samples["event"] == 1) & (study.samples["time"] < 2)
    fit = ms.fit_features(with_columns(study, study.intensities.assign(m0001=lambda x: x["m0001"] * (1 + early))), COX)
    assert fit.cautions[0].startswith('The hazards are not proportional for 1 of the 1 hit ("m0001")')


def test_nothing_disappears(study):
    sheet = study.samples
    table = study.intensities.assign(m0003=5.0, m0004=np.exp(sheet["age"] / 10))
    holes = with_columns(
        study,
        table,
        bmi=sheet["bmi"].mask(sheet.index == "p00001"),
        age_at_exit=sheet["age_at_exit"].mask(sheet.index == "p00002", 1),
    )
    fit = ms.fit_features(holes, "Surv(age, age_at_exit, event) ~ feature + age + bmi")
    rules = fit.ledger.set_index("name")["rule"]
    assert (rules["p00001"], rules["p00002"]) == ("no value of bmi", "age_at_exit is not after age")
    assert fit.coefficients.loc["feature", "m0004"]["reason"] == "no variation is left to test against"
    assert "m0003" in rules or fit.features.loc["m0003", "reason"]


def test_a_feature_seen_only_without_events_is_not_fitted(study):
    table = study.intensities.assign(m0003=lambda table: table["m0003"].mask(study.samples["event"] == 1))
    for formula in (COX, LOGISTIC):
        fit = ms.fit_features(with_columns(study, table), formula, moderate=False)
        assert fit.features["reason"].loc[lambda reason: reason != ""].to_dict() == {
            "m0003": "too few values for this model"
        }


def test_groups_name_their_direction(study):
    labelled = with_columns(study, status=study.samples["event"].map({0: "control", 1: "case"}))
    fit = ms.fit_features(labelled, "status ~ feature", reference="control")
    assert 'the odds of "case" against "control"' in fit.headline[0]
    assert_allclose(fit.coefficients["estimate"], feature_rows(study, "event ~ feature")["estimate"])
    assert_allclose(fit.coefficients["estimate"], -feature_rows(labelled, 'status == "control" ~ feature')["estimate"])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time) ~ feature", {}, r"Write Surv\(time, event\)"),
        ("Surv(event, time) ~ feature", {}, 'The event "time" must be 1 or TRUE'),
        ("Surv(time, sex) ~ feature", {}, 'sex == "male"'),
        ("Surv(age, time, event) ~ feature", {}, "one time scale"),
        ("Surv(time, event == 5) ~ feature", {}, "has 0 events"),
        ("Surv(time, event) ~ age", {}, 'add "feature"'),
        ("event ~ age", {}, "event ~ feature"),
        ("died ~ feature", {}, "died"),
        ("site ~ feature", {}, "reference= and case="),
        ("event ~ log(feature)", {}, "stands by itself"),
        ("event ~ feature + (1 | site)", {}, r"cluster\(subject\)"),
        ("event ~ feature * strata(site)", {}, "cannot be in an interaction"),
        ("event ~ feature + event", {}, "what the analysis asks about"),
        ("event ~ feature + strata(site)", {"weights": "bmi"}, "takes no weights"),
        ("event ~ feature", {"weights": "event"}, "not a positive number"),
        ("event ~ feature", {"engine": "r"}, "crosscheck"),
        ("age", {"weights": "bmi"}, "need an outcome"),
    ],
)
def test_mistakes_are_named(study, formula, options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.fit_features(study, formula, **options)


def test_a_forest_shows_chosen_features_of_several_models(study, cox):
    fits = {"crude": ms.fit_features(study, "Surv(time, event) ~ feature"), "adjusted": cox}
    ax = ms.plot.forest(fits, features=["m0002", "m0001"], ax=Figure().add_subplot())
    drawn = [line[:, 0] for lines in ax.collections if hasattr(lines, "get_segments") for line in lines.get_segments()]
    limits = [
        fit.coefficients.loc["feature"].loc[["m0002", "m0001"], ["ratio_low", "ratio_high"]] for fit in fits.values()
    ]
    assert_allclose(drawn, pd.concat(limits))
    assert ([label.get_text() for label in ax.get_yticklabels()], ax.get_xscale()) == (["m0002", "m0001"], "log")


@pytest.mark.r
@pytest.mark.filterwarnings("ignore:R, in")
def test_crosscheck(study):
    separated = with_columns(study, study.intensities.assign(m0003=lambda x: x["m0003"] * 20 ** study.samples["event"]))
    check = ms.crosscheck(separated, formula="event ~ feature + age + site")
    assert "survival, logistf" in set(check.table["package"])
    matched = with_columns(study, set=np.arange(500) // 5)
    fits = [
        ms.fit_features(study, "Surv(age, age_at_exit, event) ~ feature * sex + strata(site)", weights="bmi"),
        ms.fit_features(matched, "event ~ feature + age + strata(set)"),
        ms.fit_features(study, "bmi ~ feature + strata(site)"),
    ]
    for each in (check, *map(ms.crosscheck, fits)):
        assert (each.table["verdict"] == "passed").all(), each
    fits[2].coefficients.loc[("feature", "m0001"), "se"] *= 1.00001
    assert not ms.crosscheck(fits[2]).passed


@pytest.mark.realdata
def test_nightingale_diabetes():
    folder = SHARED / "data" / "nightingale-diabetes"
    study = ms.read(folder / "intensities.csv", samples=folder / "samples.csv")
    fit = ms.fit_features(study, "Surv(baseline_age, age_at_diabetes, incident_diabetes) ~ feature + BMI + gender")
    sheet, logs = study.samples, np.log(study.intensities["Glucose"])
    columns = np.column_stack([logs / logs.std(), sheet["BMI"], sheet["gender"] == "male"])
    entry = sheet["baseline_age"] + 1e-6  # statsmodels has a person at risk at the moment of entry, and R does not
    theirs = sm.PHReg(sheet["age_at_diabetes"], columns, sheet["incident_diabetes"], entry=entry, ties="efron").fit()
    assert fit.coefficients.loc["feature", "Glucose"]["estimate"] == pytest.approx(theirs.params[0], rel=1e-6)


def test_cases_that_were_run_after_the_controls_are_in_the_headline(study):
    in_turn = study.samples["event"].rank(method="first")
    fit = ms.fit_features(with_columns(study, injection_order=in_turn), LOGISTIC)
    assert "run_order_confounded" in [getattr(sentence, "code", None) for sentence in fit.headline]


@pytest.mark.r
@pytest.mark.realdata
def test_r_agrees_with_the_limits_of_a_small_study_that_end_near_zero():
    checked = ms.crosscheck(ms.fit_features(real_study("gastrectomy"), "Study.Group ~ feature"))
    assert (checked.table["verdict"] == "passed").all()


def test_a_dropped_result_frees_its_table_at_once():
    study = ms.datasets.simulate_cohort(200, n_features=12)
    gc.disable()
    try:
        table = weakref.ref(ms.fit_features(study, "event ~ feature + age").prepared.study.intensities)
        assert table() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("is_prepared", [False, True])
@pytest.mark.parametrize("scale", ["raw", "log2"])
def test_a_later_edit_of_the_study_changes_no_table_and_a_pickle_has_them_all(scale, is_prepared):
    given = ms.datasets.simulate_cohort(200, n_features=12)
    table = given.intensities if scale == "raw" else np.log2(given.intensities)
    studies = [ms.Study(table, given.samples, intensity_scale=scale) for _ in range(2)]
    studies = [ms.prepare(each).study for each in studies] if is_prepared else studies
    untouched, fit = (ms.fit_features(each, "event ~ feature + age") for each in studies)
    studies[1].intensities.iloc[:100] = 1.0
    studies[1].samples.loc[:, "age"] = 0.0
    for each in (pickle.loads(pickle.dumps(fit)), fit):
        assert each.tables().keys() >= {"summary", "terms", "coefficients", "features", "values", "ledger"}
        for name, expected in untouched.tables().items():
            pd.testing.assert_frame_equal(each.tables()[name], expected)
        pd.testing.assert_frame_equal(each.exposures, untouched.exposures)
        pd.testing.assert_frame_equal(each.audit.table, untouched.audit.table)
        pd.testing.assert_frame_equal(each.design.nuisance.columns, untouched.design.nuisance.columns)
