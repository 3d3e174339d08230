"""PLS (Wold et al. 2001), OPLS (Trygg and Wold 2002) and sparse PLS (Lê Cao et al. 2008) components by NIPALS.

Every routine takes scaled data with NaN for gaps, which it skips, and stops early when the rank runs out.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from metabostat.core.arrays import Array

EXHAUSTED = 1e-12
"""A direction whose size is below this share of the data's is rounding noise."""
MAX_PASSES = 5000


def ratio(numerator: Array, denominator: Array | float) -> Array:
    """A quotient that is zero where the denominator is, which is where nothing was observed."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def unit(vector: Array) -> Array:
    """The vector at length 1, or zeros."""
    return ratio(vector, np.sqrt(vector @ vector))


class Residual:
    """What is left of a matrix as components are removed. Gaps hold zero and count in no sum."""

    def __init__(self, matrix: Array) -> None:
        gaps = np.isnan(matrix)
        self.observed = (~gaps).astype(float) if gaps.any() else None
        self.values = matrix.copy() if self.observed is None else np.where(gaps, 0.0, matrix)

    def regress_columns(self, scores: Array) -> Array:
        """The slope of each column on `scores`."""
        return ratio(scores @ self.values, self._per_column(scores))

    def regress_rows(self, weights: Array) -> Array:
        """The slope of each row on `weights`."""
        return ratio(self.values @ weights, weights @ weights if self.observed is None else self.observed @ weights**2)

    def remove(self, scores: Array, loadings: Array) -> None:
        """Deflate: subtract the outer product of scores and loadings."""
        if self.observed is not None:
            self.values -= np.outer(scores, loadings) * self.observed
        elif self.values.size:
            self.values = blas.dger(-1.0, loadings, scores, a=self.values.T, overwrite_a=True).T

    def explained(self, scores: Array, loadings: Array) -> Array:
        """Each column's sum of squares of that outer product, over the observed cells."""
        return self._per_column(scores) * loadings**2

    def sum_of_squares(self) -> float:
        """The sum of squares of the observed cells."""
        return float(np.einsum("ij,ij->", self.values, self.values))

    def _per_column(self, scores: Array) -> Array:
        return scores @ scores if self.observed is None else scores**2 @ self.observed


class Component(NamedTuple):
    """One latent variable: w, t, p, c and u in the usual notation, and the passes it took."""

    weight: Array
    score: Array
    loading: Array
    y_loading: Array
    y_score: Array
    passes: int = 1


def soft_threshold(weights: Array, keep: Array | int) -> Array:
    """Shrink each row until its `keep` largest entries are left. Entries that tie are kept together."""
    size = np.abs(weights)
    position = np.broadcast_to(np.maximum(size.shape[-1] - keep, 0), size.shape[:-1])[..., None]
    last = np.take_along_axis(np.sort(size), position, axis=-1)
    cut = np.where(size < last * (1 - 1e-9), size, 0.0).max(axis=-1, keepdims=True)
    return np.sign(weights) * np.maximum(size - cut, 0.0)


def pls_component(X: Residual, Y: Residual, *, keep: int | None = None, as_ropls: bool = False) -> Component:
    """The first PLS component of two residuals, with `keep` non-zero weights if given.

    Several responses need iteration. It starts from the solution for complete data, so that it ends at once
    if there are no gaps; `as_ropls` starts from the first response and stops by ropls' rule.
    """
    u = Y.values[:, 0].copy()
    several = Y.values.shape[1] > 1
    if several and not as_ropls:
        u = Y.regress_rows(_y_direction(Y.values.T @ X.values, keep))
    t = np.zeros(len(u))
    for passes in range(1, MAX_PASSES + 1):
        w = X.regress_columns(u)
        w = unit(w if keep is None else soft_threshold(w, keep))
        previous, t = t, X.regress_rows(w)
        c = Y.regress_columns(t)
        if not several or passes == MAX_PASSES:
            break
        if np.linalg.norm(ratio(previous - t, t if as_ropls else np.linalg.norm(t))) < (1e-6 if as_ropls else 1e-10):
            break
        u = Y.regress_rows(c)
    return Component(w, t, X.regress_columns(t), c, u, passes)


def _y_direction(cross: Array, keep: int | None) -> Array:
    """The mix of responses that X predicts best, from Y'X alone, with its first non-zero entry positive."""
    direction = np.linalg.eigh(cross @ cross.T)[1][:, -1]
    if keep is not None:
        for _ in range(MAX_PASSES):
            previous, direction = direction, unit(cross @ soft_threshold(direction @ cross, keep))
            if np.linalg.norm(direction - previous) < 1e-11:
                break
    return direction * np.sign(direction[np.argmax(np.abs(direction) > 1e-8)])


def pls_components(X: Array, Y: Array, *, keep: int | None = None, as_ropls: bool = False) -> Iterator[Component]:
    """Successive PLS components, for as long as X and Y covary."""
    x_left, y_left = Residual(X), Residual(Y)
    floor = EXHAUSTED * np.sqrt(x_left.sum_of_squares() * y_left.sum_of_squares())
    for _ in range(min(X.shape)):
        if np.linalg.norm(y_left.values.T @ x_left.values) <= floor:
            return
        component = pls_component(x_left, y_left, keep=keep, as_ropls=as_ropls)
        yield component
        x_left.remove(component.score, component.loading)
        y_left.remove(component.score, component.y_loading)


