"""Single-response PLS for many responses at once, through products with the Gram matrix.

A PLS score is the Gram matrix times the residual of y, made orthogonal to the earlier scores. So a batch of
shuffled responses costs one matrix product per component, and one fit predicts for every component count.
OPLS with k orthogonal components predicts as PLS with k + 1 components does.
"""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled
from metabostat.kernels.scaling import centre_and_divisor

EXHAUSTED = 1e-11
"""A score this small beside the first is rounding: the rank has run out, and the component adds nothing."""


class ScaledGram:
    """Products with ZZᵀ, where Z is X centred and scaled on its first `n_train` rows.

    `masks` (responses × features) gives each response its own features. Those that all responses share go
    into one Gram matrix, if `n_products` vectors will repay it; the rest are multiplied through X.
    """

    def __init__(self, X: Array, n_train: int, scaling: str, masks: Array | None, n_products: int) -> None:
        self.n_train = n_train
        centre, divisor, constant = centre_and_divisor(X[:n_train], scaling)
        self.Z = X - centre
        self.Z *= ~constant / divisor
        self.masks = masks
        self.varies = ~constant if masks is None else masks & ~constant
        shared = np.ones(X.shape[1], dtype=bool) if masks is None else masks.all(axis=0)
        self._gram, self._rest, self._rest_masks = None, self.Z, masks
        if len(X) < min(4 * n_products, 2 * shared.sum()):
            common = self.Z if shared.all() else self.Z[:, shared]
            self._gram, self._rest = (common @ common.T)[:n_train], self.Z[:, ~shared]
            self._rest_masks = None if masks is None else masks[:, ~shared]

    def times(self, vectors: Array) -> Array:
        """Responses × training rows in, responses × all rows out."""
        if self._gram is not None and not self._rest.shape[1]:
            return vectors @ self._gram
        weights = vectors @ self._rest[: self.n_train]
        if self._rest_masks is not None:
            weights *= self._rest_masks
        product = weights @ self._rest.T
        return product if self._gram is None else product + vectors @ self._gram

    def covariances(self, vectors: Array) -> Array:
        """Zᵀv for each response's vector over the training rows; zero outside its mask."""
        products = vectors @ self.Z[: self.n_train]
        return products if self.masks is None else products * self.masks


def pls1_fits(gram: ScaledGram, Y: Array, n_components: int) -> Array:
    """Predictions as components × responses × all rows. `Y` is responses × training rows."""
    mean = Y.mean(axis=1, keepdims=True)
    residual = np.subtract(Y, mean, order="C")
    scores, fits = np.empty((2, n_components, len(Y), len(gram.Z)))
    floor = np.zeros(len(Y))
    for a in range(n_components):
        _add_component(gram.times(residual), a, scores, fits, residual, mean[:, 0], floor)
    return fits


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _add_component(
    products: Array, a: int, scores: Array, fits: Array, residual: Array, mean: Array, floor: Array
) -> None:
    n_train, n = residual.shape[1], products.shape[1]
    for b in range(len(products)):
        score = products[b]
        for earlier in range(a):
            overlap = 0.0
            for i in range(n_train):
                overlap += score[i] * scores[earlier, b, i]
            for i in range(n):
                score[i] -= overlap * scores[earlier, b, i]
        squares = cross = 0.0
        for i in range(n_train):
            squares += score[i] * score[i]
            cross += score[i] * residual[b, i]
        if a == 0:
            floor[b] = EXHAUSTED**2 * squares
        inverse = 1 / np.sqrt(squares) if squares > floor[b] else 0.0
        slope = cross * inverse
        for i in range(n):
            scores[a, b, i] = score[i] * inverse
            fits[a, b, i] = (fits[a - 1, b, i] if a else mean[b]) + slope * scores[a, b, i]
        for i in range(n_train):
            residual[b, i] -= slope * scores[a, b, i]


def loading_vip(gram: ScaledGram, fitted: Array) -> Array:
    """OPLS's predictive VIP, from the fitted y of the training rows, which is the predictive score."""
    return _as_vip(gram, np.abs(gram.covariances(fitted - fitted.mean(axis=1, keepdims=True))))


def weight_vip(gram: ScaledGram, Y: Array, fits: Array) -> Array:
    """Wold's VIP, from the fitted y of the training rows at each component count."""
    residuals = np.concatenate([(Y - Y.mean(axis=1, keepdims=True))[None], Y - fits])
    gains = np.maximum(-np.diff((residuals**2).sum(axis=2), axis=0), 0)
    squares = sum(gains[a, :, None] * _unit_rows(gram.covariances(residuals[a])) ** 2 for a in range(len(fits)))
    return _as_vip(gram, np.sqrt(squares))


def _as_vip(gram: ScaledGram, importance: Array) -> Array:
    """Rescale to a mean square of 1 over the features that vary."""
    return _unit_rows(importance) * np.sqrt(gram.varies.sum(axis=-1, keepdims=True))


def _unit_rows(matrix: Array) -> Array:
    length = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(length > 0, length, 1.0)
