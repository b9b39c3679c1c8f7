"""How numba kernels are compiled and spread over cores."""

from __future__ import annotations

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

import numba
from numba.core.caching import FunctionCache

from floorwise.core.threads import thread_count

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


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
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if not os.environ.get("FLOORWISE_NO_CACHE"):
        with suppress(RuntimeError):
            compiled._cache = _ForgivingCache(function)
    return compiled


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over ``items`` on all cores, in order. The items must not depend on the number of cores."""
    work = list(items)
    workers = min(thread_count(), len(work))
    if workers <= 1:
        return [function(item) for item in work]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, work))
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(function: Callable[[T], R], items: Iterable[T], most: int) -> Iterator[R]:
    """Yield results in order, with work going on for only the next ``most`` items, so that few are in memory."""
    workers = min(thread_count(), most)
    waiting = deque[Future[R]]()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def chunks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
