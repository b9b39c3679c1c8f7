"""Keeping BLAS to one thread. The order of its sums depends on its threads, and a fit amplifies the difference."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded in order to be found
from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, for the length of a ``with`` block."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    """Search the process's libraries, which takes as long as a small fit."""
    return ThreadpoolController()
