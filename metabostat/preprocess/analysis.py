"""The prepared values, design and ledger of one analysis. Every workflow builds its own here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.aligning import labels_where, private_copy, rows_of, values_of
from metabostat.core.arrays import Array, column_medians, count_present
from metabostat.core.blocks import block_names
from metabostat.core.decisions import tests as decide
from metabostat.core.outcome import Outcome, OutcomeColumns, read_outcome
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.design.fixed_effects import FixedEffects, partial_f_test
from metabostat.design.nuisance import as_terms, factor_codes
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess.level import (
    FEWEST_FEATURES,
    censored_levels,
    comparable_logs,
    least_variant_set,
    levels_of_amounts,
    overall_levels,
    some_features,
)
from metabostat.preprocess.normalise import divide
from metabostat.preprocess.preparation import prepare
from metabostat.preprocess.prepared import Prepared
from metabostat.preprocess.presence import PresenceRule
from metabostat.preprocess.recipe import Recipe

_ELIMINATION_STEPS = 3
_CHANGED_P = 0.01


@dataclass(frozen=True)
class BlockValues:
    """The features of one block that passed the filters, as they are tested.

    Attributes:
        name: That of the block, or None in a study that is not merged.
        columns: Their positions among the columns of `Analysis.values`.
        values: Samples × features, with gaps as NaN.
        limits: Samples (or 1) × features: the lowest value that could have been seen.
        design: With this block's own batches and run order.
    """

    name: str | None
    columns: Array
    values: Array
    limits: Array
    design: Design


@dataclass(frozen=True)
class Analysis:
    """The samples that a question is about, after every step of the recipe but imputation.

    Rows are in order of sample ID and columns in order of name, so that the order in a file cannot matter.

    Attributes:
        prepared: The study after the steps that run once.
        variables: Samples × what is asked about: categories for factors, and floats for quantities.
        design: The subjects, clusters and nuisance of those samples.
        outcome: What is predicted, unless the question is a formula.
        left_out: Why each other biological sample takes no part.
    """

    prepared: Prepared
    variables: pd.DataFrame
    design: Design
    outcome: Outcome | None = None
    left_out: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))

    @staticmethod
    def of_outcome(
        study: Study | Prepared,
        *,
        group: str | None = None,
        outcome: str | OutcomeColumns | None = None,
        reference: object = None,
        case: object = None,
        subject: Subject = None,
        covariates: str | Sequence[str] | None = (),
        recipe: Recipe | None = None,
    ) -> "Analysis":
        """Prepare a study, read the outcome and find its design. The arguments are those of `compare_methods`."""
        study = study.study if isinstance(study, Prepared) else study
        require_study(study)
        if group is not None and outcome is None and group not in study.samples:
            read_outcome(study, group)  # a misspelt name is reported before any filter can fail
        prepared = prepare(study, recipe)
        found = read_outcome(prepared.study, group, outcome, reference, case)
        found.check_covariates(as_names(covariates))
        adjust_batch = prepared.recipe.adjust_batch
        design = find_design(prepared.study, found.columns, subject, covariates, adjust_batch=adjust_batch)
        return Analysis(prepared, found.columns, design, found, found.left_out)

    def take(self, rows: Array) -> "Analysis":
        """The analysis of these rows alone, given as positions."""
        outcome = None if self.outcome is None else self.outcome.take(rows)
        return replace(self, variables=self.variables.iloc[rows], design=self.design.take(rows), outcome=outcome)

    # Filters

    @cached_property
    def measured(self) -> pd.DataFrame:
        """Samples × every feature, before the steps that learn from samples. Folds start from this."""
        table = rows_of(self.prepared.study.intensities, self.design.ids)
        return private_copy(table) if table.columns.is_monotonic_increasing else table.sort_index(axis=1)

    @cached_property
    def n_present(self) -> Array:
        """How many values each column of `measured` has."""
        return count_present(self.measured.to_numpy())

    @cached_property
    def steps(self) -> FoldPreprocessor:
        """The remaining steps of the recipe, learned from all the samples."""
        return FoldPreprocessor(self.prepared, self.measured.columns).fit(self.measured.to_numpy(), self.design.ids)

    @cached_property
    def presence_rule(self) -> PresenceRule:
        nuisance = self.design.nuisance
        factors = factor_codes(self.variables, nuisance.without(nuisance.batches).by_name)
        sizes = [np.bincount(codes).min() / len(codes) for codes in factors]
        return PresenceRule(self.prepared.recipe.min_group_presence, min([0.5, *sizes]))

    @cached_property
    def passed(self) -> Array:
        """A mask of the columns of `measured` that passed every filter."""
        passed = self.steps.usable_.copy()
        if (self.n_present < len(self.measured)).any():
            shares, limit = self._presence
            passed &= shares >= limit
        if not passed.any():
            require_features(0, self.ledger)
        return passed

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """Each dropped feature or sample, with the rule and the value that dropped it."""
        shares, limit = self._presence
        parts = [self.prepared.ledger, *self.steps.ledger_parts()]
        if len(self.left_out):
            parts.insert(1, ledger_rows("sample", self.left_out.index, self.left_out))
        if (rare := self.steps.usable_ & (shares < limit)).any():
            parts.append(
                ledger_rows("feature", self.measured.columns[rare], "group presence", shares[rare], round(limit, 6))
            )
        return join_ledgers(*parts)

    @cached_property
    def _presence(self) -> tuple[Array, float]:
        groups = None if self.outcome is None else self.outcome.strata(self.outcome.y)
        return self.presence_rule.shares_and_limit(self.measured.to_numpy(), groups, self.n_present)

    @cached_property
    def features(self) -> pd.Index:
        """Those that passed, in the study's own order."""
        names = self.prepared.study.intensities.columns
        return names if self.passed.all() else names[names.isin(self.measured.columns[self.passed])]

    @property
    def decisions(self) -> tuple[str, ...]:
        """What the preparation, the design and the presence rule did without being asked."""
        found = [*self.prepared.decisions, *self.design.decisions]
        if n_changed := self._normalised[2]:
            found.append(decide.reference_refined(n_changed))
        if n_rare := int((self.steps.usable_ & ~self.passed).sum()):
            found.append(self.presence_rule.decision(n_rare, int(self.steps.usable_.sum()), len(self.design.ids)))
        return tuple(found)

    # Values

    @property
    def scale(self) -> str:
        """The intensity scale of `values`."""
        return self.steps.scale

    @property
    def scale_or_glog(self) -> str:
        """That scale, or "glog" if `values` are generalised logs."""
        return "glog" if self.prepared.transform == "glog" else self.scale

    @cached_property
    def values(self) -> pd.DataFrame:
        """Samples × the features that passed: normalised and transformed, with gaps as NaN."""
        observed = self.steps.transformed(self._normalised[0])
        return pd.DataFrame(
            self._passing(observed), self.design.ids, labels_where(self.measured.columns, self.passed), copy=False
        )

    @property
    def untransformed(self) -> pd.DataFrame:
        """`values`, before any logarithm."""
        return pd.DataFrame(self._passing(self._normalised[0]), self.design.ids, self.values.columns)

    @cached_property
    def blocks(self) -> list[BlockValues]:
        """`values`, block by block. A study that is not merged is one block."""
        values, limits = self.values.to_numpy(), self._passing(self.steps.transformed(self._normalised[1]))
        names = block_names(self.prepared.study.features)
        if names is None:
            return [BlockValues(None, np.arange(values.shape[1]), values, limits, self.design)]
        own = names[self.values.columns]
        return [
            BlockValues(name, columns, values[:, columns], limits[:, columns], self.design.for_block(name))
            for name, columns in own.groupby(own).indices.items()
        ]

    def _passing(self, X: Array) -> Array:
        return X if self.passed.all() else X[:, self.passed]

    @cached_property
    def _normalised(self) -> tuple[Array, Array, int]:
        """The values and their limits on the study's scale, and how many reference features were found to change."""
        X, steps, scale, n_changed = self.measured.to_numpy(), self.steps, self.steps.input_scale, 0
        values, limits = steps.normalised(X, self.design.ids), steps.detection_limits(X, self.design.ids)
        for block, reference in steps.references:
            logs = comparable_logs(values[:, reference], scale)
            levels, unchanged = self._levels_of_unchanged(logs, self.design.for_block(block.name))
            if not unchanged.all():
                levels -= np.nan_to_num(column_medians((logs - column_medians(logs)).T))  # what gaps add to both
                values, limits = (_less_levels(each, levels, block.amounts, scale) for each in (values, limits))
                n_changed += int((~unchanged).sum())
        return values, limits, n_changed

    def _levels_of_unchanged(self, logs: Array, design: Design) -> tuple[Array, Array]:
        """The median log ratio of the reference features that do not follow the variables, and which those are.

        This is the elimination strategy of Kadota et al. (2012, Algorithms Mol Biol 7:5). At least half are kept.
        """
        (reduced, full), ratios = self._without_and_with_variables(design), logs - column_medians(logs)
        unchanged = np.ones(logs.shape[1], dtype=bool)
        for _ in range(_ELIMINATION_STEPS):
            levels = np.nan_to_num(column_medians(ratios[:, unchanged].T))
            p = np.nan_to_num(partial_f_test(np.nan_to_num(ratios - levels[:, None]), reduced, full)[1], nan=1.0)
            unchanged = p >= min(_CHANGED_P, np.median(p))
        return np.nan_to_num(column_medians(ratios[:, unchanged].T)), unchanged

    def _without_and_with_variables(self, design: Design) -> tuple[FixedEffects, FixedEffects]:
        nuisance = design.nuisance
        return nuisance.without(nuisance.covariates).fixed_effects(), nuisance.joined(
            as_terms(self.variables)
        ).fixed_effects()

    # The overall level

    def leaves_level_open(self, block: BlockValues) -> bool:
        """Whether the user has not said what a block's level is, so that it may be biology or dilution."""
        own = next(each for each in self.steps.blocks if each.name == block.name)
        is_open = own.level_is_open or block.name in self.prepared.diluted
        return is_open and self._amounts(block).sum() >= FEWEST_FEATURES

    @cached_property
    def measured_levels(self) -> pd.Series:
        """Each sample's median log ratio over all of `measured`, which the audit reads too."""
        return levels_of_amounts(self.measured, self.prepared.amounts, self.prepared.study.intensity_scale)

    def overall_level(self, block: BlockValues) -> BlockValues:
        """Each sample's median log ratio before any normalisation, as a block of one feature."""
        is_as_measured = self.prepared.recipe.batch_correction is None and self.prepared.transform != "glog"
        if is_as_measured and block.values.shape == self.measured.shape:
            levels = self.measured_levels.to_numpy()
        else:
            table = self._not_normalised.iloc[:, block.columns[self._amounts(block)]]
            levels = overall_levels(some_features(table), self.scale)
        levels = np.nan_to_num(levels)[:, None]
        return replace(block, columns=np.zeros(1, dtype=int), values=levels, limits=levels.min(axis=0, keepdims=True))

    def other_reading(self, block: BlockValues) -> BlockValues:
        """The block normalised, or if it was, with the part of its level that follows the variables put back."""
        amounts = self._amounts(block)
        if block.name in self.prepared.diluted:
            (reduced, full), removed = self._without_and_with_variables(block.design), self.overall_level(block).values
            levels = (full.residuals(removed) - reduced.residuals(removed))[:, 0]
        else:
            logs = comparable_logs(block.values[:, amounts], self.scale)
            steady = logs[:, least_variant_set(logs)]
            levels = censored_levels(steady[:, self._levels_of_unchanged(steady, block.design)[1]])
        values, limits = (_less_levels(each, levels, amounts, self.scale) for each in (block.values, block.limits))
        return replace(block, values=values, limits=limits)

    @cached_property
    def _not_normalised(self) -> pd.DataFrame:
        if not self.prepared.diluted:
            return self.values
        logs = self._passing(self.steps.transformed(self.measured.to_numpy()))
        return pd.DataFrame(logs, self.design.ids, self.values.columns, copy=False)

    def _amounts(self, block: BlockValues) -> Array:
        return values_of(self.prepared.amounts, self.values.columns)[block.columns]


def _less_levels(values: Array, levels: Array, columns: Array, scale: str) -> Array:
    """A table of one row or of all, with these levels of `comparable_logs` taken out of some columns."""
    found = np.broadcast_to(values, (len(levels), values.shape[1])).copy()
    own, levels = found[:, columns], levels[:, None]
    found[:, columns] = own - levels if scale == "unknown" else divide(own, np.exp(levels), scale)
    return found
