"""An exchange's business: contracts, shares, seasons, statements, and logs that were made under floors."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import floorwise as fw
from floorwise.bidders import registry
from floorwise.bidders.scenario import Scenario
from floorwise.core.frames import as_table

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

LEVELS = {"a": 1.0, "b": 2.0, "c": 4.0}


@pytest.fixture
def market(rng, by_bid):
    """Four weeks of two uniform bidders, whose best floor is half their highest value."""

    def rows(count=12_000, season=lambda day: 1.0, floor=None):
        publisher = rng.choice(list(LEVELS), count)
        day = np.sort(rng.random(count)) * 28
        level = pd.Series(publisher).map(LEVELS).to_numpy()
        bids = rng.uniform(0.001, 1, (count, 2)) * (level * season(day))[:, None]
        columns = {
            "publisher": publisher,
            "device": rng.choice(["phone", "desktop"], count),
            "time": np.datetime64("2026-01-01") + (day * 86_400).astype("m8[s]"),
        }
        if floor:
            columns["floor"] = level * floor(day)
            bids[bids < columns["floor"][:, None]] = np.nan
        return by_bid(bids, **columns)

    return rows


def read(rows, **options):
    return fw.read_log(rows, auction="second-price", currency="USD", price_unit="cpm", **options)


def floors_of(policy):
    return policy.predict({"publisher": list(LEVELS), "device": ["phone"] * 3})


@pytest.mark.parametrize("method", ["constant", "linear", "forest", "rules"])
def test_contracts_bind_every_method_and_its_onnx_file(market, write, method):
    least = write("least.csv", "publisher,floor\na,0.83\n")
    most = write("most.csv", "publisher,floor\nc,0.31\n")
    policy = fw.fit(read(market(4000)), method, min_floor=least, max_floor=most).policy
    policy.save(least.with_name("model.json"))
    floors = floors_of(fw.load(least.with_name("model.json")))
    assert floors[0] >= 0.83 and floors[2] <= 0.31
    fw.export(policy, least.with_name("model.onnx"), target="onnx")
    session = onnxruntime.InferenceSession(least.with_name("model.onnx"))
    columns = {"publisher": list(LEVELS), "device": ["phone"] * 3}
    feed = {given.name: np.array(columns[given.name], object) for given in session.get_inputs()}
    assert session.run(None, feed)[0].ravel() == pytest.approx(floors)


def test_a_contract_outranks_the_price_step_and_splits_a_rule(market, write):
    least = write("least.csv", "publisher,floor\na,1.83\n")
    policy = fw.fit(read(market(4000)), fields=["device"], price_step=0.25, min_floor=least).policy
    fw.export(policy, least.with_name("floors.csv"), target="csv", force=True)
    assert floors_of(fw.load(least.with_name("floors.csv")))[0] >= 1.83


def test_each_arm_of_a_plan_keeps_to_the_contracts(market, cli, write):
    market().to_csv("bids.csv", index=False)
    write("least.csv", "publisher,floor\na,0.83\n")
    line = "experiment plan 0.7 bids.csv --auction second-price --min-floor least.csv --max-loss 0.2 --for csv -o p.csv"
    assert cli(line).status == 0
    tables = fw.load("p.csv").model.tables
    assert sum(table.share for table in tables) == pytest.approx(1)
    assert min(table.predict(as_table({"publisher": ["a"]}))[0] for table in tables) >= 0.83


def test_a_sell_rate_holds_for_each_publisher(market):
    result = fw.fit(read(market()), "constant", min_sell_rate=0.9, sell_rate_by="publisher", by="publisher").backtest
    assert min(segment.sell_rate for segment in result.segments) > 0.88


def test_the_statement_splits_the_gain_and_counts_a_month(market, cli):
    rows = market()
    rows.assign(share=rows.publisher.map({"a": 0.5, "b": 0.8, "c": 0.8})).to_csv("bids.csv", index=False)
    line = "backtest 0.5 bids.csv --auction second-price --price-unit cpm --commission-column share --by publisher"
    assert cli(line, "--weight", 100, "--statement", "statement.csv").status == 0
    sheet = pd.read_csv("statement.csv").set_index("publisher")
    assert (sheet.paid_out / sheet.revenue).to_dict() == pytest.approx({"a": 1, "b": 4, "c": 4})
    own = sheet.loc["a"]
    assert own.lift_low < 0.25 < own.lift_high and own.sell_rate == pytest.approx(0.75, abs=0.02)
    assert own.monthly_gain == pytest.approx(0.5 / 12 / 1000 * 4000 * 100 * 30.44 / 28, rel=0.12)


def lift_of(floor):
    return (1 / 3 + floor**2 - 4 * floor**3 / 3) * 3 - 1


def test_the_lift_at_other_prices_is_exact(market):
    log = read(market(30_000).query("publisher == 'a'"))
    result = fw.backtest(0.5, log, against=0)
    for change in result.price_changes:
        assert change.lift == pytest.approx(lift_of(0.5 / change.prices), abs=0.03)
    assert result.break_even_fall == pytest.approx(1 / 3, abs=0.02)
    assert fw.backtest(0.5, log, against=0, prices=0.8).lift == pytest.approx(result.price_changes[2].lift)


def test_a_peak_is_named_with_the_lift_at_usual_prices(market):
    log = read(market(season=lambda day: np.where(day > 20, 1.3, 1.0)))
    result = fw.fit(log, fields=["publisher"], against=0, refit=True, half_life="7d").backtest
    assert "unusual-prices" in [note.code for note in result.notes]
    assert result.price_level == pytest.approx(1.3, abs=0.07) and result.lift_at_usual_prices is not None


def test_no_floor_goes_just_under_a_logged_one_and_explain_is_about_the_context(market):
    policy = fw.fit(read(market(floor=lambda day: 0.9)), fields=["publisher"]).policy
    assert (floors_of(policy) >= 0.9 * np.array([*LEVELS.values()]) - 1e-9).all()
    why = fw.explain(policy, {"publisher": "a"})
    assert why.revenue == pytest.approx(0.9 * 0.19, abs=0.04)


def test_days_without_floors_lead_to_a_test_and_a_table_that_only_raises(market, cli):
    market(floor=lambda day: np.where((day > 5) & (day < 7), 0, 0.9)).to_csv("bids.csv", index=False)
    result = cli("fit bids.csv --auction second-price --fields publisher -o model.json --json").json
    assert (result["verdict"], result["reason"]) == ("experiment", "gain-if-unfloored-days")
    assert Path("model-raise-only.json").exists()
    assert (floors_of(fw.load("model-raise-only.json")) >= 0.9 * np.array([*LEVELS.values()]) - 1e-9).all()


def test_a_further_scenario_leaves_the_table_that_only_raises_on_offer(market, monkeypatch):
    class PricesFall(Scenario):
        name = "prices-fall"
        phrase = "if every bid falls by a tenth"

        def forecast(self, comparison, replayed):
            return comparison.forecast(lambda _, paired: paired.with_amounts(0.9 * paired.replay.bids.amount))

    monkeypatch.setattr("floorwise.bidders.registry.FOR_EVERY_AUCTION", [PricesFall])
    result = fw.fit(read(market(floor=lambda day: np.where((day > 5) & (day < 7), 0, 0.9))), fields=["publisher"])
    assert [scenario.name for scenario in result.backtest.scenarios] == ["bids-stay", "prices-fall", "unfloored-days"]
    assert (result.backtest.verdict, result.backtest.reason) == ("experiment", "no-gain-if-bids-stay")
    assert (floors_of(result.raise_only.policy) >= 0.9 * np.array([*LEVELS.values()]) - 1e-9).all()


class BidsDip(Scenario):
    name = "bids-dip"
    phrase = "if every bid falls by a hundredth"

    def forecast(self, comparison, replayed):
        return comparison.forecast(lambda part, paired: paired.with_amounts(0.99 * paired.replay.bids.amount))


def test_an_added_scenario_leaves_that_of_the_days_without_floors_in_place(market, monkeypatch):
    monkeypatch.setattr(registry, "FOR_EVERY_AUCTION", [BidsDip])
    log = read(market(floor=lambda day: np.where((day > 5) & (day < 7), 0, 0.9)))
    result = fw.fit(log, fields=["publisher"])
    assert [scenario.name for scenario in result.backtest.scenarios] == ["bids-stay", "bids-dip", "unfloored-days"]
    assert result.backtest.reason == "gain-if-unfloored-days"
    assert result.raise_only is not None


def test_ad_managers_floors_lie_on_a_ladder_that_the_steps_list(market, cli):
    market().rename(columns={"publisher": "adUnitCode"}).to_csv("bids.csv", index=False)
    terms = "--auction second-price --currency USD --price-unit cpm --against 0"
    methods = cli(f"fit bids.csv {terms} --for gam -o model.json --json").json["methods"]
    lifts = {method["method"]: method["lift"] for method in methods}
    assert lifts["rules"] == pytest.approx(lifts["rules at free prices"], abs=0.015)
    assert cli("export model.json --for gam -o floors.json").status == 0
    steps = Path("floors-setup.md").read_text()
    assert steps.count("fw_floor is") <= 50
    assert all(f"fw_floor is {price:.2f} " in steps for price in fw.load("floors.json").model.main.prices)


def test_rules_by_the_hour_need_only_a_time(market):
    log = read(market(season=lambda day: np.where(day % 1 < 0.5, 1, 5)))
    policy = fw.fit(log, target="prebid-js", fields=["hourOfDay"], custom_fields=["hourOfDay"], against=0).policy
    night, day = policy.predict({"hourOfDay": [3, 15]})
    assert day > 2 * night
