"""What floors would have earned on a log's auctions, claiming nothing that the log cannot show.

A log that was made under a floor may lack the bids below it. A lower floor is then *blind*: what it earns depends on
bids that nobody saw. Two policies are compared there with whichever missing bids would be worst for the new one, so
the gain is a lower bound. Throughout, ``ours`` is the new policy and ``theirs`` is the baseline.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.payoff import Payoff
from floorwise.auction.sales import Reserves
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.replay.intervals import PairedEarnings
from floorwise.replay.problem import Problem


class Priced(NamedTuple):
    """Reserves for some auctions, and the share of traffic that draws them."""

    reserves: Reserves
    share: float = 1.0

    @property
    def floors(self) -> Floats:
        """Each auction's floor."""
        return self.reserves.floors


#: A policy on a log. The shares sum to 1.
Mixture = list[Priced]


def for_all(floors: Floats) -> Mixture:
    """Return the policy that gives all traffic these floors."""
    return [Priced(Reserves(floors))]


def largest(mixture: Mixture) -> Priced:
    """Return the floors that most traffic draws."""
    return max(mixture, key=lambda group: group.share)


def lowest(*mixtures: Mixture) -> Floats:
    """Return the lowest floor that each auction can draw."""
    return np.min([group.floors for mixture in mixtures for group in mixture], axis=0)


class Outcome(NamedTuple):
    """Each auction's payoff to the seller, and the share of its offer that was sold."""

    earned: Floats
    sold: Floats


