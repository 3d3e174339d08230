"""Two-way orthogonal PLS: what two blocks share, and what each has of its own.

Trygg and Wold 2003, J Chemom 17:53; el Bouhaddani et al. 2016, BMC Bioinformatics 17(Suppl 2):S11.
"""

from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count
from metabostat.design.splits import Folds, align
from metabostat.kernels.nipals import EXHAUSTED, ratio
from metabostat.kernels.principal import leading_axes
from metabostat.kernels.scaling import Scaling
from metabostat.models.inputs import LabelledArray, held_out_masks, read_table
from metabostat.models.latent.base import LatentModel, component_names


class Counts(NamedTuple):
    """The numbers of joint components, and of each block's own."""

    n_components: int
    n_x_orthogonal: int
    n_y_orthogonal: int


@dataclass(frozen=True)
class _BlockFit:
    """One block's joint weights, and the weights and loadings of its own components: features × components."""

    weights: Array
    own_weights: Array
    own_loadings: Array

    def scores(self, rows: Array) -> Array:
        """The joint scores of any rows, once their own variation is taken out."""
        return np.asarray(rows @ self.weights - rows @ self.own_weights @ (self.own_loadings.T @ self.weights))


class _TwoBlocks:
    """Scaled training rows, in coordinates that span each block's rows, so that width costs little."""

    def __init__(self, X: Array, Y: Array) -> None:
        self.x_axes, self.y_axes = (leading_axes(block, min(block.shape)) for block in (X, Y))
        self.x, self.y = X @ self.x_axes, Y @ self.y_axes
        self._cross = self.x.T @ self.y
        self._left, sizes, right = np.linalg.svd(self._cross, full_matrices=False)
        self._right = right.T
        self.rank = int((sizes > EXHAUSTED * np.linalg.norm(X) * np.linalg.norm(Y)).sum())

    def fit(self, counts: Counts) -> tuple[_BlockFit, _BlockFit]:
        """The model in those coordinates. It has fewer components if the rank runs out."""
        n_first = min(counts.n_components + max(counts[1:]), self.rank)
        x_own = _own_components(self.x, self._left[:, :n_first], counts.n_x_orthogonal)
        y_own = _own_components(self.y, self._right[:, :n_first], counts.n_y_orthogonal)
        cross = self._cross - x_own[1] @ (x_own[0].T @ self._cross)
        cross -= cross @ y_own[0] @ y_own[1].T
        y_weights = leading_axes(cross, min(counts.n_components, self.rank))
        x_weights = cross @ y_weights
        return _BlockFit(x_weights / np.linalg.norm(x_weights, axis=0), *x_own), _BlockFit(y_weights, *y_own)

    def explained(self, counts: Counts, X: Array, Y: Array) -> Array:
        """For new rows: how much of X's sum of squares Y predicts, and how much of Y's X does."""
        x_fit, y_fit = self.fit(counts)
        t, u, x, y = x_fit.scores(self.x), y_fit.scores(self.y), X @ self.x_axes, Y @ self.y_axes
        x_predicted = y_fit.scores(y) @ _slopes(u, t) @ x_fit.weights.T
        y_predicted = x_fit.scores(x) @ _slopes(t, u) @ y_fit.weights.T
        return np.array([np.sum(new**2 - (new - fit) ** 2) for new, fit in ((x, x_predicted), (y, y_predicted))])


