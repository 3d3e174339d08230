"""Each compound's score for one term of a linear model, under the real labels and under shuffles of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.biology.observations import Observations
from metabostat.core.arrays import Array
from metabostat.core.outcome import Outcome
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.null_scheme import NullScheme
from metabostat.featurewise.adjustment import with_intercept
from metabostat.featurewise.gaps import below_limit, fill_below_limit
from metabostat.featurewise.level import FEWEST_FEATURES, OverallLevel
from metabostat.kernels.observed_fit import centre_in_blocks, fit_observed
from metabostat.models.asca.terms import basis

ENOUGH_ARRANGEMENTS = 500
_VALUES_AT_ONCE = 2**20
_WEIGHING_ROUNDS, _PRIOR_COMPOUNDS = 2, 1


@dataclass(frozen=True)
class Scores:
    """Labellings × compounds. Without an effect, `size` has a mean of about 1; `signed` is its root, with a sign."""

    size: Array
    signed: Array | None = None


@dataclass(frozen=True)
class Layout:
    """How a term is tested, on rows that are each the mean of some samples.

    Attributes:
        observations: Which samples make each row; None if each is its own.
        columns: Rows × the term's columns.
        others: Rows × what it is adjusted for, or None.
        units: Each row's independent unit, as a code.
        within: Whether the term is tested on differences within units.
        blocks: A code per row that its label may not leave. None if each unit's contrast is reversed instead.
    """

    observations: Observations | None
    columns: Array
    others: Array | None
    units: Array
    within: bool
    blocks: Array | None

    @staticmethod
    def of_outcome(outcome: Outcome, design: Design) -> "Layout":
        """Groups or a quantity, shuffled as in the test of a comparison's models."""
        rows = Observations(design, outcome.codes, design.nuisance.matrix)
        blocks = design.null_scheme(outcome.codes, outcome.numbers).blocks[rows.first]
        columns = outcome.numbers[rows.first, 1:] if outcome.n_responses > 1 else outcome.numbers[rows.first]
        return Layout(rows, columns, rows.covariates, rows.units, rows.paired and outcome.classes is not None, blocks)

    @staticmethod
    def of_term(columns: Array, others: Array, design: Design) -> "Layout":
        """A term of any model, in the stratum where most of it varies: within subjects, or between them or clusters."""
        known = basis(with_intercept(len(others), others))
        own = columns - known @ (known.T @ columns)
        if _mostly_within(own, design.subjects):
            return Layout(None, own, others, design.subjects, True, None)
        in_clusters = _mostly_within(own, design.clusters)
        units = replace(design, clusters=design.subjects) if in_clusters else design
        rows = Observations(units, np.zeros(len(own), dtype=int), others)
        own, covariates = rows.reduce(own), rows.covariates
        if in_clusters:
            clusters = design.clusters[rows.first]
            covariates = with_intercept(len(own), covariates, np.eye(clusters.max() + 1)[clusters])
            return Layout(rows, own, covariates, rows.units, False, clusters)
        blocks = design.null_scheme(_row_codes(own)[units.clusters], own[units.clusters]).blocks
        return Layout(rows, own, covariates, rows.units, False, blocks[rows.first])

    def reduce(self, X: Array) -> Array:
        return X if self.observations is None else self.observations.reduce(X)

    @cached_property
    def centring(self) -> Array:
        """A code per row for the rows whose mean is taken out."""
        return self.units if self.within else np.zeros(len(self.units), dtype=int)

    @cached_property
    def adjusted(self) -> Array:
        """Rows × an orthonormal basis of `others`, as centred."""
        others = np.zeros((len(self.units), 0)) if self.others is None else self.others
        return basis(centre_in_blocks(others, self.centring)) if others.size else others

    @cached_property
    def own(self) -> Array:
        """What the others leave of the term."""
        centred = centre_in_blocks(self.columns, self.centring)
        return centred - self.adjusted @ (self.adjusted.T @ centred)

    @cached_property
    def is_rotated(self) -> bool:
        """Whether the labels have too few arrangements, so that random rotations stand in for shuffles."""
        if self.blocks is None:
            return bool(self.units.max() < np.log2(ENOUGH_ARRANGEMENTS))
        return NullScheme(_row_codes(self.columns), self.units, self.blocks).n_arrangements < ENOUGH_ARRANGEMENTS

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Labellings × rows × columns."""
        n_units = self.units.max() + 1
        if self.is_rotated and n_units == len(self.units):
            return rng.normal(size=(count, *self.columns.shape))
        if self.is_rotated or self.blocks is None:
            weights = rng.normal(size=(count, n_units))
            return (weights if self.is_rotated else np.sign(weights))[:, self.units, None] * self.own
        return self.columns[NullScheme(_row_codes(self.columns), self.units, self.blocks).draw(count, rng)]


def _mostly_within(columns: Array, codes: Array) -> bool:
    return bool((centre_in_blocks(columns, codes) ** 2).sum() > 0.5 * (columns**2).sum())


def _row_codes(columns: Array) -> Array:
    scaled = columns / np.maximum(np.abs(columns).max(axis=0), 1e-300)
    return np.unique(scaled.round(8) + 0.0, axis=0, return_inverse=True)[1].ravel()


class ShuffledTerm:
    """Partial correlations of a term with each column of a table, scaled to a variance of 1.

    Units are first weighted to equal spreads, without reading the term. Otherwise a small group of wide spread would
    favour the real labels.

    Args:
        rows: The layout's rows × compounds, logged, with gaps as NaN.
        layout: The term.
        offset: Rows × compounds: each one's overall level, if that is to be taken out.

    Attributes:
        varies: Which compounds have anything left to test.
    """

    def __init__(self, rows: Array, layout: Layout, offset: Array | None = None) -> None:
        self._layout, adjusted = layout, layout.adjusted
        filled = fill_below_limit(rows, layout.others, features=below_limit(rows))
        filled = filled if offset is None else filled - offset
        residuals = fit_observed(filled, adjusted, layout.centring, adjusted.shape[1]).residuals
        lengths = np.linalg.norm(residuals, axis=0)
        self.varies = lengths > 1e-9 * np.linalg.norm(np.nan_to_num(filled), axis=0)
        residuals = residuals / np.where(self.varies, lengths, np.inf)
        free = 1 - 1 / np.bincount(layout.centring)[layout.centring] - (adjusted**2).sum(axis=1)
        self._equalise(residuals, free, np.isfinite(filled[:, self.varies]))
        values = self._adjusted(residuals)
        self._values = values * np.sqrt(free.sum()) / np.where(self.varies, np.linalg.norm(values, axis=0), np.inf)

    def _equalise(self, residuals: Array, free: Array, seen: Array) -> None:
        """Set the units' weights, and the basis of what is adjusted for under them."""
        layout, n_compounds = self._layout, seen.shape[1]
        units, others = layout.units, np.hstack([np.ones((len(free), 0 if layout.within else 1)), layout.adjusted])
        self._weights, self._others = np.ones((len(free), 1)), basis(others) if others.size else others
        whole = free + (self._others**2).sum(axis=1)
        for _ in range(_WEIGHING_ROUNDS if n_compounds >= FEWEST_FEATURES else 0):
            squares = self._adjusted(residuals[:, self.varies]) ** 2
            found = np.bincount(units, (squares / squares.sum(axis=0)).sum(axis=1) / self._weights[:, 0] ** 2)
            expected = np.bincount(units, (whole - (self._others**2).sum(axis=1)) * seen.sum(axis=1))
            spreads = found / found.sum() * expected.sum() / np.maximum(expected, 1e-6)
            self._weights = (spreads[units, None] + _PRIOR_COMPOUNDS / n_compounds) ** -0.5
            self._others = basis(self._weights * others) if others.size else others

    def _adjusted(self, columns: Array) -> Array:
        weighted = self._weights * columns
        return weighted - self._others @ (self._others.T @ weighted)

    @cached_property
    def fitted(self) -> Array:
        """Rows × compounds: what the real term accounts for."""
        axes = self._axes(self._layout.columns[None])[0]
        return axes @ (axes.T @ self._values) / self._weights

    def _axes(self, labellings: Array) -> Array:
        """Orthonormal columns for each labelling. A single one keeps its sign."""
        by_row = labellings.transpose(1, 0, 2)
        centred = centre_in_blocks(by_row.reshape(len(by_row), -1), self._layout.centring)
        columns = self._adjusted(centred).reshape(by_row.shape).transpose(1, 0, 2)
        sizes, turns = np.linalg.eigh(columns.mT @ columns)
        least = 1e-12 * (self._layout.own**2).sum() * self._weights.min() ** 2
        return columns @ (turns / np.sqrt(np.where(sizes > least, sizes, np.inf))[:, None]) @ turns.mT

    def batches(self, count: int, seed: int) -> Iterator[Scores]:
        """The scores of the real labels, and then of `count` shuffles."""
        n_columns = self._layout.columns.shape[1]
        for run in splits.chunks(count + 1, max(1, _VALUES_AT_ONCE // (n_columns * max(self._values.shape)))):
            labellings = self._layout.draw(len(run), splits.generator(seed, "labellings", run.start))
            if run.start == 0:
                labellings[0] = self._layout.columns
            along = self._axes(labellings).mT.reshape(-1, len(self._values)) @ self._values
            size = (along**2).reshape(len(run), n_columns, -1).mean(axis=1)
            yield Scores(size, along if n_columns == 1 else None)


def overall_levels(rows: Array, layout: Layout, blocks: Array) -> Array | None:
    """Rows × compounds: the overall level of each one's block where that follows the term; None if it does nowhere."""
    offset = np.zeros(rows.shape)
    for block in pd.unique(blocks):
        levels = OverallLevel(rows[:, blocks == block], layout.others, layout.units if layout.within else None)
        if (level := levels.following(layout.columns)) is not None:
            offset[:, blocks == block] = level.of_samples[:, None]
    return offset if offset.any() else None
