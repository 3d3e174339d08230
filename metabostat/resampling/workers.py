"""The local pool of workers. This process works beside them, so a job never waits for them to start."""

import os
import pickle
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from uuid import uuid4

import cloudpickle
import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

Task = TypeVar("Task")
Value = TypeVar("Value")

_IDLE_SECONDS = 300
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def on_threads(job: Callable[[Task], Value], tasks: Sequence[Task], count: int) -> Iterator[Value]:
    """Yield `job(task)` for each task, in order, with the help of `count` threads."""
    with ThreadPoolExecutor(count) as pool:
        yield from _share(job, tasks, pool, job, lambda: count)


def on_processes(job: Callable[[Task], Value], tasks: Sequence[Task], count: int, *, patient: bool) -> Iterator[Value]:
    """The same with `count` processes, which each read the job once. A job that cannot be sent to them stays here.

    Set `patient` where a task takes longer than the processes need to start.
    """
    parcel = Path(_scratch().name, uuid4().hex)
    try:
        try:
            parcel.write_bytes(cloudpickle.dumps(job))
        except (pickle.PicklingError, TypeError, OSError):
            yield from map(job, tasks)
            return
        started = _start(parcel, count)
        if patient:
            wait(started)

        def n_ready() -> int:
            return sum(each.done() and each.exception() is None for each in started)

        job_there: Callable = partial(_run_parcel, parcel)
        yield from _share(job, tasks, _pool(count), job_there, n_ready)
    finally:
        parcel.unlink(missing_ok=True)


def _share(
    job: Callable[[Task], Value],
    tasks: Sequence[Task],
    pool: Executor,
    job_there: Callable[[Task], Value],
    n_ready: Callable[[], int],
) -> Iterator[Value]:
    """Keep each ready worker two tasks ahead, or one near the end, and run every other task here."""
    results: deque[Future[Value]] = deque()
    try:
        for n_after, task in zip(reversed(range(len(tasks))), tasks, strict=True):
            n_workers, n_running = n_ready(), sum(not each.done() for each in results)
            if n_after and n_running < min(2 * n_workers, max(n_workers, n_after)):
                results.append(pool.submit(_without_further_workers, job_there, task))
            else:
                results.append(Future())
                results[-1].set_result(job(task))
            while results and (results[0].done() or not n_after):
                yield results.popleft().result()
    finally:
        for unwanted in results:
            unwanted.cancel()


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="metabostat-", ignore_cleanup_errors=True)


@cache
def _pool(count: int) -> ProcessPoolExecutor:
    """Not joblib's reusable pool, which a user's own estimator may resize or end in the middle of a job."""
    watching = {"initializer": _end_with_parent, "initargs": (os.getpid(), _scratch().name)}
    return ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, env=_ONE_THREAD, **watching)


def _start(parcel: Path, count: int) -> list[Future[None]]:
    """Reading the job makes a worker import what it needs."""
    try:
        return [_pool(count).submit(_get_ready, parcel) for _ in range(count)]
    except BrokenProcessPool:  # as after Ctrl-C, which ends the workers of an earlier job
        _pool.cache_clear()
        return [_pool(count).submit(_get_ready, parcel) for _ in range(count)]


@lru_cache(maxsize=1)
def _job_in(parcel: Path) -> Callable:
    return pickle.loads(parcel.read_bytes())


def _get_ready(parcel: Path) -> None:
    _job_in(parcel)


def _run_parcel(parcel: Path, task: object) -> object:
    return _job_in(parcel)(task)


def _without_further_workers(job: Callable[[Task], Value], task: Task) -> Value:
    with joblib.parallel_config("sequential"):
        return job(task)


def _end_with_parent(parent: int, scratch: str) -> None:
    """End this worker once the process that started it is gone. A killed parent cannot tell it to."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
