"""Penalised regression by R's `penalized`, on standardised columns, of two classes, a quantity or censored times.

These are labels of 0 and 1, standardised values, and the columns of `Surv`.
The objective is the summed log-likelihood − lambda1·Σ|β| − lambda2/2·Σβ², with a free intercept. Every solution is
checked against the optimality conditions, and one that fails them raises `RError`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.r.calls import run_script
from metabostat.r.convert import RObject, RValue
from metabostat.r.packages import require


@dataclass(frozen=True)
class Fit:
    """One model: its intercept, a coefficient for every column, and penalized's `penfit` object."""

    intercept: float
    coef: Array
    r_object: RObject


class Path(NamedTuple):
    """The models along a grid: one intercept, and one row of coefficients, per penalty."""

    intercepts: Array
    coefs: Array


def fit(Z: Array, y: Array, lambda1: float, lambda2: float = 0.0, *, family: str = "logistic") -> Fit:
    """Fit at fixed penalties. `family` is "logistic", "linear" or "cox"."""
    found = _run("fit", Z, y, lambda1=_penalty(lambda1), lambda2=_penalty(lambda2), family=family)
    return Fit(float(found["intercept"][0]), found["coef"], found["r_object"])


def path(Z: Array, y: Array, grid: Array, lambda2: float = 0.0) -> Path:
    """Fit at every lambda1 of a descending grid."""
    return Path(**_run("path", Z, y, grid=_penalty(grid), lambda2=_penalty(lambda2)))


def cv_loglik(
    Z: Array,
    y: Array,
    grid: Array,
    folds: Array,
    lambda2: float = 0.0,
    *,
    stop_early: bool = False,
    family: str = "logistic",
) -> Array:
    """The held-out log-likelihood, summed over samples, down a grid of lambda1, or until it is well past its best."""
    settings = {"grid": _penalty(grid), "folds": _folds(folds, y, family), "lambda2": _penalty(lambda2)}
    return _run("cv_loglik", Z, y, **settings, stop_early=bool(stop_early), family=family)


def opt_l1(Z: Array, y: Array, folds: Array, low: float, high: float, lambda2: float = 0.0) -> float:
    """The lambda1 between `low` and `high` that `optL1` finds best by cross-validation."""
    if not 0 < low < high < np.inf:
        raise InputError(f"optL1 needs bounds with 0 < low < high; got {low!r} and {high!r}.")
    found = _run("opt_l1", Z, y, folds=_folds(folds, y), low=float(low), high=float(high), lambda2=_penalty(lambda2))
    return float(found[0])


def _run(function: str, Z: Array, y: Array, **settings: object) -> RValue:
    Z, y = np.asarray(Z, float), np.asarray(y, float)
    family = settings.get("family", "logistic")
    if Z.ndim != 2 or (y.shape[:1] if family == "cox" else y.shape) != Z.shape[:1] or not Z.size:
        raise InputError(f"LASSO needs a matrix and one label per row; got the shapes {Z.shape} and {y.shape}.")
    if not np.isfinite(Z).all():
        raise InputError("LASSO cannot use missing or infinite values. Impute them first.")
    if family == "logistic" and set(y) != {0, 1}:
        raise InputError(f"LASSO needs both of the labels 0 and 1, and no other; got {np.unique(y)[:5].tolist()}.")
    require("penalized")
    return run_script("penalized.R", function, Z, y, **settings)


def _penalty(value: float | Array) -> Array:
    values = np.atleast_1d(np.asarray(value, float))
    if not (values.size and np.isfinite(values).all() and (values >= 0).all()):
        raise InputError(f"A penalty must be a finite number, 0 or more; got {value!r}.")
    return values


def _folds(folds: Array, y: Array, family: str = "logistic") -> Array:
    folds, y = np.asarray(folds), np.asarray(y)
    if folds.shape != y.shape[:1]:
        raise InputError(f"There are {folds.size} fold labels for {len(y)} samples. Give each sample one.")
    for fold in np.unique(folds):
        if family == "logistic" and len(np.unique(y[folds != fold])) < 2:
            raise InputError(f"Holding out fold {fold} leaves fewer than two classes to train on. Stratify the folds.")
    return folds.astype(int)
