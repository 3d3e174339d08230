"""The arms of a comparison, each with the analysis under its recipe, and their resampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.arms.base import Arm
from metabostat.arms.fold import Screened, Split
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count, listed
from metabostat.core.outcome import Outcome
from metabostat.core.sheet import require_column
from metabostat.core.study import Study
from metabostat.design.dataset import Dataset
from metabostat.design.designing import Subject, find_design
from metabostat.design.splits import Folds
from metabostat.featurewise.table import outcome_tests
from metabostat.models.spreads import dispersions_differ
from metabostat.preprocess import Recipe, prepare
from metabostat.preprocess.analysis import Analysis
from metabostat.resampling.bootstrap import selection_frequencies
from metabostat.resampling.engine import draw_partitions
from metabostat.resampling.permutations import Null, Shuffles, permutation_null
from metabostat.resampling.procedure import FeatureTesting, FoldProcedure, JointProcedure


@dataclass(frozen=True)
class ResamplingPlan:
    """How much resampling to do, and on which folds. The fields are the arguments of `compare_methods`."""

    cv: Folds | None
    n_folds: int
    n_repeats: int
    n_permutations: int = 0
    n_bootstraps: int = 0

    def __post_init__(self) -> None:
        for name, least in {"n_folds": 2, "n_repeats": 1, "n_permutations": 0, "n_bootstraps": 0}.items():
            check_count(name, getattr(self, name), least)

    @property
    def holds_out_a_column(self) -> bool:
        return isinstance(self.cv, str)

    def partitions(self, data: Dataset, study: Study, seed: int) -> list[Array]:
        """Fold labels for each repeat. A splitter sees the samples in order of ID."""
        cv = self.n_folds if self.cv is None else self.cv
        if self.holds_out_a_column:
            cv = require_column(study.samples, self.cv, "cv")[data.ids]
            if cv.isna().any():
                raise InputError(f'The samples {listed(data.ids[cv.isna()])} have no "{self.cv}" to be held out by.')
        table = pd.DataFrame(data.X, data.ids, data.names, copy=False)
        return draw_partitions(cv, table, data, np.arange(len(table)), seed, self.n_repeats)


@dataclass(frozen=True)
class RecipeArms:
    """The arms that share one recipe, with the analysis of all the samples under it."""

    analysis: Analysis
    arms: dict[str, Arm]
    testing: FeatureTesting
    seed: int

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The test of each feature that passed the filters, in the study's order."""
        testing = self.testing
        return outcome_tests(self.analysis, testing.test, fdr=testing.fdr, engine=testing.engine)

    @cached_property
    def procedure(self) -> FoldProcedure:
        return FoldProcedure.of(self.analysis, self.arms, self.seed, self.testing)

    @cached_property
    def screened(self) -> Screened:
        """What the arms are given from all their samples, with the reported filters and tests."""
        data = self.procedure.data
        screened = self.procedure.screen(Split(np.zeros(len(data.y), dtype=bool), data.y[None], select=True))
        passed = self.analysis.passed & ~np.isnan(data.X).all(axis=0)

        def reported_tests() -> tuple[Array, Array]:
            p, q = np.where(passed, self.tests[["p", "q"]].reindex(data.names).to_numpy().T, np.nan)
            return p[None], q[None]

        return replace(screened, passed=passed[None], run_tests=reported_tests)

    @cached_property
    def spreads_differ(self) -> bool:
        data, X = self.procedure.data, self.screened.fold.X[:, self.screened.passed[0]]
        return data.outcome.classes is not None and dispersions_differ(X, data.y)

    def bootstrap(self, arm: str, n_bootstraps: int, compounds: pd.Series, n_jobs: int | None) -> pd.DataFrame:
        """The share of resamples in which an arm selects each `feature`, and any ion of its `compound`."""
        if not n_bootstraps:
            return pd.DataFrame(columns=["feature", "compound"], dtype=float)
        fold, passed = self.screened.fold, self.screened.passed[0]
        data = replace(fold.data, X=np.ascontiguousarray(fold.X[:, passed]), names=fold.data.names[passed])
        learner, codes = self.arms[arm].learner(data, self.seed), pd.factorize(compounds[data.names])[0]
        with self.arms[arm].named_in_errors():
            return selection_frequencies(learner, data, codes, n_bootstraps, self.seed, n_jobs)


@dataclass(frozen=True)
class Methods:
    """All the arms of a comparison. They share its samples, its outcome and its splits.

    Attributes:
        by_recipe: The comparison's own recipe first, and then each other one that an arm carries.
        arms: In the user's order.
    """

    by_recipe: tuple[RecipeArms, ...]
    arms: dict[str, Arm]

    @staticmethod
    def of(
        study: Study,
        analysis: Analysis,
        arms: dict[str, Arm],
        testing: FeatureTesting,
        seed: int,
        subject: Subject,
        covariates: str | Sequence[str] | None,
    ) -> "Methods":
        """`analysis` is that of the study under the comparison's recipe, given `subject` and `covariates`."""
        recipe = analysis.prepared.recipe
        sharing: dict[Recipe, dict[str, Arm]] = {recipe: {}}
        for name, arm in arms.items():
            own = recipe if arm.recipe is None else Recipe.for_workflow(arm.recipe, "auto", "auto")
            sharing.setdefault(own, {})[name] = arm
        by_recipe = [RecipeArms(analysis, sharing.pop(recipe), testing, seed)]
        for own, own_arms in sharing.items():
            prepared = prepare(study, own)
            if len(lost := analysis.design.ids.difference(prepared.study.intensities.index)):
                raise InputError(
                    f"The recipe of {listed(own_arms)} leaves out {listed(lost)}, and all arms need the same samples. "
                    "Exclude them in the comparison's own recipe."
                )
            found = find_design(prepared.study, analysis.variables, subject, covariates, adjust_batch=own.adjust_batch)
            design = replace(analysis.design, nuisance=found.nuisance)
            by_recipe.append(RecipeArms(replace(analysis, prepared=prepared, design=design), own_arms, testing, seed))
        return Methods(tuple(by_recipe), arms)

    @property
    def main(self) -> RecipeArms:
        return self.by_recipe[0]

    @property
    def outcome(self) -> Outcome:
        assert self.main.analysis.outcome is not None
        return self.main.analysis.outcome

    def with_arm(self, name: str) -> RecipeArms:
        return next(each for each in self.by_recipe if name in each.arms)

    @cached_property
    def procedure(self) -> JointProcedure:
        return JointProcedure(tuple(each.procedure for each in self.by_recipe), tuple(self.arms))

    def permutation_test(self, plan: ResamplingPlan, folds: Array, n_jobs: int | None) -> Null:
        """The whole procedure on the real labels and on shuffled ones, with these folds."""
        if not plan.n_permutations:
            return Null.untested(len(self.arms))
        parts = (replace(each.procedure, equal_spreads=each.spreads_differ) for each in self.by_recipe)
        procedure = JointProcedure(tuple(parts), tuple(self.arms))
        shuffles = Shuffles(
            plan.n_permutations,
            self.main.seed,
            procedure.batch,
            count_selected=True,
            fixed_folds=plan.holds_out_a_column,
        )
        return permutation_null(procedure, procedure.data, folds, shuffles, n_jobs=n_jobs)
