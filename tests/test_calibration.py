"""A quick, seeded part of the calibration. `make calibrate` runs all of it."""

import pandas as pd
import pytest

from benchmarks.calibration import measures
from benchmarks.calibration.settings import Setting
from benchmarks.calibration.tables import exceeds, failures, repeat

HARD_CASE = Setting("Gaussian", (10, 30), 2.0)
NULLS = [
    (measures.null_battery, Setting("skewed", (10, 30)), 100),
    (measures.null_designs, Setting("skewed", (8, 16, 30), 2.0), 100),
    (measures.null_designs, Setting("skewed", (20, 20), design="paired"), 100),
    (measures.null_designs, Setting("Gaussian", (10, 30), 2.0, "confounded"), 100),
    (measures.null_designs, Setting("Gaussian", (8, 16, 30), 2.0, "confounded"), 100),
    (measures.null_lists, Setting("skewed", (20, 20)), 30),
    (measures.null_permutations, Setting("Gaussian", (20, 20), design="confounded"), 30),
]


@pytest.mark.parametrize(
    ("measure", "setting", "count"), NULLS, ids=lambda value: getattr(value, "__name__", str(value))
)
def test_defaults_keep_their_error_rates(measure, setting, count):
    assert failures(repeat(measure, setting, count, n_jobs=1)) == []


def test_the_default_battery_passes_the_hard_case_that_the_published_one_fails():
    found = repeat(measures.null_battery, HARD_CASE, 150, n_jobs=1)
    assert failures(found) == []
    assert exceeds(found["any hit: published"], 0.05)


def test_the_judge_tells_a_broken_rate_from_a_kept_one():
    found = pd.DataFrame({"kept*": [True] * 30 + [False] * 470, "broken*": [True] * 50 + [False] * 450})
    assert failures(found) == ["broken*"]
