"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's decorator, for code that releases the GIL and is cached wherever there is a folder to write to."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # the install and the home folder are both read-only, as in many containers
            return njit(nogil=True, **options)(function)

    return decorate
