"""The applicability domain of a panel: whether new samples lie where its training samples did."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from msgspec import Meta, Struct
from scipy.special import fdtri

from metabostat.core.arrays import Array

N_CONTROLS = 20
MATERIAL = 0.5
"""A shift of half an SD in the score turns a sensitivity of 84% into one of 69%."""
_ALPHA = 1e-6
"""Far below the usual levels, since intensities have heavier tails than the normal distribution."""
_WINSORISE_AT = 8.0
"""In SDs beyond the groups' means, so that one wild value is no shift."""
_LARGEST_CONTROL_EFFECT = 0.5
"""In SDs between the groups."""
_WILD_GAP = 10
_FEWEST_DISTINCT = 10


@dataclass(frozen=True)
class TrainingRange:
    """The `min` and `max` of a clinical quantity in training, and the limits of the values that are accepted."""

    min: float
    max: float
    low: float
    high: float

    @staticmethod
    def learn(values: Array) -> "TrainingRange":
        """The limits lie half the range further out; the lower one on the log scale, if no value is negative."""
        least, most = float(values.min()), float(values.max())
        margin = (most - least) / 2
        low = least * (least / most) ** 0.5 if least >= 0 and most > 0 else least - margin
        return TrainingRange(least, most, low, most + margin)

    def excludes(self, values: Array) -> Array:
        """The values past the limits. If the median of the others is out of range too, all are in another unit."""
        outside = (values < self.low) | (values > self.high)
        if outside.any() and not outside.all():
            return outside | (not self.min <= np.median(values[~outside]) <= self.max)
        return outside


def far_from_all_others(values: Array) -> Array:
    """The lowest or the highest value, if Dixon's gap to the next is many times the range of those between them."""
    distinct = np.unique(values)
    if len(distinct) < _FEWEST_DISTINCT:
        return np.zeros(len(values), dtype=bool)
    margin = _WILD_GAP * (distinct[-2] - distinct[1])
    return (values < distinct[1] - margin) | (values > distinct[-2] + margin)


class GroupMoments(Struct):
    """Where the two groups lay in training, for a set of features.

    Attributes:
        means: Of each group.
        sd: The larger of the groups' SDs.
        df: The number of independent features that they amount to.
        n_subjects: In training.
    """

    features: list[str]
    means: tuple[list[float], list[float]]
    sd: list[Annotated[float, Meta(gt=0)]]
    df: float
    n_subjects: Annotated[int, Meta(gt=0)]

    def __post_init__(self) -> None:
        if any(len(values) != len(self.features) for values in (*self.means, self.sd)):
            raise ValueError("each feature needs two means and an SD")

    @staticmethod
    def learn(prepared: pd.DataFrame, y: Array, n_subjects: int) -> "GroupMoments":
        X = prepared.to_numpy()
        means, sd = _by_group(X, y)
        residuals = X - means[y]
        residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)
        df = X.shape[1] ** 2 / max(((residuals.T @ residuals) ** 2).sum(), X.shape[1], 1)
        return GroupMoments(list(prepared), tuple(means.tolist()), sd.tolist(), float(df), n_subjects)

    def shifts(self, prepared: pd.DataFrame, *, together: bool) -> Array:
        """How far the rows, together or each alone, lie from the nearest mixture of the groups, in SDs.

        Each is the root mean square over the features, and 0 where it is too small to matter or an F test with
        Box's (1954) degrees of freedom puts it down to chance.
        NaN is a value that says nothing of the level. Together, a column is either whole or all NaN.
        """
        X = prepared[self.features].to_numpy()
        reference, case = np.divide(self.means, self.sd)
        direction = case - reference
        lowest, highest = np.minimum(direction, 0) - _WINSORISE_AT, np.maximum(direction, 0) + _WINSORISE_AT
        place = np.clip(X / self.sd - reference, lowest, highest)
        chance = 2 / self.n_subjects + (1 / len(X) if together else 1)
        if together:
            place = place.mean(axis=0, keepdims=True)
        known, place = ~np.isnan(place), np.nan_to_num(place)
        share = np.clip(place @ direction / np.maximum(known @ direction**2, 1e-300), 0, 1)
        n_known = known.sum(axis=1)
        squares = ((place - np.outer(share, direction)) ** 2 * known).sum(axis=1) / np.maximum(n_known, 1)
        df = np.maximum(self.df * n_known / max(len(self.sd), 1), 1)
        by_chance = chance * fdtri(df, df * max(self.n_subjects - 2, 20), 1 - _ALPHA)
        return np.where(squares > np.maximum(by_chance, chance + MATERIAL**2), np.sqrt(squares), 0.0)


def choose_controls(X: Array, y: Array, eligible: Array) -> Array:
    """The columns that show a shift best: those that differ little between the groups, and have the fewest outliers."""
    means, sd = _by_group(X, y)
    unrelated = np.flatnonzero(
        eligible & (np.abs(means[1] - means[0]) < _LARGEST_CONTROL_EFFECT * sd) & (np.ptp(X, axis=0) > 0)
    )
    furthest = (np.abs(X - means[y]).max(axis=0) / sd)[unrelated]
    return unrelated[np.argsort(furthest.round(8), kind="stable")[:N_CONTROLS]]


def _by_group(X: Array, y: Array) -> tuple[Array, Array]:
    means = np.array([X[y == code].mean(axis=0) for code in (0, 1)])
    sd = np.max([X[y == code].std(axis=0, ddof=1) for code in (0, 1)], axis=0)
    return means, np.maximum(sd, 1e-3 * np.abs(means[1] - means[0]) + 1e-100)
