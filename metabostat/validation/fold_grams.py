"""The Gram matrix of each training set of a design, with everything that all of them share computed once."""

import copy

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import nan_euclidean_distances

from metabostat.arrays import Array
from metabostat.kernels.neighbours import _fill
from metabostat.models._latent_input import Scaling
from metabostat.models.structured_fit import Gram, is_tall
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
        gappy = np.isnan(self._values).any(axis=0)
        # Where each row is transformed on its own, only imputation and scaling depend on the training set.
        learned = (recipe.normalisation, recipe.min_blank_ratio, recipe.max_d_ratio)
        self._cached = all(step is None for step in learned) and prepared.transform != "glog"
        self._cached &= recipe.imputation == "knn" or not gappy.any()
        if not self._cached:
            return
        observed = copy.copy(self._steps).fit(self._values).observed(self._values)
        self._gappy, self._complete = np.ascontiguousarray(observed[:, gappy]), observed[:, ~gappy]
        self._centred = scaling == "center" and not is_tall(*observed.shape)
        if self._centred or not gappy.any():
            self._shared = Scaling.of(self._complete, "center").apply(self._complete)
            self._shared = self._shared @ self._shared.T if self._centred else self._shared
            self._gram = Gram(self._shared, False, self._shared.diagonal()) if self._centred else Gram.of(self._shared)
        if gappy.any():
            self._rows = np.flatnonzero(np.isnan(self._gappy).any(axis=1))
            observed = observed - Scaling.of(observed, "center").centre
            distances = nan_euclidean_distances(observed[self._rows], observed, squared=True)
            self._nearest = np.ascontiguousarray(np.argsort(distances, axis=1, kind="stable"))
            self._n_donors = (~np.isnan(distances)).sum(axis=1)

    def __call__(self, train: Array) -> Gram:
        if not self._cached:
            return self._scaled(self.refitted(train), train)
        if not self._gappy.size:
            return self._gram if self._scaling == "center" else self._scaled(self._complete, train)
        filled = self._filled(train)
        if not self._centred:
            return self._scaled(np.hstack([self._complete, filled]), train)
        filled -= filled[train].mean(axis=0)
        gram = self._shared + filled @ filled.T
        return Gram(gram, False, gram.diagonal())

    def refitted(self, train: Array) -> Array:
        """All rows before scaling, by the plain route that the cached one must equal."""
        steps = copy.copy(self._steps).fit(self._values[train])
        return steps.complete(self._values)[:, steps.usable_ & self.present_enough(self._values[train])]

    def present_enough(self, values: Array) -> Array:
        """Which columns pass the presence filter in these rows."""
        count = len(values) - np.isnan(values).sum(axis=0)
        return count >= max(self._min_presence * len(values) - 1e-9, 1)

    def _filled(self, train: Array) -> Array:
        kept = self.present_enough(self._gappy[train])
        filled = np.ascontiguousarray(self._gappy[:, kept])
        donors = np.where(train[:, None], filled, np.nan)
        _fill(filled, self._rows, self._nearest, self._n_donors, donors, np.nanmean(donors, axis=0), self._k)
        return filled

    @property
    def _k(self) -> int:
        return self._steps.recipe.n_neighbours

    def _scaled(self, values: Array, train: Array) -> Gram:
        return Gram.of(Scaling.of(values[train], self._scaling).apply(values))
