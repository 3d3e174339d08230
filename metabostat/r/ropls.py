"""PCA, PLS and OPLS by the Bioconductor package ropls."""

from collections.abc import Iterable, Sequence

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.kernels.nipals import Component
from metabostat.r.calls import run_script
from metabostat.r.errors import RError
from metabostat.r.packages import require

SCALINGS = ("uv", "pareto", "center", "none")


def run(X: Array, y: Array | None = None, **settings: object) -> dict[str, Array]:
    """Call `fit` of r_scripts/ropls.R, which documents the settings, and return ropls' slots by name."""
    require("ropls")
    return run_script("ropls.R", "fit", X, y, **settings)


def fit(
    X: Array, y: Array | None, samples: Iterable[object], features: Sequence[object], **settings: object
) -> dict[str, Array]:
    """Like `run`, but the result is a finite model of every column, or else an error."""
    if (tiny := np.nanvar(X, axis=0, ddof=1) < 1.001 * np.finfo(float).eps).any():
        raise InputError(
            f"ropls would drop {listed(np.asarray(features)[tiny])}, for a variance below 2.2e-16. "
            'Multiply X by a large number, or use engine="native".'
        )
    # NIPALS PCA starts from the first column, and fails if another is observed only where that one is not.
    order = np.argsort(np.isnan(X).sum(axis=0), kind="stable") if y is None else np.arange(X.shape[1])
    names = {"samples": [str(name) for name in samples], "features": [str(features[column]) for column in order]}
    found = run(X[:, order], y, **names, **settings)
    if found["empty"][0] or len(found["dropped"]) or not np.isfinite(found.get("scoreMN", np.nan)).all():
        raise RError('ropls returned no usable model of these data. Give fewer components, or use engine="native".')
    return found | {"loadingMN": found["loadingMN"][np.argsort(order)]}


def widened(values: Array, sent: Array) -> Array:
    """Per-column results with a row of zeros for each column that was not sent to R."""
    full = np.zeros((len(sent), *values.shape[1:]))
    full[sent] = values
    return full


def components(found: dict[str, Array], x_sent: Array, y_sent: Array) -> list[Component]:
    """The components of a supervised model in the order that they are removed: the orthogonal ones first."""

    def read(weight: str, score: str, loading: str, y_loading: str) -> list[Component]:
        w, p, c = widened(found[weight], x_sent), widened(found[loading], x_sent), widened(found[y_loading], y_sent)
        u = found["uMN"] if score == "scoreMN" else np.zeros_like(found[score])
        return [Component(*parts) for parts in zip(w.T, found[score].T, p.T, c.T, u.T, strict=True)]

    orthogonal = read("orthoWeightMN", "orthoScoreMN", "orthoLoadingMN", "coMN") if "orthoScoreMN" in found else []
    return orthogonal + read("weightMN", "scoreMN", "loadingMN", "cMN")
