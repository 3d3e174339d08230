"""Which R and packages were found, how to mend what is missing, and the installing of metabostat's R package."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from html import escape
from importlib import metadata
from pathlib import Path

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.core.paths import user_path
from metabostat.r import packages
from metabostat.r.errors import RError, RUnavailableError
from metabostat.r.session import environment, script_path


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `doctor` found.

    Attributes:
        table: For R, rpy2 and each R package: `status` ("ok", "missing", "unusable" or "not checked"), `version`,
            `needed_for` and, where something is wrong, `advice`.
        home: R's folder, or None if R does not start.
        libraries: The folders in which R looks for packages, in order.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.doctor().table.loc["R", "status"]
        'ok'
    """

    table: pd.DataFrame
    home: str | None
    libraries: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether everything works, apart from ropls being absent."""
        absent_extra = (self.table.index == "ropls") & (self.table["status"] == "missing")
        return bool(((self.table["status"] == "ok") | absent_extra).all())

    def _sentences(self) -> list[str]:
        if self.home is None:
            return ["The native engine works without R.", self.table.loc["R", "advice"]]
        advice = [text for text in self.table["advice"] if text]
        return [f"R is in {self.home}", f"R looks for packages in {', '.join(self.libraries)}", *advice]

    def __repr__(self) -> str:
        return "\n".join([self.table.drop(columns="advice").to_string(), "", *self._sentences()])

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(text)}</p>" for text in self._sentences())
        return self.table.drop(columns="advice").to_html() + paragraphs


def doctor() -> Diagnosis:
    """Start R, load each package that metabostat can use, and report on them. It works without R too.

    Returns:
        A `Diagnosis`. Printed, it says how to mend what is missing.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.doctor().table.loc["penalized", "status"]
        'ok'
    """
    link = next((found.version for found in metadata.distributions(name="rpy2")), "")
    try:
        about = packages.about()
        rows = {"R": ("ok", about["version"], "")}
    except (RUnavailableError, RError) as error:
        about = {"home": None, "libraries": ()}
        rows = {"R": ("unusable", "", str(error))}
    rows["rpy2"] = ("ok" if link else "missing", link, "")
    rows |= {name: _examine(name) if about["home"] else ("not checked", "", "") for name in packages.PURPOSES}
    table = pd.DataFrame(rows.values(), list(rows), ["status", "version", "advice"])
    table.insert(2, "needed_for", ["every call to R", "every call to R", *packages.PURPOSES.values()])
    return Diagnosis(table, about["home"], tuple(about["libraries"]))


def _examine(package: str) -> tuple[str, str, str]:
    version = packages.installed_version(package) or ""
    try:
        packages.require(package)
    except RUnavailableError as error:
        return "unusable" if version else "missing", version, str(error)
    return "ok", version, ""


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
