"""R cannot hurt Python: threads, workers, Ctrl-C, crashes, and no R at all."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

from metabostat import InputError, r
from metabostat.r import session

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def python(*arguments, **options):
    options.setdefault("env", ENVIRONMENT)
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120, **options)


def write(tmp_path, code, name="code.R"):
    (tmp_path / name).write_text(code, encoding="utf-8")
    return tmp_path / name


def test_importing_starts_nothing():
    code = "import sys; from metabostat import r; print('rpy2' in sys.modules, r.session._process)"
    assert python("-c", code).stdout == "False None\n"


@pytest.mark.parametrize("damage", ["absent", "broken"])
def test_without_r_each_call_gives_one_message(damage, monkeypatch, tmp_path, capfd):
    if damage == "broken":
        (tmp_path / "library" / "base").mkdir(parents=True)
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert not r.available()
    assert not r.available("penalized")
    assert r.versions() == {}
    for use in (lambda: r.call("sqrt", 4), r.require, lambda: r.require("penalized")):
        with pytest.raises(r.RUnavailableError, match=r"holds no R|does not start|needs rpy2") as caught:
            use()
        assert isinstance(caught.value, InputError)
        assert "\n" not in str(caught.value)
    with pytest.raises(r.RUnavailableError, match=r'1\.28 or newer.*BiocManager::install\("ropls"\)'):
        r.require("ropls")
    diagnosis = r.doctor()
    assert not diagnosis.ok
    assert diagnosis.table.loc["penalized", "status"] == "not checked"
    assert "native engine works" in repr(diagnosis)
    assert capfd.readouterr() == ("", "")


@pytest.mark.r
class TestWithR:
    def test_doctor(self):
        diagnosis = r.doctor()
        assert diagnosis.ok
        assert diagnosis.table.loc["car", "version"] == r.call("packageDescription", "car")["Version"]
        assert diagnosis.table.loc["R", "version"] == r.versions()["R"]
        assert diagnosis.home in repr(diagnosis)
        assert "<table" in diagnosis._repr_html_()

    def test_a_missing_package_says_how_to_get_it(self):
        assert not r.available("noSuchPackage")
        with pytest.raises(r.RUnavailableError, match=r'install.packages\("noSuchPackage"\)'):
            r.require("noSuchPackage")

    def test_r_libs_is_honoured_even_after_r_has_started(self, monkeypatch, tmp_path):
        r.require()
        (tmp_path / "damaged").mkdir()
        write(tmp_path / "damaged", "Package: damaged\nVersion: 1.0\n", "DESCRIPTION")
        monkeypatch.setenv("R_LIBS", str(tmp_path))
        assert str(tmp_path) in r.call(".libPaths")
        with pytest.raises(r.RUnavailableError, match="installed but does not load"):
            r.require("damaged")

    def test_errors_warnings_and_output(self, capsys):
        with pytest.raises(r.RError, match="in stop: β is wrong"):
            r.call("stop", "β is wrong")
        with pytest.warns(r.RWarning, match="NaNs produced") as caught:
            assert np.isnan(r.call("sqrt", -1))
        assert caught[0].filename == __file__
        r.call("cat", "out")
        r.call("message", "err")
        assert capsys.readouterr() == ("out", "err\n")

    def test_a_function_name_is_not_code(self):
        with pytest.raises(r.RError, match="not found"):
            r.call("function() 1")

    def test_a_failure_closes_the_sinks_it_opened(self, tmp_path):
        script = r.source(write(tmp_path, "f <- function(file) { sink(file); stop('no') }"))
        with pytest.raises(r.RError):
            script.f(tmp_path / "log")
        assert r.call("sink.number") == 0

    def test_r_follows_the_current_folder(self, monkeypatch, tmp_path):
        r.require()
        monkeypatch.chdir(tmp_path)
        r.write_rds(1, "here.rds")
        assert (tmp_path / "here.rds").exists()

    def test_sourced_files_keep_their_own_functions(self, tmp_path):
        first = r.source(write(tmp_path, "unit <- 'µg'; add.to <- function(x) x + 1", "first.R"))
        second = r.source(write(tmp_path, "add.to <- function(x) x + 2; log2 <- function(x) stop('masked')"))
        assert (first["add.to"](1), second["add.to"](1), r.call("add.to", 1), first.unit) == (2, 3, 3, "µg")
        assert r.run_script("penalized.R", "fit", np.c_[[-1.0, 1]], [0.0, 1], 0.5, 0.0)["coef"] == pytest.approx(
            np.log(3)
        )
        r.restart()
        assert first["add.to"](1) == 2
        with pytest.raises(InputError, match="no file"):
            r.source(tmp_path / "absent.R")
        with pytest.raises(r.RError, match="unexpected"):
            r.source(write(tmp_path, "f <- function( {"))

    def test_quit_and_crash_leave_python_and_a_new_r(self):
        scratch = Path(r.call("tempdir"))
        with pytest.raises(r.RError, match="exit status 3"):
            r.call("quit", "no", 3)
        assert not scratch.exists()
        with pytest.raises(r.RError, match="crashed"):
            r.call("tools::pskill", r.call("Sys.getpid"), int(signal.SIGKILL))
        assert r.call("sqrt", 9) == 3

    def test_threads(self):
        r.restart()
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda k: r.call("sum", np.arange(k + 1)), range(60))) == [*np.cumsum(range(60))]

    def test_a_script_without_a_main_guard_uses_joblib_workers(self, tmp_path):
        code = (
            "import joblib\nfrom metabostat import r\nscript = r.source('code.R')\n"
            "print(joblib.Parallel(2)(joblib.delayed(script.twice)(k) for k in range(4)))"
        )
        write(tmp_path, "twice <- function(x) 2L * x")
        assert python(write(tmp_path, code, "job.py"), cwd=tmp_path).stdout == "[0, 2, 4, 6]\n"

    def test_dask_workers(self):
        distributed = pytest.importorskip("distributed")
        options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
        with distributed.Client(**options), joblib.parallel_config(backend="dask"):
            assert joblib.Parallel(2)(joblib.delayed(r.call)("sqrt", k * k) for k in range(4)) == [0, 1, 2, 3]

    def test_standard_input_the_c_locale_and_a_forked_child(self):
        code = (
            "import os, sys\nfrom metabostat import r\nmine = r.call('Sys.getpid')\n"
            "if not os.fork(): sys.exit(r.call('Sys.getpid') == mine)\n"
            "print(os.wait()[1], r.call('Sys.getpid') == mine, r.call('paste0', '\\u03b2', 1) == '\\u03b21')"
        )
        bare = {"PYTHONPATH": str(ROOT), "LC_ALL": "C", "PATH": os.environ["PATH"]}
        assert python("-", input=code, env=bare).stdout == "0 True True\n"

    @pytest.mark.parametrize(
        ("job", "call", "whole_group"),
        [
            ("repeat {}", "job()", False),
            ("fft(numeric(1000003))", "job()", False),  # a prime length: many minutes inside compiled code
            ("Sys.sleep(600)", "ThreadPoolExecutor().submit(job).result()", True),
        ],
    )
    def test_ctrl_c_stops_r(self, job, call, whole_group, tmp_path):
        write(tmp_path, f"job <- function() {{ cat('busy\\n'); {job} }}")
        code = (
            "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "from concurrent.futures import ThreadPoolExecutor\nfrom metabostat import r\n"
            f"job = r.source('code.R').job\ntry: {call}\nexcept KeyboardInterrupt: print(r.call('sqrt', 4))"
        )
        with started(code, tmp_path) as child:
            assert child.stdout.readline() == "busy\n"
            (os.killpg if whole_group else os.kill)(child.pid, signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "2.0\n"

    def test_r_does_not_outlive_python(self, tmp_path):
        write(tmp_path, "cat(tempdir(), '\\n'); repeat {}")
        with started("from metabostat import r; r.source('code.R')", tmp_path) as child:
            scratch = Path(child.stdout.readline().strip())
            assert scratch.is_absolute()
            child.kill()
        for _ in range(300):
            time.sleep(0.1 * scratch.exists())
        assert not scratch.exists()


def started(code, folder):
    command = [sys.executable, "-u", "-c", code]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=folder, env=ENVIRONMENT, start_new_session=True
    )


@pytest.mark.r
def test_another_r_home_is_not_opened_through_the_library_of_condas_r(monkeypatch, tmp_path):
    monkeypatch.setenv("R_HOME", r.doctor().home)
    assert "RPY2_CFFI_MODE" not in session.environment()
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert session.environment()["RPY2_CFFI_MODE"] == "ABI"
