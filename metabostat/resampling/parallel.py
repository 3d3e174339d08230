"""Run the repetitions of a resampling job here, on local workers or on a Dask cluster."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from metabostat.core.errors import InputError
from metabostat.resampling.dask_cluster import active_client, on_cluster

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# A job must have this many seconds left to repay starting threads, or processes.
THREADS_REPAY = 0.05
PROCESSES_REPAY = 6.0


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # SciPy's BLAS, which numba calls, must be loaded to be found

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context in which BLAS uses one thread, so that sums round alike whatever `n_jobs` is."""
    return _controller().limit(limits=1, user_api="blas")


def chunks(count: int, size: int) -> list[range]:
    """`range(count)` cut into runs of `size`."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def run_tasks(
    function: Callable[[Shared, Task], Outcome],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    n_jobs: int | None,
    label: str,
    threads: bool = False,
) -> Iterator[Outcome]:
    """Yield `function(shared, task)` for each task, in order, with a progress bar on a terminal.

    Tasks run here until their pace shows that workers would pay. `n_jobs=None` then uses every core.
    Set `threads` where the work is in routines that release the GIL. Keep tasks to a second or so,
    since Ctrl-C takes effect between them, and never size them by `n_jobs`.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 or None for every core; got {n_jobs!r}.")
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with one_blas_thread():
        outcomes = _outcomes(function, shared, tasks, -1 if n_jobs is None else n_jobs, threads)
        bar = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
        yield from tqdm(outcomes, label, len(tasks), leave=False, delay=0.5, disable=not watched, bar_format=bar)


def _outcomes(
    function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], n_jobs: int, threads: bool
) -> Iterator[Any]:
    if (client := active_client()) is not None:
        yield from on_cluster(client, partial(_run, function, shared, parent=None), tasks)
        return
    workers = joblib.effective_n_jobs(n_jobs)
    repay = THREADS_REPAY if threads else PROCESSES_REPAY
    for done, task in enumerate(tasks, start=1):
        start = time.perf_counter()
        outcome = function(shared, task)
        seconds_left = (time.perf_counter() - start) * (len(tasks) - done)
        yield outcome
        if workers > 1 and len(tasks) - done > 1 and seconds_left > repay:
            pool = joblib.Parallel(workers, prefer="threads" if threads else "processes", return_as="generator")
            yield from pool(joblib.delayed(_run)(function, shared, rest, os.getpid()) for rest in tasks[done:])
            return


def _run(function: Callable[[Any, Any], Any], shared: Any, task: Any, parent: int | None) -> Any:
    if os.getpid() == parent:
        return function(shared, task)
    with one_blas_thread():
        return function(shared, task)
