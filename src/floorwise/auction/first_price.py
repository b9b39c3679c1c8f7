"""One item, for which the highest bidder pays its own bid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.mechanism import INFERENCE_BYTES, Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.checks.bids import check_shading
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding


@dataclass(frozen=True)
class FirstPrice(Mechanism):
    """With bids as they were, a reserve can only lose sales. It pays by making bidders shade less."""

    name: ClassVar[str] = "first-price"
    rivals: Annotated[
        Literal["hidden", "known"],
        Field(description="hidden (the default) or known: whether first-price bidders see how many rivals they have."),
    ] = "hidden"

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, bids.top)

    @property
    def depth(self) -> int:
        return 1

    def gain_curves(self, bids: Bids) -> GainCurves:
        return GainCurves(bids.top, bids.top)

    def fit_bytes(self, bids_each: float) -> int:
        return INFERENCE_BYTES

    def sanity_checks(self, auctions: Auctions) -> Iterator[Finding]:
        yield from super().sanity_checks(auctions)
        yield from check_shading(auctions.bids.distinct, auctions.floors)

    def why_no_bound(self) -> str:
        return "first-price bids do not show the bidders' values"
