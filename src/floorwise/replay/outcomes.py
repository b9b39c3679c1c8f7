"""What each auction comes to under a policy and under its baseline, from which a result is broken down."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Mixture


class SideOutcomes(NamedTuple):
    """For each auction, times its weight: the seller's payoff, the share sold, and what the winners paid."""

    earned: Floats
    sold: Floats
    paid: Floats


@dataclass(frozen=True)
class PairedOutcomes:
    """Both sides on the auctions of ``part``. ``paired`` is their plain replay, which has their weights and days."""

    part: Problem
    paired: PairedReplay
    ours: SideOutcomes
    theirs: SideOutcomes

    @classmethod
    def as_replayed(cls, part: Problem, paired: PairedReplay) -> PairedOutcomes:
        """Take the outcomes with the bids as they are."""
        replay = paired.replay

        def side(floors: Mixture, earned: Floats) -> SideOutcomes:
            sold = np.zeros(len(part))
            paid = np.zeros(len(part))
            for reserves, share in floors:
                sales = replay.mechanism.sell(replay.bids, reserves)
                sold += share * sales.sold
                paid += share * sales.revenue
            return SideOutcomes(earned, replay.weight * sold, replay.weight * paid)

        pairs = paired.pairs
        return cls(part, paired, side(paired.floors, pairs.earned), side(paired.baseline, pairs.baseline))

    @property
    def weight(self) -> Floats:
        """How many auctions each stands for."""
        return self.paired.replay.weight

    @property
    def day(self) -> Ints:
        """Each auction's day, numbered from 0."""
        return np.zeros(len(self.part), np.int64) if self.paired.day is None else self.paired.day

    @property
    def paid_out(self) -> Floats:
        """The commission on each auction: a row for the policy, and one for the baseline."""
        given_up = self.part.seller.fees.given_up(self.part.columns)
        return given_up * np.array([self.ours.paid, self.theirs.paid])
