"""Rows of text from a delimited file or a worksheet."""

import csv
import datetime
import math
from collections.abc import Container, Iterator
from itertools import chain
from pathlib import Path
from statistics import median

import charset_normalizer
import clevercsv
from python_calamine import CalamineError, CalamineWorkbook

from metabostat.core.errors import InputError, listed

MAX_CELLS = 200_000_000
MAX_WORKBOOK_BYTES = 200_000_000
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference, since nearly any bytes are valid cp1252
_DELIMITERS = ["\t", ";", ",", "|"]
_BLOCK = 1 << 20

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


class TextFile:
    """A delimited file. It is read again on each pass, because its text can be far larger than its numbers."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.name = path, path.name
        self.encoding = encoding or _encoding(path)
        lines = []
        for line in self._lines():
            lines.append(line)
            if len(lines) == 200 or (len(lines) > 5 and sum(map(len, lines)) > _BLOCK):
                break
        self.opening = "".join(lines)
        sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines[:50])
        dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS, method="consistency")
        self.delimiter = getattr(dialect, "delimiter", None) or ","
        self._per_line = max(1, median(line.count(self.delimiter) for line in lines or [""]))
        cells = self.opening.count(self.delimiter) * path.stat().st_size // max(len(self.opening), 1)
        if cells > MAX_CELLS:
            raise InputError(
                f"{self.name} holds about {cells:,} cells, and the limit is {MAX_CELLS:,}. "
                "Remove rare features in the software that wrote it, or split it by feature."
            )

    def _lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding=self.encoding) as file:
                for line in file:
                    if "\0" in line:
                        raise InputError(f"{self.name} is not a text table or a workbook. Save it as CSV or .xlsx.")
                    yield line.lstrip("\ufeff").rstrip("\x1a")
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.name} cannot be read as {self.encoding} text. Save it as CSV UTF-8, or give encoding=."
            ) from error

    def rows(self, wanted: Container[int] | None = None) -> Iterator[Row]:
        """Every row, or those that start on the wanted lines."""
        lines = enumerate(self._lines(), 1)
        for number, line in lines:
            # Splitting is several times faster than csv, which is needed only for quotes.
            cells = self._quoted(number, chain([line], (more for _, more in lines))) if '"' in line else None
            if wanted is None or number in wanted:
                yield number, cells or line.removesuffix("\n").split(self.delimiter)

    def _quoted(self, number: int, lines: Iterator[str]) -> list[str]:
        """A row that may span lines. A cell that holds a whole row's delimiters has swallowed the rows below."""
        unclosed = InputError(f'{self.name}, line {number}: a quotation mark (") is never closed. Close or remove it.')
        try:
            cells = next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True))
        except csv.Error:
            raise unclosed from None
        if any("\n" in cell and cell.count(self.delimiter) >= self._per_line for cell in cells):
            raise unclosed
        return cells


class Worksheet:
    """One sheet of a workbook: the one named, or else the largest."""

    delimiter, opening = None, ""

    def __init__(self, path: Path, sheet: str | None) -> None:
        self.path = path
        if (size := path.stat().st_size) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path.name} has {size:,} bytes, and the limit for a workbook is {MAX_WORKBOOK_BYTES:,}. "
                "Save the table as CSV."
            )
        try:
            with CalamineWorkbook.from_path(path) as book:
                sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
        except CalamineError as error:
            raise InputError(f"{path.name} cannot be opened as a workbook ({error}). Save it again.") from error
        tables = [name for name, cells in sheets.items() if cells.height > 1 and cells.width > 1]
        self.tables = sorted(tables, key=lambda name: -sheets[name].height * sheets[name].width)
        self._sheets = sheets
        self.select(sheet or (self.tables or list(sheets))[0])

    def select(self, sheet: str) -> None:
        """Turn to another sheet."""
        if sheet not in self._sheets:
            raise InputError(f'{self.path.name} has no sheet "{sheet}". It has {listed(self._sheets)}.')
        self.sheet, self._cells = sheet, self._sheets[sheet]
        self.name = f'{self.path.name} (sheet "{sheet}")'

    def rows(self, wanted: Container[int] | None = None) -> Iterator[Row]:
        """Every row, or those on the wanted lines."""
        for number, values in enumerate(self._cells.iter_rows() if self._cells.height else (), 1):
            if wanted is None or number in wanted:
                yield number, list(map(_as_text, values))


def open_table(path: Path, sheet: str | None = None, encoding: str | None = None) -> TextFile | Worksheet:
    """The rows of a file, by its ending a workbook or else text."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a CSV, TSV or Excel table.")
    if path.suffix.lower() in WORKBOOK_ENDINGS:
        return Worksheet(path, sheet)
    if sheet is not None:
        raise InputError(f'sheet="{sheet}" was given, but {path.name} is not a workbook.')
    return TextFile(path, encoding)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        block = next((block for block in iter(lambda: file.read(_BLOCK), b"") if not block.isascii()), b"")
    whole_characters = block.rstrip(bytes(range(0x80, 0x100))) if len(block) == _BLOCK else block
    matches = charset_normalizer.from_bytes(whole_characters, cp_isolation=_ENCODINGS, threshold=math.inf)
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)
