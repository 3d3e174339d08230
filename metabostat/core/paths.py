"""Paths as users type them."""

import os
from pathlib import Path

from metabostat.core.errors import InputError


def user_path(path: str | os.PathLike[str]) -> Path:
    """With a leading ~ as the home folder. A name that merely starts with one, such as ~$peaks.xlsx, stays."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path must be text or a Path; got {path!r:.60}.")
    return Path(os.path.expanduser(path))
