"""What is predicted: how it is read from the sheet, encoded, stratified, scored and worded.

A new kind of outcome is one subclass of `Outcome`, and an `OutcomeColumns` that reads it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.groups import Groups, find_groups
from metabostat.core.metrics import AUC, Q2, Metric
from metabostat.core.result import counted, series
from metabostat.core.sheet import level_text, require_column
from metabostat.core.study import Study

_FEWEST_FOR_A_QUANTITY = 6
_MOST_GROUPS_IN_A_TITLE = 4
_OPLS_ARMS = ("opls_pareto", "opls_uv", "fdr_opls_pareto", "fdr_opls_uv", "lasso")
_PLS_ARMS = ("pls_pareto", "pls_uv", "fdr_pls_pareto", "fdr_pls_uv", "lasso")


@dataclass(frozen=True)
class Outcome(ABC):
    """The outcome of each sample. A *labelling* is `y`, or a shuffle of its rows.

    The defaults suit an outcome whose `y` is rows × columns of numbers.

    Attributes:
        y: A row per sample.
        ids: Those samples, in order of ID; None for rows without names.
        name: Its column in the sample sheet.
        left_out: Why each other biological sample takes no part.
        groups: The groups as they were read, or None if it is not groups.
        kind: What it is, in words that follow "the outcome is".
        metrics: How predictions are scored. The first ranks the methods, and is the permutation test's statistic.
        default_arms: What `compare_methods` runs, in any form that its `arms=` takes.
    """

    y: Array
    _: KW_ONLY
    ids: pd.Index | None = None
    name: str = "y"
    left_out: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))
    groups: Groups | None = None

    kind: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]
    default_arms: ClassVar[Sequence[str] | Mapping[str, object]] = _OPLS_ARMS

    # Its samples

    @cached_property
    def observed(self) -> pd.Series:
        """One value by sample ID, for linear models and figures: floats, or categories with the reference first."""
        return pd.Series(self.numbers[:, 0], self.ids, name=self.name)

    @property
    def columns(self) -> pd.DataFrame:
        """What the design is found for, by sample ID. None of these columns can be a covariate or a subject."""
        return self.observed.to_frame()

    @property
    def other_columns(self) -> dict[str, bool]:
        """Any further columns of the sheet that it was read from, and whether each may also be adjusted for."""
        return {}

    @property
    def classes(self) -> Array | None:
        """The names of the classes that a model calls, if there are any."""
        return None

    def take(self, rows: Array) -> Self:
        """The outcome of these rows, given as positions."""
        return replace(self, y=self.y[rows], ids=None if self.ids is None else self.ids[rows])

    def check_covariates(self, names: Sequence[str]) -> None:
        if own := [name for name in names if not self.other_columns.get(name, True)]:
            raise InputError(f"{listed(own)} is part of the outcome, so it cannot be adjusted for. Leave it out.")

    # Encoding

    @cached_property
    def codes(self) -> Array:
        """A code per row that is the same for equal outcomes."""
        return np.unique(self.y, axis=0, return_inverse=True)[1].ravel()

    def strata(self, y: Array) -> Array | None:
        """A code per row that the folds and resamples of a labelling are stratified by, or None."""
        return None

    def as_numbers(self, y: Array) -> Array:
        """A labelling, or a batch of them, with a last axis of responses. A model predicts one value for each."""
        return y

    def target(self, y: Array) -> Array:
        """A labelling as an estimator's `fit` takes it."""
        return y[:, 0] if y.shape[1] == 1 else y

    def truth(self, y: Array) -> Array:
        """A labelling, or a batch of them, as the metrics take it."""
        return self.as_numbers(y)

    @cached_property
    def numbers(self) -> Array:
        """Rows × responses."""
        return self.as_numbers(self.y)

    def ordered_pairs(self) -> Array:
        """Rows × rows: whether the first should score higher than the second."""
        return self.numbers[:, :1] > self.numbers[:, 0]

    @property
    def n_responses(self) -> int:
        return int(self.numbers.shape[1])

    @property
    def metric(self) -> Metric:
        """The primary metric."""
        return self.metrics[0]

    # Wording

    @property
    def title(self) -> str:
        """The title of a report."""
        return f"Features that follow {self.name}"

    def claim(self, subjects: Array) -> str:
        """What the features may do, in words that follow "the features"."""
        return f'predict "{self.name}" ({_sample_size(subjects)})'

    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        """The features of a table of tests, under the words for their direction."""
        change = tests["estimate" if "estimate" in tests else "slope"]
        return {
            f'Rising with "{self.name}"': tests.index[change > 0],
            f'Falling with "{self.name}"': tests.index[change < 0],
        }

    @abstractmethod
    def describe(self) -> str:
        """Its sentence in the Methods text."""


