"""A policy against a baseline on some auctions, and the estimate that comes from one or many such parts."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.sales import Reserves
from floorwise.core.arrays import Floats, Ints, Sums
from floorwise.replay.intervals import MIN_DAYS, Paired, daily_spread, gain_interval, spreads, totals
from floorwise.replay.replay import Mixture, Priced, Replay, largest
from floorwise.replay.shocks import Shock

#: The intervals' error rates are measured from this many auctions up.
MIN_AUCTIONS = 200
#: No smaller lift is worth a change of floors.
LEAST_LIFT = 0.001
_BAD_DAY = 2.5  # sds of the daily price level: how far off a day not yet seen may be


@dataclass(frozen=True)
class PairedReplay:
    """Two policies on the same auctions.

    Attributes
    ----------
    day, days
        Each auction's day, numbered from 0 to under ``days``.
    shock : Shock or None
        With few days, a shift of prices that the gain must survive.
    offset : array
        What is added to the earnings of both sides.
    """

    replay: Replay
    floors: Mixture
    baseline: Mixture
    day: Ints | None = None
    days: int = 1
    shock: Shock | None = None
    offset: Floats | float = 0.0

    @cached_property
    def pairs(self) -> Paired:
        """What each side earns on each auction."""
        compared = self.replay.compare(self.floors, self.baseline)
        return replace(compared, earned=compared.earned + self.offset, baseline=compared.baseline + self.offset)

    def with_amounts(self, amounts: Floats) -> PairedReplay:
        """Return the same auctions with each bid at another amount. A bid at 0 is withdrawn."""
        bids, before = self.replay.bids.with_amounts(amounts)
        return self.with_bids(bids.where(bids.amount > 0), before[bids.amount > 0])

    def with_bids(self, bids: Bids, before: Ints) -> PairedReplay:
        """Return the same auctions with other bids, given the position that each had ``before``.

        Where floors differ by bid, each bid keeps its own. A new one, at -1, gets its auction's.
        """
        floors, baseline = (
            [Priced(group.reserves.following(bids, before), group.share) for group in side]
            for side in (self.floors, self.baseline)
        )
        return replace(self, replay=replace(self.replay, bids=bids), floors=floors, baseline=baseline)

    @property
    def blind_share(self) -> float:
        """Of the auctions in which the two sides' floors differ, the share in which a missing bid could matter."""
        ours, theirs = (largest(side).floors for side in (self.floors, self.baseline))
        differs = ~np.isclose(ours, theirs)
        return float(self.replay.blind(np.minimum(ours, theirs))[differs].mean()) if differs.any() else 0.0

    def sold(self, side: Mixture) -> float:
        """Return the weight of the auctions that sell."""
        return sum(group.share * float(self.replay.weight @ self.replay.outcome(group.reserves).sold) for group in side)

    @cached_property
    def _main(self) -> tuple[Replay, Reserves, Reserves]:
        """The bids at their worst, and the floors of each side's largest group."""
        return self.replay.at_worst(Reserves(largest(self.floors).floors), Reserves(largest(self.baseline).floors))

    def first_pass(self) -> Sums:
        """Return the weight, the sales, each day's earnings, and with enough days their levels of bids."""
        weight = self.replay.weight
        day = np.zeros(len(weight), np.int64) if self.day is None else self.day
        sums = totals(self.pairs, day, self.days)
        sums |= {"weight": weight.sum(), "squared_weight": (weight * weight).sum(), "sold": self.sold(self.floors)}
        if self.days >= MIN_DAYS and not self.shock:
            worst, ours, theirs = self._main
            top = worst.bids.top
            level = np.maximum(ours.floors, theirs.floors)
            priced = (top > 0) & (level > 0)
            logs = np.log(top[priced] / level[priced])
            sums["levels"] = np.array([np.bincount(day[priced], logs**power, self.days) for power in range(3)], float)
        return sums

    def second_pass(self, whole: Sums) -> Sums:
        """Return the gains' spread; and each side's earnings with prices lower, unmoved, and higher."""
        shock = Shock(_BAD_DAY * daily_spread(*whole["levels"]), np.empty(0)) if "levels" in whole else self.shock
        if shock is None:
            return spreads(self.pairs, whole)
        worst, *sides = self._main
        moved = [replace(worst, bids=shock.moved(worst.bids.distinct, sign)) for sign in (-1, 0, 1)]
        shocked = [[replay.weight @ replay.outcome(side).earned for replay in moved] for side in sides]
        return spreads(self.pairs, whole) | {"shocked": np.array(shocked)}


@dataclass(frozen=True)
class Estimate:
    """A total gain over a baseline's total, with the ends of its 95% interval."""

    gain: float
    low: float
    high: float
    baseline: float

    @classmethod
    def of(cls, paired: PairedReplay) -> Estimate:
        """Estimate from auctions that are all in memory."""
        sums = paired.first_pass()
        return cls.of_passes(sums, paired.second_pass(sums))

    @classmethod
    def of_passes(cls, whole: Sums, spread: Sums) -> Estimate:
        """Estimate from the sums of both passes over all the auctions."""
        base = float(whole["baseline"].sum())
        if "shocked" not in spread or not spread["shocked"][1, 1]:
            return cls(*gain_interval(whole, spread), base)
        earned, other = spread["shocked"]
        if "levels" in whole:
            slump = max(float((earned[1] / other[1] * other - earned).max()), 0.0)
            return cls(*gain_interval(whole, spread, slump), base)
        gain, low, high = gain_interval(whole, spread)
        moved = gain + base * ((earned - other) / np.maximum(other, other[1] / 100) - (earned[1] / other[1] - 1))
        return cls(gain, min(low, float(moved.min())), max(high, float(moved.max())), base)

    def widened(self, below: float, above: float) -> Estimate:
        """Return the estimate with a further, independent error on each side."""
        low = math.hypot(self.gain - self.low, below)
        high = math.hypot(self.high - self.gain, above)
        return replace(self, low=self.gain - low, high=self.gain + high)

    @property
    def is_a_gain(self) -> bool:
        """Whether the whole interval lies above zero, and the gain is large enough to be worth a change."""
        return self.low > 0 and self.gain >= LEAST_LIFT * self.baseline

    @property
    def lift(self) -> float | None:
        """The gain as a share of the baseline, None if that earns nothing."""
        return self.gain / self.baseline if self.baseline > 0 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The lift's interval. No policy can lose more than everything."""
        return (max(self.low / self.baseline, -1.0), self.high / self.baseline) if self.baseline > 0 else None
