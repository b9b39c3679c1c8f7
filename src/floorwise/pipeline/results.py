"""What a backtest found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from floorwise.bidders.inferred import Scenario
from floorwise.core.errors import Notice
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.words import BASELINES, SCENARIOS, in_terms, lift_text, price, unit
from floorwise.evaluate.breakdown import Detail, Group
from floorwise.evaluate.gain_sources import BuyerGain
from floorwise.evaluate.limits_met import Watched
from floorwise.evaluate.theory import Bound
from floorwise.policy.provenance import Verdict
from floorwise.read.checks.agreement import Agreement
from floorwise.replay.pricing import RuleUse


@dataclass(frozen=True)
class Backtest:
    """How a policy did on held-out auctions. Revenues are means per auction, unsold ones included.

    Attributes
    ----------
    verdict : {"adopt", "keep", "experiment"}
    reason : str
        Why, such as ``gain``, ``no-gain`` or ``not-enough-data``. ``why`` says it in words.
    baseline : {"no-reserve", "logged-floors", "against"}
    lift, lift_interval
        Over the baseline, 0.05 being 5%, with its 95% interval. None if the baseline earns nothing.
    lift_if_bidders_adjust, lift_if_bidders_adjust_interval, revenue_if_bidders_adjust, sell_rate_if_bidders_adjust
        At first price, the same once bidders have fully adjusted; the plain figures suppose that they don't react.
    constant_reserve, constant_revenue : float
        The best single floor: the training auctions' in a fit, and with hindsight in a backtest.
    ceiling_revenue : float
        What knowing each top bid in advance would earn.
    blind_share : float
        The share of auctions in which a bid hidden by the logged floor could change the result.
    floored_share : float
        The share that ran under a logged floor.
    rules, dead_rules, default_share
        For a table: each rule's ``traffic_share`` and ``revenue_share``; the rules that won no auction; and the
        share of traffic that fell to the catch-all or the default.
    baseline_money : float
        What the baseline brings in over all the scored auctions, a CPM being per thousand.
    days, segments, segment_column
        The ``name``, ``auctions``, ``revenue``, ``baseline_revenue`` and ``lift`` of each day, and of the largest
        values of one feature.
    replay_check : Agreement or None
        How well a replay reproduces the winners and prices that the log records, if it records any.
    buyers : list
        The buyers whose payments change most: each one's ``name``, and its ``share`` of the gain.
    scenarios : list
        Where bidders' values are inferred: each scenario's ``name``, ``lift``, ``lift_interval``, ``revenue`` and
        ``sell_rate``. For an ascending auction, the plain figures are those of the worst case.
    outcomes : list
        Other means, each with a ``name``, ``value`` and ``baseline_value``: filled slots, clicks and the price per
        click; or a buyer's cost and failed tenders.
    winner : {"highest", "lowest"}
        With ``lowest``, floors are ceilings, and revenue is the saving over buying elsewhere.
    multiple_of : str or None
        The column that ``constant_reserve`` and the rules' floors are multiples of.
    bound : Bound or None
        With ``max_bid``, a lower bound on expected revenue per auction, if one applies.
    """

    verdict: Verdict
    reason: str
    why: str
    auction: str
    baseline: str
    revenue: float
    baseline_revenue: float
    lift: float | None
    lift_interval: tuple[float, float] | None
    sell_rate: float
    baseline_sell_rate: float
    constant_reserve: float
    constant_revenue: float
    constant_sell_rate: float
    ceiling_revenue: float
    blind_share: float
    floored_share: float
    currency: str | None
    price_unit: str | None
    test_auctions: int
    test_days: int | None
    first_time: str | None
    last_time: str | None
    features: list[str]
    warnings: list[Notice]
    lift_if_bidders_adjust: float | None
    lift_if_bidders_adjust_interval: tuple[float, float] | None
    revenue_if_bidders_adjust: float | None
    sell_rate_if_bidders_adjust: float | None
    rules: list[RuleUse]
    dead_rules: list[str]
    default_share: float | None
    baseline_money: float
    days: list[Group]
    segment_column: str | None
    segments: list[Group]
    replay_check: Agreement | None
    buyers: list[BuyerGain]
    bound: Bound | None = None
    scenarios: list[Scenario] = field(default_factory=list)
    outcomes: list[Watched] = field(default_factory=list)
    winner: str = "highest"
    multiple_of: str | None = None
    _detail: Detail | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``backtest --json`` prints."""
        return {name: value for name, value in asdict(replace(self, _detail=None)).items() if name != "_detail"}

    def to_frame(self, table: str, library: str | None = None) -> Any:
        """Return a list, such as ``days``, ``segments`` or ``rules``, as a pandas or else Polars dataframe."""
        return as_frame(
            {
                name: getattr(self, name)
                for name in ("days", "segments", "rules", "buyers", "scenarios", "outcomes", "warnings")
            },
            table,
            library,
        )

    def __repr__(self) -> str:
        return f"Backtest({self.verdict}: {self.reason}, lift {lift_text(self.lift, self.lift_interval)})"

    def _repr_html_(self) -> str:
        facts = {f"Lift over {BASELINES[self.baseline]}": lift_text(self.lift, self.lift_interval)}
        facts |= {
            SCENARIOS[each.name].capitalize(): lift_text(each.lift, each.lift_interval) for each in self.scenarios
        }
        facts |= {
            "Revenue per auction": f"{price(self.revenue)}, from {price(self.baseline_revenue)}",
            "Prices in": unit(self.currency, self.price_unit),
            "Sell rate": f"{self.sell_rate:.1%}, from {self.baseline_sell_rate:.1%}",
            "Scored on": f"{self.test_auctions:,} {self.auction} auctions",
        }
        facts = {in_terms(name, self.winner == "lowest"): value for name, value in facts.items()}
        return summary_html(f"Verdict: {self.verdict}. {self.why}", facts, (n.message for n in self.warnings))
