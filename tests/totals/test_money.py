"""Reports in which floors move more than one cell's price. The truth comes from markets of simulated auctions."""

import copy

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.report_markets import DENSE, ReportMarket, Waterfall
from floorwise.totals.flow import Flow
from floorwise.totals.history import History


def varied_report(market, centre, changes=14):
    """Return a report whose floors were drawn anew every second day."""
    rng = np.random.default_rng(market.seed)
    floors = [(centre * market.scale * rng.lognormal(0, 0.4, market.count)).round(2) for _ in range(changes)]
    return pd.concat([market.trade(own)[0] for own in floors for _ in range(2)], ignore_index=True)


def fit(rows, **options):
    if "per" not in options:
        rows = rows.drop(columns="users", errors="ignore")
    return fw.fit(fw.read_log(rows, requests="requests", **options), varied_at_random=True)


def flow_of(rows):
    report = fw.read_log(rows.drop(columns="users", errors="ignore"), requests="requests")
    return Flow.of(History.of(report, None, ()))


def true_lift(market, rows, result):
    old = rows.floor.to_numpy()[-market.count :]
    new = result.policy.predict(market.labels)
    earned = [copy.deepcopy(market).trade(floors)[1][1] for floors in (new, old)]
    return earned[0] / earned[1] - 1


@pytest.mark.parametrize(
    ("flow", "options"),
    [
        ({"tries": 3}, {}),
        ({"tries": 3}, {"per": "users"}),
        ({"tiers": 2, "persistence": 1.0}, {}),
        ({"tiers": 2, "persistence": 0.3}, {}),
        ({"tiers": 3, "persistence": 0.7}, {}),
    ],
    ids=str,
)
def test_floors_that_move_requests_gain_money_and_the_interval_holds_that_gain(flow, options):
    market = Waterfall("second price", 0, count=12, **flow)
    rows = varied_report(market, 0.6 * market.best_floors)
    result = fit(rows, **options)
    lift = true_lift(market, rows, result)
    low, high = result.backtest.lift_interval
    assert lift > 0.03
    assert low <= lift <= high


@pytest.mark.parametrize("persistence", [0.0, 0.5, 1.0])
def test_a_waterfalls_links_are_found_with_their_persistence(persistence):
    market = Waterfall("second price", 1, count=16, tiers=2, persistence=persistence)
    rows = varied_report(market, 0.8 * market.best_floors)
    (link,) = flow_of(rows).links
    names = np.array(History.of(fw.read_log(rows.drop(columns="users"), requests="requests"), None, ()).names)
    assert [name.replace(" A ", " B ") for name in names[link.first]] == list(names[link.second])
    assert link.share == pytest.approx(1, abs=0.2)
    assert link.persistence == pytest.approx(persistence, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_requests_that_stand_still_are_not_seen_to_move(seed):
    market = ReportMarket("hidden shocks", seed, count=24)
    flow = flow_of(varied_report(market, 0.8 * market.best_floors))
    assert (flow.links, flow.retries.any(), flow.is_shrinking.any()) == ([], False, False)


@pytest.fixture(scope="module")
def first_price_report():
    market = ReportMarket("first price", 0, count=12, bidders="never")
    return varied_report(market, 0.6)


def test_matched_requests_under_any_name_are_not_adopted(first_price_report):
    rows = first_price_report
    result = fit(rows.assign(requests=rows.impressions, impressions=(0.8 * rows.impressions).astype(int)))
    assert (result.backtest.verdict, result.backtest.reason) == ("keep", "requests-fall")


@pytest.mark.parametrize("after_fee", [1.0, 0.7])
def test_revenue_that_is_booked_at_the_floor_is_not_adopted(first_price_report, after_fee):
    rows = first_price_report
    result = fit(rows.assign(revenue=after_fee * rows.impressions * rows.floor / 1000))
    assert result.backtest.verdict == "keep"
    assert "booked-at-floor" in {notice.code for notice in result.backtest.warnings}


def test_strong_competition_is_not_credited_with_the_gain_of_lone_bidders():
    holds = []
    for seed in range(4):
        market = ReportMarket(DENSE, seed, count=12)
        rows = varied_report(market, 0.75)
        result = fit(rows)
        low, high = result.backtest.lift_interval
        holds.append(low <= true_lift(market, rows, result) <= high)
    assert sum(holds) >= 3


def test_a_waterfalls_links_are_listed_from_the_top_though_the_lower_is_clearer():
    market = Waterfall("second price", 2, count=6, tiers=3, persistence=0.7)
    upper, lower = flow_of(varied_report(market, 0.6 * market.best_floors)).links
    assert list(upper.second) == list(lower.first)
