"""Forward selection for ridge regression, for many responses at once (greedy RLS; Pahikkala et al. 2010)."""

import numpy as np

from metabostat.core.arrays import Array

_TIE = 1e-9


def forward_path(
    Z: Array, targets: Array, allowed: Array, n_steps: int, ridge: float, max_correlation: float
) -> tuple[Array, Array]:
    """At each step, add the column that most lowers the penalised sum of squares.

    With S the columns so far, M = ridge × (ridge × I + Z_S Z_Sᵀ)⁻¹ turns a target into its residual, and column z
    gains (zᵀMy)² / (ridge + zᵀMz). Adding a column takes one outer product from M, so a step costs two passes over Z.

    Args:
        Z: Rows × columns, each of length 1, or 0 if it is not allowed.
        targets: Responses × rows.
        allowed: Responses × columns: which may be chosen.
        n_steps: The most columns to choose.
        ridge: The penalty on the sum of squared coefficients.
        max_correlation: A column whose correlation with a chosen one is above this in size is passed over.

    Returns:
        The columns in order of entry (responses × steps; −1 once none is left), and their coefficients in the model
        of each size (responses × sizes × steps).
    """
    n_targets, n_rows = targets.shape
    each, allowed, residual = np.arange(n_targets), allowed.copy(), targets.copy()
    covariance, spread = targets @ Z, np.full(allowed.shape, 1 + ridge)
    order, coef = np.full((n_targets, n_steps), -1), np.zeros((n_targets, n_steps, n_steps))
    chosen, factors = np.zeros((2, n_targets, n_steps, n_rows))
    for step in range(n_steps):
        gain = covariance**2 / spread * allowed
        top = gain.max(axis=1, keepdims=True)
        best, found = (gain >= top * (1 - _TIE)).argmax(axis=1), top > 1e-20
        order[:, step] = np.where(found[:, 0], best, -1)
        chosen[:, step] = column = Z.T[best] * found
        left = column - (np.swapaxes(factors @ column[:, :, None], 1, 2) @ factors)[:, 0]
        factors[:, step] = factor = left / np.sqrt(spread[each, best])[:, None]
        along = (factor * targets).sum(axis=1, keepdims=True)
        residual -= along * factor
        coef[:, step] = (chosen @ residual[:, :, None])[:, :, 0] / ridge
        if step < n_steps - 1:
            overlap = factor @ Z
            covariance -= along * overlap
            spread -= overlap**2
            allowed &= np.abs(column @ Z) <= max_correlation
    return order, coef
