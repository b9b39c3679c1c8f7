"""Spreading work over cores."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

R = TypeVar("R")
T = TypeVar("T")


def thread_count() -> int:
    """Return ``FLOORWISE_THREADS``, else ``OMP_NUM_THREADS``, else the cores that this process may use."""
    for name in ("FLOORWISE_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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


@contextmanager
def alongside(work: Callable[[], R]) -> Iterator[Callable[[], R]]:
    """Do ``work`` on another core while the block runs, and yield what waits for its result. One core does it first."""
    if thread_count() == 1:
        result = work()
        yield lambda: result
    else:
        with ThreadPoolExecutor(1) as pool:
            yield pool.submit(copy_context().run, work).result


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
