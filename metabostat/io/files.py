"""Rows of cells from a text file, which may be compressed."""

import bz2
import csv
import gzip
import io
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, filterfalse
from pathlib import Path
from typing import IO, Any, Literal

import chardet
import clevercsv
import pyarrow as pa
import pyarrow.csv

from metabostat.core.errors import InputError, listed

MAX_CELLS = 200_000_000
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_DELIMITERS = ["\t", ";", ",", "|"]
_OPENING, _BLOCK = 4000, 1 << 22
_WIDEST_FOR_ARROW = 10_000  # in each batch, it spends as long on a column as on 300 cells
_BATCH_PER_COLUMN, _SMALLEST_BATCH, _LARGEST_BATCH = 5000, 1 << 22, 1 << 24  # bytes

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


class IrregularError(Exception):
    """The rows of a file are not all of one length, with numbers in the same columns."""


class TableFile:
    """Rows of cells.

    Attributes:
        name: What to call it in a message.
        delimiter: None unless it is a text file.
        opening: The first lines of a text file.
        levels: The order of each column's levels, where the file stores one.
    """

    path: Path
    name: str
    levels: Mapping[str, Any] = {}
    opening = ""

    @cached_property
    def delimiter(self) -> str | None:
        return None

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def batches(self, first_line: int, as_numbers: Sequence[bool]) -> Iterator[pa.RecordBatch]:
        """The rows from this line on, as columns of floats or of text. This is far quicker than `rows`."""
        raise IrregularError


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} files: {listed(names)}. Unpack it and read the table.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path)),
}


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The contents of a file, unpacked if its ending says that it is compressed."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a CSV, TSV or Excel table.")
    try:
        with _OPENERS.get(path.suffix.lower(), lambda path: path.open("rb"))(path) as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read ({error}). If it is damaged, copy it again.") from error


def ending(path: Path) -> str:
    """The ending that tells what a file holds: ".csv" for peaks.csv.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


class TextFile(TableFile):
    """A delimited file. It is read again on each pass, because its text can be far larger than its numbers."""

    def __init__(
        self, path: Path, encoding: str | None = None, delimiter: str | None = None, *, quoted: bool = True
    ) -> None:
        self.path, self.name, self.quoted = path, path.name, quoted
        self.encoding = encoding or _encoding(path)
        with self.open() as file:
            self.opening = "".join(file.readlines(_OPENING)).lstrip("\ufeff")
        if self.opening.count("\0") > self.opening.count("\n"):
            raise InputError(f"{self.name} is not a text table or a workbook. Save it as CSV or .xlsx.")
        if delimiter is not None:
            self.delimiter = delimiter

    @cached_property
    def delimiter(self) -> str:
        shapes = re.sub(r"[\d\0]+", "0", self.opening)  # the detector is slow on each cell that it has not seen
        return getattr(clevercsv.Detector().detect(shapes, delimiters=_DELIMITERS), "delimiter", None) or ","

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        try:
            with open_bytes(self.path) as file:
                yield io.TextIOWrapper(file, self.encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.name} cannot be read as {self.encoding} text. Save it as CSV UTF-8, or give encoding=."
            ) from error

    def rows(self) -> Iterator[Row]:
        if re.match(r'\s*(\{\s*"|\[\s*\{|<\?xml|<html|<!doctype)', self.opening, re.IGNORECASE):
            raise InputError(f"{self.name} is JSON, XML or HTML, and in no known format. Export it as a table.")
        if self._is_too_large:
            raise InputError(
                f"{self.name} is too large: the limit is {MAX_CELLS:,} cells. "
                "Remove rare features in the software that wrote it, or split it by feature."
            )
        csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # a cell may hold a whole spectrum
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        with self.open() as file:
            lines = (line.lstrip("\ufeff").rstrip("\x1a") for line in file)
            reader = csv.reader(lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=True, strict=True)
            line = 1
            try:
                for cells in reader:
                    # A cell that spans lines, and holds a whole row's delimiters, has swallowed the rows below it.
                    if reader.line_num > line and any(
                        cell.count(self.delimiter) >= len(cells) - 1 > 0 for cell in cells
                    ):
                        raise csv.Error
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error:
                raise InputError(
                    f'{self.name}, line {line}: a quotation mark (") opens a cell but does not close it. '
                    "Close or remove it."
                ) from None

    def batches(self, first_line: int, as_numbers: Sequence[bool]) -> Iterator[pa.RecordBatch]:
        if len(as_numbers) > _WIDEST_FOR_ARROW or not self.quoted or not self.delimiter.isascii():
            raise IrregularError
        types = {str(column): pa.float64() if number else pa.string() for column, number in enumerate(as_numbers)}
        size = min(max(_BATCH_PER_COLUMN * len(types), _SMALLEST_BATCH), _LARGEST_BATCH)
        reading = pyarrow.csv.ReadOptions(
            column_names=list(types),
            skip_rows=first_line - 1,
            block_size=2 * size,
            encoding="utf8" if self.encoding == "ascii" else self.encoding,
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False)
        converting = pyarrow.csv.ConvertOptions(column_types=types, null_values=["", "NA"])
        ends_lines_in_one_byte = ",\n".encode(self.encoding).endswith(b",\n")
        with open_bytes(self.path) as file:
            # Arrow's own streaming would hold 32 batches of text at once.
            while lines := file.read(size if ends_lines_in_one_byte else -1) + file.readline():
                try:
                    table = pyarrow.csv.read_csv(pa.py_buffer(lines), reading, parsing, converting)
                except (pa.ArrowInvalid, UnicodeError):
                    raise IrregularError from None
                reading.skip_rows = 0
                yield from table.to_batches()

    @cached_property
    def _is_too_large(self) -> bool:
        if self.path.stat().st_size < MAX_CELLS and self.path.suffix.lower() not in _OPENERS:
            return False
        with self.open() as file:
            blocks = iter(lambda: file.read(_BLOCK), "")
            counts = (block.count(self.delimiter) + block.count("\n") or _endless(block) for block in blocks)
            return any(total > MAX_CELLS for total in accumulate(counts))


def _endless(block: str) -> float:
    """A whole block without the end of a cell is more than any table holds."""
    return math.inf if len(block) == _BLOCK else 0


def _encoding(path: Path) -> str:
    with open_bytes(path) as file:
        blocks = iter(lambda: file.read(1 << 16), b"")
        telling = next(filterfalse(bytes.isascii, blocks), b"") + file.readline(_BLOCK)
    return chardet.detect(telling, max_bytes=len(telling) + 1, include_encodings=_ENCODINGS)["encoding"] or "cp1252"
