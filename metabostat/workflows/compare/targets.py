"""What a comparison predicts, as read from the sample sheet: groups, or a quantity."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.groups import Groups
from metabostat.core.outcome import Classes, Outcome, Quantities
from metabostat.core.sheet import level_text, require_column
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.featurewise.models.quantity import quantity_tests
from metabostat.featurewise.table import group_tests
from metabostat.preprocess import Prepared
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.workflows.compare.procedure import Testing

_FEWEST_FOR_A_QUANTITY = 6


@dataclass(frozen=True)
class Target(ABC):
    """An outcome with its samples, its test of each feature and its wording.

    Attributes:
        observed: Each sample's group or value, in order of ID, under the name of its column.
        outcome: The same, coded.
        left_out: Why each other biological sample takes no part.
        groups: The groups; None for a quantity.
    """

    observed: pd.Series
    outcome: Outcome
    left_out: pd.Series
    groups: Groups | None

    @property
    def column(self) -> str:
        return str(self.observed.name)

    @abstractmethod
    def test(self, prepared: Prepared, features: pd.Index, design: Design, testing: Testing) -> pd.DataFrame:
        """Each feature's own test in all the samples."""

    @abstractmethod
    def claim(self, design: Design) -> str:
        """What the features may do, in words that follow "the features"."""

    @abstractmethod
    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        """The features of a table of tests, under the words for their direction."""


@dataclass(frozen=True)
class GroupTarget(Target):
    groups: Groups

    @staticmethod
    def of(study: Study, groups: Groups) -> "GroupTarget":
        """The classes keep the type that the sheet has them in, unless they were pooled."""
        as_written = {level_text(value): value for value in study.samples[groups.column].dropna().unique()}
        levels = pd.Index([as_written.get(level, level) for level in groups.levels]).to_numpy()
        outcome = Classes(groups.codes.to_numpy(), levels)
        return GroupTarget(groups.labels.rename(groups.column), outcome, groups.left_out, groups)

    def test(self, prepared: Prepared, features: pd.Index, design: Design, testing: Testing) -> pd.DataFrame:
        return group_tests(
            prepared, features, self.groups, design, testing.test, fdr=testing.fdr, engine=testing.engine
        )

    def claim(self, design: Design) -> str:
        sized = [f'"{level}" ({_size(design, self.observed == level)})' for level in self.groups.levels]
        if len(sized) == 2:
            return f'separate {sized[1]} from {sized[0]} in "{self.column}"'
        return f'separate {", ".join(sized[:-1])} and {sized[-1]} in "{self.column}"'

    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        words = {level: f'Highest in "{level}"' for level in self.groups.levels}
        if len(words) == 2:
            contrast = f'in "{self.groups.case}" than in "{self.groups.reference}"'
            words = {self.groups.case: f"Higher {contrast}", self.groups.reference: f"Lower {contrast}"}
        return {text: tests.index[tests["higher_in"] == level] for level, text in words.items()}


@dataclass(frozen=True)
class QuantityTarget(Target):
    @staticmethod
    def of(study: Study, name: str) -> "QuantityTarget":
        column = require_column(study.samples, name, "outcome")[study.roles == "sample"].sort_index().astype(object)
        values = pd.to_numeric(column, errors="coerce").astype(float)
        given = column.notna() & (column.map(level_text) != "")
        if (unusable := given & ~np.isfinite(values)).any():
            raise InputError(
                f'The outcome "{name}" must hold numbers, and has {listed(column[unusable].unique())}. Correct or '
                f'empty those cells; if they name groups, give the column as group="{name}".'
            )
        values = values[given]
        if len(values) < _FEWEST_FOR_A_QUANTITY or values.nunique() < 2:
            raise InputError(
                f'The outcome "{name}" has {values.nunique()} different values in {len(values)} samples. Predicting it '
                f"needs at least two, in {_FEWEST_FOR_A_QUANTITY} samples."
            )
        left_out = pd.Series(f"no {name} value", column.index[~given], dtype=object)
        return QuantityTarget(values, Quantities(values.to_numpy()[:, None]), left_out, None)

    def test(self, prepared: Prepared, features: pd.Index, design: Design, testing: Testing) -> pd.DataFrame:
        if testing.test != "auto":
            raise InputError(f'test="{testing.test}" compares groups. A quantity gets a linear model; leave test out.')
        values, scale = tested_values(prepared, self.observed.index)
        guard_level = prepared.guards_overall_level
        return quantity_tests(values[features], scale, self.observed, design, guard_level=guard_level, fdr=testing.fdr)

    def claim(self, design: Design) -> str:
        return f'predict "{self.column}" ({_size(design, self.observed.notna())})'

    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        return {
            f'Rising with "{self.column}"': tests.index[tests["effect_size"] > 0],
            f'Falling with "{self.column}"': tests.index[tests["effect_size"] < 0],
        }


def tested_values(prepared: Prepared, ids: pd.Index) -> tuple[pd.DataFrame, str]:
    """These samples, normalised and transformed, with their gaps; and the scale that they are then on."""
    table = prepared.study.intensities.loc[ids].sort_index(axis=1)
    steps = FoldPreprocessor(prepared, table.columns).fit(table.to_numpy(), ids)
    return pd.DataFrame(steps.observed(table.to_numpy(), ids), ids, table.columns), steps.scale


def _size(design: Design, members: pd.Series) -> str:
    n, n_subjects = members.sum(), len(np.unique(design.subjects[members.to_numpy()]))
    return f"n = {n}" if n_subjects == n else f"n = {n_subjects} subjects, in {n} samples"
