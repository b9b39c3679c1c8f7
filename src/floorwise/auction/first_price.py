"""One item, for which the highest bidder pays its own bid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from floorwise.auction.bids import Bids
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.curves import GainCurves
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.core.arrays import Floats


@dataclass(frozen=True)
class FirstPrice(Mechanism):
    """With bids as they were, a reserve can only lose sales. It pays by making bidders shade less."""

    name: ClassVar[str] = "first-price"
    rivals: Annotated[
        Literal["hidden", "known"],
        Field(description="hidden (the default) or known: whether first-price bidders see how many rivals they have."),
    ] = "hidden"

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(rivals_affect_revenue=False, pays_own_bid=True)

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, bids.top)

    @property
    def depth(self) -> int:
        return 1

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, bids.top)
