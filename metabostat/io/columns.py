"""Giving columns of text their types: numbers, gaps, one spelling for each level, dates and measurements."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.run_columns import BATCH_NAMES
from metabostat.core.sheet import find_roles, plain
from metabostat.io.cells import COMMA_KINDS, POINT_KINDS, Cells, Kind, decimal_mark, mark_missing, parse, tidy
from metabostat.io.grid import Grid
from metabostat.io.options import Notes
from metabostat.io.vocabulary import SAMPLE_ID, SUBJECT_ID, UNIT, is_named

_NEVER_LABELS = ("", "NaN", "nan", "#N/A", "<NA>")
_MAYBE_LABELS = ("NA", "N/A", "n/a")
_FEW_LEVELS = 12
_UNDO = "To keep it as written, give tidy=False."
_IDS = f"{SAMPLE_ID}|{SUBJECT_ID}|id|name"
_GENETIC_COLUMN = re.compile("geno|allele|haplo|strain|mutant|locus|snp|zygos")
_ALLELES = re.compile(r"([a-z]|(([a-z])\3[ /;]?)+|(\w+)/\4)")
_EVERYDAY = re.compile("[mfyn]|wt|ko|het|wild.?type|knock.?out|control|ctrl|mutant")
_MEASUREMENT = re.compile(rf"(?P<number>[-+]?\d+(?:[.,]\d+)?) ?(?P<unit>{UNIT})?\.?")
_SAME_UNIT = {
    "yr": "y",
    "year": "y",
    "yo": "y",
    "month": "mo",
    "week": "w",
    "wk": "w",
    "day": "d",
    "hr": "h",
    "hour": "h",
}
_CLOCK = r"(?:[ T]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AaPp][Mm]|Z|[-+]\d\d:?\d\d)?)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_CLOCK}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|\d\d){_CLOCK}")
_MONTH_NAMED = re.compile(rf"(?:\d\d?[- .]*[A-Za-z]{{3,9}}[- .,]*|[A-Za-z]{{3,9}}\.? \d\d?,? )(?:\d{{4}}|\d\d){_CLOCK}")


def annotations(text: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Feature annotations with their types."""
    return typed(text, grid, gaps=("NA", "N/A", "null", *(grid.options.missing or ())))


def typed(text: pd.DataFrame, grid: Grid, gaps: Sequence[str] | None = None) -> pd.DataFrame:
    """Columns of numbers as numbers, and gaps as NaN.

    Args:
        text: Cells from `grid`.
        grid: The file, for its decimal mark and its way of writing gaps.
        gaps: The words that are gaps in a column of labels. Left out, "NA" is judged by its use in the file.
    """
    if text.shape[1] == 0:
        return text
    missing = grid.options.missing
    columns = text.to_numpy(dtype=object).T
    cells = parse(columns.ravel(), missing or ())
    if missing:
        mark_missing(cells, missing)
    kinds, values = (part.reshape(columns.shape) for part in cells)
    names = list(map(str, text.columns.tolist()))
    numeric = list(map(_holds_numbers, names, columns, kinds))
    gaps = missing if gaps is None else gaps
    result: dict[int, np.ndarray | pd.Categorical] = {}
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        if (levels := grid.file.levels.get(name)) is not None and not numeric[at]:
            categories = list(dict.fromkeys(tidy(str(level)) for level in levels.categories))
            result[at] = pd.Categorical(np.where(column == "", None, column), categories, levels.ordered)
        elif numeric[at] and (numbers := _numbers(name, column, Cells(kinds[at], values[at]), grid)) is not None:
            result[at] = numbers
        else:
            words = {*_NEVER_LABELS, *(_gap_words(name, column, text, numeric, grid) if gaps is None else gaps)}
            is_gap = np.array([cell in words for cell in column], dtype=bool)
            result[at] = np.full(len(column), np.nan) if is_gap.all() else np.where(is_gap, np.nan, column)
    return pd.DataFrame(result, index=text.index).set_axis(text.columns, axis=1)


