"""The bytes of a file, which may be compressed, and the rows of a text file, within the limits on their size."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from metabostat.core.errors import InputError, listed

MAX_CELLS = 200_000_000
MAX_TEXT_BYTES = 4_000_000_000
MAX_LOADED_BYTES = 1_000_000_000  # for what is loaded whole: the XML of a workbook, Parquet, and R's objects
BLOCK = 1 << 20  # bytes, as are the next six; work on so few stays in the processor's cache
_LINES = 1 << 16
_LONGEST_LINE = 1 << 24  # a row of 800,000 numbers at full precision
_ENOUGH_TO_PROJECT = 1 << 25
_BATCH_PER_COLUMN = 5000
_SMALLEST_BATCH = 1 << 22
_LARGEST_BATCH = 1 << 24
_PROJECTION_MARGIN = 1.1
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_DELIMITERS = ["\t", ";", ",", "|"]
_NO_DELIMITER = "\x1f"  # for a file of one column, since csv needs one
_OPENING = 4000  # characters
_WIDEST_FOR_ARROW = 10_000  # in each batch, it spends as long on a column as on 300 cells

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


class IrregularError(Exception):
    """The rows of a file are not all of one length, with numbers in the same columns."""


class TableFile:
    """Rows of cells: a text file, or one part of a workbook or an R file.

    Attributes:
        name: What to call it in a message.
        title: Its name within a workbook or an R file.
        shape: Its rows and columns, there.
        delimiter: None unless it is a text file.
        opening: The first lines of a text file.
        levels: The order of each column's levels, where the file stores one.
        r_object: What R stored, if that is more than a table. It then has no rows.
    """

    levels: Mapping[str, pd.CategoricalDtype] = {}
    shape = (0, 0)
    opening = ""

    def __init__(self, name: str, title: str = "", r_object: Any = None) -> None:
        self.name, self.title, self.r_object = name, title, r_object

    @cached_property
    def delimiter(self) -> str | None:
        return None

    def rows(self) -> Iterator[Row]:
        return iter(())

    def batches(self, first_line: int, as_numbers: Sequence[bool]) -> Iterator[pa.RecordBatch]:
        """The rows from this line on, as columns of floats or of text. This is far quicker than `rows`."""
        raise IrregularError


def require_size(name: str, size: float, limit: int | None = None, unit: str = "cells") -> None:
    """Refuse a table before it fills the memory. Left out, the limit is that on cells."""
    limit = limit or MAX_CELLS
    if size > limit:
        raise InputError(
            f"{name} is too large: the limit is {limit:,} {unit}. "
            "Remove rare features in the software that wrote it, or split it by feature."
        )


def _only_member(packed: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(packed)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(
            f"{Path(packed.name).name} holds {len(names)} files: {listed(names)}. Unpack it and read the table."
        )
    return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda packed: io.BufferedReader(pa.CompressedInputStream(packed, "zstd")),
}


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A file unpacked, if its ending says that it is compressed, and the same file as it is stored."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a CSV, TSV or Excel table.")
    unpack = DECOMPRESSORS.get(path.suffix.lower())
    try:
        with path.open("rb") as stored:
            yield unpack(stored) if unpack else stored, stored
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read ({error}). If it is damaged, copy it again.") from error


def ending(path: Path) -> str:
    """The ending that tells what a file holds: ".csv" for peaks.csv.gz, and for an archive of peaks.csv."""
    if path.suffix.lower() == ".zip":
        with open_bytes(path) as (member, _):
            return Path(member.name).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def blocks(file: IO[bytes], stored: IO[bytes], name: str, limit: int) -> Iterator[tuple[bytes, float]]:
    """Each block of a file, and how many times as large as all so far the whole is taken to be.

    Unpacking gigabytes takes up to minutes, so a compressed file is judged by how much of it those blocks have used.
    """
    start, stored_size = stored.tell(), stored.seek(0, io.SEEK_END)
    stored.seek(start)
    size = 0
    while block := file.read(BLOCK):
        size += len(block)
        is_projected = file is not stored and size > _ENOUGH_TO_PROJECT
        times = max(stored_size / stored.tell() / _PROJECTION_MARGIN, 1) if is_projected else 1
        require_size(name, max(size * times, stored_size), limit, "bytes, unpacked")
        yield block, times


def contents(file: IO[bytes], stored: IO[bytes], name: str, limit: int) -> io.BytesIO:
    """All of a file, in memory."""
    whole = io.BytesIO()
    whole.writelines(block for block, _ in blocks(file, stored, name, limit))
    whole.seek(0)
    return whole


def _require_text_size(path: Path, delimiters: list[str]) -> None:
    with open_bytes(path) as (file, stored):
        most_cells = path.stat().st_size if file is stored else MAX_TEXT_BYTES
        if most_cells < min(_LONGEST_LINE, MAX_CELLS):
            return
        cells, unended = Counter[str](), 0
        for block, times in blocks(file, stored, path.name, MAX_TEXT_BYTES):
            unended = 0 if b"\n" in block or b"\r" in block else unended + len(block)
            if unended >= _LONGEST_LINE:
                raise InputError(
                    f"{path.name} has over {_LONGEST_LINE:,} bytes without a line end, so it is damaged or too large: "
                    f"the limit is {MAX_CELLS:,} cells. Export it again."
                )
            if most_cells > MAX_CELLS:
                codes = np.frombuffer(block, np.uint8)
                counts = {mark: int(np.count_nonzero(codes == mark.encode()[-1])) for mark in [*delimiters, *"\n\r"]}
                cells.update({mark: counts[mark] + (counts["\n"] or counts["\r"]) for mark in delimiters})
                require_size(path.name, max(cells.values()) * times)


def _encoding(path: Path) -> str:
    with open_bytes(path) as (file, _):
        # All the encodings write ASCII alike, so the first lines that hold anything else are those to ask about.
        block = min(iter(lambda: file.read(_LINES) + file.readline(), b""), key=bytes.isascii, default=b"")
    encoding = chardet.detect(block, max_bytes=MAX_TEXT_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{path.name} is not a text table. If it is a workbook, name it .xlsx. "
            "If it is text with control characters, give encoding=."
        )
    return encoding


class TextFile(TableFile):
    """A delimited file. It is read again on each pass, because its text can be far larger than its numbers."""

    def __init__(
        self, path: Path, encoding: str | None = None, delimiter: str | None = None, *, quoted: bool = True
    ) -> None:
        super().__init__(path.name)
        _require_text_size(path, [delimiter] if delimiter else _DELIMITERS)
        self.path, self.encoding, self.quoted = path, encoding or _encoding(path), quoted
        with self.open() as file:
            self.opening = file.read(_OPENING).lstrip("\ufeff").replace("\0", "")
        if delimiter or (ending(path) == ".tsv" and "\t" in self.opening):
            self.delimiter = delimiter or "\t"

    @cached_property
    def delimiter(self) -> str:
        lines = self.opening.rsplit("\n", 1)[0]
        dialect = clevercsv.Detector().detect(lines, delimiters=_DELIMITERS)
        if dialect is None:
            raise InputError(f'The cells of {self.name} could be split in several ways. Give delimiter=, such as ",".')
        return dialect.delimiter or _NO_DELIMITER

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        try:
            with open_bytes(self.path) as (file, _):
                yield io.TextIOWrapper(file, self.encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.name} cannot be read as {self.encoding} text. Save it as CSV UTF-8, or give encoding=."
            ) from error

    def rows(self) -> Iterator[Row]:
        if re.match(r'\s*(\{\s*"|\[\s*\{|<\?xml|<html|<!doctype)', self.opening, re.IGNORECASE):
            raise InputError(f"{self.name} is JSON, XML or HTML, and in no known format. Export it as a table.")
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
        with open_bytes(self.path) as (file, _):
            # Arrow's own streaming would hold 32 batches of text at once.
            while lines := file.read(size if ends_lines_in_one_byte else -1) + file.readline():
                try:
                    table = pyarrow.csv.read_csv(pa.py_buffer(lines), reading, parsing, converting)
                except (pa.ArrowInvalid, UnicodeError):
                    raise IrregularError from None
                reading.skip_rows = 0
                yield from table.to_batches()
