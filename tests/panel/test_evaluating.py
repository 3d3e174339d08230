"""`evaluate`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import binomtest, t
from sklearn.metrics import roc_auc_score
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_estimating_equations import GEE

import metabostat as ms
from metabostat.models.fingerprints import Fingerprints
from metabostat.report.contents.panels import evaluation_report
from metabostat.resampling.diagnostic import ValidationCohort
from tests.panel.cohorts import build, cohort, remade, standard_panel

IN_R = """
measures <- function(y, score, alone) {
  curve <- function(x) pROC::roc(y, x, levels = c(0, 1), direction = "<")
  correlation <- pROC::cov(curve(score), curve(alone)) / sqrt(pROC::var(curve(score)) * pROC::var(curve(alone)))
  slope <- glm(y ~ score, binomial, control = list(epsilon = 1e-14))
  intercept <- glm(y ~ offset(score), binomial, control = list(epsilon = 1e-14))
  ends <- function(fit) {
    sandwich <- vcov(fit) %*% crossprod(model.matrix(fit) * (y - fitted(fit)) / (1 - hatvalues(fit))) %*% vcov(fit)
    errors <- sqrt(c(tail(diag(vcov(fit)), 1), tail(diag(sandwich), 1)))
    margins <- c(qnorm(0.975), qt(0.975, min(table(y)) - 1)) * errors
    tail(coef(fit), 1) + c(-1, 1) * max(margins)
  }
  as.numeric(c(pROC::ci.auc(curve(score)), correlation, ends(slope), ends(intercept)))
}
"""


@pytest.mark.r
def test_the_measures_are_those_of_proc_and_glm(tmp_path):
    (tmp_path / "measures.R").write_text(IN_R)
    panel, new = build(cohort(effect=0.8), clinical="sex"), cohort(1, effect=0.8, n_cases=22)
    found = panel.evaluate(new, "group")
    rows = found.predictions
    alone = panel.model.clinical_only.clinical[0] * (new.samples.loc[rows.index, "sex"] == "M")
    columns = (np.asarray(each, dtype=float) for each in (rows["group"] == "case", rows["score"], alone))
    expected = np.ravel(ms.r.source(tmp_path / "measures.R").measures(*columns))
    ends = found.table[["low", "high"]]
    assert [found.auc_low, found.auc, found.auc_high] == pytest.approx(expected[:3], abs=1e-12)
    margins = ends.sub(found.table["estimate"], axis=0).abs()
    own, other = margins.loc["auc", "low"], margins.loc["auc_clinical", "high"]
    assert margins.loc["auc_added", "low"] ** 2 == pytest.approx(own**2 + other**2 - 2 * expected[3] * own * other)
    assert [*ends.loc["calibration_slope"], *ends.loc["calibration_intercept"]] == pytest.approx(expected[4:], abs=1e-4)


@pytest.mark.parametrize(("n_cases", "n_controls", "distance", "spread"), [(10, 10, 2.6, 1), (8, 80, 2.7, 3)])
def test_the_aucs_interval_covers_where_delongs_does_not(n_cases, n_controls, distance, spread):
    units = np.arange(n_cases + n_controls)
    truth, true_auc = ValidationCohort(units < n_cases, units), ndtr(distance / np.hypot(1, spread))
    noise = np.random.default_rng(0).normal(size=(300, len(units)))
    scores = np.where(truth.is_case, distance + spread * noise, noise)
    for interval, least, most in ((truth.auc, 0.93, 1), (truth.auc_delong, 0, 0.9)):
        assert least < np.mean([low <= true_auc <= high for _, low, high in map(interval, scores)]) <= most


def test_the_slope_of_repeats_has_the_error_of_a_bias_reduced_gee():
    units, rng = np.repeat(np.arange(24), 3), np.random.default_rng(0)
    is_case = units < 9
    score = is_case + rng.normal(size=24)[units] + rng.normal(0, 0.3, 72)
    gee = GEE(is_case.astype(float), np.column_stack([np.ones(72), score]), units, family=Binomial())
    slope = ValidationCohort(is_case, units).calibration(score)["calibration_slope"]
    expected = t.ppf(0.975, 8) * gee.fit(cov_type="bias_reduced").bse[1]
    assert slope.high - slope.estimate == pytest.approx(expected, rel=1e-4)


def test_proportions_have_exact_intervals_and_follow_a_given_prevalence():
    found = standard_panel().evaluate(cohort(1, effect=1, n_cases=45), prevalence=0.1)
    (_, false_alarms), (misses, hits) = found.confusion.to_numpy()
    exact = binomtest(hits, hits + misses).proportion_ci(method="exact")
    assert (found.sensitivity_low, found.sensitivity_high) == pytest.approx(tuple(exact))
    assert found.ppv == pytest.approx(0.1 * hits / 45 / (0.1 * hits / 45 + 0.9 * false_alarms / 30))
    assert found.auc == pytest.approx(roc_auc_score(found.predictions["group"] == "case", found.predictions["score"]))
    treated = (found.predictions["probability"] >= 0.2).groupby(found.predictions["group"]).mean()
    assert found.decision_curve.loc[0.2, "panel"] == pytest.approx(0.1 * treated["case"] - 0.9 * treated["control"] / 4)


def test_injecting_every_subject_three_times_narrows_no_interval():
    new, rows = cohort(1, effect=0.9), np.repeat(np.arange(60), 3)
    ids = [f"i{i}" for i in range(180)]
    table = new.intensities.iloc[rows].set_axis(ids) * np.random.default_rng(0).lognormal(0, 1e-4, (180, 30))
    thrice = standard_panel().evaluate(remade(table, new.samples.iloc[rows].set_axis(ids).assign(patient=rows)))
    once = standard_panel().evaluate(new).table
    ratio = (thrice.table["high"] - thrice.table["low"]) / (once["high"] - once["low"])
    assert ratio[["auc", "sensitivity", "specificity", "ppv"]].between(0.99, 1.15).all()  # 0.58 if independent
    assert "repeats of 60 subjects" in " ".join(thrice.headline)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda table: table,
        lambda table: table / 1000,
        lambda table: table.round(1),
        lambda table: table[standard_panel().features],
    ],
)
def test_a_training_sample_is_refused_under_any_name(disguise):
    new = cohort(1)
    table = new.intensities.copy()
    table.loc["S9"] = cohort().intensities.loc["S2"]
    with pytest.raises(ms.InputError, match='training data: "S9"'):
        standard_panel().evaluate(remade(disguise(table), new.samples))


def test_features_that_rise_and_fall_together_make_no_new_sample_a_training_sample():
    def lipids(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(np.exp(rng.normal(size=(500, 1)) + rng.normal(0, 0.01, (500, 9)))).add_prefix("m")

    training = lipids(0)
    fingerprints = Fingerprints.learn([training], "raw", training.columns[:1], training.columns[1:])
    assert fingerprints.recognised(lipids(1), "raw").empty
    assert len(fingerprints.recognised(training / 1000, "raw")) == 500


def test_a_cohort_that_only_reuses_ids_or_coarse_values_is_new():
    def counts(seed):
        study = cohort(seed)
        return remade((study.intensities[["m00"]] / 100).round(), study.samples)

    assert standard_panel().evaluate(cohort(1)).auc > 0.9
    assert build(counts(0)).evaluate(counts(1)).auc > 0.7


def test_groups_with_other_names_must_be_named():
    new = cohort(1)
    table = new.intensities.assign(state=new.samples["group"].map({"control": "well", "case": "ill"}))
    with pytest.raises(ms.InputError, match="reference= and case="):
        standard_panel().evaluate(table, "state")
    assert standard_panel().evaluate(table, "state", reference="well").auc == standard_panel().evaluate(new).auc


def test_a_shift_and_a_confounded_batch_are_in_the_headline():
    new = cohort(1)
    found = standard_panel().evaluate(remade(new.intensities * 5, new.samples.assign(batch=np.repeat([1, 2], 30))))
    assert "shifted" in found.headline[-2]
    assert "No batch of this cohort holds both groups" in found.headline[-1]


def test_groups_that_do_not_overlap_have_no_slope_and_still_an_interval():
    found = standard_panel().evaluate(cohort(1, n=5, effect=3))
    assert found.auc == 1
    assert pd.isna(found.calibration_slope)
    assert found.sensitivity_low < 0.6
    assert found.auc_low == found.auc_interval[1] == 1
    assert 0.5 < found.auc_interval[0] < 0.8  # the exact p is 2/252, and an AUC of 0.8 separates them one time in nine


def test_a_cohort_too_small_for_evidence_is_led_by_the_interval_that_says_so():
    found = standard_panel().evaluate(cohort(1, n=3, effect=3))
    assert found.auc_low == 1
    assert found.auc_interval[0] < 0.5  # the exact p is 2/20
    assert f"score interval {found.auc_interval[0]:.2f} to 1.00; DeLong's 1.00" in found.headline[0]
    assert "no evidence" in found.headline[1]
    assert evaluation_report(found).tone == "none"
    assert f"{found.auc_interval[0]:.2f} to" in ms.plot.panel_roc(found).get_title()


def test_the_headline_says_when_the_probabilities_are_too_confident():
    panel = build(cohort(effect=1.2))
    assert "too confident" in " ".join(panel.evaluate(cohort(1, n=100, effect=0.3), "group").headline)
    assert "too confident" not in " ".join(panel.evaluate(cohort(1, effect=1.2), "group").headline)
