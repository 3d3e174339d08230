"""Run the repetitions of a resampling job here, on local workers or on a Dask cluster."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from metabostat.core.errors import InputError
from metabostat.design.splits import chunks as chunks
from metabostat.resampling.checkpoints import Journal, unrecorded
from metabostat.resampling.dask_cluster import active_client, on_cluster
from metabostat.resampling.workers import on_workers, with_helpers

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# A job must have this many seconds left to repay threads, helpers beside this process, or a wait for joblib's
# processes, which share large arrays instead of copying them for each task.
THREADS_REPAY = 0.05
HELPERS_REPAY = 0.7
PROCESSES_REPAY = 20.0

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
_SECONDS_BETWEEN_LOG_LINES = 60


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # SciPy's BLAS, which numba calls, must be loaded to be found

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context in which BLAS uses one thread, so that sums round alike whatever `n_jobs` is."""
    return _controller().limit(limits=1, user_api="blas")


def run_tasks(
    function: Callable[[Shared, Task], Outcome],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    n_jobs: int | None,
    label: str,
    threads: bool = False,
) -> Iterator[Outcome]:
    """Yield `function(shared, task)` for each task, in order, showing how long is left.

    Tasks run here until their pace shows that workers would pay. `n_jobs=None` then uses every core.
    Set `threads` where the work is in routines that release the GIL. Keep tasks to a second or so,
    since Ctrl-C takes effect between them, and never size them by `n_jobs`.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 or None for every core; got {n_jobs!r}.")
    journal = Journal()
    with one_blas_thread():
        yield from journal.replay()
        left = tasks[journal.n_done :]
        outcomes = journal.record(_outcomes(function, shared, left, -1 if n_jobs is None else n_jobs, threads))
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        delay, interval = (0.5, 0.1) if watched else (_SECONDS_BETWEEN_LOG_LINES,) * 2
        yield from tqdm(outcomes, label, len(left), leave=False, delay=delay, mininterval=interval, bar_format=_BAR)


def _outcomes(
    function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], n_jobs: int, threads: bool
) -> Iterator[Any]:
    if (client := active_client()) is not None:
        yield from on_cluster(client, partial(_run, function, shared, parent=None), tasks)
        return
    workers = joblib.effective_n_jobs(n_jobs)
    repay = THREADS_REPAY if threads else PROCESSES_REPAY
    job = partial(_run, function, shared, parent=os.getpid())
    may_have_helpers = not threads and isinstance(get_active_backend()[0], joblib.parallel.BACKENDS["loky"])
    for done, task in enumerate(tasks, start=1):
        start = time.perf_counter()
        outcome = job(task)
        seconds_left = (time.perf_counter() - start) * (len(tasks) - done)
        yield outcome
        if workers == 1 or len(tasks) - done < 2:
            continue
        if seconds_left > repay:
            yield from on_workers(job, tasks[done:], workers, threads=threads)
            return
        if may_have_helpers and seconds_left > HELPERS_REPAY:
            yield from with_helpers(job, tasks[done:], workers - 1)
            return


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones. Fresh pages cost a fold a fifth more."""
    np.empty(30 * 2**20, np.uint8)


def _run(function: Callable[[Any, Any], Any], shared: Any, task: Any, parent: int | None) -> Any:
    _keep_freed_memory()
    with unrecorded(), nullcontext() if os.getpid() == parent else one_blas_thread():
        return function(shared, task)
