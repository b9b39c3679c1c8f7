"""Allowing for days that a short log has not seen.

Prices move together from day to day, so a few days can all be dear or all be cheap. With too few days to measure how
the gain itself varies, we ask that it survive a shift of all prices, as large as the mean of so few days may be off.

The model is that each day adds an independent normal shock to the logs of all its bids. With s the standard deviation
of those shocks as estimated from the k days of the whole log, the shift in logs is ::

    min(1.8 * max(0.3, s),  t(0.99; k - 1) * s) / sqrt(d)

The first term supposes that shocks are large. The second lets a log whose days are clearly alike say otherwise, and
needs k > 1. With n_j scored auctions on day j, d = sum(n_j)^2 / sum(n_j^2) is Kish's effective number of scored days.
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
from floorwise.replay.intervals import MIN_DAYS, daily_moments, daily_spread

#: The sd, in logs, of the daily shocks that a log too short to rule them out is taken to have.
_ASSUMED_DAILY_SD = 0.3
#: The shift in standard errors of the days' mean. A normal mean lies further above in under 4% of logs.
_Z = 1.8
#: The level of the t quantile that takes its place where the log's own days give a smaller shift.
_CONFIDENCE = 0.99
#: A day counts as a degree of freedom only if it has this share of the busiest day's auctions.
_MIN_DAY_SHARE = 0.1
#: At most this many recurring prices are held still.
_MAX_FIXED_PRICES = 40


class Shock(NamedTuple):
    """A shift of prices, in logs. The ``fixed`` prices that campaigns bid day after day do not move."""

    size: float
    fixed: Floats

    def moved(self, bids: Bids, sign: int) -> Bids:
        """Return the bids shifted up (1) or down (-1)."""
        factor = np.where(np.isin(bids.amount, self.fixed), 1.0, math.exp(sign * self.size))
        return bids.with_amounts(bids.amount * factor)[0]


def unseen_shock(scored: Auctions, known: Auctions) -> Shock | None:
    """Return the shift to allow for on the ``scored`` auctions, judged from the ``known`` ones, which include them.

    Return None if there are no times, or enough days for the interval to measure how the gain varies.
    """
    if scored.day is None or known.day is None or not len(scored):
        return None
    _, scored_by_day = np.unique(scored.day, return_counts=True)
    if len(scored_by_day) >= MIN_DAYS:
        return None

    top = known.bids.top
    has_bid = top > 0
    _, day = np.unique(known.day[has_bid], return_inverse=True)
    counts, sums, squares = daily_moments(day, np.log(top[has_bid]))
    daily_sd = daily_spread(counts, sums, squares)
    full_days = np.count_nonzero(counts >= _MIN_DAY_SHARE * counts.max(initial=0))

    one_day_shift = _Z * max(_ASSUMED_DAILY_SD, daily_sd)
    if full_days > 1:
        t = float(stdtrit(full_days - 1, _CONFIDENCE))
        one_day_shift = min(one_day_shift, t * daily_sd)

    effective_days = scored_by_day.sum() ** 2 / (scored_by_day**2).sum()
    fixed, _ = fixed_prices(top, _MAX_FIXED_PRICES)
    return Shock(size=one_day_shift / math.sqrt(effective_days), fixed=fixed)
