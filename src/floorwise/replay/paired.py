"""A policy against a baseline on some auctions, and the estimate that comes from one or many such parts."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.sales import Reserves
from floorwise.core.arrays import Floats, Ints, Sums
from floorwise.replay.intervals import (
    MIN_DAYS,
    PairedEarnings,
    daily_moments,
    daily_spread,
    daily_totals,
    gain_interval,
    residual_moments,
)
from floorwise.replay.replay import Mixture, Priced, Replay, largest
from floorwise.replay.shocks import Shock

#: The intervals' error rates are measured from this many auctions up.
MIN_AUCTIONS = 200
#: No smaller lift is worth a change of floors.
LEAST_LIFT = 0.001
#: How far off the price level of a day not yet seen may be, in standard deviations of the daily level.
_BAD_DAY_SDS = 2.5
#: The shifts of prices at which both sides are replayed: down, none and up.
_SHOCK_SIGNS = (-1, 0, 1)
_UNSHOCKED = _SHOCK_SIGNS.index(0)
#: A shift is taken to divide the baseline's revenue by at most this, so that the lift under it stays finite.
_MAX_BASELINE_FALL = 100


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
    def pairs(self) -> PairedEarnings:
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

        def follow(side: Mixture) -> Mixture:
            return [Priced(group.reserves.following(bids, before), group.share) for group in side]

        replay = replace(self.replay, bids=bids)
        return replace(self, replay=replay, floors=follow(self.floors), baseline=follow(self.baseline))

    @property
    def blind_share(self) -> float:
        """Of the auctions in which the two sides' floors differ, the share in which a missing bid could matter."""
        ours = largest(self.floors).floors
        theirs = largest(self.baseline).floors
        differs = ~np.isclose(ours, theirs)
        if not differs.any():
            return 0.0
        is_blind = self.replay.blind(np.minimum(ours, theirs))
        return float(is_blind[differs].mean())

    def sold(self, side: Mixture) -> float:
        """Return the weight of the auctions that sell."""
        return sum(group.share * float(self.replay.weight @ self.replay.outcome(group.reserves).sold) for group in side)

    @cached_property
    def _worst_case(self) -> tuple[Replay, Reserves, Reserves]:
        """The bids at their worst, and the floors of each side's largest group."""
        return self.replay.at_worst(Reserves(largest(self.floors).floors), Reserves(largest(self.baseline).floors))

    def first_pass(self) -> Sums:
        """Return the weight, the sales and each day's earnings; and with enough days, each day's price level."""
        weight = self.replay.weight
        day = np.zeros(len(weight), np.int64) if self.day is None else self.day
        sums = daily_totals(self.pairs, day, self.days)
        sums |= {"weight": weight.sum(), "squared_weight": (weight * weight).sum(), "sold": self.sold(self.floors)}
        if self.days >= MIN_DAYS and not self.shock:
            sums["levels"] = self._daily_levels(day)
        return sums

    def _daily_levels(self, day: Ints) -> Floats:
        """Return the ``daily_moments`` of log(top bid / floor), with the higher of the two sides' floors."""
        worst, ours, theirs = self._worst_case
        top = worst.bids.top
        floor = np.maximum(ours.floors, theirs.floors)
        has_both = (top > 0) & (floor > 0)
        return daily_moments(day[has_both], np.log(top[has_both] / floor[has_both]), self.days)

    def second_pass(self, totals: Sums) -> Sums:
        """Return the residuals' moments and the earnings at shifted prices, given the first pass over all auctions."""
        sums = residual_moments(self.pairs, totals)
        shock = self.shock
        if "levels" in totals:
            shock = Shock(size=_BAD_DAY_SDS * daily_spread(*totals["levels"]), fixed=np.empty(0))
        if shock is not None:
            sums["shocked"] = self._earnings_under(shock)
        return sums

    def _earnings_under(self, shock: Shock) -> Floats:
        """Return a row for the policy and one for the baseline, with a column for each of ``_SHOCK_SIGNS``."""
        worst, ours, theirs = self._worst_case
        replays = [replace(worst, bids=shock.moved(worst.bids.distinct, sign)) for sign in _SHOCK_SIGNS]
        earned = [replay.weight @ replay.outcome(ours).earned for replay in replays]
        baseline = [replay.weight @ replay.outcome(theirs).earned for replay in replays]
        return np.array([earned, baseline])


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
    def of_passes(cls, totals: Sums, residuals: Sums) -> Estimate:
        """Estimate from the sums of the first and the second pass over all the auctions."""
        baseline = float(totals["baseline"].sum())
        if "shocked" not in residuals or not residuals["shocked"][1, _UNSHOCKED]:
            return cls(*gain_interval(totals, residuals), baseline)

        shocked_policy, shocked_baseline = residuals["shocked"]
        usual_ratio = shocked_policy[_UNSHOCKED] / shocked_baseline[_UNSHOCKED]

        # With many days, the shock stands for one bad day that the log has not seen.
        if "levels" in totals:
            shortfalls = usual_ratio * shocked_baseline - shocked_policy
            bad_day_loss = max(float(shortfalls.max()), 0.0)
            return cls(*gain_interval(totals, residuals, bad_day_loss), baseline)

        # With few days, all of them may be off. The interval stretches to hold the gain at either shift.
        gain, low, high = gain_interval(totals, residuals)
        least_baseline = shocked_baseline[_UNSHOCKED] / _MAX_BASELINE_FALL
        shocked_lifts = (shocked_policy - shocked_baseline) / np.maximum(shocked_baseline, least_baseline)
        shocked_gains = gain + baseline * (shocked_lifts - (usual_ratio - 1))
        return cls(gain, min(low, float(shocked_gains.min())), max(high, float(shocked_gains.max())), baseline)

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
        if self.baseline > 0:
            return max(self.low / self.baseline, -1.0), self.high / self.baseline
        return None
