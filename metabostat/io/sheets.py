"""Side tables: reading them, giving their columns types, and matching their IDs to a table's."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.paths import user_path
from metabostat.core.sheet import BATCH_NAMES, RUN_ORDER_NAMES, find_roles, level_text
from metabostat.io.cells import COMMA_KINDS, POINT_KINDS, Kind, decimal_mark, kinds_of, to_floats
from metabostat.io.files import open_table
from metabostat.io.grid import Grid, Notes, tidy
from metabostat.io.table import Table
from metabostat.io.vocabulary import FEATURE_ID, SAMPLE_ID, SUBJECT_ID, is_named, without_ending

INDEX = "index of the DataFrame"
_NEVER_LABELS = ("", "NaN", "nan", "#N/A", "<NA>")
_MAYBE_LABELS = ("NA", "N/A", "n/a")


def read_sheet(
    path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read a small table, such as a sample sheet or a compound list, from CSV, TSV or Excel.

    Columns of numbers become numeric; codes such as 007 stay text. No column is made the index.

    Args:
        path: The file.
        sheet: The worksheet. Left out, it is the largest.
        decimal: "." or ",", for files that leave it open.
        encoding: The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    """
    grid = Grid(open_table(user_path(path), sheet, encoding), Notes(), decimal)
    return typed(sheet_text(grid), grid)


def sheet_text(grid: Grid) -> pd.DataFrame:
    """A side table as text. An ISA-Tab sheet loses its ontology columns, and "Factor Value[Diet]" becomes "Diet"."""
    table = Table(grid, ragged=True)
    if not (table.find("samplename") and table.find("termsourceref|protocolref")):
        return table.frame()
    text = table.frame(np.setdiff1d(table.columns, table.find(r"(termsourceref|termaccessionnumber|protocolref)\d*")))
    names: list[str] = []
    for name in text.columns:
        short = re.sub(r"(?i)(Factor Value|Characteristics|Comment) *\[(.+)\]", r"\2", name)
        short = f"{names[-1]} unit" if names and re.fullmatch(r"(?i)Unit(\.\d+)?", name) else short
        names.append(name if short in names else short)
    return text.set_axis(names, axis=1)


def typed(text: pd.DataFrame, grid: Grid, gaps: Sequence[str] | None = None) -> pd.DataFrame:
    """Give columns of text their types.

    Args:
        text: Cells from `grid`.
        grid: The file, for its decimal mark and its way of writing gaps.
        gaps: The words that are gaps in a column of labels. Left out, "NA" is judged by its use in the file.
    """
    columns = [text.iloc[:, position] for position in range(text.shape[1])]
    kinds = [kinds_of(column) for column in columns]
    numeric = [_holds_numbers(column, kind) for column, kind in zip(columns, kinds, strict=True)]
    shown = {int(k) for kind, is_numeric in zip(kinds, numeric, strict=True) if is_numeric for k in np.unique(kind)}
    shown &= {*POINT_KINDS, *COMMA_KINDS}
    usual = decimal_mark(shown, None) if shown else grid.usual_mark
    gaps = grid.missing if gaps is None else gaps
    result = {}
    for position, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if numeric[position] and (numbers := _numbers(column, kind, usual, grid)) is not None:
            result[position] = numbers
            continue
        if gaps is None:
            _note_near_twins(column, grid)
        words = _gap_words(column, text, numeric, grid) if gaps is None else gaps
        result[position] = column.mask(column.isin([*_NEVER_LABELS, *words])).infer_objects()
    return pd.DataFrame(result, index=text.index).set_axis(text.columns, axis=1)


def _holds_numbers(column: pd.Series, kinds: np.ndarray) -> bool:
    if (kinds == Kind.TEXT).any() or not (kinds >= Kind.INTEGER).any():
        return False
    # 007 and long barcodes are codes, and among doses "None" is a level.
    if re.search(r"^(0\d+|\d{16,}|[Nn]one)$", "\n".join(column), re.MULTILINE):
        return False
    return not (is_named(str(column.name), f"{SAMPLE_ID}|{SUBJECT_ID}|id") and (kinds > Kind.INTEGER).any())


def _numbers(column: pd.Series, kinds: np.ndarray, usual: str | None, grid: Grid) -> pd.Series | None:
    """The column's numbers, or None if its decimal mark is unclear."""
    filled = kinds >= Kind.INTEGER
    present = set(kinds.tolist())
    if fraction := re.search(r"^-?0([.,])\d", "\n".join(column), re.MULTILINE):
        present.add(Kind.POINT if fraction[1] == "." else Kind.COMMA)
    decimal = decimal_mark(present, usual)
    if grid.decimal and present.isdisjoint(POINT_KINDS + COMMA_KINDS):
        decimal = grid.decimal
    if decimal is None:
        grid.notes.add(
            f'Column "{column.name}" of {grid.name} stays text, because the decimal mark in '
            f'{listed(column[kinds > Kind.INTEGER].unique(), 3)} is unclear. Give decimal="." or decimal=",".',
            doubt=True,
        )
        return None
    values = np.full(len(column), np.nan)
    values[filled] = to_floats(column[filled].tolist(), decimal)
    whole = (kinds == Kind.INTEGER).all() and np.abs(values).max() < 2**53
    return pd.Series(values.astype(int) if whole else values, index=column.index)


