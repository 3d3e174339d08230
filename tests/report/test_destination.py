"""Saving is all or nothing, and never costs the user a file."""

import gc
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

import metabostat as ms
from metabostat.report import folder as folder_module
from metabostat.report.destination import staged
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


def test_files_that_cannot_be_moved_back_are_not_deleted(out, monkeypatch):
    before, rename, calls = files_in(out), Path.rename, []

    def fail_from_the_third(source, target):
        calls.append(source)
        if len(calls) >= 3:
            raise OSError("the share went away")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_from_the_third)
    with pytest.raises(OSError, match="the share went away"):
        ms.save(SECOND, out)
    assert set(before.values()) <= set(files_in(out).values())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("limit", [1000, 4000])
def test_a_workbook_that_cannot_be_written_is_a_plain_error_and_costs_nothing(out, limit):
    resource, before = pytest.importorskip("resource"), files_in(out)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))  # the CSV file fits, and the workbook's parts do not
    try:
        with pytest.raises(OSError, match=r'could not be saved in ".*out": File too large\. Nothing .* is lost'):
            ms.save(SECOND, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert files_in(out) == before
    gc.collect()


def test_files_are_staged_with_the_permissions_of_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with staged(tmp_path / "out") as new:
        assert new.stat().st_mode == new.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_threads_save_at_once_and_leave_matplotlib_as_it_was(tmp_path):
    study = ms.datasets.simulate_study(6, 6, 12, 3)
    table, before = ms.univariate_tests(study, "group"), matplotlib.rcParams.copy()
    alone = files_in(ms.save(table, tmp_path / "alone") / "figures")
    with ThreadPoolExecutor(4) as pool:
        folders = list(pool.map(lambda name: ms.save(table, tmp_path / name), "abcc"))
    assert alone
    assert all(files_in(folder / "figures") == alone for folder in folders)
    assert dict.__eq__(matplotlib.rcParams, before)
