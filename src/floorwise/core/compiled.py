"""How numba kernels are compiled."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

P = ParamSpec("P")
R = TypeVar("R")


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, for which a damaged or unwritable file only means compiling again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own method first imports all that it takes to compile. Compiled code needs only the runtime.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def is_empty(self) -> bool:
        """Return whether nothing readable is stored for the function as its source now stands."""
        try:
            return not self._cache_file._load_index()
        except Exception:
            return True

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first call, without the GIL, and cache on disk where there is a place to write.

    Plain loops compile in a fraction of a second. Assigning to a slice, sorting, or most NumPy functions add seconds to
    a user's first run, so those belong outside the kernel. ``core.allocation`` makes new arrays inside one.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if not os.environ.get("FLOORWISE_NO_CACHE"):
        with suppress(RuntimeError):  # numba raises it if no folder for the cache can be written
            compiled._cache = _ForgivingCache(function)
    return compiled


def awaits_caching(compiled: Any) -> bool:
    """Return whether a kernel has a cache on disk, with nothing in it yet."""
    cache = getattr(compiled, "_cache", None)
    return isinstance(cache, _ForgivingCache) and cache.is_empty()
