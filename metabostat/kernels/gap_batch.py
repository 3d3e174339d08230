"""Single-response PLS and OPLS of a table with gaps, for many labellings at once. It gives what `nipals` gives.

No labelling has its own copy of the table. What is left after some components is the table, less their product,
plus that product at the gaps. So a regression costs one matrix product for the batch, and a pass over the gaps.
Labellings are on the last axis of the scores, weights and loadings, where that pass is vectorised.
"""

from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, compiled
from metabostat.kernels.nipals import EXHAUSTED, ratio
from metabostat.kernels.pls_batch import as_vip
from metabostat.kernels.scaling import Scaling


class _Residuals:
    """`nipals.Residual` for each labelling. Test rows have their scores removed too, but count in no column's sum."""

    def __init__(self, X: Array, n_train: int, scaling: str, masks: Array, count: int) -> None:
        scale = Scaling.of(X[:n_train], scaling)
        self.Z = scale.apply(X)
        gaps = np.flatnonzero(np.isnan(self.Z))
        self.Z.flat[gaps] = 0.0
        self.rows, self.columns = (each.astype(np.uint32) for each in np.divmod(gaps, X.shape[1]))
        self.n_train, self.masks, self.varies = n_train, masks.T, masks & ~scale.constant
        self.scores, self.loadings = (np.empty((count, size, len(masks))) for size in X.shape)
        self.at_gaps, self.n_removed = np.zeros((len(gaps), len(masks))), 0

    def regress_columns(self, scores: Array) -> Array:
        slopes, removed = self.Z[: self.n_train].T @ scores[: self.n_train], slice(self.n_removed)
        in_training = self.at_gaps[: np.searchsorted(self.rows, self.n_train)]
        parts = self.scores[removed], self.loadings[removed], self.rows, self.columns, in_training
        _to_slopes(slopes, scores[: self.n_train], *parts)
        slopes *= self.masks
        return slopes

    def regress_rows(self, weights: Array) -> Array:
        slopes, removed = self.Z @ weights, slice(self.n_removed)
        _to_slopes(slopes, weights, self.loadings[removed], self.scores[removed], self.columns, self.rows, self.at_gaps)
        return slopes

    def remove(self, scores: Array, loadings: Array) -> None:
        self.scores[self.n_removed], self.loadings[self.n_removed] = scores, loadings
        self.n_removed += 1
        _add_at_gaps(scores, loadings, self.rows, self.columns, self.at_gaps)


@compiled(fastmath=SIMD, error_model="numpy")
def _to_slopes(
    products: Array, vectors: Array, along: Array, across: Array, source: Array, target: Array, at_gaps: Array
) -> None:
    """Turn the table's products with `vectors` into the slopes of what is left of it, over the observed cells.

    `along` holds the removed components on the side of the vectors, and `across` on the other. A gap joins
    position `source` of a vector to position `target` of its product.
    """
    batch = vectors.shape[1]
    total, missing = np.empty(batch), np.zeros(products.shape)
    for a in range(len(along) + 1):  # the last turn leaves the vectors' own sums of squares in `total`
        other = along[a] if a < len(along) else vectors
        for b in range(batch):
            total[b] = 0.0
        for i in range(len(vectors)):
            for b in range(batch):
                total[b] += vectors[i, b] * other[i, b]
        for j in range(len(products) if a < len(along) else 0):
            for b in range(batch):
                products[j, b] -= total[b] * across[a, j, b]
    for gap in range(len(at_gaps)):
        i, j = source[gap], target[gap]
        for b in range(batch):
            products[j, b] += vectors[i, b] * at_gaps[gap, b]
            missing[j, b] += vectors[i, b] * vectors[i, b]
    for j in range(len(products)):
        for b in range(batch):
            observed = total[b] - missing[j, b]
            products[j, b] = products[j, b] / observed if observed > EXHAUSTED * total[b] else 0.0


@compiled(fastmath=SIMD, error_model="numpy")
def _add_at_gaps(scores: Array, loadings: Array, rows: Array, columns: Array, at_gaps: Array) -> None:
    for gap in range(len(at_gaps)):
        i, j = rows[gap], columns[gap]
        for b in range(at_gaps.shape[1]):
            at_gaps[gap, b] += scores[i, b] * loadings[j, b]


@dataclass(frozen=True)
class NipalsFits:
    """A model of each labelling, with the methods of `pls_batch.KernelFits`.

    Attributes:
        predicted: Counts × test rows × labellings.
        importance: Counts × features × labellings: the squared VIP, up to a factor.
    """

    predicted: Array
    importance: Array
    varies: Array

    def predictions(self) -> Array:
        return self.predicted.transpose(0, 2, 1)[:, :, None]

    def vip(self, counts: Array) -> Array:
        return as_vip(self.importance[counts - 1, :, np.arange(len(counts))], self.varies)


def fit(
    X: Array, Y: Array, mean: Array, masks: Array | None, scaling: str, count: int, *, orthogonal: bool
) -> NipalsFits:
    """As `pls_batch.fit`, for one response."""
    y, n_train = np.array((Y - mean)[:, 0].T, order="C"), Y.shape[2]
    masks = np.ones((len(Y), X.shape[1]), dtype=bool) if masks is None else masks
    left, rank = _Residuals(X, n_train, scaling, masks, count), np.minimum(masks.sum(axis=1), n_train)
    floor = EXHAUSTED * np.sqrt(masks @ np.einsum("ij,ij->j", left.Z[:n_train], left.Z[:n_train]))
    predicted, importance = np.zeros((count, len(X) - n_train, len(Y))), np.zeros((count, *left.masks.shape))
    size_of_y = np.sqrt(_dots(y, y))
    for a in range(count):
        least = ratio(floor * size_of_y, _dots(y, y))
        weights = _unit(left.regress_columns(y), np.where(orthogonal | (a < rank), least, np.inf))
        scores = left.regress_rows(weights)
        trained, loadings = scores[:n_train], left.regress_columns(scores)
        slope = ratio(_dots(y, trained), _dots(trained, trained))
        if orthogonal:
            predicted[a], importance[a] = slope * scores[n_train:], loadings**2
        else:
            predicted[a:] += slope * scores[n_train:]
            importance[a:] += slope**2 * _dots(trained, trained) * weights**2
        if a + 1 == count:
            break
        if orthogonal:
            least = np.where(a + 1 < rank, ratio(floor, np.sqrt(_dots(trained, trained))), np.inf)
            scores = left.regress_rows(_unit(loadings - _dots(weights, loadings) * weights, least))
            loadings = left.regress_columns(scores)
        else:
            y -= slope * trained
        left.remove(scores, loadings)
    return NipalsFits(predicted, importance, left.varies)


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ib,ib->b", left, right)


def _unit(vectors: Array, least: Array) -> Array:
    """Each column at length 1, or zero if it is no longer than `least`."""
    length = np.sqrt(_dots(vectors, vectors))
    return vectors * (1 / np.where(length > least, length, np.inf))
