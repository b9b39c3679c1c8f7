"""One item, whose price rises until one bidder is left: an English auction, or one with proxy bids."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.mechanism import Mechanism, Sales, top_bid_wins
from floorwise.auction.second_price import SecondPrice
from floorwise.core.arrays import Floats


@dataclass(frozen=True)
class Ascending(Mechanism):
    """The reserve is the opening price. The winner's recorded bid is only a lower bound on its value.

    With an ``increment``, the price is that far above the runner-up's bid. Without one, it is the winner's last bid.
    """

    name: ClassVar[str] = "ascending"
    hides_top_bid: ClassVar[bool] = True
    increment: float | str = 0.0

    @property
    def given_values(self) -> Mechanism:
        return SecondPrice()

    @property
    def curve_bytes(self) -> int:
        return 400

    def prepared(self, auctions: Auctions) -> Auctions:
        """A results table has the hammer price as both top bids. At the opening price, there was no second."""
        bids = auctions.bids
        if bids.complete:
            return auctions
        kept = (bids.rank == 0) | (bids.amount > auctions.floors[bids.auction] * (1 + 1e-9))
        return replace(
            auctions, bids=bids.where(kept if bids.won is None else kept & bids.at_rank(0, bids.won)[bids.auction])
        )

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self.gain_curves(bids).second))

    def gain_curves(self, bids: Bids) -> GainCurves:
        if self.increment:
            return SecondPrice(self.increment).gain_curves(bids)
        return GainCurves(bids.top, np.where(bids.second > 0, bids.top, 0.0))
