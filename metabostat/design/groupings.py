"""The columns of a sheet, and the parts of its sample IDs, that have the shape of repeats."""

import re
from collections.abc import Iterator
from itertools import combinations, zip_longest

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.decisions.design import SAMPLE_IDS
from metabostat.core.sheet import name_words
from metabostat.design.nuisance import Nuisance, names_a_quantity
from metabostat.design.repeats import as_labels, is_nested, mostly_spans, numbered_in_turn, per_cell, within
from metabostat.design.splits import spans_levels

Part = tuple[str, ...]
"""One piece of each sample's name."""

_ID_WORDS, _ID_PARTS = re.compile(r"[^\W_]+"), re.compile(r"\d+|[^\W\d_]+")
_REPLICATE_WORDS = re.compile(r"(bio)?rep(licate)?|no|nr|number|id|source|flask|dish|culture")
_NAME_WORDS = re.compile(r"(sample|file)?(name|id)|sample|file|label|subject|patient|animal|mouse")
_PLACE_WORDS = re.compile(
    r"site|cent(re|er)|clinic|hospital|cohort|country|batch|plate|operator|instrument|well|position"
)
_SETTING_WORDS = re.compile(r"dose|time|timepoint|(hour|day|week)s?|conc(entration)?|temperature")
_FEWEST_PER_CELL = 3
_FEWEST_SUBJECTS = 6
_MOST_PER_VISIT = 4
_MOST_SETTINGS = 10
_MOST_UNLABELLED = 0.25
_MOST_RUN_ON = 6
"""A last character with more values than this may just count the samples."""


def candidate_groupings(
    sheet: pd.DataFrame, terms: Nuisance, asked: pd.DataFrame, *, from_ids: bool
) -> list[pd.Series]:
    """Each distinct grouping of the rows that could be one of repeats. None of them pairs samples across all groups.

    Args:
        sheet: The columns that may name the groups.
        terms: The outcome's columns.
        asked: The same as the sheet has them, before any levels were pooled.
        from_ids: Whether parts of the samples' IDs and other names may name the groups too.
    """
    cells, columns, stems = terms.cells, list(_from_columns(sheet)), []
    factors = [column for name, column in sheet.items() if not _has_word(name, _REPLICATE_WORDS)]
    factors += [column for _, column in asked.items() if _was_set(column)]
    factors += [word for labels in columns for word in _factors_spelt_in(labels)]
    for names in _sample_names(sheet) if from_ids else ():
        words = _split(names.tolist(), _ID_WORDS)
        has_serial = any(len(set(word)) == len(names) for word in zip(*map(_ID_WORDS.findall, names), strict=False))
        for word in map(pd.Series, words):
            if not numbered_in_turn(word) or (has_serial and _crosses_like_a_plate(word, cells)):
                factors.append(word)
        stems += [pd.Series(each, sheet.index, object, names.name) for each in _stems(names.tolist(), words)]
    levels = [pd.factorize(column, use_na_sentinel=False)[0] for column in factors]

    groupings = []
    for labels in columns:
        if _crosses_every_term(labels, terms):
            groupings += _numbered_within_groups(labels, terms)
    for labels in (*columns, *stems):
        if not _crosses_every_term(labels, terms) and not _is_cell(pd.factorize(labels)[0], cells, levels):
            groupings.append(labels)
    found: dict[bytes, pd.Series] = {}
    for labels in groupings:
        codes = pd.factorize(labels)[0]
        is_asked = any(_was_set(column) and _is_same(codes, column) for _, column in asked.items())
        is_asked |= terms.columns.empty and codes.max() + 1 < _FEWEST_SUBJECTS  # without an outcome, a few are groups
        if not is_asked and _shaped_like_repeats(labels, codes, cells):
            found.setdefault(codes.tobytes(), labels)
    return list(found.values())


