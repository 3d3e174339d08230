"""Panels of a survival time. Expected values are those of the simulated hazard, and of R's survival."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.cli.main import main
from metabostat.models.baseline_hazard import BaselineHazard
from metabostat.models.panel import LogOdds
from tests.panel.test_files import scored_in_r
from tests.workflows.test_survival import ON_AGE, SURVIVAL, in_r, tied_times

QUICK = {"max_features": 4, "n_folds": 4, "n_repeats": 2, "n_permutations": 19, "n_jobs": 1}


@pytest.fixture(scope="module")
def halves():
    both = ms.datasets.simulate_cohort(1600, n_features=16, n_markers=2, hazard_ratio=2, yearly_risk=0.03)
    first = pd.Series(np.arange(1600) < 600, both.samples.index)
    return both.subset(first), both.subset(~first)


@pytest.fixture(scope="module")
def panels(halves):
    return {
        "time": ms.build_panel(halves[0], outcome=SURVIVAL, clinical=["age", "bmi", "sex"], horizon=5, **QUICK),
        "age": ms.build_panel(halves[0], outcome=ON_AGE, clinical="bmi", horizon=5, **QUICK),
    }


@pytest.mark.parametrize("scale", ["time", "age"])
def test_the_markers_add_to_the_clinical_columns_and_the_risks_come_true(halves, panels, scale):
    panel = panels[scale]
    assert set(panel.features[:2]) == {"m0001", "m0002"}
    assert panel.p == 1 / 20
    assert panel.performance.loc["c_index_added", "low"] > 0
    checked = panel.evaluate(halves[1])
    assert checked.c_index == pytest.approx(panel.c_index, abs=0.04)
    assert checked.calibration_slope == pytest.approx(1, abs=0.2)
    # Nobody is censored before six years, so the observed risk is a plain share.
    with_risk = halves[1].samples[checked.predictions["risk"].notna()]
    share = ((with_risk["time"] <= 5) & (with_risk["event"] == 1)).mean()
    assert checked.table.loc["observed_risk", "estimate"] == pytest.approx(share, abs=0.002)
    assert checked.table.loc["predicted_risk", "estimate"] == pytest.approx(share, abs=0.04)


def test_features_that_only_follow_the_clinical_columns_add_nothing():
    cohort = ms.datasets.simulate_cohort(500, n_features=20, n_markers=0, yearly_risk=0.04)
    assert ms.build_panel(cohort, outcome=SURVIVAL, **QUICK).evidence is True
    assert ms.build_panel(cohort, outcome=SURVIVAL, clinical=["age", "bmi"], **QUICK).evidence is False


@pytest.mark.r
@pytest.mark.parametrize("entry", [0, 1])
def test_the_hazard_ratios_and_the_risks_are_coxph_s(entry):
    X, y = tied_times(3, entry=entry)
    body = """
        fit <- survival::coxph(y ~ x)
        curve <- survival::survfit(survival::coxph(y ~ s, init = 1, iter.max = 0, ties = "breslow"), list(s = 0.5))
        list(coef = unname(coef(fit)), free = summary(curve, times = c(2, 5))$surv)"""
    expected = in_r("y, x, s", body, y, X[:, :2], X[:, 0])
    np.testing.assert_allclose(LogOdds.learn(X[:, :2], None, y, np.ones(70)).clinical, expected["coef"], atol=1e-6)
    baseline, (by_two, by_five) = BaselineHazard.learn(X[:, 0], y, np.ones(70)), expected["free"]
    if entry:
        on_one_scale = replace(baseline, horizons=(), observed_to_expected=())
        assert on_one_scale.risk(np.array([0.5]), 3, np.array([2.0])) == pytest.approx(1 - by_five / by_two)
    else:
        assert baseline.risk(np.array([0.5]), 5) == pytest.approx(1 - by_five)


@pytest.mark.parametrize("shape", [0.6, 1, 2.5])
def test_risks_on_the_scale_of_age_follow_the_time_since_entry_too(shape):
    """The time from entry is Weibull's, so that its hazard falls, stays or rises whatever the age."""
    rng, n = np.random.default_rng(0), 40_000
    age, score = rng.uniform(30, 70, n), rng.normal(0, 0.7, n)
    onset, last_seen = 30 * (rng.exponential(size=n) / np.exp(score)) ** (1 / shape), rng.uniform(10, 20, n)
    y = np.column_stack([age, age + np.minimum(onset, last_seen), onset <= last_seen])
    baseline = BaselineHazard.learn(score, y, np.ones(n))
    for horizon in (5, 12):
        true = -np.expm1(-((horizon / 30) ** shape) * np.exp(score))
        assert baseline.risk(score, horizon, age).mean() == pytest.approx(true.mean(), rel=0.08)


