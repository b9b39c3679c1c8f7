"""The keys that a backtest takes from its parts, with their types. docs/json.md says what each means."""

from __future__ import annotations

from floorwise.backtesting.figures.breakdown import OtherMean, RuleUse
from floorwise.backtesting.figures.price_changes import PriceChange
from floorwise.backtesting.figures.segments import Group
from floorwise.backtesting.figures.statement import Segment
from floorwise.backtesting.gain_sources import BuyerGain
from floorwise.checks.agreement import Agreement
from floorwise.core.results import JudgedResult
from floorwise.replay.campaigns import CampaignChange


class BacktestKeys(JudgedResult):
    """What an editor and a type checker know of a ``Backtest``. A test compares these with the parts' own fields."""

    # Gain
    baseline: str
    revenue: float
    sell_rate: float
    baseline_sell_rate: float
    baseline_money: float
    monthly_gain: float | None

    # Benchmarks
    constant_reserve: float
    constant_revenue: float
    constant_sell_rate: float
    ceiling_revenue: float
    multiple_of: str | None

    # Scope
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

    # Breakdown
    breakdown_scenario: str
    days: list[Group]
    segment_column: str | None
    segments: list[Segment]
    buyers: list[BuyerGain]
    campaigns: list[CampaignChange]
    outcomes: list[OtherMean]

    # Seasons
    price_level: float | None
    lift_at_usual_prices: float | None
    price_changes: list[PriceChange]
    break_even_fall: float | None

    # TableUse
    rules: list[RuleUse]
    dead_rules: list[str]
    default_share: float | None

    # The scenarios' own keys
    lift_if_bidders_adjust: float | None
    lift_if_bidders_adjust_interval: tuple[float, float] | None
    revenue_if_bidders_adjust: float | None
    sell_rate_if_bidders_adjust: float | None