@dataclass(frozen=True)
class Replay:
    """Auctions to try floors on. Bids under ``floor`` may be missing, unless the log ``keeps_rejected_bids``."""

    mechanism: Mechanism
    bids: Bids
    floor: Floats
    payoff: Payoff
    weight: Floats
    keeps_rejected_bids: bool = False

    @classmethod
    def of(cls, problem: Problem) -> Replay:
        """Return the problem's auctions that are in memory."""
        auctions = problem.auctions
        floor = np.maximum(auctions.floors - problem.terms.slack, 0.0)
        if auctions.is_void is not None:  # no missing bid could have changed what those earn
            floor = floor * ~auctions.is_void
        return cls(
            mechanism=problem.need_mechanism(),
            bids=auctions.demand,
            floor=floor,
            payoff=problem.payoff,
            weight=auctions.weights,
            keeps_rejected_bids=problem.terms.keeps_rejected_bids,
        )

    def outcome(self, reserves: Reserves) -> Outcome:
        """Run the auctions on the bids that the log shows."""
        sales = self.mechanism.sell(self.bids, reserves)
        sold = sales.sold
        return Outcome(self.payoff.of(sales.revenue, sold), sold)

    def blind(self, floors: Floats) -> Mask:
        """Return where a missing bid could change what these floors earn."""
        return (floors < self.floor) & self._has_room

    @cached_property
    def _has_room(self) -> Mask:
        """Where so few bids passed the logged floor that one under it could win or set a price."""
        if self.keeps_rejected_bids:
            return np.zeros(len(self.floor), np.bool_)
        bids = self.bids.distinct
        return bids.at_rank(self.mechanism.depth - 1, bids.amount) < self.floor

    def compare(self, policy: Mixture, baseline: Mixture) -> PairedEarnings:
        """Return two policies' expected payoffs, over every pair of groups that an auction could draw."""
        pairs = [
            (ours.share * theirs.share, self._pair(ours.reserves, theirs.reserves))
            for ours, theirs in product(policy, baseline)
        ]
        if len(pairs) == 1:
            return pairs[0][1]
        names = ("earned", "baseline", "at_risk", "to_win")
        means: dict[str, Any] = {name: sum(share * getattr(pair, name) for share, pair in pairs) for name in names}
        return PairedEarnings(flipped=np.any([pair.flipped for _, pair in pairs], axis=0), **means)

    def _pair(self, ours: Reserves, theirs: Reserves) -> PairedEarnings:
        """Compare two sets of reserves, in the worst case for ``ours``."""
        worst, ours, theirs = self.at_worst(ours, theirs)
        our_earnings, our_sales = worst.outcome(ours)
        their_earnings, their_sales = worst.outcome(theirs)

        # A sale at the floor that the log cannot rule out may be worth less than keeping the item.
        might_sell = self.mechanism.might_sell(worst.bids, ours.floors)
        if might_sell.any():
            if_sold = self.payoff.of(ours.floors, np.ones(len(might_sell)))
            our_earnings = np.where(might_sell, np.minimum(our_earnings, if_sold), our_earnings)

        stake = worst._worth_of_sale(np.maximum(ours.floors, theirs.floors))
        return PairedEarnings(
            earned=self.weight * our_earnings,
            baseline=self.weight * their_earnings,
            flipped=our_sales != their_sales,
            at_risk=stake * (ours.floors > theirs.floors),
            to_win=stake * (ours.floors < theirs.floors),
        )

    def _worth_of_sale(self, floors: Floats) -> Floats:
        """Return the weighted loss in each auction, were these floors to cost it its sale."""
        # A lost sale was worth less than the floor that lost it, and on average what a sale is worth now.
        price = np.minimum(floors, self.bids.top)
        sales = self.mechanism.clear(self.bids.distinct, price)
        revenue = self.payoff.share * price * sales.by_auction(sales.units)
        return self.weight * np.maximum(revenue - self.payoff.unsold * sales.sold, 0.0)

    def at_worst(self, ours: Reserves, theirs: Reserves) -> tuple[Replay, Reserves, Reserves]:
        """Add whichever missing bids would be worst for ``ours``, and return both sides' reserves for the new bids.

        Payoffs are piecewise linear in a missing bid, so the worst case puts it at a breakpoint: at either side's floor
        or just under it, or just under the logged floor.
        """
        is_blind = self.blind(ours.floors) | self.blind(theirs.floors)
        rows = np.flatnonzero(is_blind & (ours.floors != theirs.floors))
        if not len(rows):
            return self, ours, theirs

        blind = Replay(
            self.mechanism, self.bids.take(rows), self.floor[rows], self.payoff.take(rows), self.weight[rows]
        )
        amounts = np.zeros(len(self.bids))
        counts = np.zeros(len(self.bids), np.int64)
        amounts[rows], counts[rows] = blind._worst_missing_bids(
            ours.take(self.bids, rows), theirs.take(self.bids, rows)
        )
        return self._with_added(amounts, counts, ours, theirs)

    def _worst_missing_bids(self, ours: Reserves, theirs: Reserves) -> tuple[Floats, Ints]:
        """Return for each auction the amount and the number of the missing bids that make our gain least."""
        highest_missing = np.nextafter(self.floor, 0)
        breakpoints = [
            highest_missing,
            ours.floors,
            theirs.floors,
            np.nextafter(ours.floors, 0),
            np.nextafter(theirs.floors, 0),
        ]
        one_or_all = sorted({1, self.mechanism.depth})

        least_gain = self._gain(ours, theirs)
        amounts = np.zeros(len(self.bids))
        counts = np.zeros(len(self.bids), np.int64)
        for point, count in product(breakpoints, one_or_all):
            amount = np.minimum(point, highest_missing)
            tried, our_reserves, their_reserves = self._with_added(amount, count, ours, theirs)
            gain = tried._gain(our_reserves, their_reserves)
            is_worse = gain < least_gain
            least_gain = np.minimum(gain, least_gain)
            amounts[is_worse] = amount[is_worse]
            counts[is_worse] = count
        return amounts, counts

    def _gain(self, ours: Reserves, theirs: Reserves) -> Floats:
        return self.outcome(ours).earned - self.outcome(theirs).earned

    def _with_added(
        self, amount: Floats, count: Ints | int, ours: Reserves, theirs: Reserves
    ) -> tuple[Replay, Reserves, Reserves]:
        by_bid = ours.by_bid is not None or theirs.by_bid is not None
        logged = self.bids if by_bid else self.bids.distinct
        bids, before = logged.with_added(amount, count)
        return replace(self, bids=bids), ours.following(bids, before), theirs.following(bids, before)
