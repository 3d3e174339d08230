"""Tuned LASSO fits by adelie. It needs NumPy 1, so this file runs in an environment of its own, without metabostat."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REQUIREMENT = "adelie==1.1.52"
FOLDER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "metabostat" / "adelie"


def tuned_fits(X, y, copies, folds):
    """The least CPU time of fitting each column of `copies` with its column of `folds`, and each fit's selection."""
    python = FOLDER / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (FOLDER / REQUIREMENT).exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", REQUIREMENT], check=True)
        (FOLDER / REQUIREMENT).touch()
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange.npz"
        np.savez(exchange, X=X, y=y.astype(float), copies=copies, folds=folds)
        subprocess.run([python, "-I", __file__, exchange], check=True)
        with np.load(exchange) as found:
            return float(found["seconds"]), found["selected"]


def _path(Z, y, weights, grid):
    import adelie

    model = adelie.glm.binomial(y, weights=weights / weights.sum())
    options = {"lmda_path": grid / weights.sum(), "early_exit": False, "progress_bar": False}
    return adelie.grpnet(np.asfortranarray(Z), model, **options)


def _tuned_fit(X, y, weights, folds):
    """Over metabostat's grid and folds. A plain loop, since it is faster than adelie's own cv_grpnet."""
    Z = X - np.average(X, axis=0, weights=weights)
    Z /= np.sqrt(np.average(Z**2, axis=0, weights=weights))
    top = np.abs(weights * (y - np.average(y, weights=weights)) @ Z).max()
    grid, loss = top * (1 + 1e-6) * np.geomspace(1, 0.01, 30), 0
    for out in folds == np.unique(folds)[:, None]:
        state = _path(Z[~out], y[~out], weights[~out], grid)
        predictor = state.betas @ Z[out].T + state.intercepts[:, None]
        loss = loss + np.logaddexp(0, predictor * (1 - 2 * y[out])) @ weights[out]
    return _path(Z, y, weights, grid[: loss.argmin() + 1]).betas[-1].toarray()[0] != 0


def _main(exchange):
    with np.load(exchange) as given:
        X, y, copies, folds = (given[name] for name in ("X", "y", "copies", "folds"))
    times = []
    for _ in range(3):
        start = time.process_time()
        selected = [_tuned_fit(X[w > 0], y[w > 0], w[w > 0], f[w > 0]) for w, f in zip(copies.T, folds.T, strict=True)]
        times.append(time.process_time() - start)
    np.savez(exchange, seconds=min(times), selected=selected)


if __name__ == "__main__":
    _main(sys.argv[1])
