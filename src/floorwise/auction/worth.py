"""Sales that are worth more or less than their price, because of how their winners will react.

A bidder whose budget is spent adds little by paying more. One that keeps a target return pays for the value that it
wins. So each bid may carry two numbers: what a unit of its payment is worth to the seller, and what each unit won is
worth.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from floorwise.auction.bids import PAID_WORTH, WON_WORTH, Bids
from floorwise.auction.curves import GainCurves, KnottedCurves
from floorwise.core.arrays import Floats

if TYPE_CHECKING:
    from floorwise.auction.mechanism import Mechanism


def worths(bids: Bids) -> tuple[Floats, Floats]:
    """Return, for each bid, the worth of a unit that it pays and of a unit that it wins. By default, 1 and 0."""
    count = len(bids.amount)
    return bids.numbers.get(PAID_WORTH, np.ones(count)), bids.numbers.get(WON_WORTH, np.zeros(count))


def curves_of_worth(mechanism: Mechanism, bids: Bids) -> GainCurves:
    """Return what each auction's sales are worth at every reserve."""
    plain = mechanism.gain_curves(bids)
    if PAID_WORTH not in bids.numbers:
        return plain

    def outcome(reserves: Floats) -> tuple[Floats, Floats]:
        sales = mechanism.clear(bids, reserves)
        paid_worth, won_worth = worths(sales.bids)
        unit_worth = paid_worth[sales.winners] * sales.price + won_worth[sales.winners]
        return sales.by_auction(unit_worth * sales.units), plain.sold(reserves).astype(np.float64)

    return KnottedCurves.traced(plain.top, plain.second, plain.kinks(), outcome)
