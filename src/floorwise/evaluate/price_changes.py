"""What floors earn if all prices fall or rise.

The best floor is a multiple of the price level, and that level moves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from floorwise.bidders.level.daily import UNUSUAL
from floorwise.bidders.registry import Scenarios
from floorwise.core.dates import DAY, DAYS_IN_A_MONTH
from floorwise.core.findings import Finding
from floorwise.core.prices import as_money
from floorwise.policy.policy import Policy
from floorwise.pose.problem import Problem
from floorwise.replay.comparison import Comparison
from floorwise.replay.paired import PairedReplay

MULTIPLES = (0.5, 2 / 3, 0.8, 1.0, 1.2, 4 / 3)
_MOST_AUCTIONS = 100_000
_HARDLY_BLINDER = 0.05  # of the auctions whose floors differ


@dataclass(frozen=True)
class PriceChange:
    """The lift if all ``prices`` are this many times those that were scored."""

    prices: float
    lift: float | None


@dataclass(frozen=True)
class Seasons:
    """How a result depends on the price level. Each field is a key of the JSON."""

    price_level: float | None = None
    lift_at_usual_prices: float | None = None
    monthly_gain: float | None = None
    price_changes: list[PriceChange] = field(default_factory=list)
    break_even_fall: float | None = None


@dataclass(frozen=True)
class PriceTrials:
    """A paired replay that can be run at other prices, and how many months' traffic it stands for."""

    part: Problem
    paired: PairedReplay
    months: float | None

    @classmethod
    def of(cls, comparison: Comparison, scenarios: Scenarios, policy: Policy) -> PriceTrials:
        """Set up the auctions in memory, or a sample of them. Where values are inferred, those are what moves."""
        problem = comparison.problem
        step = 1 if scenarios.inferred else 1 + len(problem) // _MOST_AUCTIONS
        part = problem.take(slice(None, None, step))
        paired = scenarios.guide.adapted(replace(comparison.pairing, policy=policy).on(part))
        days = 0.0 if problem.time is None else float(np.ptp(problem.auctions.ticks)) / DAY
        days += float(
            not (problem.time is None or (problem.auctions.ticks % DAY).any())
        )  # dates leave out the last day
        months = days / DAYS_IN_A_MONTH * problem.sample_share / step if days > 0.9 else None
        return cls(part, paired, months)

    def at(self, multiple: float) -> PairedReplay:
        """Return the replay with every bid multiplied. Both sides keep their floors."""
        paired = self.paired
        replay = paired.replay
        bids = replace(replay.bids, amount=replay.bids.amount * multiple)
        return replace(
            paired, replay=replace(replay, bids=bids, floor=replay.floor * multiple), offset=paired.offset * multiple
        )

    def lift(self, multiple: float) -> float | None:
        """Return the lift at those prices."""
        pairs = self.at(multiple).pairs
        return float(pairs.earned.sum() / base - 1) if (base := pairs.baseline.sum()) > 0 else None

    def can_tell(self, multiple: float) -> bool:
        """Return whether the log shows the bids that matter there. Higher prices would lift hidden ones over floors."""
        return multiple <= 1 or self.at(multiple).blind_share <= self.paired.blind_share + _HARDLY_BLINDER

    def as_monthly_money(self, total: float) -> float | None:
        """Return what a total over these auctions comes to in a month, if their span and price unit are known."""
        unit = self.part.price_unit
        return as_money(total, unit) / self.months if self.months and unit else None


def seasons_of(trials: PriceTrials, level: float | None, settled_share: float) -> Seasons:
    """Try other prices. ``level`` is the scored days' over the usual one, and ``settled_share`` of the gain lasts."""
    usual = trials.at(1 / (level or 1.0)).pairs
    monthly_gain = trials.as_monthly_money(settled_share * float(usual.earned.sum() - usual.baseline.sum()))
    if not trials.part.stated.volume.has_campaigns:
        return Seasons(monthly_gain=monthly_gain)
    changes = [PriceChange(own, trials.lift(own) if trials.can_tell(own) else None) for own in MULTIPLES]
    at_usual = trials.lift(1 / level) if level else None
    return Seasons(level, at_usual, monthly_gain, changes, _break_even(trials, changes))


def _break_even(trials: PriceTrials, changes: list[PriceChange]) -> float | None:
    """Return the fall of prices at which floors start to lose, or None if they still gain when prices halve."""
    falls = [change for change in reversed(changes) if change.prices <= 1]
    losing = next((at for at, change in enumerate(falls) if (change.lift or 0.0) < 0), None)
    if not losing:
        return None if losing is None else 0.0
    low = falls[losing].prices
    high = falls[losing - 1].prices
    for _ in range(4):
        middle = (low + high) / 2
        low, high = (middle, high) if (trials.lift(middle) or 0.0) < 0 else (low, middle)
    return 1 - (low + high) / 2


def check_season(seasons: Seasons) -> Iterator[Finding]:
    """Yield a finding if the scored days are unlike the rest. Floors that pay only at a peak are not adopted."""
    level = seasons.price_level
    lift = seasons.lift_at_usual_prices
    if level is None or lift is None or abs(math.log(level)) <= UNUSUAL:
        return
    pays_only_at_a_peak = level > 1 and lift <= 0
    yield Finding(
        "unusual-prices",
        "Prices on the scored days are {change:.0%} {way} than is usual in this log. At the usual prices these "
        "{floors} "
        "have a lift of {lift:+.1%}. `backtest --prices` tries any other level.",
        {"change": abs(level - 1), "way": "higher" if level > 1 else "lower", "lift": lift},
        allows="experiment" if pays_only_at_a_peak else "adopt",
    )
