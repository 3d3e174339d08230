"""Install the R package that comes with metabostat, tied to this Python."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from metabostat.core.errors import InputError
from metabostat.core.paths import user_path
from metabostat.r.errors import RError, RUnavailableError
from metabostat.r.session import environment, script_path


def install_package(library: str | os.PathLike[str] | None = None) -> str:
    """Run `R CMD INSTALL`, into `library` or else R's first, and return what R printed. It needs no rpy2."""
    variables = environment()
    home = variables.get("R_HOME")
    program = shutil.which("R", path=Path(home, "bin") if home else None)
    if program is None:
        raise RUnavailableError('R was not found. Put it on PATH, or set R_HOME to what "R.home()" prints in R.')
    options = []
    if library is not None:
        if not user_path(library).is_dir():
            raise InputError(f'There is no folder "{library}". Name one of those that ".libPaths()" prints in R.')
        options.append(f"--library={user_path(library)}")
    with tempfile.TemporaryDirectory() as scratch:
        package = shutil.copytree(script_path("metabostat"), Path(scratch, "metabostat"))
        (package / "inst").mkdir(exist_ok=True)
        (package / "inst" / "python_path").write_text(sys.executable + "\n", encoding="utf-8")
        command = [program, "CMD", "INSTALL", *options, str(package)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RError(
            f"R could not install the package:\n{done.stderr.strip()}\n"
            'It needs reticulate, from install.packages("reticulate"), and a library that you can write to.'
        )
    return done.stderr
