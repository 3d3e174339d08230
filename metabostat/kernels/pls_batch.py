"""Kernel PLS (Rännar et al. 1994) of a complete table, for many labellings at once, with the Gram matrix K = ZZᵀ.

A PLS score is K times the mix of the residual responses that covaries most with Z, made orthogonal to the earlier
scores. So a batch costs one matrix product per component, and one fit predicts for every component count.
OPLS with k orthogonal components predicts as PLS with k + 1 components does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import without_allocation
from metabostat.kernels.scaling import scaled

EXHAUSTED = 1e-11
"""A score this small beside the first is rounding: the rank has run out, and the component adds nothing."""
_REDUCTION_COST = 6
"""Making an n × n matrix tridiagonal takes as long as about this many times n products with it."""
_BLOCK = 128
"""So many labellings' scores stay in the processor's cache."""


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


@dataclass(frozen=True)
class KernelFits:
    """A model of each labelling, with `count` components.

    Attributes:
        Y: Labellings × responses × training rows, as `mean` is their mean over the rows.
        orthogonal: Whether the VIP is that of OPLS.
    """

    gram: ScaledGram
    Y: Array
    mean: Array
    count: int
    orthogonal: bool

    @cached_property
    def _scores_and_slopes(self) -> tuple[Array, Array]:
        return _components(self.gram, np.subtract(self.Y, self.mean, order="C"), len(self.gram.Z), self.count)

    def predictions(self) -> Array:
        """Of the centred responses: counts × labellings × responses × test rows."""
        (n_labellings, n_responses, n_train), n_rows = self.Y.shape, len(self.gram.Z)
        if n_labellings <= _BLOCK or self.gram.masks is not None or n_rows == n_train:
            return _predictions(*self._scores_and_slopes, n_train)
        tridiagonal = self.gram.tridiagonal(n_labellings * (self.count - 1))
        predicted = np.empty((self.count, n_labellings, n_responses, n_rows - n_train))
        for start in range(0, n_labellings, _BLOCK):
            block = slice(start, start + _BLOCK)
            centred = np.subtract(self.Y[block], self.mean[block], order="C")
            if tridiagonal:
                centred = (centred.reshape(-1, n_train) @ tridiagonal.rotation).reshape(centred.shape)
            predicted[:, block] = _predictions(
                *_components(tridiagonal or self.gram, centred, n_rows, self.count), n_train
            )
        return predicted

    def vip(self, counts: Array) -> Array:
        """Variable importance in projection, at each labelling's count: Wold's, or OPLS's of the predictive loading."""
        scores, slopes = self._scores_and_slopes
        scores = scores[:, :, : self.gram.n_train]
        slopes = slopes * (np.arange(len(scores))[:, None] < counts)[:, :, None]
        if self.orthogonal:  # the fitted response is the predictive score
            return as_vip(self.gram.covariances((slopes * scores).sum(axis=0)) ** 2, self.gram.varies)
        residual, squares = self.Y - self.mean, np.zeros((len(counts), self.gram.Z.shape[1]))
        for score, slope in zip(scores, slopes, strict=True):
            weights = self.gram.covariances(np.einsum("br,bri->bi", slope, residual))
            squares += (slope**2).sum(axis=1, keepdims=True) * shares(weights**2)
            residual -= slope[:, :, None] * score[:, None]
        return as_vip(squares, self.gram.varies)


def fit(
    X: Array, Y: Array, mean: Array, masks: Array | None, scaling: str, count: int, *, orthogonal: bool
) -> KernelFits:
    """Fit `count` components to Y less its mean. X holds the training rows first."""
    n_labellings, n_responses, n_train = Y.shape
    gram = ScaledGram(X, n_train, scaling, masks, n_labellings * (n_responses + count - 1))
    return KernelFits(gram, Y, mean, count, orthogonal)


def _predictions(scores: Array, slopes: Array, first_row: int) -> Array:
    steps = slopes[..., None] * scores[:, :, None, first_row:]
    for count in range(1, len(steps)):
        steps[count] += steps[count - 1]
    return steps


def _components(gram: ScaledGram | TridiagonalGram, Y: Array, n_rows: int, count: int) -> tuple[Array, Array]:
    """Scores and slopes. Y is left as its residual.

    Scores are components × labellings × all rows, of length 1 over the training rows, or zero beyond the rank.
    Slopes are components × labellings × responses.
    """
    n_labellings, n_responses, n_train = Y.shape
    scores, slopes = np.empty((count, n_labellings, n_rows)), np.empty((count, n_labellings, n_responses))
    residual, floor = Y, np.zeros(n_labellings)
    if n_responses > 1:
        products = np.stack([gram.times(residual[:, response].copy()) for response in range(n_responses)], axis=1)
    for a in range(count):
        if n_responses == 1:
            gram.times(residual[:, 0], scores[a])
        else:
            if a:  # K times the residual is updated by one product, whatever the number of responses
                products -= slopes[a - 1, :, :, None] * gram.times(scores[a - 1, :, :n_train])[:, None]
            _dominant_score(residual, products, scores[a], *np.empty((2, n_responses, n_responses)))
        _add_component(a, scores, slopes, residual, floor)
    return scores, slopes


@without_allocation
def _dominant_score(residual: Array, products: Array, scores: Array, power: Array, square: Array) -> None:
    """KYc, where c is the first eigenvector of YᵀKY. Squaring that matrix again and again leaves only ccᵀ."""
    size = residual.shape[1]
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


@without_allocation
def _add_component(a: int, scores: Array, slopes: Array, residual: Array, floor: Array) -> None:
    """Orthonormalise `scores[a]` against the earlier scores (Gram–Schmidt), and deflate the responses by it."""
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
