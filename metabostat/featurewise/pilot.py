"""The t statistics of a pilot study, and those that it would give without any effect."""

import numpy as np
import pandas as pd
from scipy.linalg import orth

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.design.design import Design
from metabostat.featurewise.power import Pilot

_N_ROUNDS = 10


def measure_pilot(X: Array, y: Array, design: Design, n_shuffles: int, rng: np.random.Generator) -> Pilot:
    """The statistics of each replicate's mean within a group. A constant feature gets t = 0."""
    replicates, nuisance, paired = design.replicates(y), design.nuisance.matrix, design.is_paired(y)
    cells = pd.factorize(replicates * 2 + y)[0]
    first_rows = np.unique(cells, return_index=True)[1]
    permutations = design.null_scheme(y).take(first_rows).draw(n_shuffles, rng)
    others = np.ones((len(y), 1)) if nuisance is None else np.column_stack([np.ones(len(y)), nuisance])
    parts = [pd.DataFrame(part).groupby(cells).mean() for part in (X, y, others)]
    if paired:
        parts = [part - part.groupby(replicates[first_rows]).transform("mean") for part in parts]
    X, y, others = parts[0].to_numpy(), parts[1][0].to_numpy(), parts[2].to_numpy()
    weights = np.ones(len(y)) if paired else _evening_weights(X, y, others)
    basis = orth(others * weights[:, None], rcond=1e-10)
    contrast = _residuals(y * weights, basis)
    df = len(y) - basis.shape[1] - 1 - paired * (replicates.max() + 1)
    if not X.shape[1] or df < 2 or contrast @ contrast < 1e-10:
        raise InputError(
            "The pilot leaves nothing to measure the spread of its features on, once its subjects, batches and "
            "covariates are allowed for. Use a larger pilot, or fewer covariates."
        )
    residuals = _residuals(X * weights[:, None], basis)
    lengths = np.linalg.norm(residuals, axis=0)
    residuals /= np.where(lengths > 1e-10 * np.linalg.norm(X, axis=0), lengths, np.inf)
    contrasts = _residuals(np.vstack([contrast, contrast[permutations]]).T, basis)
    sizes = np.linalg.norm(contrasts, axis=0).clip(1e-12)
    r = (contrasts / sizes).T @ residuals
    t = r * np.sqrt(df / np.maximum(1 - r**2, 1e-12))
    return Pilot(t[0], df, float(1 / sizes[0]), t[1:])


def _residuals(values: Array, basis: Array) -> Array:
    return values - basis @ (basis.T @ values)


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
