"""The steps of a recipe that learn from biological samples, and so are refitted in every training fold."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pandas as pd

from metabostat.core import blocks
from metabostat.core.aligning import rows_of, values_of
from metabostat.core.arrays import Array, column_medians
from metabostat.core.errors import InputError
from metabostat.core.study import Study
from metabostat.kernels.scaling import Scaling
from metabostat.preprocess.batches import BatchCorrection
from metabostat.preprocess.censored import CensoredNormalizer
from metabostat.preprocess.impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess.ledger import ledger_rows
from metabostat.preprocess.level import comparable_logs, least_variant_set
from metabostat.preprocess.normalise import Normalizer, divide, to_raw
from metabostat.preprocess.recipe import Recipe
from metabostat.preprocess.steps import Step
from metabostat.preprocess.transform import BlockScaler, GlogTransformer, LogTransformer

STEADY_PQN = "steady pqn"
"""PQN over the least-variant set of features, which "auto" gives to a block that differs in dilution."""
_NO_SHEET = pd.DataFrame()


class PreparedStudy(Protocol):
    """What these steps read of a `Prepared`."""

    @property
    def study(self) -> Study: ...
    @property
    def recipe(self) -> Recipe: ...
    @property
    def transform(self) -> str | None: ...
    @property
    def quality(self) -> pd.DataFrame: ...
    @property
    def qc_sheet(self) -> pd.DataFrame: ...
    @property
    def amounts(self) -> pd.Series: ...
    @property
    def diluted(self) -> tuple[str | None, ...]: ...


@dataclass(frozen=True)
class Block:
    """The columns that are normalised and corrected together, and how.

    Attributes:
        name: None in a study that is not merged.
        columns: Their positions, or None for all.
        amounts: The positions of those that a normalisation divides.
        normaliser: "pqn", "total", "median", "clr", `STEADY_PQN` or None.
        level_is_open: Whether it is left as measured only because it shows no dilution.
        batch: The sheet's column of its batches.
        scaled: Whether it is scaled to a total variance of 1.
    """

    name: str | None
    columns: Array | None
    amounts: Array
    normaliser: str | None
    level_is_open: bool
    batch: str | None
    scaled: bool

    def of(self, X: Array) -> Array:
        return X if self.columns is None else X[..., self.columns]


def find_blocks(prepared: PreparedStudy, features: pd.Index) -> list[Block]:
    """The blocks among these features. A study that is not merged is one block."""
    study, recipe, is_amount = prepared.study, prepared.recipe, values_of(prepared.amounts, features)

    def block(name: str | None, columns: Array | None, method: str | None, *, scaled: bool) -> Block:
        amounts = np.flatnonzero(is_amount) if columns is None else columns[is_amount[columns]]
        normaliser = STEADY_PQN if name in prepared.diluted else None if method == "auto" else method
        if recipe.normaliser == "clr":  # percentages are parts of a composition too
            amounts, normaliser = np.arange(len(features)) if columns is None else columns, "clr"
        level_is_open = method == "auto" and normaliser is None and recipe.sample_factor is None
        batch = blocks.run_column(study, "batch", name)
        return Block(name, columns, amounts, normaliser if len(amounts) else None, level_is_open, batch, scaled)

    if (names := blocks.block_names(study.features)) is None:
        return [block(None, None, recipe.normalisation, scaled=False)]
    found, sheet = [], study.features.loc[features]
    for name, columns in sheet.groupby(names[features]).indices.items():
        method, scaled = sheet[[blocks.NORMALISATION, blocks.SCALED]].iloc[columns[0]]
        method = {blocks.AS_RECIPE: recipe.normalisation, blocks.NOT_NORMALISED: None}.get(method, method)
        found.append(block(name, columns, method, scaled=bool(scaled)))
    return found


class FoldPreprocessor:
    """Blank and D-ratio filters, normalisation, batch correction, transform and imputation. None of them reads labels.

    Methods take and give arrays with the columns of `prepared.study` (or those named in `features`), gaps as NaN.
    `ids` are the rows' sample IDs, which batch correction needs.

    Attributes:
        scale: The intensity scale of `observed`.
        complete_scale: That of `complete`: the same, unless blocks are scaled.
        usable_: Which features pass the blank and D-ratio filters in the training rows.
        steps: The fitted steps of `complete`, in order.
        references: Each block that was found to differ in dilution, with the positions of its least-variant set.
    """

    def __init__(self, prepared: PreparedStudy, features: pd.Index | None = None) -> None:
        features = prepared.study.intensities.columns if features is None else features
        self.recipe, self.transform = prepared.recipe, prepared.transform
        self.input_scale = prepared.study.intensity_scale
        self.scale = {None: self.input_scale, "log": "log2", "glog": "unknown"}[self.transform]
        self.quality = rows_of(prepared.quality, features)
        self.blocks = find_blocks(prepared, features)
        self.complete_scale = "unknown" if any(block.scaled for block in self.blocks) else self.scale
        self._batches: pd.DataFrame | None = None
        if self.recipe.batch_correction is not None:
            columns = list({block.batch for block in self.blocks if block.batch is not None})
            self._batches = pd.concat([prepared.study.samples[columns], prepared.qc_sheet[columns]])

    def fit(self, X: Array, ids: pd.Index | None = None) -> Self:
        """Learn every step from these training rows."""
        recipe, sheet = self.recipe, self._sheet(ids)
        self._filter(X)
        self.references: list[tuple[Block, Array]] = []
        self._normalise = [self._normaliser(block, X) for block in self.blocks if block.normaliser is not None]
        for_models = [self._for_models(step, X) for step in self._normalise]
        fills_first = recipe.normaliser == "clr" and recipe.imputation != "knn"  # so that each row sums to zero
        replacement = [Step.learn(HalfMinimumImputer(self.input_scale), X)] if fills_first else []
        X = apply_steps(self._normalise, X, sheet)
        if recipe.batch_correction is not None:
            corrections = [self._correction(block, X, sheet) for block in self.blocks if block.batch is not None]
            self._normalise, X = [*self._normalise, *corrections], apply_steps(corrections, X, sheet)
        self._transform = [] if self.transform is None else [_transform_step(self.transform, X)]
        if recipe.imputation == "knn":
            imputer = Step.learn(KNNImputer(recipe.n_neighbours), apply_steps(self._transform, X, sheet))
            finishing = [*self._transform, imputer]
        else:
            finishing = [Step.learn(HalfMinimumImputer(self.input_scale), X), *self._transform]
        self.steps = [*replacement, *for_models, *self._normalise[len(for_models) :], *finishing]
        if scaled := [block for block in self.blocks if block.scaled]:
            X = apply_steps(finishing, X, sheet)
            self.steps += [Step.learn(BlockScaler(), X, block.columns) for block in scaled]
        return self

    def _sheet(self, ids: pd.Index | None) -> pd.DataFrame:
        if self._batches is None:
            return _NO_SHEET
        if ids is None:
            raise InputError("Batch correction needs the IDs of the rows, to look up their batches.")
        return self._batches.loc[ids]

    def _normaliser(self, block: Block, X: Array) -> Step:
        method, reference = str(block.normaliser), self.quality["qc_median"].to_numpy()[block.amounts]
        columns, scale = None if len(block.amounts) == X.shape[1] else block.amounts, self.input_scale
        if method == STEADY_PQN:
            own = X[:, block.amounts]
            steady = least_variant_set(comparable_logs(own, scale))
            self.references.append((block, block.amounts[steady]))
            method, reference = "pqn", np.where(steady, column_medians(own), np.nan)
        if scale == "unknown" and method == "pqn":
            scale = "log2"  # on logs, PQN is the same shift in any base
        kind = CensoredNormalizer if block.normaliser == STEADY_PQN and np.isnan(X).any() else Normalizer
        return Step.learn(kind(method, scale, None if np.isnan(reference).all() else reference), X, columns)

    def _for_models(self, step: Step, X: Array) -> Step:
        """A normalisation that allows for gaps fills them too. With a named imputation, it is the plain one."""
        if not isinstance(step.action, CensoredNormalizer):
            return step
        if self.recipe.imputation == "auto":
            return Step(step.action.filling(), step.columns)
        return Step.learn(Normalizer(**step.action.get_params()), X, step.columns)

    def _correction(self, block: Block, X: Array, sheet: pd.DataFrame) -> Step:
        own, logs, knee = block.of(X), self.input_scale == "raw", 0.0
        if logs and (self.transform == "glog" or (own <= 0).any()):
            knee = GlogTransformer().fit(own).offset_
        method = str(self.recipe.batch_correction)
        return Step(BatchCorrection.learn(method, own, sheet[block.batch], logs=logs, knee=knee), block.columns)

    def normalised(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised and corrected for batch, and still on the study's scale."""
        return apply_steps(self._normalise, X, self._sheet(ids))

    def observed(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised and transformed, with their gaps."""
        return apply_steps([*self._normalise, *self._transform], X, self._sheet(ids))

    def transformed(self, normalised: Array) -> Array:
        """Rows of `normalised`, transformed."""
        return apply_steps(self._transform, normalised, _NO_SHEET)

    def detection_limits(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Each feature's lowest value as measured, as `normalised` in each row; one row if all are alike."""
        limits = np.fmin.reduce(X, keepdims=True)
        if self._normalise:
            limits = limits.repeat(len(X), axis=0)
        for step in self._normalise:
            if isinstance(step.action, Normalizer):
                own = slice(None) if step.columns is None else step.columns
                dilutions = step.action.dilutions(X[:, own])[:, None]
                limits[:, own] = divide(limits[:, own], dilutions, step.action.intensity_scale)
            else:
                limits = step(limits, self._sheet(ids))
        return limits

    def complete(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised, transformed and imputed."""
        return apply_steps(self.steps, X, self._sheet(ids))

    def ledger_parts(self) -> list[pd.DataFrame]:
        """The features that the blank and D-ratio filters dropped."""
        return [ledger_rows("feature", *dropped) for dropped in self._dropped]

    def _filter(self, X: Array) -> None:
        self.usable_ = np.ones(X.shape[1], dtype=bool)
        self._dropped: list[tuple[pd.Index, str, Array, float]] = []
        with np.errstate(divide="ignore", invalid="ignore"):
            if (limit := self.recipe.min_blank_ratio) is not None:
                ratio = column_medians(to_raw(X, self.input_scale)) / self.quality["blank_mean"].to_numpy()
                self._drop(ratio < limit, "blank ratio", ratio, limit)
            if (limit := self.recipe.max_d_ratio) is not None:
                _, sd, constant = Scaling.of(to_raw(X, self.input_scale), "uv")
                ratio = self.quality["qc_sd"].to_numpy() / np.where(constant, 0, sd)
                self._drop(ratio > limit, "D-ratio", ratio, limit)

    def _drop(self, fails: Array, rule: str, values: Array, limit: float) -> None:
        fails &= self.usable_
        self.usable_ &= ~fails
        self._dropped.append((self.quality.index[fails], rule, values[fails], limit))


def _transform_step(transform: str, X: Array) -> Step:
    return Step(LogTransformer()) if transform == "log" else Step.learn(GlogTransformer(), X)


def apply_steps(steps: Iterable[Step], X: Array, sheet: pd.DataFrame) -> Array:
    """Rows after each of these steps in turn."""
    for step in steps:
        X = step(X, sheet)
    return X
