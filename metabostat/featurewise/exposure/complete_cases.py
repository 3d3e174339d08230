"""An exposure model in which each feature is fitted to the samples that have it, as R's functions fit it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.exposure.model import ExposureFit, ExposureModel
from metabostat.featurewise.hypotheses import Columns, FeatureFit, Hypotheses


class CompleteCases(ExposureModel):
    """Features with the same gaps are fitted together."""

    def fit(self, values: Array, limits: Array | None = None) -> FeatureFit:
        seen = ~np.isnan(values)
        patterns = np.unique(np.packbits(seen, axis=0), axis=1, return_inverse=True)[1]
        parts = []
        for pattern in range(patterns.max() + 1):
            features = np.flatnonzero(patterns == pattern)
            rows = np.flatnonzero(seen[:, features[0]])
            rows = rows if len(rows) > 1 else np.arange(len(values))
            parts.append((features, self.take(rows).fit_filled(values[np.ix_(rows, features)])))
        return CompleteCaseFit(parts)


@dataclass(frozen=True)
class CompleteCaseFit:
    """The positions of each group of features, with its fit."""

    parts: list[tuple[Array, ExposureFit]]

    def _gather(self, results: Callable[[Array, ExposureFit], Columns]) -> Columns:
        found = [results(*part) for part in self.parts]
        order = np.concatenate([features for features, _ in self.parts]).argsort()
        return {name: np.concatenate([each[name] for each in found])[order] for name in found[0]}

    @property
    def reason(self) -> Array:
        return self._gather(lambda _, fit: {"reason": fit.reason})["reason"]

    def test(self, hypotheses: Hypotheses) -> Columns:
        return self._gather(lambda _, fit: fit.test(hypotheses))

    def describe(self) -> Columns:
        return self._gather(lambda _, fit: fit.describe())

    def proportional_hazards_p(self, features: Array) -> Array:
        return self._gather(lambda own, fit: {"p": fit.proportional_hazards_p(features[own])})["p"]
