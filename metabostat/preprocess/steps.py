"""A fitted step of a recipe: what it does, the columns that it acts on, and its form as plain data."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice
from metabostat.preprocess.base import ValueTransformer
from metabostat.preprocess.batches import BatchCorrection
from metabostat.preprocess.censored import CensoredNormalizer
from metabostat.preprocess.impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess.normalise import Normalizer
from metabostat.preprocess.transform import BlockScaler, GlogTransformer, LogTransformer

_TRANSFORMERS: dict[str, type[ValueTransformer]] = {
    "normalise": Normalizer,
    "normalise_and_fill": CensoredNormalizer,
    "log": LogTransformer,
    "glog": GlogTransformer,
    "fill": HalfMinimumImputer,
    "knn": KNNImputer,
    "scale_block": BlockScaler,
}


@dataclass(frozen=True)
class Step:
    """A fitted transformer, applied to arrays without scikit-learn's checks of each call.

    Attributes:
        action: What is done.
        columns: The positions of the columns of one block of a merged study; None for all columns.
    """

    action: ValueTransformer | BatchCorrection
    columns: Array | None = None

    @staticmethod
    def learn(transformer: ValueTransformer, X: Array, columns: Array | None = None) -> "Step":
        transformer._learn(X if columns is None else X[:, columns])
        return Step(transformer, columns)

    def __call__(self, X: Array, sheet: pd.DataFrame) -> Array:
        """The rows after this step. `sheet` describes them, if the step needs their batches."""
        own = X if self.columns is None else X[:, self.columns]
        own = self.action(own, sheet) if isinstance(self.action, BatchCorrection) else self.action._apply(own)
        if self.columns is None:
            return own
        X = X.copy()
        X[:, self.columns] = own
        return X

    def _own(self, mask: Array) -> Array:
        return mask if self.columns is None else mask[self.columns]

    def inputs(self, outputs: Array) -> Array:
        """A mask of the columns that it needs in order to give the columns in the mask `outputs`."""
        needed = outputs.copy()
        if isinstance(self.action, ValueTransformer) and self.action._mixes_features and self.touches(outputs):
            needed[slice(None) if self.columns is None else self.columns] = True
        return needed

    def touches(self, mask: Array) -> bool:
        return bool(self._own(mask).any())

    def take(self, kept: Array) -> "Step":
        """The same step for a table that holds only the columns in the mask `kept`."""
        own = self._own(kept)
        columns = None if self.columns is None else (np.cumsum(kept) - 1)[self.columns[own]]
        if isinstance(self.action, BatchCorrection):
            return Step(self.action.take(own), columns)
        transformer = copy(self.action)
        for name, value in _learned(transformer).items():
            if isinstance(value, np.ndarray):
                setattr(transformer, f"{name}_", value[..., own])
        return Step(transformer, columns)

    def to_dict(self) -> dict[str, object]:
        where = {} if self.columns is None else {"columns": self.columns.tolist()}
        if isinstance(self.action, BatchCorrection):
            return {"step": "batch"} | where | self.action.to_dict()
        kind = next(kind for kind, cls in _TRANSFORMERS.items() if type(self.action) is cls)
        values = self.action.get_params() | _learned(self.action)
        return {"step": kind} | where | {name: _plain(value) for name, value in values.items()}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Step":
        check_choice("step", stored["step"], [*_TRANSFORMERS, "batch"])
        columns = np.array(stored["columns"], dtype=int) if "columns" in stored else None
        if stored["step"] == "batch":
            return Step(BatchCorrection.from_dict(stored), columns)
        transformer = _TRANSFORMERS[stored["step"]]()
        transformer.set_params(**{name: stored[name] for name in transformer.get_params()})
        for name in transformer._learns:
            value = stored[name]
            setattr(transformer, f"{name}_", np.array(value, dtype=float) if isinstance(value, list) else value)
        return Step(transformer, columns)


def _learned(transformer: ValueTransformer) -> dict[str, Array | float]:
    return {name: getattr(transformer, f"{name}_") for name in transformer._learns}


def _plain(value: object) -> object:
    """JSON's types, with None for a gap."""
    return np.where(np.isnan(value), np.array(None), value).tolist() if isinstance(value, np.ndarray) else value
