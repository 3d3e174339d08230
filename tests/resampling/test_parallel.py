"""Local workers change no result."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import islice

import joblib
import psutil
import pytest

import metabostat as ms
from metabostat.resampling import parallel
from tests.resampling.comparisons import COHORT_JOBS, QUICK, same, same_tables, small_cohort
from tests.studies import gaussian_study


@pytest.fixture
def eager_workers(monkeypatch):
    for seconds in ("THREADS_REPAY", "PROCESSES_REPAY", "PROCESSES_START"):
        monkeypatch.setattr(parallel, seconds, 0)


def process_id(_shared, _task):
    return os.getpid()


def test_a_short_job_starts_no_worker():
    assert set(parallel.run_tasks(process_id, None, range(6), n_jobs=2, label="")) == {os.getpid()}


def test_tasks_that_outlast_the_start_of_a_worker_wait_for_it(eager_workers):
    assert len(set(parallel.run_tasks(process_id, None, range(3), n_jobs=2, label=""))) == 2


@pytest.mark.parametrize("threads", [False, True])
def test_results_come_in_order_and_an_error_reaches_the_caller(eager_workers, threads):
    found = parallel.run_tasks(divmod, 12, [1, 2, 3, 4, 6], n_jobs=2, label="", threads=threads)
    assert list(found) == [(12, 0), (6, 0), (4, 0), (3, 0), (2, 0)]
    with pytest.raises(ZeroDivisionError):
        list(parallel.run_tasks(divmod, 12, [1, 0, 3, 4], n_jobs=2, label="", threads=threads))


def slow_process_id(_shared, task):
    time.sleep(0.05)
    return task, os.getpid()


def test_a_job_carries_on_while_its_workers_start():
    found = parallel.run_tasks(slow_process_id, None, range(2000), n_jobs=2, label="")
    assert [next(found), next(found)] == [(0, os.getpid()), (1, os.getpid())]
    with closing(found):
        first_helped = next(task for task, process in found if process != os.getpid())
        tasks, processes = zip(*islice(found, 20), strict=True)
    assert tasks == tuple(range(first_helped + 1, first_helped + 21))
    assert len(set(processes)) == 2
    assert os.getpid() in processes


def test_a_job_that_cannot_be_sent_to_a_helper_stays_here():
    found = parallel.run_tasks(slow_process_id, threading.Lock(), range(20), n_jobs=2, label="")
    assert list(found) == [(task, os.getpid()) for task in range(20)]


def test_n_jobs_changes_no_result(eager_workers):
    study = gaussian_study(n_markers=4)
    same(*(ms.compare_methods(study, "group", n_jobs=n_jobs, **QUICK) for n_jobs in (1, 2)))


@pytest.mark.parametrize("job", COHORT_JOBS)
def test_n_jobs_changes_no_result_of_a_cohort(eager_workers, job):
    same_tables(*(job(small_cohort(), n_jobs) for n_jobs in (1, 2)))


@pytest.mark.parametrize(
    "call", ["bootstrap_selection(model, X, y, n_bootstraps=10**6)", "validate(model, X, y, n_permutations=10**5)"]
)
def test_ctrl_c_stops_a_long_job(call):
    script = (
        "import signal, numpy as np, metabostat as ms\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from metabostat.resampling import parallel\n"
        "parallel.PROCESSES_REPAY = 0  # so the short job leaves helpers that are still starting\n"
        "X, y, model = np.random.default_rng(0).normal(size=(40, 200)), np.arange(40) % 2, ms.LassoLogistic()\n"
        "ms.validate(model, X, y, n_permutations=0, n_repeats=1)\n"
        f"print(flush=True); ms.{call}"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            time.sleep(1)
            job.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in job.communicate(timeout=60)[1]  # the job itself would take many minutes
        finally:
            job.kill()


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_joblibs_backends_work(eager_workers, backend):
    with joblib.parallel_config(backend):
        assert list(parallel.run_tasks(pow, 2, range(6), n_jobs=2, label="")) == [1, 2, 4, 8, 16, 32]


def test_workers_end_when_their_parent_is_terminated():
    script = (
        "import os, time\n"
        "from metabostat.resampling import parallel\n"
        "parallel.PROCESSES_REPAY = 0\n"
        "task = lambda *_: time.sleep(0.05) or os.getpid()\n"
        "for pid in parallel.run_tasks(task, None, range(10**4), n_jobs=2, label=''):\n"
        "    if pid != os.getpid(): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline()
        children = psutil.Process(job.pid).children()
        job.terminate()
    assert len(children) >= 2
    _, left = psutil.wait_procs(children, timeout=30)
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
