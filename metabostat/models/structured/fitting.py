"""One fit of a coded design on plain arrays, shared by `StructuredPLS` and the double cross-validation."""

from typing import NamedTuple

import numpy as np

from metabostat.core.arrays import Array, indicators
from metabostat.design.splits import assign_group_folds
from metabostat.kernels.pls2 import tune_and_fit
from metabostat.models.structured import joint_decoder
from metabostat.models.structured.coding import Coding, ResponseMatrix

LEAVE_ONE_OUT_UP_TO = 150
INNER_FOLDS = 7


class Gram(NamedTuple):
    """XX', held as itself or, if `tall`, as X. X should be roughly centred, for precision."""

    data: Array
    tall: bool
    diagonal: Array

    @classmethod
    def of(cls, X: Array, tall: bool | None = None) -> "Gram":
        """The form asked for, or whichever makes products cheaper."""
        tall = is_tall(*X.shape) if tall is None else tall
        return cls(np.ascontiguousarray(X) if tall else X @ X.T, tall, np.einsum("ij,ij->i", X, X))

    def times(self, columns: Array) -> Array:
        return self.data @ (self.data.T @ columns if self.tall else columns)


def is_tall(n_rows: int, n_columns: int) -> bool:
    """Whether X(X't) takes less work than (XX')t."""
    return n_rows > max(2 * n_columns, 200)


class PLS2Fit(NamedTuple):
    """A fitted response.

    Attributes:
        scores: All rows × components; orthonormal on the training rows.
        y_loadings: Components × the response's reduced columns, as is `y_weights`.
        slopes: `scores @ slopes + offsets` is each class's score.
        errors: The wrong blocks in the inner cross-validation, per number of components.
    """

    scores: Array
    y_loadings: Array
    y_weights: Array
    slopes: Array
    offsets: Array
    errors: Array

    def dual(self, Y: Array, train: Array) -> Array:
        """The deflated Y scores U, zero off the training rows. X'U has the directions of the weights."""
        earlier = self.scores @ np.triu(self.y_loadings @ self.y_weights.T, 1)
        return ((Y - Y[train].mean(axis=0)) @ self.y_weights.T - earlier) * train[:, None]


def inner_folds(units: Array, cell_of: Array, train: Array, rng: np.random.Generator) -> Array:
    """Each training row's inner fold, and -1 for the other rows. Units must be numbered 0, 1, ..."""
    folds = np.full(len(units), -1)
    own = units[train]
    if len(own) > LEAVE_ONE_OUT_UP_TO:
        folds[train] = assign_group_folds(own, cell_of[train], INNER_FOLDS, rng)
    else:
        folds[train] = np.cumsum(np.bincount(own) > 0)[own] - 1
    return folds


