"""Money. Every sum that a result states is a mean for an auction, times the traffic of so much time.

The means are those that the lift beside the sum is a ratio of. So the two rest on the same auctions, prices and
bidders, and cannot differ in sign.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Times
from floorwise.core.dates import DAY, DAYS_IN_A_MONTH
from floorwise.core.prices import as_money

_SHORTEST_SPAN = 0.9  # days. Traffic rises and falls through the day, so a few hours say little of a month


@dataclass(frozen=True)
class Traffic:
    """The weight of some auctions, the days that they span if that is known, and the unit of their prices."""

    weight: float
    days: float | None
    price_unit: str | None

    @classmethod
    def of(cls, weight: float, times: Times | None, price_unit: str | None) -> Traffic:
        """Describe auctions of which ``times`` include the first and the last."""
        if times is None:
            return cls(weight, None, price_unit)
        timestamps = times.view(np.int64)
        days = float(np.ptp(timestamps)) / DAY
        if not (timestamps % DAY).any():  # these are dates, and the last one stands for a whole day
            days += 1
        return cls(weight, days if days > _SHORTEST_SPAN else None, price_unit)

    def in_all(self, mean: float) -> float:
        """Return what a mean for an auction comes to over all of them."""
        return as_money(mean * self.weight, self.price_unit)

    def monthly(self, mean: float) -> float | None:
        """Return what it comes to in a month, or None if the span or the price unit is unknown."""
        if self.days is None or self.price_unit is None:
            return None
        return self.in_all(mean) / self.days * DAYS_IN_A_MONTH
