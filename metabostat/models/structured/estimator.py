"""PLS whose Y follows the design of the experiment (Xu et al. 2016)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from metabostat.core.arrays import Array, first_rows
from metabostat.core.errors import InputError, check_choice, check_count
from metabostat.core.factors import Factorial, Names, Ordinals, find_factorial, require_replicated_levels
from metabostat.core.sheet import level_text, require_column
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.kernels.scaling import SCALINGS
from metabostat.models.inputs import (
    LabelledArray,
    comparable_rows,
    read_design,
    read_table,
)
from metabostat.models.latent.base import LatentModel
from metabostat.models.structured.coding import Coding, code_design
from metabostat.models.structured.fitting import CodedPLS, Gram, PLS2Fit, column_vip, inner_folds, x_weights
from metabostat.preprocess import KNNImputer

CENTRED_SCALINGS = tuple(name for name in SCALINGS if name != "none")


def align_sheet(sheet: pd.DataFrame | pd.Series, X: ArrayLike, rows: pd.Index) -> pd.DataFrame:
    """The sample sheet in the row order of X: by ID where both carry IDs, and otherwise by position."""
    if isinstance(sheet, pd.Series):
        sheet = sheet.to_frame()
    if not isinstance(sheet, pd.DataFrame):
        raise InputError(f"The second argument must be the sample sheet, a DataFrame; got {type(sheet).__name__}.")
    return sheet.iloc[splits.align(pd.Series(np.arange(len(sheet)), sheet.index), X, "The sample sheet")].set_axis(rows)


class Experiment(NamedTuple):
    """A table as given, the canonical order of its rows, and in that order its sheet, factors and subjects."""

    table: LabelledArray
    order: Array
    sheet: pd.DataFrame
    factorial: Factorial
    design: Design


def read_experiment(
    X: ArrayLike, sheet: pd.DataFrame | pd.Series, groups: ArrayLike | None, categorical: Names, ordinal: Ordinals
) -> Experiment:
    """Check and align the arguments of `fit`."""
    table = read_table(X, min_rows=2)
    order = splits.canonical_order(comparable_rows(table, X))
    sheet = align_sheet(sheet, X, table.rows).iloc[order]
    factorial = find_factorial(sheet, categorical, ordinal)
    return Experiment(table, order, sheet, factorial, read_design(table, X, order, groups, factorial.cell_of))


def vip_columns(coding: Coding) -> pd.DataFrame:
    """The columns that get a VIP, per cell: those of Y, but for "cells" the factors' levels, which are their sums."""
    return (code_design(coding.factorial, "separate") if coding.name == "cells" else coding).table


