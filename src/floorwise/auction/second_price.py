"""One item, for which the highest bidder pays the second bid or the reserve, whichever is more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.mechanism import Mechanism, Sales, top_bid_wins
from floorwise.core.arrays import Floats


@dataclass(frozen=True)
class SecondPrice(Mechanism):
    """The paper's auction. The winner pays ``increment`` above the second bid, but never more than its own bid."""

    name: ClassVar[str] = "second-price"

    increment: float = 0.0

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self._price_to_beat(bids)))

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, self._price_to_beat(bids))

    def _price_to_beat(self, bids: Bids) -> Floats:
        if not self.increment:
            return bids.second
        return np.where(bids.second > 0, np.minimum(bids.second + self.increment, bids.top), 0.0)
