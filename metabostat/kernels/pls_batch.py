"""Kernel PLS (Rännar et al. 1994) of a complete table, for many labellings at once, with the Gram matrix K = ZZᵀ.

A PLS score is K times the mix of the residual responses that covaries most with Z, made orthogonal to the earlier
scores. So a batch costs one matrix product per component, and one fit predicts for every component count.
OPLS with k orthogonal components predicts as PLS with k + 1 components does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import without_allocation
from metabostat.kernels.scaled_grams import FoldGrams, ScaledGram, TridiagonalGram

EXHAUSTED = 1e-11
"""A score this small beside the first is rounding: the rank has run out, and the component adds nothing."""
_BLOCK = 128
"""So many labellings' scores stay in the processor's cache."""
_SMALL_BATCH = 50_000
"""With no more responses than this, the predictions of every fold take little memory."""
Gram = ScaledGram | TridiagonalGram | FoldGrams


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

    def _fit(self, gram: Gram, centred: Array) -> tuple[Array, Array]:
        return _components(gram, centred, np.ones((1, self.gram.n_train)), len(self.gram.Z), self.count)

    @cached_property
    def _scores_and_slopes(self) -> tuple[Array, Array]:
        return self._fit(self.gram, np.subtract(self.Y, self.mean, order="C"))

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
            predicted[:, block] = _predictions(*self._fit(tridiagonal or self.gram, centred), n_train)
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


def folds_go_together(Y: Array, count: int) -> bool:
    """Whether these labellings are too few to repay a scaled copy of X, and a Gram matrix, for each fold."""
    return len(Y) == 1 or (len(Y) * count < Y.shape[2] / 2 and Y.size < _SMALL_BATCH)


def cross_validate(grams: FoldGrams, Y: Array, count: int) -> Array:
    """Predictions for every row in every fold, counts first. Y is folds × responses × rows, and zero where held out."""
    return _predictions(*_components(grams, Y, grams.training, Y.shape[2], count))


def _predictions(scores: Array, slopes: Array, first_row: int = 0) -> Array:
    steps = slopes[..., None] * scores[:, :, None, first_row:]
    for count in range(1, len(steps)):
        steps[count] += steps[count - 1]
    return steps


def _components(gram: Gram, Y: Array, training: Array, n_rows: int, count: int) -> tuple[Array, Array]:
    """Scores and slopes. Y is left as its residual, and `training` weighs its rows by 0 or 1, for all or for each.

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
        _add_component(a, scores, slopes, residual, training, floor)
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
def _add_component(a: int, scores: Array, slopes: Array, residual: Array, training: Array, floor: Array) -> None:
    """Orthonormalise `scores[a]` against the earlier scores (Gram–Schmidt), and deflate the responses by it."""
    n_train, n = residual.shape[2], scores.shape[2]
    for b in range(len(residual)):
        score, counts = scores[a, b], training[min(b, len(training) - 1)]
        for earlier in range(a):
            overlap = 0.0
            for i in range(n_train):
                overlap += counts[i] * score[i] * scores[earlier, b, i]
            for i in range(n):
                score[i] -= overlap * scores[earlier, b, i]
        squares = 0.0
        for i in range(n_train):
            squares += counts[i] * score[i] * score[i]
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
                residual[b, response, i] -= slope * counts[i] * score[i]
            slopes[a, b, response] = slope


def shares(squares: Array) -> Array:
    """Each row over its sum, or zeros."""
    total = squares.sum(axis=-1, keepdims=True)
    return squares / np.where(total > 0, total, 1.0)


def as_vip(squares: Array, varies: Array) -> Array:
    """The roots, rescaled to a mean square of 1 over the features that vary."""
    return np.sqrt(shares(squares) * varies.sum(axis=-1, keepdims=True))
