"""Generalised least squares for features that share a model matrix and a working covariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg import null_space

from metabostat.core.arrays import Array, in_chunks, row_codes
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.featurewise.models.linear import Basis
from metabostat.kernels.tobit import ResidualForm

Matrix = TypeVar("Matrix", Array, sparse.csr_array)
_ALIASED = 1e-7
"""R's tolerance: a column is aliased if less than this share of its length is left."""
_NO_GRAM = np.empty((0, 0))
_DENSE_ROWS = 256
"""Of a matrix with a column for each absorbed level, only this many rows are ever dense at once."""


def sums_of_squares(table: Array) -> Array:
    """Of each column."""
    return np.einsum("ij,ij->j", table, table)


def sum_contrasts(factors: Sequence[Array]) -> sparse.csr_array | None:
    """The factors in R's `contr.sum` coding, side by side, so that the intercept is their average level."""
    blocks = []
    for codes in factors:
        if (last := codes.max()) > 0:
            contrasts = sparse.vstack([sparse.eye_array(last), -np.ones((1, last))], format="csr")
            blocks.append(contrasts[codes])
    return sparse.hstack(blocks, format="csr") if blocks else None


@dataclass(frozen=True)
class WorkingCovariance:
    """Samples that differ in spread, with nested random intercepts.

    Attributes:
        spreads: Each sample's relative residual standard deviation.
        groupings: For each random intercept, the innermost first, a code (0, 1, ...) per sample.
        ratios: Its variance, where a spread of 1 has a variance of 1. An infinite ratio makes it a fixed effect.
    """

    spreads: Array
    groupings: Sequence[Array] = ()
    ratios: Sequence[float] | Array = ()

    @cached_property
    def _partial_means(self) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
        """For each grouping U and Uᵀ, such that I − UUᵀ takes out the share of each mean that whitens it."""
        found, ones = [], 1 / self.spreads
        for codes, ratio in zip(self.groupings, self.ratios, strict=True):
            sizes = np.bincount(codes, ones**2)
            left = 1 / np.sqrt(1 + ratio * sizes)
            means = indicator_matrix(codes, ones * np.sqrt((1 - left) / sizes)[codes])
            found.append((means, means.T))
            ones = ones * left[codes]
        return found

    @cached_property
    def _shared(self) -> list[sparse.csr_array]:
        """A matrix C for each grouping: the inverse covariance is that of the spreads, less each CCᵀ (Woodbury)."""
        found = []
        for depth, (means, _) in enumerate(self._partial_means):
            columns = means * np.sqrt(2 - (means * means).sum(axis=0))
            found.append(_less_means(columns, self._partial_means[:depth][::-1]) * (1 / self.spreads[:, None]))
        return found

    def whiten(self, columns: Matrix) -> Matrix:
        """Columns whose errors are independent and alike in spread."""
        return _less_means(columns * (1 / self.spreads[:, None]), self._partial_means)

    def unwhiten(self, columns: Array) -> Array:
        """The inverse of `whiten`."""
        for means, transposed in reversed(self._partial_means):
            columns = columns + means @ (transposed @ columns / (1 - (means * means).sum(axis=0))[:, None])
        return columns * self.spreads[:, None]

    def whiten_transposed(self, columns: Matrix) -> Matrix:
        """After `whiten`, this completes a multiplication by the inverse covariance."""
        return _less_means(columns, self._partial_means[::-1]) * (1 / self.spreads[:, None])

    @cached_property
    def conditional_variances(self) -> Array:
        """The variance of each sample, given all the others."""
        return 1 / (self.spreads**-2.0 - sum((each * each).sum(axis=1) for each in self._shared))

    def residual_form(self, vectors: Sequence[Array | sparse.csr_array], gram: Array = _NO_GRAM) -> ResidualForm:
        """That of the model which these whitened columns span. Its first ones have the inverse Gram matrix `gram`, and
        the others are orthonormal."""
        blocks = [*map(self.whiten_transposed, vectors), *self._shared]
        rows = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
        starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
        return ResidualForm(self.spreads**-2.0, starts, columns, rows.data, rows.shape[1], gram)


def _less_means(columns: Matrix, partial_means: Sequence[tuple[sparse.csr_array, sparse.csr_array]]) -> Matrix:
    for means, transposed in partial_means:
        columns = columns - means @ (transposed @ columns)
    return columns


class LinearModel(Protocol):
    """What the treatments of gaps and outliers need of a model.

    Samples may share a code in `cells` only if they are independent, with one spread and one row of the model matrix.
    """

    @property
    def cells(self) -> Array: ...
    @property
    def covariance(self) -> WorkingCovariance: ...
    @property
    def df(self) -> int: ...
    @property
    def leverages(self) -> Array: ...
    @property
    def residual_form(self) -> ResidualForm: ...
    def residuals(self, whitened: Array) -> Array: ...