@dataclass(eq=False, repr=False)
class StructuredPLS(LatentModel):
    """Predict the level of every factor of an experiment from one PLS model.

    Args:
        categorical: Sheet columns whose levels have no order. Each becomes a block of 0/1 columns.
        ordinal: Sheet columns whose levels lie on an axis. Each becomes one column from 0 to 1, spaced like the
            numbers in its levels. A dict sets the spacing: "real", "even", the levels in order, or {level: code}.
        n_components: How many components. If left out, the fewest that get the fewest blocks wrong in
            leave-one-out cross-validation (seven folds above 150 samples).
        coding: "structured"; "cells" (one class per combination); "separate" (one PLS-DA per factor); or "joint"
            (with interaction blocks, decoded over the cells that exist).
        scaling: "center", "uv", "pareto", "vast", "range" or "level".
        block_weights: {block: weight}, to multiply the codes of a block.
        max_components: The most that cross-validation tries. "joint" fits these beyond one per contrast between cells.
        random_state: The seed of the folds above 150 samples.

    Attributes:
        y_coding_: The Y of each cell, with (block, column) columns.
        n_components_: The count used; for "separate", a dict by factor.
        cv_errors_: Wrong blocks per number of components, with a column per model; empty if nothing was tuned.
        scores_: Samples × components. `weights_` and `loadings_` are features × components on the scaled axis,
            and `y_loadings_` is Y columns × components.
        coef_: Features × Y columns, in the units of X: `X @ coef_ + intercept_` is the predicted Y.
        column_vip_: Wold's VIP for each Y column. Its mean square over the features that vary is 1.
        vip_: Features × factors: the largest VIP of each factor's columns.
        r2y_: The share of each block of Y that the model explains in the training rows.
        constant_: Which features were constant, and so have weight 0.
        notes_: Sentences on what was imputed, capped or constant.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design({"diet": ["a", "b"], "day": [0, 1, 7]}, {"diet": 3}, n_features=20)
        >>> X = np.log2(study.intensities)
        >>> model = ms.StructuredPLS("diet", "day").fit(X.iloc[::2], study.samples)
        >>> model.predict(X.iloc[[1, -1]])["diet"].tolist()
        ['a', 'b']
    """

    categorical: Names = ()
    ordinal: Ordinals = ()
    n_components: int | None = None
    _: KW_ONLY
    coding: str = "structured"
    scaling: str = "center"
    block_weights: Mapping[str, float] | None = None
    max_components: int = 15
    random_state: int | None = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def coded_pls(self, factorial: Factorial) -> CodedPLS:
        """Check the settings and apply them to a design."""
        check_choice("scaling", self.scaling, CENTRED_SCALINGS)
        check_count("max_components", self.max_components, 1)
        if self.n_components is not None:
            check_count("n_components", self.n_components, 1)
        return CodedPLS(code_design(factorial, self.coding, self.block_weights), self.max_components, self.n_components)

    def fit(self, X: ArrayLike, y: pd.DataFrame, groups: ArrayLike | None = None) -> Self:
        """Fit the model, and return it.

        Args:
            X: Samples in rows. Gaps (NaN) are filled from the five nearest training rows.
            y: The sample sheet, matched to the rows of a DataFrame by ID.
            groups: The subject of each row. Cross-validation keeps a subject's rows in one fold.
        """
        table, order, sheet, factorial, design = read_experiment(X, y, groups, self.categorical, self.ordinal)
        units = design.units
        pls = self.coded_pls(factorial)
        if pls.tuned:
            require_replicated_levels(factorial, units)
        self._read_training_rows(X)
        self._coding = pls.coding
        self._values = {
            name: sheet[name].iloc[first_rows(codes)]
            for name, codes in zip(factorial.names, factorial.codes.T, strict=True)
        }
        scaled = self._learn_features(table.values[order])
        rng = splits.generator(self.random_state, "inner folds")
        folds = inner_folds(units, factorial.cell_of, np.ones(len(units), dtype=bool), rng)
        gram = Gram.of(scaled)
        fits = [pls.fit(gram, response, factorial.cell_of, folds) for response in pls.coding.responses]
        self._describe(fits, scaled, table.rows[order])
        self.scores_ = self.scores_.iloc[np.argsort(order)]
        self._describe_counts(fits, pls)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The scores of any rows, one column per component."""
        return self._scaled(X)[0] @ np.hstack(self._rotations) * self._lengths

    def decision_function(self, X: ArrayLike) -> pd.DataFrame:
        """The predicted Y, before it is decoded."""
        scaled, rows = self._scaled(X)
        return pd.DataFrame(scaled @ self._scaled_coef + self._y_mean, rows, self.y_coding_.columns)

    def predict(self, X: ArrayLike) -> pd.DataFrame:
        """The predicted level of each factor, with the values and types of the sample sheet."""
        scaled, rows = self._scaled(X)
        parts = zip(self._coding.responses, self._rotations, self._decoders, strict=True)
        codes = np.hstack([self._coding.decode(t, scaled @ r @ slopes + offsets) for t, r, (slopes, offsets) in parts])
        columns = zip(self._values.items(), codes.T, strict=True)
        return pd.DataFrame({name: values.iloc[code].set_axis(rows) for (name, values), code in columns})

    def score(self, X: ArrayLike, y: pd.DataFrame) -> float:
        """The share of blocks that are predicted right."""
        predicted = self.predict(X)
        sheet = align_sheet(y, X, predicted.index)
        truth = pd.DataFrame({name: require_column(sheet, name, "factor") for name in self._values})
        return float((truth.astype(object).map(level_text) == predicted.astype(object).map(level_text)).mean(axis=None))

    def _learn_features(self, values: Array) -> Array:
        self.notes_ = []
        self._imputer = KNNImputer().fit(values)
        if n_gaps := np.isnan(values).sum():
            self.notes_.append(f"{n_gaps} gaps were filled from the nearest rows.")
            values = self._imputer.transform(values)
        self._learn_scaling(values)
        return self._x_scale.apply(values)

    def _scaled(self, X: ArrayLike) -> tuple[Array, pd.Index]:
        table = self._read_new_rows(X)
        return self._x_scale.apply(self._imputer.transform(table.values)), table.rows

    def _describe(self, fits: list[PLS2Fit], X: Array, rows: pd.Index) -> None:
        coding, cell_of = self._coding, self._coding.factorial.cell_of
        Y, judged = coding.table.iloc[cell_of], vip_columns(coding).iloc[cell_of]
        weights, y_loadings, vips, names = [], [], [], []
        for response, fit in zip(coding.responses, fits, strict=True):
            weights.append(x_weights(fit, X, response.reduced[cell_of]))
            y_loadings.append(fit.scores.T @ Y.to_numpy() * Y.columns.isin(response.blocks, level="block"))
            own = judged if len(fits) == 1 else judged[list(response.blocks)]
            vips.append(column_vip(weights[-1], fit.scores, own.to_numpy(), (~self._x_scale.constant).sum()))
            prefix = f"{response.blocks[0]} " if coding.name == "separate" else ""
            names += [f"{prefix}p{number + 1}" for number in range(len(fit.slopes))]
        T, W, Q = np.hstack([fit.scores for fit in fits]), np.hstack(weights), np.vstack(y_loadings)
        self._rotations = [w @ np.linalg.inv(fit.scores.T @ X @ w) for w, fit in zip(weights, fits, strict=True)]
        self._decoders = [(fit.slopes, fit.offsets) for fit in fits]
        # NIPALS has weights of unit length. The sign makes each component's largest weight positive.
        signs = np.sign(W[np.abs(W).argmax(axis=0), np.arange(len(names))])
        self._lengths = np.einsum("ij,ij->j", T, X @ W) * signs
        self._scaled_coef, self._y_mean = np.hstack(self._rotations) @ Q, Y.to_numpy().mean(axis=0)

        self.y_coding_ = coding.table
        self.scores_ = pd.DataFrame(T * self._lengths, rows, names)
        self.weights_ = pd.DataFrame(W * signs, self._features, names)
        self.loadings_ = pd.DataFrame(X.T @ T / self._lengths, self._features, names)
        self.y_loadings_ = pd.DataFrame(Q.T / self._lengths, Y.columns, names)
        self.coef_ = pd.DataFrame(self._scaled_coef / self._x_scale.divisor[:, None], self._features, Y.columns)
        self.intercept_ = self._y_mean - self._x_scale.centre @ self.coef_
        self.column_vip_ = pd.DataFrame(np.hstack(vips), self._features, judged.columns)
        self.vip_ = pd.DataFrame({name: self.column_vip_[name].max(axis=1) for name in coding.factorial.names})
        squares = pd.DataFrame({"fit": (Q**2).sum(axis=0), "all": Y.var(ddof=0) * len(Y)}, Y.columns)
        squares = squares.groupby("block", sort=False).sum()
        self.r2y_ = (squares["fit"] / squares["all"]).rename("r2y")

    def _describe_counts(self, fits: list[PLS2Fit], pls: CodedPLS) -> None:
        found = dict(zip(pls.model_names, fits, strict=True))
        counts = {name: len(fit.slopes) for name, fit in found.items()}
        self.n_components_: int | dict[str, int] = counts if self.coding == "separate" else counts[self.coding]
        self.cv_errors_ = pd.DataFrame({name: fit.errors for name, fit in found.items() if pls.tuned})
        self.cv_errors_.index = pd.RangeIndex(1, len(self.cv_errors_) + 1, name="n_components")
        self._note_cap("n_components", self.n_components or 0, min(counts.values()))
