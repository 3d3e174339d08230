import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metabostat.report import spreadsheets
from metabostat.report.document import Sheet
from metabostat.report.spreadsheets import guarded, write_csv, write_workbook


@pytest.mark.parametrize("text", ["=A1", "+A1", "-A1", "@A1", " =A1", "\t1", "-1+A1", "-", "'tis", "-1\n"])
def test_what_a_spreadsheet_would_evaluate_is_guarded(text):
    assert guarded(text) == "'" + text


@pytest.mark.parametrize("value", [-1.5, "-1.5", "-2e-3", "+1", "(+)-catechin", "5'-AMP", "a=b", ""])
def test_numbers_and_ordinary_names_are_untouched(value):
    assert guarded(value) == value


@given(st.text("='+-@ \t1.ea"))
def test_removing_one_apostrophe_restores_any_name(text):
    assert guarded(text).removeprefix("'") == text


def test_csv_guards_labels_headers_and_cells_but_no_number(tmp_path):
    columns = {"=h": [-1.5, np.nan], "mixed": ["-x", -2], "level": pd.Categorical(["@a", "β,\r=b"])}
    write_csv(pd.DataFrame(columns, pd.Index(["=A1", "007"], name="+id")), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'+id", "'=h", "mixed", "level"], ["'=A1", "-1.5", "'-x", "'@a"], ["007", "", "-2", "β,\r=b"]]


def test_a_workbook_keeps_types_and_says_where_it_was_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "WORKBOOK_ROWS", 3)
    columns = {
        "text": ["{=A1}", "mailto:x", "007", "d"],
        "x": [-1.5, np.nan, np.inf, 0],
        "flag": pd.array([True, None, False, True]),
    }
    write_workbook([Sheet("t", "About.", pd.DataFrame(columns))], tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    rows = list(book["t"].values)
    assert rows[1:4] == [("{=A1}", -1.5, True), ("mailto:x", None, None), ("007", "inf", False)]
    assert rows[-1][0] == "Only the first 3 rows are here; tables/t.csv has all."
    assert book["contents"]["B2"].value == 4


def test_a_wide_table_says_where_it_is_cut_and_arrays_become_text(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "WORKBOOK_COLUMNS", 2)
    write_workbook([Sheet("t", "", pd.DataFrame({"a": [np.arange(2)], "b": 1, "c": 2}))], tmp_path / "t.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx")["t"].values)
    assert rows[:2] == [("a", "b"), ("[0 1]", 1)]
    assert "first 2 columns" in rows[-1][0]
