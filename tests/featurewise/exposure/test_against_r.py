"""Estimates, errors and tests of the exposure models, beside live glm, clogit, coxph and logistf."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

import metabostat as ms
from metabostat import r

pytestmark = [pytest.mark.r, pytest.mark.filterwarnings("ignore:R, in firth")]
N = 240
AS_MEASURED = ms.Recipe(normalisation=None)


def in_r(function, study, feature, *arguments, **columns):
    values = study.intensities[feature]
    data = study.samples.assign(feature=(values - values.mean()) / values.std(), **columns)
    found = r.call(function, data, *arguments)
    return found.set_index("name") if isinstance(found, pd.DataFrame) else found


def fitted(study, formula, **options):
    return ms.fit_features(study, formula, recipe=AS_MEASURED, **{"subject": False} | options)


@pytest.fixture(scope="module")
def study():
    r.source(Path(__file__).with_name("oracle.R"))
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=N), rng.exponential(size=N), rng.normal(size=N)])
    age = rng.normal(55, 8, N)
    risk = 0.6 * values[:, 0] + 0.04 * (age - 55)
    time = np.ceil(rng.exponential(8 * np.exp(-risk)))
    sheet = pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["f", "m"], N),
            "diet": rng.choice(["fish", "meat", "plant"], N),
            "town": rng.choice(list("abc"), N),
            "ward": [f"w{code}" for code in rng.integers(0, 15, N)],
            "six": np.arange(N) // 6,
            "twin": rng.permutation(N) // 2,
            "sampling": rng.uniform(1, 5, N),
            "crp": np.exp(risk + rng.normal(size=N)),
            "ill": (rng.logistic(size=N) < risk).astype(int),
            "time": np.minimum(time, 12),
            "event": (time < 12).astype(int) * (rng.random(N) < 0.8),
            "entry": 0.1 * rng.integers(0, 60, N),
        },
        [f"s{number:03d}" for number in range(N)],
    )
    sheet["exit"] = sheet["entry"] + sheet["time"]  # ties that differ by rounding error
    table = pd.DataFrame(values + 10, sheet.index, ["marker", "skewed", "noise"])
    return ms.Study(table, sheet, intensity_scale="log2")


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("crp ~ feature * sex + age", "linear", {}),
        ("log(crp) ~ feature + age + ward", "linear", {}),
        ("crp ~ feature + age + ward", "linear", {"subject": "twin", "weights": "sampling"}),
        ("ill ~ feature + age + sex", "logistic", {}),
        ("ill ~ feature * diet + feature * age", "logistic", {}),
        ("ill ~ sex + feature:sex + poly(age, 2)", "logistic", {}),
        ("ill ~ feature + age + ward", "logistic", {}),
        ("ill ~ feature + age", "logistic", {"weights": "sampling"}),
        ("ill ~ feature + age + ward", "logistic", {"subject": "twin"}),
        ("ill ~ feature + age + strata(twin)", "conditional", {}),
        ("ill ~ feature * sex + strata(six)", "conditional", {}),
        ("ill ~ feature + age + strata(town, sex)", "conditional", {}),
        ("Surv(time, event) ~ feature", "cox", {}),
        ("Surv(time, event == 1) ~ feature * diet + age + ward", "cox", {}),
        ("Surv(entry, exit, event) ~ feature + age + strata(town)", "cox", {}),
        ("Surv(entry, exit, event) ~ feature + sex + strata(town) + cluster(twin)", "cox", {"subject": None}),
        ("Surv(entry, exit, event) ~ feature * sex + strata(town)", "cox", {"weights": "sampling"}),
    ],
)
def test_estimates_and_errors_are_rs(study, formula, family, options):
    fit = fitted(study, formula, **options)
    named = {"w": options.get("weights"), "unit": options.get("subject")}
    columns = {name: study.samples[column] for name, column in named.items() if column}
    for feature in ("marker", "skewed"):
        ours = fit.coefficients.xs(feature, level="feature")
        theirs = in_r("coefficients_of", study, feature, formula, family, **columns)
        assert set(ours.index) == {name for name in theirs.index if not name.startswith(("ward", "(Int"))}
        assert_allclose(ours[["estimate", "se"]], theirs.loc[ours.index, ["estimate", "se"]], rtol=1e-6)


def balanced_size(cases, sets=None):
    """The size of the study with as many cases as controls that has as much information, or the pairs in sets."""
    if sets is None:
        return 4 * cases.var(ddof=0) * len(cases)
    return np.minimum(cases.groupby(sets).sum(), (1 - cases).groupby(sets).sum()).sum()


@pytest.mark.parametrize(
    ("formula", "reduced", "family", "term", "n_coefficients"),
    [
        ("ill ~ feature + age", "ill ~ age", "logistic", "feature", 3),
        ("ill ~ feature * diet", "ill ~ feature + diet", "logistic", "feature:diet", 6),
        ("ill ~ feature + age + strata(six)", "ill ~ age + strata(six)", "conditional", "feature", 2),
        ("Surv(time, event) ~ feature * sex", "Surv(time, event) ~ feature + sex", "cox", "feature:sex", 3),
    ],
)
def test_p_is_that_of_the_likelihood_ratio(study, formula, reduced, family, term, n_coefficients):
    ours, sheet = fitted(study, formula).terms.loc[term, "marker"], study.samples
    ratio = in_r("likelihood_ratio", study, "marker", formula, reduced, family)
    size = (
        4 * sheet["event"].sum()
        if family == "cox"
        else balanced_size(sheet["ill"], sheet["six"] if family == "conditional" else None)
    )
    assert ours["p"] == pytest.approx(chi2.sf(ratio / (1 + (n_coefficients + 1) / size), ours["df"]), rel=1e-6)


def test_with_clusters_the_likelihood_ratio_is_divided_by_the_design_effect(study):
    formula, one = "Surv(entry, exit, event) ~ feature", study.subset(features=["marker"])
    ours = fitted(one, formula, subject="twin").terms.loc["feature", "marker"]
    ratio, *design_effects = np.asarray(in_r("clustered_cox", one, "marker", f"{formula} + cluster(twin)"))
    factor = (1 + 2 / (4 * study.samples["event"].sum())) * max(design_effects)
    assert (ours["f"], ours["df_residual"]) == pytest.approx((ratio / factor, N / 2 - 1), rel=1e-6)


@pytest.mark.parametrize("outcome", ["Surv(time, event)", "Surv(entry, exit, event)"])
def test_hits_get_the_test_of_proportional_hazards(study, outcome):
    formula = f"{outcome} ~ feature + age + strata(town)"
    p = fitted(study, formula).features["p_proportional_hazards"]
    assert p["marker"] == pytest.approx(in_r("proportionality_p", study, "marker", formula), rel=1e-5)
    assert np.isnan(p["noise"])


@pytest.mark.parametrize("gap", [0.5, 0.0])
def test_separation_gets_the_estimate_of_logistf(study, gap):
    small = study.subset(study.samples.index[:40])
    ill, noise = small.samples["ill"], small.intensities["noise"]
    spread = (noise - 10).abs() if gap else (noise - 10).clip(lower=0)  # with no gap, the groups touch
    small = small.with_intensities(small.intensities.assign(noise=10 + (2 * ill - 1) * (gap + spread)))
    fit = fitted(small, "ill ~ feature + age")
    assert fit.features["firth"].to_dict() == {"marker": False, "noise": True, "skewed": False}
    ours, theirs = fit.coefficients.xs("noise", level="feature"), in_r("firth", small, "noise", "ill ~ feature + age")
    assert_allclose(ours[["estimate", "se"]], theirs.loc[ours.index, ["estimate", "se"]], rtol=1e-6)
    assert chi2.isf(ours["p"]["feature"], 1) == pytest.approx(
        chi2.isf(theirs["p"]["feature"], 1) / (1 + 4 / balanced_size(ill)), rel=1e-4
    )


def nearly_separated(study):
    """The groups overlap only in one case and one control, which are 0.02 apart."""
    small = study.subset(study.samples.index[:40])
    ill = small.samples["ill"]
    noise = 10 + (2 * ill - 1) * (0.1 + (small.intensities["noise"] - 10).abs())
    noise[[ill.idxmax(), ill.idxmin()]] = 9.99, 10.01
    return small.with_intensities(small.intensities.assign(noise=noise))


def test_near_separation_gets_the_estimate_of_logistf_unless_glms_is_asked_for(study):
    small = nearly_separated(study)
    fit, as_in_r = (fitted(small, "ill ~ feature", moderate=each) for each in ("auto", False))
    assert fit.features["firth"].to_dict() == {"marker": False, "noise": True, "skewed": False}
    ours, theirs = fit.coefficients.loc["feature", "noise"], in_r("firth", small, "noise", "ill ~ feature")
    assert_allclose(ours[["estimate", "se"]].astype(float), theirs.loc["feature", ["estimate", "se"]], rtol=1e-6)
    most_likely = as_in_r.coefficients.loc["feature", "noise"]
    assert not most_likely["firth"]
    assert most_likely["estimate"] > 2 * ours["estimate"]


def test_a_feature_that_only_cases_have_gets_firths_estimate_although_its_gaps_follow_a_covariate(study):
    ill, formula = study.samples["ill"], "ill ~ feature + age + sex"
    noise = study.intensities["noise"].where((ill == 1) & (ill.cumsum() <= 6))
    rare = study.with_intensities(study.intensities.assign(noise=noise))
    fit = ms.fit_features(rare, formula, recipe=ms.Recipe(min_group_presence=None, normalisation=None))
    ours = fit.coefficients.loc["feature", "noise"]
    theirs = in_r("firth", rare.with_intensities(fit.exposures), "noise", formula)
    assert ours["firth"]
    assert_allclose(ours["estimate"], theirs.loc["feature", "estimate"], rtol=1e-6)


def test_copies_of_separated_samples_do_not_narrow_the_robust_limits(study):
    small = nearly_separated(study)
    table, sheet = (
        pd.concat([each.rename(f"{copy}{{}}".format) for copy in "abc"])
        for each in (small.intensities, small.samples.assign(person=small.samples.index))
    )
    thrice = fitted(ms.Study(table, sheet, intensity_scale="log2"), "ill ~ feature", subject="person")
    ours = thrice.coefficients.loc["feature", "noise"]
    theirs = in_r("firth", small, "noise", "ill ~ feature").loc["feature"]
    assert ours["firth"]
    assert ours["estimate"] / ours["se"] < 1.1 * theirs["estimate"] / theirs["se"]


def test_a_monotone_cox_likelihood_gets_firths_estimate(study):
    small = study.subset(study.samples.index[:40])
    small = small.with_intensities(small.intensities.assign(noise=10.0 + (small.samples["time"] < 12)))
    ours = fitted(small, "Surv(time, event) ~ feature").coefficients.loc["feature", "noise"]
    assert ours["firth"]
    assert ours["estimate"] == pytest.approx(in_r("penalised_cox", small, "noise", "Surv(time, event) ~ feature"), 1e-5)


@pytest.mark.parametrize(("outcome", "family"), [("ill", "logistic"), ("Surv(time, event)", "cox")])
def test_without_moderation_gaps_are_left_out_and_p_is_walds(study, outcome, family):
    gappy = study.with_intensities(study.intensities.mask(np.random.default_rng(1).random((N, 3)) < 0.2))
    fit = fitted(gappy, f"{outcome} ~ feature + age", moderate=False)
    for feature in gappy.intensities:
        ours = fit.coefficients.loc["feature", feature]
        estimate, se = in_r("coefficients_of", gappy, feature, f"{outcome} ~ feature + age", family).loc["feature"][:2]
        assert_allclose(
            ours[["estimate", "se", "p"]].astype(float), [estimate, se, chi2.sf((estimate / se) ** 2, 1)], 1e-5
        )
