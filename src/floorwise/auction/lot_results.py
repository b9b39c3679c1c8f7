"""From what the log of an open auction records to the bids and reserves that a replay takes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.sides import SELLING, Side
from floorwise.core.arrays import Floats

#: Prices that differ by no more than this share are the same.
SAME_PRICE = 1e-9


def from_results(auctions: Auctions, side: Side) -> Auctions:
    """Return the lots of a table of results, which was read with each price as both top bids.

    A lot that went at its reserve had no second bid. One that was let go short of its reserve really had that price as
    its reserve.
    """
    bids = _without_rivals_at_the_reserve(auctions, side)
    if bids.won is not None:
        has_sold = auctions.bids.marked_winners > 0
        bids = bids.where(has_sold[bids.auction])
        bids = replace(bids, won=bids.rank == 0)
    if auctions.floor is None:
        return replace(auctions, bids=bids)

    misses_reserve = side.exponent * (bids.top - auctions.floor) < 0
    is_let_go = (bids.top > 0) & (auctions.floor > 0) & misses_reserve
    floor = np.where(is_let_go, bids.top, auctions.floor)
    return replace(auctions, bids=bids, floor=floor, stated_floor=auctions.floor)


def _without_rivals_at_the_reserve(auctions: Auctions, side: Side) -> Bids:
    """Return each top bid, and those of the others that are strictly better than the reserve."""
    bids = auctions.bids
    reserves = auctions.floors[bids.auction]
    beats_reserve = side.exponent * (bids.amount - reserves) > SAME_PRICE * reserves
    return bids.where((bids.rank == 0) | (reserves == 0) | beats_reserve)


def under_secret_reserves(auctions: Auctions, secret: Floats) -> Auctions:
    """Make the secret reserves the floors in force. A lot that failed keeps its bids, to show how far it got."""
    reserve = np.fmax(secret, auctions.floors)
    lots = replace(auctions, floor=reserve, stated_floor=reserve, least_floor=auctions.floors)
    bids = lots.bids if lots.bids.complete else _without_rivals_at_the_reserve(lots, SELLING)

    # A lot that was let go under its reserve had its price as its reserve.
    has_sold = bids.marked_winners > 0 if lots.sold is None else lots.sold == 1
    floor = np.where(has_sold & (bids.top > 0), np.minimum(bids.top, reserve), reserve)

    # A price or a mark of the leading bid in a lot that failed is no sale.
    has_failed = bids.top < floor
    won = None if bids.won is None else bids.won & ~has_failed[bids.auction]
    bids = replace(bids, accepted=None, won=won)
    paid = None if lots.paid is None else np.where(has_failed, 0.0, lots.paid)
    return replace(lots, bids=bids, floor=floor, paid=paid)


def with_buy_now(auctions: Auctions, buy_now: Floats) -> Auctions:
    """Give a tying rival to each lot that was bought outright, since it earns that price under any lower reserve."""
    bids = auctions.bids
    needs_rival = (bids.top >= buy_now * (1 - SAME_PRICE)) & (bids.second < bids.top)
    bids, _ = bids.with_added(np.where(needs_rival, bids.top, 0.0), 1)
    return replace(auctions, bids=bids, buy_now=buy_now)
