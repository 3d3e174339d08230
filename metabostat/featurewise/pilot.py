"""The t statistics of a pilot study, and those that it would give without any effect."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from metabostat.core.arrays import Array

_N_ROUNDS = 10


@dataclass(frozen=True)
class Pilot:
    """Each feature's t statistic for the groups, and those of random contrasts among the residuals.

    Attributes:
        reach: What an effect of one SD adds to the noncentrality.
        null: Contrasts × features. They keep the features' correlation and hold no effect.
    """

    t: Array
    df: int
    reach: float
    null: Array

    @staticmethod
    def of(X: Array, y: Array, others: Array, n_contrasts: int, rng: np.random.Generator) -> "Pilot":
        """`others` has the columns that are adjusted for, the intercept included. A constant feature gets t = 0."""
        return _against(X, y, others, rng.normal(size=(n_contrasts, len(y))))

    @staticmethod
    def of_unbalanced(X: Array, y: Array, others: Array, n_contrasts: int, rng: np.random.Generator) -> "Pilot":
        """A small group that is noisy or skewed would pass for many effects.

        So the rows are weighted to one variance, and the null contrasts are the real one, shuffled.
        """
        weights = _evening_weights(X, y, others)[:, None]
        X, y, others = X * weights, y * weights[:, 0], others * weights
        contrast = _residuals(y, orth(others, rcond=1e-10))
        return _against(X, y, others, rng.permuted(np.tile(contrast, (n_contrasts, 1)), axis=1))


def _residuals(values: Array, basis: Array) -> Array:
    return values - basis @ (basis.T @ values)


def _against(X: Array, y: Array, others: Array, null_contrasts: Array) -> Pilot:
    basis = orth(others, rcond=1e-10)
    residuals = _residuals(X, basis)
    lengths = np.linalg.norm(residuals, axis=0)
    residuals /= np.where(lengths > 1e-10 * np.linalg.norm(X, axis=0), lengths, np.inf)
    contrasts = _residuals(np.column_stack([y, null_contrasts.T]), basis)
    reach, df = np.linalg.norm(contrasts, axis=0).clip(1e-12), len(y) - basis.shape[1] - 1
    r = (contrasts / reach).T @ residuals
    t = r * np.sqrt(df / np.maximum(1 - r**2, 1e-12))
    return Pilot(t[0], df, float(reach[0]), t[1:])


def _evening_weights(X: Array, y: Array, others: Array) -> Array:
    """Row weights that give both groups the mean of their variances, whose ratio all features are taken to share."""
    basis, members = orth(np.column_stack([others, y]), rcond=1e-10), np.array([1 - y, y])
    squares, df = members @ _residuals(X, basis) ** 2, members @ (1 - (basis**2).sum(axis=1))
    squares = squares[:, (squares > 1e-20 * (X**2).sum(axis=0)).all(axis=0)]
    if df.min() < 0.5 or not squares.size:
        return np.ones(len(y))
    variances = np.ones(2)
    for _ in range(_N_ROUNDS):
        variances = (squares / (1 / variances @ squares)).mean(axis=1) / df
    return np.sqrt(variances.mean() / variances) @ members
