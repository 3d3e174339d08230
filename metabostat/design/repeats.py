"""Find the repeats that nobody declared: in a column named for them, or in any grouping whose rows are alike."""

import re
from collections.abc import Iterable
from string import ascii_lowercase, digits

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.core.sheet import level_texts, plain
from metabostat.design.fixed_effects import FixedEffects, indicator_matrix
from metabostat.design.null_scheme import NullScheme
from metabostat.design.splits import spans_levels

_QUALIFIERS = r"(study|trial|unique|host|home|housing|ear|lab)*"
_SUFFIX = rf"({_QUALIFIERS}(id|identifier|no|nr|num|number|code|name|tag|card))*"
_ANIMALS = r"individual|ind|animal|mouse|rat|pig|cow|dog|sheep|horse|monkey|rabbit|bird|fish|plant|tree"
_PEOPLE = r"\w*(subject|patient|participant|donor|volunteer)|u?subj|person|infant|baby|child|pid|(matched)?pair"
_HOUSING = r"cage|litter|dam|mother|pen|tank|pot|plot|family|household"
ANIMAL_NAMES = f"{_QUALIFIERS}({_ANIMALS}){_SUFFIX}"
SUBJECT_NAMES = f"{_QUALIFIERS}({_PEOPLE}|{_ANIMALS}){_SUFFIX}"
CLUSTER_NAMES = f"{_QUALIFIERS}({_HOUSING}){_SUFFIX}"

_MOST_FEATURES = 300
_MOST_VALUES = 2_000_000
"""A table of very many rows shows its repeats in fewer features."""
_N_SHUFFLES = 60
_EVIDENT_NESTED = (3.0, 0.05)
"""The standard errors above shuffled rows, and the correlation, that make repeats inside a group evident."""
_EVIDENT_PAIRED = (4.5, 0.2)
"""The same across groups. Overlooking these only costs power, so they must be clearer."""
_DOUBT = 2.0
"""Rows are unlike if their correlation is within so many errors of 0, and as far below that of one animal's samples."""
_LEAST_OF_ONE_ANIMAL = 0.25


