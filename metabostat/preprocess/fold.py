"""The steps of a recipe that learn from biological samples, and so are refitted in every training fold."""

from typing import Any, Self

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.kernels.scaling import centre_and_divisor
from metabostat.preprocess.base import ValueTransformer
from metabostat.preprocess.impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess.ledger import join_ledgers, ledger_rows
from metabostat.preprocess.normalise import Normalizer, column_medians, to_raw
from metabostat.preprocess.preparation import Prepared
from metabostat.preprocess.transform import GlogTransformer, LogTransformer


class FoldPreprocessor:
    """Blank and D-ratio filters, normalisation, transform and imputation. None of them reads labels.

    Methods take and give arrays with the columns of `prepared.study` (or those named in `features`), gaps as NaN.
    `ids` are the rows' sample IDs, for the steps that need their batches.

    Attributes:
        scale: The intensity scale of `observed` and `complete`.
        usable_: Which features pass the blank and D-ratio filters in the training rows.
    """

    def __init__(self, prepared: Prepared, features: pd.Index | None = None) -> None:
        self.recipe, self.transform = prepared.recipe, prepared.transform
        self.input_scale = prepared.study.intensity_scale
        self.scale = {None: self.input_scale, "log": "log2", "glog": "unknown"}[self.transform]
        self.quality = prepared.quality.loc[prepared.study.intensities.columns if features is None else features]

    def fit(self, X: Array, ids: pd.Index | None = None) -> Self:
        """Learn every step from these training rows."""
        recipe = self.recipe
        self._filter(X)
        self._normalise = self._transform = _unchanged
        if recipe.normaliser is not None:
            reference = self.quality["qc_median"].to_numpy()
            known = None if np.isnan(reference).all() else reference
            self._normalise = _learned(Normalizer(recipe.normaliser, self.input_scale, known), X)
        X = self._normalise(X)
        if self.transform is not None:
            self._transform = _learned(LogTransformer() if self.transform == "log" else GlogTransformer(), X)
        if recipe.imputation == "knn":
            self._steps = (self._transform, _learned(KNNImputer(recipe.n_neighbours), self._transform(X)))
        else:
            self._steps = (_learned(HalfMinimumImputer(self.input_scale), X), self._transform)
        return self

    def normalised(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised and still on the study's scale."""
        return self._normalise(X)

    def observed(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised and transformed, with their gaps."""
        return self._transform(self._normalise(X))

    def complete(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised, transformed and imputed."""
        return self._steps[1](self._steps[0](self._normalise(X)))

    def ledger(self) -> pd.DataFrame:
        """The features that the blank and D-ratio filters dropped."""
        return join_ledgers(*(ledger_rows("feature", *dropped) for dropped in self._dropped))

    def _filter(self, X: Array) -> None:
        self.usable_ = np.ones(X.shape[1], dtype=bool)
        self._dropped: list[tuple[pd.Index, str, Array, float]] = []
        with np.errstate(divide="ignore", invalid="ignore"):
            if (limit := self.recipe.min_blank_ratio) is not None:
                ratio = column_medians(to_raw(X, self.input_scale)) / self.quality["blank_mean"].to_numpy()
                self._drop(ratio < limit, "blank ratio", ratio, limit)
            if (limit := self.recipe.max_d_ratio) is not None:
                _, sd, constant = centre_and_divisor(to_raw(X, self.input_scale), "uv")
                ratio = self.quality["qc_sd"].to_numpy() / np.where(constant, 0, sd)
                self._drop(ratio > limit, "D-ratio", ratio, limit)

    def _drop(self, fails: Array, rule: str, values: Array, limit: float) -> None:
        fails &= self.usable_
        self.usable_ &= ~fails
        self._dropped.append((self.quality.index[fails], rule, values[fails], limit))


def _unchanged(X: Array) -> Array:
    return X


def _learned(step: ValueTransformer, X: Array) -> Any:
    """A fitted step as a function on arrays, without scikit-learn's checks of each call."""
    step._learn(X)
    return step._apply
