"""One item, for which the highest bidder pays the second bid or the reserve, whichever is more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BUYER_RULES, BuyerRule
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import Increment, increments
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.core.arrays import Floats
from floorwise.core.errors import Notice


@dataclass(frozen=True)
class SecondPrice(Mechanism):
    """The paper's auction. The winner pays ``increment`` above the second bid, but never more than its own bid."""

    name: ClassVar[str] = "second-price"
    pseudo_dimension: ClassVar[int] = 1
    increment: Increment = 0.0
    per_buyer: Annotated[
        Literal["lazy", "eager"] | None, Field(description="lazy or eager: learn a reserve for each bidder.")
    ] = None

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self._price_to_beat(bids)))

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        if self.per_buyer == "lazy":
            return self.clear(bids.distinct, bids.at_rank(0, reserves))
        return super().clear_by_bid(bids, reserves)

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, self._price_to_beat(bids))

    @property
    def buyer_rule(self) -> BuyerRule | None:
        return BUYER_RULES[self.per_buyer] if self.per_buyer else None

    def for_prices_alone(self) -> Mechanism | None:
        from floorwise.auction.ascending import PricesAlone  # which needs this module

        return None if self.buyer_rule else PricesAlone(self.increment)

    def export_notices(self) -> list[Notice]:
        if self.per_buyer != "lazy":
            return []
        message = (
            "These floors were fitted for the lazy rule, in which only the top bidder's floor counts. If your "
            "auction rejects every bid under its own floor, as Prebid does, fit with --per-buyer eager."
        )
        return [Notice("lazy-floors", message)]

    def _price_to_beat(self, bids: Bids) -> Floats:
        if not self.increment:
            return bids.second
        raised = np.minimum(bids.second + increments(self.increment, bids.second), bids.top)
        return np.where(bids.second > 0, raised, 0.0)
