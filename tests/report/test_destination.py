"""Saving is all or nothing, and never costs the user a file."""

import json
import os
import signal
from pathlib import Path

import pandas as pd
import pytest

import metabostat as ms
from metabostat.report import folder as folder_module
from tests.reports import files_in

FIRST, SECOND = pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [2]})


@pytest.fixture
def out(tmp_path):
    return ms.save(FIRST, tmp_path / "deep" / "out")


def test_earlier_results_are_replaced_and_none_lingers(out):
    ms.save(FIRST.rename_axis(columns="coding"), out)
    assert set(files_in(out)) == {"report.html", "run.json", "tables.xlsx", "tables/codings.csv"}
    assert len(list(out.iterdir())) == 4


def test_added_files_stay_and_edited_ones_are_kept(out):
    (out / "notes").mkdir()
    record = json.dumps(json.loads((out / "run.json").read_text()) | {"comment": "mine"}, indent=2) + "\n"
    own = {
        "notes/a.txt": "a",
        "tables/mine.csv": "b",
        "tables/table.yours-1.csv": "c",
        "tables/table.csv": "d",
        "run.json": record,
    }
    for name, text in own.items():
        (out / name).write_text(text)
    with pytest.warns(ms.MetabostatWarning, match="tables/table.yours-2.csv"):
        ms.save(SECOND, out)
    ms.save(SECOND, out)
    renamed = {"tables/table.csv": "tables/table.yours-2.csv", "run.json": "run.yours-1.json"}
    assert all((out / renamed.get(name, name)).read_text() == text for name, text in own.items())
    assert pd.read_csv(out / "tables" / "table.csv").equals(SECOND)


@pytest.mark.parametrize(
    ("name", "text"), [("report.html", "mine"), ("run.json", '{"outputs": {}}'), ("run.json", "[]")]
)
def test_a_folder_of_the_users_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(ms.InputError, match=f'did not write \\("{name}"\\)'):
        ms.save(FIRST, tmp_path)
    with pytest.raises(ms.InputError, match="is not a folder"):
        ms.save(FIRST, tmp_path / name / "out")
    assert files_in(tmp_path) == {name: text.encode()}


def test_the_working_directory_can_be_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".metabostat-saving-killed").mkdir()
    ms.save(FIRST, ".")
    ms.save(SECOND, ".")
    assert pd.read_csv("tables/table.csv").equals(SECOND)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failure_while_writing_changes_nothing(out, monkeypatch, error):
    def fail(*_):
        raise error

    before = files_in(out)
    monkeypatch.setattr(folder_module, "render_page", fail)
    for place in (out, out.with_name("new")):
        with pytest.raises(error):
            ms.save(SECOND, place)
    assert files_in(out) == before
    assert list(out.parent.iterdir()) == [out]


def at_rename(monkeypatch, number, action):
    rename, calls = Path.rename, []

    def counted(source, target):
        calls.append(source)
        if len(calls) == number:
            action()
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", counted)


@pytest.mark.parametrize("number", range(1, 9))
def test_a_failure_at_any_rename_is_undone(out, monkeypatch, number):
    def locked():
        raise PermissionError("open in a spreadsheet")

    (out / "tables.xlsx").write_text("edited")
    before = files_in(out)
    at_rename(monkeypatch, number, locked)
    with pytest.raises(PermissionError):
        ms.save(SECOND, out)
    assert files_in(out) == before


def test_ctrl_c_among_the_renames_lets_them_finish(out, monkeypatch):
    at_rename(monkeypatch, 3, lambda: os.kill(os.getpid(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ms.save(SECOND, out)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert set(files_in(out)) == {"report.html", "run.json", "tables.xlsx", "tables/table.csv"}
    assert pd.read_csv(out / "tables" / "table.csv").equals(SECOND)
