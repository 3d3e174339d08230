"""Who is independent of whom, and what is a nuisance. Every test, fold, shuffle and resample asks this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from metabostat.core.arrays import Array, first_rows, indicators
from metabostat.core.decisions.decision import Decision
from metabostat.design.fixed_effects import FixedEffects, averaging_matrix, with_indicators
from metabostat.design.nuisance import Nuisance
from metabostat.design.null_scheme import NullScheme
from metabostat.design.repeats import mostly_spans
from metabostat.design.splits import linked_codes, spans_levels, stratified_folds

STRATUM_SIZE = 8
_LEAST_SHUFFLED = 0.75


@dataclass(frozen=True)
class Design:
    """The dependence among the samples of one analysis. Codes run 0, 1, ... in the order of the rows.

    Attributes:
        ids: The samples.
        subjects: A code per row, shared by the samples of one subject.
        clusters: A code per row, shared by the subjects of one cage or litter; `subjects` if there are none.
        units: A code per row, shared by what must stay in one fold: a cluster, and rows that are identical.
        nuisance: The batches, the run order and the covariates. In a merged study, those of every block.
        subject_labels: Each sample's subject, named after its source; None if every sample is its own subject.
        cluster_labels: Each sample's cluster likewise, or None.
        about_batches: Decisions on the batches and the run order.
        about_repeats: Decisions on the repeats and clusters that were found, which belong in a headline.
        technical: For each block of a merged study, its own batches and run order.
    """

    ids: pd.Index
    subjects: Array
    clusters: Array
    units: Array
    nuisance: Nuisance
    subject_labels: pd.Series | None = None
    cluster_labels: pd.Series | None = None
    about_batches: tuple[Decision, ...] = ()
    about_repeats: tuple[str, ...] = ()
    technical: Mapping[str, Nuisance] = field(default_factory=dict)

    @property
    def decisions(self) -> tuple[str, ...]:
        """What was done without being asked for, each with the argument that undoes it."""
        return (*self.about_batches, *self.about_repeats)

    @property
    def unadjusted(self) -> tuple[str, ...]:
        """The decisions that leave the run order unadjusted for, which belong in a headline."""
        codes = ("run_order_confounded", "run_order_unreadable")
        return tuple(each for each in self.about_batches if each.code in codes)

    @staticmethod
    def of_rows(ids: pd.Index, copies: Array, subjects: Array | None = None, cells: Array | None = None) -> "Design":
        """The design of rows in canonical order, with no nuisance.

        A subject that is wholly a copy of others in its cell is one subject with them. A single row copied between
        two subjects only keeps them in one fold.
        """
        own = np.arange(len(ids)) if subjects is None else pd.factorize(subjects)[0]
        twins = copies if cells is None else pd.factorize(copies * (cells.max() + 1) + cells)[0]
        has_original = np.bincount(own, np.bincount(twins)[twins] == 1) > 0
        merged = linked_codes(own, np.where(has_original[own], -1 - np.arange(len(ids)), twins))
        return Design(ids, merged, merged, linked_codes(own, copies), Nuisance(ids))

    def take(self, rows: Array) -> "Design":
        """The design of these rows, given as positions, with its codes numbered afresh."""
        subjects, clusters, units = (
            pd.factorize(codes[rows])[0] for codes in (self.subjects, self.clusters, self.units)
        )
        return replace(
            self,
            ids=self.ids[rows],
            subjects=subjects,
            clusters=clusters,
            units=units,
            nuisance=self.nuisance.take(rows),
            subject_labels=None if self.subject_labels is None else self.subject_labels.iloc[rows],
            cluster_labels=None if self.cluster_labels is None else self.cluster_labels.iloc[rows],
            technical={block: own.take(rows) for block, own in self.technical.items()},
        )

    def for_block(self, block: str | None) -> "Design":
        """The design of one block's features, which the batches and run order of the other blocks cannot affect."""
        if block is None or block not in self.technical:
            return self
        shared = self.nuisance.without({name for own in self.technical.values() for name in own.by_name})
        return replace(self, nuisance=self.technical[block].joined(shared), technical={})

    def replicates(self, values: Array) -> Array:
        """The independent replicates of a term: its subjects if it varies within them, and otherwise its clusters."""
        return self.subjects if mostly_spans(values, self.subjects) else self.clusters

    def is_paired(self, values: Array) -> bool:
        """Whether most replicates were measured at more than one of `values`."""
        return bool(spans_levels(values, self.replicates(values)).mean() >= 0.5)

    def folds(self, strata: Array | None, n_folds: int, rng: np.random.Generator) -> Array:
        """A fold per row. Units stay whole, and the folds are stratified by the integer codes in `strata`."""
        return stratified_folds(self.units, strata, n_folds, rng)

    def null_scheme(self, codes: Array, numbers: Array | None = None, block_size: int = STRATUM_SIZE) -> NullScheme:
        """How the labels of a term are shuffled.

        Args:
            codes: An integer per row, equal for equal labels.
            numbers: Rows × responses: the term as numbers. By default, the indicators of `codes`.
            block_size: The replicates in a block of like covariates. Smaller blocks match better, and allow fewer
                shuffles.
        """
        numbers = indicators(codes) if numbers is None else numbers
        return NullScheme(codes, self.replicates(codes), self._exchangeability_blocks(codes, numbers, block_size))

    def _exchangeability_blocks(self, values: Array, numbers: Array, size: int) -> Array:
        """A code per row for the block that its label may not leave in a shuffle.

        A block holds the replicates that share the nuisance factors, and whose other covariates predict the outcome
        about equally well. Shuffles then stay as confounded as the real labels. Free ones would not, and adjusted
        data fit such labels worse than they fit the real ones, even with no effect at all. These are the strata of
        a propensity score (Rosenbaum 1984, J Am Stat Assoc 79:565).
        """
        if not self.nuisance.names:
            return np.zeros(len(values), dtype=int)
        replicates = self.replicates(values)
        blocks, matched = self._shared_factors(values, replicates)
        covariates = _between_replicates(self.nuisance.without(matched), replicates)
        within_blocks, given_covariates = FixedEffects([blocks], covariates[:, :0]), FixedEffects([blocks], covariates)
        if given_covariates.rank > within_blocks.rank:
            outcome = averaging_matrix(replicates) @ numbers
            fitted = within_blocks.residuals(outcome) - given_covariates.residuals(outcome)
            axis = np.linalg.svd(fitted, full_matrices=False)[2][0]
            propensity = pd.Series((fitted @ (axis * np.sign(axis[np.abs(axis).argmax()]))).round(10))
            ranks = propensity.groupby(blocks).rank(method="min").to_numpy(dtype=int)
            blocks = pd.factorize(blocks * len(blocks) + (ranks - 1) // size)[0]
        return blocks[replicates]

    def _shared_factors(self, values: Array, replicates: Array) -> tuple[Array, list[str]]:
        """A code per replicate for its levels of as many factors as leave labels to exchange, and those factors."""
        first = first_rows(replicates)
        blocks, matched = np.zeros(len(first), dtype=int), []
        for name, column in self.nuisance.factors.items():
            levels = column.cat.codes.to_numpy(dtype=int)
            if spans_levels(levels, replicates).mean() >= 0.5:
                continue
            finer = pd.factorize(blocks * (levels.max() + 1) + levels[first])[0]
            can_move = spans_levels(values, finer[replicates])[finer]
            if column.name == self.nuisance.batch or can_move.mean() >= _LEAST_SHUFFLED:
                blocks = finer
                matched += [] if spans_levels(levels, replicates).any() else [str(name)]
        return blocks, matched


def _between_replicates(nuisance: Nuisance, replicates: Array) -> Array | sparse.csr_array:
    """Each replicate's mean of the nuisance columns, less the columns that vary mostly within replicates."""
    columns = with_indicators(nuisance.quantities, nuisance.factor_codes)
    means = averaging_matrix(replicates) @ columns
    between, total = ((each * each).mean(axis=0) - each.mean(axis=0) ** 2 for each in (means, columns))
    return means[:, np.flatnonzero(between > total / 2)]
