"""The figures of a backtest, as small records. Each field is a key of its JSON, and docs/json.md says what it means.

Revenues are means for an auction, unsold ones included.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from floorwise.auction.mechanism import Mechanism
from floorwise.backtesting.evaluation import Evaluation
from floorwise.backtesting.figures.segments import Group, groups
from floorwise.backtesting.figures.statement import Segment, statement
from floorwise.backtesting.gain_sources import BuyerGain
from floorwise.bidders.scenario import Scenario
from floorwise.checks.agreement import Agreement
from floorwise.core.arrays import Floats
from floorwise.core.columns import period
from floorwise.core.results import UNLISTED
from floorwise.policy.policy import as_rules
from floorwise.policy.rules import DEFAULT, WILDCARD
from floorwise.policy.scale import Scale
from floorwise.replay.campaigns import CampaignChange

#: Keeps the price of a click defined where there are no clicks.
_TINY = 1e-300


@dataclass(frozen=True)
class Gain:
    """The policy against its baseline, with the bids as they were."""

    baseline: str
    revenue: float
    baseline_revenue: float
    lift: float | None
    lift_interval: tuple[float, float] | None
    sell_rate: float
    baseline_sell_rate: float
    baseline_money: float
    monthly_gain: float | None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Gain:
        """Take the figures from an evaluation."""
        replayed = evaluation.replayed
        tally = evaluation.tally
        baseline_revenue = replayed.baseline_revenue
        return cls(
            baseline=_baseline_name(evaluation),
            revenue=replayed.revenue,
            baseline_revenue=baseline_revenue,
            lift=replayed.estimate.lift,
            lift_interval=replayed.estimate.interval,
            sell_rate=replayed.sell_rate,
            baseline_sell_rate=tally.baseline_sold / evaluation.weight,
            baseline_money=evaluation.traffic.in_all(baseline_revenue),
            monthly_gain=evaluation.traffic.monthly(replayed.revenue - baseline_revenue),
        )


def _baseline_name(evaluation: Evaluation) -> str:
    if evaluation.comparison.pairing.against:
        return "against"
    if evaluation.tally.had_reserve:
        return "logged-floors"
    return "no-reserve"


@dataclass(frozen=True)
class Benchmarks:
    """The best single floor, and the most that any floors could earn."""

    constant_reserve: float
    constant_revenue: float
    constant_sell_rate: float
    ceiling_revenue: float
    multiple_of: str | None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Benchmarks:
        """Take the figures from an evaluation."""
        tally = evaluation.tally
        return cls(
            constant_reserve=as_rules(evaluation.tallier.constant, "One floor").main.default,
            constant_revenue=tally.constant / evaluation.weight,
            constant_sell_rate=tally.constant_sold / evaluation.weight,
            ceiling_revenue=tally.most_possible / evaluation.weight,
            multiple_of=(evaluation.problem.seller.scale or Scale()).multiple_of,
        )


@dataclass(frozen=True)
class Scope:
    """What was scored, and how well the log shows it."""

    auction: str
    winner: str
    currency: str | None
    price_unit: str | None
    test_auctions: int
    test_days: int | None
    first_time: str | None
    last_time: str | None
    features: list[str]
    blind_share: float
    floored_share: float
    replay_check: Agreement | None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Scope:
        """Take the figures from an evaluation."""
        problem = evaluation.problem
        first_time, last_time = period(evaluation.time_range)
        return cls(
            auction=problem.stated.name,
            winner=problem.stated.side.winner,
            currency=problem.currency,
            price_unit=problem.price_unit,
            test_auctions=evaluation.auction_count,
            test_days=evaluation.days,
            first_time=first_time,
            last_time=last_time,
            features=evaluation.policy.features,
            blind_share=evaluation.tally.blind / evaluation.weight,
            floored_share=evaluation.tally.floored / evaluation.tally.traffic,
            replay_check=problem.audit.replay_check,
        )


@dataclass(frozen=True)
class ScenarioResult:
    """What the floors come to in one scenario. Its ``phrase`` and ``basis`` are in the user's words."""

    name: str
    lift: float | None
    lift_interval: tuple[float, float] | None
    revenue: float
    baseline_revenue: float
    sell_rate: float
    monthly_gain: float | None
    phrase: str = field(metadata=UNLISTED, repr=False)
    basis: str = field(metadata=UNLISTED, repr=False)

    @classmethod
    def of(cls, evaluation: Evaluation, scenario: Scenario) -> ScenarioResult:
        """Take the figures from an evaluation."""
        forecast = evaluation.forecasts[scenario.name]
        say = evaluation.problem.words.say
        return cls(
            name=scenario.name,
            lift=forecast.estimate.lift,
            lift_interval=forecast.estimate.interval,
            revenue=forecast.revenue,
            baseline_revenue=forecast.baseline_revenue,
            sell_rate=forecast.sell_rate,
            monthly_gain=evaluation.traffic.monthly(forecast.revenue - forecast.baseline_revenue),
            phrase=say(scenario.phrase),
            basis=say(scenario.basis),
        )


