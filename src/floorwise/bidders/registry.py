"""Which scenarios go with which rules. Outside ``auction``, only this file asks what kind of auction it has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from floorwise.auction.ascending import Ascending
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.lower_limit import MovingLimit
from floorwise.auction.position import Position
from floorwise.auction.second_price import SecondPrice
from floorwise.bidders.automatic.scenarios import BiddersMayReact, BiddersReact
from floorwise.bidders.bids_stay import BiddersIgnore, BidsStay
from floorwise.bidders.first_price.scenarios import AdvertisersAdjust, BiddersAdjust
from floorwise.bidders.inferred import InferredValues
from floorwise.bidders.lots.scenarios import ModelHolds, WorstCase
from floorwise.bidders.scenario import Role, Scenario
from floorwise.replay.problem import ParentProblem, Problem

#: Scenarios that apply under any rules.
FOR_EVERY_AUCTION: list[Callable[[Problem], Scenario]] = []
#: Scenarios with ``own_keys``. Those are in every backtest's JSON, and are null where the scenario does not apply.
WITH_OWN_KEYS: list[type[Scenario]] = [BiddersAdjust]


def scenarios_of(problem: Problem, parent: ParentProblem | None = None) -> Scenarios:
    """Return a problem's scenarios, in the order in which results list them. One must be a ``BidsStay``."""
    parent = parent or ParentProblem(problem)
    scenarios: list[Scenario]
    sale = problem.need_mechanism()
    pricing = sale.pricing_rules if isinstance(sale, MovingLimit) else sale
    match pricing:
        case FirstPrice(rivals=rivals):
            # Too little is known of how firms meet a ceiling for any replay of tenders to prove a saving.
            can_prove = not problem.stated.side.capabilities.reserve_is_ceiling
            adjusting = BiddersAdjust(
                problem, parent, SecondPrice(), sees_rivals=rivals == "known", can_prove=can_prove
            )
            scenarios = [BiddersIgnore(problem), adjusting]
        case Position(pricing="own") as rules:
            truthful = rules.at_vickrey_prices()
            scenarios = [BiddersIgnore(problem), AdvertisersAdjust(problem, parent, truthful, ranking=rules)]
        case Ascending():
            model = ModelHolds(problem, parent, SecondPrice())
            scenarios = [model, WorstCase(problem, model)]
        case _:
            scenarios = [*_campaign_scenarios(problem), BidsStay(problem)]

    scenarios += [make_scenario(problem) for make_scenario in FOR_EVERY_AUCTION]
    return Scenarios(scenarios)


def hides_values(problem: Problem) -> bool:
    """Return whether bids depend on the floor, so that a replay alone cannot show what floors earn."""
    return scenarios_of(problem).inferred is not None


def sells_lots(problem: Problem) -> bool:
    """Return whether a seller's auctions are ascending, so that a catalogue can be priced from them."""
    rules = problem.stated
    return not rules.capabilities.shows_winning_bid and not rules.side.capabilities.reserve_is_ceiling


def _campaign_scenarios(problem: Problem) -> Iterator[Scenario]:
    """Yield a scenario for the campaigns that are known to react, and one for those that may."""
    campaigns = problem.campaigns
    if campaigns and campaigns.are_known_to_react:
        yield BiddersReact(problem, campaigns)
    if campaigns and campaigns.may_react:
        yield BiddersMayReact(problem, campaigns.at_worst(), campaigns.belied)


@dataclass(frozen=True)
class Scenarios:
    """A problem's scenarios, and the ones among them that a step may ask for."""

    all: list[Scenario]

    @property
    def replay(self) -> Scenario:
        """The one in which bids stay as they were."""
        return next(scenario for scenario in self.all if isinstance(scenario, BidsStay))

    @property
    def inferred(self) -> Scenario | None:
        """The first that infers bidders' values, if the log hides them."""
        return next((scenario for scenario in self.all if isinstance(scenario, InferredValues)), None)

    @property
    def shown(self) -> Scenario:
        """The one whose figures and curves are shown first."""
        return self.guide if self.guide.leads else self.replay

    @property
    def broken_down(self) -> Scenario:
        """The one that the days and the segments follow."""
        return self.guide if self.guide.breaks_down else self.replay

    @property
    def at_other_prices(self) -> Scenario:
        """The one that is run again with all prices moved. Where values are inferred, those are what moves."""
        return self.guide if self.guide is self.inferred else self.replay

    @property
    def guide(self) -> Scenario:
        """The one that floors are learned from. Of several that would guide, it is the last."""
        return next((scenario for scenario in reversed(self.all) if scenario.role is Role.GUIDES), self.replay)

    def offering_raise_only(self, reason: str) -> Scenario | None:
        """Return the one that offers floors which are nowhere lower, if a verdict's ``reason`` calls for those.

        It does where floors gain in that scenario alone, or in several and not in the replay. So adding a scenario
        in which they happen to gain too does not take the offer away.
        """
        gains_without_replay = reason == self.replay.if_gain_is_not_here.code
        for scenario in self.all:
            gains_only_here = reason == scenario.if_gain_is_only_here.code
            if scenario.for_raise_only is not None and (gains_only_here or gains_without_replay):
                return scenario
        return None
