"""Small operations on tables with gaps."""

import numpy as np
import pandas as pd
import pytest

from metabostat.core.arrays import column_medians


@pytest.mark.parametrize("gaps", [0, 0.4, 1])
@pytest.mark.parametrize("shape", [(1, 3), (6, 20_000), (600, 130), (601, 130)])
def test_medians_are_those_of_the_observed_values(shape, gaps):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(shape) < gaps, np.nan, rng.normal(size=shape))
    np.testing.assert_array_equal(column_medians(values), pd.DataFrame(values).median())
