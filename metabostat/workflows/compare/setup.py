"""From a study and the user's arguments to a procedure that is ready to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.arms.builtin import Arm
from metabostat.core import splits
from metabostat.core.errors import InputError
from metabostat.core.groups import Groups, find_groups
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.preprocess import Audit, Recipe, audit, join_ledgers, ledger_rows, prepare, require_features
from metabostat.resampling.data import Data
from metabostat.resampling.procedure import Screened, TwoGroupProcedure
from metabostat.resampling.reported import screen_all_rows
from metabostat.univariate import Observations, covariate_matrix, restrict_to_pairs


@dataclass(frozen=True)
class Question:
    """Which groups are compared, and how features are tested."""

    group: str
    reference: object
    case: object
    subject: str | None
    covariates: Sequence[str]
    test: str
    fdr: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "covariates", tuple(as_names(self.covariates)))
        if not 0 < self.fdr < 1:
            raise InputError(f"fdr must lie between 0 and 1, such as 0.05; got {self.fdr!r}.")


@dataclass(frozen=True)
class Setup:
    """A procedure, and what its filters do to all the samples."""

    groups: Groups
    procedure: TwoGroupProcedure
    screened: Screened
    ledger: pd.DataFrame
    audit: Audit

    @property
    def passed(self) -> pd.Index:
        """The features that passed every filter, in order of name."""
        return self.procedure.data.names[self.screened.passed[0]]

    @property
    def in_study_order(self) -> pd.Index:
        return self.procedure.prepared.study.intensities.columns.intersection(self.passed, sort=False)


def set_up(study: Study, question: Question, recipe: Recipe, arms: dict[str, Arm], engine: str, seed: int) -> Setup:
    """Check the design, prepare the study, and run the filters. Rows and columns are sorted by name from here on."""
    contrast = (question.group, question.reference, question.case, question.subject)
    if not recipe.exclude_samples:  # so that a mistake in naming the groups is reported before any filter's
        find_groups(study, *contrast)
    prepared = prepare(study, recipe)
    groups = restrict_to_pairs(find_groups(prepared.study, *contrast))
    ids = groups.labels.index
    checks = audit(study.subset(ids), groups.column, subject=question.subject, covariates=question.covariates)
    checks.refuse_confounding()
    covariates = covariate_matrix(study, groups, question.covariates)
    if engine == "r":
        for package in ("ropls", "penalized", "car"):
            r.require(package)
        if groups.paired or covariates is not None:
            raise InputError('engine="r" runs the published analysis, which has no pairs or covariates. Use "auto".')

    table = prepared.study.intensities.loc[ids].sort_index(axis=1)
    units, classes = splits.unit_codes(table, groups.subjects, groups.copies), np.array(groups.levels, dtype=object)
    X = np.ascontiguousarray(table.to_numpy())
    data = Data(X, groups.codes.to_numpy(), units, classes, ids, table.columns, np.arange(len(ids)))
    data.require_replicates()
    observations = Observations.of(groups, table)
    procedure = TwoGroupProcedure(
        data, prepared, observations, covariates, arms, question.test, question.fdr, engine == "r", seed
    )
    screened = screen_all_rows(procedure)
    absent = screened.steps.usable_ & ~screened.passed[0]
    ledger = join_ledgers(
        prepared.ledger,
        ledger_rows("sample", groups.left_out.index, groups.left_out),
        screened.steps.ledger(),
        ledger_rows(
            "feature", data.names[absent], "group presence", screened.presence[0, absent], recipe.min_group_presence
        ),
    )
    require_features(screened.passed.sum(), ledger)
    return Setup(groups, procedure, screened, ledger, checks)


def with_recipe(setup: Setup, recipe: Recipe, transform: str | None) -> Setup:
    """The same samples and QC filters, with other steps inside the fold."""
    prepared = replace(setup.procedure.prepared, recipe=recipe, transform=transform)
    procedure = replace(setup.procedure, prepared=prepared, r_battery=False)
    return replace(setup, procedure=procedure, screened=screen_all_rows(procedure))
