"""Small cohorts from one population, for the tests of panels."""

from functools import cache

import numpy as np
import pandas as pd

import metabostat as ms

QUICK = {"n_folds": 5, "n_repeats": 1, "n_permutations": 19, "n_jobs": 1, "max_features": 5}
NAMES = [f"m{j:02d}" for j in range(30)]
FEATURES = pd.DataFrame({"mz": 100 + 10.0 * np.arange(30), "rt": 1 + 0.3 * np.arange(30)}, NAMES)


def cohort(seed=0, n=30, effect=1.5, n_cases=None, gaps=0.0):
    """Raw intensities. m00 and m02 rise in the cases, and m01 falls. Every cohort has the same IDs."""
    rng, y = np.random.default_rng(seed), np.repeat([0, 1], [n, n_cases or n])
    logs = rng.normal(size=(len(y), 30)) + effect * np.outer(y, np.pad([1, -1, 1], (0, 27)))
    values = np.where(rng.random(logs.shape) < gaps, np.nan, 2 ** (14 + logs / 2))
    ids = [f"S{i + 1}" for i in range(len(y))]
    sheet = {
        "group": np.array(["control", "case"])[y],
        "age": 50 + 5 * y + rng.normal(0, 8, len(y)),
        "sex": rng.choice(["F", "M"], len(y)),
        "osmolality": rng.uniform(0.9, 1.1, len(y)),
    }
    return remade(pd.DataFrame(values, ids, NAMES), pd.DataFrame(sheet, ids))


def remade(table, sheet=None, features=FEATURES, **options):
    known = features if features is not None and features.index.isin(table.columns).any() else None
    return ms.Study(table, sheet, known, **{"intensity_scale": "raw"} | options)


def build(study, **options):
    return ms.build_panel(study, "group", reference="control", **QUICK | options)


@cache
def standard_panel():
    return build(cohort())
