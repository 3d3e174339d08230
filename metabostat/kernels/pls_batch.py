"""PLS of a complete table for many labellings at once, through products with the Gram matrix K = ZZᵀ.

A PLS score is K times the mix of the residual responses that covaries most with Z, made orthogonal to the earlier
scores. So a batch costs one matrix product per component, and one fit predicts for every component count.
OPLS with k orthogonal components predicts as PLS with k + 1 components does.
"""

from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled
from metabostat.kernels.scaling import centre_and_divisor

EXHAUSTED = 1e-11
"""A score this small beside the first is rounding: the rank has run out, and the component adds nothing."""


class ScaledGram:
    """Products with ZZᵀ, where Z is X centred and scaled on its first `n_train` rows.

    `masks` (labellings × features) gives each labelling its own features. Those that all labellings share go
    into one Gram matrix, if `n_products` vectors will repay it; the rest are multiplied through X.
    """

    def __init__(self, X: Array, n_train: int, scaling: str, masks: Array | None, n_products: int) -> None:
        self.n_train = n_train
        centre, divisor, constant = centre_and_divisor(X[:n_train], scaling)
        self.Z = X - centre
        self.Z *= ~constant / divisor
        self.masks = None if masks is None or masks.all() else masks
        self.varies = ~constant if self.masks is None else self.masks & ~constant
        shared = np.ones(X.shape[1], dtype=bool) if self.masks is None else self.masks.all(axis=0)
        self._gram, self._rest, self._rest_masks = None, self.Z, self.masks
        n, n_shared = len(X), shared.sum()
        if n * n_shared / 2 + n_products * n < 2 * n_products * n_shared:
            common = self.Z if shared.all() else self.Z[:, shared]
            self._gram, self._rest = (common @ common.T)[:n_train], self.Z[:, ~shared]
            self._rest_masks = None if self.masks is None else self.masks[:, ~shared]

    def times(self, vectors: Array) -> Array:
        """Labellings × training rows in, labellings × all rows out."""
        if self._gram is not None and not self._rest.shape[1]:
            return vectors @ self._gram
        weights = vectors @ self._rest[: self.n_train]
        if self._rest_masks is not None:
            weights *= self._rest_masks
        product = weights @ self._rest.T
        return product if self._gram is None else product + vectors @ self._gram

    def covariances(self, vectors: Array) -> Array:
        """Zᵀv for each labelling's vector over the training rows; zero outside its mask."""
        products = vectors @ self.Z[: self.n_train]
        return products if self.masks is None else products * self.masks


@dataclass(frozen=True)
class Fits:
    """A model of each labelling.

    Attributes:
        Y: The centred responses: labellings × responses × training rows.
        scores: Components × labellings × all rows, of length 1 over the training rows, or zero beyond the rank.
        slopes: Components × labellings × responses.
        orthogonal: Whether the VIP is that of OPLS.
    """

    gram: ScaledGram
    Y: Array
    scores: Array
    slopes: Array
    orthogonal: bool

    def predictions(self) -> Array:
        """Of the centred responses: counts × labellings × responses × test rows."""
        steps = self.slopes[..., None] * self.scores[:, :, None, self.gram.n_train :]
        for count in range(1, len(steps)):
            steps[count] += steps[count - 1]
        return steps

    def vip(self, counts: Array) -> Array:
        """Each labelling's VIP at its own count: Wold's, or for OPLS that of the predictive loading."""
        scores = self.scores[:, :, : self.gram.n_train]
        slopes = self.slopes * (np.arange(len(scores))[:, None] < counts)[:, :, None]
        if self.orthogonal:  # the fitted response is the predictive score
            return as_vip(self.gram.covariances((slopes * scores).sum(axis=0)) ** 2, self.gram.varies)
        residual, squares = self.Y.copy(), np.zeros((len(counts), self.gram.Z.shape[1]))
        for score, slope in zip(scores, slopes, strict=True):
            weights = self.gram.covariances(np.einsum("br,bri->bi", slope, residual))
            squares += (slope**2).sum(axis=1, keepdims=True) * shares(weights**2)
            residual -= slope[:, :, None] * score[:, None]
        return as_vip(squares, self.gram.varies)


