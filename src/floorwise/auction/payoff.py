"""What an auction's outcome is worth to the seller."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.core.arrays import Floats, Mask, Rows


@dataclass(frozen=True)
class Payoff:
    """The seller gets a ``share`` of what the winners pay, keeps what is not sold, and pays a ``fee`` either way.

    ``unsold`` is the worth of what is kept, for each auction.
    """

    unsold: Floats
    share: Floats | float = 1.0
    fee: float = 0.0

    def of(self, revenue: Floats, sold: Floats | Mask) -> Floats:
        """Return each auction's payoff, given its revenue and the share of its offer that was sold."""
        return self.share * revenue + self.unsold * (1.0 - sold) - self.fee

    def take(self, rows: Rows) -> Payoff:
        """Return the payoff in those auctions."""
        return replace(self, unsold=self.unsold[rows], share=np.broadcast_to(self.share, len(self.unsold))[rows])
