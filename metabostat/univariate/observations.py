"""From injections to the observations that are tested: one per subject and group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.groups import Groups
from metabostat.core.sheet import as_names, level_text, require_column
from metabostat.core.splits import unit_codes
from metabostat.core.study import Study

COPIES_FROM = 20
"""Identical rows are averaged only in a table this wide: a test of a few features must give what R gives."""
_MOST_CODES = 8
"""Numbers stored as text are codes of a factor, such as sites, if there are no more of them than this."""


@dataclass(frozen=True)
class Observations:
    """Which rows belong together.

    Attributes:
        units: The subject of each row, as a code.
        classes: The group of each row, as a code.
        n_classes: The number of groups, some of which a subset of the rows may lack.
        paired: Whether every subject was measured in every group.
    """

    units: Array
    classes: Array
    n_classes: int
    paired: bool = False

    @staticmethod
    def of(groups: Groups, table: pd.DataFrame) -> "Observations":
        """The observations in the rows of `table`, which are those of `groups.labels`."""
        if table.shape[1] >= COPIES_FROM and not groups.paired:
            units = unit_codes(table, groups.subjects, groups.copies)
        else:
            units = np.arange(len(table)) if groups.subjects is None else pd.factorize(groups.subjects)[0]
        return Observations(units, groups.codes.to_numpy(), len(groups.levels), groups.paired)

    def take(self, rows: Array) -> "Observations":
        return replace(self, units=self.units[rows], classes=self.classes[rows])

    def index(self) -> tuple[Array, Array]:
        """The first row of each observation, and the observation of each row; by subject, then by group."""
        cell = self.units * self.n_classes + self.classes
        _, first, inverse = np.unique(cell, return_index=True, return_inverse=True)
        return first, inverse

    def average(self, X: Array) -> Array:
        """Each observation's mean of the observed values of its rows."""
        first, inverse = self.index()
        if len(first) == len(X):
            return X[first]
        member = csr_array((np.ones(len(X)), (inverse, np.arange(len(X)))))
        with np.errstate(invalid="ignore"):
            return (member @ np.nan_to_num(X)) / (member @ (~np.isnan(X)).astype(float))

    def by_group(self, X: Array) -> Array:
        """Paired observations as groups × subjects × features."""
        return self.average(X).reshape(-1, self.n_classes, X.shape[1]).transpose(1, 0, 2)


def restrict_to_pairs(groups: Groups) -> Groups:
    """In a paired study, leave out (and list) the subjects that were not measured in every group."""
    if groups.subjects is None or not groups.paired:
        return groups
    spans = groups.labels.groupby(groups.subjects).nunique()
    complete = spans.index[spans == len(groups.levels)]
    if len(complete) < max(2, len(spans) / 2):
        raise InputError(
            f'Only {len(complete)} of {len(spans)} subjects have samples in every group of "{groups.column}", so the '
            f"study is neither paired nor independent. Check the labels of {listed(spans.index[spans > 1])}, or "
            "exclude samples so that each subject is in one group or in all."
        )
    keep = groups.subjects.isin(complete)
    left_out = pd.concat([groups.left_out, pd.Series("subject not in every group", keep.index[~keep], dtype=object)])
    return replace(groups, labels=groups.labels[keep], subjects=groups.subjects[keep], left_out=left_out)


def covariate_matrix(study: Study, groups: Groups, covariates: str | Sequence[str]) -> Array | None:
    """Standardised numeric covariates and indicators of the others, for the rows of `groups.labels`."""
    names = as_names(covariates)
    if not names:
        return None
    if groups.paired:
        raise InputError("A paired test already removes whatever is constant in a subject; leave covariates out.")
    blocks = [_covariate(study, groups, name) for name in names]
    matrix = np.column_stack(blocks)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    member = pd.get_dummies(groups.labels).to_numpy(dtype=float)
    rank = np.linalg.matrix_rank(np.column_stack([matrix, member]))
    if rank < np.linalg.matrix_rank(matrix) + member.shape[1] or rank >= len(matrix):
        raise InputError(
            f'"{groups.column}" is fully confounded with the covariates {listed(names)}, so their effects cannot be '
            "told apart. Leave out the covariate that determines the group."
        )
    return matrix


def _covariate(study: Study, groups: Groups, name: str) -> Array:
    column = require_column(study.samples, name, "covariate")[groups.labels.index]
    if column.isna().any():
        missing = listed(column.index[column.isna()])
        raise InputError(f'The covariate "{name}" has no value for {missing}. Fill it in, or exclude these samples.')
    if column.nunique() < 2:
        raise InputError(f'The covariate "{name}" is the same in every sample. Leave it out.')
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (column - column.min()).dt.total_seconds()
    text = column.astype(object).map(level_text)
    if name != study.batch and not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = pd.to_numeric(column, errors="coerce")
        if 0.5 < numbers.notna().mean() < 1:
            raise InputError(
                f'The covariate "{name}" mixes numbers with text: {listed(text[numbers.isna()].unique())}.'
            )
        if pd.api.types.is_numeric_dtype(column) or (numbers.notna().all() and text.nunique() > _MOST_CODES):
            return numbers.to_numpy(dtype=float)[:, None]
    return pd.get_dummies(text, drop_first=True).to_numpy(dtype=float)
