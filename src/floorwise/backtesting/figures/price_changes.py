"""What floors earn if all prices fall or rise.

The best floor is a multiple of the price level, and that level moves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from floorwise.bidders.inferred import InferredValues
from floorwise.bidders.level.daily import UNUSUAL
from floorwise.bidders.scenario import Scenario
from floorwise.core.findings import Finding
from floorwise.policy.policy import Policy
from floorwise.replay.comparison import Comparison
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem
from floorwise.replay.replay import largest

#: The price levels that are tried, as multiples of the one that was scored.
MULTIPLES = (0.5, 2 / 3, 0.8, 1.0, 1.2, 4 / 3)
#: A larger log is thinned to this many auctions.
_MAX_AUCTIONS = 100_000
#: No lift is given at higher prices if they add more than this to the blind share of the auctions whose floors differ.
_MAX_ADDED_BLIND_SHARE = 0.05
#: How often the gap between two of the multiples is halved, to find where floors break even.
_BISECTIONS = 4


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
    price_changes: list[PriceChange] = field(default_factory=list)
    break_even_fall: float | None = None


@dataclass(frozen=True)
class PriceTrials:
    """A paired replay that can be run at other prices.

    It may be of a sample, or of floors that were fitted again. The ``offset`` is added to each of its lifts, so that
    the one at the scored prices is the lift that the result states.
    """

    part: Problem
    paired: PairedReplay
    offset: float = 0.0

    @classmethod
    def of(cls, comparison: Comparison, scenario: Scenario, policy: Policy, stated: float | None) -> PriceTrials:
        """Set up the auctions in memory, or a sample of them."""
        problem = comparison.problem
        step = 1 if isinstance(scenario, InferredValues) else 1 + len(problem) // _MAX_AUCTIONS
        part = problem.take(slice(None, None, step))
        trials = cls(part, scenario.adapted(replace(comparison.pairing, policy=policy).on(part)))
        unmoved = trials.lift(1.0)
        if unmoved is None or stated is None:
            return trials
        return replace(trials, offset=stated - unmoved)

    def at(self, multiple: float) -> PairedReplay:
        """Return the replay with every bid multiplied. Both sides keep their floors."""
        paired = self.paired
        replay = paired.replay
        bids = replace(replay.bids, amount=replay.bids.amount * multiple)
        return replace(
            paired, replay=replace(replay, bids=bids, floor=replay.floor * multiple), offset=paired.offset * multiple
        )

    def lift(self, multiple: float) -> float | None:
        """Return the lift at those prices, or None if bids that the log lacks would decide it."""
        moved = self.at(multiple)
        if multiple > 1 and _blind_share(moved) > _blind_share(self.paired) + _MAX_ADDED_BLIND_SHARE:
            return None
        baseline = moved.pairs.baseline.sum()
        return float(moved.pairs.earned.sum() / baseline - 1) + self.offset if baseline > 0 else None


def _blind_share(paired: PairedReplay) -> float:
    """Return the mean number of sides that are blind, over the auctions whose floors differ.

    Each side counts, because higher prices lift hidden bids over today's floors, even if the new ones are lower.
    """
    ours = largest(paired.floors).floors
    theirs = largest(paired.baseline).floors
    differs = ~np.isclose(ours, theirs)
    blind_sides = sum(np.count_nonzero(paired.replay.blind(floors) & differs) for floors in (ours, theirs))
    return blind_sides / max(int(np.count_nonzero(differs)), 1)


def seasons_of(trials: PriceTrials, level: float | None) -> Seasons:
    """Try other prices. ``level`` is the scored days' over the usual one."""
    if not trials.part.stated.volume.has_campaigns:
        return Seasons()
    changes = [PriceChange(multiple, trials.lift(multiple)) for multiple in MULTIPLES]
    at_usual = trials.lift(1 / level) if level else None
    return Seasons(level, at_usual, changes, _break_even(trials, changes))


def _break_even(trials: PriceTrials, changes: list[PriceChange]) -> float | None:
    """Return the fall of prices at which floors start to lose, or None if they still gain when prices halve."""
    falls = [change for change in reversed(changes) if change.prices <= 1]
    losing = next((at for at, change in enumerate(falls) if (change.lift or 0.0) < 0), None)
    if losing is None:
        return None
    if losing == 0:  # they lose at the scored prices already
        return 0.0

    low = falls[losing].prices
    high = falls[losing - 1].prices
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if (trials.lift(middle) or 0.0) < 0:
            low = middle
        else:
            high = middle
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
        "{floors} have a lift of {lift:+.1%}. `backtest --prices` tries any other level.",
        {"change": abs(level - 1), "way": "higher" if level > 1 else "lower", "lift": lift},
        allows="experiment" if pays_only_at_a_peak else "adopt",
        is_remark=not pays_only_at_a_peak,
    )