@dataclass(frozen=True)
class OtherMean:
    """A mean over the auctions of something besides revenue, such as ``clicks``, on both sides."""

    name: str
    value: float
    baseline_value: float


@dataclass(frozen=True)
class Breakdown:
    """The gain by day and by segment, in the scenario that is named; the gain by buyer; and what else changes."""

    breakdown_scenario: str
    days: list[Group]
    segment_column: str | None
    segments: list[Segment]
    buyers: list[BuyerGain]
    campaigns: list[CampaignChange]
    outcomes: list[OtherMean]

    @classmethod
    def of(cls, evaluation: Evaluation) -> Breakdown:
        """Take the figures from an evaluation."""
        tally = evaluation.tally
        segments = evaluation.tallier.segments
        rows = []
        if segments and tally.by_segment is not None:
            rows = statement(segments, tally.by_segment, evaluation.traffic, _error_of_model(evaluation))
        return cls(
            breakdown_scenario=evaluation.scenarios.broken_down.name,
            days=[] if evaluation.days is None else groups(evaluation.comparison.pairing.days, tally.by_day),
            segment_column=segments.column if segments else None,
            segments=rows,
            buyers=evaluation.buyers,
            campaigns=list(evaluation.believed.campaigns),
            outcomes=_other_means(evaluation),
        )


def _error_of_model(evaluation: Evaluation) -> float:
    """Return how far the lift may be off if segments follow a model, whose error their own auctions do not show."""
    scenario = evaluation.scenarios.broken_down
    interval = evaluation.forecasts[scenario.name].estimate.interval
    if scenario is evaluation.scenarios.replay or interval is None:
        return 0.0
    low, high = interval
    return (high - low) / 2


def _outcomes(mechanism: Mechanism, means: dict[str, Floats]) -> dict[str, Floats]:
    """Return what a result lists beside revenue. Each mean has two entries: the policy's and the baseline's."""
    if mechanism.side.capabilities.reserve_is_ceiling:
        return {"cost": means["outside"] - means["earned"], "failed_tenders": 1 - means["sold"]}
    if mechanism.capabilities.sells_clicks:
        price = means["paid"] / np.maximum(means["clicks"], _TINY)
        return {"filled_slots": means["filled_slots"], "clicks": means["clicks"], "price_per_click": price}
    return {}


def _other_means(evaluation: Evaluation) -> list[OtherMean]:
    shown = evaluation.forecasts[evaluation.scenarios.shown.name]
    means = {name: sides[:2] for name, sides in evaluation.measures.items()} | {
        "earned": np.array([shown.revenue, shown.baseline_revenue]),
        "sold": np.array([shown.sell_rate, evaluation.tally.baseline_sold / evaluation.weight]),
        "outside": np.full(2, evaluation.tally.outside / evaluation.weight),
    }
    outcomes = _outcomes(evaluation.problem.stated, means)
    if evaluation.tally.paid_out.any():
        outcomes["paid_out"] = evaluation.tally.paid_out / evaluation.weight
    return [OtherMean(name, *sides.tolist()) for name, sides in outcomes.items()]


@dataclass(frozen=True)
class RuleUse:
    """A rule, and its shares of all auctions and all revenue."""

    group: str
    rule: str
    floor: float
    traffic_share: float
    revenue_share: float


@dataclass(frozen=True)
class TableUse:
    """How a table's rules were used. For any other model it is empty."""

    rules: list[RuleUse] = field(default_factory=list)
    dead_rules: list[str] = field(default_factory=list)
    default_share: float | None = None

    @classmethod
    def of(cls, evaluation: Evaluation) -> TableUse:
        """Take the figures from an evaluation."""
        model = evaluation.policy.rules
        tally = evaluation.tally
        if model is None or tally.by_rule is None:
            return cls()
        rules = [
            (table.name, name, floor)
            for table in model.tables
            for name, floor in zip(table.names, table.prices.tolist(), strict=True)
        ]
        shares = (tally.by_rule / [evaluation.weight, tally.by_rules_total or 1.0]).tolist()
        uses = [RuleUse(*rule, *share) for rule, share in zip(rules, shares, strict=True)]
        defaults = [use for use in uses if use.rule == DEFAULT or set(use.rule.split("|")) == {WILDCARD}]
        return cls(
            rules=[use for use in uses if use.rule != DEFAULT or use.traffic_share],
            dead_rules=[use.rule for use in uses if use.rule != DEFAULT and not use.traffic_share],
            default_share=sum(use.traffic_share for use in defaults),
        )