@dataclass(frozen=True)
class Classes(Outcome):
    """Groups. `y` holds each row's position in `levels`, which keep the type that the user gave them."""

    levels: Array

    kind = "several groups"
    metrics = (Q2, AUC)
    default_arms = _PLS_ARMS

    @staticmethod
    def of(y: Array, levels: Array) -> "Classes":
        return (TwoClasses if len(levels) == 2 else Classes)(y, levels)

    @staticmethod
    def of_groups(study: Study, groups: Groups) -> "Classes":
        as_written = {level_text(value): value for value in study.samples[groups.column].dropna().unique()}
        levels = pd.Index([as_written.get(level, level) for level in groups.levels]).to_numpy()
        outcome = Classes.of(groups.codes.to_numpy(), levels)
        return replace(outcome, ids=groups.labels.index, name=groups.column, left_out=groups.left_out, groups=groups)

    @property
    def level_names(self) -> list[str]:
        return [level_text(level) for level in self.levels]

    @cached_property
    def observed(self) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(self.y, self.level_names), self.ids, name=self.name)

    @property
    def classes(self) -> Array:
        return self.levels

    @cached_property
    def codes(self) -> Array:
        return self.y

    def strata(self, y: Array) -> Array:
        return y

    def as_numbers(self, y: Array) -> Array:
        return np.eye(len(self.levels))[y]

    def target(self, y: Array) -> Array:
        return y

    @property
    def title(self) -> str:
        names = self.level_names
        return (
            f"{self.name}: {series(names) if len(names) <= _MOST_GROUPS_IN_A_TITLE else counted(len(names), 'group')}"
        )

    def claim(self, subjects: Array) -> str:
        return f'separate {series(self._with_sizes(subjects))} in "{self.name}"'

    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        return {f'Highest in "{level}"': tests.index[tests["higher_in"] == level] for level in self.level_names}

    def describe(self) -> str:
        return f'In "{self.name}", {series(self._with_sizes(np.arange(len(self.y))))} were compared all at once.'

    def _with_sizes(self, subjects: Array) -> list[str]:
        return [f'"{level}" ({_sample_size(subjects[self.y == code])})' for code, level in enumerate(self.level_names)]


@dataclass(frozen=True)
class TwoClasses(Classes):
    """A reference, coded 0, and a case, coded 1."""

    kind = "two groups"
    default_arms = _OPLS_ARMS

    def as_numbers(self, y: Array) -> Array:
        return y[..., None].astype(float)

    @property
    def title(self) -> str:
        reference, case = self.level_names
        return f"{self.name}: {case} against {reference}"

    def claim(self, subjects: Array) -> str:
        reference, case = self._with_sizes(subjects)
        return f'separate {case} from {reference} in "{self.name}"'

    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        reference, case = self.level_names
        return {
            f'Higher in "{case}" than in "{reference}"': tests.index[tests["higher_in"] == case],
            f'Lower in "{case}" than in "{reference}"': tests.index[tests["higher_in"] == reference],
        }

    def describe(self) -> str:
        reference, case = self._with_sizes(np.arange(len(self.y)))
        return f'In "{self.name}", {case} was compared with the reference {reference}.'


@dataclass(frozen=True)
class Quantities(Outcome):
    """Measured responses. `y` is rows × responses."""

    kind = "a quantity"
    metrics = (Q2,)

    @staticmethod
    def of_column(study: Study, name: str) -> "Quantities":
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
        return Quantities(values.to_numpy()[:, None], ids=values.index, name=name, left_out=left_out)

    def describe(self) -> str:
        return f'The outcome was "{self.name}", from {self.y.min():.4g} to {self.y.max():.4g} (n = {len(self.y)}).'


@runtime_checkable
class OutcomeColumns(Protocol):
    """What a user gives as `outcome=` for any other kind of outcome: the names of its columns."""

    def read(self, study: Study) -> Outcome:
        """The outcome of the study's biological samples, in order of ID."""
        ...


def read_outcome(
    study: Study,
    group: str | None = None,
    outcome: str | OutcomeColumns | None = None,
    reference: object = None,
    case: object = None,
) -> Outcome:
    """The outcome that the arguments of a call name."""
    if (group is None) == (outcome is None):
        raise InputError(
            "Name one column to predict: group= (--group) for groups, or outcome= (--outcome) for a quantity."
        )
    if group is not None:
        return Classes.of_groups(study, find_groups(study, group, reference, case, allow_many=True))
    found = outcome.read(study) if isinstance(outcome, OutcomeColumns) else Quantities.of_column(study, str(outcome))
    if reference is not None or case is not None:
        raise InputError(f"reference= and case= name groups, and outcome= is {found.kind}. Leave them out.")
    return found


def outcome_as_setting(outcome: str | OutcomeColumns | None) -> str | dict[str, object] | None:
    """An `outcome=` as plain data."""
    return dict(vars(outcome)) if isinstance(outcome, OutcomeColumns) else None if outcome is None else str(outcome)


def likeliest_class(predicted: Array) -> Array:
    """The class code that predicted indicators or probabilities point to. Responses are the last axis."""
    return (predicted[..., 0] > 0.5).astype(int) if predicted.shape[-1] == 1 else predicted.argmax(axis=-1)


def _sample_size(subjects: Array) -> str:
    n_samples, n_subjects = len(subjects), len(np.unique(subjects))
    return f"n = {n_samples}" if n_subjects == n_samples else f"n = {n_subjects} subjects, in {n_samples} samples"
