"""What an auction's outcome is worth to the seller."""

from __future__ import annotations

from dataclasses import dataclass

from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Rows


@dataclass(frozen=True)
class Payoff:
    """The seller gets what the winners pay, and keeps what is not sold. ``unsold`` is that worth, for each auction."""

    unsold: Floats

    def of(self, revenue: Floats, sold: Floats | Mask) -> Floats:
        """Return each auction's payoff, given its revenue and the share of its offer that was sold."""
        return revenue + self.unsold * (1.0 - sold)

    def take(self, rows: Rows) -> Payoff:
        """Return the payoff in those auctions."""
        return Payoff(self.unsold[rows])
