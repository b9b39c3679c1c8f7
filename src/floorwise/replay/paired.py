"""A policy against a baseline on some auctions, and the estimate that comes from one or many such parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.mechanism import Reserves
from floorwise.core.arrays import Floats, Ints, Sums
from floorwise.replay.intervals import MIN_DAYS, Paired, daily_spread, gain_interval, spreads, totals
from floorwise.replay.replay import Mixture, Replay, largest
from floorwise.replay.shocks import Shock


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
        found = self.replay.compare(self.floors, self.baseline)
        return replace(found, earned=found.earned + self.offset, baseline=found.baseline + self.offset)

    def sold(self, side: Mixture) -> float:
        """Return the weight of the auctions that sell."""
        return sum(each.share * float(self.replay.weight @ self.replay.outcome(each.reserves).sold) for each in side)

    @cached_property
    def _main(self) -> tuple[Replay, Reserves, Reserves]:
        """The bids at their worst, and the floors of each side's largest group."""
        return self.replay.at_worst(Reserves(largest(self.floors).floors), Reserves(largest(self.baseline).floors))

    def first_pass(self) -> Sums:
        """Return each day's earnings, and its level of bids beside the floors."""
        day = np.zeros(len(self.replay.bids), np.int64) if self.day is None else self.day
        if self.days < MIN_DAYS or self.shock:
            return totals(self.pairs, day, self.days)
        worst, ours, theirs = self._main
        top, level = worst.bids.top, np.maximum(ours.floors, theirs.floors)
        priced = (top > 0) & (level > 0)
        logs = np.log(top[priced] / level[priced])
        levels = np.array([np.bincount(day[priced], logs**power, self.days) for power in range(3)], np.float64)
        return totals(self.pairs, day, self.days) | {"levels": levels}

    def second_pass(self, whole: Sums) -> Sums:
        """Return the gains' spread; and each side's earnings with prices lower, unmoved, and higher."""
        shock = Shock(2.5 * daily_spread(*whole["levels"]), np.empty(0)) if "levels" in whole else self.shock
        if shock is None:
            return spreads(self.pairs, whole)
        worst, *sides = self._main
        moved = [replace(worst, bids=shock.moved(worst.bids.distinct, sign)) for sign in (-1, 0, 1)]
        shocked = [[each.weight @ each.outcome(side).earned for each in moved] for side in sides]
        return spreads(self.pairs, whole) | {"shocked": np.array(shocked)}


@dataclass(frozen=True)
class Estimate:
    """A total gain over a baseline's total, with the ends of its 95% interval."""

    gain: float
    low: float
    high: float
    baseline: float

    @classmethod
    def of(cls, trial: PairedReplay) -> Estimate:
        """Estimate from auctions that are all in memory."""
        return cls.over(trial.first_pass(), lambda work: work(trial))

    @classmethod
    def over(cls, whole: Sums, total: Callable[[Callable[[PairedReplay], Sums]], Sums]) -> Estimate:
        """Estimate from the first pass's sums, and a way to add up the second's."""
        spread, base = total(lambda trial: trial.second_pass(whole)), float(whole["baseline"].sum())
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
        low, high = math.hypot(self.gain - self.low, below), math.hypot(self.high - self.gain, above)
        return replace(self, low=self.gain - low, high=self.gain + high)

    @property
    def lift(self) -> float | None:
        """The gain as a share of the baseline, None if that earns nothing."""
        return self.gain / self.baseline if self.baseline > 0 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The lift's interval. No policy can lose more than everything."""
        return (max(self.low / self.baseline, -1.0), self.high / self.baseline) if self.baseline > 0 else None
