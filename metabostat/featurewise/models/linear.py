"""R's `lm` for every feature at once, each on the rows that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.models.fits import NO_SPREAD, TOO_FEW, Fits
from metabostat.kernels.least_squares import solve_with_gaps

Columns = Sequence[int] | Array | slice
ALL = slice(None)
_RANK_TOLERANCE = 1e-7
"""R's: a column is aliased if less than this share of its length is left by the columns before it."""


@dataclass(frozen=True)
class Basis:
    """Orthonormal columns that span a model matrix, in its order.

    Attributes:
        vectors: Samples × rank.
        kept: Which of the matrix's columns add to those before them.
        matrix: Samples × columns.
        lengths: Of the matrix's columns.
    """

    vectors: Array
    kept: Array
    matrix: Array
    lengths: Array

    @staticmethod
    def of(matrix: Array) -> "Basis":
        width, lengths = matrix.shape[1], np.linalg.norm(matrix, axis=0)
        vectors, kept, rank = np.zeros((width, len(matrix))), np.zeros(width, dtype=bool), 0
        for place, column in enumerate(matrix.T):
            for _ in range(2):  # the second pass removes the rounding error of the first
                column = column - (vectors[:rank] @ column) @ vectors[:rank]
            if (left := np.linalg.norm(column)) > _RANK_TOLERANCE * lengths[place]:
                vectors[rank], kept[place], rank = column / left, True, rank + 1
        return Basis(vectors[:rank].T.copy(), kept, matrix, np.where(lengths > 0, lengths, 1))

    @cached_property
    def to_columns(self) -> Array:
        """Columns × rank: turns coefficients of `vectors` into those of the matrix."""
        to_columns = np.zeros((len(self.kept), self.vectors.shape[1]))
        to_columns[self.kept] = np.linalg.inv(np.triu(self.vectors.T @ self.matrix[:, self.kept]))
        return to_columns

    @cached_property
    def null_space(self) -> Array:
        """Columns × aliased columns: the combinations of columns that are zero in every row."""
        coordinates = self.vectors.T @ self.matrix[:, ~self.kept]
        return np.eye(len(self.kept))[:, ~self.kept] - self.to_columns @ coordinates


@dataclass(frozen=True)
class LeastSquares:
    """The fits, with what a further model needs: residuals (features × samples) and each feature's aliased vectors."""

    fits: Fits
    basis: Basis
    residuals: Array
    aliased: Array


def fit_linear(values: Array, matrix: Array, *, columns: Columns = ALL) -> Fits:
    """Least squares for each feature.

    Args:
        values: Samples × features, with gaps as NaN.
        matrix: Samples × columns, with the intercept if one is wanted. It need not have full rank.
        columns: The columns that the result describes. Leaving out those of a wide nuisance saves time and memory.
    """
    return least_squares(values, matrix, columns=columns).fits


def least_squares(values: Array, matrix: Array, *, columns: Columns = ALL) -> LeastSquares:
    """`fit_linear`, with its residuals."""
    basis, seen = Basis.of(np.asarray(matrix, dtype=float)), np.ascontiguousarray(~np.isnan(values.T))
    filled, n = np.where(seen, values.T, 0.0), seen.sum(axis=1)
    rows, weights = np.ascontiguousarray(basis.to_columns[columns]), 2 + np.sin(np.arange(matrix.shape[1]) ** 2)
    coefficients, gappy = filled @ basis.vectors, n < len(values)
    unscaled = np.tile(rows @ rows.T, (len(n), 1, 1))
    aliased, null = np.zeros(coefficients.shape, dtype=bool), np.zeros(coefficients.shape)
    if gappy.any():
        solved = solve_with_gaps(basis.vectors, seen[gappy], coefficients[gappy], rows, weights)
        coefficients[gappy], unscaled[gappy], aliased[gappy], null[gappy] = solved
    residuals = (filled - coefficients @ basis.vectors.T) * seen
    squares, df = np.einsum("ij,ij->i", residuals, residuals), n - (~aliased).sum(axis=1)
    reason = np.full(len(n), "", dtype=object)
    reason[squares <= 1e-24 * np.einsum("ij,ij->i", filled, filled)] = NO_SPREAD
    reason[df < 1] = TOO_FEW

    null = null @ basis.to_columns.T + basis.null_space @ (weights / basis.lengths)[~basis.kept]
    sizes = np.abs(null) * basis.lengths
    null[sizes < _RANK_TOLERANCE * sizes.max(axis=1, keepdims=True)] = 0
    fits = Fits(
        coefficients=coefficients @ rows.T,
        unscaled=unscaled,
        variance=squares / np.where(reason == "", df, np.nan),
        df_residual=df.astype(float),
        df_joint=df.astype(float),
        n=n,
        null=null[:, columns],
        slopes=np.zeros((len(n), 0, len(rows), len(rows))),
        components=np.zeros((len(n), 2)),
        reason=reason,
    )
    return LeastSquares(fits, basis, np.where(seen, residuals, np.nan), aliased)
