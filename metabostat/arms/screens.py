"""Each feature's own test against the outcome, for a batch of labellings."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import stdtr

from metabostat.core.arrays import Array
from metabostat.core.outcome import Outcome
from metabostat.design.design import Design
from metabostat.featurewise import benjamini_hochberg
from metabostat.featurewise.screen import Screen
from metabostat.models.latent.multilevel import within_subject


class FeatureScreen(Protocol):
    def run(self, labellings: Array, families: Array) -> tuple[Array, Array]:
        """p and q, labellings × features. `families` masks what each labelling tests; the rest are NaN."""
        ...


def screen_for(X: Array, design: Design, outcome: Outcome, test: str = "auto", **options: Any) -> FeatureScreen:
    """The battery for groups, and correlation for a quantity. `options` are those of the battery's `Screen`."""
    if outcome.classes is None:
        return CorrelationScreen(X, design, outcome)
    return Screen(X, design, outcome.y, len(outcome.classes), test, **options)


class CorrelationScreen:
    """The partial correlation with a quantity, given the nuisance, on each feature's observed values.

    With repeats it is taken among the subjects' means or, if the quantity varies mostly within subjects, among the
    deviations from them. A mixed model for every fold of every shuffle would cost too much.
    """

    def __init__(self, X: Array, design: Design, outcome: Outcome) -> None:
        self._replicates, quantity = design.replicates(outcome.codes), outcome.numbers[:, :1]
        self._within = bool(within_subject(quantity, self._replicates).var() > quantity.var() / 2)
        self._outcome, values = outcome, self._reduce(X)
        self._seen = ~np.isnan(values)
        nuisance = [] if design.nuisance.matrix is None else [self._reduce(design.nuisance.matrix)]
        vectors, sizes, _ = np.linalg.svd(np.column_stack([np.ones(len(values)), *nuisance]), full_matrices=False)
        self._basis = vectors[:, sizes > 1e-9 * sizes[0]]
        means = np.nansum(values, axis=0) / np.maximum(self._seen.sum(axis=0), 1)
        self._values = self._adjusted(np.where(self._seen, values - means, 0.0)) * self._seen
        n_means = self._replicates.max() if self._within else 0
        self._df = self._seen.sum(axis=0) - self._basis.shape[1] - n_means - 1

    def _reduce(self, values: Array) -> Array:
        if self._within:
            return within_subject(values, self._replicates)
        has_repeats = self._replicates.max() + 1 < len(values)
        return pd.DataFrame(values).groupby(self._replicates).mean().to_numpy() if has_repeats else values

    def _adjusted(self, values: Array) -> Array:
        return values - self._basis @ (self._basis.T @ values)

    def run(self, labellings: Array, families: Array) -> tuple[Array, Array]:
        y, seen = (
            self._adjusted(self._reduce(self._outcome.as_numbers(labellings)[:, :, 0].T)).T,
            self._seen.astype(float),
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            y_squares = y**2 @ seen - (y @ seen) ** 2 / seen.sum(axis=0)
            explained = np.minimum((y @ self._values) ** 2 / y_squares / (self._values**2).sum(axis=0), 1)
            p = 2 * stdtr(self._df, -np.sqrt(self._df * explained / (1 - explained)))
        p[~families] = np.nan
        return p, np.array([benjamini_hochberg(each) for each in p])
