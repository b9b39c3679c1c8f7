"""What floors would have earned on a log's auctions, claiming nothing that the log cannot show."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism, Reserves
from floorwise.auction.payoff import Payoff
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.policy.seller import Limits
from floorwise.read.log import AuctionLog
from floorwise.replay.intervals import Paired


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
    return max(mixture, key=lambda each: each.share)


def lowest(*mixtures: Mixture) -> Floats:
    """Return the lowest floor that each auction can draw."""
    return np.min([each.floors for mixture in mixtures for each in mixture], axis=0)


class Outcome(NamedTuple):
    """Each auction's payoff to the seller, and the share of its offer that was sold."""

    earned: Floats
    sold: Floats


@dataclass(frozen=True)
class Replay:
    """Auctions to try floors on. Bids under ``floor`` may be missing."""

    mechanism: Mechanism
    bids: Bids
    floor: Floats
    payoff: Payoff
    weight: Floats

    @classmethod
    def of(cls, log: AuctionLog, limits: Limits) -> Replay:
        """Return the log's auctions that are in memory."""
        auctions = log.auctions
        floor = np.maximum(auctions.floors - log.terms.slack, 0.0)
        return cls(log.need_mechanism(), auctions.demand, floor, limits.payoff(auctions.columns), auctions.weights)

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
        bids = self.bids.distinct
        return bids.at_rank(self.mechanism.depth - 1, bids.amount) < self.floor

    def compare(self, policy: Mixture, baseline: Mixture) -> Paired:
        """Pair two policies' expected payoffs."""
        parts = [(a.share * b.share, self._pair(a.reserves, b.reserves)) for a in policy for b in baseline]
        if len(parts) == 1:
            return parts[0][1]
        names = ("earned", "baseline", "at_risk", "at_hand")
        means: dict[str, Any] = {name: sum(share * getattr(each, name) for share, each in parts) for name in names}
        return Paired(flipped=np.any([each.flipped for _, each in parts], axis=0), **means)

    def _pair(self, ours: Reserves, theirs: Reserves) -> Paired:
        worst, ours, theirs = self.at_worst(ours, theirs)
        own, other = worst.outcome(ours), worst.outcome(theirs)
        # A lost sale was worth less than the floor that lost it, and on average what a sale is worth now.
        higher = np.minimum(np.maximum(ours.floors, theirs.floors), worst.bids.top)
        sales = self.mechanism.clear(worst.bids.distinct, higher)
        stake = self.weight * np.maximum(
            self.payoff.share * higher * sales.by_auction(sales.units) - self.payoff.unsold * sales.sold, 0.0
        )
        at_risk, at_hand = stake * (ours.floors > theirs.floors), stake * (ours.floors < theirs.floors)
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
        sides, ceiling = (ours.take(self.bids, rows), theirs.take(self.bids, rows)), np.nextafter(unsure.floor, 0)
        least = unsure.outcome(sides[0]).earned - unsure.outcome(sides[1]).earned
        amounts, counts = np.zeros(len(self.bids)), np.zeros(len(self.bids), np.int64)
        points = [ceiling, *(each.floors for each in sides), *(np.nextafter(each.floors, 0) for each in sides)]
        for point, count in product(points, sorted({1, self.mechanism.depth})):
            amount = np.minimum(point, ceiling)
            tried, own, other = unsure._with_added(amount, count, *sides)
            edge = tried.outcome(own).earned - tried.outcome(other).earned
            worse = edge < least
            least, amounts[rows[worse]], counts[rows[worse]] = np.minimum(edge, least), amount[worse], count
        return self._with_added(amounts, counts, ours, theirs)

    def _with_added(
        self, amount: Floats, count: Ints | int, ours: Reserves, theirs: Reserves
    ) -> tuple[Replay, Reserves, Reserves]:
        by_bid = ours.by_bid is not None or theirs.by_bid is not None
        bids, before = (self.bids if by_bid else self.bids.distinct).with_added(amount, count)
        return replace(self, bids=bids), ours.following(bids, before), theirs.following(bids, before)
