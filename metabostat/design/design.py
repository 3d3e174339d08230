"""Who is independent of whom, and what is a nuisance. Every test, fold, shuffle and resample asks this."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.design.nuisance import Nuisance
from metabostat.design.null_scheme import NullScheme
from metabostat.design.repeats import mostly_spans
from metabostat.design.splits import linked_codes, spans_levels, stratified_folds

_STRATUM_SIZE = 8
_LEAST_SHUFFLED = 0.75


@dataclass(frozen=True)
class Design:
    """The dependence among the samples of one analysis. Codes run 0, 1, ... in the order of the rows.

    Attributes:
        ids: The samples.
        subjects: A code per row, shared by the samples of one subject.
        clusters: A code per row, shared by the subjects of one cage or litter; `subjects` if there are none.
        units: A code per row, shared by what must stay in one fold: a cluster, and rows that are identical.
        nuisance: The batch and the covariates.
        subject_labels: Each sample's subject, named after its source; None if every sample is its own subject.
        cluster_labels: Each sample's cluster likewise, or None.
        about_batches: A sentence on the batches, if they were adjusted for without being asked for.
        about_repeats: Sentences on the repeats and clusters that were found, which belong in a headline.
    """

    ids: pd.Index
    subjects: Array
    clusters: Array
    units: Array
    nuisance: Nuisance
    subject_labels: pd.Series | None = None
    cluster_labels: pd.Series | None = None
    about_batches: tuple[str, ...] = ()
    about_repeats: tuple[str, ...] = ()

    @property
    def decisions(self) -> tuple[str, ...]:
        """What was done without being asked for, each with the argument that undoes it."""
        return (*self.about_batches, *self.about_repeats)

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
        return Design(ids, merged, merged, linked_codes(own, copies), Nuisance(pd.DataFrame(index=ids)))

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
        )

    def replicates(self, values: Array) -> Array:
        """The independent replicates of a term: its subjects if it varies within them, and otherwise its clusters."""
        return self.subjects if mostly_spans(values, self.subjects) else self.clusters

    def is_paired(self, values: Array) -> bool:
        """Whether most replicates were measured at more than one of `values`."""
        return bool(spans_levels(values, self.replicates(values)).mean() >= 0.5)

    def folds(self, strata: Array | None, n_folds: int, rng: np.random.Generator) -> Array:
        """A fold per row. Units stay whole, and the folds are stratified by the integer codes in `strata`."""
        return stratified_folds(self.units, strata, n_folds, rng)

    def null_scheme(self, codes: Array, numbers: Array | None = None, block_size: int = _STRATUM_SIZE) -> NullScheme:
        """How the labels of a term are shuffled.

        Args:
            codes: An integer per row, equal for equal labels.
            numbers: Rows × responses: the term as numbers. By default, the indicators of `codes`.
            block_size: The replicates in a block of like covariates. Smaller blocks match better, and allow fewer
                shuffles.
        """
        numbers = np.eye(codes.max() + 1)[codes] if numbers is None else numbers
        return NullScheme(codes, self.replicates(codes), self.shuffle_blocks(codes, numbers, block_size))

    def shuffle_blocks(self, values: Array, numbers: Array, size: int = _STRATUM_SIZE) -> Array:
        """A code per row for the block that its label may not leave in a shuffle.

        A block holds the replicates that share the nuisance factors, and whose other covariates predict the outcome
        about equally well. Shuffles then stay as confounded as the real labels. Free ones would not, and adjusted
        data fit such labels worse than they fit the real ones, even with no effect at all.

        Args:
            values: A code per row, equal for equal outcomes.
            numbers: Rows × responses: the outcome as numbers.
            size: The replicates in a block of like covariates. Smaller blocks match better, and allow fewer shuffles.
        """
        replicates, matrix = self.replicates(values), self.nuisance.matrix
        if matrix is None:
            return np.zeros(len(values), dtype=int)
        covariates = pd.DataFrame(matrix).groupby(replicates).mean().to_numpy()
        covariates = covariates[:, covariates.var(axis=0) > 0.5]  # the rest vary mostly within replicates
        outcome = pd.DataFrame(numbers).groupby(replicates).mean().to_numpy()
        blocks = self._shared_factors(values, replicates)
        within_blocks = covariates - pd.DataFrame(covariates).groupby(blocks).transform("mean").to_numpy()
        if np.abs(within_blocks).max(initial=0) > 1e-9:
            fitted = within_blocks @ np.linalg.lstsq(within_blocks, outcome, rcond=1e-9)[0]
            axis = np.linalg.svd(fitted, full_matrices=False)[2][0]
            propensity = pd.Series((fitted @ (axis * np.sign(axis[np.abs(axis).argmax()]))).round(10))
            ranks = propensity.groupby(blocks).transform(rankdata, "min").to_numpy(dtype=int)
            blocks = pd.factorize(blocks * len(blocks) + (ranks - 1) // size)[0]
        return blocks[replicates]

    def _shared_factors(self, values: Array, replicates: Array) -> Array:
        """A code per replicate for its levels of the nuisance factors, of as many as leave labels to exchange."""
        first = np.unique(replicates, return_index=True)[1]
        blocks = np.zeros(len(first), dtype=int)
        for _, column in self.nuisance.factors.items():
            levels = column.cat.codes.to_numpy(dtype=int)
            if spans_levels(levels, replicates).mean() >= 0.5:
                continue
            finer = pd.factorize(blocks * (levels.max() + 1) + levels[first])[0]
            can_move = spans_levels(values, finer[replicates])[finer]
            if column.name == self.nuisance.batch or can_move.mean() >= _LEAST_SHUFFLED:
                blocks = finer
        return blocks
