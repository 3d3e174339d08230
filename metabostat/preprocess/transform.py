"""Logarithms and column scaling."""

import numpy as np
from sklearn.utils import Tags

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.kernels.scaling import Scaling
from metabostat.preprocess.base import ValueTransformer
from metabostat.preprocess.normalise import positive_only, require_scale


def choose_transform(wanted: str | None, scale: str, lowest: float) -> tuple[str | None, list[str]]:
    """What a recipe's transform comes to for a table with this scale and lowest value, and any remark on that."""
    if wanted == "clr":
        require_scale(scale, 'transform="clr"')
        if scale == "raw" and lowest <= 0:
            raise InputError(
                f'transform="clr" needs positive values, and the lowest is {lowest:g}. If zeros stand for what was '
                'not detected, read the study with zeros="absent".'
            )
        return "log" if scale == "raw" else None, []
    named = wanted in ("log", "glog")
    if named:
        require_scale(scale, f'transform="{wanted}"')
    if wanted is None or scale != "raw":
        return None, [f"The values are already on the {scale} scale and were not logged again."] if named else []
    if wanted == "glog" or lowest > 0:
        return "glog" if wanted == "glog" else "log", []
    if wanted == "log":
        raise InputError(f'transform="log" needs positive values, and the lowest is {lowest:g}. Use "glog".')
    return "glog", ["Some values are zero or negative, so the generalised log was used."]


class LogTransformer(ValueTransformer):
    """The logarithm of intensities. Gaps stay gaps, and a zero, which means absent, becomes one.

    Examples:
        >>> import metabostat as ms
        >>> ms.preprocess.LogTransformer().fit_transform([[8.0, 0.0]]).tolist()
        [[3.0, nan]]
    """

    def __init__(self, base: float = 2.0) -> None:
        self.base = base

    def _learn(self, X: Array) -> None:
        self._refuse_negative(X)

    def _apply(self, X: Array) -> Array:
        try:
            with np.errstate(divide="raise", invalid="raise"):
                logs = np.log2(X)
        except FloatingPointError:
            self._refuse_negative(X)
            logs = np.log2(positive_only(X))
        return logs if self.base == 2 else logs / np.log2(self.base)

    @staticmethod
    def _refuse_negative(X: Array) -> None:
        if (X < 0).any():
            raise InputError(f"Negative values in data (down to {np.nanmin(X):g}) have no log. Use GlogTransformer.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class GlogTransformer(ValueTransformer):
    """The generalised log, log2((x + √(x² + a²)) / 2): log2 for large values, linear through zero.

    Args:
        offset: The constant a. Left out, it is the 5th percentile of the training table's non-zero sizes.

    Examples:
        >>> import metabostat as ms
        >>> ms.preprocess.GlogTransformer(offset=4).fit_transform([[0.0, 1024.0]]).round(2).tolist()
        [[1.0, 10.0]]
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

    Examples:
        >>> import metabostat as ms
        >>> ms.preprocess.FeatureScaler("uv").fit_transform([[10.0], [20.0], [30.0]]).tolist()
        [[-1.0], [0.0], [1.0]]
    """

    def __init__(self, scaling: str = "uv") -> None:
        self.scaling = scaling

    def _learn(self, X: Array) -> None:
        self.centre_, self.divisor_, self.constant_ = Scaling.of(X, self.scaling)

    def _apply(self, X: Array) -> Array:
        return (X - self.centre_) / self.divisor_


class BlockScaler(ValueTransformer):
    """Divide a block of features by one constant, so that their variances in the training rows add up to 1."""

    _learns = ("divisor",)

    def _learn(self, X: Array) -> None:
        self.divisor_ = float(np.sqrt(X.var(axis=0, ddof=1).sum())) or 1.0

    def _apply(self, X: Array) -> Array:
        return X / self.divisor_
