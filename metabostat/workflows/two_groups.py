"""A prepared study of two groups with its design: the start of a panel, and of the plan of a next study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.groups import Groups
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.featurewise.level import OverallLevel
from metabostat.preprocess import Prepared
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess.normalise import natural_log
from metabostat.preprocess.presence import presence_in_best_group

LEVEL = "(overall level)"
_FEWEST_UNITS = 3


@dataclass(frozen=True)
class TwoGroups:
    """Rows are in order of ID, and columns in order of name.

    Attributes:
        design: With the samples' overall level among the nuisance, if that differs between the groups.
        table: The prepared values, with gaps.
        steps: The recipe's other steps, learned from all the rows.
        passed: Which features pass every filter in all the rows.
    """

    prepared: Prepared
    groups: Groups
    design: Design
    table: pd.DataFrame
    steps: FoldPreprocessor
    passed: Array
    ledger: pd.DataFrame

    @cached_property
    def y(self) -> Array:
        return self.groups.codes.to_numpy()

    @cached_property
    def values(self) -> pd.DataFrame:
        """The features that passed, normalised and transformed, with their gaps."""
        observed = self.steps.observed(self.table.to_numpy(), self.table.index)
        return pd.DataFrame(observed, self.table.index, self.table.columns).loc[:, self.passed]

    @cached_property
    def complete(self) -> pd.DataFrame:
        """The same with the gaps filled."""
        complete = self.steps.complete(self.table.to_numpy(), self.table.index)
        return pd.DataFrame(complete, self.table.index, self.table.columns).loc[:, self.passed]

    @property
    def level_differs(self) -> bool:
        return LEVEL in self.design.nuisance.names

    @staticmethod
    def of(prepared: Prepared, groups: Groups, subject: Subject, covariates: Sequence[str]) -> "TwoGroups":
        labels, recipe = groups.labels.rename(groups.column), prepared.recipe
        design = find_design(prepared.study, labels.to_frame(), subject, covariates, adjust_batch=recipe.adjust_batch)
        for level in groups.levels:
            if (count := len(np.unique(design.units[labels == level]))) < _FEWEST_UNITS:
                raise InputError(
                    f'Group "{level}" of "{groups.column}" has {count} independent subjects (repeats, cage mates and '
                    f"identical rows count once), and {_FEWEST_UNITS} are needed. Measure more, or pool groups."
                )
        table = prepared.study.intensities.loc[labels.index].sort_index(axis=1)
        steps = FoldPreprocessor(prepared, table.columns).fit(table.to_numpy(), table.index)
        presence = presence_in_best_group(table.notna().to_numpy(), groups.codes.to_numpy())
        absent = steps.usable_ & ((presence < (recipe.group_presence or 0)) | (presence == 0))
        ledger = join_ledgers(
            prepared.ledger,
            ledger_rows("sample", groups.left_out.index, groups.left_out),
            steps.ledger(),
            ledger_rows("feature", table.columns[absent], "group presence", presence[absent], recipe.group_presence),
        )
        passed = steps.usable_ & ~absent
        require_features(passed.sum(), ledger)
        found = TwoGroups(prepared, groups, design, table, steps, passed, ledger)
        return found._with_level() if prepared.guards_overall_level else found

    def _with_level(self) -> "TwoGroups":
        values, design = self.values.to_numpy(), self.design
        logs = natural_log(values, "raw") if self.steps.scale == "raw" else values
        within = design.replicates(self.y) if design.is_paired(self.y) else None
        level = OverallLevel(logs, design.nuisance.matrix, within).following(self.y[:, None])
        if level is None or not level.differs(0):
            return self
        nuisance = replace(design.nuisance, columns=design.nuisance.columns.assign(**{LEVEL: level.of_samples}))
        return replace(self, design=replace(design, nuisance=nuisance))


def as_given(levels: object, found: str) -> object:
    """A group for the settings: the list of levels if several were pooled, and otherwise its name."""
    return [str(level) for level in levels] if isinstance(levels, list | tuple) else found


def check_share(name: str, value: object, example: float) -> None:
    """Refuse a setting that is not strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as {example:g}; got {value!r}.")
