"""Run the repetitions of a resampling job here, on local workers or on a Dask cluster."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from numbers import Integral
from typing import TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from metabostat.core.errors import InputError
from metabostat.resampling.checkpoints import Journal, checkpointed
from metabostat.resampling.dask_cluster import active_client, on_cluster
from metabostat.resampling.workers import on_processes, on_threads

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Value = TypeVar("Value")

THREADS_REPAY = 0.05
"""The seconds that a job must have left to repay starting threads."""
PROCESSES_REPAY = 0.7
"""The same for processes, which start while this one carries on."""
PROCESSES_START = 3.0
"""About the seconds that a process needs to import the libraries."""

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
_SECONDS_BETWEEN_LOG_LINES = 60


def check_n_jobs(n_jobs: object) -> None:
    """Refuse anything but a number of workers, or None."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 or None for every core; got {n_jobs!r}.")


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # SciPy's BLAS, which numba calls, must be loaded to be found

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread, so that sums round alike whatever `n_jobs` is."""
    return _controller().limit(limits=1, user_api="blas")


def run_tasks(
    function: Callable[[Shared, Task], Value],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    n_jobs: int | None,
    label: str,
    threads: bool = False,
) -> Iterator[Value]:
    """Yield `function(shared, task)` for each task, in order, showing how long is left.

    Tasks run here until their pace shows that workers would pay. `n_jobs=None` then uses every core.
    Set `threads` where the work is in routines that release the GIL. Keep tasks to a second or so,
    since Ctrl-C takes effect between them, and never size them by `n_jobs`.
    """
    check_n_jobs(n_jobs)
    journal: Journal[Value] = Journal((function, shared, tasks))
    with one_blas_thread():
        yield from journal.replay()
        left = tasks[journal.n_done :]
        results = journal.record(_results(function, shared, left, -1 if n_jobs is None else n_jobs, threads))
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        delay, interval = (0.5, 0.1) if watched else (_SECONDS_BETWEEN_LOG_LINES,) * 2
        yield from tqdm(results, label, len(left), leave=False, delay=delay, mininterval=interval, bar_format=_BAR)


def _results(
    function: Callable[[Shared, Task], Value], shared: Shared, tasks: Sequence[Task], n_jobs: int, threads: bool
) -> Iterator[Value]:
    if (client := active_client()) is not None:
        yield from on_cluster(client, partial(_run, function, shared, parent=None), tasks)
        return
    n_helpers = joblib.effective_n_jobs(n_jobs) - 1
    threads = threads or getattr(get_active_backend()[0], "uses_threads", False)  # as inside a worker of joblib's
    repay = THREADS_REPAY if threads else PROCESSES_REPAY
    job = partial(_run, function, shared, parent=os.getpid())
    for n_done, task in enumerate(tasks, start=1):
        start = time.perf_counter()
        result = job(task)
        seconds, n_left = time.perf_counter() - start, len(tasks) - n_done
        yield result
        if n_helpers and n_left > 1 and seconds * n_left > repay:
            if threads:
                yield from on_threads(job, tasks[n_done:], n_helpers)
            else:
                yield from on_processes(job, tasks[n_done:], n_helpers, patient=seconds > PROCESSES_START)
            return


@cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones. Fresh pages cost a fold a fifth more."""
    np.empty(30 * 2**20, np.uint8)


def _run(function: Callable[[Shared, Task], Value], shared: Shared, task: Task, parent: int | None) -> Value:
    _keep_freed_memory()
    with checkpointed(None), nullcontext() if os.getpid() == parent else one_blas_thread():
        return function(shared, task)
