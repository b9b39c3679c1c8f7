"""Bidders who keep a budget or a target."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.reacting import drawn, fitted, history, truth_of
from benchmarks.trials import frame_of
from floorwise.auction.bid_order import falling_order
from floorwise.auction.bids import PAID_WORTH, WON_WORTH, Bids
from floorwise.auction.buyer_rules import BUYER_RULES
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.strategies import Strategy
from floorwise.auction.worth import curves_of_worth
from floorwise.bidders.automatic.responses import Response, strategies_shown
from floorwise.simulate.paced import PacedMarket, by_segment

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

S = {"auction": "second-price"}
TIMES = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(14_000) * 86.4, "s")


def scenario(result, name="bidders-react"):
    return next(each for each in result.scenarios if each.name == name)


def codes(result):
    return [warning.code for warning in result.warnings]


def prices(bids, floor):
    ranked = np.sort(bids)
    return np.maximum(ranked[:, -2], floor) * (ranked[:, -1] >= floor) * (ranked[:, -1] > 0)


def paced_to(budgets, values, floor):
    scale = np.ones(4)
    for _ in range(150):
        spent = np.bincount((values * scale).argmax(axis=1), prices(values * scale, floor), 4)
        scale *= np.clip(budgets / np.maximum(spent, 1), 0.5, 2) ** 0.15
    return values * scale


def aimed_at(share, values, floor):
    scale = np.ones(6)
    for _ in range(60):
        winner, paid = (values * scale).argmax(axis=1), prices(values * scale, floor)
        won = values[np.arange(len(values)), winner] * (paid > 0) + values.max(axis=1) * (paid == 0) * (floor == 0)
        scale *= (share * np.bincount(winner, won, 6) / np.bincount(winner, paid, 6)) ** 0.5
    return values * scale


@pytest.fixture
def budgets(by_bid, rng):
    def rows(share):
        daily, floor = np.array([100.0, 150, 200, 250]), 1.2 * (rng.random((14, 1000)) < share)
        values = rng.lognormal(0, 0.7, (14, 1000, 4)) * (rng.random((14, 1000, 4)) < 0.5)
        bids = np.concatenate([paced_to(daily, *day) for day in zip(values, floor, strict=True)])
        arms = {"arm": np.where(floor.ravel() > 0, "new", "control"), "floor": floor.ravel()} if share else {}
        return by_bid(np.where(bids > 0, bids, np.nan), daily_budget=np.tile(daily, (14_000, 1)), time=TIMES, **arms)

    return rows


def test_no_floor_raises_what_spent_budgets_pay(budgets):
    rows = budgets(0)
    log = fw.read_log(rows, **S)
    found = fw.backtest(1.2, log)
    assert (found.verdict, scenario(found).lift) == ("keep", pytest.approx(0, abs=0.005))
    assert found.lift > 0.2
    assert all(each.at_budget and each.wins < each.baseline_wins for each in found.campaigns)
    assert fw.fit(log, target="csv").backtest.verdict == "keep"
    blind = fw.read_log(rows.drop(columns="daily_budget"), **S)
    assert fw.backtest(1.2, blind).verdict == "experiment"
    assert fw.backtest(1.2, fw.read_log(rows, **S, strategy="fixed")).verdict == "adopt"
    loose = fw.read_log(rows.assign(daily_budget=1.1 * 1.1 * rows.daily_budget), **S, strategy="budget")
    assert 0.1 < scenario(fw.backtest(1.2, loose)).lift <= 0.21 + 1e-3


def test_a_sampled_log_spends_its_budgets_by_its_weights(budgets):
    rows = budgets(0).query("auction_id % 4 == 0").assign(stands_for=4)
    found = fw.backtest(1.2, fw.read_log(rows, **S, weight="stands_for"))
    assert scenario(found).lift == pytest.approx(0, abs=0.01)


def test_a_split_by_auction_among_spent_budgets_has_no_winner(budgets, cli):
    budgets(0.2).to_csv("test.csv", index=False)
    line = "experiment read test.csv --auction second-price --json"
    found = cli(line).json
    assert (found["lift"], found["warnings"][-1]["code"]) == (pytest.approx(0, abs=0.01), "shared-bidders")
    assert found["verdict"] != "adopt"
    assert cli(line, "--exclude", "daily_budget").json["reason"] == "shared-bidders"
    assert cli(line, "--design", "budget-split").json["verdict"] == "adopt"


def test_the_settled_replay_matches_bidders_who_aim_at_a_return(by_bid, rng):
    values = rng.lognormal(0, 0.5, (14_000, 6)) * (rng.random((14_000, 6)) < 0.35)
    bids = aimed_at(0.7, values, 0)
    truth = prices(aimed_at(0.7, values, 1.0), 1.0).sum() / prices(bids, 0).sum() - 1
    rows = by_bid(np.where(bids > 0, bids, np.nan), strategy=np.full(bids.shape, "tROAS"), time=TIMES)
    for options in ({}, {"memory_limit": "2MB"}):
        found = fw.backtest(1.0, fw.read_log(rows, **S, **options))
        assert (found.verdict, scenario(found).lift) == ("keep", pytest.approx(truth, abs=0.015))
    assert truth < -0.1 < 0.2 < found.lift
    assert fw.fit(fw.read_log(rows, **S), "constant").policy.predict({})[0] < 0.5


def simulated(seed, slots=(1.0,), mix=(0.4, 0.25, 0.1, 0.2, 0.05), days=14, shock=0.04):
    rng = np.random.default_rng(seed)
    market = PacedMarket.draw(rng, 2500, slots, mix)
    market.shock = shock
    rows = frame_of(market.rows(list(market.run(rng, days, by_segment(np.zeros(8))))))
    return market, rows, {"auction": "position", "slots": slots} if len(slots) > 1 else S


def true_lift(market, policy):
    tables = [policy.rules.main]
    return (
        market.settled_revenue(market.priced_by(tables), 1, 10) / market.settled_revenue(market.priced_by([]), 1, 10)
        - 1
    )


@pytest.mark.slow
@pytest.mark.parametrize(("slots", "options"), [((1.0,), {}), ((1.0, 0.5), {}), ((1.0,), {"per_buyer": "eager"})])
def test_floors_for_the_settled_market_beat_plain_ones_in_the_simulator(slots, options):
    market, rows, rules = simulated(3, slots, (0.3, 0.2, 0.1, 0.4, 0))
    settled, plain = (
        fw.fit(fw.read_log(rows, **rules, **options, **more), fields="category") for more in ({}, {"strategy": "fixed"})
    )
    truth = true_lift(market, settled.policy)
    assert scenario(settled.backtest).lift == pytest.approx(truth, abs=0.025)
    assert truth > max(true_lift(market, plain.policy), 0.01)


@pytest.mark.parametrize("method", ["constant", "linear", "forest"])
def test_every_method_learns_for_it_within_the_limits(method):
    _, rows, rules = simulated(4, days=5)
    result = fw.fit(fw.read_log(rows, **rules), method, min_floor=0.2, max_floor=0.9)
    floors = result.policy.predict(rows[:500])
    assert 0.2 <= floors.min() <= floors.max() <= 0.9
    assert scenario(result.backtest).lift > 0.01


def test_signs_of_automatic_bidding_ask_for_a_test_and_fixed_bidders_show_none():
    _, rows, rules = simulated(5)
    found = fw.fit(fw.read_log(rows, **rules, exclude="strategy,daily_budget"), fields="category").backtest
    assert (found.verdict, [each.name for each in found.scenarios]) == (
        "experiment",
        ["bidders-may-react", "bids-stay"],
    )
    assert "automatic-bidders" in codes(found)
    _, rows, rules = simulated(5, mix=(1, 0, 0, 0, 0), days=28, shock=0.15)
    found = fw.fit(fw.read_log(rows, **rules, exclude="strategy,daily_budget"), fields="category").backtest
    assert (found.verdict, found.scenarios) == ("adopt", [])


def test_strategies_are_refused_where_they_cannot_apply_and_left_out_at_first_price(budgets):
    rows = budgets(0)
    for options, words in [
        ({"auction": "ascending", "strategy": "target"}, "not lots"),
        ({**S, "strategy": "bidder"}, "Write one of"),
        ({**S, "strategy": "tragte"}, "strategy="),
    ]:
        with pytest.raises(fw.InputError, match=words):
            fw.read_log(rows, **options)
    assert "reactions-left-out" in codes(fw.backtest(0.3, fw.read_log(rows[:6000], auction="first-price")))


def test_the_order_of_bids_is_that_of_a_stable_sort(rng):
    starts = np.append(0, np.cumsum(rng.integers(6, size=200)))
    amount = rng.integers(4, size=starts[-1]).astype(float)
    owner = np.repeat(np.arange(200), np.diff(starts))
    assert (falling_order(amount, starts) == np.lexsort((-amount, owner))).all()


def test_curves_of_worth_count_each_sale_by_its_winner(rng):
    amount = -np.sort(-rng.lognormal(size=(300, 3)))
    paid, won = rng.random((2, 300, 3))
    bids = Bids(amount.ravel(), np.arange(0, 901, 3), numbers={PAID_WORTH: paid.ravel(), WON_WORTH: won.ravel()})

    def worth(reserves):
        left = np.where(amount >= reserves, amount, 0)
        winner = np.arange(300), left.argmax(axis=1)
        price = np.maximum(np.sort(left)[:, -2], reserves[winner])
        return (paid[winner] * price + won[winner]) * left.any(axis=1)

    reserves = rng.lognormal(-0.5, 1, (300, 3))
    common = curves_of_worth(SecondPrice(), bids).earned(reserves[:, 0])
    assert common == pytest.approx(worth(np.tile(reserves[:, :1], 3)))
    own = BUYER_RULES["eager"].own_curves(bids, reserves.ravel()).earned(reserves.ravel()).reshape(300, 3)
    for place in range(3):
        assert own[:, place] == pytest.approx(worth(reserves) - worth(np.where(np.arange(3) == place, 1e9, reserves)))


def test_answers_to_a_change_of_floors_show_each_strategy(rng):
    level, traffic = rng.normal(0, 0.05, (2, 14))
    share = np.where(np.arange(14) < 7, -0.7, -0.5)

    def days(moves, spend):
        noisy = level + moves + rng.normal(0, 0.02, 14)
        figures = zip(noisy, share, spend + rng.normal(0, 0.015, 14), traffic, strict=True)
        names = ("level", "paid_share", "spend", "traffic")
        return [Response(day=at, variance=4e-4, **dict(zip(names, row, strict=True))) for at, row in enumerate(figures)]

    responses = {
        f"{kind}-{at}": days(-share * (kind == "target"), traffic + share)
        for kind in ("fixed", "target")
        for at in range(4)
    }
    shown = strategies_shown(responses | {"budget-0": days(-0.5 * share, np.zeros(14))})
    assert all(strategy is Strategy[name[:-2].upper()] for name, strategy in shown.items())
    assert len(shown) >= 8


@pytest.mark.parametrize("design", ["switchback", "cluster", "budget-split"])
def test_each_design_writes_who_runs_which_arm(cli, design):
    cli("simulate paced -n 20000 --days 10 -o log.parquet")
    line = "experiment plan 0.4 log.parquet --auction second-price --max-loss 0.1 -o plan.csv --json"
    found = cli(line, "--design", design, *["--unit", "category"] * (design == "cluster")).json
    schedule = pd.read_csv(found["schedule"])
    assert (found["recommended"], len(fw.load("plan.csv").rules.tables)) == ("switchback", 1)
    assert schedule.arm.value_counts().to_dict() == {arm["name"]: len(schedule) // 2 for arm in found["arms"]}
    assert "other-design" in cli(line).err + str(cli(line).json["warnings"])


def test_a_switchback_leaves_out_the_day_after_each_switch(cli):
    cli("simulate paced -n 10000 --days 10 -o log.parquet")
    cli("experiment plan 0.4 log.parquet --auction second-price --design switchback --max-loss 0.1 -o plan.csv")
    cli(
        "simulate paced -n 32000 --days 32 --first-day 10 --under plan.csv --schedule plan-schedule.csv -o live.parquet"
    )
    found = cli("experiment read live.parquet --auction second-price --plan plan.csv --design switchback --json").json
    arms = pd.read_csv("plan-schedule.csv").arm[:16]
    assert found["auctions"] == pytest.approx(1000 * (32 - (arms != arms.shift()).sum()), rel=0.05)
    assert (found["unit"], found["lift_interval"] is not None) == ("period", True)


@pytest.mark.slow
def test_the_nightly_job_goes_by_the_settled_figure(cli, write):
    Path("logs").mkdir()
    write(
        "floorwise.toml",
        'logs = "logs"\nlive = "floors.csv"\ntarget = "csv"\nfields = "category"\n[log]\nauction = "second-price"\n',
    )
    cli("simulate paced -n 42000 --days 7 -o logs/week.parquet --under 0")
    night = cli("run floorwise.toml --as-of 2026-01-08 --json").json
    assert (night["action"], night["evidence"]["scenarios"][0]["name"]) == ("publish", "bidders-react")
    truth = cli("simulate paced -n 18000 --days 3 --first-day 7 --under floors.csv -o logs/more.parquet --json").json
    total = cli("run floorwise.toml --as-of 2026-01-11 --json").json["ledger"]["total"]
    assert total["rests_on_model"]
    assert total["lift_interval"][0] < truth["settled_lift"] < total["lift_interval"][1]


@pytest.mark.parametrize("strategy", ["budget", "target"])
def test_many_small_campaigns_react_as_a_few_large_ones_do(by_bid, rng, strategy):
    bids = rng.lognormal(0, 0.6, (14_000, 4))
    bids[:, 1:][rng.random((14_000, 3)) < 0.3] = np.nan
    few = by_bid(bids, time=TIMES)
    many = few.assign(bidder=few.bidder + "-" + (few.auction_id % 100).astype(str))
    large, small = (fw.backtest(0.35, fw.read_log(rows, **S, strategy=strategy)) for rows in (few, many))
    assert (small.verdict, small.lift > 0.008) == ("keep", True)
    assert scenario(small).lift == pytest.approx(scenario(large).lift, abs=0.002)
    assert sum(each.bid_change != 0 for each in small.campaigns) > 15


def test_a_budget_split_is_sized_in_auctions_if_the_log_has_no_times(cli, by_bid, rng):
    by_bid(rng.uniform(0, 1, (1000, 3))).to_csv("log.csv", index=False)
    line = "experiment plan 0.4 log.csv --auction second-price --design budget-split -o plan.csv"
    found = cli(f"{line} --json").json
    assert found["auctions_needed"] > 1000 and found["days_needed"] is None and found["worst_loss"] < 0.02
    assert "slow-test" not in [warning["code"] for warning in found["warnings"]]
    assert f"takes about {found['auctions_needed']:,} auctions" in cli(line).out


def test_the_interval_holds_the_lift_of_campaigns_that_take_back_less_than_the_model_does():
    market, rng = drawn(111)
    result, floors = fitted(market, history(market, rng))
    market.leaving = 0.0
    low, high = scenario(result).lift_interval
    assert low < scenario(result).lift < truth_of(market, days=16)(floors) < high
