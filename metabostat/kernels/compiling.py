"""How kernels are compiled, and when their compiled code is used again."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_SOURCES = sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))).digest()
SIMD = {"reassoc", "contract", "nsz", "arcp"}
"""numba's fast-math flags that let sums vectorise while NaN and infinity keep their meaning."""


class _KernelCache(FunctionCache):
    """numba's cache, which an edit to any kernel outdates.

    Compiled code holds its callees and constants, yet numba compares only the file of the function itself.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = self._cache_file._source_stamp, _SOURCES


def compiled(**options: Any) -> Callable[[Callable[..., object]], Any]:
    """numba's decorator, for code that releases the GIL and is cached wherever there is a folder to write to."""

    options |= {"nogil": True, "no_cfunc_wrapper": True}

    def decorate(function: Callable[..., object]) -> Any:
        kernel: Any = njit(**options)(function)
        with suppress(RuntimeError):  # the install and the home folder are both read-only, as in many containers
            kernel._cache = _KernelCache(function)
        return kernel

    return decorate


def inner(**options: Any) -> Callable[[Callable[..., object]], Any]:
    """For code that allocates nothing and that only compiled code may call. It needs no wrapper to be compiled."""
    options |= {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(**options)


without_allocation = compiled(fastmath=SIMD, error_model="numpy", _nrt=False)
"""For vectorised loops over arrays that the caller gives. Without reference counts they compile much faster."""
