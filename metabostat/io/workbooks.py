"""The sheets of a workbook. Each is loaded as one rectangle, so how far it reaches is measured first."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

from metabostat.core.errors import InputError
from metabostat.io.files import BLOCK, MAX_LOADED_BYTES, ending, require_size
from metabostat.io.grid import column_letters, column_position

MAX_WORKBOOK_CELLS = 30_000_000  # filled or not, each takes 32 bytes once it is loaded
_SPARE_CELLS = 2_000_000
_OPENING = 4000  # bytes of a sheet, among which it declares its range

_XLSX_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_XLSX_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')
_XLSB_RANGE = re.compile(rb"(?s)\x94\x01\x10.{4}(.{4}).{4}(.{4})")  # the record BrtWsDim
_XLSB_ROW, _XLSB_CELLS = 0, range(2, 12)  # the types of BrtRowHdr, and of the records of filled cells
_XLS_SHEET = b"\x09\x08\x10\x00\x00\x06\x10\x00"  # the record BOF
_XLS_RANGE = re.compile(rb"(?s)\x00\x02\x0e\x00.{4}(.{4}).{2}(.{2})")  # Dimensions
_XLS_CELL = re.compile(rb"(?s)(?:\x03\x02\x0e|\x7e\x02\x0a|\xfd\x00\x0a)\x00(.{2})(.)\x00")  # Number, RK, LabelSst
_ODS_ROW = re.compile(rb'<table:table[ >]|<table:table-row\b(?:[^>]*rows-repeated="(\d{1,9})")?')
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell")
_ODS_REPEATS = re.compile(rb'columns-repeated="(\d{1,9})"')

Extent = tuple[int, int]
"""Rows and columns, counted from cell A1."""


def load_sheets(path: Path, contents: io.BytesIO) -> dict[str, CalamineSheet]:
    """Every sheet of an .xlsx, .xlsb, .xls or .ods file."""
    merged = ending(path) != ".ods"  # for which the library does not give them
    try:
        _require_compact(contents, path.name)
        contents.seek(0)
        with CalamineWorkbook.from_filelike(contents) as book:
            return {sheet: book.get_sheet_by_name(sheet, load_merged_cells=merged) for sheet in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path.name} cannot be opened as a workbook ({error}). Save it again; if it is text, name it .txt."
        ) from error


def rows_as_shown(sheet: CalamineSheet) -> Iterator[list[object]]:
    """The rows of a worksheet from cell A1. A merged cell's value is in all that it covers, unless it is a title."""
    if sheet.start is None:
        return
    starting = defaultdict(list)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            starting[top].append((bottom, left, right))
    margin: list[object] = [""] * sheet.start[1]
    spans: list[tuple[int, int, int, object]] = []
    for row, values in enumerate(sheet.iter_rows()):
        cells = [*margin, *values]
        spans = [span for span in spans if span[0] >= row]
        if row in starting and len(cells) - cells.count("") > 1:
            spans += [(bottom, left, right, cells[left]) for bottom, left, right in starting[row] if left < len(cells)]
        for _, left, right, value in spans:
            cells[left : right + 1] = [value] * len(cells[left : right + 1])
        yield cells


def _require_compact(contents: io.BytesIO, name: str) -> None:
    """Refuse a workbook that spans far more cells than it has bytes, as it does with a cell far from the others."""
    if zipfile.is_zipfile(contents):
        archive = zipfile.ZipFile(contents)
        size = sum(part.file_size for part in archive.infolist())
        require_size(name, size, MAX_LOADED_BYTES, "bytes, unpacked")
        extents = _archive_extents(archive)
    else:
        size = len(contents.getvalue())
        extents = map(_xls_extent, contents.getvalue().split(_XLS_SHEET)[1:])
    room = min(_SPARE_CELLS + size, MAX_WORKBOOK_CELLS)
    for height, width in extents:
        room -= height * width
        if room < 0:
            raise InputError(
                f"{name} is too large: a sheet reaches to row {height} and column {column_letters(width - 1)}, and "
                "the empty cells up to there would be loaded too. Delete any stray cell, or save the table as CSV."
            )


def _archive_extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    for part in archive.infolist():
        if part.filename == "content.xml":
            yield from _ods_extents(archive.read(part))
        elif found := re.search(r"worksheets/[^/]+\.(xml|bin)$", part.filename):
            with archive.open(part) as sheet:
                yield (_xlsx_extent if found[1] == "xml" else _xlsb_extent)(sheet, part.file_size)


# Excel's formats declare each sheet's range. That is optional, and includes cells that are only formatted, so the
# cells themselves are looked at unless the sheet has a byte for each cell of its range.


def _xlsx_extent(sheet: IO[bytes], size: int) -> Extent:
    if declared := _XLSX_RANGE.search(sheet.read(_OPENING)):
        height, width = int(declared[2]), column_position(declared[1].decode()) + 1
        if height * width <= size:
            return height, width
    sheet.seek(0)
    height, width, rest = 0, 0, b""
    while block := sheet.read(BLOCK):
        whole_tags, bracket, cut_tag = (rest + block).rpartition(b"<")
        cells, rest = _XLSX_CELL.findall(whole_tags), bracket + cut_tag
        columns, rows = {column.decode() for column, _ in cells}, {int(row) for _, row in cells}
        height = max([height, *rows])
        width = max([width, *(column_position(column) + 1 for column in columns)])
    return height, width


def _xlsb_extent(sheet: IO[bytes], size: int) -> Extent:
    if declared := _XLSB_RANGE.search(sheet.read(_OPENING)):
        height, width = (_integer(last) + 1 for last in declared.groups())
        if height * width <= size:
            return height, width
    sheet.seek(0)
    records, height, width, row = io.BytesIO(sheet.read()), 0, 0, 0
    while records.tell() < len(records.getvalue()):
        kind = _variable_integer(records)
        position = _integer(records.read(_variable_integer(records))[:4]) + 1
        if kind == _XLSB_ROW:
            row = position
        elif kind in _XLSB_CELLS:
            height, width = max(height, row), max(width, position)
    return height, width


def _xls_extent(sheet: bytes) -> Extent:
    if declared := _XLS_RANGE.search(sheet):
        height, width = map(_integer, declared.groups())
        if height * width <= len(sheet):
            return height, width
    cells = _XLS_CELL.findall(sheet)
    height, width = (max((_integer(cell[side]) + 1 for cell in cells), default=0) for side in (0, 1))
    return height, width


def _ods_extents(content: bytes) -> list[Extent]:
    """Rows and cells have no address here, but a number of repeats."""
    extents, row = [(0, 0)], 0
    for tag in _ODS_ROW.finditer(content):
        if not tag[0].startswith(b"<table:table-row"):  # the next sheet
            extents, row = [*extents, (0, 0)], 0
            continue
        row += int(tag[1] or 1)
        last_filled = content.rfind(b"office:value-type", tag.end(), content.find(b"</table:table-row>", tag.end()))
        if last_filled > 0:
            cells = content[tag.end() : content.find(b">", last_filled)]
            width = len(_ODS_CELL.findall(cells)) + sum(int(count) - 1 for count in _ODS_REPEATS.findall(cells))
            extents[-1] = row, max(extents[-1][1], width)
    return extents


def _integer(little_endian: bytes) -> int:
    return int.from_bytes(little_endian, "little")


def _variable_integer(file: IO[bytes]) -> int:
    """Up to four bytes of seven bits each. The eighth says that another follows."""
    value = 0
    for shift in range(0, 28, 7):
        byte = _integer(file.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
