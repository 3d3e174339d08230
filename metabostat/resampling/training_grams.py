"""The Gram matrix of each training set of a design, with everything that all of them share computed once."""

import copy

import numpy as np
from scipy.special import bdtrc
from sklearn.metrics.pairwise import nan_euclidean_distances

from metabostat.core.arrays import Array
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.kernels.neighbours import fill_from_neighbours, rank_donors
from metabostat.kernels.scaling import Scaling
from metabostat.models.adjustment import Adjustment
from metabostat.models.structured.fitting import Gram, is_tall
from metabostat.preprocess import HalfMinimumImputer
from metabostat.preprocess.analysis import Analysis

_FEWEST_GAPS = 3
_FDR = 0.05


def too_many_gaps(values: Array) -> Array:
    """Which columns have more gaps than the table's typical rate explains, as a feature that one level lacks has."""
    counts = np.isnan(values).sum(axis=0)
    rate = np.minimum(counts, np.median(counts) + 1).mean() / len(values)
    p = bdtrc(np.arange(-1, len(values)), len(values), rate)[counts]
    return (benjamini_hochberg(p) <= _FDR) & (counts >= _FEWEST_GAPS) & (counts < len(values))


class TrainingGrams:
    """Prepares, adjusts and scales all rows by what the training rows say. It reads no label.

    `complete` is the plain route. Calling the object gives the same Gram matrix, faster where it can.

    Args:
        analysis: The samples, their nuisance and the steps of the recipe.
        scaling: The column scaling.
        fills_low: Whether a logged feature with more gaps than chance explains gets half its minimum. Neighbours
            would give a knockout the values of the wild type.
    """

    def __init__(self, analysis: Analysis, scaling: str, *, fills_low: bool = False) -> None:
        self._values, self._ids = analysis.measured.to_numpy(), analysis.design.ids
        self.steps, self._presence = analysis.steps, analysis.presence_rule
        self._scaling, self._nuisance = scaling, analysis.design.nuisance.matrix
        recipe = self.steps.recipe
        gappy = np.isnan(self._values).any(axis=0)
        self._fills_low = fills_low and gappy.any() and self.steps.scale != "raw"
        # Where each row is transformed on its own, only imputation and scaling depend on the training set.
        learned = (recipe.min_blank_ratio, recipe.max_d_ratio, recipe.batch_correction)
        self._is_shared = all(step is None for step in learned) and self.steps.transform != "glog"
        self._is_shared &= not any(block.normaliser or block.scaled for block in self.steps.blocks)
        self._is_shared &= recipe.imputation == "knn" or not gappy.any()
        if self._is_shared:
            self._share(self.steps.observed(self._values, self._ids), gappy)

    def _share(self, observed: Array, gappy: Array) -> None:
        """Compute what no training set changes: the neighbours, and the Gram matrix of the features without gaps."""
        # Centring keeps the Gram matrix precise, but "vast" and "level" need the means.
        centred = observed - Scaling.of(observed, "center").centre
        values = centred if self._scaling == "center" else observed
        self._is_gappy = gappy
        self._gappy = np.ascontiguousarray(values[:, gappy])
        self._complete = values[:, ~gappy]
        self._is_seen = np.isfinite(self._gappy).astype(float)
        self._zero_filled = np.nan_to_num(self._gappy)
        if gappy.any():
            self._nearest = rank_donors(nan_euclidean_distances(centred, squared=True))
        self._gram = None
        if self._scaling == "center" and not (gappy.any() and is_tall(*values.shape)):
            self._gram = Gram.of(self._complete, tall=is_tall(*values.shape))
            self._complete = values[:, :0]

    @property
    def is_constant(self) -> bool:
        """Whether every training set has the same Gram matrix."""
        return self._is_shared and self._gram is not None and not self._gappy.size and self._nuisance is None

    def __call__(self, train: Array) -> Gram:
        if not self._is_shared:
            return self._scaled(self.adjusted(self.complete(train), train), train)
        if self._gram is None:
            values = np.hstack([self._complete, self._imputed(train)]) if self._gappy.size else self._complete
            return self._scaled(self.adjusted(values, train), train)
        if not self._gappy.size:
            return self._adjusted_gram(self._gram, train)
        imputed = self._imputed(train)
        gram = self._gram.data + imputed @ imputed.T
        return self._adjusted_gram(Gram(gram, False, gram.diagonal()), train)

    def _imputed(self, train: Array) -> Array:
        """The features with gaps that pass the presence filter, filled from the training rows."""
        filled = self._gappy.copy()
        if self._fills_low and (low := too_many_gaps(self._values[train])[self._is_gappy]).any():
            filled[:, low] = _at_half_minimum(filled[:, low], train, self.steps.scale)
        counts = train @ self._is_seen
        means = train @ self._zero_filled / np.maximum(counts, 1)
        fill_from_neighbours(filled, self._nearest, self._gappy, train, means, self.steps.recipe.n_neighbours)
        is_present = counts >= self._presence.least_count(train.sum())
        return filled if is_present.all() else filled[:, is_present]

    def complete(self, train: Array) -> Array:
        """All rows of the features that pass the filters, with every step learned from the training rows."""
        values, ids = self._values, self._ids
        steps = self.steps if train.all() else copy.copy(self.steps).fit(values[train], ids[train])
        complete = steps.complete(values, ids)
        if self._fills_low and (low := too_many_gaps(values[train])).any():
            with_gaps = np.where(np.isnan(values[:, low]), np.nan, complete[:, low])
            complete[:, low] = _at_half_minimum(with_gaps, train, steps.complete_scale)
        return complete[:, steps.usable_ & self._presence.passes(values[train])]

    @property
    def n_filled_low(self) -> int:
        """How many of the features that pass the filters get half their minimum, in all the rows."""
        kept = self.steps.usable_ & self._presence.passes(self._values)
        return int(too_many_gaps(self._values)[kept].sum()) if self._fills_low else 0

    def adjusted(self, values: Array, train: Array) -> Array:
        """Columns less their regression on the nuisance in the training rows."""
        if self._nuisance is None:
            return values
        return Adjustment.learn(values[train], self._nuisance[train], None).apply(values, self._nuisance, None)

    def _adjusted_gram(self, gram: Gram, train: Array) -> Gram:
        if self._nuisance is None:
            return gram
        if gram.tall:
            return Gram.of(self.adjusted(gram.data, train), tall=True)
        products = np.ascontiguousarray(self.adjusted(self.adjusted(gram.data, train).T, train))
        return Gram(products, False, products.diagonal())

    def _scaled(self, values: Array, train: Array) -> Gram:
        is_centred = self._is_shared and self._scaling == "center"
        return Gram.of(values if is_centred else Scaling.of(values[train], self._scaling).apply(values))


def _at_half_minimum(values: Array, train: Array, scale: str) -> Array:
    return np.where(np.isnan(values), HalfMinimumImputer(scale).fit(values[train]).fill_, values)
