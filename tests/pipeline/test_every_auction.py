"""Every command, on each kind of auction."""

import pandas as pd
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.bidders.scenario import Scenario
from floorwise.simulate.sample import draw

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

KINDS = {
    "listings": "--auction position --slots 1,0.55,0.3",
    "buyers": "--auction second-price --per-buyer eager",
    "lots": "--auction ascending --floor opening_price --multiple-of estimate",
    "tenders": "--auction second-price --winner lowest --unsold-value-column outside_cost",
}


def gain(found):
    return (found["scenarios"] or [found])[0]["lift"]


@pytest.mark.parametrize("method", ["auto", "linear", pytest.param("kernel", marks=pytest.mark.slow)])
@pytest.mark.parametrize("market", ["listings", "lots", "tenders"])
def test_fit_backtest_and_explain(cli, market, method):
    cli(f"simulate {market} -n 4000 -o bids.csv")
    cli(f"simulate {market} -n 4000 --first-day 30 -o later.csv")
    assert cli(f"fit bids.csv {KINDS[market]} --method {method} -o model.json --report report.html").status == 0
    assert gain(cli(f"backtest model.json later.csv --json {' '.join(KINDS[market].split()[:2])}").json) > 0.06
    found = cli("explain model.json category=category-1 estimate=500 outside_cost=500 --json").json
    assert found["floor"] > 0 and (found["curve_of"] is None or 0.3 < found["sell_rate"] < 1)


@pytest.mark.slow
@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize("market", KINDS)
def test_a_table_is_exported_and_tested_live(cli, market):
    cli(f"simulate {market} -n 8000 -o bids.csv")
    cli(f"fit bids.csv {KINDS[market]} --for csv -o model.json")
    cli("export model.json --for csv -o floors.csv --force")
    rows = pd.read_csv("bids.csv").head(300)
    assert fw.load("floors.csv").predict(rows) == pytest.approx(fw.load("model.json").predict(rows))
    options = KINDS[market].replace("--multiple-of estimate", "")
    assert cli(f"experiment plan model.json bids.csv {options} --max-loss 0.2 --multiples= -o plan.csv").status == 0
    cli(f"simulate {market} -n 60000 --first-day 30 --under plan.csv -o live.parquet")
    found = cli(f"experiment read live.parquet {options} --plan plan.csv -o best.json --report report.html --json").json
    assert found["verdict"] == "adopt"


@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize("market", KINDS)
def test_a_log_too_large_for_memory_gets_the_same_score(cli, market):
    cli(f"simulate {market} -n 12000 -o bids.parquet")
    assert (
        gain(cli(f"fit bids.parquet {KINDS[market]} --method constant --memory-limit 6MB -o model.json --json").json)
        > 0
    )
    whole, parts = (
        cli(f"backtest model.json bids.parquet {KINDS[market]} --memory-limit {each} --json").json
        for each in ("4GB", "6MB")
    )
    assert parts["revenue"] == pytest.approx(whole["revenue"])


@pytest.mark.parametrize("market", ["listings", "buyers"])
def test_the_nightly_job_publishes(cli, write, market):
    cli(f"simulate {market} -n 20000 --days 7 -o bids.csv")
    rules = (
        'auction = "position"\nslots = [1, 0.55, 0.3]'
        if market == "listings"
        else 'auction = "second-price"\nper_buyer = "eager"'
    )
    write("floorwise.toml", f'logs = "bids.csv"\nlive = "floors.csv"\ntarget = "csv"\n[log]\n{rules}\n')
    assert cli("run floorwise.toml --as-of 2026-01-08 --json").json["action"] == "publish"
    assert ("category" if market == "listings" else "bidder") in fw.load("floors.csv").features


def test_slots_paid_at_their_own_bid_get_two_scenarios_and_clicks_can_be_protected(cli):
    cli("simulate listings -n 8000 -o bids.csv")
    own = cli(f"fit bids.csv {KINDS['listings']} --pricing own --method rules --json").json
    assert own["verdict"] != "adopt" and own["lift"] <= 0 < own["lift_if_bidders_adjust"]
    for method in ("rules", "forest"):
        found = cli(f"fit bids.csv {KINDS['listings']} --min-click-share 0.98 --method {method} --json").json
        clicks = next(each for each in found["outcomes"] if each["name"] == "clicks")
        assert 0.97 < clicks["value"] / clicks["baseline_value"] < 0.995 and found["lift"] > 0.03
    assert "--slots 1,0.5" in cli("audit bids.csv --auction position").err


def test_a_scenario_that_changes_nothing_equals_the_replay_and_one_that_loses_is_named(monkeypatch):
    def scenario(label, factor):
        class Scaled(Scenario):
            name = label
            phrase = f"if bids are {label}"

            def forecast(self, comparison, replayed):
                return comparison.forecast(lambda _, paired: paired.with_amounts(factor * paired.replay.bids.amount))

        return Scaled

    monkeypatch.setattr("floorwise.bidders.registry.FOR_EVERY_AUCTION", [scenario("same", 1), scenario("tiny", 0.1)])
    log = fw.read_log(frame_of(draw("buyers", 3000).rows()), auction="second-price", per_buyer="eager")
    result = fw.fit(log, "constant").backtest
    stay, same, tiny = result.scenarios
    assert (same.lift, tiny.baseline_revenue) == pytest.approx((stay.lift, stay.baseline_revenue / 10))
    assert (result.verdict, result.reason) == ("experiment", "no-gain-if-tiny")
