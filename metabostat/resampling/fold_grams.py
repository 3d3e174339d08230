"""The Gram matrix of each training set of a design, with everything that all of them share computed once."""

import copy

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import nan_euclidean_distances

from metabostat.core.arrays import Array
from metabostat.kernels.refill import refill
from metabostat.models.inputs import Scaling
from metabostat.models.structured.fitting import Gram, is_tall
from metabostat.preprocess import FoldPreprocessor, Prepared


class FoldGrams:
    """Filters, normalises, transforms, imputes and scales all rows by what the training rows say. Reads no label.

    Args:
        prepared: The study after the steps that run once.
        table: Its intensities, cut down and ordered as they are modelled.
        scaling: The column scaling.
        min_presence: The share of training rows in which a feature must be present.
    """

    def __init__(self, prepared: Prepared, table: pd.DataFrame, scaling: str, min_presence: float) -> None:
        self._steps, self._values = FoldPreprocessor(prepared, table.columns), table.to_numpy()
        self._scaling, self._min_presence, recipe = scaling, min_presence, prepared.recipe
        self._n_neighbours = recipe.n_neighbours
        gappy = np.isnan(self._values).any(axis=0)
        # Where each row is transformed on its own, only imputation and scaling depend on the training set.
        learned = (recipe.normaliser, recipe.min_blank_ratio, recipe.max_d_ratio)
        self._cached = all(step is None for step in learned) and prepared.transform != "glog"
        self._cached &= recipe.imputation == "knn" or not gappy.any()
        if self._cached:
            self._share(self._steps.fit(self._values).observed(self._values), gappy)
            del self._steps, self._values  # workers need only what is shared

    def _share(self, observed: Array, gappy: Array) -> None:
        # Centring keeps the Gram matrix precise, but "vast" and "level" need the means.
        centre = Scaling.of(observed, "center").centre
        if gappy.any():
            distances = nan_euclidean_distances(observed - centre, squared=True)
            self._nearest = np.argsort(distances, axis=1, kind="stable").astype(np.uint32)
            self._n_donors = (~np.isnan(distances)).sum(axis=1)
        if self._scaling == "center":
            observed = observed - centre
        self._gappy, self._complete = np.ascontiguousarray(observed.T[gappy]), np.ascontiguousarray(observed.T[~gappy])
        self._gram = None
        if self._scaling == "center" and not (gappy.any() and is_tall(*observed.shape)):
            self._gram = Gram.of(self._complete.T, tall=is_tall(*observed.shape))
            self._complete = self._complete[:0].copy()

    def __call__(self, train: Array) -> Gram:
        if not self._cached:
            return self._scaled(self._refitted(train), train)
        if self._gram is not None and not len(self._gappy):
            return self._gram
        values = np.empty((len(self._complete) + len(self._gappy), len(train)))
        values[: (count := len(self._complete))] = self._complete
        if len(self._gappy):
            k, needed = self._n_neighbours, self._needed(train.sum())
            count += refill(self._gappy, train, self._nearest, self._n_donors, k, needed, values[count:])
        values = values[:count].T
        if self._gram is None:
            return Gram.of(values) if self._scaling == "center" else self._scaled(values, train)
        gram = self._gram.data + values @ values.T
        return Gram(gram, False, gram.diagonal())

    def _refitted(self, train: Array) -> Array:
        """All rows before scaling, with every step learned afresh."""
        steps = copy.copy(self._steps).fit(self._values[train])
        return steps.complete(self._values)[:, steps.usable_ & self.present_enough(self._values[train])]

    def present_enough(self, values: Array) -> Array:
        """Which columns pass the presence filter in these rows."""
        return len(values) - np.isnan(values).sum(axis=0) >= self._needed(len(values))

    def _needed(self, n_rows: int) -> int:
        return max(int(np.ceil(self._min_presence * n_rows - 1e-9)), 1)

    def _scaled(self, values: Array, train: Array) -> Gram:
        return Gram.of(Scaling.of(values[train], self._scaling).apply(values))
