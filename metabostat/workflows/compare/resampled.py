"""The cross-validation, permutations and bootstrap of a comparison."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count, listed
from metabostat.core.sheet import require_column
from metabostat.core.study import Study
from metabostat.design.dataset import Dataset
from metabostat.resampling.bootstrap import selection_frequencies
from metabostat.resampling.cross_validation import Folds, HeldOut, cross_validate, draw_partitions
from metabostat.resampling.permutations import Null, Shuffles, permutation_null
from metabostat.workflows.compare.setup import Analysis, Setup


@dataclass(frozen=True)
class Plan:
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
class Resampled:
    """Each arm's held-out results, their permutation test, and the selection frequencies of some arms.

    Attributes:
        frequencies: By feature, the share of resamples that select that `feature`, and any ion of its `compound`.
        compounds: The table of `group_features`.
    """

    held_out: list[HeldOut]
    null: Null
    frequencies: dict[str, pd.DataFrame]
    compounds: pd.DataFrame


def resample(
    setup: Setup, plan: Plan, partitions: list[Array], compounds: pd.DataFrame, n_jobs: int | None
) -> Resampled:
    procedure, seed = setup.procedure, setup.main.seed
    held_out = cross_validate(procedure, procedure.data, partitions, select=True, n_jobs=n_jobs)
    null = Null.untested(len(setup.names))
    if plan.n_permutations:
        shuffles = Shuffles(
            plan.n_permutations, seed, procedure.batch, count_selected=True, fixed_folds=plan.holds_out_a_column
        )
        null = permutation_null(setup.shuffled_procedure, procedure.data, partitions[0], shuffles, n_jobs=n_jobs)
    frequencies = {
        name: _bootstrap(setup.analysis_of(name), name, plan.n_bootstraps, compounds, n_jobs)
        for name, arm in procedure.arms.items()
        if arm.bootstrapped
    }
    return Resampled(held_out, null, frequencies, compounds)


def _bootstrap(analysis: Analysis, name: str, count: int, compounds: pd.DataFrame, n_jobs: int | None) -> pd.DataFrame:
    if not count:
        return pd.DataFrame(columns=["feature", "compound"], dtype=float)
    fold, passed = analysis.screened.fold, analysis.screened.offered[0]
    data = replace(fold.data, X=np.ascontiguousarray(fold.X[:, passed]), names=fold.data.names[passed])
    compound = pd.factorize(compounds.loc[data.names, "compound"])[0]
    learner = analysis.arms[name].learner(data, analysis.seed)
    return selection_frequencies(learner, data, compound, count, analysis.seed, n_jobs)
