"""Batch correction that needs no QCs: centring, and ComBat (Johnson, Li and Rabinovic 2007). Neither reads labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.sheet import batch_labels, require_column
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.preprocess.normalise import natural_log

_TOLERANCE = 1e-4
_MOST_ITERATIONS = 1000


@dataclass(frozen=True)
class BatchCorrection:
    """A fitted correction: in batch b, a value y becomes offset[b] + gain[b] × y. Other batches are left as they are.

    Attributes:
        column: The column of the sample sheet that holds the batches.
        levels: The batches of the training rows.
        offset: Batches × features.
        gain: Batches × features.
        logs: Whether y is the natural log of the value, and not the value itself.
        knee: If not 0, that log is the generalised one, asinh(value / knee), which allows zeros and negative values.
    """

    column: str
    levels: list[str]
    offset: Array
    gain: Array
    logs: bool
    knee: float

    @staticmethod
    def learn(method: str, X: Array, batches: pd.Series, *, logs: bool, knee: float = 0.0) -> "BatchCorrection":
        """Fit "center" or "combat" to training rows, whose batches are a named Series."""
        codes, levels = pd.factorize(batch_labels(batches), sort=True)
        unfitted = BatchCorrection(str(batches.name), list(levels), np.empty(0), np.empty(0), logs, knee)
        offset, gain = (_combat if method == "combat" else _centre)(unfitted._forward(X), codes)
        return replace(unfitted, offset=offset, gain=gain)

    def __call__(self, X: Array, sheet: pd.DataFrame) -> Array:
        codes = pd.Index(self.levels).get_indexer(batch_labels(require_column(sheet, self.column, "batch")))
        corrected = self._back(self.offset[codes] + self.gain[codes] * self._forward(X))
        return np.where((codes[:, None] < 0) | np.isnan(corrected), X, corrected)

    def _forward(self, X: Array) -> Array:
        if not self.logs:
            return X
        return np.arcsinh(X / self.knee) if self.knee else natural_log(X, "raw")

    def _back(self, Y: Array) -> Array:
        if not self.logs:
            return Y
        return np.sinh(Y) * self.knee if self.knee else np.exp(Y)

    def take(self, kept: Array) -> "BatchCorrection":
        return replace(self, offset=self.offset[:, kept], gain=self.gain[:, kept])

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"offset": self.offset.tolist(), "gain": self.gain.tolist()}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "BatchCorrection":
        offset, gain = np.array(stored["offset"], dtype=float), np.array(stored["gain"], dtype=float)
        return BatchCorrection(stored["column"], stored["levels"], offset, gain, stored["logs"], stored["knee"])


def _moments(Y: Array, codes: Array) -> tuple[Array, Array, Array]:
    """Batches × features: the count, the mean (0 for no values) and the sum of squares about it."""
    member = indicator_matrix(codes).T
    count = member @ (~np.isnan(Y)).astype(float)
    mean = member @ np.nan_to_num(Y) / np.maximum(count, 1)
    return count, mean, member @ np.nan_to_num(Y - mean[codes]) ** 2


def constant_in_a_batch(Y: Array, codes: Array) -> Array:
    """Which features have several values in some batch, all of them equal."""
    count, mean, squares = _moments(Y, codes)
    return ((count > 1) & (squares <= 1e-24 * count * mean**2)).any(axis=0)


def _centre(Y: Array, codes: Array) -> tuple[Array, Array]:
    count, mean, _ = _moments(Y, codes)
    overall = (count * mean).sum(axis=0) / np.maximum(count.sum(axis=0), 1)
    return np.where(count > 0, overall - mean, 0.0), np.ones_like(mean)


def _combat(Y: Array, codes: Array) -> tuple[Array, Array]:
    """Parametric ComBat with no covariates, by the conventions of R's sva.

    As there, a feature that is constant within a batch is left alone, and a batch of one sample makes the correction
    one of means only. A feature with too few values in a batch, which sva cannot take, is centred.
    """
    offset, gain = _centre(Y, codes)
    sizes = np.bincount(codes)[:, None]
    count, mean, squares = _moments(Y, codes)
    constant = constant_in_a_batch(Y, codes)
    offset[:, constant] = 0
    usable = ~constant & (count >= np.minimum(sizes, 2)).all(axis=0) & (squares.sum(axis=0) > 0)
    if usable.sum() < 2 or len(sizes) < 2:
        return offset, gain
    count, mean, squares = count[:, usable], mean[:, usable], squares[:, usable]
    overall = (sizes * mean).sum(axis=0) / len(Y)
    has_gaps = (count < sizes).any()  # sva then divides by n − 1 in every feature
    variance = squares.sum(axis=0) / (count.sum(axis=0) - int(has_gaps))
    shifts, squares = (mean - overall) / np.sqrt(variance), squares / variance
    for batch in range(len(sizes)):
        if sizes.min() == 1:
            shift, spread = _shrunk(shifts[batch], 1.0), np.ones(usable.sum())
        else:
            shift, spread = _posterior(shifts[batch], squares[batch], count[batch])
        gain[batch, usable] = 1 / np.sqrt(spread)
        offset[batch, usable] = overall - (overall + shift * np.sqrt(variance)) / np.sqrt(spread)
    return offset, gain


def _shrunk(shifts: Array, error_variance: Array | float) -> Array:
    """The posterior means of the features' shifts, under a normal prior with their own mean and variance."""
    prior_variance = shifts.var(ddof=1)
    return shifts.mean() + (shifts - shifts.mean()) * prior_variance / (prior_variance + error_variance)


def _posterior(shifts: Array, squares: Array, count: Array) -> tuple[Array, Array]:
    """One batch's shifts and variances, the latter under an inverse gamma prior fitted by moments."""
    shift, spread = shifts, squares / (count - 1)
    shape = 2 + spread.mean() ** 2 / max(spread.var(ddof=1), 1e-30)
    rate = spread.mean() * (shape - 1)
    for _ in range(_MOST_ITERATIONS):
        new_shift = _shrunk(shifts, spread / count)
        new_spread = (rate + (squares + count * (shifts - new_shift) ** 2) / 2) / (count / 2 + shape - 1)
        # Negative shifts take no part in sva's rule for stopping, and so take none here.
        moving = (np.abs(new_shift - shift) > _TOLERANCE * shift) & (shift > 0)
        settled = not moving.any() and (np.abs(new_spread - spread) <= _TOLERANCE * spread).all()
        shift, spread = new_shift, new_spread
        if settled:
            break
    return shift, spread
