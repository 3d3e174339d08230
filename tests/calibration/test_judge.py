"""The calibration can fail."""

import numpy as np
import pytest

from benchmarks.calibration.tables import judge


def coin(rate, seed):
    return {"hit*": np.random.default_rng(seed).random() < rate}


@pytest.mark.parametrize(("rate", "broken"), [(0.05, []), (0.08, ["hit*"]), (0.23, ["hit*"])])
def test_the_judge_tells_a_broken_rate_from_a_kept_one(rate, broken):
    assert judge(coin, rate, n_jobs=1).broken == broken
