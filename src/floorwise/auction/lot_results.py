"""From what the log of an open auction records to the bids and reserves that a replay takes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.sides import SELLING, Side
from floorwise.core.arrays import Floats, Mask

#: Prices that differ by no more than this share are the same.
SAME_PRICE = 1e-9


def from_results(auctions: Auctions, side: Side) -> Auctions:
    """A results table has the price as both top bids. At the reserve, there was no second.

    A lot that was let go short of its reserve really had that price as its reserve.
    """
    bids = _without_rivals_at_the_reserve(auctions, side)
    if bids.won is not None:
        bids = bids.where(_has_won(auctions.bids)[bids.auction])
        bids = replace(bids, won=bids.rank == 0)
    if auctions.floor is None:
        return replace(auctions, bids=bids)
    is_let_go = (bids.top > 0) & (auctions.floor > 0) & (side.exponent * (bids.top - auctions.floor) < 0)
    return replace(
        auctions, bids=bids, floor=np.where(is_let_go, bids.top, auctions.floor), stated_floor=auctions.floor
    )


def _without_rivals_at_the_reserve(auctions: Auctions, side: Side) -> Bids:
    bids = auctions.bids
    reserves = auctions.floors[bids.auction]
    return bids.where(
        (bids.rank == 0) | (reserves == 0) | (side.exponent * (bids.amount - reserves) > SAME_PRICE * reserves)
    )


def _has_won(bids: Bids) -> Mask:
    return np.zeros(len(bids), np.bool_) if bids.won is None else np.bincount(bids.auction, bids.won, len(bids)) > 0


def under_secret_reserves(auctions: Auctions, secret: Floats) -> Auctions:
    """Make those the floors in force. A lot that failed keeps its bids, which show how far bidding got."""
    reserve = np.fmax(secret, auctions.floors)
    lots = replace(auctions, floor=reserve, stated_floor=reserve, least_floor=auctions.floors)
    bids = lots.bids if lots.bids.complete else _without_rivals_at_the_reserve(lots, SELLING)
    has_sold = _has_won(bids) if lots.sold is None else lots.sold == 1
    floor = np.where(has_sold & (bids.top > 0), np.minimum(bids.top, reserve), reserve)
    has_failed = bids.top < floor
    # A price or a mark of the leading bid in a lot that failed is no sale.
    bids = replace(bids, accepted=None, won=None if bids.won is None else bids.won & ~has_failed[bids.auction])
    paid = None if lots.paid is None else np.where(has_failed, 0.0, lots.paid)
    return replace(lots, bids=bids, floor=floor, paid=paid)


def with_buy_now(auctions: Auctions, buy_now: Floats) -> Auctions:
    """A lot that was bought outright earns that price under any lower reserve, as if a rival had bid it too."""
    bids = auctions.bids
    needs_rival = (bids.top >= buy_now * (1 - SAME_PRICE)) & (bids.second < bids.top)
    return replace(auctions, bids=bids.with_added(bids.top * needs_rival, 1)[0], buy_now=buy_now)
