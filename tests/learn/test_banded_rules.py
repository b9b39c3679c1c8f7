"""Learning tables that cut a number into bands, and using them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.learn.rules.bands import round_edges

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

READING = {"auction": "second-price", "top": "top", "second": "second", "currency": "USD", "price_unit": "cpm"}
OPTIONS = "--auction second-price --top top --second second --currency USD --price-unit cpm"
GRID = pd.DataFrame([{"site": site, "seen": seen} for site in "abz" for seen in [*np.arange(101) / 100, np.nan]])


def market(count=6000, day=0, days=10, skew=1.0):
    """Return auctions whose bids rise with ``seen``, and are twice as high on the site a."""
    rng = np.random.default_rng(day)
    seen = (rng.random(count) ** skew).round(4)
    site = rng.choice(["a", "b"], count)
    top = (0.5 + 3 * seen) * np.where(site == "a", 2, 1) * rng.lognormal(0, 0.3, count)
    time = pd.Timestamp("2026-01-01") + pd.to_timedelta(day + days * np.arange(count) / count, "D").round("s")
    seen[::50] = np.nan
    second = top * rng.uniform(0, 0.6, count)
    return pd.DataFrame({"time": time, "site": site, "seen": seen, "top": top.round(3), "second": second.round(3)})


def table_of(result):
    return result.policy.rules.main


def test_edges_are_round_and_cut_like_traffic(rng):
    weight = np.ones(5000)
    assert round_edges(rng.random(5000), weight) == [0.2, 0.4, 0.6, 0.8]
    for numbers in (rng.lognormal(8, 2, 5000), rng.normal(0, 1e-7, 5000), 1e9 + rng.random(5000)):
        edges = round_edges(numbers, weight)
        assert edges == round_edges(numbers[::-1], weight)
        assert np.bincount(np.searchsorted(edges, numbers, "right")) / 5000 == pytest.approx([0.2] * 5, abs=0.121)


@pytest.mark.parametrize(
    ("numbers", "edges"),
    [
        ([np.nan] * 3, []),
        ([0.5] * 3, []),
        ([0.0] * 90 + [0.37] * 10, [0.3]),
        ([0.25] * 999 + [0.75], []),
        ([1.0, np.nextafter(1, 2)], [np.nextafter(1, 2)]),
    ],
)
def test_edges_of_columns_with_few_values(numbers, edges):
    assert round_edges(np.array(numbers), np.ones(len(numbers))) == edges


def test_only_csv_and_sql_get_bands_and_they_gain():
    plain = fw.fit(market(), "rules", **READING)
    banded = fw.fit(market(), target="sql", **READING)
    assert not table_of(plain).bands
    assert table_of(banded).bands["seen"].edges == (0.2, 0.4, 0.6, 0.8)
    assert banded.lift > plain.lift + 0.1


def test_from_a_log_to_a_csv_and_back(cli):
    market().to_csv("log.csv", index=False, sep=";", decimal=",")
    fitted = cli(f"fit log.csv {OPTIONS} --for csv --fields site,seen -o model.json --report report.html --json").json
    assert fitted["verdict"] == "adopt"
    assert "x &gt;= 0.8" in Path("report.html").read_text()
    assert cli("export model.json --for csv -o floors.csv").status == 0

    as_model, as_csv = (cli(f"backtest {name} log.csv {OPTIONS} --json").json for name in ("model.json", "floors.csv"))
    assert as_model["revenue"] == as_csv["revenue"]
    assert cli(f"backtest model.json log.csv {OPTIONS} --against floors.csv --json").json["lift"] == 0

    GRID.to_csv("rows.csv", index=False)
    assert cli("predict floors.csv rows.csv -o priced.csv").status == 0
    priced = pd.read_csv("priced.csv").set_index(["site", "seen"])
    assert priced.reserve.tolist() == fw.load("model.json").predict(GRID).tolist()
    explained = cli("explain model.json site=a seen=0.8 --json").json
    assert (explained["rule"], explained["floor"]) == ("a|x >= 0.8", priced.reserve["a", 0.8])
    assert explained["moves"]["seen"] > 0


def test_named_whole_numbers_and_declared_categories_stay_labels():
    log = market(20_000).assign(zone=lambda rows: (rows.seen * 60).round(), seen=lambda rows: rows.seen.round(1))
    assert table_of(fw.fit(log, target="csv", fields="zone", **READING)).labelled_fields == ["zone"]
    assert table_of(fw.fit(log, target="csv", fields="seen", categorical="seen", **READING)).labelled_fields == ["seen"]


@pytest.mark.parametrize("target", [None, "csv"])
def test_a_limited_change_keeps_todays_edges(write, target):
    today = write("today.csv", "seen,floor\nx < 0.35,0.7\n0.35 <= x < 0.55,1.2\n*,1.6\n")
    result = fw.fit(market(), target=target, against=today, max_change=0.2, **READING)
    assert table_of(result).bands["seen"].edges[:2] == (0.35, 0.55)
    assert result.predict(GRID) / fw.load(today).predict(GRID) == pytest.approx(1, abs=0.2 + 1e-9)
    assert result.lift > 0


@pytest.mark.parametrize(("method", "target"), [("rules", "csv"), ("rules", None), ("linear", None)])
def test_floors_keep_to_a_contract_with_bands(write, method, target):
    contract = write("least.csv", "site,seen,floor\nb,x < 0.27,5\n")
    result = fw.fit(market(), method, target=target, min_floor=str(contract), **READING)
    floors = result.predict(GRID)
    assert (floors >= fw.load(contract).predict(GRID)).all()
    assert floors[(GRID.site == "b") & (GRID.seen == 0.27)] < 5
    assert "limit-" not in json.dumps(result.to_dict())
    fw.export(result.policy, contract.with_name("floors.onnx"), target="onnx", force=True)  # which checks itself


def test_a_contracts_edge_may_split_a_band_of_todays(write):
    today = write("today.csv", "seen,floor\nx < 0.5,1\n*,2\n")
    contract = write("least.csv", "seen,floor\nx < 0.1,1.1\n")
    result = fw.fit(market(), target="csv", against=today, max_change=0.2, min_floor=str(contract), **READING)
    floors = result.predict(GRID)
    assert floors[GRID.seen < 0.1].min() >= 1.1
    assert floors / fw.load(today).predict(GRID) == pytest.approx(1, abs=0.2 + 1e-9)


def test_a_fit_for_prebid_refuses_a_contract_with_bands(write):
    contract = str(write("least.csv", "seen,floor\nx < 0.27,1.5\n"))
    with pytest.raises(InputError, match="'seen' into bands"):
        fw.fit(market(), target="prebid-js", field_map="site=domain", min_floor=contract, **READING)


def test_protected_sites_keep_todays_bands(write):
    today = write("today.csv", "seen,floor\nx < 0.33,0.1\n*,0.2\n")
    result = fw.fit(market(), target="csv", against=today, protect="site", **READING)
    floors, before = result.predict(GRID), fw.load(today).predict(GRID)
    assert floors[GRID.site == "z"].tolist() == before[GRID.site == "z"].tolist()
    assert floors[(GRID.site == "a") & (GRID.seen > 0.8)].min() > 3


def test_multiples_can_go_by_bands_of_the_estimate(rng, tmp_path):
    log = market().drop(columns="seen").assign(estimate=rng.lognormal(5, 1, 6000).round(2))
    log[["top", "second"]] *= (log.estimate * np.where(log.estimate > 200, 0.6, 0.2)).to_numpy()[:, None]
    result = fw.fit(log, target="csv", multiple_of="estimate", **READING)
    assert "estimate" in table_of(result).bands
    fw.export(result.policy, tmp_path / "floors.csv", target="csv", force=True)
    rows = {"site": ["a", "a"], "estimate": [100, 1000]}
    cheap, dear = fw.load(tmp_path / "floors.csv").predict(rows)
    assert [cheap, dear] == result.predict(rows).tolist()
    assert dear > 20 * cheap


def test_each_buyers_reserves_can_go_by_bands():
    log = market().assign(auction_id=range(6000))
    parts = [log.assign(bidder="rich", bid=log.top), log.assign(bidder="poor", bid=log.second)]
    bids = pd.concat(parts).drop(columns=["top", "second"])
    result = fw.fit(bids, auction="second-price", per_buyer="eager", target="csv", fields="bidder,seen")
    low, high = result.predict({"bidder": ["rich", "rich"], "seen": [0.1, 0.9]})
    assert high > 2 * low


def test_a_live_test_runs_tables_with_different_edges(cli, write):
    today = write("today.csv", "seen,floor\nx < 0.33,0.1\n*,0.2\n")
    new = write("new.csv", "seen,floor\nx < 0.5,0.6\nx >= 0.5,1.8\n")
    log = market()
    log.to_csv("log.csv", index=False)
    assert cli(f"experiment plan new.csv log.csv {OPTIONS} --against today.csv --for csv -o plan.csv").status == 0
    arms = fw.load("plan.csv").rules.tables
    assert {arm.bands["seen"].edges for arm in arms} == {(0.33,), (0.5,)}
    assert {tuple(arm.predict(as_table(GRID))) for arm in arms} >= {
        tuple(fw.load(own).predict(GRID)) for own in (today, new)
    }


def test_the_nightly_job_keeps_its_edges_when_the_traffic_shifts(cli):
    reading = "\n".join(f'{key} = "{value}"' for key, value in READING.items())
    settings = f'logs = "logs/*.csv"\nlive = "floors.csv"\ntarget = "csv"\nfields = "site,seen"\n[log]\n{reading}\n'
    Path("floorwise.toml").write_text(settings)
    Path("logs").mkdir()

    market(18_000, days=3).assign(floor=0.0, arm="(control)").to_csv("logs/0.csv", index=False)
    assert cli("run floorwise.toml --json --as-of 2026-01-04").json["action"] == "publish"
    before = fw.load("floors.csv")

    shifted = market(12_000, day=3, days=1, skew=0.5)
    shifted[["top", "second"]] *= 1.3
    is_control = np.arange(len(shifted)) % 20 == 0
    arms = np.where(is_control, "(control)", before.rules.main.name)
    shifted.assign(floor=before.predict(shifted) * ~is_control, arm=arms).to_csv("logs/1.csv", index=False)
    night = cli("run floorwise.toml --json --as-of 2026-01-05").json
    assert night["action"] == "publish"
    assert fw.load("floors.csv").rules.main.bands == before.rules.main.bands != {}
    assert "x >= 0.8" in Path(night["diff"]).read_text()
