"""A file as a rectangle of cells."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metabostat.core.errors import InputError
from metabostat.io.cells import COMMA_KINDS, POINT_KINDS, Cells, Kind, decimal_mark, mark_missing, tidy
from metabostat.io.files import Row, TableFile, TextFile
from metabostat.io.options import Notes, Options
from metabostat.io.scanning import Scan, scan
from metabostat.io.vocabulary import ABOUT_FEATURES, ABOUT_SAMPLES, FEATURE_ID, SAMPLE_ID, is_named

Positions = Sequence[int] | np.ndarray

_TOP_ROWS = 60
_TOP_CELLS = 3000
_MOST_COMMENTS = 1000


class Grid:
    """The rows of a file that are not empty. Its numbers are held, and its text is fetched when it is wanted.

    Nothing but the first rows is read until the cells are asked for, so that recognising a format is quick.

    Args:
        file: The file.
        options: What the user said.
        notes: Where to put what is decided.
        gaps: The format's own words for a gap.
    """

    def __init__(self, file: TableFile, options: Options, notes: Notes, gaps: Collection[str] = ()) -> None:
        self.file, self.name, self.options, self.notes = file, file.name, options, notes
        self._tidied: dict[int, pa.DictionaryArray] = {}
        self._gaps = {*gaps, *map(tidy, options.missing or ())}

    def with_gaps(self, *words: str) -> "Grid":
        return Grid(self.file, self.options, self.notes, words)

    def declare(self, *, metadata: Iterable[str] = (), measured: Iterable[str] = (), **options: Any) -> None:
        """Settle what a format knows of a plain table, as the user would."""
        metadata, measured = [*self.options.metadata, *metadata], [*self.options.measured, *measured]
        self.options = replace(self.options, metadata=metadata, measured=measured, **options)

    @cached_property
    def top(self) -> list[Row]:
        """The first rows: enough for any header, with the rows about samples that may stand above and below it."""
        rows: list[Row] = []
        cells = labelled = comments = 0
        for row in (row for row in self.file.rows() if any(map(tidy, row[1]))):
            rows.append(row)
            comments += row[1][0].startswith("#") and comments < _MOST_COMMENTS  # such as one for each data file
            if len(rows) - comments >= _TOP_ROWS:
                break
            cells, labelled = cells + len(row[1]), labelled + bool(row[1][0])
            if cells > _TOP_CELLS and labelled - comments > 6 and self.file.delimiter is not None:
                break
        return rows

    @cached_property
    def _headings(self) -> list[str]:
        """Each first row's words in plain spelling, one on a line."""
        ends = (cells[:400] + cells[400:][-100:] for _, cells in self.top)
        rows = ("\0".join([cell for cell in cells if cell and not cell.replace(".", "").isdigit()]) for cells in ends)
        return ["\n" + re.sub(r"[^\w\0]+|_", "", row).lower().replace("\0", "\n") + "\n" for row in rows]

    def find_row(self, *names: str, spare: int = 0) -> int | None:
        """The first of the top rows that has a cell to match all but `spare` of the patterns, in plain spelling."""
        patterns = [re.compile(f"\n(?:{name})\n") for name in names]
        missing = (sum(not pattern.search(row) for pattern in patterns) for row in self._headings)
        return next((at for at, count in enumerate(missing) if count <= spare), None)

    def is_above(self, upper: str, *lower: str) -> bool:
        """Whether a row with the first heading comes before one with all the others."""
        row = self.find_row(upper)
        return row is not None and row < (self.find_row(*lower) or 0)

    @cached_property
    def _scan(self) -> Scan:
        if len(self.top) < 2:
            amount = "one line" if self.top else "nothing"
            raise InputError(f"{self.name} has {amount} in it. It needs a header and rows.")
        found = scan(self.file, self.top, self._gaps, may_be_grouped=self.options.decimal == ",")
        if self.options.missing:
            mark_missing(Cells(found.kinds, found.values), self.options.missing)
        if _lacks_corner(found, self.top[0][1][0]):
            self._add_corner(found)
        if isinstance(self.file, TextFile) and not re.match("utf|ascii", self.file.encoding, re.IGNORECASE):
            self.notes.add(f"{self.name} was read as {self.file.encoding} text. If names look wrong, give encoding=.")
        return found

    def _add_corner(self, found: Scan) -> None:
        self.top[0][1].insert(0, "")
        found.kinds[0], found.values[0] = np.roll(found.kinds[0], 1), np.roll(found.values[0], 1)
        found.lengths[0] += 1
        self.notes.add(f"The header of {self.name} is one cell short, so the first column was read as row names.")

    @property
    def kinds(self) -> np.ndarray:
        """The Kind of each cell."""
        return self._scan.kinds

    @property
    def lines(self) -> np.ndarray:
        """Each row's line number in the file."""
        return self._scan.lines

    @property
    def lengths(self) -> np.ndarray:
        """How many cells each row was written with."""
        return self._scan.lengths

    def text(self, rows: Positions, columns: Positions | None = None) -> np.ndarray:
        """A block of cells as strings."""
        rows = np.asarray(rows, dtype=int)
        wanted = list(range(self.kinds.shape[1]) if columns is None else map(int, columns))
        block = np.full((len(rows), len(wanted)), "", dtype=object)
        below = rows >= len(self.top)
        for at in np.flatnonzero(~below).tolist():
            block[at] = _picked(self.top[rows[at]][1], wanted)
        if not below.any():
            return block
        unkept = []
        for at, column in enumerate(wanted):
            if column in self._scan.text:
                block[below, at] = (
                    self._kept_text(column).take(rows[below]).dictionary_decode().to_numpy(zero_copy_only=False)
                )
            elif column < self.kinds.shape[1]:
                unkept.append(at)
        if unkept:
            block[np.ix_(np.flatnonzero(below), np.array(unkept))] = self._read_again(
                rows[below], [wanted[at] for at in unkept]
            )
        return block

    def codes(self, rows: np.ndarray, column: int) -> np.ndarray:
        """A number for each distinct word or number of a column, in the order in which they first occur."""
        kinds, values = self.cells(rows, [column])
        if not (kinds == Kind.TEXT.value).any():
            cells = values[:, 0]
        elif column in self._scan.text:
            cells = self._kept_text(column).indices.to_numpy()[as_slice(rows)]
        else:
            cells = self.text(rows, [column])[:, 0]
        return pd.factorize(cells, use_na_sentinel=False)[0]

    def _kept_text(self, column: int) -> pa.DictionaryArray:
        if column not in self._tidied:
            self._tidied[column] = _tidied(self._scan.text[column])
        return self._tidied[column]

    def _read_again(self, rows: np.ndarray, columns: list[int]) -> np.ndarray:
        lines = self.lines[rows].tolist()
        wanted, found = set(lines), {}
        for line, cells in self.file.rows():
            if line in wanted:
                found[line] = _picked(cells, columns)
                if len(found) == len(wanted):
                    break
        return np.array([found[line] for line in lines], dtype=object)

    def cells(self, rows: Positions, columns: Positions) -> Cells:
        """A block's kinds and numbers. They are views of the grid's if the block is in one piece."""
        down, across = as_slice(rows), as_slice(columns)
        index = (down, across) if slice in (type(down), type(across)) else np.ix_(rows, columns)
        return Cells(self.kinds[index], self._scan.values[index])

    def tally(self, rows: np.ndarray, columns: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """How many cells of words and of numbers each column (axis 0) or row (axis 1) of a block has."""
        kinds = self.kinds[as_slice(rows)][:, as_slice(columns)]
        masks = kinds == Kind.TEXT.value, kinds >= Kind.INTEGER.value
        narrowest = np.min_scalar_type(kinds.shape[axis])  # in which sums are quickest
        text, numbers = (mask.view(np.uint8).sum(axis=axis, dtype=narrowest).astype(int) for mask in masks)
        return text, numbers

    def place(self, row: int, column: int) -> str:
        """Where a cell is and what it holds, for a message."""
        return f'{self.row_name(row)}, column {column_letters(column)} holds "{self.text([row], [column])[0, 0]}"'

    def row_name(self, row: int) -> str:
        """A row as the user finds it: "line 3" of a text file, or "row 3" of a worksheet."""
        return f"{'line' if self.file.delimiter else 'row'} {self.lines[row]}"

    def row_at(self, number: int) -> int:
        """The row that the user knows by this number."""
        if number not in self.lines:
            raise InputError(f"Row {number} of {self.name} is empty, so it cannot be the header. {self.remedy}")
        return int(np.searchsorted(self.lines, number))

    def can_name(self, row: int, columns: np.ndarray) -> bool:
        """Whether a row has a different cell for each of these columns."""
        return len(set(self.text([row], columns)[0]) - {""}) == len(columns)

    def likeliest_header(self, first_row: int, columns: np.ndarray) -> int:
        """Of the rows above the intensities, the one that best names these columns: by words, and in a full row."""

        def merit(row: int) -> tuple[bool, bool, int]:
            has_words = bool((self.kinds[row, columns] == Kind.TEXT).any())
            return self.can_name(row, columns), has_words, int(np.count_nonzero(self.kinds[row]))

        return max(range(first_row), key=merit)

    @cached_property
    def remedy(self) -> str:
        """The arguments that settle any layout, with the values that the first rows suggest."""
        kinds = self.kinds[: len(self.top)]
        numeric = np.flatnonzero((kinds[-3:] >= Kind.INTEGER).any(axis=0))
        numeric = numeric[numeric > 0]
        worded = np.flatnonzero((kinds[:-1, numeric] == Kind.TEXT).sum(axis=1) > len(numeric) / 2)
        first_row = int(worded[-1]) + 1 if len(worded) else 1
        header = self.likeliest_header(first_row, numeric[len(numeric) // 2 :])
        names = self.text([header])[0]
        known = f"{ABOUT_FEATURES}|{ABOUT_SAMPLES}"
        unknown = np.array([at for at in numeric.tolist() if names[at] and not is_named(names[at], known)] or [1])
        first = max(np.split(unknown, np.flatnonzero(np.diff(unknown) > 1) + 1), key=len)[0]  # of the longest run
        return (
            "To settle the layout, give the row of names, the first cell of intensities and the orientation, as in "
            f'header={self.lines[header]}, start="{column_letters(int(first))}{self.lines[first_row]}", '
            'orientation="samples_in_columns" or "samples_in_rows". Check those against the sheet.'
        )

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that the user gave, or that the whole file shows beyond doubt."""
        present = Cells(self.kinds, self._scan.values).present
        marks = [mark for mark, kinds in ((".", POINT_KINDS), (",", COMMA_KINDS)) if present & kinds]
        return self.options.decimal or (marks[0] if len(marks) == 1 else None)

    def glimpse(self, rows: Positions, columns: Positions) -> np.ndarray:
        """The numbers of a block, good enough to judge it by. Anything else is NaN."""
        cells = self.cells(rows, columns)
        values = cells.resolved(self.decimal or ("," if self.file.delimiter == ";" else "."))
        return np.clip(values, -1e60, 1e60)  # so that their squares are finite

    def numbers(self, rows: Positions, columns: Positions) -> np.ndarray:
        """A block of intensities, with NaN for gaps."""
        cells = self.cells(rows, columns)
        present = cells.present
        if max(present, default=Kind.EMPTY) < Kind.TEXT:
            raise InputError(f"{self.name} holds no intensities. Give the peak table; a sample sheet goes in samples=.")

        def first(wanted: Iterable[int]) -> str:
            row, column = np.unravel_index(np.isin(cells.kinds, list(wanted)).argmax(), cells.kinds.shape)
            return self.place(rows[int(row)], columns[int(column)])

        if Kind.TEXT in present:
            raise InputError(
                f"{self.name}: {first([Kind.TEXT])}, which is not a number. Correct it; or list it in missing= if "
                f"it marks a gap; or name its column or row in metadata= if that holds no intensities. {self.remedy}"
            )
        decimal = self.options.decimal or decimal_mark(cells, self.file.delimiter)
        if present.isdisjoint(POINT_KINDS | COMMA_KINDS) and self.file.delimiter not in (",", None):
            decimal = self.decimal or decimal  # the m/z beside 15.200 show whether that is thousands
        points = present & POINT_KINDS or present & {Kind.POINT_OR_GROUP}
        commas = present & COMMA_KINDS or present & {Kind.COMMA_OR_GROUP}
        if decimal is None or (present & POINT_KINDS and present & COMMA_KINDS):
            places = " and ".join(first(group) for group in (points, commas) if group)
            raise InputError(
                f"{self.name}: {places}, so the decimal mark is unclear. "
                'Write all numbers one way, or give decimal="." or decimal=",".'
            )
        # A workbook's own numbers have no thousands marks, so there 1.234 is never 1234.
        against = {".": present & COMMA_KINDS, ",": points if self.file.delimiter is None else present & POINT_KINDS}
        if against[decimal]:
            raise InputError(f'{self.name}: {first(against[decimal])}, without the decimal mark "{decimal}".')
        if decimal == "." and commas and not self.options.decimal:
            only_commas = present.isdisjoint({Kind.INTEGER, *POINT_KINDS})
            self.notes.add(
                f'Commas were read as thousands marks; {first(commas)}. If not, give decimal=",".', doubt=only_commas
            )
        if Kind.GAP in present:
            self.notes.add(f"Marked cells were read as gaps; {first([Kind.GAP])}.")
        return cells.resolved(decimal)


def column_letters(column: int) -> str:
    """A column's position as a spreadsheet shows it: 0 is A, and 26 is AA."""
    return (column_letters(column // 26 - 1) if column >= 26 else "") + ascii_uppercase[column % 26]


def column_position(letters: str) -> int:
    return sum(26**place * (ascii_uppercase.index(letter) + 1) for place, letter in enumerate(letters[::-1])) - 1


def _lacks_corner(found: Scan, first_heading: str) -> bool:
    """Whether the column of row names has no header cell, as R's write.table leaves it."""
    body = found.kinds[1:]
    if not ((found.lengths[1:] == found.lengths[0] + 1).all() and body[:, 0].all() and body[:, -1].any()):
        return False
    numbered = (body[:, 0] == Kind.INTEGER).all() and (body[:, 1] == Kind.TEXT).all()
    return bool(numbered) or not is_named(first_heading, f"{SAMPLE_ID}|{FEATURE_ID}|id|name|")


def as_slice(positions: Positions) -> slice | np.ndarray:
    positions = np.asarray(positions, dtype=int)
    if len(positions) and positions[-1] - positions[0] == len(positions) - 1 and (positions[1:] > positions[:-1]).all():
        return slice(positions[0], positions[-1] + 1)
    return positions


def _picked(cells: list[str], columns: list[int]) -> list[str]:
    return [tidy(cells[column]) if column < len(cells) else "" for column in columns]


def _tidied(cells: pa.Array) -> pa.DictionaryArray:
    encoded = cells.dictionary_encode()
    if not pc.any(pc.match_substring_regex(encoded.dictionary.view(pa.binary()), "[^ -~]|^ | $|  ")).as_py():
        return encoded
    return pa.array(map(tidy, encoded.dictionary.to_pylist()), pa.string()).dictionary_encode().take(encoded.indices)