class Projection:
    """The whitened model. Nuisance factors stay sparse, so that many batches cost no more than two.

    Args:
        matrix: Samples × the columns whose coefficients are wanted.
        absorbed: The `sum_contrasts` of the factors that are only adjusted for.
        covariance: Of the errors.

    Attributes:
        basis: Of the whitened matrix, less what the absorbed factors explain (Frisch, Waugh and Lovell).
        rank: Of the whole model.
    """

    def __init__(self, matrix: Array, absorbed: sparse.csr_array | None, covariance: WorkingCovariance) -> None:
        self.covariance, self.rank, self._matrix = covariance, 0, matrix
        self._absorbed = None if absorbed is None else sparse.csr_array(covariance.whiten(absorbed))
        if self._absorbed is not None:
            sizes, axes = np.linalg.eigh((self._absorbed.T @ self._absorbed).toarray())
            kept = sizes > _ALIASED * max(sizes.max(), 1)
            self._inverse_gram, self.rank = (axes[:, kept] / sizes[kept]) @ axes[:, kept].T, int(kept.sum())
        left = self._less_absorbed(covariance.whiten(matrix))
        adds_something = np.linalg.norm(left, axis=0) > _ALIASED * np.linalg.norm(matrix, axis=0)
        self.basis = Basis.of(left * adds_something)
        self.rank += self.basis.vectors.shape[1]

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return len(self.basis.vectors) - self.rank

    @cached_property
    def cells(self) -> Array:
        """See `LinearModel`."""
        if self._absorbed is not None or self.covariance.groupings:
            return np.arange(len(self._matrix))
        return row_codes(np.column_stack([self._matrix, self.covariance.spreads]))

    def _less_absorbed(self, whitened: Array) -> Array:
        if self._absorbed is None:
            return whitened
        return whitened - self._absorbed @ (self._inverse_gram @ (self._absorbed.T @ whitened))

    def residuals(self, whitened: Array, vectors: Array | None = None) -> Array:
        """What the model leaves of these columns; or the absorbed factors and some `vectors` within the basis."""
        vectors = self.basis.vectors if vectors is None else vectors
        fitted = np.dot(vectors, vectors.T @ whitened)  # for a single vector, several times faster than @
        return np.subtract(self._less_absorbed(whitened), fitted, out=fitted)

    @cached_property
    def residual_form(self) -> ResidualForm:
        return self.residual_form_with(self.basis.vectors)

    def residual_form_with(self, vectors: Array) -> ResidualForm:
        """That of the absorbed factors and some `vectors` within the basis."""
        if self._absorbed is None:
            return self.covariance.residual_form([vectors])
        return self.covariance.residual_form([self._absorbed, vectors], self._inverse_gram)

    def residual_squares(self, values: Array) -> Array:
        """The residual sum of squares of each column, once it is whitened."""
        return in_chunks(lambda some: (sums_of_squares(self.residuals(self.covariance.whiten(some))),), values)[0]

    def fitted_products(self, blocks: Sequence[sparse.csr_array]) -> Array:
        """Columns × blocks × blocks: the inner products of the fitted values of like columns of whitened blocks."""
        coordinates = np.stack([block.T @ self.basis.vectors for block in blocks], axis=1)
        products = coordinates @ coordinates.mT
        if self._absorbed is not None:
            sums = [sparse.csr_array(block.T @ self._absorbed) for block in blocks]
            for start in range(0, len(products), _DENSE_ROWS):
                rows = slice(start, start + _DENSE_ROWS)
                dense = np.stack([each[rows].toarray() for each in sums], axis=1)
                products[rows] += np.stack([each[rows] @ self._inverse_gram for each in sums], axis=1) @ dense.mT
        return products

    @cached_property
    def leverages(self) -> Array:
        """The diagonal of the hat matrix."""
        if self._absorbed is None:
            return np.minimum((self.basis.vectors**2).sum(axis=1), 1)
        return np.minimum(self.fitted_products([sparse.eye_array(len(self.basis.vectors), format="csr")]).ravel(), 1)


@dataclass(frozen=True)
class Restricted:
    """The model under a null hypothesis: a projection less some orthonormal directions of its fitted values."""

    full: Projection
    directions: Array

    @property
    def covariance(self) -> WorkingCovariance:
        return self.full.covariance

    @property
    def cells(self) -> Array:
        return self.full.cells

    @property
    def df(self) -> int:
        return self.full.df + self.directions.shape[1]

    @cached_property
    def leverages(self) -> Array:
        return np.maximum(self.full.leverages - (self.directions**2).sum(axis=1), 0)

    def residuals(self, whitened: Array) -> Array:
        return self.full.residuals(whitened, self._vectors)

    @cached_property
    def residual_form(self) -> ResidualForm:
        return self.full.residual_form_with(self._vectors)

    @cached_property
    def _vectors(self) -> Array:
        vectors = self.full.basis.vectors
        return vectors @ null_space(self.directions.T @ vectors)
