"""The features that enter the model first as the penalty falls, for stability selection."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.lasso import descent
from metabostat.kernels.lasso.problem import (
    N_PENALTIES,
    SAME_PROJECTION,
    Family,
    Problem,
    StandardisedFeatures,
    generic_direction,
    just_above,
    relative_grid,
)

GRID = relative_grid(4 * N_PENALTIES)
TOLERANCE = 1e-5
EXTRAPOLATION = 1.75
"""The gradients fall with the penalty, so a feature enters about this many times as far on as its own suggests."""
FAR_FROM_CENTRE = 3.0
"""A subset whose mean is this many of its own SDs from that of all samples is standardised by itself."""


def first_to_enter(problem: Problem, count: int, ridge: float) -> Array:
    """The features of X selected at the last penalty, on a fine grid, before more than `count` are."""
    return _search_grid(problem, problem.weights[None], problem.features.penalised[None], count, ridge)[0]


def first_to_enter_each(X: Array, y: Array, family: Family, subsets: Array, count: int, ridge: float) -> Array:
    """`first_to_enter` for each row of a mask of samples, standardised on those samples: subsets × features.

    Standardising a feature again only changes its share of the penalty, so the subsets can be fitted together.
    """
    problem = Problem.of(StandardisedFeatures.of(X, None, ridge == 0), y, family)
    share = subsets / subsets.sum(axis=1, keepdims=True)
    mean = share @ problem.Z
    sd = np.sqrt(np.maximum(share @ problem.Z**2 - mean**2, 0))
    flat = sd * FAR_FROM_CENTRE <= np.abs(mean) + 1e-6
    sd[flat] = np.inf
    apart = np.zeros(len(subsets), dtype=bool)
    for position in np.flatnonzero(flat.any(axis=1)):
        apart[position] = np.ptp(problem.Z[np.ix_(subsets[position], flat[position])], axis=0).any()
    if ridge == 0:
        directions = subsets * (generic_direction(len(X)) - (share @ generic_direction(len(X)))[:, None])
        projections = np.sort(np.where(flat, np.nan, np.abs(directions @ problem.Z) / sd))
        apart |= (np.diff(projections, axis=1) < SAME_PROJECTION).any(axis=1)  # twins in this subset alone
    selected = np.empty((len(subsets), X.shape[1]), dtype=bool)
    scales = np.column_stack([np.zeros(len(sd)), sd])
    selected[~apart] = _search_grid(problem, subsets[~apart].astype(float), scales[~apart], count, ridge)
    for position in np.flatnonzero(apart):
        rows = subsets[position]
        own = Problem.of(StandardisedFeatures.of(X[rows], None, ridge == 0), y[rows], family)
        selected[position] = first_to_enter(own, count, ridge)
    return selected


def _search_grid(problem: Problem, weights: Array, scales: Array, count: int, ridge: float) -> Array:
    """`scales` holds each column's SD under each row of weights; an infinite one keeps the column out.

    Each fit leaps to the step that its gradients point to, until one that has room is next to one that has none.
    """
    mean = weights @ problem.responses.T / weights.sum(axis=1, keepdims=True)
    residuals = weights[:, None] * (problem.responses - mean[:, :, None])
    gradients = np.tensordot(residuals, problem.Z, 1)
    top = just_above(np.abs(gradients).max(axis=1) / scales[:, 1:])[:, None]
    # Each likelihood is divided by its own top penalty, and each fit's own step of the grid multiplies its `l1`.
    fits = descent.Descent(problem, weights / top, scales, ridge * np.where(np.isinf(scales), 0, scales) ** 2 / top)
    fits.gradient[:, :, 1:] = gradients / top[:, None]
    selected, searching, scales = np.zeros(scales.shape, dtype=bool), np.arange(len(weights)), fits.l1.copy()
    step, multiplicity = np.zeros(len(weights), dtype=int), problem.features.multiplicity.astype(np.float32)
    with_room, without = step, step + len(GRID)
    while len(searching):
        step = np.clip(_next_step(fits.gradient, scales, count, step), with_room + 1, without - 1)
        np.multiply(scales, GRID[step, None].astype(np.float32), out=fits.l1)
        fits.previous[:] = fits.coef
        fits.advance(1.0, 1.0, TOLERANCE)
        inside = fits.coef.any(axis=1)
        room = inside @ multiplicity <= count
        selected[searching[room]] = inside[room]
        with_room, without = np.where(room, step, with_room), np.where(room, without, step)
        if not (left := without - with_room > 1).all():
            searching, scales, step, with_room, without = (
                each[left] for each in (searching, scales, step, with_room, without)
            )
            fits.keep(left)
    selected[:, 0] = False
    return selected[:, problem.features.column]


def _next_step(gradient: Array, scales: Array, count: int, step: Array) -> Array:
    """For each fit, a guess at the last step with room: a feature enters when the penalty reaches its gradient."""
    entry_penalties = np.abs(gradient[:, :, 1:]).max(axis=1) / scales[:, 1:]
    if entry_penalties.shape[1] <= count:
        return np.full(len(entry_penalties), len(GRID) - 1)
    one_too_many = np.partition(entry_penalties, -count - 1, axis=1)[:, -count - 1]
    return step + np.rint(EXTRAPOLATION * (np.searchsorted(-GRID, -one_too_many) - 1 - step)).astype(int)
