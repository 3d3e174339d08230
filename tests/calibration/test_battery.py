"""A quick, seeded part of the battery's calibration. `make calibrate` runs all of it."""

import pytest

from benchmarks.calibration.areas import battery
from benchmarks.calibration.settings import Setting
from benchmarks.calibration.tables import judge

NULLS = [
    (battery.null_battery, Setting("skewed", (10, 30))),
    (battery.null_designs, Setting("skewed", (8, 16, 30), 2.0)),
    (battery.null_designs, Setting("skewed", (20, 20), design="paired")),
    (battery.null_designs, Setting("Gaussian", (10, 30), 2.0, "confounded")),
    (battery.null_designs, Setting("Gaussian", (8, 16, 30), 2.0, "confounded")),
]


@pytest.mark.parametrize(("measure", "setting"), NULLS, ids=lambda value: getattr(value, "__name__", str(value)))
def test_defaults_keep_their_error_rates(measure, setting):
    assert judge(measure, setting, 100, n_jobs=1).broken == []


def test_the_default_battery_passes_the_hard_case_that_the_published_one_fails():
    judged = judge(battery.null_battery, Setting("Gaussian", (10, 30), 2.0), 150, n_jobs=1)
    assert judged.broken == []
    assert judged.first["any hit: published"].mean() > 0.5
