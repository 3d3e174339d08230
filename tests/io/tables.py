"""The made-up study that the tests of reading share."""

from pathlib import Path

import numpy as np
import pandas as pd

FILES = Path(__file__).parent / "files"
GROUPS = ["case", "case", "control", "control"]
MZ, RT, MASS = [90.055, 193.0343, 61.0396], [0.85, 2.4, 0.7], [89.0477, 192.027, 60.0324]
CLEAN = """sample,group,age,alanine,citrate,urea
S1,case,34,1520.5,20400,310.5
S2,case,51,1610.25,18750.5,295.25
S3,control,47,980.75,30125.75,
S4,control,29,1044.125,28990,402.75
"""
VALUES = [[1520.5, 20400, 310.5], [1610.25, 18750.5, 295.25], [980.75, 30125.75, np.nan], [1044.125, 28990, 402.75]]
IDS, NAMES = ["S1", "S2", "S3", "S4"], ["alanine", "citrate", "urea"]


def turned(text):
    return "".join(",".join(row) + "\n" for row in zip(*(line.split(",") for line in text.splitlines()), strict=True))


def assert_clean(study):
    assert list(study.intensities.index) == IDS
    assert list(study.intensities.columns) == NAMES
    np.testing.assert_array_equal(study.intensities, VALUES)
    assert list(study.samples["group"]) == ["case", "case", "control", "control"]
    assert list(study.samples["age"]) == [34, 51, 47, 29]


def measurements(n_samples=12, n_features=8):
    rng = np.random.default_rng(1)
    values = np.exp(np.linspace(4, 14, n_features) + 0.3 * rng.normal(size=(n_samples, n_features)))
    ids = pd.Index([f"S{i}" for i in range(n_samples)], name="sample")
    return pd.DataFrame(values, ids, [f"M{100 + j}T{j}" for j in range(n_features)])


def assert_same_study(study):
    assert list(study.intensities.index) == ["S1", "S2", "S3", "S4"]
    np.testing.assert_array_equal(study.observed, VALUES)


def edited(write, name, old, new):
    text = (FILES / name).read_text()
    assert old in text
    return write(text.replace(old, new), Path(name).name)
