"""Compiled loops over rows that are ordered by auction. Auction i has the rows ``order[starts[i]:starts[i + 1]]``."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats, Ints, Keys, Mask
from floorwise.core.compiled import kernel
from floorwise.core.ragged import owners, take_runs

_SHORT = 32  # up to this many bids, the simplest loops are the quickest


@kernel
def count_varying(values: np.ndarray, order: Ints, starts: Ints) -> int:
    """Return in how many auctions the values differ."""
    count = 0
    for run in range(len(starts) - 1):
        differs = False
        for at in range(starts[run] + 1, starts[run + 1]):
            differs |= values[order[at]] != values[order[starts[run]]]
        count += differs
    return count


def rank_bids(order: Ints, starts: Ints, bid: Floats, bidder: np.ndarray, ties: Keys) -> Mask:
    """Sort each auction's rows from the highest bid down, in place, and mark each bidder's best bid."""
    places, long_starts = take_runs(starts, np.diff(starts) > _SHORT)
    rows = order[places]
    order[places] = rows[np.lexsort((ties[rows], -bid[rows], owners(long_starts)))]
    best = np.zeros(len(order), np.bool_)
    last_run = np.full(bidder.max(initial=0) + 2, -1)
    _insert_and_mark(order, starts, bid[order], bidder[order], ties, last_run, best)
    return best


@kernel
def _insert_and_mark(
    order: Ints, starts: Ints, bids: Floats, bidders: np.ndarray, ties: Keys, last_run: Ints, best: Mask
) -> None:
    """``last_run`` keeps the last auction in which each bidder was seen."""
    for run in range(len(starts) - 1):
        start = starts[run]
        stop = starts[run + 1]
        for at in range(start + 1, stop):
            row = order[at]
            own = bids[at]
            name = bidders[at]
            to = at
            while to > start and (bids[to - 1] < own or (bids[to - 1] == own and ties[row] < ties[order[to - 1]])):
                order[to] = order[to - 1]
                bids[to] = bids[to - 1]
                bidders[to] = bidders[to - 1]
                to -= 1
            order[to] = row
            bids[to] = own
            bidders[to] = name
        for at in range(start, stop):
            if bids[at] > 0 and (bidders[at] < 0 or last_run[bidders[at]] != run):
                best[at] = True
                last_run[bidders[at]] = run
