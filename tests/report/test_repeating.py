"""A record repeats its run, or says why it cannot."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.model_selection import KFold

import metabostat as ms
from metabostat.report.record import record_of
from tests import reports
from tests.reports import QUICK, files_in, write_study
from tests.studies import gaussian_study


@pytest.fixture
def paths(tmp_path):
    return write_study(tmp_path, gaussian_study(4, 4, 6))


def test_a_comparison_repeats_to_the_byte_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated = ms.datasets.simulate_study(10, 10, 20, 4, shift=3.0)
    write_study(tmp_path, simulated)
    simulated.features.to_csv("features.csv", index_label="feature")
    simulated.features[["mz"]].set_axis(["mass"], axis=1).to_csv("compounds.csv", index_label="name")
    study = ms.read("peaks.csv", "samples.csv", features="features.csv", qc={"sample_type": "QC"})
    options = {
        "recipe": ms.Recipe(normalisation="pqn"),
        "lasso": ms.LassoLogistic(criterion="aic"),
        "compounds": "compounds.csv",
    }
    first = ms.save(
        ms.compare_methods(study, "group", "control", random_state=None, extra_arms="sparse_plsda", **options, **QUICK),
        "first",
    )
    record = json.loads((first / "run.json").read_text())
    assert [each["role"] for each in record["inputs"]] == ["table", "samples", "features", "compounds"]
    assert record["inputs"][0]["sha256"] == hashlib.sha256(Path("peaks.csv").read_bytes()).hexdigest()
    monkeypatch.chdir(first)
    again = ms.repeat("run.json", tmp_path / "second", n_jobs=2)
    assert (again.identical, again.changes) == (True, ())
    assert "annotations.csv" in files_in(first / "tables")
    assert files_in(again.folder / "tables") == files_in(first / "tables")
    assert files_in(again.folder / "figures") == files_in(first / "figures")


@pytest.mark.usefixtures("no_figures")
def test_changed_inputs_are_named_and_run_only_on_request(paths, tmp_path):
    first = ms.save(ms.inspect(ms.read(*paths), "group"), tmp_path / "first")
    write_study(tmp_path, gaussian_study(4, 4, 6, seed=1))
    with pytest.raises(ms.InputError, match=r'have changed since the run: "[^"]*peaks.csv"\.'):
        ms.repeat(first, tmp_path / "second")
    assert not (tmp_path / "second").exists()
    with pytest.warns(ms.MetabostatWarning, match="have changed"):
        again = ms.repeat(first, tmp_path / "second", allow_changed=True)
    assert "tables/pca_before.csv" in again.differing
    assert "differ from the recorded run" in repr(again)


@pytest.mark.usefixtures("no_figures")
def test_moved_inputs_and_other_versions(paths, tmp_path):
    first = ms.save(ms.inspect(ms.read(*paths)), tmp_path / "first")
    (tmp_path / "moved").mkdir()
    for path in map(Path, paths):
        path.rename(tmp_path / "moved" / path.name)
    with pytest.raises(ms.InputError, match=r"peaks.csv.* is not there.*--inputs"):
        ms.repeat(first, tmp_path / "second")
    record = json.loads((first / "run.json").read_text())
    record["versions"]["metabostat"] = "0.0"
    (first / "run.json").write_text(json.dumps(record))
    again = ms.repeat(first, tmp_path / "second", inputs=tmp_path / "moved")
    assert again.identical
    assert again.changes == (f"metabostat was 0.0, and is now {ms.__version__}.",)


def test_a_study_altered_after_reading_is_noticed(paths, tmp_path):
    study = ms.read(*paths)
    study.samples.loc["s000", "group"] = "b"
    with pytest.raises(ms.InputError, match="altered in memory"):
        ms.repeat(ms.save(ms.inspect(study), tmp_path / "first"), tmp_path / "second")


@pytest.mark.parametrize(
    ("edit", "where"),
    [({"inputs": [{"role": "table"}]}, r"inputs\[0\]"), ({"study": {"read": []}}, "study.read"), ({"call": 1}, "call")],
)
def test_a_damaged_record_is_refused_by_its_field(edit, where, tmp_path):
    record = json.loads((Path(__file__).parent / "released" / "2" / "inspection" / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | edit))
    with pytest.raises(ms.InputError, match=f"is damaged.*{where}"):
        ms.repeat(tmp_path, tmp_path / "out")


def test_a_study_built_in_memory_cannot_be_repeated(saved, tmp_path):
    with pytest.raises(ms.InputError, match=r"cannot be repeated.*built in memory"):
        ms.repeat(saved("noise"), tmp_path)
    assert "The record cannot repeat this run." in (saved("noise") / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"lasso": {"cv": KFold()}}, 'Python objects ("KFold")'),
        ({"compounds": "a table"}, "compounds was not given as a file"),
        ({"random_state": None}, "no seed"),
    ],
)
def test_what_a_record_cannot_hold_is_named(paths, settings, reason):
    result = replace(reports.noise(), study=ms.read(*paths), settings=reports.noise().settings | settings)
    (found,) = record_of(result, None)["cannot_repeat"]
    assert reason in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b", "not JSON"),
        ("[]", "not a run record"),
        ('{"format": "metabostat-run", "format_version": 4}', "format version 4"),
        ('{"format": "metabostat-run", "format_version": 1}', "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(ms.InputError, match=message):
        ms.repeat(tmp_path, tmp_path / "out")
