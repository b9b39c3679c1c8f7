"""Narrow down where the best reserve can lie, in two passes and without sorting.

Non-negative floats order like their bits, so the leading bits make buckets of equal relative width. Counts
and sums per bucket give the gain of a reserve exactly at each bucket's lower edge, and a bound on it inside.
Only buckets whose bound reaches the best edge can hold the answer.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.auction.pairs import checked_bids
from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.core.threads import chunks, in_threads

_CHUNK = 1 << 20
_BLOCK = 1024
_MOST_BUCKETS = 1 << 15
_SIGN_OFF = 0x7FFFFFFFFFFFFFFF  # so that -0.0 is bucketed as 0.0


class Window(NamedTuple):
    """The bids within a range of prices that ends before ``end``, and the sums of what lies below it."""

    tops: Floats
    top_weights: Floats | None
    seconds: Floats
    second_weights: Floats | None
    binding: float  # the weight of auctions whose second bid is below the range and whose top bid is not
    paid: float  # the sum of the second bids below the range
    second_sum: float  # the sum of all second bids
    end: float


def promising_window(top: Floats, second: Floats, weight: Floats | None, cap: float, chunk: int = _CHUNK) -> Window:
    """Return a range of prices that holds the best reserve of at most ``cap``. Checks the bids on the way."""
    shift, first, count = _layout(top)
    size = max(chunk, -(-len(top) // 4))  # at most four parts, since each has sums of its own

    def tally(part: slice) -> Floats:
        sums = np.zeros((count, 3))
        if not _tally(top[part], second[part], None if weight is None else weight[part], shift, first, sums):
            checked_bids(top, second)
        return sums

    sums = np.sum(in_threads(tally, chunks(len(top), size)), axis=0)
    edges = ((first + np.arange(count + 1)) << shift).view(np.float64)
    edges[0] = 0.0
    edges[-1] = np.inf
    tops_below, seconds_below, paid_below = (np.append(0.0, np.cumsum(sums[:, k])) for k in range(3))
    binding = seconds_below - tops_below

    # In [lo, hi), an auction whose top is at least lo gains at most hi - second, if its second is below hi.
    lo = edges[:-1]
    hi = np.minimum(edges[1:], cap)
    allowed = lo <= cap
    best_edge = np.max((lo * binding[:-1] - paid_below[:-1])[allowed])
    with np.errstate(invalid="ignore", over="ignore"):
        rounding = 1e-9 * hi * seconds_below[1:]
        bound = hi * binding[:-1] - paid_below[:-1] + (hi - lo) * sums[:, 1] + rounding
    # The answer is a top bid or the cap, so a bucket with neither is of no use.
    useful = allowed & ((sums[:, 0] > 0) | (cap < edges[1:]))
    kept = np.flatnonzero(useful & ~(bound < best_edge))
    start = kept[0]
    stop = kept[-1] + 1

    def within(values: Floats) -> tuple[Floats, Floats | None]:
        def pick(source: Floats) -> Floats:
            return _between(values, edges[start], edges[stop], source)

        return pick(values), None if weight is None else pick(weight)

    tops, seconds = in_threads(within, (top, second))
    return Window(*tops, *seconds, binding[start], paid_below[start], paid_below[-1], edges[stop])


def _layout(top: Floats) -> tuple[int, int, int]:
    """Return the bits to drop, the first bucket and the number of buckets, judged from a sample.

    The first and last bucket are open-ended, so a poor sample costs time and never the answer.
    """
    sample = top[:: max(1, len(top) // 4096)]
    sample = sample[(sample > 0) & (sample < 1e300)]
    lowest, highest = (np.quantile(sample, 0.01), sample.max()) if len(sample) else (1.0, 1.0)
    low, high = (int(bits) for bits in np.array([lowest, highest * 8]).view(np.int64))
    shift = 42  # 1,024 buckets an octave
    while (high >> shift) - (low >> shift) >= _MOST_BUCKETS:
        shift += 1
    return shift, low >> shift, (high >> shift) - (low >> shift) + 1


@kernel
def _tally(top: Floats, second: Floats, weight: Floats | None, shift: int, first: int, sums: Floats) -> bool:
    """Add up, per bucket, the weight of tops, the weight of seconds and their sum. False on a bad bid."""
    last = len(sums) - 1
    faults = 0
    a = np.empty(_BLOCK, np.uint32)
    b = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(top), _BLOCK):
        high = top[start : start + _BLOCK]
        low = second[start : start + _BLOCK]
        high_bits = high.view(np.int64)
        low_bits = low.view(np.int64)
        for i in range(len(high)):  # apart from the adding, so that it runs on vector instructions
            faults += not ((low[i] >= 0) & (low[i] <= high[i]) & (high[i] < np.inf))
            a[i] = min(max(((high_bits[i] & _SIGN_OFF) >> shift) - first, 0), last)
            b[i] = min(max(((low_bits[i] & _SIGN_OFF) >> shift) - first, 0), last)
        for i in range(len(high)):
            w = 1.0 if weight is None else weight[start + i]
            sums[a[i], 0] += w
            sums[b[i], 1] += w
            sums[b[i], 2] += w * low[i]
    return faults == 0


@kernel
def _between(values: Floats, low: float, high: float, source: Floats) -> Floats:
    """Return ``source`` where the values lie in [low, high), without a branch to mispredict."""
    picked = np.empty(1 << 16)
    filled = 0
    for start in range(0, len(values), 1 << 15):
        if len(picked) - filled <= 1 << 15:
            picked = np.concatenate((picked, np.empty(len(picked))))
        block = values[start : start + (1 << 15)]
        taken = source[start : start + (1 << 15)]
        for i in range(len(block)):
            picked[np.uint64(filled)] = taken[i]
            filled += (block[i] >= low) & (block[i] < high)
    return picked[:filled]
