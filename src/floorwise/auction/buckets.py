"""Narrow down where the best reserve can lie, in two passes and without sorting.

Non-negative floats order like their bits, so the leading bits make buckets of equal relative width. Counts
and sums per bucket give the gain of a reserve exactly at each bucket's lower edge, and a bound on it inside.
Only buckets whose bound reaches the best edge can hold the answer.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from floorwise.auction.pairs import checked_bids
from floorwise.core.allocation import empty
from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.core.threads import chunks, in_threads

_CHUNK = 1 << 20  # the fewest auctions that get a thread of their own
_MOST_PARTS = 4  # since each part has sums of its own
_BLOCK = 1024  # auctions whose buckets are worked out before any is added up
_PICK_BLOCK = 1 << 15  # values that are filtered between checks for room
_ROUNDING = 1e-9  # relative; a bound is raised by this much, so that rounding cannot rule out the answer

_MOST_BUCKETS = 1 << 15
_FINEST_SHIFT = 42  # dropping so many of a float's 52 bits of fraction leaves 1,024 buckets an octave
_LAYOUT_SAMPLE = 4096  # top bids from which the range of the buckets is judged
_LOW_QUANTILE = 0.01  # of that sample, where the buckets start
_HEADROOM = 8  # times the sample's highest bid, where they end
_HUGE = 1e300  # a bid from which that multiple could overflow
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
    edges, sums = _bucket_sums(top, second, weight, chunk)
    top_weight, second_weight, second_sum = sums.T

    # What lies below each edge. A reserve r at an edge gains r * binding - paid over no reserve.
    seconds_below = _sums_below(second_weight)
    binding = seconds_below - _sums_below(top_weight)
    paid = _sums_below(second_sum)

    low = edges[:-1]
    high = np.minimum(edges[1:], cap)
    is_allowed = low <= cap
    best_at_an_edge = np.max((low * binding[:-1] - paid[:-1])[is_allowed])

    # In [low, high), an auction whose top is at least low gains at most high - second, if its second is below high.
    with np.errstate(invalid="ignore", over="ignore"):  # the last bucket has no end, and its bound may be NaN
        rounding = _ROUNDING * high * seconds_below[1:]
        bound = high * binding[:-1] - paid[:-1] + (high - low) * second_weight + rounding

    # The answer is a top bid or the cap, so a bucket with neither is of no use.
    has_candidate = is_allowed & ((top_weight > 0) | (cap < edges[1:]))
    kept = np.flatnonzero(has_candidate & ~(bound < best_at_an_edge))
    start = kept[0]
    stop = kept[-1] + 1

    def within(bids: Floats) -> tuple[Floats, Floats | None]:
        """Return the bids in the kept range, and their weights."""
        picked = _between(bids, edges[start], edges[stop], bids)
        if weight is None:
            return picked, None
        return picked, _between(bids, edges[start], edges[stop], weight)

    (tops, top_weights), (seconds, second_weights) = in_threads(within, (top, second))
    return Window(
        tops=tops,
        top_weights=top_weights,
        seconds=seconds,
        second_weights=second_weights,
        binding=binding[start],
        paid=paid[start],
        second_sum=paid[-1],
        end=edges[stop],
    )


def _bucket_sums(top: Floats, second: Floats, weight: Floats | None, chunk: int) -> tuple[Floats, Floats]:
    """Return the buckets' edges, from 0 to infinity, and the three sums of ``_tally`` for each bucket."""
    shift, first, count = _layout(top)

    def tally(part: slice) -> Floats:
        sums = np.zeros((count, 3))
        part_weight = None if weight is None else weight[part]
        are_valid = _tally(top[part], second[part], part_weight, shift, first, sums)
        if not are_valid:
            checked_bids(top, second)  # which raises, and names the first bad bid
        return sums

    part_size = max(chunk, math.ceil(len(top) / _MOST_PARTS))
    sums = np.sum(in_threads(tally, chunks(len(top), part_size)), axis=0)

    edges = ((first + np.arange(count + 1)) << shift).view(np.float64)
    edges[0] = 0.0
    edges[-1] = np.inf
    return edges, sums


def _sums_below(by_bucket: Floats) -> Floats:
    """Return, for each edge, the sum over the buckets below it."""
    return np.append(0.0, np.cumsum(by_bucket))


def _layout(top: Floats) -> tuple[int, int, int]:
    """Return the bits to drop, the first bucket and the number of buckets, judged from a sample.

    The first and last bucket are open-ended, so a poor sample costs time and never the answer.
    """
    sample = top[:: max(1, len(top) // _LAYOUT_SAMPLE)]
    sample = sample[(sample > 0) & (sample < _HUGE)]
    if not len(sample):
        sample = np.ones(1)
    ends = np.array([np.quantile(sample, _LOW_QUANTILE), sample.max() * _HEADROOM])
    low, high = ends.view(np.int64).tolist()

    shift = _FINEST_SHIFT
    while (high >> shift) - (low >> shift) >= _MOST_BUCKETS:
        shift += 1
    return shift, low >> shift, (high >> shift) - (low >> shift) + 1


@kernel
def _tally(top: Floats, second: Floats, weight: Floats | None, shift: int, first: int, sums: Floats) -> bool:
    """Add up, per bucket, the weight of tops, the weight of seconds and their sum. False on a bad bid."""
    last = len(sums) - 1
    faults = 0
    top_bucket = empty(_BLOCK, np.uint32)
    second_bucket = empty(_BLOCK, np.uint32)
    for start in range(0, len(top), _BLOCK):
        high = top[start : start + _BLOCK]
        low = second[start : start + _BLOCK]
        high_bits = high.view(np.int64)
        low_bits = low.view(np.int64)
        for i in range(len(high)):  # apart from the adding, so that it runs on vector instructions
            faults += not ((low[i] >= 0) & (low[i] <= high[i]) & (high[i] < np.inf))
            top_bucket[i] = min(max(((high_bits[i] & _SIGN_OFF) >> shift) - first, 0), last)
            second_bucket[i] = min(max(((low_bits[i] & _SIGN_OFF) >> shift) - first, 0), last)
        for i in range(len(high)):
            w = 1.0 if weight is None else weight[start + i]
            sums[top_bucket[i], 0] += w
            sums[second_bucket[i], 1] += w
            sums[second_bucket[i], 2] += w * low[i]
    return faults == 0


@kernel
def _between(values: Floats, low: float, high: float, source: Floats) -> Floats:
    """Return ``source`` where the values lie in [low, high), without a branch to mispredict."""
    picked = empty(2 * _PICK_BLOCK, np.float64)
    filled = 0
    for start in range(0, len(values), _PICK_BLOCK):
        if len(picked) - filled <= _PICK_BLOCK:
            picked = np.concatenate((picked, empty(len(picked), np.float64)))
        block = values[start : start + _PICK_BLOCK]
        taken = source[start : start + _PICK_BLOCK]
        for i in range(len(block)):
            # Every value is written, and the next one overwrites it unless it is in range.
            picked[np.uint64(filled)] = taken[i]
            filled += (block[i] >= low) & (block[i] < high)
    return picked[:filled]
