"""Time the structured double cross-validation beside its peers, and at large sizes. Prints Markdown rows.

    python -m benchmarks.structured            # the ratios
    python -m benchmarks.structured --scale    # time and peak memory on large tables

Times are CPU seconds on one thread, the best of three warm runs. A peer runs the first few of the same 1000 splits,
must give the same component counts and accuracies on them, and has its time scaled up.
"""

import argparse
import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS as FastCrossValidation
from ikpls.numpy import PLS as KernelPLS
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits

import metabostat as ms
from benchmarks.timing import HEADER, best_time

N_SPLITS, N_COMPONENTS = 1000, 15
FACTORS = {"strain": list("ABCDE"), "inducer": list("wxyz")}
BLOCKS = (slice(0, 5), slice(5, 9))
R_PLS = """
suppressMessages(library(pls))
read <- function(name) as.matrix(read.table(name))
X <- read("X"); Y <- read("Y"); tests <- read("tests") > 0
wrong <- function(P, Y) c(sum(max.col(P[, 1:5], "first") != max.col(Y[, 1:5])),
                          sum(max.col(P[, 6:9], "first") != max.col(Y[, 6:9])))
run <- function(test, method) {
  fit <- plsr(Y[!test, ] ~ X[!test, ], ncomp = 15, validation = "LOO", method = method)
  count <- which.min(sapply(1:15, function(a) sum(wrong(fit$validation$pred[, , a], Y[!test, ]))))
  c(count, 1 - wrong(predict(fit, X[test, ], ncomp = count)[, , 1], Y[test, ]) / sum(test))
}
invisible(run(tests[1, ], "kernelpls"))
seconds <- system.time(found <- apply(tests, 1, run, "kernelpls"))
cat(sum(seconds[1:2]), found)
"""


def cpu_time(function, repeats=3):
    return best_time(function, repeats, time.process_time)


def wrong(Y, predicted):
    """Wrong predictions per block, for rows of Y and predictions shaped (..., rows, columns)."""
    return np.stack([(predicted[..., b].argmax(-1) != Y[:, b].argmax(-1)).sum(-1) for b in BLOCKS], axis=-1)


def ikpls_split(X, Y, test):
    settings = {"algorithm": 1, "scale_X": False, "scale_Y": False}  # algorithm 2 forms p × p, and is slower here
    X_train, Y_train = X[~test], Y[~test]
    with contextlib.redirect_stdout(io.StringIO()):
        errors = FastCrossValidation(**settings).cross_validate(
            X_train, Y_train, N_COMPONENTS, np.arange(len(X_train)), wrong, n_jobs=1, verbose=0
        )
    count = sum(errors.values()).sum(axis=1).argmin() + 1
    model = KernelPLS(**settings)
    model.fit(X_train, Y_train, count)
    return count, *(1 - wrong(Y[test], model.predict(X[test], count)) / test.sum())


def sklearn_path(X, Y, new, **settings):
    """Predictions for every number of components, from one fit."""
    model = PLSRegression(N_COMPONENTS, scale=False, **settings).fit(X, Y)
    return np.cumsum(model.transform(new).T[:, :, None] * model.y_loadings_.T[:, None], axis=0) + Y.mean(axis=0)


def sklearn_split(X, Y, test):
    settings = {"tol": 1e-12, "max_iter": 100_000}  # its default tolerance stops short of the converged model
    X_train, Y_train = X[~test], Y[~test]
    rows = np.eye(len(X_train), dtype=bool)
    errors = sum(wrong(Y_train[r], sklearn_path(X_train[~r], Y_train[~r], X_train[r], **settings)) for r in rows)
    count = errors.sum(axis=1).argmin() + 1
    return count, *(1 - wrong(Y[test], sklearn_path(X_train, Y_train, X[test], **settings)[count - 1]) / test.sum())


def python_peer(split):
    return lambda X, Y, tests: cpu_time(lambda: [split(X, Y, test) for test in tests])


def r_peer(X, Y, tests):
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "Y": Y, "tests": tests}.items():
            np.savetxt(Path(folder) / name, values)
        (Path(folder) / "run.R").write_text(R_PLS)
        rscript = shutil.which("Rscript", path=Path(sys.executable).parent) or "Rscript"
        output = subprocess.run([rscript, "run.R"], cwd=folder, capture_output=True, text=True, check=True).stdout
    seconds, *found = map(float, output.split())
    return seconds, np.reshape(found, (-1, 3))


PEERS = {"ikpls": (python_peer(ikpls_split), 20), "R pls": (r_peer, 5), "scikit-learn": (python_peer(sklearn_split), 1)}


def ratios(n_features):
    study = ms.datasets.simulate_design(FACTORS, n_replicates=3, n_features=n_features, n_markers=n_features // 40)

    def call(n_permutations=0):
        return ms.analyse_design(study, list(FACTORS), n_splits=N_SPLITS, n_permutations=n_permutations, n_jobs=1)

    call()
    ours, result = cpu_time(call)
    X = result.values.to_numpy()
    Y = result.y_coding.loc[list(result.factors.itertuples(index=False))].to_numpy()
    expected = np.column_stack([result.splits["n_components", "strain"], result.splits["accuracy"]])
    job = f"Structured double CV, 60 × {n_features}"
    for name, (peer, count) in PEERS.items():
        seconds, found = peer(X, Y, result.held_out.to_numpy()[:count])
        np.testing.assert_allclose(found, expected[:count], atol=1e-6, err_msg=f"{name} disagrees")
        theirs = seconds * N_SPLITS / count
        print(f"| {job} | {ours:.2f} s | {name} ({count} splits, scaled) | {theirs:.0f} s | {theirs / ours:.0f}× |")
    print(f"| The same with every permutation test | {cpu_time(lambda: call(199), 1)[0]:.1f} s | | | |", flush=True)


def scale(n_samples, n_features, gaps):
    """The time of a call with 100 splits, and the peak memory of calls with 20 and with 40."""
    factors = {"strain": list("ABCDE"), "time": [0, 1, 6, 24, 48]}
    study = ms.datasets.simulate_design(factors, n_replicates=n_samples // 25, n_features=n_features, gaps=gaps)

    def call(n_splits):
        ms.analyse_design(study, "strain", "time", n_splits=n_splits, n_permutations=0, n_jobs=1)

    seconds, peaks = cpu_time(lambda: call(100), 1)[0], []
    for n_splits in (20, 40):
        tracemalloc.start()
        call(n_splits)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    size = f"{n_samples} × {n_features:,}" + f", {gaps:.0%} gaps" * bool(gaps)
    print(f"| {size} | {seconds:.1f} s | {peaks[0]:.0f} MB | {peaks[1]:.0f} MB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    if not options.scale:
        print(HEADER)
        for n_features in (200, 2000):
            ratios(n_features)
        return
    ms.analyse_design(ms.datasets.simulate_design(gaps=0.1), "strain", n_splits=1, n_permutations=0)
    print("| Table | 100 splits | Peak, 20 splits | Peak, 40 splits |\n|---|---|---|---|")
    for size in ((150, 650), (1500, 650), (150, 6500), (150, 65_000), (5000, 2000)):
        scale(*size, gaps=0.0)
    for size in ((1500, 650), (150, 6500)):
        scale(*size, gaps=0.05)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
