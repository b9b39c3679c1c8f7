"""Compiling the forest's kernels in a second process, while a first fit is still reading its log.

numba compiles one function at a time in a process, so a thread would gain nothing. The second process only fills the
cache on disk, where the fit looks before it compiles a kernel. If that process is late or fails, the fit compiles
for itself.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from numba import float32, float64, int32, int64, uint8

from floorwise.core.compiled import awaits_caching
from floorwise.core.threads import thread_count
from floorwise.learn.forest import grid, trees
from floorwise.policy.forest import kernels

_FLOATS, _CODES, _INTS = float64[::1], int32[::1], int64[::1]
_FLOAT_TABLE, _SINGLE_TABLE = float64[:, ::1], float32[:, ::1]
_CODE_TABLE, _BYTE_TABLE = int32[:, ::1], uint8[:, ::1]

#: The kernels that are slowest to compile, with the types that a fit calls them with. Those that it needs last come
#: first, so that the two processes work towards each other.
SIGNATURES: dict[Any, tuple[Any, ...]] = {
    kernels.best_prices: (_SINGLE_TABLE, _FLOAT_TABLE, _CODES, _FLOATS, _FLOATS, float64, float64),
    trees._step_down: (_CODE_TABLE, _FLOAT_TABLE, float64, _FLOAT_TABLE),
    grid._subtract_by_group: (_CODES, float32[::1], _SINGLE_TABLE, _FLOAT_TABLE),
    trees._grow: (_BYTE_TABLE, _SINGLE_TABLE, _CODES, int64, _CODE_TABLE, _CODE_TABLE, _CODES),
    kernels.demand_curves: (_FLOAT_TABLE, _INTS, _FLOATS, _FLOATS, float64, _FLOAT_TABLE, _CODES, _FLOATS),
    kernels.leaf_sums: (_CODE_TABLE, _SINGLE_TABLE),
    kernels.leaves_of: (_BYTE_TABLE, _CODES, _CODE_TABLE, _BYTE_TABLE),
    kernels.to_bins: (_SINGLE_TABLE, _SINGLE_TABLE, _BYTE_TABLE, int64),
}


@contextmanager
def precompiling() -> Iterator[None]:
    """Keep the second process going for as long as the block runs, if it has a core to use and work to do."""
    with ExitStack() as cleanup:
        if thread_count() > 1 and any(map(awaits_caching, SIGNATURES)):
            command = [sys.executable, "-P", "-m", __name__]  # -P keeps the working folder's files from being imported
            silent = subprocess.DEVNULL
            with suppress(OSError):
                process = cleanup.enter_context(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))
                cleanup.callback(process.kill)  # numba writes each file of its cache atomically
        yield


if __name__ == "__main__":
    for kernel, signature in SIGNATURES.items():
        kernel.compile(signature)
