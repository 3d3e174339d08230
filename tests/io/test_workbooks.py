"""Workbooks whose sheets reach far beyond their tables, in each kind of file."""

import struct
import zipfile

import openpyxl
import pytest

import metabostat as ms
from metabostat.io import workbooks
from tests.io.tables import CLEAN, FILES, assert_clean

ROWS = [line.split(",") for line in CLEAN.splitlines()]
ROW, COLUMN = 60_000, 200


def archive(path, parts):
    with zipfile.ZipFile(path, "w") as file:
        for name, contents in parts.items():
            file.writestr(name, contents)


def xlsx(path, filled):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.active.cell(ROW, COLUMN, "x" if filled else None).number_format = "0.00"
    book.save(path)


def xlsx_without_its_range(path, filled):
    xlsx(path, filled)
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name).replace(b'ref="A1:GR60000"', b'ref="A1"') for name in file.namelist()}
    archive(path, parts)


def ods(path, filled):
    def cell(text):
        return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'

    def empty(count):
        return f'<table:table-cell table:number-columns-repeated="{count}"/>'

    rows = [(1, "".join(map(cell, row))) for row in ROWS]
    rows += [(ROW - len(ROWS) - 1, empty(1024)), (1, empty(COLUMN - 1) + (cell("x") if filled else "") + empty(800))]
    body = "".join(f'<table:table-row table:number-rows-repeated="{n}">{cells}</table:table-row>' for n, cells in rows)
    content = f'<office:document-content><table:table table:name="a">{body}</table:table></office:document-content>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    archive(path, {"mimetype": kind, "META-INF/manifest.xml": "<manifest:manifest/>", "content.xml": content})


def xlsb(path, filled):
    def record(kind, *numbers, texts=()):
        body = struct.pack(f"<{len(numbers)}I", *numbers)
        body += b"".join(struct.pack("<I", len(text)) + text.encode("utf-16le") for text in texts)
        return bytes([kind] if kind < 128 else [kind, 1]) + bytes([len(body)]) + body

    sheet = record(129) + record(148, 0, ROW - 1, 0, COLUMN - 1) + record(145)
    for at, row in enumerate(ROWS):
        sheet += record(0, at, 0, 0, 0) + b"".join(record(6, n, 0, texts=[text]) for n, text in enumerate(row))
    sheet += record(0, ROW - 1, 0, 0, 0) + (record(6, COLUMN - 1, 0, texts="x") if filled else record(1, COLUMN - 1, 0))
    parts = {
        "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
        "xl/workbook.bin": record(143) + record(156, 0, 1, texts=["rId1", "a"]) + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": '<Relationship Id="rId1" Type="/worksheet" Target="worksheets/sheet1.bin"/>',
    }
    archive(path, parts)


def xls(path, filled):
    """Both files were written by xlwt, with ROWS and the one far cell."""
    path.write_bytes((FILES / ("stray.xls" if filled else "formatted.xls")).read_bytes())


each_kind = pytest.mark.parametrize("save", [xlsx, xlsx_without_its_range, ods, xlsb, xls])


def saved(save, folder, *, filled):
    save(path := folder / f"table.{save.__name__.partition('_')[0]}", filled)
    return path


@each_kind
def test_a_far_stray_cell_is_refused_before_the_sheet_is_loaded(tmp_path, monkeypatch, save):
    monkeypatch.setattr(workbooks, "CalamineWorkbook", None)
    with pytest.raises(ms.InputError, match="too large: a sheet reaches to row 60000 and column GR"):
        ms.read(saved(save, tmp_path, filled=True))


@each_kind
def test_a_far_cell_that_is_only_formatted_is_no_stray(tmp_path, save):
    assert_clean(ms.read(saved(save, tmp_path, filled=False)))


def test_the_sheets_of_a_workbook_share_its_limit(tmp_path):
    book = openpyxl.Workbook()
    for number in range(3):
        book.create_sheet(str(number)).cell(10_000, 100, "x")
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(ms.InputError, match="too large"):
        ms.read(tmp_path / "table.xlsx")
