"""How many cores to use."""

from __future__ import annotations

import os


def thread_count() -> int:
    """Return ``FLOORWISE_THREADS``, else ``OMP_NUM_THREADS``, else the cores that this process may use."""
    for name in ("FLOORWISE_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "")
        if value.isdecimal() and int(value) > 0:
            return int(value)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
