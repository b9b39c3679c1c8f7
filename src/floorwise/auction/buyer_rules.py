"""How reserves that differ by bidder apply (Paes Leme, Pál and Vassilvitskii, 2016).

With the other buyers' reserves fixed, each bid has a gain curve in its own reserve, which any learner can maximise.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.curves import KnottedCurves
from floorwise.auction.worth import worths
from floorwise.core.arrays import Floats, Ints, Mask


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
        # Bids are named by their positions. ``nobody`` is one past the last, where every padded array has a 0.
        position = np.arange(len(bids.amount))
        nobody = len(position)
        amounts = np.append(bids.amount, 0.0)
        is_admitted = bids.amount >= reserves
        admitted = bids.where(is_admitted)

        def admitted_at(rank: int) -> Ints:
            return admitted.at_rank(rank, position[is_admitted], nobody)[bids.auction]

        # For each bid, the two best of the other bids that were admitted, and the price that they would make.
        first = admitted_at(0)
        second = admitted_at(1)
        leader = np.where(first == position, second, first)
        follower = np.where((first == position) | (second == position), admitted_at(2), second)
        price_without = np.maximum(np.append(reserves, 0.0)[leader], amounts[follower])

        # A winner replaces the leader's sale. A runner-up adds what it drives the leader's price up by.
        paid_worth, won_worth = worths(bids)
        leader_paid_worth = np.append(paid_worth, 0.0)[leader]
        leader_won_worth = np.append(won_worth, 0.0)[leader]
        as_winner = -leader_paid_worth * price_without - leader_won_worth
        as_runner_up = leader_paid_worth * np.maximum(bids.amount - price_without, 0.0)

        wins = position < leader
        level = np.where(wins, as_winner, as_runner_up)
        return _curves(bids, rival=amounts[leader], wins=wins, level=level, makes_sale=leader == nobody)


def lazy_curves(bids: Bids) -> KnottedCurves:
    """Return each bid's curve under the lazy rule, where only the top bid has one."""
    wins = bids.rank == 0
    return _curves(bids, rival=bids.second[bids.auction], wins=wins, level=np.zeros(len(wins)), makes_sale=wins)


def _curves(bids: Bids, *, rival: Floats, wins: Mask, level: Floats, makes_sale: Mask) -> KnottedCurves:
    """Give each bid two knots: one at its own amount, and for a winner one at its best ``rival``'s.

    Under the first, the bid is admitted: it adds ``level``, and a winner pays its reserve. Under the second, a winner
    pays its rival's bid instead. ``makes_sale`` marks the bids without which nothing would sell.
    """
    paid_worth, won_worth = worths(bids)
    at = np.column_stack([bids.amount, rival * wins])
    levels = np.column_stack([level + won_worth * wins, paid_worth * rival])
    slopes = np.column_stack([paid_worth * wins, -paid_worth])
    sales = np.column_stack([makes_sale, np.zeros(len(rival))])
    return KnottedCurves.of_rows(bids.amount, np.where(wins, rival, bids.amount), at, levels, slopes, sales)


BUYER_RULES = {"lazy": BuyerRule(), "eager": Eager()}
