"""Cheap cells of the panels' calibration."""

import pytest

from benchmarks.calibration.areas import panels
from benchmarks.calibration.tables import repeat


def test_a_confounded_batch_leaves_the_auc_of_noise_at_a_half():
    found = repeat(panels.on_noise, panels.NOISE[1], 30, n_jobs=1)
    assert found["#AUC"].mean() == pytest.approx(0.5, abs=0.08)  # three standard errors


def test_a_planned_study_has_about_the_power_that_was_asked_for():
    """In this setting a plan's power has an SD of 8 points, so the tolerance is 3.5 standard errors."""
    assert repeat(panels.planned_power, panels.PILOTS[2], 8, n_jobs=1)["power"].mean() == pytest.approx(0.8, abs=0.1)