def _holds_numbers(name: str, column: np.ndarray, kinds: np.ndarray) -> bool:
    if (kinds == Kind.TEXT).any() or not (kinds >= Kind.INTEGER).any():
        return False
    # 007 and long barcodes are codes, and among doses "None" is a level.
    if re.search(r"\n(0\d+|\d{16,}|[Nn]one)\n", "\n".join(["", *column.tolist(), ""])):
        return False
    return not (is_named(name, f"{SAMPLE_ID}|{SUBJECT_ID}|id") and (kinds > Kind.INTEGER).any())


def _numbers(name: str, column: np.ndarray, cells: Cells, grid: Grid) -> np.ndarray | None:
    """The column's numbers, or None if its decimal mark is unclear."""
    decimal = decimal_mark(cells, grid.file.delimiter)
    if cells.present.isdisjoint(POINT_KINDS | COMMA_KINDS):
        decimal = grid.decimal or decimal
    if decimal is None:
        grid.notes.add(
            f'Column "{name}" of {grid.name} stays text, because the decimal mark in '
            f'{listed(pd.unique(column[cells.kinds > Kind.INTEGER]), 3)} is unclear. Give decimal="." or decimal=",".',
            doubt=True,
        )
        return None
    values = cells.resolved(decimal)
    return values.astype(int) if (cells.kinds == Kind.INTEGER).all() and np.abs(values).max() < 2**53 else values


def _gap_words(name: str, column: np.ndarray, text: pd.DataFrame, numeric: list[bool], grid: Grid) -> list[str]:
    """Which spellings of NA in a column of labels are gaps. NA can also be North America or nicotinic acid."""
    gaps = []
    for word in _MAYBE_LABELS:
        if not (rows := column == word).any():
            continue
        written_by_r = grid.file.opening.startswith('"') and f'"{word}"' not in grid.file.opening
        only_controls = (find_roles(text[rows], None, None) != "sample").all()
        # Rows that lack a label tend to lack numbers too; a real group does not lack them all.
        lacks_numbers = (text.loc[rows, numeric] == word).any(axis=1).all()
        if word != "NA" or rows.sum() == 1 or written_by_r or only_controls or lacks_numbers:
            gaps.append(word)
            if not only_controls:
                grid.notes.add(f'"{word}" in column "{name}" was read as a gap. If it is a level, give missing=[].')
        else:
            grid.notes.add(
                f'"NA" in column "{name}" was read as a level with {rows.sum()} rows. '
                'If it marks a gap, give missing=["NA"].',
                doubt=True,
            )
    return gaps