def labelled_subjects(sheet: pd.DataFrame, terms: Nuisance, asked: pd.DataFrame) -> pd.Series | None:
    """The subjects that labels spell, whatever the values say, as "A.1 H" and "A.1 K" spell the animal "A.1".

    Such a subject ends in a number, lies within the groups of a term, and has one sample at each level of some other
    factor. To take it for the unit costs a few degrees of freedom if it is none, and to overlook it invents findings.
    The arguments are those of `candidate_groupings`.
    """
    factors = [
        column
        for name, column in (*sheet.items(), *asked.items())
        if _was_set(column) and not _has_word(name, _REPLICATE_WORDS) and 1 < column.nunique() <= _MOST_SETTINGS
    ]
    readings = [(labels, factors) for labels in _from_columns(sheet)]
    for names in _sample_names(sheet, titled=False):
        readings += [(labels, [*factors, *spelt]) for labels, spelt in _up_to_a_number(names, sheet.index)]
    for labels, others in readings:
        codes = pd.factorize(labels)[0]
        groups = [column for _, column in terms.columns.items()] or others
        if (
            np.median(np.bincount(codes)) > 1
            and per_cell(codes, terms.cells).min() >= _FEWEST_PER_CELL
            and any(is_nested(codes, column) for column in groups)
            and any(not pd.MultiIndex.from_arrays([codes, column]).has_duplicates for column in others)
            and labels.str[-1].str.isdigit().all()
            and not any(_is_same(codes, column) for _, column in asked.items())
        ):
            return labels
    return None


def _up_to_a_number(names: pd.Index, ids: pd.Index) -> Iterator[tuple[pd.Series, list[pd.Series]]]:
    """The names cut after each of their numbers, and the factors that they spell: their first part, and their rest."""
    parts = _split(names.tolist(), _ID_PARTS)
    for end in range(1, len(parts)):
        if parts[end - 1][0].isdigit():
            rest = pd.Series(_joined(parts[end:]), ids)
            is_factor = rest.nunique() <= _MOST_SETTINGS and not rest.str.contains(r"\d").any()
            spelt = [rest] if is_factor and not numbered_in_turn(rest) else []
            spelt += [pd.Series(parts[0], ids)] if end > 1 else []
            yield pd.Series(_joined(parts[:end]), ids, object, names.name), spelt


def words_of_names(sheet: pd.DataFrame) -> list[Array]:
    """The codes of each word of the samples' names, such as their strain, their organ or their number."""
    words = (word for names in _sample_names(sheet) for word in _split(names.tolist(), _ID_WORDS))
    return [pd.factorize(pd.Series(word))[0] for word in words]


def _crosses_every_term(labels: pd.Series, terms: Nuisance) -> bool:
    """Whether the groups of no term hold these labels whole. Without a factor, there are no groups to cross."""
    codes = pd.factorize(labels)[0]
    crosses = (mostly_spans(pd.factorize(column)[0], codes) for _, column in terms.columns.items())
    return not terms.factors.empty and all(crosses)


def _numbered_within_groups(labels: pd.Series, terms: Nuisance) -> list[pd.Series]:
    """A column that crosses the groups, read as numbers that start afresh in each and that mostly repeat there."""
    is_numbering = _has_word(labels.name, _REPLICATE_WORDS)
    if not is_numbering and not _shaped_like_repeats(labels, pd.factorize(labels)[0], terms.cells):
        return []
    readings = [within(labels, pd.factorize(column)[0]) for _, column in terms.factors.items()]
    return [each for each in readings if is_numbering or each.value_counts().median() > 1]


def _factors_spelt_in(labels: pd.Series) -> list[pd.Series]:
    """The words of labels such as "case_W" and "control_M", less those that count, and any that name replicates."""
    if _has_word(labels.name, _REPLICATE_WORDS) or _has_word(labels.name, _NAME_WORDS):
        return []
    codes, distinct = pd.factorize(labels)
    words = map(pd.Series, _split(distinct.tolist(), _ID_PARTS))
    return [word[codes] for word in words if not numbered_in_turn(word)]


def _has_word(name: object, words: re.Pattern[str]) -> bool:
    return any(words.fullmatch(word) for word in name_words(name))


def _crosses_like_a_plate(word: pd.Series, cells: Array) -> bool:
    """Whether each value, as in P1_ctl_001, comes with several groups and with many samples of each."""
    codes = pd.factorize(word)[0]
    return mostly_spans(cells, codes) and len(codes) / per_cell(codes, cells).sum() > _MOST_PER_VISIT


def _is_same(codes: Array, column: pd.Series) -> bool:
    return np.array_equal(codes, pd.factorize(column)[0])


def _was_set(column: pd.Series) -> bool:
    """Whether an experiment chose a column's values, as it does groups and doses, and did not measure them."""
    if not pd.api.types.is_numeric_dtype(column):
        return True
    is_round = np.allclose(column.astype(float), column.astype(float).round(3), rtol=0, atol=1e-9)
    return _has_word(column.name, _SETTING_WORDS) and column.nunique() <= _MOST_SETTINGS and is_round


