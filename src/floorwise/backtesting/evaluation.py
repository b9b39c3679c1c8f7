"""Score a policy against a baseline on every auction of a problem, in each scenario of how bidders behave.

``evaluate`` takes four steps:

1. Pair the policy with its baseline, so that both run on the same auctions.
2. Choose the scenarios.
3. Replay the bids as they were logged. The same pass adds up the sums behind the breakdowns.
4. Ask each scenario for its forecast.

The result is figures alone. ``findings`` turns them into evidence, and ``verdict`` turns that into advice.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.price_changes import PriceTrials, Seasons, seasons_of
from floorwise.backtesting.figures.segments import COUNT
from floorwise.backtesting.figures.slices import find_slice
from floorwise.backtesting.figures.tally import Tallier, Tally
from floorwise.backtesting.gain_sources import BuyerGain, gain_by_buyer
from floorwise.bidders.level.daily import DailyLevels
from floorwise.bidders.registry import Scenarios, scenarios_of
from floorwise.bidders.scenario import Scenario
from floorwise.bidders.unfloored import UnflooredAreTypical
from floorwise.core.arrays import Floats, Times
from floorwise.learn.constant import single_floor
from floorwise.policy.contracts import Contracts
from floorwise.policy.policy import Policy
from floorwise.replay.comparison import Comparison, Forecast, FreeSlice, Pairing
from floorwise.replay.problem import ParentProblem, Problem
from floorwise.replay.replay import lowest
from floorwise.replay.shocks import Shock
from floorwise.replay.what_if import WhatIf

#: A floor counts as lower than the logged one only if it is lower by more than this share.
_MIN_FLOOR_CUT = 0.02
#: A policy counts as lowering floors only if it does so, where bids may be missing, in over this share of auctions.
_MIN_SHARE_LOWERED = 0.02


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """The options of ``evaluate``: what a caller knows beyond the policy and the problem.

    Attributes
    ----------
    against : Policy or None
        The baseline, if it is not the logged floors.
    shock : Shock or None
        The shift of prices that a gain must survive. ``unseen_shock`` gives it.
    parent : ParentProblem or None
        The larger problem that these auctions were held out of.
    free : FreeSlice or None
        The floor-free slice, if it is known and need not be looked for.
    constant : Policy or None
        The best single floor, if it was learned beforehand and is not to be picked with hindsight.
    levels : DailyLevels or None
        The price level on each day of the whole log.
    shipped : Policy or None
        The floors that will run, if they were fitted again after scoring. The trials at other price levels use them.
    by : str or None
        The column that gets a statement for each of its values.
    change : WhatIf or None
        What turns the baseline into the policy, if that is how the policy came about.
    no_other_floors : bool or None
        Whether it is known that no floor runs but the baseline. By default, a user who gives ``against`` has said so.
    """

    against: Policy | None = None
    shock: Shock | None = None
    parent: ParentProblem | None = None
    free: FreeSlice | None = None
    constant: Policy | None = None
    levels: DailyLevels | None = None
    shipped: Policy | None = None
    by: str | None = None
    change: WhatIf | None = None
    no_other_floors: bool | None = None


@dataclass(frozen=True)
class Evaluation:
    """The figures of a policy against its baseline.

    Attributes
    ----------
    forecasts : dict
        Each scenario's forecast, by the scenario's name.
    tallier, tally
        What the result is broken down by, and the sums for those breakdowns.
    weight : float
        The total weight of the auctions, which turns a sum into a mean for an auction.
    auction_count : int
        How many auctions were scored.
    time_range : array or None
        Times that include the first auction's and the last's, if the log has times.
    """

    comparison: Comparison
    scenarios: Scenarios
    forecasts: dict[str, Forecast]
    tallier: Tallier
    tally: Tally
    weight: float
    auction_count: int
    time_range: Times | None
    setup: EvaluationOptions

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
        if self.problem.time is None:
            return None
        auctions_by_day = self.tally.by_day[:, COUNT]
        return int(np.count_nonzero(auctions_by_day))

    @cached_property
    def traffic(self) -> Traffic:
        """What turns a mean for an auction into money."""
        return Traffic.of(self.tally.traffic, self.time_range, self.problem.price_unit)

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
        if levels is None or day is None:
            return seasons_of(self.trials, level=None)
        mean_log_level = levels.on(day).mean()
        return seasons_of(self.trials, level=math.exp(mean_log_level))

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


def evaluate(policy: Policy, problem: Problem, setup: EvaluationOptions) -> Evaluation:
    """Replay the auctions under the policy and the baseline, and ask each scenario for its forecast."""
    auction_count, time_range = problem.extent()
    comparison = compare(policy, problem, setup, time_range)
    scenarios = _choose_scenarios(comparison, setup.parent)

    constant = setup.constant or _best_constant_in_hindsight(problem, scenarios.guide)
    tallier = Tallier.of(policy, constant, problem, setup.by)
    replayed, sums = comparison.replayed(also=tallier)

    forecasts = {scenario.name: scenario.forecast(comparison, replayed) for scenario in scenarios.all}

    # Where a replay's days and segments would mislead, those of the guiding scenario take their place.
    tally = Tally.among(sums)
    if scenarios.broken_down is not scenarios.replay:
        outcomes = scenarios.broken_down.outcomes(comparison)
        tally = tally.broken_down_as(outcomes, tallier)

    return Evaluation(
        comparison=comparison,
        scenarios=scenarios,
        forecasts=forecasts,
        tallier=tallier,
        tally=tally,
        weight=float(sums["weight"]),
        auction_count=auction_count,
        time_range=time_range,
        setup=setup,
    )


def compare(policy: Policy, problem: Problem, setup: EvaluationOptions, time_range: Times | None) -> Comparison:
    """Pair the policy with its baseline, on auctions whose times lie in that range."""
    pairing = Pairing(
        policy=policy,
        against=setup.against,
        free=setup.free or find_slice(problem),
        shock=setup.shock,
        days=_days_spanned(time_range),
        change=setup.change,
    )
    return Comparison(pairing, problem)


def _choose_scenarios(comparison: Comparison, parent: ParentProblem | None) -> Scenarios:
    """Return the scenarios of the problem, suited to the floors that are compared."""
    general = scenarios_of(comparison.problem, parent)
    chosen = [scenario.for_comparison(comparison) for scenario in general.all]

    # The unfloored auctions are replayed with their bids as logged, so they add nothing where floors are learned from
    # a model of how bids change.
    if general.guide is general.replay:
        unfloored = _unfloored_scenario(comparison, parent)
        if unfloored is not None:
            chosen.append(unfloored)
    return Scenarios(chosen)


def _best_constant_in_hindsight(problem: Problem, guide: Scenario) -> Policy:
    """Return the single floor that earns most on the scored auctions. One floor cannot follow a table of limits."""
    seller = replace(problem.seller, contracts=Contracts())
    return single_floor(guide.auctions(), seller)


def _unfloored_scenario(comparison: Comparison, parent: ParentProblem | None) -> Scenario | None:
    """Return the scenario that scores lower floors on auctions which happened to have none, as in an outage.

    Return None if the policy hardly lowers floors, or if the log has no such auctions.
    """
    problem = comparison.problem
    has_random_slice = comparison.pairing.free is not None  # which is better evidence, and is in the replay already
    if has_random_slice or problem.floor is None:
        return None

    paired = comparison.sample
    is_lowered = paired.replay.blind(lowest(paired.floors) * (1 + _MIN_FLOOR_CUT))
    lowers_floors = is_lowered.mean() > _MIN_SHARE_LOWERED
    if not lowers_floors:
        return None

    # The outage may lie in the training days, so look in the whole log.
    whole = parent.whole if parent else problem
    outage = find_slice(whole, must_be_random=False)
    if outage is None:
        return None
    unfloored = whole.take(whole.hiding_floors == 0)
    return UnflooredAreTypical(problem, unfloored, outage.usual_floors)


def _days_spanned(time_range: Times | None) -> Times:
    """Return every day from the first to the last. A log without times counts as one day."""
    if time_range is None:
        return np.zeros(1, "datetime64[D]")
    first = time_range.min().astype("datetime64[D]")
    last = time_range.max().astype("datetime64[D]")
    return np.arange(first, last + np.timedelta64(1, "D"))
