"""The commands, as a user runs them."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.cli import demo
from metabostat.cli.commands import COMMANDS
from metabostat.cli.main import main
from tests.reports import QUICK, files_in, saved_table, write_study
from tests.studies import gaussian_study

QUICKLY = [word for name, value in QUICK.items() for word in (f"--{name.replace('_', '-')}", str(value))]
REFERENCE = Path(__file__).parents[1] / "workflows" / "reference"


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The words that name a small study, in an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path, gaussian_study(8, 8, 12, n_markers=3, shift=3))
    return ["peaks.csv", "--samples", "samples.csv"]


def test_help_loads_nothing_heavy():
    script = (
        "import runpy, sys\ntry: runpy.run_module('metabostat', run_name='__main__')\n"
        "finally: print(sorted({'rpy2', 'numba', 'matplotlib', 'pandas'} & set(sys.modules)))"
    )
    shown = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    assert all(name in shown for name in COMMANDS)
    assert shown.endswith("[]\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: metabostat {command}")


@pytest.mark.usefixtures("no_figures")
def test_compare_gives_what_the_api_gives(study, capsys):
    own = "--group group --reference b --intensity-scale log2 --exclude-features m0011 --lasso cv=3 --random-state 4"
    assert main(["compare", *study, *own.split(), *QUICKLY, "--out", "out"]) == 0
    options = {"recipe": ms.Recipe(exclude_features="m0011"), "lasso": ms.LassoLogistic(cv=3, random_state=4)}
    loaded = ms.read("peaks.csv", "samples.csv", intensity_scale="log2")
    result = ms.compare_methods(loaded, "group", "b", random_state=4, **options, **QUICK)
    assert repr(result) in capsys.readouterr().out
    np.testing.assert_array_equal(saved_table(Path("out"), "summary")["q2"], result.summary["q2"])


@pytest.mark.usefixtures("no_figures")
def test_design_compares_the_codings_and_repeats(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path, ms.datasets.simulate_design({"dose": ["low", "mid", "high"]}, n_features=12, n_markers=3))
    own = "--ordinal dose=low,mid,high --transform none --compare-codings --n-splits 5 --n-permutations 0 --out out"
    assert main(["design", "peaks.csv", "--samples", "samples.csv", *own.split()]) == 0
    codings = saved_table(Path("out"), "codings")
    assert codings.columns.tolist() == ["structured", "cells", "separate", "joint"]
    assert codings["structured"].tolist() == saved_table(Path("out"), "summary")["accuracy"].tolist()
    assert "Values were not transformed" in Path("out/methods.txt").read_text("utf-8")
    assert main(["repeat", "out", "--out", "again"]) == 0
    assert "Every table is identical" in capsys.readouterr().out
    assert files_in(Path("again/tables")) == files_in(Path("out/tables"))


def test_the_demo_without_r_counts_the_planted_markers_and_its_record_repeats(tmp_path):
    def run(words):
        environment = os.environ | {"R_HOME": str(tmp_path / "no-r")}
        command = [sys.executable, "-m", "metabostat", *words.split()]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    shown = run("demo --n-permutations 0 --n-bootstraps 0 --n-repeats 1 --n-folds 3 --n-splits 3")
    assert shown.startswith("The data in this demo are simulated.\nR with penalized was not found")
    folder, planted = tmp_path / "demo-results" / "two-groups", ms.datasets.simulate_study().features["planted"]
    for method, chosen in saved_table(folder, "selected").items():
        assert re.search(rf"^{method} +{planted[chosen.index[chosen]].sum()} of 12", shown, re.M)
    for name in demo.FOLDERS:
        assert (folder.with_name(name) / "report.html").is_file()
    assert "simulated data" in (folder.with_name("design") / "report.html").read_text("utf-8")
    assert int(re.search(r"^group:time +(\d+) of 10", shown, re.M)[1]) >= 5
    assert f"panel             5 of 5, with {len(ms.load_panel(folder.with_name('panel')).features) - 5} other" in shown
    assert '"pathway 1"' in shown.split("there are truly 150.")[1]
    for title in ("one cohort", "pooled", "survival panel"):
        assert int(re.search(rf"^{title} +(\d+) of 6", shown, re.M)[1]) >= 5
    assert int(re.search(r"^same pathway +(\d+) of 450", shown, re.M)[1]) >= 440
    assert "Every table is identical" in run("repeat demo-results/two-groups --out demo-results/two-groups")


def test_inspect_prints_warnings_as_plain_lines_and_writes_nothing_unasked(study, capsys):
    pd.read_csv("samples.csv").iloc[1:].to_csv("samples.csv", index=False)
    assert main(["inspect", *study, "--group", "group"]) == 0
    shown = capsys.readouterr()
    assert "16 samples, 0 QCs" in shown.out
    assert re.fullmatch(r'Warning: [^\n]*"s000"[^\n]*\n', shown.err)
    assert sorted(os.listdir()) == ["peaks.csv", "samples.csv"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--group [bold]x[/red]", 'column "[bold]x[/red]" is not in the sample sheet'),
        ("--group group --samples gone.csv", "gone.csv"),
        ("--group group --n-permutations many", '"many" is not a whole number'),
        ("--group group --max-qc-cv 20", "Write 20% as 0.2"),
        ("--group group --lasso alpha=1", '--lasso: "alpha" is not known'),
        ("--group group --colour", "Unrecognized arguments: --colour"),
        ("", "Name one column to predict"),
    ],
)
def test_a_mistake_is_one_message(study, capsys, words, message):
    assert main(["compare", *study, "--out", "out", *words.split()]) == 2
    shown = capsys.readouterr()
    assert (shown.out, shown.err.count("\n")) == ("", 1)
    assert message in shown.err
    assert not Path("out").exists()


@pytest.mark.parametrize(("out", "message"), [(".", "did not write"), ("peaks.csv/out", "is not a folder")])
def test_a_bad_destination_is_refused_before_anything_is_read(study, capsys, out, message):
    assert main(["compare", "gone.csv", "--group", "group", "--out", out]) == 2
    assert message in capsys.readouterr().err


def test_a_read_only_destination_is_refused_before_anything_is_read(study, capsys, monkeypatch):
    def refuse(**_):  # permissions would not stop root, which CI may be
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("metabostat.report.destination.TemporaryFile", refuse)
    assert main(["compare", "gone.csv", "--group", "group", "--out", "locked/out"]) == 2
    assert "cannot be written" in capsys.readouterr().err


def test_crosscheck_exits_with_1_on_a_disagreement(tmp_path, capsys):
    study = [str(REFERENCE / "intensities.csv"), "--samples", str(REFERENCE / "samples.csv")]
    out = tmp_path / "out"
    assert main(["crosscheck", *study, "--reference-file", str(REFERENCE / "reference.json"), "--out", str(out)]) == 0
    assert "R agrees" in (out / "report.html").read_text("utf-8")
    assert main(["repeat", str(out), "--out", str(out)]) == 0
    reference = json.loads((REFERENCE / "reference.json").read_text())
    reference["results"]["battery"]["values"]["p"][0] *= 0.5
    (tmp_path / "altered.json").write_text(json.dumps(reference))
    assert main(["crosscheck", *study, "--reference-file", str(tmp_path / "altered.json")]) == 1
    assert "FAILED" in capsys.readouterr().out


def test_crosscheck_exports_a_folder_for_r(study, capsys):
    assert main(["crosscheck", *study, "--group", "group", "--export", "for-r"]) == 0
    assert "Rscript" in capsys.readouterr().out
    assert list(Path("for-r").rglob("crosscheck.R"))


@pytest.mark.r
def test_doctor_finds_r(capsys):
    assert main(["doctor"]) == 0
    assert ms.r.versions()["penalized"] in capsys.readouterr().out


@pytest.mark.usefixtures("no_figures")
def test_the_scheduler_option_runs_on_that_cluster(study):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        own = ["--categorical", "group", "--n-splits", "5", "--n-permutations", "0", "--out", "out"]
        assert main(["design", *study, *own, "--scheduler", cluster.scheduler_address]) == 0
        assert cluster.scheduler.n_tasks > 0
    assert main(["repeat", "out", "--out", "serial"]) == 0


def test_ctrl_c_ends_a_run_and_leaves_earlier_results_whole(study):
    before = files_in(ms.save(pd.DataFrame({"x": [1]}), "out"))
    pd.read_csv("samples.csv").iloc[1:].to_csv("samples.csv", index=False)  # its warning shows that the run has begun
    script = (
        "from signal import *; from metabostat.cli.main import main; signal(SIGINT, default_int_handler); exit(main())"
    )
    words = ["compare", *study, "--group", "group", "--n-bootstraps", "1000000", "--out", "out"]
    with subprocess.Popen([sys.executable, "-c", script, *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Warning")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert process.stderr.read().strip() == "Interrupted."
    assert files_in(Path("out")) == before


def test_a_closed_pipe_is_no_error_and_costs_no_report(tmp_path):
    words = ["inspect", "peaks.csv", "--out", "out"]
    ms.datasets.simulate_study(4, 4, 6, 2).intensities.to_csv(tmp_path / "peaks.csv")
    script = "import os, sys; from metabostat.cli.main import main; os.chdir(sys.argv.pop(1)); exit(main())"
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-c", script, tmp_path, *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.returncode == 141
    assert b"pipe" not in done.stderr.lower()
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_commands_report_names_its_own_options(tmp_path):
    table, sheet = write_study(tmp_path, ms.datasets.simulate_study(n_features=20))
    assert main(["fit", table, "--samples", sheet, "--formula", "group", "--out", str(tmp_path / "out")]) == 0
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    undoing = set(re.findall(r"<code>(.*?)</code> undoes this", page))
    assert {"--transform none", "--drift no", "--max-qc-cv none"} <= undoing
    assert all(option.startswith("--") for option in undoing)
