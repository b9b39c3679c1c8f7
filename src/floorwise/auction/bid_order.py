"""Sorting each auction's bids. It stands apart from ``bids.py`` so that loading a model imports no numba."""

from __future__ import annotations

import numpy as np

from floorwise.core.allocation import empty
from floorwise.core.arrays import Floats, Ints
from floorwise.core.compiled import kernel


@kernel
def falling_order(amount: Floats, starts: Ints) -> Ints:
    """Return the positions of each auction's bids from the highest down, by insertion sort. Ties keep their order."""
    order = empty(len(amount), np.int64)
    for auction in range(len(starts) - 1):
        for bid in range(starts[auction], starts[auction + 1]):
            at = bid
            while at > starts[auction] and amount[order[at - 1]] < amount[bid]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = bid
    return order
