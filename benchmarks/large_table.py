"""Time and peak memory of reading and filtering a large peak table, each size in a fresh process.

Run: python benchmarks/large_table.py [--features 32500 65000 130000] [--samples 150]
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def write_study(folder, n_samples, n_features):
    """Log-normal intensities at full precision with 10% gaps and a QC in every tenth injection, both ways round."""
    rng = np.random.default_rng(0)
    is_qc = np.arange(n_samples) % 10 == 0
    spread = np.where(is_qc, 0.1, 0.5)[:, None]
    values = np.exp(rng.normal(12, 2, n_features) + spread * rng.normal(size=(n_samples, n_features)))
    values[rng.random(values.shape) < 0.1] = np.nan
    ids, names = [f"S{i:03d}" for i in range(n_samples)], [f"M{j}T{j % 900}" for j in range(n_features)]
    tables = {"rows": ("sample", names, ids, values), "columns": ("feature", ids, names, values.T)}
    for way, (corner, header, labels, matrix) in tables.items():
        with open(folder / f"{way}.csv", "w") as file:
            print(corner, *header, sep=",", file=file)
            for label, row in zip(labels, matrix, strict=True):
                print(label, ",".join(map(repr, row.tolist())).replace("nan", ""), sep=",", file=file)
    with open(folder / "samples.csv", "w", newline="") as file:
        rows = [(name, "QC" if qc else "ab"[i % 2], i + 1) for i, (name, qc) in enumerate(zip(ids, is_qc, strict=True))]
        csv.writer(file).writerows([("sample", "group", "run_order"), *rows])


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(table):
    """Print processor seconds and peak bytes after the imports, after reading and after filtering."""
    from metabostat import prepare, read

    marks = [(time.process_time(), peak_bytes())]
    study = read(table, samples=table.with_name("samples.csv"))
    marks.append((time.process_time(), peak_bytes()))
    prepare(study)
    marks.append((time.process_time(), peak_bytes()))
    print(json.dumps(marks))


def run(*arguments):
    """This script in a fresh process. Even writing gets one, because a child starts with its parent's peak."""
    return subprocess.run([sys.executable, __file__, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def report(n_samples, sizes):
    print(
        "| Table | Samples in | Matrix | Read | Filter | Per million cells | Peak, reading | Peak, all | With imports |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    for n_features in sizes:
        cells = n_samples * n_features
        with tempfile.TemporaryDirectory() as folder:
            run("--write", folder, "--samples", n_samples, "--features", n_features)
            for way in ("rows", "columns"):
                (t0, base), (t1, reading), (t2, peak) = json.loads(run("--measure", Path(folder) / f"{way}.csv"))
                matrix = 8 * cells
                print(
                    f"| {n_samples} × {n_features:,} | {way} | {matrix / 1e6:.0f} MB | {t1 - t0:.1f} s "
                    f"| {t2 - t1:.1f} s | {(t2 - t0) / cells * 1e6:.2f} s | {(reading - base) / matrix:.1f}× "
                    f"| {(peak - base) / matrix:.1f}× | {peak / matrix:.1f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=150)
    parser.add_argument("--features", type=int, nargs="+", default=[32_500, 65_000, 130_000])
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write_study(options.write, options.samples, options.features[0])
    elif options.measure:
        measure(options.measure)
    else:
        report(options.samples, options.features)
