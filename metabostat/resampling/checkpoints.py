"""Keep the finished tasks of a long job in a folder, so that an interrupted run can carry on."""

import hashlib
import os
import pickle
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import Generic, TypeVar
from uuid import uuid4

import cloudpickle

from metabostat.core.errors import InputError, MetabostatWarning
from metabostat.core.paths import user_path
from metabostat.resampling.fingerprint import Fingerprint

Folder = str | os.PathLike[str]
Value = TypeVar("Value")

SECONDS_BETWEEN_WRITES = 5.0
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_active: ContextVar[tuple[Path, Fingerprint] | None] = ContextVar("checkpoint", default=None)


def checkpointed(folder: Folder | None) -> AbstractContextManager[None]:
    """A context in which each call of `run_tasks` keeps its results in this folder, or nowhere if it is None."""
    if folder is None:
        return _using(None)
    if not isinstance(folder, str | os.PathLike) or folder == "":
        raise InputError(f'checkpoint= names a folder for finished work, such as "checkpoints"; got {folder!r}.')
    path = user_path(folder).absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path).close()
    except OSError as error:
        raise InputError(f'The checkpoint folder "{folder}" cannot be written: {error.strerror}.') from error
    return _using((path, Fingerprint()))


@contextmanager
def _using(checkpoint: tuple[Path, Fingerprint] | None) -> Iterator[None]:
    token = _active.set(checkpoint)
    try:
        yield
    finally:
        _active.reset(token)


def _folder_of(job: object) -> Path | None:
    """The subfolder that is named for this job, if there is a checkpoint and the job can be fingerprinted."""
    if (checkpoint := _active.get()) is None:
        return None
    folder, fingerprint = checkpoint
    try:
        return folder / fingerprint.add(job)[:32]
    except Exception as error:  # pickling runs the user's code, which may raise anything
        _active.set(None)
        message = f"checkpoint= keeps nothing of this job, since a change to it could go unnoticed: {error}."
        warnings.warn(message, MetabostatWarning, stacklevel=2)
        return None


class Journal(Generic[Value]):
    """The results of one job's tasks, in files that each hold a run of them and are named after the first."""

    def __init__(self, job: object) -> None:
        self._folder = _folder_of(job)
        self.n_done = 0

    def replay(self) -> Iterator[Value]:
        """The results that earlier runs finished, up to the first file that is missing or damaged."""
        while self._folder is not None and (results := _read(self._folder / f"{self.n_done}.pickle")):
            self.n_done += len(results)
            yield from results

    def record(self, results: Iterator[Value]) -> Iterator[Value]:
        """Pass further results on, and write them every few seconds and at the end, however that comes."""
        if self._folder is None:
            yield from results
            return
        pending, written = [], time.monotonic()
        try:
            for result in results:
                pending.append(cloudpickle.dumps(result))  # now, since the caller may change it
                if time.monotonic() - written > SECONDS_BETWEEN_WRITES:
                    _write(self._folder / f"{self.n_done}.pickle", pending)
                    self.n_done, pending, written = self.n_done + len(pending), [], time.monotonic()
                yield result
        finally:
            if pending:
                _write(self._folder / f"{self.n_done}.pickle", pending)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + content).digest()


def _write(path: Path, results: list[bytes]) -> None:
    """Whole or not at all, so that threads and processes may share the folder."""
    content = pickle.dumps(results)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{uuid4().hex}.part")
    unfinished.write_bytes(_checksum(path, content) + content)
    unfinished.replace(path)


def _read(path: Path) -> list:
    try:
        stored = path.read_bytes()
    except OSError:
        return []
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return list(map(pickle.loads, pickle.loads(content))) if checksum == _checksum(path, content) else []
