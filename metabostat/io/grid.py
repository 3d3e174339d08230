"""A file as a rectangle of cells."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from metabostat.core.errors import InputError
from metabostat.core.sheet import plain
from metabostat.io.cells import COMMA_KINDS, POINT_KINDS, Kind, decimal_mark, kinds_of, to_floats
from metabostat.io.files import TextFile, Worksheet
from metabostat.io.vocabulary import FEATURE_ID, SAMPLE_ID, is_named

Positions = Sequence[int] | np.ndarray


@dataclass
class Notes:
    """What reading decided. Doubts are the notes that also deserve a warning."""

    all: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def add(self, text: str, doubt: bool = False) -> None:
        if text in self.all:
            return
        self.all.append(text)
        if doubt:
            self.doubts.append(text)


def tidy(text: str) -> str:
    """Text without stray or invisible spaces, and with one spelling of each accent."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())


class Grid:
    """The rows of a file that are not empty. Only the kind of each cell is held; text and numbers are fetched.

    Attributes:
        kinds: The Kind of each cell.
        lines: Each row's line number in the file.
        lengths: How many cells each row was written with.
    """

    def __init__(
        self, file: TextFile | Worksheet, notes: Notes, decimal: str | None = None, missing: Sequence[str] | None = None
    ) -> None:
        self.file, self.name, self.notes, self.decimal, self.missing = file, file.name, notes, decimal, missing
        rows = {line: kinds.tobytes() for line, cells in file.rows() if (kinds := self._kinds(cells)).any()}
        if len(rows) < 2:
            raise InputError(f"{self.name} has {'one line' if rows else 'nothing'} in it. It needs a header and rows.")
        self.lines, self.lengths = np.array(list(rows)), np.array(list(map(len, rows.values())))
        self.kinds = np.zeros((len(rows), self.lengths.max()), dtype=np.uint8)
        for padded, row in zip(self.kinds, rows.values(), strict=True):
            padded[: len(row)] = np.frombuffer(row, dtype=np.uint8)
        self._shifted = False
        if self._lacks_corner():
            self._shifted = True
            self.kinds[0] = np.roll(self.kinds[0], 1)
            self.lengths[0] += 1
            notes.add(f"The header of {self.name} is one cell short, so the first column was read as row names.")
        if isinstance(file, TextFile) and not re.match("utf|ascii", file.encoding, re.IGNORECASE):
            notes.add(f"{self.name} was read as {file.encoding} text. If names look wrong, give encoding=.")

    def _lacks_corner(self) -> bool:
        """Whether the column of row names has no header cell, as R's write.table leaves it."""
        body = self.kinds[1:]
        if not ((self.lengths[1:] == self.lengths[0] + 1).all() and body[:, 0].all() and body[:, -1].any()):
            return False
        numbered = (body[:, 0] == Kind.INTEGER).all() and (body[:, 1] == Kind.TEXT).all()
        return bool(numbered) or not is_named(self.text([0], [0])[0, 0], f"{SAMPLE_ID}|{FEATURE_ID}|id|name|")

    def _kinds(self, cells: list[str]) -> np.ndarray:
        kinds = kinds_of(cells)
        if self.missing:
            return np.where([cell.strip() in self.missing for cell in cells], np.uint8(Kind.GAP), kinds)
        return kinds

    def cells(self, rows: Positions) -> Iterator[list[str]]:
        """These rows, which must be distinct and in the file's order, padded to one length."""
        source = self.file.rows(set(self.lines[np.asarray(rows, dtype=int)].tolist()))
        for row, (_, cells) in zip(rows, source, strict=False):
            if row == 0 and self._shifted:
                cells = ["", *cells]
            yield cells + [""] * (self.kinds.shape[1] - len(cells))

    def text(self, rows: Positions, columns: Positions | None = None) -> np.ndarray:
        """A block of cells as strings."""
        wanted = range(self.kinds.shape[1]) if columns is None else list(map(int, columns))
        block = np.empty((len(rows), len(wanted)), dtype=object)
        if block.size:
            for row, cells in zip(block, self.cells(rows), strict=True):
                row[:] = [tidy(cells[column]) if column < len(cells) else "" for column in wanted]
        return block

    @cached_property
    def opening(self) -> list[list[str]]:
        """The first rows, in the plain spelling by which formats are recognised."""
        height, width = self.kinds.shape
        corner = self.text(
            range(min(height, 30, max(6, 5000 // width))), np.unique([*range(width)[:2000], *range(width)[-100:]])
        )
        return [list(map(plain, row)) for row in corner]

    def find_row(self, *names: str) -> int | None:
        """The first of the opening rows that has a cell to match each pattern."""
        for position, row in enumerate(self.opening):
            if all(any(re.fullmatch(name, cell) for cell in row) for name in names):
                return position
        return None

    def tally(self, rows: np.ndarray, columns: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """How many cells of words and of numbers each column (axis 0) or row (axis 1) of a block has."""
        text, numbers = [], []
        for some in np.array_split(rows, 1 + len(rows) * len(columns) // 1_000_000):
            kinds = self.kinds[np.ix_(some, columns)]
            text.append((kinds == Kind.TEXT).sum(axis=axis))
            numbers.append((kinds >= Kind.INTEGER).sum(axis=axis))
        return (np.concatenate(text), np.concatenate(numbers)) if axis else (np.sum(text, 0), np.sum(numbers, 0))

    def place(self, row: int, column: int) -> str:
        """Where a cell is and what it holds, for a message."""
        return f'line {self.lines[row]}, column {column + 1} holds "{self.text([row], [column])[0, 0]}"'

    def numbers(self, rows: Positions, columns: Positions, quiet: bool = False) -> np.ndarray:
        """A block of intensities, with NaN for gaps. `quiet` leaves no note."""
        columns = np.asarray(columns, dtype=int)
        kinds = self.kinds[np.ix_(rows, columns)]
        present = {int(kind) for kind in Kind if (kinds == kind).any()}
        if max(present, default=0) < Kind.TEXT:
            raise InputError(f"{self.name} holds no intensities. Give the peak table; a sample sheet goes in samples=.")

        def first(wanted: Iterable[int]) -> str:
            row, column = np.unravel_index(np.isin(kinds, list(wanted)).argmax(), kinds.shape)
            return self.place(rows[int(row)], columns[column])

        if Kind.TEXT in present:
            raise InputError(
                f"{self.name}: {first([Kind.TEXT])}, which is not a number. Correct it; or list it in missing= if "
                "it marks a gap; or name its column or row in metadata= if that holds no intensities."
            )
        decimal = self.decimal or decimal_mark(present, self._assumed_mark(rows, columns, present))
        points, commas = (*POINT_KINDS, Kind.POINT_OR_GROUP), (*COMMA_KINDS, Kind.COMMA_OR_GROUP)
        if decimal is None or (present.intersection(POINT_KINDS) and present.intersection(COMMA_KINDS)):
            sure = [POINT_KINDS, COMMA_KINDS]
            groups = [a if present.intersection(a) else b for a, b in zip(sure, [points, commas], strict=True)]
            places = " and ".join(first(group) for group in groups if present.intersection(group))
            raise InputError(
                f"{self.name}: {places}, so the decimal mark is unclear. "
                'Write all numbers one way, or give decimal="." or decimal=",".'
            )
        # A workbook's own numbers have no thousands marks, so there 1.234 is never 1234.
        against = {".": COMMA_KINDS, ",": points if self.file.delimiter is None else POINT_KINDS}[decimal]
        if present.intersection(against):
            raise InputError(f'{self.name}: {first(against)}, which does not have the decimal mark "{decimal}".')
        if Kind.GAP in present and not quiet:
            self.notes.add(f"Marked cells were read as gaps, {(kinds == Kind.GAP).sum()} in all; {first([Kind.GAP])}.")
        values = np.full(kinds.shape, np.nan)
        for out, row_kinds, cells in zip(values, kinds, self.cells(rows), strict=True):
            filled = row_kinds >= Kind.INTEGER
            out[filled] = to_floats([cells[column] for column in columns[filled].tolist()], decimal)
        return values

    @property
    def usual_mark(self) -> str:
        """The decimal mark that goes with the file's delimiter."""
        return self.decimal or ("," if self.file.delimiter == ";" else ".")

    def _assumed_mark(self, rows: Positions, columns: np.ndarray, present: set[int]) -> str | None:
        """The mark to assume where every number is whole or looks like 1.234."""
        if present.intersection(POINT_KINDS + COMMA_KINDS) or max(present) <= Kind.INTEGER:
            return "."
        looks_grouped = False
        for cells in self.cells(rows):
            text = "\n".join(cells[column].strip() for column in columns.tolist())
            if fraction := re.search(r"^-?0([.,])", text, re.MULTILINE):
                return fraction[1]
            looks_grouped |= re.search(r"^[1-9]\d{1,2}$", text, re.MULTILINE) is not None
        if self.file.delimiter in (",", None):
            return "."
        if looks_grouped or (self.file.delimiter == ";" and Kind.POINT_OR_GROUP in present):
            return None
        return self.usual_mark
