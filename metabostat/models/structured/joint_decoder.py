"""Decode PLS scores over the cells that exist: linear discriminant analysis with shrunken cell means.

With a few replicates per cell, raw cell means are mostly noise. Here they are random effects with one variance per
main effect, trend and interaction, so they shrink toward an additive, smooth pattern as far as the data support it.
These are best linear unbiased predictions (BLUP; Henderson 1975, Biometrics 31:423).
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.models.structured.coding import unit_interval

REML_STEPS = 20
RIDGES = np.logspace(-7, 0, 29)
"""The ridges tried on the residual covariance, as shares of its trace."""


def effect_covariances(factorial: Factorial) -> Array:
    """For each kind of effect, the covariance that it gives the cell means: effects × cells × cells."""
    found, same, near = [], [], []
    for factor, levels in zip(factorial.factors, factorial.cells.T, strict=True):
        same.append((levels[:, None] == levels).astype(float))
        near.append(same[-1])
        if factor.positions is not None and len(factor.levels) > 2:
            x = unit_interval(factor)[levels]
            near[-1] = 1 - np.abs(x[:, None] - x)  # a random walk along the axis
            found += [near[-1], np.outer(x - x.mean(), x - x.mean())]
    for i, j in factorial.pairs.values():
        found.append(same[i] * same[j])
        if near[i] is not same[i] or near[j] is not same[j]:
            found.append(near[i] * near[j])
    if len(factorial.factors) > 2:
        found.append(np.eye(len(factorial.cells)))
    return np.array(same + found)


def blup_matrix(covariances: Array, counts: Array, between: Array, within: float) -> Array:
    """The matrix that turns the observed cells' means into the best linear predictions for all cells.

    The variances are restricted maximum likelihood estimates, pooled over features.

    Args:
        covariances: From `effect_covariances`.
        counts: The training rows in each cell; some may be zero.
        between: The inner products of the observed cells' mean profiles.
        within: The sum of squares around those means.
    """
    seen = np.flatnonzero(counts)
    if len(seen) < 2 or not between.trace() > 0:
        return np.full((len(counts), len(seen)), 1 / len(seen))
    parts = np.concatenate([covariances[:, seen[:, None], seen], np.diag(1 / counts[seen])[None]])
    # Contrasts with the first cell remove the grand mean.
    contrasts = np.eye(len(seen))[1:] - np.eye(len(seen))[0]
    flat = (contrasts @ parts @ contrasts.T).reshape(len(parts), -1)
    observed, df = contrasts @ between @ contrasts.T, counts.sum() - len(seen)
    variances = np.full(len(parts), between.trace() / len(seen) / len(parts))
    floor = 1e-10 * variances[0]
    for _ in range(REML_STEPS):
        inverse = np.linalg.inv((variances @ flat).reshape(observed.shape))
        found, expected = flat @ (inverse @ observed @ inverse).ravel(), flat @ inverse.ravel()
        found[-1] += within / variances[-1] ** 2
        expected[-1] += df / variances[-1]
        variances = np.maximum(variances * found / np.maximum(expected, 1e-300), floor)
    inverse = contrasts.T @ np.linalg.inv((variances @ flat).reshape(observed.shape)) @ contrasts
    signal = np.tensordot(variances[:-1], covariances[:, :, seen], 1)
    # The grand mean is what the first cell leaves after its effects and its noise.
    grand = np.eye(len(seen))[0] - (signal[seen[0]] + variances[-1] * parts[-1, 0]) @ inverse
    return signal @ inverse + grand


def discriminant(scores: Array, cell_of: Array, means: Array, df: float) -> tuple[Array, Array]:
    """Slopes and offsets of each cell's log probability, with the ridge of best leave-one-out likelihood."""
    residuals = scores - means[cell_of]
    sizes, axes = np.linalg.eigh(residuals.T @ residuals)
    padded = np.maximum(sizes, 0)[:, None] + RIDGES * max(sizes.sum(), 1e-12 * (scores**2).sum())
    leverage = (residuals @ axes) ** 2 @ (1 / padded)
    misfit = np.log(padded).sum(axis=0) + (np.log1p(-leverage) + (len(scores) - 1) * leverage / (1 - leverage)).mean(0)
    slopes = axes / padded[:, misfit.argmin()] @ (axes.T @ means.T) * max(df, 1.0)
    return slopes, -0.5 * (means * slopes.T).sum(axis=1)