def opls_stages(X: Array, Y: Array) -> Iterator[list[Component]]:
    """The OPLS models with 0, 1, ... orthogonal components: those first, and the predictive one last."""
    x_left, y = Residual(X), Residual(Y)
    floor = EXHAUSTED * np.sqrt(x_left.sum_of_squares())
    if np.linalg.norm(y.values.T @ x_left.values) <= floor * np.sqrt(y.sum_of_squares()):
        y.values[:] = 0.0
    orthogonal: list[Component] = []
    for _ in range(min(X.shape)):
        predictive = pls_component(x_left, y)
        yield [*orthogonal, predictive._replace(y_score=y.regress_rows(predictive.y_loading))]
        w = predictive.loading - (predictive.weight @ predictive.loading) * predictive.weight
        if np.linalg.norm(w) * np.linalg.norm(predictive.score) <= floor:
            return
        w = unit(w)
        t = x_left.regress_rows(w)
        orthogonal.append(Component(w, t, x_left.regress_columns(t), y.regress_columns(t), np.zeros_like(t)))
        x_left.remove(t, orthogonal[-1].loading)


def project(X: Array, components: Sequence[Component]) -> Array:
    """The scores of any rows, found as those of the training rows were."""
    left, scores = Residual(X), np.empty((len(X), len(components)))
    for index, component in enumerate(components):
        scores[:, index] = left.regress_rows(component.weight)
        left.remove(scores[:, index], component.loading)
    return scores


def stacked(components: Sequence[Component], field: str, length: int) -> Array:
    """One field of the components, as the columns of a matrix with `length` rows."""
    return np.array([getattr(component, field) for component in components]).reshape(len(components), length).T


def rotations(components: Sequence[Component], n_features: int) -> Array:
    """The matrix that takes complete scaled rows straight to their scores."""
    weights, loadings = (stacked(components, field, n_features) for field in ("weight", "loading"))
    return np.linalg.solve(np.eye(len(components)) + np.tril(weights.T @ loadings, -1), weights.T).T


def pls_path(X: Array, Y: Array, new: Array, count: int, keep: int | None = None) -> Array:
    """Predictions for `new` from 1 to `count` components: counts × rows × responses."""
    components = list(islice(pls_components(X, Y, keep=keep), count))
    steps = np.zeros((count, len(new), Y.shape[1]))
    for step, scores, component in zip(steps, project(new, components).T, components, strict=False):
        step += np.outer(scores, component.y_loading)
    return steps.cumsum(axis=0)


def opls_path(X: Array, Y: Array, new: Array, n_orthogonal: int) -> Array:
    """Predictions for `new` from 0 to `n_orthogonal` orthogonal components: counts × rows × 1."""
    left, path = Residual(new), np.empty((n_orthogonal + 1, len(new), 1))
    for *orthogonal, predictive in islice(opls_stages(X, Y), n_orthogonal + 1):
        if orthogonal:
            left.remove(left.regress_rows(orthogonal[-1].weight), orthogonal[-1].loading)
        path[len(orthogonal) :] = np.outer(left.regress_rows(predictive.weight), predictive.y_loading)
    return path


def sparse_path(X: Array, Y: Array, new: Array, count: int, sizes: Array) -> Array:
    """Predictions for `new` with 1 to `count` components of each size: counts × sizes × rows × responses."""
    if Y.shape[1] > 1 or np.isnan(X.sum() + new.sum()):
        return np.stack([pls_path(X, Y, new, count, keep) for keep in sizes], axis=1)
    return _all_sizes_at_once(X, Y[:, 0], new, count, sizes)[..., None]


def _all_sizes_at_once(X: Array, y: Array, new: Array, count: int, sizes: Array) -> Array:
    """X is never deflated: each score is made orthogonal to the earlier ones, which comes to the same.

    Scores of the training and the new rows sit side by side, so that one update serves both.
    """
    n, both = len(X), np.vstack([X, new])
    floor = EXHAUSTED * np.linalg.norm(X) * np.linalg.norm(y)
    fitted, path = np.zeros((len(sizes), len(both))), np.empty((count, len(sizes), len(new)))
    earlier: list[tuple[Array, Array]] = []
    for step in range(count):
        left = y - fitted[:, :n]
        weights = left @ X
        weights[np.linalg.norm(weights, axis=1) <= floor] = 0.0
        scores = soft_threshold(weights, sizes) @ both.T
        for other, size in earlier:
            scores -= other * ratio(_dots(scores[:, :n], other[:, :n]), size)
        earlier.append((scores, _dots(scores[:, :n], scores[:, :n])))
        fitted += scores * ratio(_dots(scores[:, :n], left), earlier[-1][1])
        path[step] = fitted[:, n:]
    return path


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)[:, None]
