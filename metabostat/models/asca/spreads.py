"""Tests of a term that allow each cell its own spread.

Where a small cell varies more than the others, the effect's mean square exceeds the residual one without any effect.
Pooled over many features, that bias is soon significant.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.sparse import csr_array

from metabostat.core.arrays import Array

MIN_FEATURES = 20
"""A table of fewer says too little about the cells' typical spreads."""
_LEAST_DF = 0.25
_ROUNDS = 4


@dataclass(frozen=True)
class CellSpreads:
    """How the variance of each cell enters the sums of squares of one term.

    Attributes:
        cell_of: The cell of each row.
        free: One less the leverage of each row.
        df: Its sum in each cell.
        parts: What a unit variance in each cell adds to the covariance of the term's orthonormal contrasts.
        reach: Its trace: what it adds to the term's expected sum of squares.
        overlap: Cells × cells; v' overlap v is half the variance of that sum, for cell variances v.
    """

    cell_of: Array
    free: Array
    df: Array
    parts: Array
    reach: Array
    overlap: Array

    @staticmethod
    def of(columns: Array, full: Array, tested: slice, blocks: Array) -> "CellSpreads":
        """From the model's columns, their orthonormal basis centred in the blocks, and the term's part of that."""
        cell_of = np.unique(columns.round(9), axis=0, return_inverse=True)[1].ravel()
        free = np.maximum(1 - 1 / np.bincount(blocks)[blocks] - (full**2).sum(axis=1), 0)
        own = full[:, tested]
        parts = np.array([(rows := own[cell_of == cell]).T @ rows for cell in range(cell_of.max() + 1)])
        flat, df = parts.reshape(len(parts), -1), np.bincount(cell_of, free)
        return CellSpreads(cell_of, free, df, parts, parts.trace(axis1=1, axis2=2), flat @ flat.T)

    def _variances(self, squares: Array, df: Array) -> Array:
        """From sums of squared residuals (... × cells). A cell that has none to speak of gets the pooled variance."""
        pooled = squares.sum(axis=-1, keepdims=True) / df.sum()
        return np.where(df > _LEAST_DF, squares / np.maximum(df, _LEAST_DF), pooled)

    def _sums(self, by_row: Array) -> Array:
        """Rows × anything, summed in each cell."""
        return csr_array((np.ones(len(self.cell_of)), (self.cell_of, np.arange(len(self.cell_of))))) @ by_row

    def studentised(self, effect: Array, residual: Array) -> Array:
        """Sums of squares less what the cells' own variances lead one to expect, over the spread of that difference.

        `residual` has a column for each entry of `effect`: every row's squared residuals, summed over features.
        """
        variances = self._variances(self._sums(residual).T, self.df)
        noise = ((variances @ self.overlap) * variances).sum(axis=1)
        noise += variances**2 @ (self.reach**2 / np.maximum(self.df, 1))
        return (effect - variances @ self.reach) / np.sqrt(np.maximum(noise, 1e-300))

    def feature_p(self, f: Array, df: Array, df_residual: Array, residuals: Array, seen: Array) -> Array:
        """The p of each feature's F, at the table's typical ratios of the cell variances.

        This is Box's correction, but the term's degrees of freedom match the far tail, where FDR control acts.
        """
        squares, free = self._sums(residuals**2), self._sums(seen * self.free[:, None])
        ratios = np.ones(len(self.df))
        for _ in range(_ROUNDS):
            scales = np.maximum(1 / ratios @ squares / np.maximum(free.sum(axis=0), _LEAST_DF), 1e-300)
            ratios = np.maximum(self._variances(squares @ (1 / scales), free.sum(axis=1)), 1e-6)
        above, below = self.reach @ ratios, self.df @ ratios
        bias = (above / self.reach.sum()) / (below / self.df.sum())
        kept_above = above / np.linalg.eigvalsh(np.tensordot(ratios, self.parts, 1))[-1] / self.reach.sum()
        kept_below = below**2 / (self.df @ ratios**2) / self.df.sum()
        return stats.f.sf(f / bias, df * kept_above, df_residual * kept_below)
