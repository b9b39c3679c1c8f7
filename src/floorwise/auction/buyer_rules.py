"""How reserves that differ by bidder apply (Paes Leme, Pál and Vassilvitskii, 2016).

With the other buyers' reserves fixed, each bid has a gain curve in its own reserve, which any learner can climb.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.curves import KnottedCurves
from floorwise.auction.worth import worths
from floorwise.core.arrays import Floats, Mask


@dataclass(frozen=True)
class BuyerRule:
    """The lazy rule: the top bidder is chosen first, and the item goes unsold if it misses its own reserve.

    A bid's curve does not depend on the other buyers' reserves, so one pass over the buyers is exact.
    """

    def passes(self, most: int) -> range:
        """Return the further passes that are worth making after the first, of at most ``most``."""
        return range(0)

    def own_curves(self, bids: Bids, reserves: Floats) -> KnottedCurves:
        """Return what each bid adds to its auction as a curve in its own reserve, given every bid's reserve."""
        return lazy_curves(bids)


@dataclass(frozen=True)
class Eager(BuyerRule):
    """Bids under their own reserve leave first. Curves then depend on each other, so passes are repeated."""

    def passes(self, most: int) -> range:
        return range(most)

    def own_curves(self, bids: Bids, reserves: Floats) -> KnottedCurves:
        place = np.arange(len(bids.amount))
        nobody = len(place)
        passed = bids.amount >= reserves
        left = bids.where(passed)
        first, second, third = (left.at_rank(rank, place[passed], nobody)[bids.auction] for rank in range(3))
        # The two best of the other bids that passed.
        leader = np.where(first == place, second, first)
        follower = np.where((first == place) | (second == place), third, second)
        amounts = np.append(bids.amount, 0.0)
        price_without = np.maximum(np.append(reserves, 0.0)[leader], amounts[follower])
        wins = place < leader
        # A winner replaces the price that would be paid without it. A runner-up adds what it drives that price up by.
        paid, won = (np.append(values, 0.0)[leader] for values in worths(bids))
        level = np.where(wins, -paid * price_without - won, paid * np.maximum(bids.amount - price_without, 0.0))
        return _curves(bids, amounts[leader], wins, level, leader == nobody)


def lazy_curves(bids: Bids) -> KnottedCurves:
    """Return each bid's curve under the lazy rule, where only the top bid has one."""
    wins = bids.rank == 0
    return _curves(bids, bids.second[bids.auction], wins, np.zeros(len(wins)), wins)


def _curves(bids: Bids, rival: Floats, wins: Mask, level: Floats, makes_sale: Mask) -> KnottedCurves:
    """Give each bid two knots: one at its own amount, and for a winner one at its best rival's."""
    paid, won = worths(bids)
    at_own_bid = (bids.amount, level + won * wins, paid * wins, makes_sale)
    at_rival = (rival * wins, paid * rival, -paid, np.zeros(len(rival)))
    columns = (np.column_stack(pair) for pair in zip(at_own_bid, at_rival, strict=True))
    return KnottedCurves.of_rows(bids.amount, np.where(wins, rival, bids.amount), *columns)


BUYER_RULES = {"lazy": BuyerRule(), "eager": Eager()}
