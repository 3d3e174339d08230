"""Remove differences in dilution between samples."""

from typing import ClassVar

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, column_medians
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.core.scale import DECLARE_SCALE, LOG_BASES
from metabostat.core.sheet import require_column
from metabostat.preprocess.base import ValueTransformer


def to_raw(values: Array, scale: str) -> Array:
    """Values on a known scale as raw intensities."""
    return LOG_BASES[scale] ** values if scale in LOG_BASES else values


def natural_log(values: Array, scale: str) -> Array:
    """The natural log of the raw intensities behind `values`; NaN where they are not positive."""
    if scale in LOG_BASES:
        return values * np.log(LOG_BASES[scale])
    return np.log(positive_only(values))


def positive_only(values: Array) -> Array:
    """With NaN for zeros and negative values; the same array if it has none."""
    return np.where(values > 0, values, np.nan) if (values <= 0).any() else values


def divide(values: Array, divisor: Array, scale: str) -> Array:
    """Divide the raw intensities behind `values` by `divisor`, staying on their scale."""
    return values - np.log(divisor) / np.log(LOG_BASES[scale]) if scale in LOG_BASES else values / divisor


def require_scale(scale: str, step: str) -> None:
    """Refuse a step whose result depends on a scale that is not known."""
    if scale == "unknown":
        raise InputError(f"{step} depends on whether the values are logged, which is not known. {DECLARE_SCALE}")


def _require_positive(divisors: pd.Series, what: str) -> None:
    """Refuse to divide a sample by something missing, zero or negative."""
    if len(bad := divisors.index[~(divisors > 0)]):
        raise InputError(f"{what} is missing or not positive for {listed(bad)}. Mend or exclude these samples.")


def standard_sizes(standards: pd.DataFrame, scale: str) -> pd.Series:
    """The geometric mean of each injection's internal standards."""
    require_scale(scale, "Dividing by an internal standard")
    sizes = pd.Series(np.exp(natural_log(standards.to_numpy(), scale).mean(axis=1)), standards.index)
    _require_positive(sizes, f"The internal standard {listed(standards.columns)}")
    return sizes


def factor_sizes(sheet: pd.DataFrame, column: str) -> pd.Series:
    """Each sample's value of the sample factor."""
    sizes = pd.to_numeric(require_column(sheet, column, "sample factor"), errors="coerce").astype(float)
    _require_positive(sizes, f'The sample factor "{column}"')
    return sizes


class Normalizer(ValueTransformer):
    """Divide each sample by an estimate of its dilution, so that a typical training sample is unchanged.

    Args:
        method: "pqn", "total" or "median". Probabilistic quotient normalisation (Dieterle et al. 2006) takes the
            median quotient to a reference spectrum.
            "clr" divides by the geometric mean, in which a gap counts as half the feature's training minimum. The
            logarithm of the result is the centred log-ratio (Aitchison 1982, J R Stat Soc B 44:139).
        intensity_scale: The scale of the values, which the result keeps.
        reference: PQN's reference spectrum. Left out, it is the median of the training rows.

    Examples:
        >>> import metabostat as ms
        >>> normalizer = ms.preprocess.Normalizer("pqn").fit([[2.0, 4.0, 8.0]])
        >>> normalizer.transform([[1.0, 2.0, 4.0]]).round(6).tolist()
        [[2.0, 4.0, 8.0]]
    """

    _learns: ClassVar[tuple[str, ...]] = ("reference", "typical")
    _mixes_features = True

    def __init__(self, method: str = "pqn", intensity_scale: str = "raw", reference: Array | None = None) -> None:
        self.method = method
        self.intensity_scale = intensity_scale
        self.reference = reference

    def _learn(self, X: Array) -> None:
        check_choice("method", self.method, ("pqn", "total", "median", "clr"))
        require_scale(self.intensity_scale, "Normalisation")
        if self.method == "clr":
            self.reference_, self.typical_ = to_raw(np.fmin.reduce(X), self.intensity_scale) / 2, 1.0
            return
        given = None if self.reference is None else to_raw(np.asarray(self.reference), self.intensity_scale)
        self.reference_ = column_medians(to_raw(X, self.intensity_scale)) if given is None else given
        sizes = self._sizes(X)
        self.typical_ = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0

    def _sizes(self, X: Array) -> Array:
        if self.method == "clr":
            seen = self.reference_ > 0
            logs = natural_log(X[:, seen], self.intensity_scale)
            return np.exp(np.where(np.isnan(logs), np.log(self.reference_[seen]), logs).mean(axis=1))
        if self.method == "pqn":
            used = self.reference_ > 0
            raw = to_raw(X[:, used], self.intensity_scale) / self.reference_[used]
        else:
            raw = to_raw(X, self.intensity_scale)
        return np.nansum(raw, axis=1) if self.method == "total" else column_medians(np.where(raw > 0, raw, np.nan).T)

    def dilutions(self, X: Array) -> Array:
        """What each row is divided by. A row without signal has no dilution to estimate, and gets 1."""
        sizes = self._sizes(X) / self.typical_
        return np.where(sizes > 0, sizes, 1.0)

    def _apply(self, X: Array) -> Array:
        return divide(X, self.dilutions(X)[:, None], self.intensity_scale)