def _from_columns(sheet: pd.DataFrame) -> Iterator[pd.Series]:
    """Each column that may label units."""
    for name in sorted(sheet.columns):
        column = sheet[name]
        fractional = pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any()
        if fractional or names_a_quantity(name) or column.isna().mean() > _MOST_UNLABELLED:
            continue
        if not (labels := as_labels(column)).is_unique:
            yield labels


def _sample_names(sheet: pd.DataFrame, *, titled: bool = True) -> Iterator[pd.Index]:
    """The sample IDs, and each column that gives every sample another name. With `titled`, its title must say so."""
    yield sheet.index.rename(SAMPLE_IDS)
    for name in sorted(sheet.columns):
        may_name = _has_word(name, _NAME_WORDS) or (not titled and pd.api.types.is_string_dtype(sheet[name]))
        if may_name and sheet[name].is_unique:
            yield pd.Index(as_labels(sheet[name]))


def _split(names: list[str], parts: re.Pattern[str]) -> list[Part]:
    """The names' parts, less those that all share, such as a file's ending, and those that number the rows."""
    split = [parts.findall(name) for name in names]
    while all(split) and len({own[-1] for own in split}) == 1:
        split = [own[:-1] for own in split]
    return [part for part in zip_longest(*split, fillvalue="") if 1 < len(set(part)) < len(names)]


def _stems(names: list[str], words: list[Part]) -> list[Part]:
    """What may be left of each name without the parts that tell one subject's samples apart."""
    stems = [_joined(words[start:end]) for start, end in combinations(range(1, len(words) + 1), 2)]
    for parts in (words, _split(names, _ID_PARTS)):
        stems += [_joined(parts[: end + 1]) for end in range(len(parts))]
        counters = [place for place, part in enumerate(parts) if numbered_in_turn(pd.Series(part))]
        stems += [_joined(parts[:place] + parts[place + 1 :]) for place in counters]
        whole = [[part for part in own if part] for own in zip(*parts, strict=True)]
        stems.append(tuple("_".join(own[:-1] or own) for own in whole))  # for names of unequal length
    endings = sorted({name[-1:] for name in names})
    if len(endings) <= _MOST_RUN_ON and numbered_in_turn(pd.Series(endings)):  # as in 0101, 0102, 0201
        stems.append(tuple(name[:-1] for name in names))
    return [stem for stem in dict.fromkeys(stems) if 1 < len(set(stem)) < len(names)]


def _joined(parts: list[Part]) -> Part:
    return tuple(map("_".join, zip(*parts, strict=True)))


def _shaped_like_repeats(labels: pd.Series, codes: Array, cells: Array) -> bool:
    sizes, in_cells = np.bincount(codes), per_cell(codes, cells)
    if (sizes > 1).sum() < 2 or np.median(sizes) > len(codes) / 4 or sizes.max() > len(codes) / 2:
        return False
    if mostly_spans(cells, codes):
        # A factor of the experiment also crosses the groups, but with many replicates in each.
        few_each = len(codes) / in_cells.sum() <= _MOST_PER_VISIT and in_cells.max() >= _FEWEST_PER_CELL
        return len(sizes) >= _FEWEST_SUBJECTS and few_each and not _has_word(labels.name, _PLACE_WORDS)
    # Two subgroups of a group are commoner than two subjects, unless they are numbered as subjects are.
    numbered = _has_word(labels.name, _REPLICATE_WORDS) or labels.name == SAMPLE_IDS
    fewest = 2 if numbered and labels.str.contains(r"\d").all() else _FEWEST_PER_CELL
    return bool(in_cells.min() >= 2 and in_cells.max() >= fewest)


def _is_cell(codes: Array, cells: Array, factors: list[Array]) -> bool:
    """Whether a grouping only spells out the outcome crossed with one or two other factors."""
    n_groups = codes.max() + 1
    coarser = {
        each.tobytes(): each
        for each in factors
        if 1 <= each.max() < n_groups / 2 and not spans_levels(each, codes).any()
    }
    crossings = (np.column_stack([cells, *some]) for count in (1, 2) for some in combinations(coarser.values(), count))
    return not spans_levels(cells, codes).any() and any(len(np.unique(each, axis=0)) == n_groups for each in crossings)
