"""A quick, seeded part of the battery's calibration. `make calibrate` runs all of it."""

import numpy as np
import pytest

from benchmarks.calibration import flaws
from benchmarks.calibration.areas import battery
from benchmarks.calibration.settings import Setting
from benchmarks.calibration.tables import judge, repeat

NULLS = [Setting("skewed", (8, 16, 30), 2.0), Setting("Gaussian", (10, 30), 2.0, "confounded"), flaws.DILUTION]


@pytest.mark.parametrize("setting", NULLS, ids=str)
def test_defaults_keep_their_error_rates(setting):
    assert judge(battery.null_designs, setting, 150, n_jobs=1).broken == []


def test_the_default_battery_passes_the_hard_case_that_the_published_one_fails():
    judged = judge(battery.null_battery, Setting("Gaussian", (10, 30), 2.0), 100, n_jobs=1)
    assert judged.broken == []
    assert judged.first["any hit: published"].mean() > 0.5


def test_a_quarter_of_the_features_doubled_is_no_dilution():
    found = repeat(battery.planted, flaws.Flawed("", flaws.plain, fold_change=2, share=0.25), 30, n_jobs=1).mean()
    assert found["FDR*"] < 0.05
    assert found["power"] > 0.8


def test_a_few_features_that_vary_more_in_the_small_group_make_no_hits():
    def some_vary_more(n_features, rng):
        drawn = flaws.plain(n_features, rng, (10, 30))
        drawn.logs[:10, ::10] += rng.normal(0, np.sqrt(3) * flaws.SD, drawn.logs[:10, ::10].shape)
        return drawn

    assert judge(battery.null_designs, flaws.Flawed("a tenth vary more", some_vary_more), 300, n_jobs=1).broken == []
