"""Keep the finished tasks of a long job in a folder, so that an interrupted run can carry on."""

import os
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import joblib

from metabostat import __version__
from metabostat.core.errors import InputError
from metabostat.core.paths import user_path

Folder = str | os.PathLike[str]

SECONDS_BETWEEN_WRITES = 5.0

_steps: ContextVar[Iterator[Path] | None] = ContextVar("checkpoint_steps", default=None)


@contextmanager
def checkpointed(folder: Folder | None, *identity: Any) -> Iterator[None]:
    """Record each resampling step inside this block, in turn. `identity` is all that the results depend on."""
    if folder is None:
        yield
        return
    try:
        own = user_path(folder) / joblib.hash((__version__, identity))
        own.mkdir(parents=True, exist_ok=True)
    except pickle.PicklingError as error:
        raise InputError(
            "checkpoint= cannot identify a model that holds a lambda. Define the function by name."
        ) from error
    except OSError as error:
        raise InputError(f'The checkpoint folder "{folder}" cannot be written: {error.strerror}.') from error
    with _using(own / f"step-{number}" for number in count()):
        yield


def unrecorded() -> Any:
    """A context for the inside of a task, whose own steps are not those of the job."""
    return _using(None)


@contextmanager
def _using(steps: Iterator[Path] | None) -> Iterator[None]:
    token = _steps.set(steps)
    try:
        yield
    finally:
        _steps.reset(token)


class Journal:
    """The results of one step, in files that each hold a run of tasks and are named after the first."""

    def __init__(self) -> None:
        steps = _steps.get()
        self._folder = None if steps is None else next(steps)
        self.n_done = 0

    def replay(self) -> Iterator[Any]:
        """The results that earlier runs finished."""
        while self._folder is not None and (path := self._folder / f"{self.n_done}.pickle").is_file():
            results = pickle.loads(path.read_bytes())
            self.n_done += len(results)
            yield from results

    def record(self, results: Iterator[Any]) -> Iterator[Any]:
        """Pass further results on, and write them every few seconds and at the end, however that comes."""
        if self._folder is None:
            yield from results
            return
        pending, written = [], time.monotonic()
        try:
            for result in results:
                pending.append(result)
                if time.monotonic() - written > SECONDS_BETWEEN_WRITES:
                    self._write(self._folder, pending)
                    pending, written = [], time.monotonic()
                yield result
        finally:
            if pending:
                self._write(self._folder, pending)

    def _write(self, folder: Path, results: list[Any]) -> None:
        folder.mkdir(exist_ok=True)
        unfinished = folder / f"{os.getpid()}.part"
        unfinished.write_bytes(pickle.dumps(results))
        unfinished.replace(folder / f"{self.n_done}.pickle")
        self.n_done += len(results)
