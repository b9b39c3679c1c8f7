"""What floors would have earned on a log's auctions, claiming nothing that the log cannot show."""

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
from floorwise.replay.intervals import Paired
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
        is_whole = problem.terms.keeps_rejected_bids
        return cls(problem.need_mechanism(), auctions.demand, floor, problem.payoff, auctions.weights, is_whole)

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
        if self.keeps_rejected_bids:
            return np.zeros(len(self.floor), np.bool_)
        bids = self.bids.distinct
        return bids.at_rank(self.mechanism.depth - 1, bids.amount) < self.floor

    def compare(self, policy: Mixture, baseline: Mixture) -> Paired:
        """Pair two policies' expected payoffs."""
        parts = [(a.share * b.share, self._pair(a.reserves, b.reserves)) for a in policy for b in baseline]
        if len(parts) == 1:
            return parts[0][1]
        names = ("earned", "baseline", "at_risk", "at_hand")
        means: dict[str, Any] = {name: sum(share * getattr(part, name) for share, part in parts) for name in names}
        return Paired(flipped=np.any([part.flipped for _, part in parts], axis=0), **means)

    def _pair(self, ours: Reserves, theirs: Reserves) -> Paired:
        worst, ours, theirs = self.at_worst(ours, theirs)
        own = worst.outcome(ours)
        other = worst.outcome(theirs)
        if (might_sell := self.mechanism.might_sell(worst.bids, ours.floors)).any():  # which can be worse than no sale
            if_sold = self.payoff.of(ours.floors, np.ones(len(might_sell)))
            own = Outcome(np.where(might_sell, np.minimum(own.earned, if_sold), own.earned), own.sold)
        # A lost sale was worth less than the floor that lost it, and on average what a sale is worth now.
        higher = np.minimum(np.maximum(ours.floors, theirs.floors), worst.bids.top)
        sales = self.mechanism.clear(worst.bids.distinct, higher)
        stake = self.weight * np.maximum(
            self.payoff.share * higher * sales.by_auction(sales.units) - self.payoff.unsold * sales.sold, 0.0
        )
        at_risk = stake * (ours.floors > theirs.floors)
        at_hand = stake * (ours.floors < theirs.floors)
        return Paired(self.weight * own.earned, self.weight * other.earned, own.sold != other.sold, at_risk, at_hand)

    def at_worst(self, ours: Reserves, theirs: Reserves) -> tuple[Replay, Reserves, Reserves]:
        """Add whichever missing bids would be worst for ``ours``, and return both sides' reserves for the new bids.

        Payoffs are piecewise linear in a missing bid, so the worst case puts it at a breakpoint: at either side's floor
        or just under it, or just under the logged floor.
        """
        rows = np.flatnonzero((self.blind(ours.floors) | self.blind(theirs.floors)) & (ours.floors != theirs.floors))
        if not len(rows):
            return self, ours, theirs
        unsure = Replay(
            self.mechanism, self.bids.take(rows), self.floor[rows], self.payoff.take(rows), self.weight[rows]
        )
        sides = (ours.take(self.bids, rows), theirs.take(self.bids, rows))
        ceiling = np.nextafter(unsure.floor, 0)
        least = unsure.outcome(sides[0]).earned - unsure.outcome(sides[1]).earned
        amounts = np.zeros(len(self.bids))
        counts = np.zeros(len(self.bids), np.int64)
        points = [ceiling, *(side.floors for side in sides), *(np.nextafter(side.floors, 0) for side in sides)]
        for point, count in product(points, sorted({1, self.mechanism.depth})):
            amount = np.minimum(point, ceiling)
            tried, own, other = unsure._with_added(amount, count, *sides)
            edge = tried.outcome(own).earned - tried.outcome(other).earned
            worse = edge < least
            least = np.minimum(edge, least)
            amounts[rows[worse]] = amount[worse]
            counts[rows[worse]] = count
        return self._with_added(amounts, counts, ours, theirs)

    def _with_added(
        self, amount: Floats, count: Ints | int, ours: Reserves, theirs: Reserves
    ) -> tuple[Replay, Reserves, Reserves]:
        by_bid = ours.by_bid is not None or theirs.by_bid is not None
        bids, before = (self.bids if by_bid else self.bids.distinct).with_added(amount, count)
        return replace(self, bids=bids), ours.following(bids, before), theirs.following(bids, before)
