"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

SIMD = {"reassoc", "contract", "nsz", "arcp"}
"""numba's fast-math flags that let sums vectorise while NaN and infinity keep their meaning."""


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's decorator, for code that releases the GIL and is cached wherever there is a folder to write to."""

    options = {"nogil": True, "no_cfunc_wrapper": True} | options

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # the install and the home folder are both read-only, as in many containers
            return njit(**options)(function)

    return decorate


def inner(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """For code that allocates nothing and that only compiled code may call. It needs no wrapper to be compiled."""
    options |= {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(**options)


without_allocation = compiled(fastmath=SIMD, error_model="numpy", _nrt=False)
"""For vectorised loops over arrays that the caller gives. Without reference counts they compile much faster."""
