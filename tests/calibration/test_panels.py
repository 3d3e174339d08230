"""Cheap cells of the panels' calibration."""

import pytest

from benchmarks.calibration.areas import panels
from benchmarks.calibration.tables import repeat


def test_a_confounded_batch_leaves_the_auc_of_noise_at_a_half():
    found = repeat(panels.on_noise, panels.NOISE[1], 30, n_jobs=1)
    assert found["#AUC"].mean() == pytest.approx(0.5, abs=0.08)  # three standard errors


def test_the_gaps_of_a_more_dilute_group_are_no_evidence():
    """At a rate of 5%, more would come once in 140 tries. Without the dilution as a nuisance, the rate is 30%."""
    assert repeat(panels.on_noise, panels.NOISE[4], 25, n_jobs=1)["evidence*"].sum() <= 4


def test_a_planned_study_has_about_the_power_that_was_asked_for():
    """In this setting a plan's power has an SD of 8 points, so the tolerance is 3.5 standard errors."""
    assert repeat(panels.planned_power, panels.PILOTS[2], 8, n_jobs=1)["power"].mean() == pytest.approx(0.8, abs=0.1)
