"""Paths as users type them, and the checksums of files."""

import hashlib
import os
from pathlib import Path

from metabostat.core.errors import InputError

Location = str | os.PathLike[str]


def user_path(path: Location) -> Path:
    """With a leading ~ as the home folder. A name that merely starts with one, such as ~$peaks.xlsx, stays."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path must be text or a Path; got {path!r:.60}.")
    return Path(os.path.expanduser(path))


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
