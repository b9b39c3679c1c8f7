"""Prices that buyers bid again and again, exactly, as campaigns with a fixed price do."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats, Ints

_SAMPLE = 200_000  # at most so many values are counted
# A fixed price recurs at least this many times, and in this share of the values.
_FEWEST_REPEATS = 8
_LEAST_SHARE = 0.002
# It also recurs this many times as often as the median of its neighbours: so many on each side, within this share.
_TIMES_NEIGHBOURS = 4
_NEIGHBOURS = 5
_NEAR = 0.15


def fixed_prices(values: Floats, most: int) -> tuple[Floats, float]:
    """Return the exact values that recur far more than their neighbours do, and the share of all that they hold.

    They are in rising order. If there are over ``most``, those that hold the most money are kept.
    """
    values = values[values > 0]
    prices, counts = np.unique(values[:: 1 + len(values) // _SAMPLE], return_counts=True)
    if not len(prices):
        return prices, 0.0

    common = np.flatnonzero(counts >= max(_FEWEST_REPEATS, _LEAST_SHARE * counts.sum()))
    if len(prices) > most:  # prices in whole cents recur too, but so do those beside them
        usual_counts = np.array([_usual_count_near(at, prices, counts) for at in common.tolist()])
        common = common[counts[common] > _TIMES_NEIGHBOURS * usual_counts]

    money = (counts * prices)[common]
    kept = np.sort(common[np.argsort(-money, kind="stable")[:most]])
    return prices[kept], float(counts[kept].sum() / counts.sum())


def _usual_count_near(at: int, prices: Floats, counts: Ints) -> float:
    """Return the median count of the prices around the one at this position."""
    around = slice(max(at - _NEIGHBOURS, 0), at + _NEIGHBOURS + 1)
    # A far neighbour is another fixed price, with only prices that nobody bids in between. So it counts as 0.
    is_near = np.abs(prices[around] / prices[at] - 1) < _NEAR
    return float(np.median(np.where(is_near, counts[around], 0)))
