"""A checkpoint is read back only for the very same job."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metabostat as ms
from metabostat.resampling import checkpoints, fingerprint
from metabostat.resampling.checkpoints import checkpointed
from metabostat.resampling.fingerprint import Fingerprint
from metabostat.resampling.parallel import run_tasks
from tests.resampling.comparisons import same

pytestmark = pytest.mark.filterwarnings("error:checkpoint=")

PROGRAM = """
import functools, numba
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

OFFSET = 101
@functools.cache
def cached(): return 102
@numba.njit
def compiled(x): return x + 112
def recursive(n): return recursive(n - 1) if n else [103 for _ in "a"]
def enclosing(k): return lambda x: x * k
class Base(TransformerMixin, BaseEstimator):
    limit = 104
    @property
    def width(self): return 105
    @staticmethod
    def helper(): return 106
    def transform(self, x): return x + 107
class Own(Base):
    def __init__(self, size=108): self.size = size
def step(x, power=109): return x + OFFSET + cached() + recursive(1)[0] + (x in {"a", "b110"})
model = make_pipeline(FunctionTransformer(step), FunctionTransformer(enclosing(111)), Own())
model = [model, compiled, functools.update_wrapper(functools.partial(step, power=113), step)]
"""


def key_of(program):
    namespace = {"__name__": "__main__"}
    exec(program, namespace)
    return Fingerprint().add(namespace["model"])


@pytest.mark.parametrize("number", range(101, 114))
def test_an_edit_anywhere_in_a_users_code_changes_the_key(number):
    assert key_of(PROGRAM.replace(str(number), "0")) != key_of(PROGRAM)


def test_comments_and_unused_code_do_not():
    assert key_of(f"# a note\nUNUSED = 1\n{PROGRAM}") == key_of(PROGRAM)


def test_a_users_module_a_named_file_and_the_software_are_part_of_the_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_helpers.py").write_text("LIMIT = 1")
    (tmp_path / "weights.txt").write_text("1")
    program = "import own_helpers\nmodel = lambda: own_helpers.LIMIT * open('weights.txt').read()"
    keys = [key_of(program)]
    sys.modules["own_helpers"].LIMIT = 2
    keys.append(key_of(program))
    (tmp_path / "weights.txt").write_text("2")
    keys.append(key_of(program))
    monkeypatch.setattr(fingerprint, "_software", lambda: b"another version")
    assert len({*keys, key_of(program)}) == 4


def test_another_recipe_is_computed_again(tmp_path):
    study = ms.datasets.simulate_study(10, 10, 20)
    options = {"arms": ["opls_uv"], "n_permutations": 0, "n_bootstraps": 0, "n_repeats": 1, "engine": "native"}
    plain = ms.compare_methods(study, "group", recipe=ms.Recipe(normalisation=None), checkpoint=tmp_path, **options)
    options["recipe"] = ms.Recipe(normalisation="pqn")
    normalised = ms.compare_methods(study, "group", checkpoint=tmp_path, **options)
    same(normalised, ms.compare_methods(study, "group", **options))
    assert not np.allclose(normalised.summary["q2"], plain.summary["q2"])


def test_another_session_finds_the_work_of_every_workflow(tmp_path):
    script = f"""
import sys, warnings, metabostat as ms
warnings.filterwarnings("error", "checkpoint=")
from metabostat.resampling import parallel
{PROGRAM}
study, shared = ms.datasets.simulate_study(10, 10, 12), dict(checkpoint=sys.argv[1], n_jobs=int(sys.argv[2]))
ms.compare_methods(study, "group", n_permutations=3, n_bootstraps=2, n_repeats=1, engine="native", **shared)
ms.build_panel(study, "group", max_features=2, n_folds=3, n_repeats=1, n_permutations=3, **shared)
ms.analyse_design(study, "group", n_splits=3, n_permutations=3, **shared)
with parallel.checkpointed(sys.argv[1]):
    list(parallel.run_tasks(lambda model, task: task, model, [1], n_jobs=1, label=""))
"""
    written = []
    for number in ("1", "2"):
        command = [sys.executable, "-c", script, tmp_path, number]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": number}, check=True)
        written.append({path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.pickle")})
    assert len(written[0]) >= 4
    assert written[0] == written[1]


def draws(folder, shared=None):
    """Six numbers, which are the same again only if they were read back."""
    with checkpointed(folder):
        return list(run_tasks(lambda _shared, _task: os.urandom(8), shared, range(6), n_jobs=1, label=""))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]])
def test_a_damaged_file_is_computed_again(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_WRITES", -1)
    first = draws(tmp_path)
    (file,) = tmp_path.glob("*/3.pickle")
    file.write_bytes(damage(file.read_bytes()))
    second = draws(tmp_path)
    assert second[:3] == first[:3]
    assert second[3] != first[3]
    assert draws(tmp_path) == second


def test_what_cannot_be_fingerprinted_is_computed_again(tmp_path):
    with pytest.warns(ms.MetabostatWarning, match="keeps nothing of this job"):
        assert draws(tmp_path, threading.Lock()) != draws(tmp_path, threading.Lock())


def test_threads_may_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_WRITES", -1)

    def powers(base):
        with checkpointed(tmp_path):
            return list(run_tasks(pow, base, range(50), n_jobs=1, label=""))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(powers, [2, 3] * 6)) == [[base**k for k in range(50)] for base in [2, 3] * 6]


@pytest.mark.parametrize("checkpoint", [True, False, 1, ""])
def test_a_checkpoint_is_a_folder(checkpoint):
    with pytest.raises(ms.InputError, match="names a folder"):
        ms.validate(ms.PLSDA(1), np.eye(12), np.arange(12) % 2, checkpoint=checkpoint)


@pytest.mark.r
@pytest.mark.parametrize(
    "predict",
    [
        'source("outer.R"); function(model, x) plogis(direction() * x[, 1])',
        'function(model, x) { source("outer.R"); plogis(direction() * x[, 1]) }',
        'source(paste0("outer", ".R")); function(model, x) plogis(direction() * x[, 1])',
        'function(model, x) { source(paste0("outer", ".R")); plogis(direction() * x[, 1]) }',
    ],
)
def test_an_edit_to_a_file_that_an_r_arm_sources_is_noticed(tmp_path, monkeypatch, predict):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer.R").write_text('source("inner.R")')
    y, model = np.arange(12) % 2, ms.r.Classifier("function(x, y) NULL", predict)
    X, areas = np.column_stack([y - 0.5, np.arange(12)]), []
    for sign in (1, -1):
        (tmp_path / "inner.R").write_text(f"direction <- function() {sign}")
        with warnings.catch_warnings(
            action="ignore" if "x) { source(paste0" in predict else "error", category=ms.MetabostatWarning
        ):
            areas.append(ms.validate(model, X, y, n_permutations=0, n_repeats=1, checkpoint="kept").auc)
    ms.r.call("rm", list="direction", envir=ms.r.call("globalenv"))
    assert areas == [1, 0]


@pytest.mark.r
def test_an_r_arm_has_the_same_key_after_use_and_in_a_new_r():
    model = ms.r.Regressor("function(x, y) qr.solve(x, y)", "k <- 2; function(model, x) k * x %*% model")
    ms.r.restart()
    before = Fingerprint().add(model)
    ms.validate(model, np.arange(24.0).reshape(12, 2) ** 2, np.arange(12.0), n_permutations=0, n_repeats=1)
    assert Fingerprint().add(model) == before
