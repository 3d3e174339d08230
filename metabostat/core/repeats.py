"""Find the repeats that nobody declared: in a column named for them, or in any grouping whose rows are alike."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.core.nuisance import names_a_quantity
from metabostat.core.sheet import level_text, name_words, plain
from metabostat.core.splits import shuffles, spans_levels

_SUFFIX = r"(id|no|nr|num|number|code|name|tag)?"
SUBJECT_NAMES = (
    r"(subject|subj|patient|participant|donor|individual|ind|person|volunteer|animal|mouse|rat|pig|cow|dog)" + _SUFFIX
)
CLUSTER_NAMES = r"(cage|litter|dam|mother|pen|tank|pot|plot|family|household)" + _SUFFIX
SAMPLE_IDS = "the sample IDs"

_ID_PARTS = re.compile(r"[-_.\s]+|(?<=\d)(?=(?:[a-z]|r(?:ep)?\d+)$)", re.IGNORECASE)
_REPLICATE_WORDS = re.compile(r"rep(licate)?|no|nr|number|id")
_FEWEST_PER_CELL, _FEWEST_PAIRS, _MOST_PER_VISIT = 3, 6, 4
_MOST_FEATURES, _N_SHUFFLES = 300, 60
# Standard errors above shuffled rows, and the intraclass correlation, that make a grouping evident. Overlooking
# repeats inside a group invents findings, while overlooking pairs only costs power, so pairs must be clearer.
_EVIDENT_NESTED, _EVIDENT_PAIRED = (3.0, 0.05), (4.5, 0.2)


class Likeness:
    """How alike the rows of a table are, once what the analysis already models is taken out.

    Args:
        values: Rows × features, with gaps as NaN. Only ranks are used, so the scale does not matter.
        known: Rows × the outcome and nuisance, as numbers.
        cells: A code per row for its combination of the outcome's factors.
    """

    def __init__(self, values: Array, known: Array, cells: Array) -> None:
        ranks = rankdata(np.nan_to_num(values[:, :: 1 + values.shape[1] // _MOST_FEATURES], nan=-np.inf), axis=0)
        model = np.column_stack([np.ones(len(values)), known])
        residuals = ranks - model @ np.linalg.lstsq(model, ranks)[0]
        spread = residuals.std(axis=0)
        self._residuals = residuals[:, spread > 1e-8] / spread[spread > 1e-8]
        rows = np.arange(len(cells))
        self._shuffles = shuffles(rows, rows, _N_SHUFFLES, np.random.default_rng(0), within=cells)
        self._cells = cells

    def _correlation(self, codes: Array) -> float:
        """The mean product of residuals over the pairs of rows that share a code."""
        member = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        sizes = np.bincount(codes)
        products = ((member @ self._residuals) ** 2).sum() / self._residuals.shape[1] - len(codes)
        return float(products / (sizes * (sizes - 1)).sum())

    def evident(self, codes: Array) -> float:
        """The intraclass correlation of a grouping if that is beyond doubt, and otherwise 0."""
        if not self._residuals.size:
            return 0.0
        by_chance = np.array([self._correlation(codes[shuffle]) for shuffle in self._shuffles])
        excess = self._correlation(codes) - by_chance.mean()
        errors, least = _EVIDENT_PAIRED if mostly_spans(self._cells, codes) else _EVIDENT_NESTED
        return excess if excess > max(errors * by_chance.std(), least) else 0.0


def mostly_spans(values: Array, codes: Array) -> bool:
    """Whether at least half of the groups with several rows hold more than one of `values`."""
    repeated = np.bincount(codes) > 1
    return bool(repeated.any() and spans_levels(values, codes)[repeated].mean() >= 0.5)


def as_labels(column: pd.Series) -> pd.Series:
    """A column as text. A row without a value stands alone, under its own ID."""
    text = column.astype(object).map(level_text, na_action="ignore")
    return text.where(text.notna() & (text != ""), column.index.to_series()).astype(object)


def columns_named(sheet: pd.DataFrame, pattern: str) -> list[str]:
    return [name for name in sorted(sheet.columns) if re.fullmatch(pattern, plain(name))]


def named_grouping(sheet: pd.DataFrame, pattern: str, cells: Array) -> pd.Series | None:
    """The finest column with such a name that ties rows together and still leaves replicates."""
    found = []
    for name in columns_named(sheet, pattern):
        labels = as_labels(sheet[name])
        codes = pd.factorize(labels)[0]
        if 3 <= codes.max() + 1 < len(codes) and np.median(_per_cell(codes, cells)) >= 2:
            found.append(labels)
    return max(found, key=pd.Series.nunique, default=None)


def candidate_groupings(sheet: pd.DataFrame, cells: Array, *, from_ids: bool) -> list[pd.Series]:
    """The columns, and the parts of the sample IDs, that have the shape of repeats."""
    columns = [as_labels(sheet[name]) for name in sorted(sheet.columns) if _may_label_units(sheet[name])]
    found: dict[bytes, pd.Series] = {}
    for labels in [*columns, *(_id_parts(sheet.index) if from_ids else ())]:
        codes = pd.factorize(labels)[0]
        if codes.tobytes() not in found and _shaped_like_repeats(codes, cells) and not _is_cell(codes, cells, sheet):
            found[codes.tobytes()] = labels
    return list(found.values())


def _may_label_units(column: pd.Series) -> bool:
    fractional = pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any()
    return not fractional and not names_a_quantity(column.name)


def _id_parts(ids: pd.Index) -> Iterator[pd.Series]:
    """The IDs less their last one or two parts, then less their first, then each part alone."""
    parts = [_ID_PARTS.split(sample) for sample in ids]
    if max(map(len, parts)) == 1:
        return
    alone = [slice(place, place + 1) for place in range(1, min(map(len, parts)))]
    for kept in (slice(-1), slice(-2), slice(1, None), slice(1, -1), *alone):
        yield pd.Series(["_".join(own[kept] or own) for own in parts], ids, name=SAMPLE_IDS, dtype=object)


def _per_cell(codes: Array, cells: Array) -> Array:
    """How many groups each cell holds."""
    return np.bincount(np.unique(np.column_stack([cells, codes]), axis=0)[:, 0])


def _shaped_like_repeats(codes: Array, cells: Array) -> bool:
    sizes, per_cell = np.bincount(codes), _per_cell(codes, cells)
    if (sizes > 1).sum() < 2 or sizes.max() > len(codes) / 4 or per_cell.max() < _FEWEST_PER_CELL:
        return False
    if not mostly_spans(cells, codes):
        return bool(per_cell.min() >= 2)
    # A factor of the experiment also crosses the groups, but with many replicates in each.
    return len(sizes) >= _FEWEST_PAIRS and len(codes) / per_cell.sum() <= _MOST_PER_VISIT


def _is_cell(codes: Array, cells: Array, sheet: pd.DataFrame) -> bool:
    """Whether a grouping only spells out the outcome crossed with one or two other factors of the sheet."""
    n_groups, factors = codes.max() + 1, []
    for name, column in sheet.items():
        levels = pd.factorize(column, use_na_sentinel=False)[0]
        numbers_replicates = any(_REPLICATE_WORDS.fullmatch(word) for word in name_words(name))
        if 1 <= levels.max() < n_groups / 2 and not spans_levels(levels, codes).any() and not numbers_replicates:
            factors.append(levels)
    crossings = (np.column_stack([cells, *some]) for count in (1, 2) for some in combinations(factors, count))
    return not spans_levels(cells, codes).any() and any(len(np.unique(each, axis=0)) == n_groups for each in crossings)
