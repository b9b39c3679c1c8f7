"""``evaluate``: a policy against a baseline on every auction of a problem, in each of its scenarios."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.price_changes import PriceTrials, Seasons, seasons_of
from floorwise.backtesting.figures.slices import find_slice
from floorwise.backtesting.figures.tally import Tallier, Tally
from floorwise.backtesting.gain_sources import BuyerGain, gain_by_buyer
from floorwise.bidders.level.daily import DailyLevels
from floorwise.bidders.registry import Scenarios, scenarios_of
from floorwise.bidders.scenario import Scenario
from floorwise.bidders.unfloored import UnflooredSpeak
from floorwise.core.arrays import Floats, Times
from floorwise.learn.constant import single_floor
from floorwise.policy.contracts import Contracts
from floorwise.policy.policy import Policy
from floorwise.replay.comparison import Comparison, Forecast, FreeSlice, Pairing
from floorwise.replay.problem import Excerpt, Problem
from floorwise.replay.replay import lowest
from floorwise.replay.shocks import Shock
from floorwise.replay.what_if import WhatIf

_HARDLY_LOWER = 0.02  # of a floor, or of the auctions


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a caller knows beyond the policy and the problem.

    Attributes
    ----------
    against : Policy or None
        The baseline, if it is not the logged floors.
    shock : Shock or None
        The shift of prices that a gain must survive. ``unseen_shock`` gives it.
    excerpt : Excerpt or None
        The larger problem that these auctions were held out of.
    free : FreeSlice or None
        The floor-free slice, if it is known and need not be looked for.
    constant : Policy or None
        The best single floor, if it was learned beforehand and is not to be picked with hindsight.
    levels : DailyLevels or None
        The price level on each day of the whole log.
    shipped : Policy or None
        The floors that will run, if they are not quite those that are scored. It is they that meet other prices.
    by : str or None
        The column that gets a statement for each of its values.
    change : WhatIf or None
        What turns the baseline into the policy, if that is how the policy came about.
    no_other_floors : bool or None
        Whether it is known that no floor runs but the baseline. By default, a user who gives ``against`` has said so.
    """

    against: Policy | None = None
    shock: Shock | None = None
    excerpt: Excerpt | None = None
    free: FreeSlice | None = None
    constant: Policy | None = None
    levels: DailyLevels | None = None
    shipped: Policy | None = None
    by: str | None = None
    change: WhatIf | None = None
    no_other_floors: bool | None = None


@dataclass(frozen=True)
class Evaluation:
    """What a policy comes to: a forecast for each scenario by its name, and the sums behind the breakdowns."""

    comparison: Comparison
    scenarios: Scenarios
    forecasts: dict[str, Forecast]
    tallier: Tallier
    tally: Tally
    weight: float
    extent: tuple[int, Times | None]
    setup: Setup

    @property
    def problem(self) -> Problem:
        """What the policy was scored on."""
        return self.comparison.problem

    @property
    def policy(self) -> Policy:
        """What was scored."""
        return self.comparison.pairing.policy

    @property
    def replayed(self) -> Forecast:
        """The forecast with the bids as they were."""
        return self.forecasts[self.scenarios.replay.name]

    @property
    def believed(self) -> Forecast:
        """The forecast in the scenario that floors are learned from."""
        return self.forecasts[self.scenarios.guide.name]

    @property
    def days(self) -> int | None:
        """On how many days there were auctions, if they have times."""
        return None if self.problem.time is None else int(np.count_nonzero(self.tally.by_day[:, 0]))

    @cached_property
    def traffic(self) -> Traffic:
        """What turns a mean for an auction into money."""
        return Traffic.of(self.tally.traffic, self.extent[1], self.problem.price_unit)

    @cached_property
    def trials(self) -> PriceTrials:
        """The replay that is run at other prices."""
        scenario = self.scenarios.at_other_prices
        lift = self.forecasts[scenario.name].estimate.lift
        return PriceTrials.of(self.comparison, scenario, self.setup.shipped or self.policy, lift)

    @cached_property
    def seasons(self) -> Seasons:
        """How the result depends on the price level."""
        levels = self.setup.levels
        day = self.problem.auctions.day
        level = None if levels is None or day is None else math.exp(levels.on(day).mean())
        return seasons_of(self.trials, level)

    @cached_property
    def buyers(self) -> list[BuyerGain]:
        """The buyers whose payments change most."""
        if self.tally.by_buyer is None:
            return []
        return gain_by_buyer(self.tallier.buyers, self.tally.by_buyer / self.weight)

    @property
    def measures(self) -> dict[str, Floats]:
        """The mean of each of the mechanism's measures: under the policy, under the baseline, and with no floor."""
        if self.tally.measures is None:
            return {}
        return dict(zip(self.tallier.measures, self.tally.measures / self.weight, strict=True))


def evaluate(policy: Policy, problem: Problem, setup: Setup) -> Evaluation:
    """Replay the auctions under the policy and the baseline, and ask each scenario for its forecast."""
    scenarios = scenarios_of(problem, setup.excerpt)
    count, ends = problem.extent()
    free = setup.free or find_slice(problem)
    pairing = Pairing(policy, setup.against, free, setup.shock, _days_spanned(ends), setup.change)
    comparison = Comparison(pairing, problem)
    chosen = (scenario.for_comparison(comparison) for scenario in scenarios.all)
    scenarios = Scenarios([*chosen, *_by_accident(comparison, scenarios, setup.excerpt)])
    tallier = Tallier.of(
        policy,
        setup.constant or single_floor(scenarios.guide.auctions(), replace(problem.seller, contracts=Contracts())),
        problem,
        setup.by,
    )
    replayed, sums = comparison.replayed(also=tallier)
    forecasts = {scenario.name: scenario.forecast(comparison, replayed) for scenario in scenarios.all}
    tally = Tally.among(sums)
    if scenarios.broken_down is not scenarios.replay:
        tally = tally.broken_down_as(scenarios.broken_down.outcomes(comparison), tallier.segments)
    return Evaluation(comparison, scenarios, forecasts, tallier, tally, float(sums["weight"]), (count, ends), setup)


def _by_accident(comparison: Comparison, scenarios: Scenarios, excerpt: Excerpt | None) -> Iterator[Scenario]:
    """Yield a scenario if floors go where the scored auctions are blind, and some days without floors are not."""
    problem = comparison.problem
    if comparison.pairing.free or scenarios.guide is not scenarios.replay or problem.floor is None:
        return
    whole = excerpt.whole if excerpt else problem
    paired = comparison.sample
    is_lower = paired.replay.blind(lowest(paired.floors) * (1 + _HARDLY_LOWER))
    if is_lower.mean() > _HARDLY_LOWER and (accident := find_slice(whole, must_be_random=False)):
        yield UnflooredSpeak(problem, whole.take(whole.hiding_floors == 0), accident.usual_floors)


def _days_spanned(ends: Times | None) -> Times:
    if ends is None:
        return np.zeros(1, "M8[D]")
    return np.arange(ends.min().astype("M8[D]"), ends.max().astype("M8[D]") + 1)
