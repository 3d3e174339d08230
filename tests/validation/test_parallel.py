"""Workers, here or on a cluster, change no result."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import metabostat as ms
from metabostat.validation import parallel
from tests.studies import gaussian_study

QUICK = {"n_permutations": 9, "n_bootstraps": 30, "n_repeats": 1, "engine": "native"}


def same(first, second):
    for name in ("summary", "markers", "predictions"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def process_id(_shared, _task):
    return os.getpid()


def test_a_short_job_starts_no_worker_and_a_long_one_does(monkeypatch):
    assert set(parallel.run_tasks(process_id, None, range(6), n_jobs=2, label="")) == {os.getpid()}
    monkeypatch.setattr(parallel, "PROCESSES_REPAY", 0)
    assert len(set(parallel.run_tasks(process_id, None, range(6), n_jobs=2, label=""))) > 1


def test_n_jobs_changes_no_result(monkeypatch):
    monkeypatch.setattr(parallel, "PROCESSES_REPAY", 0)
    monkeypatch.setattr(parallel, "THREADS_REPAY", 0)
    study = gaussian_study(n_markers=4)
    same(*(ms.compare_methods(study, "group", n_jobs=n_jobs, **QUICK) for n_jobs in (1, 2)))


@pytest.fixture
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def test_a_cluster_gives_the_serial_result_even_when_a_worker_is_killed(client, monkeypatch):
    study = gaussian_study(n_markers=4)
    serial = ms.compare_methods(study, "group", n_jobs=1, **QUICK)
    workers, on_cluster, seen = client.run(os.getpid), parallel._on_cluster, []

    def killing_one(*arguments):
        for outcome in on_cluster(*arguments):
            seen.append(outcome)
            if len(seen) == 8:  # one task into the permutations
                os.kill(next(iter(workers.values())), signal.SIGKILL)
            yield outcome

    monkeypatch.setattr(parallel, "_on_cluster", killing_one)
    with ms.cluster(client.scheduler.address):
        same(ms.compare_methods(study, "group", **QUICK), serial)
    assert len(seen) > 12
    assert set(client.run(os.getpid).values()) != set(workers.values())


def test_a_cluster_gets_the_data_once_per_worker(client):
    def identity(shared, _task):
        time.sleep(0.02)
        shared.setdefault("first seen", (os.getpid(), time.time()))
        return shared["first seen"]

    with ms.cluster(client):
        copies = set(parallel.run_tasks(identity, {"X": np.zeros(10_000)}, range(30), n_jobs=None, label=""))
    assert len(copies) == len({process for process, _ in copies}) <= 2
    assert os.getpid() not in {process for process, _ in copies}


@pytest.mark.parametrize(
    "call", ["bootstrap_selection(model, X, y, n_resamples=10**6)", "validate(model, X, y, n_permutations=10**5)"]
)
def test_ctrl_c_stops_a_long_job(call):
    script = (
        "import signal, numpy as np, metabostat as ms\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "X, y, model = np.random.default_rng(0).normal(size=(40, 200)), np.arange(40) % 2, ms.LassoLogistic()\n"
        "ms.validate(model, X, y, n_permutations=0, n_repeats=1)\n"
        f"print(flush=True); ms.{call}"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            time.sleep(2)
            job.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in job.communicate(timeout=60)[1]  # the job itself would take many minutes
        finally:
            job.kill()