class CodedPLS:
    """Fits the responses of one coding to any labelling and training set."""

    def __init__(self, coding: Coding, max_components: int, n_components: int | None = None) -> None:
        self.coding, self.joint = coding, coding.name == "joint"
        self.tuned = n_components is None and not self.joint
        # The joint decoder needs a direction per contrast between cells, and shrinks instead of choosing a count.
        self.count = int(n_components or max_components + self.joint * (len(coding.factorial.cells) - 1))
        self.model_names = coding.factorial.names if coding.name == "separate" else [coding.name]
        if self.joint:
            self._covariances = joint_decoder.effect_covariances(coding.factorial)

    def fit(self, gram: Gram, response: ResponseMatrix, cell_of: Array, folds: Array) -> PLS2Fit:
        """Fit the components and their decoder on the rows whose fold is not -1."""
        fit = self.components(gram, response, cell_of, folds)
        if self.joint and len(fit.slopes):
            return self._with_discriminant(fit, gram, response.reduced[cell_of], cell_of, folds >= 0)
        return fit

    def components(self, gram: Gram, response: ResponseMatrix, cell_of: Array, folds: Array) -> PLS2Fit:
        """The PLS fit alone; if it is tuned, with the fewest components that make the fewest inner errors."""
        count, errors, T, Q, C, mean = (each[0] for each in self._paths(gram, response, cell_of[None], folds[None]))
        slopes, offsets = Q[:count] @ response.decoder[:-1], mean @ response.decoder[:-1] + response.decoder[-1]
        return PLS2Fit(T[:count].T, Q[:count], C[:count], slopes, offsets, errors)

    def _paths(self, gram: Gram, response: ResponseMatrix, cells: Array, folds: Array) -> tuple[Array, ...]:
        """The number of components of each problem, and then the results of `tune_and_fit`."""
        folds = folds if self.tuned else np.minimum(folds, 0)
        most = min(self.count, folds.shape[1] - 1, max(gram.data.shape[1], 1))
        Y, decoding = response.reduced[cells], (response.decoder, response.ends, response.truth[cells])
        errors, T, Q, C, mean = tune_and_fit(gram.data, gram.tall, gram.diagonal.sum(), Y, folds, most, decoding)
        ranks = Q.any(axis=2).sum(axis=1)
        return np.minimum(errors.argmin(axis=1) + 1, ranks) if self.tuned else ranks, errors, T, Q, C, mean

    def predict(self, gram: Gram, cells: Array, folds: Array) -> tuple[Array, Array]:
        """Fit several problems that share a Gram matrix. Each has a row of `cells` (its labelling) and of `folds`.

        Returns:
            Problems × rows × factors: the level numbers predicted for the test rows, and -1 for the others. Then
            problems × responses: the numbers of components.
        """
        is_test, responses = folds < 0, self.coding.responses
        levels = np.full((*folds.shape, len(self.coding.factorial.factors)), -1)
        scores, counts = zip(*(self._class_scores(gram, each, cells, folds) for each in responses), strict=True)
        decoded = [self.coding.decode(each, own[is_test]) for each, own in zip(responses, scores, strict=True)]
        levels[is_test] = np.hstack(decoded)
        return levels, np.column_stack(counts)

    def _class_scores(self, gram: Gram, response: ResponseMatrix, cells: Array, folds: Array) -> tuple[Array, Array]:
        """Problems × rows × classes, and each problem's number of components."""
        if self.joint:
            fits = [self.fit(gram, response, *problem) for problem in zip(cells, folds, strict=True)]
            scores = [fit.scores @ fit.slopes + fit.offsets for fit in fits]
            return np.array(scores), np.array([len(fit.slopes) for fit in fits])
        counts, _, T, Q, _, mean = self._paths(gram, response, cells, folds)
        is_used = np.arange(Q.shape[1]) < counts[:, None]
        predicted = T.mT @ (Q * is_used[:, :, None]) + mean[:, None]
        return predicted @ response.decoder[:-1] + response.decoder[-1], counts

    def _with_discriminant(self, fit: PLS2Fit, gram: Gram, Y: Array, cell_of: Array, train: Array) -> PLS2Fit:
        counts = np.bincount(cell_of[train], minlength=len(self.coding.factorial.cells))
        seen = np.flatnonzero(counts)
        averages = (indicators(cell_of) * train[:, None])[:, seen] / counts[seen]
        between = averages.T @ gram.times(averages)
        within = max(gram.diagonal[train].sum() - counts[seen] @ between.diagonal(), 0.0)
        blup = joint_decoder.blup_matrix(self._covariances, counts, between, within)
        # On orthonormal weights, distances between rows are those of X, which gives the ridge its meaning.
        dual = fit.dual(Y, train)
        along = gram.times(dual)
        rotation = fit.scores[train].T @ along[train] / np.sqrt(np.einsum("ij,ij->j", dual, along))
        positions = fit.scores @ rotation
        df = counts.sum() - blup[seen].trace()
        cell_means = blup @ averages.T @ positions
        slopes, offsets = joint_decoder.discriminant(positions[train], cell_of[train], cell_means, df)
        return fit._replace(slopes=rotation @ slopes, offsets=offsets)


def x_weights(fit: PLS2Fit, X: Array, Y: Array) -> Array:
    """The unit-length weights, features × components, of a fit to all rows of X."""
    weights = X.T @ fit.dual(Y, np.ones(len(X), dtype=bool))
    return weights / np.linalg.norm(weights, axis=0)


def column_vip(weights: Array, scores: Array, Y: Array, n_varying: int) -> Array:
    """Variable importance in projection (VIP; Wold et al. 1993) for each column of Y: features × columns."""
    explained = (scores.T @ (Y - Y.mean(axis=0))) ** 2
    total = explained.sum(axis=0)
    return np.sqrt(n_varying * weights**2 @ (explained / np.where(total > 0, total, 1.0)))
