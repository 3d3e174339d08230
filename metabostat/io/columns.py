"""Giving columns of text their types."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.sheet import find_roles
from metabostat.io.cells import COMMA_KINDS, POINT_KINDS, Cells, Kind, decimal_mark, mark_missing, parse, tidy
from metabostat.io.grid import Grid
from metabostat.io.vocabulary import SAMPLE_ID, SUBJECT_ID, is_named

_NEVER_LABELS = ("", "NaN", "nan", "#N/A", "<NA>")
_MAYBE_LABELS = ("NA", "N/A", "n/a")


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
    cells = parse(text.to_numpy(dtype=object).T.ravel(), missing or ())
    if missing:
        mark_missing(cells, missing)
    kinds, values = (part.reshape(text.shape[::-1]) for part in cells)
    columns = [column for _, column in text.items()]
    numeric = [_holds_numbers(column, kind) for column, kind in zip(columns, kinds, strict=True)]
    gaps = missing if gaps is None else gaps
    result = {}
    for at, column in enumerate(columns):
        if (levels := grid.file.levels.get(str(column.name))) is not None and not numeric[at]:
            result[at] = pd.Categorical(
                column.mask(column == ""), list(dict.fromkeys(tidy(str(n)) for n in levels.categories)), levels.ordered
            )
        elif numeric[at] and (numbers := _numbers(column, Cells(kinds[at], values[at]), grid)) is not None:
            result[at] = numbers
        else:
            words = _gap_words(column, text, numeric, grid) if gaps is None else gaps
            result[at] = column.mask(column.isin([*_NEVER_LABELS, *words])).infer_objects().array
    return pd.DataFrame(result, index=text.index).set_axis(text.columns, axis=1)


def _holds_numbers(column: pd.Series, kinds: np.ndarray) -> bool:
    if (kinds == Kind.TEXT).any() or not (kinds >= Kind.INTEGER).any():
        return False
    # 007 and long barcodes are codes, and among doses "None" is a level.
    if re.search(r"\n(0\d+|\d{16,}|[Nn]one)\n", "\n".join(["", *column.tolist(), ""])):
        return False
    return not (is_named(str(column.name), f"{SAMPLE_ID}|{SUBJECT_ID}|id") and (kinds > Kind.INTEGER).any())


def _numbers(column: pd.Series, cells: Cells, grid: Grid) -> np.ndarray | None:
    """The column's numbers, or None if its decimal mark is unclear."""
    decimal = decimal_mark(cells, grid.file.delimiter)
    if cells.present.isdisjoint(POINT_KINDS | COMMA_KINDS):
        decimal = grid.decimal or decimal
    if decimal is None:
        grid.notes.add(
            f'Column "{column.name}" of {grid.name} stays text, because the decimal mark in '
            f'{listed(column[cells.kinds > Kind.INTEGER].unique(), 3)} is unclear. Give decimal="." or decimal=",".',
            doubt=True,
        )
        return None
    values = cells.resolved(decimal)
    return values.astype(int) if (cells.kinds == Kind.INTEGER).all() and np.abs(values).max() < 2**53 else values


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
