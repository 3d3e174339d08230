"""The structured double cross-validation beside its peers.

A peer runs the first few of the same 1000 splits, must give the same component counts and accuracies on them, and has
its time scaled up.
"""

import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS as FastCrossValidation
from ikpls.numpy import PLS as KernelPLS
from sklearn.cross_decomposition import PLSRegression

import metabostat as ms
from benchmarks.timing import Row, best_time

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
    return lambda X, Y, tests: best_time(lambda: [split(X, Y, test) for test in tests], 2, time.process_time)


def r_peer(X, Y, tests):
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X, "Y": Y, "tests": tests}.items():
            np.savetxt(Path(folder) / name, values)
        (Path(folder) / "run.R").write_text(R_PLS)
        rscript = shutil.which("Rscript", path=Path(sys.executable).parent) or "Rscript"
        output = subprocess.run([rscript, "run.R"], cwd=folder, capture_output=True, text=True, check=True).stdout
    seconds, *found = map(float, output.split())
    return seconds, np.reshape(found, (-1, 3))


PEERS = {"ikpls": (python_peer(ikpls_split), 10), "R pls": (r_peer, 5), "scikit-learn": (python_peer(sklearn_split), 1)}


def double_cv(n_features):
    study = ms.datasets.simulate_design(FACTORS, n_replicates=3, n_features=n_features, n_markers=n_features // 40)
    return lambda: ms.analyse_design(study, list(FACTORS), n_splits=N_SPLITS, n_permutations=0, n_jobs=1)


def beside_peers(n_features, peers):
    job = f"1000 splits of 60 × {n_features}"
    ours, result = best_time(double_cv(n_features), 3, time.process_time)
    X = result.values.to_numpy()
    Y = result.y_coding.loc[list(result.factors.itertuples(index=False))].to_numpy()
    expected = np.column_stack([result.splits["n_components", "strain"], result.splits["accuracy"]])
    theirs = {}
    for name in peers:
        peer, count = PEERS[name]
        seconds, found = peer(X, Y, result.held_out.to_numpy()[:count])
        np.testing.assert_allclose(found, expected[:count], atol=1e-6, err_msg=f"{name} disagrees")
        theirs[name] = seconds * N_SPLITS / count
    return Row(job, ours, theirs)


def rows():
    return [beside_peers(200, PEERS), beside_peers(2000, ["ikpls"])]
