"""One item, for which the highest bidder pays the second bid or the reserve, whichever is more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BUYER_RULES, BuyerRule
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import Increment, increments
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.core.arrays import Floats


@dataclass(frozen=True)
class SecondPrice(Mechanism):
    """The paper's auction. The winner pays ``increment`` above the second bid, but never more than its own bid."""

    name: ClassVar[str] = "second-price"
    increment: Increment = 0.0
    per_buyer: Annotated[
        Literal["lazy", "eager"] | None, Field(description="lazy or eager: learn a reserve for each bidder.")
    ] = None

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(pseudo_dimension=1)

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self._price_to_beat(bids)))

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        if self.per_buyer == "lazy":  # the top bidder is chosen first, so only its own reserve counts
            return self.clear(bids.distinct, bids.at_rank(0, reserves))
        return super().clear_by_bid(bids, reserves)

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, self._price_to_beat(bids))

    @property
    def buyer_rule(self) -> BuyerRule | None:
        return BUYER_RULES[self.per_buyer] if self.per_buyer else None

    def _price_to_beat(self, bids: Bids) -> Floats:
        """Return what each winner pays with no reserve, which is 0 if it has no rival."""
        if not self.increment:
            return bids.second
        raised = np.minimum(bids.second + increments(self.increment, bids.second), bids.top)
        return np.where(bids.second > 0, raised, 0.0)
