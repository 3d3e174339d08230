"""Products with the Gram matrix of a table that is centred and scaled on some of its rows."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.scaling import ROUNDING, divisor_of, scaled

_TOO_FEW_DIGITS = 1e-6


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

    def covariances(self, vectors: Array) -> Array:
        """Zᵀv for each labelling's vector over the training rows; zero outside its mask."""
        products = vectors @ self.Z[: self.n_train]
        return products if self.masks is None else products * self.masks


class FoldGrams:
    """The same products for every fold of one labelling, without a scaled copy of X for each.

    Attributes:
        training: Folds × rows, 0 or 1.
        precise: False where a fold must be scaled from its own rows: by its range, or because a feature
            varies almost only in the rows that it holds out.
    """

    def __init__(self, X: Array, training: Array, scaling: str) -> None:
        self.training, centre, n = training, X.mean(axis=0), training.sum(axis=1, keepdims=True)
        self._centred = X - centre
        squares = np.square(self._centred)
        self._means, overall = training @ self._centred / n, np.ones(len(X)) @ squares
        own = training @ squares - n * self._means**2
        varies = overall > len(X) * (ROUNDING * centre) ** 2
        self.precise = scaling != "range" and bool((own > _TOO_FEW_DIGITS * overall)[:, varies].all())
        sd = np.sqrt(np.where(varies & (own > 0), own, 1.0) / np.maximum(n - 1, 1))
        self._weights = varies / divisor_of(scaling, centre + self._means, sd) ** 2

    def times(self, vectors: Array, out: Array | None = None) -> Array:
        """Folds × rows, in and out. Each vector sums to zero over its training rows; the rest are ignored."""
        weights = (vectors * self.training) @ self._centred * self._weights
        return np.subtract(weights @ self._centred.T, (weights * self._means).sum(axis=1, keepdims=True), out=out)
