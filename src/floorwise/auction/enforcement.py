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

    def lowered(floors: Floats, amount: Floats) -> Floats:
        """Lower each floor to its bid, where that misses it by no more than the slack."""
        return np.where(amount + slack >= floors, np.minimum(floors, amount), floors)

    by_bid = None if reserves.by_bid is None else lowered(reserves.by_bid, bids.amount)
    return Reserves(lowered(reserves.floors, bids.top), by_bid)


def shown_as_accepted(bids: Bids) -> Mask | None:
    """Return which bids the log shows as accepted or as winners, or None if it shows neither."""
    shown = [marks for marks in (bids.accepted, bids.won) if marks is not None]
    return np.any(shown, axis=0) if shown else None


def as_enforced(bids: Bids, floors: Floats, mechanism: Mechanism) -> Reserves:
    """Return the reserves that were really in force. A bid that was accepted under its floor had none."""
    accepted = shown_as_accepted(bids)
    if accepted is None:
        return Reserves(floors, bids.floor)
    own = bids.floors_in_force(floors)
    is_excused = accepted & ~mechanism.admits(bids.amount, own)
    if not is_excused.any():
        return Reserves(floors, bids.floor)
    return Reserves(floors, np.where(is_excused, 0.0, own))


def as_it_ran(auctions: Auctions, mechanism: Mechanism) -> Sales:
    """Clear each auction under the floor that was really in force."""
    return mechanism.sell(auctions.demand, as_enforced(auctions.demand, auctions.floors, mechanism))
