"""Call R functions, run R files, and read and write RDS."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from metabostat.core.errors import InputError, listed
from metabostat.core.paths import user_path
from metabostat.r.convert import Node, RObject, RValue, as_list, ask, to_arrays, to_python
from metabostat.r.session import is_running, script_path


def _invoke(
    function: str | RObject, file: Path | None, own: bool, args: Sequence, kwargs: Mapping[str, object]
) -> Node:
    arguments = as_list([*args, *kwargs.values()], [""] * len(args) + list(kwargs) if kwargs else None)
    return ask(
        "call", [function, file, own, arguments], f"in {function if isinstance(function, str) else 'a function'}"
    )


def call(function: str | RObject, /, *args: object, **kwargs: object) -> RValue:
    """Call an R function with Python values, and return its result as Python values.

    Args:
        function: A name such as "median" or "car::leveneTest", or a function that R returned. It is looked up,
            never evaluated as code.
        args: Studies, tables, arrays, dicts, lists, scalars or `RObject`s.
        kwargs: Named arguments. Write names with a dot as `**{"na.rm": True}`.

    Returns:
        A table, Series, array, dict or scalar where the R value has such a counterpart, and otherwise an `RObject`.

    Raises:
        RError: R raised an error, quit or crashed.
        RUnavailableError: R is missing or does not start.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.call("median", [1.0, 4.0, None], **{"na.rm": True})
        2.5
    """
    if not isinstance(function, str | RObject):
        raise InputError(f'Name the R function as text, such as "median"; got a {type(function).__name__}.')
    return to_python(_invoke(function, None, False, args, kwargs))


def call_script(script: str, function: str, /, *args: object) -> RValue:
    """Call a function of one of metabostat's own R scripts, and convert its result as `call` does."""
    return to_python(_invoke(function, script_path(script), True, args, {}))


def run_script(script: str, function: str, /, *args: object, **kwargs: object) -> RValue:
    """Call a function of one of metabostat's own R scripts, for numbers without labels.

    A named R list comes back as a dict, and every vector or matrix as a numpy array, even if it has one value.
    NaN goes to R as NA, and NA comes back as NaN. A fitted model in the list comes back as an `RObject`, which
    can be pickled and passed to later calls. The script finds its neighbours in `script_folder`.

    Returns:
        The function's value, as dicts and arrays.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> Z, y = np.array([[-1.0], [1.0]]), np.array([0.0, 1.0])
        >>> ms.r.run_script("penalized.R", "largest_penalty", Z, y)
        array([1.])
    """
    return to_arrays(_invoke(function, script_path(script), True, args, kwargs))


def workspace() -> RObject | None:
    """What the user has defined in R, as bytes that change with any of it. R is not started for this."""
    return run_script("dependencies.R", "dependencies") if is_running() else None


@dataclass(frozen=True)
class Function:
    """A function that an R file defines. It carries the file's code, for the workers of a cluster."""

    path: Path
    name: str
    source: str

    def __call__(self, /, *args: object, **kwargs: object) -> RValue:
        return to_python(_invoke(self.name, self.path, False, args, kwargs))

    def __repr__(self) -> str:
        return f"{self.name} of {self.path.name}"


@dataclass(frozen=True)
class Script:
    """What an R file defines: `script.name(...)` or `script["other.name"](...)` for a function, else its value.

    It can be sent to workers. An R that has not yet run the file runs it first.

    Examples:
        >>> from pathlib import Path
        >>> import metabostat as ms
        >>> _ = Path("mine.R").write_text("limit <- 0.2; double <- function(x) 2 * x")
        >>> ms.r.source("mine.R").limit
        0.2
    """

    _path: Path
    _names: tuple[str, ...]
    _source: str

    def __getitem__(self, name: str) -> RValue:
        if name not in self._names:
            raise InputError(f'"{self._path.name}" does not define "{name}". It defines {listed(self._names)}.')
        found = to_python(ask("get", [name, self._path], f"in {self._path.name}"))
        return Function(self._path, name, self._source) if found["is_function"] else found["value"]

    def __getattr__(self, name: str) -> RValue:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f'The R file does not define "{name}".')
        return self[name]

    def __dir__(self) -> list[str]:
        return list(self._names)

    def __repr__(self) -> str:
        return f"<R file {self._path.name}: {listed(self._names, 20)}>"


def _existing(path: str | os.PathLike) -> Path:
    file = user_path(path).resolve()
    if not file.is_file():
        raise InputError(f'There is no file "{path}". Check the path; the current folder is "{Path.cwd()}".')
    return file


def source(path: str | os.PathLike) -> Script:
    """Run an R file (UTF-8) and return what it defines. `call` also finds its functions until R restarts.

    Returns:
        A `Script`, with the file's functions and values as attributes.

    Examples:
        >>> from pathlib import Path
        >>> import metabostat as ms
        >>> _ = Path("mine.R").write_text("limit <- 0.2; double <- function(x) 2 * x")
        >>> ms.r.source("mine.R").double(4.0)
        8.0
    """
    file = _existing(path)
    return Script(file, tuple(to_arrays(ask("source", [file], f"in {file.name}"))), file.read_text("utf-8-sig"))


def write_rds(value: object, path: str | os.PathLike) -> None:
    """Save a Study, table, `RObject` or any other value that `call` accepts, for R's `readRDS`.

    Returns:
        Nothing. The file is created or replaced.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.write_rds(ms.datasets.simulate_study(n_features=20), "study.rds")
    """
    file = user_path(path)
    if not file.parent.is_dir():
        raise InputError(f'There is no folder "{file.parent}" to write "{file.name}" in. Create it first.')
    call("base::saveRDS", value, file)


def read_rds(path: str | os.PathLike) -> RValue:
    """Read a file written by R's `saveRDS`, converting it as `call` converts a result.

    Returns:
        The stored value. A Study that `write_rds` saved is a Study again.

    Examples:
        >>> import metabostat as ms
        >>> ms.r.write_rds(ms.datasets.simulate_study(n_features=20), "study.rds")
        >>> ms.r.read_rds("study.rds").intensity_scale
        'raw'
    """
    return call("base::readRDS", _existing(path))
