"""Nights with Ad Manager: the top of its ladder, and the ad units in its report."""

import json
from pathlib import Path

import pandas as pd
import pytest

from floorwise.nightly.limits import step_towards_limits
from floorwise.nightly.settings import read_settings
from floorwise.policy.rules import RuleTable
from tests.nightly.test_nightly import Seller, set_also

HIGH = 60  # times the simulated bids, which puts the best floors above 20


@pytest.fixture
def publisher(cli):
    seller = Seller(cli)
    settings = Path("floorwise.toml").read_text().replace("prebid-js", "gam").replace('"size"', '"adUnitCode"')
    Path("floorwise.toml").write_text(settings)
    return seller


def trade(publisher, scale=1.0, path="/123/news/"):
    return publisher.trade(scale, unit_path=path)


def highest_floor(publisher):
    return max(table.prices.max() for table in publisher.tables)


def live_ladder():
    return json.loads(Path("floors.json").read_text())["fwLadder"]


def test_the_job_keeps_under_the_default_bucket_and_refuses_a_higher_minimum(publisher):
    assert trade(publisher, HIGH).run().json["changed"]
    assert (live_ladder()[-1], highest_floor(publisher)) == (20, 20)

    before = Path("floors.json").read_bytes()
    set_also("min_floor = 25")
    assert "minimum floor of 25 is above 20" in trade(publisher, HIGH).run().json["error"]["message"]
    assert Path("floors.json").read_bytes() == before


def test_a_listed_ladder_may_go_higher(publisher):
    set_also("price_ladder = [10, 30]")
    assert trade(publisher, HIGH).run().json["changed"]
    assert (live_ladder(), highest_floor(publisher)) == ([10, 30], 30)


def test_a_live_ladder_above_the_bucket_is_cut_and_stays_cut_in_a_rollback(publisher):
    group = {"modelVersion": "current", "modelWeight": 100, "schema": {"fields": ["adUnitCode"]}, "values": {"*": 40}}
    live = {"floorsSchemaVersion": 2, "currency": "USD", "fwLadder": [5, 18, 40], "skipRate": 20}
    Path("floors.json").write_text(json.dumps(live | {"modelGroups": [group]}))
    assert trade(publisher, HIGH).run().json["changed"]
    assert (live_ladder(), highest_floor(publisher)) == ([5, 18], 18)
    assert publisher.run("--rollback").status == 0
    assert (live_ladder(), highest_floor(publisher)) == ([5, 18], 18)


def test_a_floor_above_the_ladder_comes_down_at_once(publisher):
    set_also("price_ladder = [5, 18]")
    settings = read_settings(Path("floorwise.toml"))
    assert step_towards_limits(RuleTable.constant(40.0), settings).prices.max() == 18


@pytest.mark.parametrize(
    ("path", "reported", "matches"),
    [
        ("/123/news/", "News » {}", True),
        ("/123,456/news/", "News » {}", True),
        ("/123/news/", "/123,456/news/{}", True),
        ("/123/news/", "Sport » {}", False),
    ],
)
def test_the_ledger_says_when_no_ad_unit_matches(publisher, path, reported, matches):
    trade(publisher, path=path).run()
    trade(publisher, path=path)
    Path("floorwise.toml").write_text(Path("floorwise.toml").read_text() + '[revenue]\nfiles = "report.csv"')
    unit = reported.format(pd.read_csv("logs/1.csv").adUnitCode[0].removeprefix(path))
    report = {"date": "2026-01-02", "fw_arm": ["current", "control"], "Ad unit": unit, "revenue": [4.0, 0.75]}
    pd.DataFrame(report).to_csv("report.csv", index=False)

    night = publisher.run().json
    remarks = [warning["message"] for warning in night["warnings"] if warning["code"] == "unmatched-revenue"]
    assert len(night["ledger"]["days"]) == 1
    assert len(remarks) == (0 if matches else 1)
    assert all(remark.startswith("On 2026-01-02: None of the report's ad units matches") for remark in remarks)
