"""The features that enter the model first as the penalty falls."""

from itertools import pairwise

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import descent
from metabostat.kernels.lasso.families import Family
from metabostat.kernels.lasso.problem import (
    N_PENALTIES,
    SAME_SHADOW,
    Features,
    Problem,
    just_above,
    light,
    relative_grid,
)

TOLERANCE = 1e-5
FAR_FROM_CENTRE = 3.0
"""A subset whose mean is this many of its own SDs from that of all samples is standardised by itself."""


def first_to_enter(problem: Problem, count: int, ridge: float) -> Array:
    """The features of X selected at the last penalty, on a fine grid, before more than `count` are."""
    return _walk(problem, problem.weights[None], problem.features.penalised[None], count, ridge)[0]


def first_to_enter_each(X: Array, y: Array, family: Family, subsets: Array, count: int, ridge: float) -> Array:
    """`first_to_enter` for each row of a mask of samples, standardised on those samples: subsets × features.

    Standardising a feature again only changes its share of the penalty, so the subsets can be fitted together.
    """
    problem = Problem.on(Features.of(X, None, ridge == 0), y, family)
    share = subsets / subsets.sum(axis=1, keepdims=True)
    mean = share @ problem.Z
    sd = np.sqrt(np.maximum(share @ problem.Z**2 - mean**2, 0))
    flat = sd * FAR_FROM_CENTRE <= np.abs(mean) + 1e-6
    sd[flat] = np.inf
    apart = np.zeros(len(subsets), dtype=bool)
    for position in np.flatnonzero(flat.any(axis=1)):
        apart[position] = np.ptp(problem.Z[np.ix_(subsets[position], flat[position])], axis=0).any()
    if ridge == 0:
        beam = subsets * (light(len(X)) - (share @ light(len(X)))[:, None])
        shadows = np.sort(np.where(flat, np.nan, np.abs(beam @ problem.Z) / sd), axis=1)
        apart |= (np.diff(shadows, axis=1) < SAME_SHADOW).any(axis=1)  # twins in this subset alone
    selected = np.empty((len(subsets), X.shape[1]), dtype=bool)
    scales = np.column_stack([np.zeros(len(sd)), sd])
    selected[~apart] = _walk(problem, subsets[~apart].astype(float), scales[~apart], count, ridge)
    for position in np.flatnonzero(apart):
        rows = subsets[position]
        own = Problem.on(Features.of(X[rows], None, ridge == 0), y[rows], family)
        selected[position] = first_to_enter(own, count, ridge)
    return selected


def _walk(problem: Problem, weights: Array, scales: Array, count: int, ridge: float) -> Array:
    """`scales` holds each column's SD under each row of weights; an infinite one keeps the column out."""
    mean = weights @ problem.responses.T / weights.sum(axis=1, keepdims=True)
    residuals = weights[:, None] * (problem.responses - mean[:, :, None])
    gradients = np.tensordot(residuals, problem.Z, 1) / scales[:, None, 1:]
    top = just_above(np.abs(gradients).max(axis=1))[:, None]
    # Each likelihood is divided by its own top penalty, so that one grid serves all.
    fits = descent.start(problem, weights / top, scales, ridge * np.where(np.isinf(scales), 0, scales) ** 2 / top)
    grid, multiplicity = relative_grid(4 * N_PENALTIES), problem.features.multiplicity.astype(np.float32)
    selected, walking = np.zeros(scales.shape, dtype=bool), np.arange(len(weights))
    for last, penalty in pairwise(grid):
        if not len(walking):
            break
        descent.advance(fits, int(problem.family), penalty, last, TOLERANCE)
        inside = fits.coef.any(axis=1)
        room = inside @ multiplicity <= count
        selected[walking[room]] = inside[room]
        if not room.all():
            walking, fits = (
                walking[room],
                descent.Fits(fits.columns, fits.responses, *(part[room] for part in fits[2:])),
            )
    selected[:, 0] = False
    return selected[:, problem.features.column]
