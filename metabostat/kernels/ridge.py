"""Ridge regression (Hoerl and Kennard 1970), tuned by PRESS. One eigendecomposition serves every penalty."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.scaling import Scaling

RELATIVE_PENALTIES = np.geomspace(1e3, 1e-2, 21)
"""The penalties that are tried, as multiples of the mean eigenvalue of the Gram matrix, the largest first."""


class RidgeSolver:
    """Ridge regression on the standardised columns of X, with an intercept that is not penalised.

    Leaving a unit out needs no refit: its residuals are (I − H)⁻¹ times the fitted ones, where H is the unit's own
    block of the hat matrix.

    Attributes:
        penalties: The penalties that `fit` chooses among.
    """

    def __init__(self, X: Array, units: Array) -> None:
        self._centre, divisor, constant = Scaling.of(X, "uv")
        self._scale = ~constant / divisor
        self._Z = Z = (X - self._centre) * self._scale
        is_wide = len(Z) <= Z.shape[1]
        values, vectors = np.linalg.eigh(Z @ Z.T if is_wide else Z.T @ Z)
        kept = values > 1e-10 * max(values[-1], 1)
        self._values = values[kept]
        self._vectors = vectors[:, kept] if is_wide else Z @ vectors[:, kept] / np.sqrt(self._values)
        self.penalties = RELATIVE_PENALTIES * max(self._values.sum(), 1) / len(Z)
        self._shrinkage = self._values / (self._values + self.penalties[:, None])
        self._blocks = [(rows, self._inflation(rows)) for rows in _rows_by_size_of_unit(units)]

    def _inflation(self, rows: Array) -> Array:
        """(I − H)⁻¹ for units of one size, whose rows are units × size: penalties × units × size × size."""
        vectors = self._vectors[rows]
        hat = np.einsum("uik,ujk,pk->puij", vectors, vectors, self._shrinkage, optimize=True) + 1 / len(self._Z)
        if rows.shape[1] == 1:
            return 1 / (1 - hat)
        return np.linalg.pinv(np.eye(rows.shape[1]) - hat, hermitian=True)

    def left_out_errors(self, Y: Array) -> Array:
        """Penalties × rows × columns of Y: each row's residual when its unit is left out."""
        centred = Y - Y.mean(axis=0)
        errors = centred - self._vectors @ (self._shrinkage[:, :, None] * (self._vectors.T @ centred))
        for rows, inflation in self._blocks:
            errors[:, rows] = inflation @ errors[:, rows]
        return errors

    def fit(self, Y: Array) -> tuple[Array, Array, Array]:
        """Tune and fit each labelling of Y, which is labellings × rows × responses.

        Returns:
            Each labelling's penalty, its intercepts (labellings × 1 × responses), and its coefficients in the units
            of X (labellings × features × responses).
        """
        columns = np.hstack(list(Y))
        press = (self.left_out_errors(columns) ** 2).sum(axis=1).reshape(len(self.penalties), len(Y), -1).sum(axis=2)
        penalty = self.penalties[press.argmin(axis=0)]
        mean = Y.mean(axis=1, keepdims=True)
        dual = self._vectors @ (self._vectors.T @ (Y - mean) / (self._values + penalty[:, None])[:, :, None])
        coef = self._Z.T @ dual * self._scale[:, None]
        return penalty, mean - self._centre[None] @ coef, coef


def _rows_by_size_of_unit(units: Array) -> list[Array]:
    """For each size of unit, the rows as units × size."""
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units)[units[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