def _note_near_twins(column: pd.Series, grid: Grid) -> None:
    """Levels stay as typed, because Aa and AA are two genotypes, but "Case" among "case" is probably a slip."""
    levels = pd.Series(column.unique())
    keys = levels.map(lambda level: unicodedata.normalize("NFKC", level).casefold().rstrip("."))
    if len(twins := levels[keys.duplicated(keep=False) & (keys.str.len() > 2)]):
        grid.notes.add(f'Column "{column.name}" has the separate levels {listed(twins)}. Are they one?', doubt=True)


def _gap_words(column: pd.Series, text: pd.DataFrame, numeric: list[bool], grid: Grid) -> list[str]:
    """Which spellings of NA in a column of labels are gaps. NA can also be North America or nicotinic acid."""
    gaps = []
    for word in _MAYBE_LABELS:
        if not (rows := (column == word).to_numpy()).any():
            continue
        written_by_r = grid.file.opening.startswith('"') and f'"{word}"' not in grid.file.opening
        only_controls = (find_roles(text[rows], None, None) != "sample").all()
        # Rows that lack a label tend to lack numbers too; a real group does not lack them all.
        lacks_numbers = (text.loc[rows, numeric] == word).any(axis=1).all()
        if word != "NA" or rows.sum() == 1 or written_by_r or only_controls or lacks_numbers:
            gaps.append(word)
            if not only_controls:
                grid.notes.add(
                    f'"{word}" in column "{column.name}" was read as a gap. If it is a level, give missing=[].'
                )
        else:
            grid.notes.add(
                f'"NA" in column "{column.name}" was read as a level with {rows.sum()} rows. '
                'If it marks a gap, give missing=["NA"].',
                doubt=True,
            )
    return gaps


def _loose(name: str) -> str:
    """A name as it survives R's make.names, a spreadsheet and retyping."""
    name = re.sub(r"[\W_]", "_", without_ending(name).casefold())
    return re.sub(r"^x?0*(?=\d)", "", name)


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, without_ending, _loose)


def match_ids(given: Sequence[str], ids: Sequence[str]) -> dict[str, str]:
    """The ID in `ids` for each given one that has it: as written, or else in a spelling that fits no other."""
    matched: dict[str, str] = {}
    for spell in _SPELLINGS:
        taken = set(matched.values())
        left = {name: spell(name) for name in given if name and name not in matched}
        right = {name: spell(name) for name in ids if name and name not in taken}
        counts = Counter([*left.values(), *right.values()])
        by_key = {key: name for name, key in right.items()}
        matched |= {name: by_key[key] for name, key in left.items() if key in by_key and counts[key] == 2}
    return matched


def as_text(column: pd.Series | pd.Index) -> list[str]:
    """Labels as a file would have them."""
    return ["" if pd.isna(value) else tidy(level_text(value)) for value in column]


def _claim(name: str) -> int:
    """How strongly a column's name says that it holds the IDs."""
    if name == INDEX or is_named(name, rf"(sample)?(id|name)|sample(no|number|code)?|{FEATURE_ID}"):
        return 2
    if is_named(name, rf"{RUN_ORDER_NAMES}|{BATCH_NAMES}|age|rank"):
        return -1
    return int(is_named(name, rf"(?!injection$)({SAMPLE_ID}|{SUBJECT_ID})|(lab|tube|vial|study)id"))


def best_matches(sheet: pd.DataFrame, ids: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """The columns of a sheet that hold most of these IDs, with their matches. Of equals, those named most like IDs."""
    matches = [match_ids(as_text(sheet.iloc[:, position]), ids) for position in range(sheet.shape[1])]

    def rank(position: int) -> tuple[int, int]:
        claim, count = _claim(str(sheet.columns[position])), len(matches[position])
        # A run order or an age matches IDs such as 1, 2, 3 by accident.
        by_accident = claim < 1 and count > len(matches[0]) and all(map(str.isdigit, matches[position]))
        return 0 if by_accident else count, claim

    ranks = list(map(rank, range(len(matches))))
    return [(position, matches[position]) for position, each in enumerate(ranks) if each == max(ranks)]


def best_match(sheet: pd.DataFrame, ids: Sequence[str]) -> tuple[int, dict[str, str]]:
    """The first of `best_matches`."""
    return best_matches(sheet, ids)[0]


def by_occurrence(frame: pd.DataFrame) -> pd.DataFrame:
    """Index the second "citrate" as ("citrate", 1), so that repeated names pair up in order."""
    return frame.set_index(frame.groupby(level=0).cumcount().to_numpy(), append=True)
