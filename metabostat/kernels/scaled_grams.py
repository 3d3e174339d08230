"""Products with the Gram matrix of a table that is centred and scaled on some of its rows."""

import numpy as np
from scipy.linalg import lapack

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import without_allocation
from metabostat.kernels.scaling import ROUNDING, divisor_of, scaled

_TOO_FEW_DIGITS = 1e-6
_REDUCTION_COST = 6
"""Making an n × n matrix tridiagonal takes as long as about this many times n products with it."""


class ScaledGram:
    """Products with ZZᵀ, where Z is X centred and scaled on its first `n_train` rows.

    `masks` (labellings × features) gives each labelling its own features. Those that all labellings share go
    into one Gram matrix, if `n_products` vectors will repay it; the rest are multiplied through X.
    """

    def __init__(self, X: Array, n_train: int, scaling: str, masks: Array | None, n_products: int) -> None:
        self.n_train = n_train
        self.Z, constant = scaled(X, n_train, scaling)
        self.masks = None if masks is None or masks.all() else masks
        self.varies = ~constant if self.masks is None else self.masks & ~constant
        shared = np.ones(X.shape[1], dtype=bool) if self.masks is None else self.masks.all(axis=0)
        self._gram, self._rest, self._rest_masks = None, self.Z, self.masks
        n, n_shared = len(X), shared.sum()
        if n * n_shared / 2 + n_products * n < 2 * n_products * n_shared:
            common = self.Z if shared.all() else self.Z[:, shared]
            self._gram, self._rest = (common @ common.T)[:n_train], self.Z[:, ~shared]
            self._rest_masks = None if self.masks is None else self.masks[:, ~shared]

    def times(self, vectors: Array, out: Array | None = None) -> Array:
        """Labellings × training rows in, labellings × all rows out."""
        if self._gram is not None and not self._rest.shape[1]:
            return np.matmul(vectors, self._gram, out=out)
        weights = vectors @ self._rest[: self.n_train]
        if self._rest_masks is not None:
            weights *= self._rest_masks
        product = np.matmul(weights, self._rest.T, out=out)
        if self._gram is not None:
            product += vectors @ self._gram
        return product

    def tridiagonal(self, n_products: int) -> "TridiagonalGram | None":
        """The same products in a cheaper form, if there is one and `n_products` vectors will repay it."""
        if self._gram is None or self._rest.shape[1] or n_products < _REDUCTION_COST * self.n_train or self.n_train < 3:
            return None
        return TridiagonalGram(self._gram)

    def covariances(self, vectors: Array) -> Array:
        """Zᵀv for each labelling's vector over the training rows; zero outside its mask."""
        products = vectors @ self.Z[: self.n_train]
        return products if self.masks is None else products * self.masks


class TridiagonalGram:
    """The Gram matrix with its training rows rotated by Householder's reduction, so that a product takes O(n).

    PLS needs only inner products over the training rows, which the rotation leaves as they are.

    Attributes:
        rotation: `vectors @ rotation` are the vectors in the new coordinates. Test rows are not rotated.
    """

    def __init__(self, gram: Array) -> None:
        n_train = len(gram)
        reflectors, self._diagonal, self._off_diagonal, scales, _ = lapack.dsytrd(gram[:, :n_train], True, 32 * n_train)
        self.rotation = lapack.dorghr(reflectors, scales, lwork=32 * n_train)[0]
        self._test = self.rotation.T @ gram[:, n_train:]

    def times(self, vectors: Array, out: Array | None = None) -> Array:
        """As `ScaledGram.times`."""
        n_train, n_test = self._test.shape
        out = np.empty((len(vectors), n_train + n_test)) if out is None else out
        _tridiagonal_product(self._diagonal, self._off_diagonal, np.ascontiguousarray(vectors), out)
        np.matmul(vectors, self._test, out=out[:, n_train:])
        return out


@without_allocation
def _tridiagonal_product(diagonal: Array, off_diagonal: Array, vectors: Array, out: Array) -> None:
    last = len(diagonal) - 1
    for b in range(len(vectors)):
        v = vectors[b]
        out[b, 0] = diagonal[0] * v[0] + off_diagonal[0] * v[1]
        for i in range(last - 1):
            out[b, i + 1] = off_diagonal[i] * v[i] + diagonal[i + 1] * v[i + 1] + off_diagonal[i + 1] * v[i + 2]
        out[b, last] = off_diagonal[last - 1] * v[last - 1] + diagonal[last] * v[last]


class FoldGrams:
    """The same products for every fold of a few labellings, without a scaled copy of X for each.

    Attributes:
        training: The folds of each labelling in turn × rows, 0 or 1.
        precise: False where a fold must be scaled from its own rows: by its range, or because a feature
            varies almost only in the rows that it holds out.
    """

    def __init__(self, X: Array, training: Array, scaling: str, n_labellings: int, masks: Array | None) -> None:
        centre, n = X.mean(axis=0), training.sum(axis=1, keepdims=True)
        self._centred = X - centre
        squares = np.square(self._centred)
        means, overall = training @ self._centred / n, np.ones(len(X)) @ squares
        own = training @ squares - n * means**2
        varies = overall > len(X) * (ROUNDING * centre) ** 2
        self.precise = scaling != "range" and bool((own > _TOO_FEW_DIGITS * overall)[:, varies].all())
        sd = np.sqrt(np.where(varies & (own > 0), own, 1.0) / np.maximum(n - 1, 1))
        weights = varies / divisor_of(scaling, centre + means, sd) ** 2
        each_labelling = n_labellings, 1
        self.training, self._means = np.tile(training, each_labelling), np.tile(means, each_labelling)
        self._weights = np.tile(weights, each_labelling)
        if masks is not None:
            self._weights *= masks.repeat(len(training), axis=0)

    def times(self, vectors: Array, out: Array | None = None) -> Array:
        """Folds × rows, in and out. Each vector sums to zero over its training rows; the rest are ignored."""
        weights = (vectors * self.training) @ self._centred * self._weights
        return np.subtract(weights @ self._centred.T, (weights * self._means).sum(axis=1, keepdims=True), out=out)
