"""The batch and the covariates of an analysis, and their coding as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import NO_BATCH, level_text, name_words, require_column

_QUANTITY_WORDS = re.compile(
    r"age|bmi|weight|height|mass|dose|time|timepoint|visit|(hour|day|week|month|year)s?|duration|concentration|volume"
    r"|temperature|score|count|order|osmolality|creatinine"
)
_CODE_WORDS = re.compile(
    r"site|cent(re|er)|clinic|hospital|cohort|batch|plate|block|set|pair|stratum|cage|litter|family|operator"
    r"|subject|patient|participant|donor|animal|mouse|id|code"
)
_FEW_CODES, _ROWS_PER_CODE = 12, 3


@dataclass(frozen=True)
class Nuisance:
    """What is adjusted for.

    Attributes:
        columns: Samples × columns: categories for factors, the batch included, and floats for quantities.
        batch: The column that holds the batches, or None if batches are not adjusted for.
    """

    columns: pd.DataFrame
    batch: str | None = None

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def factors(self) -> pd.DataFrame:
        return self.columns.select_dtypes("category")

    @cached_property
    def matrix(self) -> Array | None:
        """Samples × standardised quantities and indicators, without an intercept; None if there are no columns."""
        return self.encode(self.columns) if self.names else None

    def take(self, rows: Array) -> "Nuisance":
        return replace(self, columns=self.columns.iloc[rows])

    def seen_from(self, train: Array) -> Array | None:
        """`matrix`, in which a level that the rows `train` lack, such as a held-out batch, is their average one."""
        if self.matrix is None:
            return None
        matrix, start = self.matrix.copy(), 0
        for _, column in self.columns.items():
            is_factor = isinstance(column.dtype, pd.CategoricalDtype)
            end = start + (len(column.cat.categories) - 1 if is_factor else 1)
            if is_factor:
                codes = column.cat.codes.to_numpy()
                matrix[~np.isin(codes, codes[train]), start:end] = matrix[train, start:end].mean(axis=0)
            start = end
        return matrix

    def encode(self, sheet: pd.DataFrame) -> Array:
        """The matrix of any samples. A batch that is new, or not given, counts as the average one."""
        blocks = []
        for name, own in self.columns.items():
            known = _as_numbers(own, own)
            if name == self.batch and name not in sheet:
                new = np.full((len(sheet), known.shape[1]), np.nan)
            else:
                new = _as_numbers(require_column(sheet, name, "covariate"), own)
            if name != self.batch and (unknown := np.isnan(new).any(axis=1)).any():
                raise InputError(
                    f'The covariate "{name}" is missing for {listed(sheet.index[unknown])}, or has a level there that '
                    "the training samples lack."
                )
            spread = known.std(axis=0)
            blocks.append(np.nan_to_num((new - known.mean(axis=0)) / np.where(spread > 0, spread, 1)))
        return np.column_stack(blocks)


def _as_numbers(column: pd.Series, like: pd.Series) -> Array:
    """A quantity, or indicators of the levels of `like` after the first; NaN for what is not known."""
    if not isinstance(like.dtype, pd.CategoricalDtype):
        return _quantity(column).to_numpy(dtype=float, na_value=np.nan)[:, None]
    codes = like.cat.categories.get_indexer(column.astype(object).map(level_text))
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(1, len(like.cat.categories)))


def _quantity(column: pd.Series) -> pd.Series:
    """Numbers as they are, and dates as days."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    return pd.to_numeric(column.astype(object), errors="coerce")


def as_factor(column: pd.Series) -> pd.Series:
    """A column as categories of text, in the column's own order of levels."""
    text = column.astype(object).map(level_text)
    has_order = isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(column)
    levels = text.iloc[column.argsort().to_numpy()].unique() if has_order else sorted(text.unique())
    return text.astype(pd.CategoricalDtype(list(levels)))


def read_covariate(sheet: pd.DataFrame, name: str) -> pd.Series:
    """A column as floats if it is a quantity, and as categories if it is text or a code such as a site's number."""
    column = require_column(sheet, name, "covariate")
    if column.isna().any():
        missing = listed(column.index[column.isna()])
        raise InputError(f'The covariate "{name}" has no value for {missing}. Fill it in, or exclude these samples.')
    if column.nunique() < 2:
        raise InputError(f'The covariate "{name}" is the same in every sample. Leave it out.')
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
        return as_factor(column)
    numbers = _quantity(column).astype(float)
    if (infinite := np.isinf(numbers)).any():
        raise InputError(f'The covariate "{name}" is infinite for {listed(column.index[infinite])}. Correct it.')
    if 0.5 < numbers.notna().mean() < 1:
        raise InputError(f'The covariate "{name}" mixes numbers with text: {listed(column[numbers.isna()].unique())}.')
    is_date = pd.api.types.is_datetime64_any_dtype(column)
    if numbers.isna().any() or (not is_date and holds_codes(numbers, name)):
        return as_factor(column)
    return numbers


def names_a_quantity(name: object) -> bool:
    return any(_QUANTITY_WORDS.fullmatch(word) for word in name_words(name))


def names_a_code(name: object) -> bool:
    return any(_CODE_WORDS.fullmatch(word) for word in name_words(name))


def holds_codes(numbers: pd.Series, name: str) -> bool:
    """Whether whole numbers name things, such as sites or matched sets, and do not measure them."""
    counts = numbers.value_counts()
    if (numbers % 1 != 0).any() or counts.max() == 1 or names_a_quantity(name):
        return False
    few = len(counts) <= min(_FEW_CODES, len(numbers) / _ROWS_PER_CODE)
    numbered_in_turn = np.ptp(counts.index) + 1 == len(counts)
    return names_a_code(name) or few or (counts.min() > 1 and (numbered_in_turn or counts.nunique() == 1))


def find_nuisance(
    sheet: pd.DataFrame, covariates: Sequence[str], batch: str | None, adjust_batch: bool = True
) -> Nuisance:
    """The covariates and, if the samples span several batches, the batch."""
    columns = {name: read_covariate(sheet, name) for name in covariates if name != batch}
    if batch is None or not (adjust_batch or batch in covariates):
        return Nuisance(pd.DataFrame(columns, sheet.index))
    batches = as_factor(sheet[batch].astype(object).fillna(NO_BATCH))
    if batches.nunique() < 2:
        return Nuisance(pd.DataFrame(columns, sheet.index))
    return Nuisance(pd.DataFrame({batch: batches} | columns), batch)