@pytest.mark.r
@pytest.mark.parametrize("scale", ["time", "age"])
def test_its_file_scores_the_same_in_python_and_in_r(halves, panels, scale, tmp_path):
    new = halves[1].intensities.join(halves[1].samples).head(40)
    new.loc[new.index[0], "bmi"], new.loc[new.index[1], "age"] = 270, 88
    new.to_csv(tmp_path / "new.csv")
    file = panels[scale].save(tmp_path / "panel.json")
    with pytest.warns(ms.MetabostatWarning):
        expected, loaded = (each.predict(new) for each in (panels[scale], ms.load_panel(file)))
    pd.testing.assert_frame_equal(loaded, expected)
    assert expected["risk"].isna().tolist()[:3] == [True, scale == "age", False]
    found = scored_in_r(file, tmp_path / "new.csv")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-10, check_names=False, check_dtype=False)


def test_an_edited_baseline_is_noticed(panels, tmp_path):
    stored = json.loads(panels["time"].to_json())
    stored["outcome"]["baseline"]["cumulative"][-1] *= 2
    (tmp_path / "panel.json").write_text(json.dumps(stored))
    with pytest.warns(ms.MetabostatWarning, match="changed after"):
        assert np.isnan(ms.load_panel(tmp_path).c_index)


def test_a_cohort_with_twice_the_hazard_is_told_so(halves, panels):
    faster = halves[1].with_samples(years=halves[1].samples["time"] / 2)
    checked = panels["time"].evaluate(faster, outcome=ms.Survival("years", "event"), horizon=2)
    assert "its risks are too low here" in " ".join(checked.headline)


def test_mistakes_are_named(halves, panels):
    first, second = halves
    for call, message in [
        (lambda: panels["time"].evaluate(first), "training data"),
        (lambda: panels["time"].evaluate(second, outcome=ON_AGE), "in the same form"),
        (lambda: panels["time"].predict(second, horizon=1826), "within the training follow-up"),
        (lambda: panels["age"].predict(second.intensities.assign(bmi=25)), '"age"'),
        (lambda: ms.build_panel(first, outcome="time"), "two groups or a survival time"),
        (lambda: ms.build_panel(first, "sex", horizon=5), "horizon= is for a survival time"),
        (lambda: ms.build_panel(first, outcome=SURVIVAL, clinical="time"), "part of the outcome"),
        (lambda: ms.build_panel(first, outcome=SURVIVAL, sensitivity=0.9), "for two groups"),
    ]:
        with pytest.raises(ms.InputError, match=message):
            call()


def test_the_commands_write_reports_that_repeat(halves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, study in zip(("first", "second"), halves, strict=True):
        study.intensities.head(200).to_csv(f"{name}.csv")
        study.samples.head(200).to_csv(f"{name}_samples.csv")
    read = ["first.csv", "--samples", "first_samples.csv", "--time", "time", "--event", "event"]
    quick = ["--n-folds", "3", "--n-repeats", "1", "--n-permutations", "3", "--n-jobs", "1"]
    assert main(["panel", *read, "--max-features", "2", *quick, "--out", "panel"]) == 0
    assert main(["compare", *read, "--arms", "ridge", *quick, "--out", "compared"]) == 0
    new = ["second.csv", "--samples", "second_samples.csv", *read[3:], "--horizon", "4"]
    assert main(["predict", "panel", *new, "--out", "checked"]) == 0
    for folder in ("panel", "compared", "checked"):
        page = (tmp_path / folder / "report.html").read_text()
        assert "C-index" in page
        assert "Kaplan-Meier" in page
    assert ms.repeat("panel", "panel again").identical
    assert ms.repeat("compared", "compared again").identical
