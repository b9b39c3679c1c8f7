"""Telling a log that keeps the bids which its floors turned away from one that lacks them.

Bids are about as dense just under a floor as just over it, unless some are missing. They may be missing because the log
leaves them out, or because bidders who are told the floor do not send them. Either way, the density jumps there.
"""

from __future__ import annotations

import math

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.core.arrays import Floats

_NEAR = math.log(1.1)  # how far from its floor a bid counts as just under or just over it
_FEWEST = 20  # rejected bids, or one bidder's bids just over the floor, from which to tell anything
_STRAYS = 0.005  # of the bids may lie under the floor even in a log that drops them, as deals do
_SLOPE = 1.6  # the most by which a smooth density rises from the one band to the other
_ERRORS = 2.0  # standard errors, by which a jump must stand out


def keeps_rejected_bids(bids: Bids, floors: Floats, exponent: int) -> bool:
    """Return whether the bids that missed these floors all seem to be there.

    ``exponent`` is 1 where the highest bid wins, and -1 where the lowest does and the floors are ceilings.
    """
    own_floor = bids.floors_in_force(floors)
    has_floor = own_floor > 0
    margin = exponent * np.log(bids.amount[has_floor] / own_floor[has_floor])
    if np.count_nonzero(margin < 0) < max(_FEWEST, _STRAYS * len(margin)):
        return False

    # A bidder that honours floors may hide among others that do not, so each is looked at by itself too.
    bidder = np.zeros(len(margin), np.int64) if bids.bidder is None else bids.bidder.codes[has_floor] + 1
    just_under = np.bincount(bidder, (margin < 0) & (margin > -_NEAR))
    just_over = np.bincount(bidder, (margin >= 0) & (margin < _NEAR))
    if ((just_over >= _FEWEST) & (just_under == 0)).any():
        return False

    under = float(just_under.sum())
    over = float(just_over.sum())
    return over - _SLOPE * under <= _ERRORS * math.sqrt(over + _SLOPE**2 * under)
