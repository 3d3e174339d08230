"""Logarithms and column scaling."""

from typing import Any

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.kernels.scaling import centre_and_divisor
from metabostat.preprocess.base import ValueTransformer


class LogTransformer(ValueTransformer):
    """The logarithm of intensities. Gaps stay gaps, and a zero, which means absent, becomes one."""

    def __init__(self, base: float = 2.0) -> None:
        self.base = base

    def _learn(self, X: Array) -> None:
        self._refuse_negative(X)

    def _apply(self, X: Array) -> Array:
        self._refuse_negative(X)
        return np.log2(np.where(X > 0, X, np.nan)) / np.log2(self.base)

    @staticmethod
    def _refuse_negative(X: Array) -> None:
        if (X < 0).any():
            raise InputError(f"Negative values in data (down to {np.nanmin(X):g}) have no log. Use GlogTransformer.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class GlogTransformer(ValueTransformer):
    """The generalised log, log2((x + √(x² + a²)) / 2): log2 for large values, linear through zero.

    Args:
        offset: The constant a. Left out, it is the 5th percentile of the training table's non-zero sizes.
    """

    _learns = ("offset",)

    def __init__(self, offset: float | None = None) -> None:
        self.offset = offset

    def _learn(self, X: Array) -> None:
        if self.offset is not None and not self.offset > 0:
            raise InputError(f"offset must be positive; got {self.offset!r}.")
        sizes = np.abs(X[np.abs(X) > 0])
        self.offset_ = self.offset or (float(np.percentile(sizes, 5)) if len(sizes) else 1.0)

    def _apply(self, X: Array) -> Array:
        return np.arcsinh(X / self.offset_) / np.log(2) + np.log2(self.offset_ / 2)


class FeatureScaler(ValueTransformer):
    """Centre each feature and divide it by a measure of its size.

    Args:
        scaling: "center" (no divisor), "uv" (SD), "pareto" (√SD), "vast" (SD²/mean), "range", "level" (mean)
            or "none". The SD has divisor n − 1, as in R.

    Attributes:
        constant_: Which features were constant in the training rows. They are only centred.
    """

    def __init__(self, scaling: str = "uv") -> None:
        self.scaling = scaling

    def _learn(self, X: Array) -> None:
        self.centre_, self.divisor_, self.constant_ = centre_and_divisor(X, self.scaling)

    def _apply(self, X: Array) -> Array:
        return (X - self.centre_) / self.divisor_
