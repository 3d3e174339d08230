"""Two ways to share tasks with local workers: hand them all over, or keep working beside some helpers."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.parallel import get_active_backend

Job = Callable[[Any], Any]
_IDLE_SECONDS = 300
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def on_workers(job: Job, tasks: Sequence[Any], count: int, *, threads: bool) -> Iterator[Any]:
    """The outcomes in order, from joblib's active backend."""
    streams = get_active_backend()[0].supports_return_generator
    pool = joblib.Parallel(
        count,
        prefer="threads" if threads else "processes",
        return_as="generator" if streams else "list",
        initializer=_end_with_parent if streams else None,
        initargs=(os.getpid(),),
    )
    return iter(pool(joblib.delayed(job)(task) for task in tasks))


def with_helpers(job: Job, tasks: Sequence[Any], count: int) -> Iterator[Any]:
    """The outcomes in order. This process takes each task that no helper is ready for, also while they start."""
    try:
        started = _start(job, count)
    except BrokenProcessPool:  # as after Ctrl-C, which ends the helpers of an earlier job
        _helpers.cache_clear()
        started = _start(job, count)
    outcomes: deque[Future] = deque()
    for n_after, task in zip(reversed(range(len(tasks))), tasks, strict=True):
        n_ready = sum(each.done() and each.exception() is None for each in started)
        if sum(not each.done() for each in outcomes) < min(2 * n_ready, n_after):
            outcomes.append(_helpers(count).submit(_without_further_workers, job, task))
        else:
            outcomes.append(Future())
            outcomes[-1].set_result(job(task))
        while outcomes and (outcomes[0].done() or not n_after):
            yield outcomes.popleft().result()


@cache
def _helpers(count: int) -> ProcessPoolExecutor:
    """A pool apart from joblib's, which would end it to start its own, and hang if Ctrl-C came meanwhile."""
    return ProcessPoolExecutor(
        count, timeout=_IDLE_SECONDS, initializer=_end_with_parent, initargs=(os.getpid(),), env=_ONE_THREAD
    )


def _start(job: Job, count: int) -> list[Future]:
    """Sending the job makes a helper import what it needs. One that cannot be sent finds no helper ready."""
    return [_helpers(count).submit(callable, job) for _ in range(count)]


def _without_further_workers(job: Job, task: Any) -> Any:
    with joblib.parallel_config("sequential"):
        return job(task)


def _end_with_parent(parent: int) -> None:
    """End this worker once the process that started it is gone. A killed parent cannot tell it to."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
