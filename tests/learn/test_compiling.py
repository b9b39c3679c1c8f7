import os
import subprocess
import sys

import numba
import numpy as np
import pytest

import floorwise as fw
from floorwise.core.allocation import empty, zeros
from floorwise.learn.forest import precompiling


@numba.njit
def allocated(rows, columns):
    return zeros((rows, columns), np.float32), empty((rows, 3), np.int16), zeros(np.uint32(rows), np.bool_)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (5, 7), (1000, 3), (0, 4)])
def test_arrays_made_in_a_kernel_are_like_numpys(rows, columns):
    expected = np.zeros((rows, columns), np.float32), np.empty((rows, 3), np.int16), np.zeros(rows, np.bool_)
    for _ in range(3):  # later rounds get memory that earlier ones have written to
        table, unset, mask = arrays = allocated(rows, columns)
        assert not table.any()
        assert not mask.any()
        for array, like in zip(arrays, expected, strict=True):
            assert (array.shape, array.dtype, array.flags.c_contiguous) == (like.shape, like.dtype, True)
            array[...] = 1
        del table, unset, mask, arrays, array


def test_an_array_too_large_for_memory_is_an_error():
    with pytest.raises(MemoryError):
        allocated(2**30, 2**30)


def test_the_signatures_compiled_ahead_are_those_that_a_fit_calls():
    x, bids = fw.datasets.make_absolute_sum(6000)
    fw.AutoReserve().fit(x, bids).predict(x)
    for kernel, signature in precompiling.SIGNATURES.items():
        assert signature in kernel.signatures


@pytest.mark.slow
def test_the_second_process_fills_the_cache_and_is_then_not_started_again(tmp_path):
    code = """
import subprocess
from floorwise.learn.forest.precompiling import precompiling
started = []
class Watched(subprocess.Popen):
    def __enter__(self):
        started.append(self)
        return self
subprocess.Popen = Watched
with precompiling():
    pass
assert started[0].returncode  # it was stopped, and waited for
with precompiling():
    assert started[1].wait() == 0
with precompiling():
    assert len(started) == 2
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "FLOORWISE_THREADS": "2", "FLOORWISE_NO_CACHE": ""}
    assert subprocess.run([sys.executable, "-c", code], env=env, check=False).returncode == 0
