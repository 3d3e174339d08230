"""A quick comparison of methods, and what it means for two runs of it to agree."""

import pandas as pd

QUICK = {"n_permutations": 9, "n_bootstraps": 30, "n_repeats": 1, "engine": "native"}


def same(first, second):
    for name in ("summary", "markers", "predictions"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)
