"""Put a finished set of files in a folder, whole or not at all, without harming any file of the user's."""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from uuid import uuid4

from metabostat.core.errors import InputError, MetabostatWarning, listed
from metabostat.core.paths import Location, checksum, user_path

RECORD, RECORD_FORMAT = "run.json", "metabostat-run"
_STAGING = ".metabostat-saving-"
_MOVING = Lock()
"""Threads that save to one folder take turns to look at it and to exchange its files."""


def write_record(record: Mapping[str, object], folder: Path) -> None:
    """Write the record with the checksum of every file in the folder, by which a later run knows them for its own."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    outputs = {path.relative_to(folder).as_posix(): checksum(path) for path in files}
    (folder / RECORD).write_bytes(_sealed({**record, "outputs": outputs}))


def _sealed(record: Mapping[str, object]) -> bytes:
    """The record as a file, with a checksum of its own, so that an edit to it shows too."""
    content = {name: value for name, value in record.items() if name != "seal"}
    seal = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    return f"{json.dumps(content | {'seal': seal}, indent=2)}\n".encode()


def check_destination(folder: Location) -> Path:
    """Refuse a destination that cannot be written, or that holds files and no earlier results. It creates nothing."""
    folder = user_path(folder).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f'Results cannot go in "{folder}", since "{nearest}" is not a folder. Name another.')
    try:
        for place in (nearest, folder / "tables", folder / "figures"):
            if place.exists():
                TemporaryFile(dir=place, prefix=_STAGING).close()
    except OSError as error:
        raise InputError(f'Results cannot be written in "{place}": {error.strerror}. Name another folder.') from error
    with _MOVING:
        names = [path.name for path in folder.iterdir()] if nearest == folder and _written(folder) is None else []
    if own := sorted(name for name in names if not name.startswith((_STAGING, ".DS_Store"))):
        raise InputError(
            f'"{folder}" holds files that metabostat did not write ({listed(own, 3)}). '
            "Name a new or empty folder, or one with earlier results."
        )
    return folder


def _written(folder: Path) -> dict[str, str] | None:
    """The files that an earlier run wrote here, with their checksums; None if there was no such run."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        own = {RECORD: hashlib.sha256(_sealed(record)).hexdigest()}
        return record["outputs"] | own if record["format"] == RECORD_FORMAT else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files replace the earlier results in `folder` if the block ends without error.

    Files are exchanged within the folder, which thus keeps its permissions and may be a mount point or the working
    directory. The scratch folder is an ordinary one: on Windows, files keep the owner-only permissions of a folder
    from `tempfile` when they are moved out of it.
    """
    is_new, scratch = not folder.exists(), folder / f"{_STAGING}{uuid4().hex[:8]}"
    new, old = scratch / "new", scratch / "old"
    new.mkdir(parents=True)
    try:
        yield new
        with _MOVING, ThreadPoolExecutor(1) as pool:  # Ctrl-C reaches only the main thread, which waits for this one
            moves, kept = _plan(folder, new, old)
            pool.submit(_move_all, moves, old).result()
    finally:
        if not any(path.is_file() for path in old.rglob("*")):  # else they could not be moved back, and must stay
            shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # only if it is still empty
    if kept:
        message = f"Files that you had changed or added were in the way, and are kept as {listed(kept)}."
        warnings.warn(message, MetabostatWarning, stacklevel=4)


def _plan(folder: Path, new: Path, old: Path) -> tuple[list[tuple[Path, Path]], list[str]]:
    """The renames that clear the way and bring the new files in, and the new names of the user's files."""
    written = _written(folder) or {}
    incoming = [path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()]
    present = [*folder.iterdir(), *folder.glob("tables/*"), *folder.glob("figures/*")]
    moves, kept = [], []
    for path in sorted(present, key=lambda path: path == folder / RECORD):
        name = path.relative_to(folder).as_posix()
        if name in written and path.is_file() and not path.is_symlink() and checksum(path) == written[name]:
            moves.append((path, old / name))
        elif name in incoming:
            names = (path.with_stem(f"{path.stem}.yours-{number}") for number in count(1))
            aside = next(other for other in names if not os.path.lexists(other))
            moves.append((path, aside))
            kept.append(aside.relative_to(folder).as_posix())
    incoming.sort(key=lambda name: name != RECORD)  # the record leaves last and comes first, so the folder stays ours
    return moves + [(new / name, folder / name) for name in incoming], kept


def _move_all(moves: list[tuple[Path, Path]], old: Path) -> None:
    """Make every move and delete the `old` results; or undo those made, as when a spreadsheet holds a file open."""
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            done.append((source, target))
    except OSError:
        for source, target in reversed(done):
            target.rename(source)
        raise
    shutil.rmtree(old, ignore_errors=True)
