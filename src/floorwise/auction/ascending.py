"""One item, whose price rises until one bidder is left: an English auction, or one with proxy bids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import Increment
from floorwise.auction.mechanism import INFERENCE_BYTES, Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.auction.sanity_checks import check_rivals
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.volume import Scarce, Volume
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding

_CURVE_BYTES = 400  # for each bid, since a lot's expected curve has a knot for each draw of its top value


@dataclass(frozen=True)
class Ascending(Mechanism):
    """The reserve is the opening price. The winner's recorded bid is only a lower bound on its value.

    With an ``increment``, the price is that far above the runner-up's bid. Without one, it is the winner's last bid.
    """

    name: ClassVar[str] = "ascending"
    volume: ClassVar[Volume] = Scarce()
    price_columns: ClassVar[tuple[str, ...]] = (
        "hammer",
        "hammerprice",
        "price",
        "finalprice",
        "saleprice",
        "soldprice",
        "pricepaid",
        "paid",
    )
    sold_columns: ClassVar[tuple[str, ...]] = ("sold", "issold", "result")
    increment: Increment = 0.0

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self.gain_curves(bids).second))

    def gain_curves(self, bids: Bids) -> GainCurves:
        if self.increment:
            return SecondPrice(self.increment).gain_curves(bids)
        return GainCurves(bids.top, np.where(bids.second > 0, bids.top, 0.0))

    def fit_bytes(self, bids_each: float) -> int:
        return INFERENCE_BYTES + round(bids_each * _CURVE_BYTES)

    def prepared(self, auctions: Auctions) -> Auctions:
        """A results table has the hammer price as both top bids. At the opening price, there was no second.

        A lot that was let go under its reserve really had that price as its reserve.
        """
        bids = auctions.bids
        if bids.complete:
            return auctions
        kept = (bids.rank == 0) | (bids.amount > auctions.floors[bids.auction] * (1 + 1e-9))
        if bids.won is not None:
            kept &= bids.at_rank(0, bids.won)[bids.auction]
        bids = bids.where(kept)
        if auctions.floor is None:
            return replace(auctions, bids=bids)
        floor = np.where(bids.top > 0, np.minimum(bids.top, auctions.floor), auctions.floor)
        return replace(auctions, bids=bids, floor=floor, stated_floor=auctions.floor)

    def sanity_checks(self, auctions: Auctions) -> Iterator[Finding]:
        if auctions.bids.top.all():
            yield Finding(
                "no-unsold-lots",
                "Every lot in this log drew a bid, so the lots that did not sell seem to be missing. Without them, "
                "it cannot show what an opening price costs in lost sales. Export the unsold lots too.",
                allows="experiment",
            )
        yield from check_rivals(auctions.bids.distinct)

    def why_no_bound(self) -> str:
        return "ascending bids do not show the bidders' values"
