"""A quick, seeded part of the calibration of comparisons. `make calibrate` runs all of it."""

import numpy as np
import pytest
from scipy.stats import binomtest, ks_1samp, uniform

import metabostat as ms
from benchmarks.calibration import flaws
from benchmarks.calibration.areas import comparisons

pytestmark = pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
QUICK = {"arms": {"pls": ms.PLS(1)}, "n_permutations": 19, "n_folds": 3}


def p_values(setting, count, **options):
    studies = (setting.draw(comparisons.NARROW, seed)[0] for seed in range(count))
    results = (comparisons.compare(setting, study, seed, **QUICK, **options) for seed, study in enumerate(studies))
    return np.array([result.p for result in results])


def is_calibrated(p):
    """Null p-values are no smaller than uniform ones, in the tail or overall. Of 40, 7 under 0.05 fail."""
    tail = binomtest(int((p <= 0.05).sum()), len(p), 0.05, alternative="greater")
    overall = ks_1samp(p, uniform.cdf, alternative="greater")
    return min(tail.pvalue, overall.pvalue) > 0.01


@pytest.mark.parametrize("setting", [flaws.REPEATS, flaws.DILUTION, comparisons.OUTCOMES[0]], ids=str)
def test_a_flaw_of_the_study_is_not_taken_for_evidence(setting):
    assert is_calibrated(p_values(setting, 40))


def test_the_check_fails_where_repeats_are_ignored():
    assert not is_calibrated(p_values(flaws.REPEATS, 6, subject=False))