def rank_residuals(values: Array, known: FixedEffects) -> Array:
    """What a model leaves of the ranks of some of the features, each scaled to an SD of 1. Gaps rank lowest."""
    step = 1 + max(values.shape[1] // _MOST_FEATURES, values.size // _MOST_VALUES)
    residuals = known.residuals(rankdata(np.nan_to_num(values[:, ::step], nan=-np.inf), axis=0))
    spread = residuals.std(axis=0)
    return residuals[:, spread > 1e-6] / spread[spread > 1e-6]


class IntraclassCorrelation:
    """Fisher's pairwise intraclass correlation of a grouping of rows, averaged over features, against shuffled rows.

    Args:
        values: Rows × features, with gaps as NaN. Only ranks are used, so the scale does not matter.
        known: The outcome and the nuisance, which are taken out first.
        cells: A code per row for its combination of the outcome's factors. Shuffles stay inside these.
    """

    def __init__(self, values: Array, known: FixedEffects, cells: Array) -> None:
        self._residuals = rank_residuals(values, known)
        self._shuffles, self._cells = _shuffles_within(cells), cells

    def _correlation(self, codes: Array) -> float:
        """The mean product of residuals over the pairs of rows that share a code."""
        sums, sizes = indicator_matrix(codes).T @ self._residuals, np.bincount(codes)
        products = np.vdot(sums, sums) / self._residuals.shape[1] - len(codes)
        return float(products / (sizes * (sizes - 1)).sum())

    def _excess(self, codes: Array, shuffles: Array) -> tuple[float, float]:
        """The intraclass correlation beyond that of shuffled rows, and its standard error."""
        if not self._residuals.size or np.bincount(codes).max() < 2:
            return 0.0, np.inf
        by_chance = np.array([self._correlation(codes[shuffle]) for shuffle in shuffles])
        return self._correlation(codes) - by_chance.mean(), by_chance.std()

    def evident(self, codes: Array, factors: Iterable[Array] = ()) -> float:
        """The intraclass correlation of a grouping if that is beyond doubt, and otherwise 0.

        Rows that are alike only because they share a level of one of `factors`, such as an organ, do not count.
        """
        errors, least = _EVIDENT_PAIRED if mostly_spans(self._cells, codes) else _EVIDENT_NESTED
        excess, error = self._excess(codes, self._shuffles)
        if excess <= max(errors * error, least):
            return 0.0
        for factor in factors:
            blocks = pd.factorize(self._cells * len(factor) + factor)[0]
            if not spans_levels(factor, codes).any() and spans_levels(codes, blocks).all():
                beyond, error = self._excess(codes, _shuffles_within(blocks))
                if beyond <= _DOUBT * error:
                    return 0.0
        return excess

    def rules_out(self, codes: Array) -> bool:
        """Whether the rows that share a code are clearly too unlike to come from one animal."""
        excess, error = self._excess(codes, self._shuffles)
        return excess < min(_DOUBT * error, _LEAST_OF_ONE_ANIMAL - _DOUBT * error)

    def across(self, codes: Array, parts: Array) -> tuple["IntraclassCorrelation", Array]:
        """The correlation among the means of each code in each part, such as a cage, and the codes of those means."""
        means = pd.DataFrame(self._residuals).groupby([codes, parts]).mean()
        own_codes, own_parts = (means.index.get_level_values(level).to_numpy() for level in (0, 1))
        known = FixedEffects([own_parts], np.empty((len(means), 0)))
        return IntraclassCorrelation(means.to_numpy(), known, own_parts), own_codes


def _shuffles_within(blocks: Array) -> Array:
    rows = np.arange(len(blocks))
    return NullScheme(rows, rows, blocks).draw(_N_SHUFFLES, np.random.default_rng(0))


def mostly_spans(values: Array, codes: Array) -> bool:
    """Whether at least half of the groups with several rows hold more than one of `values`."""
    repeated = np.bincount(codes) > 1
    return bool(repeated.any() and spans_levels(values, codes)[repeated].mean() >= 0.5)


def is_nested(inner: pd.Series | Array, outer: pd.Series | Array) -> bool:
    """Whether each level of `inner` goes with one level of `outer`."""
    return not spans_levels(pd.factorize(outer)[0], pd.factorize(inner)[0]).any()


def same_grouping(labels: pd.Series | Array, others: pd.Series | Array) -> bool:
    """Whether two labellings tie the same rows together."""
    return np.array_equal(pd.factorize(labels)[0], pd.factorize(others)[0])


def as_labels(column: pd.Series) -> pd.Series:
    """A column as text. A row without a value stands alone, under its own ID."""
    text = level_texts(column)
    return text.astype(object).mask(text.isna() | (text == ""), column.index.to_series())


def columns_named(sheet: pd.DataFrame, pattern: str) -> list[str]:
    return [name for name in sorted(sheet.columns) if re.fullmatch(pattern, plain(name))]


def named_grouping(sheet: pd.DataFrame, pattern: str, cells: Array) -> pd.Series | None:
    """The finest column with such a name that ties rows together and still leaves replicates."""
    found = []
    for name in columns_named(sheet, pattern):
        labels = as_labels(sheet[name])
        codes = pd.factorize(labels)[0]
        if 3 <= codes.max() + 1 < len(codes) and np.median(per_cell(codes, cells)) >= 2:
            found.append(labels)
    return max(found, key=pd.Series.nunique, default=None)


def per_cell(codes: Array, cells: Array) -> Array:
    """How many groups each cell holds."""
    return np.bincount(np.unique(cells * (codes.max() + 1) + codes) // (codes.max() + 1))


def within(labels: pd.Series, parts: Array) -> pd.Series:
    """Labels that start afresh in each part, such as a group or a cage, told apart."""
    return (
        (pd.Series(pd.factorize(parts)[0] + 1, labels.index).astype(str) + " / " + labels)
        .astype(object)
        .rename(labels.name)
    )


def numbered_in_turn(labels: Iterable[str]) -> bool:
    """Whether labels count up from the start, as 1, 2, 3 or m01, m02 or A, B, C do."""
    distinct = sorted(label.lower() for label in set(labels))
    if distinct == list(ascii_lowercase[: len(distinct)]):
        return True
    stem = distinct[0].rstrip(digits)
    numbers = [label[len(stem) :] if label.startswith(stem) else "" for label in distinct]
    if any(map(str.isdigit, stem)) or not all(map(str.isdecimal, numbers)):
        return False
    counts = sorted(map(int, numbers))
    return counts[0] <= 1 and counts == [*range(counts[0], counts[0] + len(counts))]
