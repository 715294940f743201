"""Numba compilation."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `njit(**options)`, with a disk cache if Numba finds a writable directory for one."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # "cannot cache function: no locator available"
            return njit(**options)(function)

    return decorate
