"""The steps of a recipe that learn from biological samples, and so are refitted in every training fold."""

from typing import Self

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.kernels.scaling import centre_and_divisor
from metabostat.preprocess.impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess.ledger import join_ledgers, ledger_rows
from metabostat.preprocess.normalise import Normalizer, column_medians, to_raw
from metabostat.preprocess.preparation import Prepared
from metabostat.preprocess.steps import Step
from metabostat.preprocess.transform import GlogTransformer, LogTransformer

_TRANSFORMS = {"log": LogTransformer, "glog": GlogTransformer}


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
        self._normalise: list[Step] = []
        if recipe.normaliser is not None:
            reference = self.quality["qc_median"].to_numpy()
            known = None if np.isnan(reference).all() else reference
            self._normalise.append(Step.learn(Normalizer(recipe.normaliser, self.input_scale, known), X))
        X = _through(self._normalise, X)
        self._transform = [] if self.transform is None else [Step.learn(_TRANSFORMS[self.transform](), X)]
        if recipe.imputation == "knn":
            imputer = Step.learn(KNNImputer(recipe.n_neighbours), _through(self._transform, X))
            self.steps = [*self._normalise, *self._transform, imputer]
        else:
            self.steps = [*self._normalise, Step.learn(HalfMinimumImputer(self.input_scale), X), *self._transform]
        return self

    def normalised(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised and still on the study's scale."""
        return _through(self._normalise, X)

    def observed(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised and transformed, with their gaps."""
        return _through([*self._normalise, *self._transform], X)

    def complete(self, X: Array, ids: pd.Index | None = None) -> Array:
        """Any rows, normalised, transformed and imputed."""
        return _through(self.steps, X)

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


def _through(steps: list[Step], X: Array) -> Array:
    for step in steps:
        X = step(X)
    return X
