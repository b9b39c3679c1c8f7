"""What floors would have earned on a log's auctions, claiming nothing that the log cannot show."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.losses import payoff, sells
from floorwise.core.arrays import Floats, Mask
from floorwise.stats.lift import Paired


class Priced(NamedTuple):
    """Floors for each auction, and the share of traffic that draws them.

    Where floors differ by bid, ``floors`` are the top bids'. ``paid`` is then the price of each sale that a rival's
    floor changes, and NaN elsewhere.
    """

    floors: Floats
    share: float = 1.0
    paid: Floats | None = None

    def sold(self, top: Floats) -> Mask:
        """Return whether each auction sells."""
        return sells(self.floors, top) | (False if self.paid is None else ~np.isnan(self.paid))

    def earned(self, top: Floats, second: Floats, unsold: Floats) -> Floats:
        """Return each auction's payoff."""
        plain = payoff(self.floors, top, second, unsold)
        return plain if self.paid is None else np.where(np.isnan(self.paid), plain, self.paid)


#: A policy on a log. The shares sum to 1.
Mixture = list[Priced]


def largest(mixture: Mixture) -> Priced:
    """Return the floors that most traffic draws."""
    return max(mixture, key=lambda each: each.share)


def lowest(*mixtures: Mixture) -> Floats:
    """Return the lowest floor that each auction can draw."""
    return np.min([each.floors for mixture in mixtures for each in mixture], axis=0)


@dataclass(frozen=True)
class Replay:
    """Auctions to try floors on. Bids under ``floor`` may be missing; at first price, ``second`` is the top."""

    top: Floats
    second: Floats
    floor: Floats
    unsold: Floats
    weight: Floats

    def mean(self, values: Floats | Mask) -> float:
        """Return a weighted mean over the auctions."""
        return float((values * self.weight).sum() / self.weight.sum())

    def earned(self, floors: Floats | float) -> Floats:
        """Return each auction's payoff from the bids in the log."""
        return payoff(floors, self.top, self.second, self.unsold)

    def blind(self, floors: Floats) -> Mask:
        """Return where a missing bid could change what these floors earn."""
        return (floors < self.floor) & (self.second < self.floor)

    def compare(self, policy: Mixture, baseline: Mixture) -> Paired:
        """Pair two policies' expected payoffs."""
        parts = [(ours.share * theirs.share, self._pair(ours, theirs)) for ours in policy for theirs in baseline]
        if len(parts) == 1:
            return parts[0][1]
        names = ("earned", "baseline", "at_risk", "at_hand")
        means: dict[str, Any] = {name: sum(share * getattr(each, name) for share, each in parts) for name in names}
        return Paired(flipped=np.any([each.flipped for _, each in parts], axis=0), **means)

    def _pair(self, ours: Priced, theirs: Priced) -> Paired:
        """Pair two sets of floors' payoffs, under whichever missing bids would be worst for ``ours``.

        Payoffs are piecewise linear in a missing bid, so the worst case puts it at a breakpoint: at either
        policy's floor or just under it, or just under the logged floor.
        """
        floors, baseline = ours.floors, theirs.floors
        top, second = self.worst_bids(floors, baseline)
        earned, other = (each.earned(top, second, self.unsold) for each in (ours, theirs))
        # A lost sale was worth less than the floor that lost it, and on average what a sale is worth now.
        at_risk = np.where(floors > baseline, np.maximum(np.minimum(floors, top) - self.unsold, 0.0), 0.0)
        at_hand = np.where(floors < baseline, np.maximum(np.minimum(baseline, top) - self.unsold, 0.0), 0.0)
        flipped = ours.sold(top) != theirs.sold(top)
        weight = self.weight
        return Paired(weight * earned, weight * other, flipped, weight * at_risk, weight * at_hand)

    def worst_bids(self, floors: Floats, baseline: Floats) -> tuple[Floats, Floats]:
        """Return the top two bids, with any that may be missing set where they are worst for ``floors``."""
        top, second, unsure = self.top, self.second, self.blind(floors) | self.blind(baseline)
        if unsure.any():
            top, second = top.copy(), second.copy()
            top[unsure], second[unsure] = self._worst_bids(unsure, floors[unsure], baseline[unsure])
        return top, second

    def _worst_bids(self, rows: Mask, floors: Floats, baseline: Floats) -> tuple[Floats, Floats]:
        top, second, unsold = self.top[rows], self.second[rows], self.unsold[rows]
        ceiling = np.nextafter(self.floor[rows], 0)
        points = [np.zeros(len(top)), ceiling, floors, baseline, np.nextafter(floors, 0), np.nextafter(baseline, 0)]
        hidden = [np.minimum(point, ceiling) for point in points]
        worst, worst_top, worst_second = np.full(len(top), np.inf), top, second
        for first in hidden:
            for rival in (hidden[0], first):
                bids = np.sort([top, second, first, rival], axis=0)
                edge = payoff(floors, bids[3], bids[2], unsold) - payoff(baseline, bids[3], bids[2], unsold)
                worse = edge < worst
                worst = np.where(worse, edge, worst)
                worst_top, worst_second = np.where(worse, bids[3], worst_top), np.where(worse, bids[2], worst_second)
        return worst_top, worst_second
