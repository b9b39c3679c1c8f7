"""Telling a log that keeps the bids which its floors turned away from one that lacks them.

Bids are about as dense just under a floor as just over it, unless some are missing. They may be missing because the log
leaves them out, or because bidders who are told the floor do not send them. Either way, the density jumps there.

This concerns a floor that the log states, and decides whether a replay may score lower ones. ``bidders.hidden_bids``
fills such missing bids in, for learning only.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanism import Mechanism
from floorwise.checks.facts import LogFacts
from floorwise.core.findings import Finding

_NEAR = math.log(1.1)  # how far from its floor a bid counts as just under or just over it
_FEWEST = 20  # rejected bids, or one bidder's bids just over the floor, from which to tell anything
_STRAYS = 0.005  # of the bids may lie under the floor even in a log that drops them, as deals do
_SLOPE = 1.6  # the most by which a smooth density rises from the one band to the other
_Z = 2.0  # standard errors, by which a jump must stand out


def check_blind(log: LogFacts) -> Iterator[Finding]:
    """Yield a note if bids may be missing under the logged reserves, so that lower ones cannot be scored."""
    auctions = log.auctions
    if log.may_hide_bids and auctions.is_blind.any():
        yield Finding(
            "logged-floors",
            "{floored:.1%} of the {auctions} ran under a {floor}, and {blind:.1%} of all are blind {under} it: "
            "they show fewer than two bids, so {lower} ones may be missing. Only {auctions} with no {floor} can "
            "show what {lower} {floors} would {earn}.",
            {"floored": np.mean(auctions.floors > 0), "blind": auctions.is_blind.mean()},
            is_remark=True,
        )


def keeps_rejected_bids(auctions: Auctions, mechanism: Mechanism) -> bool:
    """Return whether the bids that missed the logged reserves all seem to be there."""
    side = mechanism.side
    if not mechanism.capabilities.shows_winning_bid and not side.capabilities.reserve_is_ceiling:
        return False  # bidding that stops short of a secret reserve does not show how far it could have gone

    # A bid's margin is how far it clears its reserve, in logs. It is negative if the bid was rejected.
    bids = auctions.bids
    own_floor = bids.floors_in_force(auctions.floors)
    has_floor = own_floor > 0
    margin = side.exponent * np.log(bids.amount[has_floor] / own_floor[has_floor])
    if np.count_nonzero(margin < 0) < max(_FEWEST, _STRAYS * len(margin)):
        return False

    # A bidder that honours floors may hide among others that do not, so each is looked at by itself too.
    bidder = np.zeros(len(margin), np.int64) if bids.bidder is None else bids.bidder.codes[has_floor] + 1
    just_under = np.bincount(bidder, (margin < 0) & (margin > -_NEAR))
    just_over = np.bincount(bidder, (margin >= 0) & (margin < _NEAR))
    if ((just_over >= _FEWEST) & (just_under == 0)).any():
        return False

    # A one-sided test, with Poisson counts, of whether the density rises by more than a smooth one could.
    under = float(just_under.sum())
    over = float(just_over.sum())
    return over - _SLOPE * under <= _Z * math.sqrt(over + _SLOPE**2 * under)