def _own_components(block: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """The weights and loadings of the variation that the joint scores carry outside the joint weights."""
    scores = block @ weights
    overlap = block.T @ scores - weights @ (scores.T @ scores)
    axes, sizes, _ = np.linalg.svd(overlap, full_matrices=False)
    own_weights = axes[:, sizes > EXHAUSTED * np.sum(block**2)][:, :count]
    return own_weights, _slopes(block @ own_weights, block).T


def _slopes(predictors: Array, responses: Array) -> Array:
    return np.asarray(np.linalg.solve(predictors.T @ predictors, predictors.T @ responses))


@dataclass(eq=False, repr=False)
class O2PLS(LatentModel):
    """Two-way orthogonal PLS: the joint variation of two blocks on the same samples, and each block's own.

    A count that is left out is chosen on held-out samples, by the mean Q2 of predicting each block from the other: the
    fewest joint components within one standard error of the best, and the own ones that then predict best. Gaps count
    as the feature's mean.

    Args:
        n_components: How many joint components.
        n_x_orthogonal: How many of X's own, from 0.
        n_y_orthogonal: How many of Y's own.
        scaling: Of both blocks: "uv", "pareto", "center", "vast", "range", "level" or "none".
        max_components: The most joint components that cross-validation tries.
        max_orthogonal: The most of each block's own.
        cv: A number of folds, one fold label per row, or a scikit-learn splitter.
        random_state: The seed of the folds.

    Attributes:
        n_components_: The count used: chosen, or capped at the rank; likewise `n_x_orthogonal_` and `n_y_orthogonal_`.
        q2_curve_: If a count was chosen, each candidate's held-out `q2x`, `q2y`, and their mean `q2`.
        scores_: Samples × X's joint components; `y_scores_` has Y's.
        loadings_: X's features × joint components, orthonormal, the largest entry positive; `y_loadings_` has Y's.
        orthogonal_scores_: Samples × X's own components; likewise `orthogonal_loadings_`, and `y_orthogonal_scores_`
            and `y_orthogonal_loadings_` for Y.
        variation_: The shares of each scaled block that are `joint`, its `own`, and `residual`, as fitted.
        explained_: R2X and R2Y of each component.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> rng = np.random.default_rng(0)
        >>> joint = rng.normal(size=(60, 1))
        >>> X, Y = (joint + rng.normal(size=(60, size)) for size in (20, 12))
        >>> model = ms.O2PLS().fit(X, Y)
        >>> model.n_components_, list(model.variation_.columns)
        (1, ['joint', 'own', 'residual'])
    """

    n_components: int | None = None
    n_x_orthogonal: int | None = None
    n_y_orthogonal: int | None = None
    _: KW_ONLY
    scaling: str = "uv"
    max_components: int = 5
    max_orthogonal: int = 3
    cv: Folds = 7
    random_state: int | None = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, Y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model, and return it.

        Args:
            X: Samples in rows.
            Y: The second block. A DataFrame is matched to the rows of a DataFrame by ID.
            groups: The subject of each row. Cross-validation keeps a subject's rows in one fold.
        """
        candidates = self._candidates()
        x_table = self._start(X)
        y_table = _read_second_block(Y, X, x_table.rows)
        self._y_scale = Scaling.of(y_table.values, self.scaling)
        counts = candidates[0]
        if len(candidates) > 1:
            folds = held_out_masks(self.cv, X, groups, None, self.random_state)
            counts = self._choose(candidates, x_table.values, y_table.values, folds)
        x, y = np.nan_to_num(self._x_scale.apply(x_table.values)), np.nan_to_num(self._y_scale.apply(y_table.values))
        if not np.any(x) or not np.any(y) or not (blocks := _TwoBlocks(x, y)).rank:
            raise InputError("X and Y do not covary at all, as when one is constant, so they have no joint component.")
        x_fit, y_fit = (
            _BlockFit(axes @ fit.weights, axes @ fit.own_weights, axes @ fit.own_loadings)
            for axes, fit in zip((blocks.x_axes, blocks.y_axes), blocks.fit(counts), strict=True)
        )
        signs = _signs(x_fit.weights)
        self._x_fit, y_fit = (
            _BlockFit(
                fit.weights * signs, *(own * _signs(fit.own_weights) for own in (fit.own_weights, fit.own_loadings))
            )
            for fit in (x_fit, y_fit)
        )
        self._coef = _slopes(self._x_fit.scores(x), y_fit.scores(y)) @ y_fit.weights.T
        self._describe(x_table._replace(values=x), y_table._replace(values=y), y_fit, counts)
        if gaps := int(np.isnan(x_table.values).sum() + np.isnan(y_table.values).sum()):
            self.notes_.append(f"The gaps ({gaps}) counted as the feature's mean. Impute those that are low values.")
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The joint scores of any rows of X, one column per component."""
        rows = np.nan_to_num(self._new_rows(X).values)
        return self._x_fit.scores(rows)

    def predict(self, X: ArrayLike) -> Array:
        """Y in its own units, as the joint components of X predict it."""
        return np.asarray(self.transform(X) @ self._coef * self._y_scale.divisor + self._y_scale.centre)

    def _candidates(self) -> list[Counts]:
        """The models that the settings allow, the smallest first."""
        ranges = []
        for name, limit, least in zip(
            Counts._fields, ("components", "orthogonal", "orthogonal"), (1, 0, 0), strict=True
        ):
            is_open = getattr(self, name) is None
            argument = f"max_{limit}" if is_open else name
            check_count(argument, largest := getattr(self, argument), least)
            ranges.append(range(least if is_open else largest, largest + 1))
        return [Counts(*counts) for counts in product(*ranges)]

    def _choose(self, candidates: list[Counts], X: Array, Y: Array, folds: list[Array]) -> Counts:
        explained, totals = np.zeros((len(folds), len(candidates), 2)), np.zeros(2)
        for row, held in zip(explained, folds, strict=True):
            x, y = (np.nan_to_num(Scaling.of(block[~held], self.scaling).apply(block)) for block in (X, Y))
            totals += np.sum(x[held] ** 2), np.sum(y[held] ** 2)
            if x[~held].any() and y[~held].any() and (blocks := _TwoBlocks(x[~held], y[~held])).rank:
                row[:] = [blocks.explained(counts, x[held], y[held]) for counts in candidates]
        shares = ratio(explained, totals)
        index = pd.MultiIndex.from_tuples(candidates, names=Counts._fields)
        by_fold = shares.mean(axis=2)
        q2 = by_fold.sum(axis=0)
        self.q2_curve_ = pd.DataFrame(shares.sum(axis=0), index, ["q2x", "q2y"]).assign(q2=q2)
        errors = np.sqrt(len(folds)) * (by_fold - by_fold[:, [q2.argmax()]]).std(axis=0, ddof=1)
        n_joint = np.array([counts.n_components for counts in candidates])
        smallest = n_joint == n_joint[q2 >= q2.max() - errors].min()
        if q2.max() <= 0:
            self.notes_.append("Neither block predicts the other in held-out samples: the joint part is chance.")
        return candidates[int(np.where(smallest, q2, -np.inf).argmax())]

    def _describe(self, X: LabelledArray, Y: LabelledArray, y_fit: _BlockFit, asked: Counts) -> None:
        self.scores_, self.loadings_, self.orthogonal_scores_, self.orthogonal_loadings_ = _tables(X, self._x_fit)
        self.y_scores_, self.y_loadings_, self.y_orthogonal_scores_, self.y_orthogonal_loadings_ = _tables(Y, y_fit)
        found = [table.shape[1] for table in (self.scores_, self.orthogonal_scores_, self.y_orthogonal_scores_)]
        self.n_components_, self.n_x_orthogonal_, self.n_y_orthogonal_ = found
        for name, wanted, count in zip(Counts._fields, asked, found, strict=True):
            self._note_cap(name, wanted, count)
        shares = {"X": _shares(X.values, self._x_fit), "Y": _shares(Y.values, y_fit)}
        self.explained_ = pd.DataFrame({"r2x": shares["X"], "r2y": shares["Y"]})
        self.explained_ = self.explained_.loc[max(shares.values(), key=len).index]
        joint, own = self.explained_.iloc[: found[0]].sum(), self.explained_.iloc[found[0] :].sum()
        self.variation_ = pd.DataFrame({"joint": joint, "own": own, "residual": 1 - joint - own}).set_axis(["X", "Y"])


def _read_second_block(Y: ArrayLike, X: ArrayLike, rows: pd.Index) -> LabelledArray:
    if Y is None:
        raise InputError("O2PLS requires y to be passed, but the target y is None. Give the second block.")
    values = align(Y, X, "Y").reshape(len(rows), -1)
    columns = pd.DataFrame(Y).columns if isinstance(Y, pd.DataFrame | pd.Series) else None
    return read_table(pd.DataFrame(values, rows, columns).infer_objects(), name="Y")


def _signs(weights: Array) -> Array:
    return np.where(weights.max(axis=0) + weights.min(axis=0) < 0, -1.0, 1.0)


def _tables(block: LabelledArray, fit: _BlockFit) -> list[pd.DataFrame]:
    """The joint scores and loadings, and then the block's own."""
    joint, own = component_names("p", fit.weights.shape[1]), component_names("o", fit.own_weights.shape[1])
    return [
        pd.DataFrame(fit.scores(block.values), block.rows, joint),
        pd.DataFrame(fit.weights, block.columns, joint),
        pd.DataFrame(block.values @ fit.own_weights, block.rows, own),
        pd.DataFrame(fit.own_loadings, block.columns, own),
    ]


def _shares(block: Array, fit: _BlockFit) -> pd.Series:
    """Each component's share of the sum of squares. The own scores correlate, so each counts for what it adds."""
    own = np.linalg.qr(block @ fit.own_weights)[0].T @ block
    sums = np.concatenate([(fit.scores(block) ** 2).sum(axis=0), (own**2).sum(axis=1)])
    names = component_names("p", fit.weights.shape[1]).append(component_names("o", len(own)))
    return pd.Series(sums / np.sum(block**2), names)
