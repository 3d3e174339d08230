"""Take the nuisance out of a table once, so that any number of terms can be tested on what is left."""

import numpy as np
from scipy.sparse import csr_array

from metabostat.core.arrays import Array
from metabostat.featurewise.models.linear import Basis

_NOTHING_LEFT = 1e-7


def with_intercept(n_rows: int, *blocks: Array | None) -> Array:
    """A model matrix of ones and these blocks of columns."""
    return np.column_stack([np.ones(n_rows), *(block for block in blocks if block is not None)])


def sums_by(codes: Array, values: Array) -> Array:
    """Codes × columns: the sums over the rows that share each code."""
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values


def means_by(codes: Array, values: Array) -> Array:
    """Codes × columns: the mean of the observed values in the rows that share each code."""
    seen = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return sums_by(codes, np.where(seen, values, 0.0)) / sums_by(codes, seen.astype(float))


class Projection:
    """Removes an intercept, the covariates and, if there are `units`, each one's own mean.

    Attributes:
        basis: Rows × orthonormal columns that span the intercept and the covariates, as centred within the units.
        df: The degrees of freedom that are left.
    """

    def __init__(self, n_rows: int, covariates: Array | None = None, units: Array | None = None) -> None:
        self.units = units
        varying = None if covariates is None else _without_dust(self.centred(covariates), covariates)
        self.basis = Basis.of(with_intercept(n_rows, varying)).vectors
        self.df = n_rows - self.basis.shape[1] - (0 if units is None else int(units.max()))

    def centred(self, columns: Array) -> Array:
        """The columns less each unit's mean."""
        return columns if self.units is None else columns - means_by(self.units, columns)[self.units]

    def within_units(self, X: Array) -> tuple[Array, Array | int]:
        """A table with gaps, centred, and the degrees of freedom that this takes from each feature.

        A unit's only value says nothing about changes within units, and becomes a gap.
        """
        if self.units is None:
            return X, 0
        several = sums_by(self.units, (~np.isnan(X)).astype(float)) > 1
        return np.where(several[self.units], self.centred(X), np.nan), several.sum(axis=0) - 1

    def residuals(self, columns: Array) -> Array:
        """What is left of columns without gaps; exactly zero for one that the nuisance explains."""
        centred = self.centred(columns)
        return _without_dust(centred - self.basis @ (self.basis.T @ centred), columns)


def _without_dust(left: Array, columns: Array) -> Array:
    return left * (np.linalg.norm(left, axis=0) > _NOTHING_LEFT * np.linalg.norm(columns, axis=0))
