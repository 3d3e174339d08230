"""A checksum of all that a computation depends on: its data, the user's code, the files it names and the software."""

import dis
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Iterator
from functools import _lru_cache_wrapper, cache, cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace

from numba.core.dispatcher import Dispatcher

from metabostat import r
from metabostat.core.paths import checksum
from metabostat.r.calls import workspace

_PACKAGE = Path(__file__).parents[1]
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w*\Z")
_CODE_FIELDS = ("co_code", "co_consts", "co_names", "co_varnames", "co_exceptiontable")
Code = FunctionType | ModuleType | type


class Fingerprint(pickle.Pickler):
    """The running SHA-256 of a pickle that is never read, and is the same in every Python session.

    A pickle holds only the names of functions and classes. That is enough for installed software, whose versions come
    first. The user's own are replaced by their code, and by the values that it reads.
    """

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self._seen: dict[Code | str, int] = {}
        self._objects: dict[int, tuple[int, object]] = {}
        super().__init__(SimpleNamespace(write=self._digest.update), protocol=5)
        self.fast = True  # no memo, by which equal objects and identical ones would give different pickles

    def add(self, value: object) -> str:
        """The checksum of this value and all earlier ones. It raises whatever pickling the value raises."""
        if not self._seen:
            self.dump((_software(), workspace()))
        self._objects.clear()
        self.dump(value)
        return self._digest.hexdigest()

    def persistent_id(self, value: object) -> object:
        """What is pickled in place of a value, or None for the value itself."""
        if isinstance(value, str):
            return self._once(value) if _FILE_SUFFIX.search(value) and os.path.isfile(value) else None
        if isinstance(value, Path):
            return self._once(str(value)) if value.is_file() else None
        if isinstance(value, Code):
            return self._once(value)
        if _is_ours(value):  # these may refer to each other, as a prepared study and its preparation do
            if id(value) in self._objects:
                return ["again", self._objects[id(value)][0]]
            self._objects[id(value)] = len(self._objects), value
        return _parts(value)

    def _once(self, value: Code | str) -> object:
        """Code or a file in full at first sight, and then by its number, since functions may call each other."""
        if value in self._seen:
            return self._seen[value]
        self._seen[value] = len(self._seen)
        if isinstance(value, str):
            return os.fsencode(value), checksum(Path(value))
        if isinstance(value, FunctionType):
            return _function(value)
        if isinstance(value, ModuleType):
            return value.__name__, None if _is_installed(value.__name__) else _definitions(value)
        own = None if _is_installed(value.__module__) else (value.__bases__, _definitions(value))
        return value.__module__, value.__qualname__, own


def _parts(value: object) -> object:
    """What matters of a value whose pickle would say too little, or would change between sessions."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, CodeType):
        return [getattr(value, name) for name in _CODE_FIELDS]
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, r.Classifier | r.Regressor):
        return type(value), value.get_params(), value.dependencies()
    if isinstance(value, staticmethod | classmethod | _lru_cache_wrapper):
        return type(value), value.__wrapped__
    if isinstance(value, Dispatcher):
        return value.py_func, value.targetoptions
    if _is_ours(value) and (cached := _cached_properties(type(value))):
        return type(value), {name: item for name, item in vars(value).items() if name not in cached}
    return None


def _is_ours(value: object) -> bool:
    return str(type(value).__module__).startswith("metabostat.")


def _cached_properties(kind: type) -> set[str]:
    """The attributes that an object gains by being used, and so lacks in a run that is read from a checkpoint."""
    return {name for base in kind.__mro__ for name, item in vars(base).items() if isinstance(item, cached_property)}


def _function(function: FunctionType) -> tuple[object, ...]:
    name = (function.__module__, function.__qualname__)
    is_installed = _is_installed(function.__globals__.get("__name__"))
    if is_installed and _is_installed(function.__module__) and "<" not in function.__qualname__:
        return name
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    read = [] if is_installed else list(_globals_read(function.__code__, function.__globals__))
    return name, function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), enclosed, read


def _globals_read(code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
            yield namespace[step.argval]
        elif step.opname == "IMPORT_NAME" and not _is_installed(step.argval):
            raise pickle.PicklingError(f'{code.co_name} imports "{step.argval}" only when it runs')
        elif isinstance(step.argval, CodeType):
            yield from _globals_read(step.argval, namespace)


def _definitions(holder: ModuleType | type) -> dict[str, object]:
    """What a module or a class defines, without Python's own bookkeeping."""
    return {
        name: value
        for name, value in vars(holder).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }


@cache
def _is_installed(module: str | None) -> bool:
    """Whether a module belongs to Python, to metabostat or to an installed library."""
    package = (module or "__main__").partition(".")[0]
    if package in ("metabostat", *sys.stdlib_module_names):
        return True
    spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
    if spec is None or package == "__main__":
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


@cache
def _software() -> bytes:
    """A checksum of Python's version, every installed library, and metabostat's own source."""
    libraries = sorted({each.read_text("RECORD") or each.version for each in metadata.distributions()})
    sources = sorted([*_PACKAGE.rglob("*.py"), *r.script_path().glob("*.R")])
    return hashlib.sha256(repr((sys.version, libraries, list(map(checksum, sources)))).encode()).digest()
