"""How numba kernels are compiled."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

import numba
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, for which a damaged or unwritable file only means compiling again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first call, without the GIL, and cache on disk where there is a place to write.

    Plain loops compile in a fraction of a second. Assigning to a slice, sorting, or most NumPy functions add seconds to
    a user's first run, so those belong outside the kernel.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if not os.environ.get("FLOORWISE_NO_CACHE"):
        with suppress(RuntimeError):  # numba raises it if no folder for the cache can be written
            compiled._cache = _ForgivingCache(function)
    return compiled
