"""From a study and the user's arguments to a procedure that is ready to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.arms.base import Arm
from metabostat.arms.fold import Screened, Split
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import Outcome, OutcomeColumns, read_outcome
from metabostat.core.study import Study
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.featurewise.table import outcome_tests
from metabostat.models.spreads import dispersions_differ
from metabostat.preprocess import Prepared, Recipe, prepare
from metabostat.preprocess import analysis as shared_analysis
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.resampling.procedure import FoldProcedure, JointProcedure, Testing, presence

_LARGEST_LOG = 500


@dataclass(frozen=True)
class Question:
    """What is predicted, and what the user said about the design."""

    group: str | None = None
    outcome: str | OutcomeColumns | None = None
    reference: object = None
    case: object = None
    subject: Subject = None
    covariates: str | Sequence[str] | None = ()

    def first_look(self, study: Study, recipe: Recipe) -> Outcome:
        """The outcome before any preparation, so that a mistake in naming it is reported before any filter's."""
        excluded = study.intensities.index.isin(recipe.exclude_samples)
        return self.read(study.subset(study.intensities.index[~excluded]) if excluded.any() else study)

    def read(self, study: Study) -> Outcome:
        return read_outcome(study, self.group, self.outcome, self.reference, self.case)


@dataclass(frozen=True)
class Analysis:
    """All the samples under one preparation: what passes the filters, each feature's test, and the arms' route.

    Rows and columns are sorted by name from here on.
    """

    outcome: Outcome
    design: Design
    prepared: Prepared
    arms: dict[str, Arm]
    testing: Testing
    seed: int

    @cached_property
    def data(self) -> Dataset:
        table = self.prepared.study.intensities.loc[self.design.ids].sort_index(axis=1)
        return Dataset(np.ascontiguousarray(table.to_numpy()), table.columns, self.outcome, self.design)

    @cached_property
    def _filtered(self) -> tuple[pd.Index, pd.DataFrame]:
        data = self.data
        steps = FoldPreprocessor(self.prepared, data.names).fit(data.X, data.ids)
        shares = presence(data.X, data, data.y[None])[0]
        passed = shared_analysis.Analysis(self.prepared, self.outcome.columns, self.design, self.outcome).passed
        absent = steps.usable_ & ~passed
        ledger = join_ledgers(
            self.prepared.ledger,
            ledger_rows("sample", self.outcome.left_out.index, self.outcome.left_out),
            steps.ledger(),
            ledger_rows("feature", data.names[absent], "group presence", shares[absent], steps.recipe.group_presence),
        )
        require_features(passed.sum(), ledger)
        return data.names[passed], ledger

    @property
    def passed(self) -> pd.Index:
        """The features that passed every filter, in order of name."""
        return self._filtered[0]

    @property
    def ledger(self) -> pd.DataFrame:
        return self._filtered[1]

    @property
    def in_study_order(self) -> pd.Index:
        return self.prepared.study.intensities.columns.intersection(self.passed, sort=False)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The test of each feature that passed."""
        testing, outcome = self.testing, self.outcome
        shared = shared_analysis.Analysis(self.prepared, outcome.columns, self.design, outcome, outcome.left_out)
        table = outcome_tests(shared, testing.test, fdr=testing.fdr, engine=testing.engine)
        attrs, table = table.attrs, table.sort_index()
        table.attrs = attrs | {"level_suspected": False}
        return table

    @cached_property
    def route(self) -> FoldProcedure:
        """Paired groups are modelled within subjects, and so without the subjects that have one group only."""
        data, for_models = self.data, self.prepared
        paired = data.outcome.classes is not None and self.design.is_paired(data.y)
        if paired:
            data = data.take(np.flatnonzero(splits.spans_levels(data.y, data.replicates)[data.replicates]))
        data.require_replicates()
        can_normalise = self.prepared.study.intensity_scale != "unknown" or np.nanmax(np.abs(data.X)) < _LARGEST_LOG
        if self.tests.attrs["level_suspected"] and can_normalise:
            for_models = replace(self.prepared, recipe=replace(self.prepared.recipe, normalisation="pqn"))
        return FoldProcedure(data, self.prepared, for_models, paired, self.arms, self.testing, self.seed)

    @cached_property
    def screened(self) -> Screened:
        """What the arms are given from all their samples, with the reported tests."""
        data = self.route.data
        screened = self.route.screen(Split(np.zeros(len(data.y), dtype=bool), data.y[None], select=True))
        passed = data.names.isin(self.passed) & ~np.isnan(data.X).all(axis=0)
        p, q = (np.where(passed, self.tests[name].reindex(data.names), np.nan)[None] for name in ("p", "q"))
        return replace(screened, passed=passed[None], run_tests=lambda: (p, q))

    @cached_property
    def spreads_differ(self) -> bool:
        data, X = self.route.data, self.screened.fold.X[:, self.screened.passed[0]]
        return data.outcome.classes is not None and dispersions_differ(X, data.y)


@dataclass(frozen=True)
class Setup:
    """The analysis under the comparison's recipe, then one for each other recipe that an arm carries."""

    analyses: tuple[Analysis, ...]
    names: tuple[str, ...]

    @property
    def main(self) -> Analysis:
        return self.analyses[0]

    @cached_property
    def procedure(self) -> JointProcedure:
        return JointProcedure(tuple(analysis.route for analysis in self.analyses), self.names)

    @property
    def shuffled_procedure(self) -> JointProcedure:
        """What a permutation test runs, on the real labels and the shuffled ones alike."""
        parts = (replace(analysis.route, equal_spreads=analysis.spreads_differ) for analysis in self.analyses)
        return JointProcedure(tuple(parts), self.names)

    def analysis_of(self, arm: str) -> Analysis:
        return next(analysis for analysis in self.analyses if arm in analysis.arms)


