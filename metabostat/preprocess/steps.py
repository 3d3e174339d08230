"""A fitted step of a recipe: a transformer, the columns that it acts on, and its form as plain data."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice
from metabostat.preprocess.base import ValueTransformer
from metabostat.preprocess.impute import HalfMinimumImputer, KNNImputer
from metabostat.preprocess.normalise import Normalizer
from metabostat.preprocess.transform import GlogTransformer, LogTransformer

_KINDS: dict[str, type[ValueTransformer]] = {
    "normalise": Normalizer,
    "log": LogTransformer,
    "glog": GlogTransformer,
    "fill": HalfMinimumImputer,
    "knn": KNNImputer,
}


@dataclass(frozen=True)
class Step:
    """A fitted transformer, applied to arrays without scikit-learn's checks of each call."""

    transformer: ValueTransformer

    @staticmethod
    def learn(transformer: ValueTransformer, X: Array) -> "Step":
        transformer._learn(X)
        return Step(transformer)

    def __call__(self, X: Array) -> Array:
        return self.transformer._apply(X)

    def inputs(self, outputs: Array) -> Array:
        """A mask of the columns that it needs in order to give the columns in the mask `outputs`."""
        return np.ones_like(outputs) if self.transformer._mixes_features else outputs

    def take(self, kept: Array) -> "Step":
        """The same step for a table that holds only the columns in the mask `kept`."""
        transformer = copy(self.transformer)
        for name, value in _learned(transformer).items():
            if isinstance(value, np.ndarray):
                setattr(transformer, f"{name}_", value[..., kept])
        return replace(self, transformer=transformer)

    def to_dict(self) -> dict[str, Any]:
        kind = next(kind for kind, cls in _KINDS.items() if type(self.transformer) is cls)
        values = self.transformer.get_params() | _learned(self.transformer)
        return {"step": kind} | {name: _plain(value) for name, value in values.items()}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Step":
        check_choice("step", stored["step"], _KINDS)
        transformer = _KINDS[stored["step"]]()
        transformer.set_params(**{name: stored[name] for name in transformer.get_params()})
        for name in transformer._learns:
            value = stored[name]
            setattr(transformer, f"{name}_", np.array(value, dtype=float) if isinstance(value, list) else value)
        return Step(transformer)


def _learned(transformer: ValueTransformer) -> dict[str, Any]:
    return {name: getattr(transformer, f"{name}_") for name in transformer._learns}


def _plain(value: Any) -> Any:
    """JSON's types, with None for a gap."""
    return np.where(np.isnan(value), np.array(None), value).tolist() if isinstance(value, np.ndarray) else value
