"""A policy against a baseline on some auctions, and the estimate that comes from one or many such parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.losses import payoff
from floorwise.core.arrays import Floats, Ints, Sums
from floorwise.evidence.replay import Mixture, Replay, largest
from floorwise.stats.lift import MIN_DAYS, Paired, daily_spread, gain_interval, spreads, totals


@dataclass(frozen=True)
class Trial:
    """``day`` numbers each auction's day, from 0 to under ``days``. ``shift`` is added to what both sides earn."""

    replay: Replay
    floors: Mixture
    baseline: Mixture
    day: Ints | None = None
    days: int = 1
    shift: Floats | float = 0.0

    @cached_property
    def pairs(self) -> Paired:
        """What each side earns on each auction."""
        found = self.replay.compare(self.floors, self.baseline)
        return replace(found, earned=found.earned + self.shift, baseline=found.baseline + self.shift)

    def sold(self, side: Mixture) -> float:
        """Return the weight of the auctions that sell."""
        return sum(each.share * float(self.replay.weight[each.sold(self.replay.top)].sum()) for each in side)

    @cached_property
    def _main(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The floors of each side's largest group, and the top two bids that they meet."""
        floors, baseline = (largest(side).floors for side in (self.floors, self.baseline))
        return floors, baseline, *self.replay.worst_bids(floors, baseline)

    def first_pass(self) -> Sums:
        """Return each day's earnings, and its level of bids beside the floors."""
        if self.day is None or self.days < MIN_DAYS:
            return totals(
                self.pairs, np.zeros(len(self.replay.top), np.int64) if self.day is None else self.day, self.days
            )
        floors, baseline, top, _ = self._main
        level = np.maximum(floors, baseline)
        priced = (top > 0) & (level > 0)
        logs = np.log(top[priced] / level[priced])
        levels = np.array([np.bincount(self.day[priced], logs**power, self.days) for power in range(3)], np.float64)
        return totals(self.pairs, self.day, self.days) | {"levels": levels}

    def second_pass(self, whole: Sums) -> Sums:
        """Return the gains' spread; and each side's earnings with bids 2.5 daily sds lower, unmoved, and higher."""
        if "levels" not in whole:
            return spreads(self.pairs, whole)
        (*sides, top, second), replay = self._main, self.replay
        factors = np.exp(2.5 * daily_spread(*whole["levels"]) * np.array([-1, 0, 1]))
        shocked = [
            [(replay.weight * payoff(s, f * top, f * second, replay.unsold)).sum() for f in factors] for s in sides
        ]
        return spreads(self.pairs, whole) | {"shocked": np.array(shocked)}


@dataclass(frozen=True)
class Estimate:
    """A total gain over a baseline's total, with the ends of its 95% interval."""

    gain: float
    low: float
    high: float
    baseline: float

    @classmethod
    def of(cls, trial: Trial) -> Estimate:
        """Estimate from auctions that are all in memory."""
        return cls.over(trial.first_pass(), lambda work: work(trial))

    @classmethod
    def over(cls, whole: Sums, total: Callable[[Callable[[Trial], Sums]], Sums]) -> Estimate:
        """Estimate from the first pass's sums, and a way to add up the second's."""
        spread, slump = total(lambda trial: trial.second_pass(whole)), 0.0
        if "shocked" in spread and spread["shocked"][1, 1]:
            earned, other = spread["shocked"]
            slump = max(float((earned[1] / other[1] * other - earned).max()), 0.0)
        return cls(*gain_interval(whole, spread, slump), float(whole["baseline"].sum()))

    @property
    def lift(self) -> float | None:
        """The gain as a share of the baseline, None if that earns nothing."""
        return self.gain / self.baseline if self.baseline > 0 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The lift's interval. No policy can lose more than everything."""
        return (max(self.low / self.baseline, -1.0), self.high / self.baseline) if self.baseline > 0 else None
