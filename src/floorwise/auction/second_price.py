"""One item, for which the highest bidder pays the second bid or the reserve, whichever is more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import increments
from floorwise.auction.mechanism import Mechanism, Sales, top_bid_wins
from floorwise.core.arrays import Floats


@dataclass(frozen=True)
class SecondPrice(Mechanism):
    """The paper's auction. The winner pays ``increment`` above the second bid, but never more than its own bid.

    ``per_buyer`` says how reserves that differ by bidder apply (Paes Leme, Pál and Vassilvitskii, 2016). With
    ``eager``, bids under their own reserve leave first. With ``lazy``, only the top bidder's reserve counts.
    """

    name: ClassVar[str] = "second-price"

    increment: float | str = 0.0
    per_buyer: str | None = None

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self._price_to_beat(bids)))

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        if self.per_buyer == "lazy":
            return self.clear(bids.distinct, bids.at_rank(0, reserves))
        return super().clear_by_bid(bids, reserves)

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, self._price_to_beat(bids))

    def _price_to_beat(self, bids: Bids) -> Floats:
        if not self.increment:
            return bids.second
        return np.where(
            bids.second > 0, np.minimum(bids.second + increments(self.increment, bids.second), bids.top), 0.0
        )