def tested_values(prepared: Prepared, ids: pd.Index) -> tuple[pd.DataFrame, str]:
    """These samples, normalised and transformed, with their gaps; and the scale that they are then on."""
    table = prepared.study.intensities.loc[ids].sort_index(axis=1)
    steps = FoldPreprocessor(prepared, table.columns).fit(table.to_numpy(), ids)
    return pd.DataFrame(steps.observed(table.to_numpy(), ids), ids, table.columns), steps.scale


def set_up(
    study: Study, question: Question, recipe: Recipe, arms: dict[str, Arm], testing: Testing, seed: int
) -> Setup:
    """Prepare the study under each recipe, and work out the design of the samples that all of them keep."""
    by_recipe: dict[Recipe, dict[str, Arm]] = {recipe: {}}
    for name, arm in arms.items():
        own = recipe if arm.recipe is None else Recipe.for_workflow(arm.recipe, "auto", "half_minimum")
        by_recipe.setdefault(own, {})[name] = arm
    preparations = [prepare(study, each) for each in by_recipe]
    outcome = question.read(preparations[0].study)
    for prepared, sharing in zip(preparations, by_recipe.values(), strict=True):
        if len(lost := outcome.observed.index.difference(prepared.study.intensities.index)):
            raise InputError(
                f"The recipe of {listed(sharing)} leaves out {listed(lost)}, and all arms need the same samples. "
                "Exclude them in the comparison's own recipe."
            )
    arguments = (preparations[0].study, outcome.columns, question.subject, question.covariates)
    design, analyses = find_design(*arguments, adjust_batch=recipe.adjust_batch), []
    for prepared, (own, sharing) in zip(preparations, by_recipe.items(), strict=True):
        nuisance = design.nuisance
        if own.adjust_batch != recipe.adjust_batch:
            nuisance = find_design(*arguments, adjust_batch=own.adjust_batch).nuisance
        analyses.append(Analysis(outcome, replace(design, nuisance=nuisance), prepared, sharing, testing, seed))
    return Setup(tuple(analyses), tuple(arms))
