"""Allowing for days that a short log has not seen.

Prices move together from day to day, so a few days can all be dear or all be cheap. With too few days to measure how
the gain itself varies, we ask that it survive a shift of all prices, as large as the mean of so few days may be off.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.core.arrays import Floats
from floorwise.replay.intervals import MIN_DAYS, daily_spread

#: The sd, in logs, of the daily shocks that a log too short to rule them out is taken to have.
_FEARED = 0.3
_ERRORS = 1.8  # sds of the mean of the days; a normal mean lies further above in under 4% of logs


class Shock(NamedTuple):
    """A shift of prices, in logs. The ``fixed`` prices that campaigns bid day after day do not move."""

    size: float
    fixed: Floats

    def moved(self, bids: Bids, sign: int) -> Bids:
        """Return the bids shifted up (1) or down (-1)."""
        factor = np.where(np.isin(bids.amount, self.fixed), 1.0, math.exp(sign * self.size))
        return bids.with_amounts(bids.amount * factor)[0]


def unseen_shock(scored: Auctions, known: Auctions) -> Shock | None:
    """Return the shift to allow for on the ``scored`` auctions, judged from the days of a log that includes them."""
    if scored.day is None or known.day is None or not len(scored):
        return None
    counts = np.unique(scored.day, return_counts=True)[1]
    if len(counts) >= MIN_DAYS:
        return None
    top = known.bids.top
    day = np.unique(known.day[top > 0], return_inverse=True)[1]
    logs = np.log(top[top > 0])
    sizes, sums, squares = (np.bincount(day, logs**power).astype(np.float64) for power in range(3))
    spread = daily_spread(sizes, sums, squares)
    days = np.count_nonzero(sizes >= 0.1 * sizes.max(initial=0))
    size = _ERRORS * max(_FEARED, spread)
    if days > 1:
        size = min(size, float(stdtrit(days - 1, 0.99)) * spread)
    return Shock(size / math.sqrt(counts.sum() ** 2 / (counts**2).sum()), fixed_prices(top, 40)[0])
