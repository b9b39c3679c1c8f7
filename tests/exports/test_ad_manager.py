"""Ad Manager's ladder keeps within Prebid's price buckets, wherever floors are written."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.core.errors import InputError
from floorwise.exports.ad_manager import ladder_for
from floorwise.policy.seller import Seller

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

TERMS = "--auction second-price --currency USD --price-unit cpm --against 0"
FIT = f"fit bids.csv {TERMS} --for gam -o model.json --json"
EXPORT = "export model.json --for gam -o floors.json --force --json"


@pytest.fixture
def high_bids(cli):
    """Write a log with two bids from 30 to 60 in each auction, so that the best floor is above 20."""
    count = 3000
    bids = np.random.default_rng(0).uniform(30, 60, 2 * count).round(2)
    auction = np.arange(count).repeat(2)
    rows = pd.DataFrame({"auction_id": auction, "bid": bids, "adUnitCode": np.where(auction % 2, "top", "side")})
    rows["time"] = np.datetime64("2026-01-01T00:00:00") + 400 * auction
    rows[np.arange(2 * count) % 3 > 0].to_csv("bids.csv", index=False)


def write_floors(floor, **keys):
    group = {"modelWeight": 100, "schema": {"fields": ["adUnitCode"]}, "values": {"top": floor, "*": 5}}
    Path("old.json").write_text(
        json.dumps({"floorsSchemaVersion": 2, "currency": "USD", "modelGroups": [group]} | keys)
    )


def written():
    return json.loads(Path("floors.json").read_text())


def highest_floor():
    return max(table.prices.max() for table in fw.load("floors.json").model.tables)


def codes(done):
    return [warning["code"] for warning in done.json["warnings"]]


@pytest.mark.parametrize(("bucket", "top_rung"), [(0.1, 20), (0.01, 20), (0.3, 19.8), (15, 15)])
def test_a_chosen_ladder_ends_on_the_highest_bucket(bucket, top_rung):
    assert ladder_for(np.geomspace(1, 200, 1000), bucket)[-1] == top_rung
    assert ladder_for(np.full(10, 500.0), bucket) == [top_rung]


def test_a_step_above_the_highest_bucket_is_refused():
    with pytest.raises(InputError, match="step of 25 is above 20"):
        ladder_for(np.full(10, 500.0), 25)


@pytest.mark.parametrize(("options", "top", "stated"), [("", 20, None), ("--price-ladder 10,20,30", 30, 30)])
def test_only_a_listed_ladder_goes_above_the_default(high_bids, cli, options, top, stated):
    assert cli(f"{FIT} {options}").status == 0
    assert not {"ladder-unfit", "unknown-key"} & set(codes(cli(EXPORT)))
    assert (written()["fwLadder"][-1], highest_floor(), written().get("fwTopBucket")) == (top, top, stated)


@pytest.mark.parametrize("minimum", ["25", "minimums.csv"])
def test_a_fit_refuses_a_minimum_above_the_ladder(high_bids, cli, minimum):
    Path("minimums.csv").write_text("adUnitCode,floor\ntop,25\n")
    done = cli(f"{FIT} --min-floor {minimum}")
    assert done.json["error"]["code"] == "limits-conflict"
    assert "ladder" in done.json["error"]["message"]
    assert "--max-change" not in done.json["error"]["message"]
    assert not Path("model.json").exists()


@pytest.mark.parametrize("minimum", ["25", "minimums.csv"])
def test_an_export_refuses_a_minimum_above_the_ladder(high_bids, cli, minimum):
    Path("minimums.csv").write_text("adUnitCode,floor\ntop,25\n")
    assert cli(f"{FIT} --min-floor {minimum}".replace("gam", "prebid-js")).status == 0
    assert "minimum floor of 25 is above 20" in cli(EXPORT).json["error"]["message"]
    assert not Path("floors.json").exists()


@pytest.mark.parametrize(("keys", "ladder"), [({"fwLadder": [5, 18, 30, 40]}, [5, 18]), ({}, [5, 20])])
def test_stored_floors_come_down_to_the_top_rung(cli, keys, ladder):
    write_floors(30, **keys)
    assert "ladder-unfit" in codes(cli(EXPORT.replace("model", "old")))
    assert (written()["fwLadder"], highest_floor()) == (ladder, ladder[-1])
    assert "30.00" not in Path("floors-setup.md").read_text()


@pytest.mark.parametrize(
    ("keys", "code"), [({"fwLadder": [30, 40]}, "over-target-limit"), ({"fwTopBucket": "high"}, "bad-floors")]
)
def test_a_file_with_no_usable_ladder_opens_but_is_not_exported(cli, keys, code):
    write_floors(30, **keys)
    assert fw.load("old.json").model.main.prices.max() == 30
    assert cli(EXPORT.replace("model", "old")).json["error"]["code"] == code


def test_a_live_test_keeps_under_the_top_rung(high_bids, cli):
    write_floors(30, fwLadder=[5, 18, 30, 40])
    plan = f"experiment plan old.json bids.csv {TERMS} --max-loss 0.2 --for gam -o floors.json --json"
    assert "minimum floor of 25 is above 18" in cli(f"{plan} --min-floor 25").json["error"]["message"]
    assert "ladder-unfit" in codes(cli(plan))
    assert highest_floor() == 18


def test_the_steps_say_what_overrides_the_rules_and_what_they_bind(cli):
    write_floors(10)
    cli(EXPORT.replace("model", "old"))
    steps = Path("floors-setup.md").read_text()
    for fact in ("optimized floor prices overrides", "Optimized pricing", "Network and Bulk", "AdSense backfill"):
        assert fact in steps


def lowest_floor():
    return min(table.prices.min() for table in fw.load("floors.json").model.tables)


def test_a_minimum_between_two_rungs_holds_in_a_plan_and_in_an_export(high_bids, cli):
    write_floors(10, fwLadder=[5, 10, 18])
    plan = f"experiment plan old.json bids.csv {TERMS} --max-loss 0.2 --for gam -o floors.json --json"
    assert cli(f"{plan} --min-floor 7").status == 0
    assert lowest_floor() == 10

    Path("floors.json").unlink()
    fw.load("old.json").under(Seller.of(min_floor=7)).save("model.json")
    assert cli(EXPORT).status == 0
    assert lowest_floor() == 10
