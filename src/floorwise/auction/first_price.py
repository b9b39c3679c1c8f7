"""One item, for which the highest bidder pays its own bid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.mechanism import Mechanism, Sales, top_bid_wins
from floorwise.auction.second_price import SecondPrice
from floorwise.core.arrays import Floats


@dataclass(frozen=True)
class FirstPrice(Mechanism):
    """With bids as they were, a reserve can only lose sales. It pays by making bidders shade less.

    With independent private values, a reserve earns what it would at second price on those values (Myerson, 1981).
    ``rivals`` is ``known`` if bidders see how many rivals they have.
    """

    name: ClassVar[str] = "first-price"

    rivals: str = "hidden"

    @property
    def depth(self) -> int:
        return 1

    @property
    def given_values(self) -> Mechanism:
        return SecondPrice()

    @property
    def rivals_known(self) -> bool:
        return self.rivals == "known"

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, bids.top)

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, bids.top)
