"""Studies for tests: the public ones in ../shared, and Gaussian noise."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from metabostat.core.study import Study

SHARED = Path(__file__).resolve().parents[2] / "shared"


@cache
def real_study(name, **options):
    """A tidy study from ../shared/data. Tests that call this carry the `realdata` marker."""
    folder = SHARED / "data" / name
    table, sheet = (pd.read_csv(folder / f"{part}.csv", index_col=0) for part in ("intensities", "samples"))
    return Study(table, sheet, **options)


def gaussian_study(n_a=20, n_b=20, n_features=50, seed=0, n_markers=0, shift=1.5):
    """Independent log2 features in the groups "a" and "b"; the first `n_markers` are higher in "b"."""
    values = np.random.default_rng(seed).normal(12, 1, (n_a + n_b, n_features))
    values[n_a:, :n_markers] += shift
    ids = [f"s{i:03d}" for i in range(n_a + n_b)]
    table = pd.DataFrame(values, ids, [f"m{j:04d}" for j in range(n_features)])
    return Study(table, pd.DataFrame({"group": ["a"] * n_a + ["b"] * n_b}, ids), intensity_scale="log2")
