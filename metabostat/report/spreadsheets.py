"""Write tables as CSV files and as a workbook, with users' text kept as text."""

import math
import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from metabostat.report.document import Sheet

WORKBOOK_ROWS = 10_000
"""A longer table is whole only in its CSV file, since a workbook takes a second for every 100,000 cells."""
WORKBOOK_COLUMNS = 16_000
"""Excel has 16,384."""
_NEEDS_GUARD = re.compile(r"(?![+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(\s*[=+\-@]|['\t\r])")


def guarded(value: object) -> object:
    """Text that a spreadsheet would take for a formula, behind an apostrophe. Numbers, also as text, are untouched.

    Text that starts with an apostrophe gets another, so removing one leading apostrophe always restores the name.
    """
    return f"'{value}" if isinstance(value, str) and _NEEDS_GUARD.match(value) else value


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """A table with one header row, and with its row labels as its first columns."""
    names = [" / ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in table.columns]
    table = pd.DataFrame(table).set_axis(names, axis=1)
    unlabelled = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    return table.reset_index(drop=unlabelled, allow_duplicates=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """UTF-8 with the mark that Excel needs to recognise it, and numbers at full precision."""
    table = flat(table)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].astype(object).map(guarded))
    header = [guarded(name) for name in table.columns]
    table.to_csv(path, index=False, header=header, encoding="utf-8-sig", lineterminator="\r\n")


def write_workbook(sheets: Sequence[Sheet], path: Path) -> None:
    """A list of contents, then a worksheet per table."""
    rows = [(sheet.name, len(sheet.table), f"{sheet.about} {_cut_note(sheet)}".strip()) for sheet in sheets]
    contents = Sheet("contents", "", pd.DataFrame(rows, columns=["sheet", "rows", "holds"]))
    packed = BytesIO()
    try:
        _pack([contents, *sheets], packed, path.parent)
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError that XlsxWriter wrapped
    path.write_bytes(packed.getbuffer())


def _pack(sheets: Sequence[Sheet], packed: BytesIO, scratch: Path) -> None:
    with Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        for sheet in sheets:
            table, page = flat(sheet.table.iloc[:WORKBOOK_ROWS, :WORKBOOK_COLUMNS]), book.add_worksheet(sheet.name)
            for column, (name, values) in enumerate(table.items()):
                longest = 0 if values.dtype.kind == "f" else max(map(len, map(str, values.head(200))), default=0)
                page.set_column(column, column, min(max(len(name), longest, 9) + 3, 70))
                page.write_string(0, column, name, bold)
            for row, cells in enumerate(table.astype(object).where(table.notna(), None).to_numpy().tolist(), start=1):
                _write_row(page, row, cells)
            if note := _cut_note(sheet):
                page.write_string(len(table) + 2, 0, note, bold)
            page.freeze_panes(1, 1)
            page.autofilter(0, 0, len(table), table.shape[1] - 1)


def _cut_note(sheet: Sheet) -> str:
    sizes = {"rows": (len(sheet.table), WORKBOOK_ROWS), "columns": (sheet.table.shape[1], WORKBOOK_COLUMNS)}
    kept = " and ".join(f"{limit:,} {what}" for what, (size, limit) in sizes.items() if size > limit)
    return f"Only the first {kept} are here; tables/{sheet.name}.csv has all." if kept else ""


def _write_row(page: Worksheet, row: int, cells: list[object]) -> None:
    """Each cell by its type, since XlsxWriter's `write` would turn text into formulas and links."""
    for column, value in enumerate(cells):
        if isinstance(value, bool):
            page.write_boolean(row, column, value)
        elif isinstance(value, int | float) and math.isfinite(value):
            page.write_number(row, column, value)
        elif value is not None and str(value):
            page.write_string(row, column, str(value))
