"""Compiled loops over rows that are ordered by auction. Auction i has the rows ``order[starts[i]:starts[i + 1]]``."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats, Ints, Keys, Mask
from floorwise.core.compiled import kernel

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


@kernel
def rank_bids(order: Ints, starts: Ints, bid: Floats, bidder: np.ndarray, ties: Keys) -> Mask:
    """Sort each auction's rows from the highest bid down, in place, and mark each bidder's best bid."""
    best = np.zeros(len(order), np.bool_)
    last_run = np.full(bidder.max() + 2 if len(bidder) else 0, -1)  # the last auction in which each bidder was seen
    bids, bidders = bid[order], bidder[order]  # in one go, the cache misses overlap
    for run in range(len(starts) - 1):
        start, stop = starts[run], starts[run + 1]
        if stop - start > _SHORT:
            _sort_long(order[start:stop], bids[start:stop], bidders[start:stop], bid, bidder, ties)
        for at in range(start + 1, stop):
            row, own, name, to = order[at], bids[at], bidders[at], at
            while to > start and (bids[to - 1] < own or (bids[to - 1] == own and ties[row] < ties[order[to - 1]])):
                order[to], bids[to], bidders[to] = order[to - 1], bids[to - 1], bidders[to - 1]
                to -= 1
            order[to], bids[to], bidders[to] = row, own, name
        for at in range(start, stop):
            if bids[at] > 0 and (bidders[at] < 0 or last_run[bidders[at]] != run):
                best[at], last_run[bidders[at]] = True, run

    return best


@kernel
def _sort_long(rows: Ints, bids: Floats, bidders: np.ndarray, bid: Floats, bidder: np.ndarray, ties: Keys) -> None:
    tied = rows[np.argsort(ties[rows], kind="mergesort")]
    ranks = np.argsort(-bid[tied], kind="mergesort")
    for at in range(len(rows)):
        row = tied[ranks[at]]
        rows[at], bids[at], bidders[at] = row, bid[row], bidder[row]
