"""A quick, seeded part of the calibration of comparisons. `make calibrate` runs all of it."""

import pytest

from benchmarks.calibration import flaws
from benchmarks.calibration.areas import comparisons
from benchmarks.calibration.tables import repeat


@pytest.mark.parametrize("setting", [flaws.BATCHES, flaws.REPEATS, flaws.DILUTION, comparisons.OUTCOMES[0]], ids=str)
def test_a_flaw_of_the_study_is_not_taken_for_evidence(setting):
    # Ignoring any of these flaws gives evidence in nearly every table; 4 of 10 has a chance of 0.1% at a rate of 5%.
    assert repeat(comparisons.null_permutations, setting, 10, n_jobs=1)["all arms*"].sum() <= 3
