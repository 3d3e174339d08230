"""The centre and divisor of each column scaling (van den Berg et al. 2006)."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice

SCALINGS = ("uv", "pareto", "center", "vast", "range", "level", "none")
ROUNDING = 1e-12
"""A column whose standard deviation is below this share of its mean is constant up to rounding."""


def has_gaps(X: Array) -> bool:
    return bool(np.isnan(np.ones(len(X)) @ X).any())


def centre_and_divisor(X: Array, scaling: str) -> tuple[Array, Array, Array]:
    """Centre, divisor and a mask of constant columns, from the observed values of each column.

    A constant column has divisor 1, as has one whose mean is zero under "vast" and "level".
    """
    check_choice("scaling", scaling, SCALINGS)
    count: Array | int = len(X)
    total = X.sum(axis=0)
    incomplete = bool(np.isnan(total).any())
    if incomplete:
        count, total = (~np.isnan(X)).sum(axis=0), np.nansum(X, axis=0)
    mean = total / np.maximum(count, 1)
    deviation = np.nan_to_num(X - mean, copy=False) if incomplete else X - mean
    sd = np.sqrt(np.einsum("ij,ij->j", deviation, deviation) / np.maximum(count - 1, 1))
    constant = sd <= ROUNDING * np.abs(mean)
    divisor = (
        np.fmax.reduce(X, axis=0) - np.fmin.reduce(X, axis=0) if scaling == "range" else divisor_of(scaling, mean, sd)
    )
    centre = np.zeros_like(mean) if scaling == "none" else mean
    return centre, np.where(constant, 1.0, divisor), constant


def divisor_of(scaling: str, mean: Array, sd: Array) -> Array:
    """For any scaling but "range"."""
    if scaling == "uv":
        return sd
    if scaling == "pareto":
        return np.sqrt(sd)
    if scaling not in ("vast", "level"):
        return np.ones_like(sd)
    size = np.where(np.abs(mean) > ROUNDING * sd, np.abs(mean), np.nan)
    return np.nan_to_num(size if scaling == "level" else sd**2 / size, nan=1.0)