def fit(X: Array, Y: Array, masks: Array | None, scaling: str, count: int, *, orthogonal: bool) -> Fits:
    """Fit `count` components. X holds the training rows first, and Y is as in `Fits`."""
    n_labellings, n_responses, n_train = Y.shape
    gram = ScaledGram(X, n_train, scaling, masks, n_labellings * (n_responses + count - 1))
    scores, slopes = np.empty((count, n_labellings, len(X))), np.empty((count, n_labellings, n_responses))
    residual, floor = np.array(Y, order="C"), np.zeros(n_labellings)
    if n_responses > 1:
        products = np.stack([gram.times(residual[:, response].copy()) for response in range(n_responses)], axis=1)
    for a in range(count):
        if n_responses == 1:
            scores[a] = gram.times(residual[:, 0])
        else:
            if a:  # K times the residual is updated by one product, whatever the number of responses
                products -= slopes[a - 1, :, :, None] * gram.times(scores[a - 1, :, :n_train])[:, None]
            _best_mix(residual, products, scores[a])
        _add_component(a, scores, slopes, residual, floor)
    return Fits(gram, Y, scores, slopes, orthogonal)


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _best_mix(residual: Array, products: Array, scores: Array) -> None:
    """KYc, where c is the first eigenvector of YᵀKY. Squaring that matrix again and again leaves only ccᵀ."""
    size = residual.shape[1]
    power, square = np.empty((size, size)), np.empty((size, size))
    for b in range(len(residual)):
        trace = 0.0
        for j in range(size):
            for k in range(j + 1):
                total = 0.0
                for i in range(residual.shape[2]):
                    total += residual[b, j, i] * products[b, k, i]
                square[j, k] = total
            trace += square[j, j]
        settled = 0
        for _ in range(60):
            scale = 1 / trace if trace > 0 else 0.0
            for j in range(size):
                for k in range(j + 1):
                    power[j, k] = power[k, j] = square[j, k] * scale
            if settled == 2:
                break
            trace = 0.0
            for j in range(size):
                for k in range(j + 1):
                    total = 0.0
                    for m in range(size):
                        total += power[j, m] * power[k, m]
                    square[j, k] = total
                trace += square[j, j]
            settled += abs(trace - 1) < 1e-4 or trace == 0
        top = 0
        for j in range(size):
            top = j if power[j, j] > power[top, top] else top
        for i in range(scores.shape[1]):
            scores[b, i] = 0.0
        for j in range(size):
            for i in range(scores.shape[1]):
                scores[b, i] += power[top, j] * products[b, j, i]


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _add_component(a: int, scores: Array, slopes: Array, residual: Array, floor: Array) -> None:
    """Make `scores[a]` orthogonal to the earlier ones and of length 1, and take it out of the responses."""
    n_train, n = residual.shape[2], scores.shape[2]
    for b in range(len(residual)):
        score = scores[a, b]
        for earlier in range(a):
            overlap = 0.0
            for i in range(n_train):
                overlap += score[i] * scores[earlier, b, i]
            for i in range(n):
                score[i] -= overlap * scores[earlier, b, i]
        squares = 0.0
        for i in range(n_train):
            squares += score[i] * score[i]
        if a == 0:
            floor[b] = EXHAUSTED**2 * squares
        inverse = 1 / np.sqrt(squares) if squares > floor[b] else 0.0
        for i in range(n):
            score[i] *= inverse
        for response in range(residual.shape[1]):
            slope = 0.0
            for i in range(n_train):
                slope += score[i] * residual[b, response, i]
            for i in range(n_train):
                residual[b, response, i] -= slope * score[i]
            slopes[a, b, response] = slope


def shares(squares: Array) -> Array:
    """Each row over its sum, or zeros."""
    total = squares.sum(axis=-1, keepdims=True)
    return squares / np.where(total > 0, total, 1.0)


def as_vip(squares: Array, varies: Array) -> Array:
    """The roots, rescaled to a mean square of 1 over the features that vary."""
    return np.sqrt(shares(squares) * varies.sum(axis=-1, keepdims=True))
