"""Paths as users type them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """With a leading ~ as the home folder. A name that merely starts with one, such as ~$peaks.xlsx, stays."""
    return Path(os.path.expanduser(path))
