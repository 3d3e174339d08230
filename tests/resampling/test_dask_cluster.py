"""A real Dask cluster on this machine changes no result, whatever becomes of its workers."""

import os
import signal
import time
import uuid
from contextlib import ExitStack, contextmanager

import dask
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, KilledWorker, LocalCluster

import metabostat as ms
from metabostat.core.errors import MetabostatWarning
from metabostat.resampling import dask_cluster, parallel
from tests.resampling.comparisons import COHORT_JOBS, QUICK, same, same_tables, small_cohort
from tests.studies import gaussian_study


@contextmanager
def local_cluster(n_workers):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"})  # or a slow restart is given up
    with patient, LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        yield client
        client.wait_for_workers(max(n_workers, 1), timeout=120)  # killed workers restart before the cluster closes


@pytest.fixture(scope="module")
def two_workers():
    """One cluster for most tests, since each new worker takes seconds to import the libraries."""
    with local_cluster(2) as client:
        yield client


@pytest.fixture
def client(two_workers):
    """That cluster, with any killed worker restarted."""
    yield two_workers
    two_workers.wait_for_workers(2, timeout=120)


def run(function, shared, count):
    return parallel.run_tasks(function, shared, range(count), n_jobs=None, label="")


def test_the_jobs_of_a_cohort_run_on_the_cluster_and_give_their_serial_results(client):
    serial = {job: job(small_cohort(), 1) for job in COHORT_JOBS}
    with ms.cluster(client):
        for job, expected in serial.items():
            n_before = client.cluster.scheduler.n_tasks
            same_tables(job(small_cohort(), None), expected)
            assert client.cluster.scheduler.n_tasks > n_before


def through_joblib(client):
    return joblib.parallel_config(backend="dask", client=client)


class NewOnArrival:
    def __reduce__(self):
        return uuid.uuid4, ()


def test_a_cluster_gets_the_data_once_per_worker(client):
    def copy_in_use(shared, _task):
        time.sleep(0.02)
        return os.getpid(), shared

    with ms.cluster(client):
        client.amm.stop()  # Dask's memory manager may drop the copy of a worker that is idle for a moment
        copies = set(run(copy_in_use, NewOnArrival(), 30))
        workers = set(client.run(os.getpid).values())
    assert len(copies) == len({process for process, _ in copies})
    assert {process for process, _ in copies} <= workers


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_failed_job_raises_its_own_error_and_leaves_nothing_on_the_cluster(client):
    def refuse_the_third(_shared, task):
        if task == 2:
            raise ms.InputError("the third")
        time.sleep(0.2)

    with ms.cluster(client):
        with pytest.raises(ms.InputError) as failure:  # holds the traceback, as a notebook does
            list(run(refuse_the_third, np.zeros(2_000_000), 500))
        deadline = time.monotonic() + 60
        while client.cluster.scheduler.tasks and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not client.cluster.scheduler.tasks
        assert str(failure.value) == "the third"


def test_jobs_inside_joblib_tasks_do_not_block_the_workers(client):
    def total(factor):
        return sum(parallel.run_tasks(lambda shared, task: shared * task, factor, range(5), n_jobs=None, label=""))

    with through_joblib(client):
        assert joblib.Parallel(timeout=120)(joblib.delayed(total)(factor) for factor in range(4)) == [0, 10, 20, 30]


@pytest.mark.r
def test_a_quantity_an_r_arm_a_benchmark_and_a_design_give_their_serial_results(client):
    study = gaussian_study(12, 12, 24, n_markers=4)
    sheet = study.samples.assign(dose=np.arange(24) ** 0.5, day=np.arange(24) % 3)
    study = ms.Study(study.intensities, sheet, intensity_scale="log2")
    in_r = ms.r.Regressor("function(x, y) mean(y) + rnorm(1)", "function(model, x) rep(model, nrow(x))")
    few = {"n_repeats": 1, "n_folds": 3}

    def run_all():
        arms = {"ridge": "ridge", "r": in_r}
        return [
            ms.compare_methods(study, outcome="dose", arms=arms, n_permutations=2, **few).summary,
            ms.benchmark({"one": (study, "group")}, ["opls_uv", "ridge"], **few).table.drop(columns="seconds"),
            ms.analyse_design(study, ["group", "day"], n_splits=2, n_permutations=3).summary,
        ]

    serial = run_all()
    with ms.cluster(client):
        for found, expected in zip(run_all(), serial, strict=True):
            pd.testing.assert_frame_equal(found, expected)


def test_a_cluster_gives_the_serial_result_even_when_a_worker_is_killed(client, monkeypatch):
    study = gaussian_study(n_markers=4)
    serial = ms.compare_methods(study, "group", n_jobs=1, **QUICK)
    seen = []

    def killing_one(*arguments):
        for outcome in dask_cluster.on_cluster(*arguments):
            seen.append(outcome)
            if len(seen) == 8:  # one task into the permutations
                os.kill(victim, signal.SIGKILL)
            yield outcome

    monkeypatch.setattr(parallel, "on_cluster", killing_one)
    with ms.cluster(client.scheduler.address):
        victim = min(client.run(os.getpid).values())
        same(ms.compare_methods(study, "group", **QUICK), serial)
        assert victim not in client.run(os.getpid).values()
    assert len(seen) > 12


@pytest.mark.parametrize("enter", [ms.cluster, through_joblib])
def test_a_job_outlives_every_worker_that_held_its_data(client, enter, monkeypatch):
    monkeypatch.setattr(dask_cluster, "AHEAD", 4)  # so most tasks are submitted after the workers die
    with enter(client):
        workers = set(client.run(os.getpid).values())
        outcomes = run(lambda shared, task: (shared[task], os.getpid()), np.arange(1000) ** 2, 20)
        first = next(outcomes)
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
        squares, processes = zip(first, *outcomes, strict=True)
    assert list(squares) == [task**2 for task in range(20)]
    assert processes[0] in workers
    assert processes[-1] not in {*workers, os.getpid()}


def test_a_task_that_always_kills_its_worker_ends_the_job():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        local_cluster(1) as client,
        ms.cluster(client),
        pytest.raises(KilledWorker),
    ):
        list(run(lambda caller, _: os.getpid() == caller or os.kill(os.getpid(), signal.SIGKILL), os.getpid(), 1))


def test_a_cluster_without_workers_says_so_and_waits_for_one():
    with local_cluster(0) as client, ExitStack() as block:
        with pytest.warns(MetabostatWarning, match="no workers yet"):
            block.enter_context(ms.cluster(client))
        client.cluster.scale(1)
        assert list(run(pow, 2, 4)) == [1, 2, 4, 8]
