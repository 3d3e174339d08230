"""`read` on a clean CSV, against pandas parsing the same file into a bare table."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.timing import Row, cpu_time

# Samples, features, where the samples are, and the decimals that are written.
TABLES = [
    (150, 650, "rows", None),
    (150, 5000, "rows", None),
    (150, 5000, "columns", None),
    (150, 5000, "columns", 1),
    (1500, 650, "rows", 1),
    (150, 20_000, "columns", None),
]


def write_table(path, n_samples, n_features, samples_in, decimals):
    """Log-normal intensities with 10% gaps."""
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(12, 2, n_features) + 0.5 * rng.normal(size=(n_samples, n_features)))
    values[rng.random(values.shape) < 0.1] = np.nan
    ids = pd.Index([f"S{i:04d}" for i in range(n_samples)], name="sample")
    names = pd.Index([f"M{j}T{j % 900}" for j in range(n_features)], name="feature")
    table = pd.DataFrame(values if decimals is None else values.round(decimals), ids, names)
    (table if samples_in == "rows" else table.T).to_csv(path)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for n_samples, n_features, samples_in, decimals in TABLES:
            write_table(path, n_samples, n_features, samples_in, decimals)
            digits = "full precision" if decimals is None else f"{decimals} decimal"
            yield Row(
                f"{n_samples} × {n_features:,}, samples in {samples_in}, {digits}",
                cpu_time(lambda: ms.read(path)),
                {"pandas": cpu_time(lambda: pd.read_csv(path, index_col=0))},
            )
        write_table(path, 1000, 500, "rows", 1)
        pd.read_csv(path).melt("sample", var_name="feature").to_csv(path, index=False)
        yield Row(
            "1000 × 500, a long table",
            cpu_time(lambda: ms.read(path)),
            {"pandas": cpu_time(lambda: pd.read_csv(path).pivot(index="sample", columns="feature", values="value"))},
        )
