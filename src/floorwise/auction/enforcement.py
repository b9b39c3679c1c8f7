"""Floors as a stack enforces them, which is not always as they are written.

A stack's *slack* is how far under the floor a bid is still accepted. It is infinite if floors are only signalled.
"""

from __future__ import annotations

import math

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Reserves, Sales
from floorwise.core.arrays import Floats, Mask


def eased(reserves: Reserves, bids: Bids, slack: float) -> Reserves:
    """Return the reserves that have the same effect when enforced strictly."""
    if not slack:
        return reserves
    if math.isinf(slack):
        return Reserves(np.zeros(len(bids)))

    def met(floors: Floats, amount: Floats) -> Floats:
        return np.where(amount + slack >= floors, np.minimum(floors, amount), floors)

    by_bid = None if reserves.by_bid is None else met(reserves.by_bid, bids.amount)
    return Reserves(met(reserves.floors, bids.top), by_bid)


def let_in(bids: Bids) -> Mask | None:
    """Return which bids the log shows as accepted or as winners, or None if it shows neither."""
    shown = [marks for marks in (bids.accepted, bids.won) if marks is not None]
    return np.any(shown, axis=0) if shown else None


def as_enforced(bids: Bids, floors: Floats, mechanism: Mechanism) -> Reserves:
    """Return the reserves that were really in force. A bid that was accepted under its floor had none."""
    accepted = let_in(bids)
    if accepted is None:
        return Reserves(floors, bids.floor)
    own = bids.floors_in_force(floors)
    excused = accepted & ~mechanism.admits(bids.amount, own)
    return Reserves(floors, np.where(excused, 0.0, own) if excused.any() else bids.floor)


def as_it_ran(auctions: Auctions, mechanism: Mechanism) -> Sales:
    """Clear each auction under the floor that was really in force."""
    return mechanism.sell(auctions.demand, as_enforced(auctions.demand, auctions.floors, mechanism))
