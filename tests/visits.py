"""An unbalanced study with every kind of column that a formula can name, and R's answers for it."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import metabostat as ms

AS_WRITTEN = {"moderate": False, "subject": False, "recipe": ms.Recipe(normalisation=None, adjust_batch=False)}


@cache
def oracle():
    return ms.r.source(Path(__file__).parent / "featurewise" / "models" / "oracle.R")


def mixed_study(n_features=4, seed=0, gaps=0.08):
    """24 subjects in 8 cages and 3 groups, at up to 4 times. Features cycle through several sizes of each variance."""
    rng = np.random.default_rng(seed)
    subjects, times = np.divmod(np.flatnonzero(rng.random(96) > 0.15), 4)
    sheet = pd.DataFrame(
        {
            "id": [f"p{subject:02d}" for subject in subjects],
            "box": [f"c{subject // 3}" for subject in subjects],
            "group": np.array(["Treated", "control", "sham"])[subjects // 3 % 3],
            "time": [f"t{time}" for time in times],
            "stage": pd.Categorical.from_codes(times, ["pre", "early", "late", "end"], ordered=True),
            "day": np.array([0.0, 1, 3, 7])[times],
            "age": rng.uniform(20, 70, 24)[subjects],
            "body mass": rng.uniform(50, 90, len(subjects)),
            "smoker": subjects % 2 == 0,
        },
        [f"s{row:03d}" for row in range(len(subjects))],
    )
    values = 15 + rng.normal(size=(len(sheet), n_features))
    values += rng.normal(size=(24, n_features))[subjects] * np.resize([1, 0, 0.5, 20], n_features)
    values += rng.normal(size=(8, n_features))[subjects // 3] * np.resize([1, 0, 0], n_features)
    values[rng.random(values.shape) < gaps] = np.nan
    table = pd.DataFrame(values, sheet.index, [f"m{j}" for j in range(n_features)])
    return ms.Study(table, sheet, intensity_scale="log2")