def tidy_sheet(samples: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """The sheet with its columns of text tidied. Categorical columns are the user's own, and stay."""
    samples = samples.copy()
    for at, (name, column) in enumerate(list(samples.items())):
        if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(column) != "string":
            continue
        if column.nunique() == 0:
            continue
        tidied = _one_spelling(column, str(name), notes)
        # A few recurring doses or days are the levels of a factor, and are named by their labels.
        is_factor = tidied.nunique() <= min(_FEW_LEVELS, tidied.count() / 2)
        if not is_factor and not is_named(str(name), f"{_IDS}|{BATCH_NAMES}"):
            tidied = _as_quantity(tidied, str(name), notes)
        if tidied is not column:
            samples.isetitem(at, tidied.array)
    return samples


def _one_spelling(column: pd.Series, name: str, notes: Notes) -> pd.Series:
    """Levels that differ in case or stray spaces, under their commonest spelling."""
    counts = column.value_counts().to_dict()
    if is_named(name, _IDS) and max(counts.values()) == 1:
        return column
    groups: dict[str, list[str]] = {}
    for level in sorted(counts, key=lambda level: (-counts[level], level)):
        groups.setdefault(_bare(level).casefold().rstrip("."), []).append(level)
    spelling = {level: tidy(level) for level in counts}
    for key, levels in groups.items():
        distinct = list(dict.fromkeys(map(tidy, levels)))
        if len(distinct) == 1 or (_ALLELES.fullmatch(key) and not _are_initials(key, groups)):
            continue
        is_gene = _GENETIC_COLUMN.search(plain(name)) and not _EVERYDAY.fullmatch(key)
        if is_gene or not all(map(_is_ordinarily_cased, distinct)) or len({n.endswith(".") for n in distinct}) > 1:
            notes.add(
                f'Column "{name}" has the separate levels {listed(distinct)}. If they are one, retype them.', doubt=True
            )
        else:
            spelling |= dict.fromkeys(levels, distinct[0])
            notes.add(f'In column "{name}", {listed(distinct)} were read as one level, "{distinct[0]}". {_UNDO}')
    changed = {level: new for level, new in spelling.items() if new != level}
    return column.replace(changed) if changed else column


def _bare(level: str) -> str:
    return unicodedata.normalize("NFKC", tidy(level))


def _are_initials(key: str, levels: dict[str, list[str]]) -> bool:
    """Whether a single letter is one of M and F, or of Y and N."""
    return any(key in pair and pair <= set(levels) for pair in ({"m", "f"}, {"y", "n"}))


def _is_ordinarily_cased(level: str) -> bool:
    """Whether each word is in lower case, in capitals or capitalised; phyB and mM are none of these."""
    return all(word.islower() or word.isupper() or word.istitle() for word in re.findall(r"[^\W\d_]+", level))


def _as_quantity(column: pd.Series, name: str, notes: Notes) -> pd.Series:
    levels = column.dropna().unique().tolist()
    for convert in (_measurements, _dates):
        if (values := convert(levels, name, notes)) is not None:
            return column.astype(object).map(pd.Series(values, levels))
    return column


def _measurements(levels: list[str], name: str, notes: Notes) -> pd.Index | None:
    if not all(map(_MEASUREMENT.fullmatch, levels)):
        return None
    parts = pd.Series(levels).str.extract(_MEASUREMENT)
    words = parts["unit"].dropna().str.replace(r"(?<=[a-z]{2})s$", "", regex=True)
    units = list(
        dict.fromkeys(_SAME_UNIT.get(word.lower(), word.lower() if word in "YDHW" else word) for word in words)
    )
    numbers = parse(parts["number"].tolist())
    if len(units) > 1 or (units and Kind.COMMA_OR_GROUP in numbers.present):
        notes.add(
            f'Column "{name}" stays text, since {listed(levels, 4)} mix units or decimal marks. Write them one way.',
            doubt=True,
        )
    elif units:
        notes.add(f'Column "{name}" was read as numbers, in {units[0]}. {_UNDO}')
        return pd.Index(numbers.values)
    return None


def _dates(levels: list[str], name: str, notes: Notes) -> pd.Index | None:
    if not all(any(form.fullmatch(level) for form in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED)) for level in levels):
        return None
    day_first = _is_day_first([match for level in levels if (match := _YEAR_LAST.fullmatch(level))])
    if day_first is None:
        notes.add(
            f'Column "{name}" stays text, since day and month are unclear in {listed(levels, 3)}. '
            "To use it as a date, write it as 2024-12-31.",
            doubt=True,
        )
        return None
    ordered = [re.sub(r"^(\d\d?)[-/.](\d\d?)[-/.]", r"\2/\1/" if day_first else r"\1/\2/", level) for level in levels]
    dates = pd.to_datetime(ordered, format="mixed", errors="coerce", utc=True).tz_localize(None)
    if dates.hasnans:
        return None
    notes.add(f'Column "{name}" was read as dates. {_UNDO}')
    return dates


def _is_day_first(dates: list[re.Match[str]]) -> bool | None:
    """Whether dates such as 03/04/2024 start with the day; None if nothing tells."""
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    if day_first != month_first:
        return day_first
    return False if not day_first and all(int(date[1]) == int(date[3]) for date in dates) else None
