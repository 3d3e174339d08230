"""The centre and divisor of each column scaling (van den Berg et al. 2006)."""

from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice

SCALINGS = ("uv", "pareto", "center", "vast", "range", "level", "none")
ROUNDING = 1e-12
"""A column whose standard deviation is below this share of its mean is constant up to rounding."""


def has_gaps(X: Array) -> bool:
    return bool(np.isnan(np.ones(len(X)) @ X).any())


class Scaling(NamedTuple):
    """A column scaling learned from training rows."""

    centre: Array
    divisor: Array
    constant: Array

    @classmethod
    def of(cls, values: Array, name: str) -> "Scaling":
        """Learn the named scaling from the observed values of each column.

        A constant column has divisor 1, as has one whose mean is zero under "vast" and "level".
        """
        return cls(*_describe(values, len(values), name)[1:])

    def apply(self, values: Array) -> Array:
        """Scale rows. Columns that were constant become zero, whatever they hold now."""
        scaled = values - self.centre
        scaled /= self.divisor
        scaled[:, self.constant] = 0.0
        return scaled


def scaled(X: Array, n_train: int, scaling: str) -> tuple[Array, Array]:
    """A complete X, centred and scaled by its first rows, and a mask of the constant columns, which become zero."""
    deviation, _, divisor, constant = _describe(X, n_train, scaling)
    return np.multiply(X if scaling == "none" else deviation, ~constant / divisor, out=deviation), constant


def _describe(X: Array, n_train: int, scaling: str) -> tuple[Array, Array, Array, Array]:
    """Every row's deviation from the mean of the first rows, and their `Scaling`."""
    check_choice("scaling", scaling, SCALINGS)
    count: Array | int = n_train
    training = X[:n_train]
    total = training.sum(axis=0)
    incomplete = bool(np.isnan(total).any())
    if incomplete:
        count, total = (~np.isnan(training)).sum(axis=0), np.nansum(training, axis=0)
    mean = total / np.maximum(count, 1)
    deviation = np.nan_to_num(X - mean, copy=False) if incomplete else X - mean
    sd = np.sqrt(np.einsum("ij,ij->j", deviation[:n_train], deviation[:n_train]) / np.maximum(count - 1, 1))
    constant = sd <= ROUNDING * np.abs(mean)
    centre = np.zeros_like(mean) if scaling == "none" else mean
    return deviation, centre, np.where(constant, 1.0, _divisor(scaling, training, mean, sd)), constant


def _divisor(scaling: str, X: Array, mean: Array, sd: Array) -> Array:
    if scaling == "range":
        return np.fmax.reduce(X) - np.fmin.reduce(X)
    if scaling == "uv":
        return sd
    if scaling == "pareto":
        return np.sqrt(sd)
    if scaling not in ("vast", "level"):
        return np.ones_like(sd)
    size = np.where(np.abs(mean) > ROUNDING * sd, np.abs(mean), np.nan)
    return np.nan_to_num(size if scaling == "level" else sd**2 / size, nan=1.0)
