"""Compiled loops that make auctions of rows. Auction i has the rows ``order[starts[i]:starts[i + 1]]``.

Their indices are unsigned, which spares numba a test for a negative one at every access.
"""

from __future__ import annotations

import numpy as np

from floorwise.core.allocation import empty, zeros
from floorwise.core.arrays import Codes, Floats, Ints, Keys, Mask, owners, take_runs
from floorwise.core.compiled import kernel

_SHORT = 32  # up to this many bids, the simplest loops are the quickest


def rows_by_id(ids: Keys, without: Ints | None = None) -> tuple[Ints, Ints]:
    """Return the rows in stable order of their ids' hashes, and where each run of one id starts and the last one ends.

    The rows ``without`` are left out.
    """
    is_used = np.ones(len(ids), np.bool_)
    if without is not None:
        is_used[without] = False
    lowest = int(ids.min(initial=2**64 - 1))
    shift = max((int(ids.max(initial=0)) - lowest).bit_length() - len(ids).bit_length(), 0)
    return _sorted_runs(ids, is_used, np.uint64(lowest), np.uint64(min(shift, 63)), 1 << len(ids).bit_length())


@kernel
def _sorted_runs(ids: Keys, is_used: Mask, lowest: np.uint64, shift: np.uint64, buckets: int) -> tuple[Ints, Ints]:
    """Hashes are spread evenly, so dealing them into as many buckets as there are rows leaves few out of order."""
    one = np.uint64(1)
    places = zeros(buckets + 2, np.uint32)
    for row in range(len(ids)):
        places[((ids[row] - lowest) >> shift) + one] += is_used[row]
    for bucket in range(1, len(places)):
        places[bucket] += places[bucket - 1]
    order = empty(places[-1], np.int64)
    keys = empty(places[-1], np.uint64)
    for row in range(len(ids)):
        if is_used[row]:
            own = (ids[row] - lowest) >> shift
            order[places[own]] = row
            keys[places[own]] = ids[row]
            places[own] += 1
    for at in range(1, len(keys)):
        key = keys[at]
        if key < keys[at - 1]:
            moved = order[at]
            to = np.uint64(at)
            while to > 0 and key < keys[to - one]:
                keys[to] = keys[to - one]
                order[to] = order[to - one]
                to -= one
            keys[to] = key
            order[to] = moved
    starts = zeros(len(keys) + 1, np.int64)
    runs = np.uint64(min(len(keys), 1))
    for at in range(1, len(keys)):
        starts[runs] = at
        runs += np.uint64(keys[at] != keys[at - 1])
    starts[runs] = len(keys)
    return order, starts[: runs + one]


def count_varying(values: np.ndarray, order: Ints, starts: Ints) -> int:
    """Return in how many auctions the values differ."""
    values = values.view()
    values.flags.writeable = False  # as Arrow's are, or numba would compile for both kinds
    changes = _changes_before(values, order)
    return int(np.count_nonzero(changes.take(starts[1:] - 1) != changes.take(starts[:-1]))) if len(order) else 0


@kernel
def _changes_before(values: np.ndarray, order: Ints) -> Codes:
    """Count, up to each place, the values that differ from the one before."""
    changes = zeros(len(order), np.int32)
    count = 0
    for at in range(1, len(order)):
        count += values[np.uint64(order[at])] != values[np.uint64(order[at - 1])]
        changes[at] = count
    return changes


def rank_bids(order: Ints, starts: Ints, bid: Floats, bidder: Codes, ties: Keys) -> tuple[Floats, Mask]:
    """Sort each auction's rows from the highest bid down, in place. Return those bids, and mark each bidder's best."""
    if (is_long := np.diff(starts) > _SHORT).any():
        places, long_starts = take_runs(starts, is_long)
        rows = order[places]
        order[places] = rows[np.lexsort((ties[rows], -bid[rows], owners(long_starts)))]
    bids = bid.take(order)
    auction = _insert(order, starts, bids, ties)
    bidders = int(bidder.max(initial=-1)) + 1
    return bids, _mark_best(auction, bids, bidder.take(order), bidders) if bidders else bids > 0


@kernel
def _insert(order: Ints, starts: Ints, bids: Floats, ties: Keys) -> Codes:
    """Sort by insertion, and return each row's auction. One loop over all rows suits the processor better than two."""
    one = np.uint64(1)
    auction = zeros(len(order) + 1, np.int32)
    for start in starts[1:]:
        auction[start] += 1
    for at in range(1, len(order)):
        run = auction[at] = auction[at] + auction[at - 1]
        own = bids[at]
        row = order[at]
        to = np.uint64(at)
        while to > 0 and (auction[to - one] == run) & (bids[to - one] <= own):
            if bids[to - one] == own and ties[row] >= ties[order[to - one]]:
                break
            order[to] = order[to - one]
            bids[to] = bids[to - one]
            to -= one
        order[to] = row
        bids[to] = own
    return auction


@kernel
def _mark_best(auction: Codes, bids: Floats, bidder: Codes, bidders: int) -> Mask:
    """Mark each bidder's first bid in each auction. A bid with no bidder, -1, is its own bidder's."""
    is_best = empty(len(bids), np.bool_)
    last_seen = zeros(bidders + 1, np.int32)  # auctions are counted from 1 here
    for at in range(len(bids)):
        slot = np.uint64(bidder[at] + 1)
        is_best[at] = (bids[at] > 0) & ((slot == 0) | (last_seen[slot] != auction[at] + 1))
        last_seen[slot] = auction[at] + 1
    return is_best


@kernel
def kept_rows(order: Ints, starts: Ints, is_kept: Mask) -> tuple[Ints, Ints]:
    """Return the order and the starts without the places that are not kept."""
    kept = empty(len(order) + 1, np.int64)
    before = empty(len(order) + 1, np.int64)
    count = np.uint64(0)
    for at in range(len(order)):
        before[at] = count
        kept[count] = order[at]
        count += np.uint64(is_kept[at])
    before[len(order)] = count
    new_starts = empty(len(starts), np.int64)
    for run in range(len(starts)):
        new_starts[run] = before[np.uint64(starts[run])]
    return kept[:count], new_starts
