"""What a log leaves unknown counts against new floors, and honest gains survive that."""

import json

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.checks.sensitivity.unlogged_floor import _edges

N = 8000
TIMES = pd.date_range("2026-01-01", periods=N, freq="302s")


def judged(rows, auction="second-price", against=None, method="constant", **options):
    return fw.fit(fw.read_log(rows, auction=auction, **options), method, against=against).backtest


@pytest.fixture
def keen(rng):
    """Six close bids in each auction, so that no floor gains."""
    return rng.lognormal(0, 0.3, (N, 6))


@pytest.fixture
def two(rng):
    """Two bids in each auction. The best floor, about 0.77, gains 4.4%."""
    return rng.lognormal(0, 0.5, (N, 2))


def only_winners(bids, marked):
    return np.where(marked[:, None] & (bids < bids.max(axis=1, keepdims=True)), np.nan, bids)


def test_an_edge_is_where_a_naive_search_finds_it(rng):
    values = np.concatenate([rng.normal(size=900), rng.normal(size=2000).clip(-9, 9)])
    values[900:] = np.where(rng.random(2000) < 0.98, np.abs(values[900:]), -np.abs(values[900:]))
    segment = np.repeat([0, 1], [900, 2000])
    for found, own in zip(_edges(values, segment, False), np.split(values, [900]), strict=True):
        own = np.sort(own)
        above = max(len(own) // 50, 20)
        just_under = [np.sum(own[:at] >= 2 * own[at] - own[at + above]) for at in range(len(own) // 10 + 1)]
        assert found == max(
            own[at] for at, count in enumerate(just_under) if count <= min(above // 10, len(own) // 200)
        )
    assert found == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("leak", [0, 0.02])
def test_a_floor_that_runs_upstream(by_bid, rng, two, leak):
    rows = by_bid(np.where((two >= 1) | (rng.random(two.shape) < leak), two, np.nan), time=TIMES)
    result = judged(rows)
    assert (result.verdict, result.reason, result.lift > 1) == ("keep", "unlogged-floor", True)
    assert "typically 1." in result.why and "against=" in result.why
    assert judged(rows, against=1).lift == pytest.approx(0, abs=0.01)
    assert judged(rows, against=0).verdict == "adopt"


def test_only_the_sales_of_a_floor_among_fixed_prices(by_bid, rng):
    bids = np.where(rng.random((3 * N, 5)) < 0.4, [0.4, 0.7, 2.0, 2.1, 2.2], np.nan)
    meets_the_floor = (bids >= 2).any(axis=1)
    sales = judged(by_bid(bids[meets_the_floor][:N], time=TIMES))
    assert (sales.verdict, sales.reason) == ("keep", "unlogged-floor")
    has_a_bid = (bids > 0).any(axis=1)
    assert judged(by_bid(bids[has_a_bid][:N], time=TIMES)).verdict == "adopt"


@pytest.mark.parametrize("kind", ["by site", "a share of the estimate", "raised lately", "only sales are logged"])
@pytest.mark.parametrize("method", ["constant", "auto"])
def test_unlogged_floors_of_any_shape(by_bid, rng, two, kind, method):
    site = rng.integers(0, 3, N)
    estimate = rng.lognormal(3, 0.6, N)
    level = {"by site": 2.0**site, "a share of the estimate": estimate}.get(kind, np.ones(N))[:, None]
    floor = np.where(np.arange(N) < N / 3, 0.3, 0.9)[:, None] if kind == "raised lately" else 0.9
    is_logged = two.max(axis=1, keepdims=True) >= floor if kind == "only sales are logged" else two >= floor
    rows = by_bid(
        np.where(is_logged, two * level, np.nan), time=TIMES, site=np.array(list("abc"))[site], estimate=estimate
    )
    assert judged(rows, method=method).verdict == "keep"


@pytest.mark.parametrize("share", [0.3, 0.95])
@pytest.mark.parametrize("layout", ["bids", "top two"])
def test_losing_bids_that_were_not_logged(by_bid, rng, keen, share, layout):
    bids = only_winners(keen, rng.random(N) < share)
    second, top = np.sort(np.nan_to_num(bids))[:, -2:].T
    result = judged(by_bid(bids) if layout == "bids" else pd.DataFrame({"top": top, "second": second}), against=0)
    assert (result.verdict, result.reason, result.lift > 0.2) == ("keep", "missing-rivals", True)


def test_losing_ads_that_were_not_logged(by_bid, rng, keen):
    bids = np.where((rng.random((N, 1)) < 0.6) & (keen < np.sort(keen)[:, -2:-1]), np.nan, keen)
    assert judged(by_bid(bids), "position", against=0, slots="1,0.6").reason == "missing-rivals"


def test_prices_paid_fix_the_baseline(by_bid, rng, keen):
    bids = only_winners(keen, rng.random(N) < 0.5)
    truly_alone = by_bid(bids, floor=0.1, paid=np.maximum(np.sort(np.nan_to_num(bids))[:, -2], 0.1))
    assert judged(truly_alone).verdict == "adopt"
    assert judged(by_bid(bids, floor=0.1, paid=np.sort(keen)[:, -2])).reason == "replay-mismatch"


@pytest.mark.parametrize("damage", ["redacted", "-1", "no id"])
def test_rows_that_could_not_be_read(by_bid, rng, damage):
    bids = rng.lognormal(0, 0.1, (N, 2))
    rows = by_bid(bids).astype({"bid": str, "auction_id": str})
    is_lost = (np.arange(2 * N) % 8 < 2) & (bids < bids.max(axis=1, keepdims=True)).ravel()
    rows.loc[is_lost, "auction_id" if damage == "no id" else "bid"] = "" if damage == "no id" else damage
    result = judged(rows, against=0.7)
    assert (result.verdict, result.reason) == ("keep", "unread-rows")


def test_auctions_that_were_lost_whole(rng, keen):
    second, top = np.sort(keen)[:, -2:].T
    is_wide = second < 0.75 * top
    rows = pd.DataFrame({"top": top, "second": np.where(is_wide | (rng.random(N) < 0.01), second.astype(str), "close")})
    log = fw.read_log(rows[is_wide | (rng.random(N) < 0.2)], auction="second-price")
    assert log.gaps.lost_auctions == pytest.approx(log.audit.dropped["bid-not-a-number"] / len(log))
    assert fw.backtest(1.3, log, against=0).verdict == "keep"


def test_a_few_unreadable_rows_do_not_stop_a_real_gain(by_bid, rng):
    rows = by_bid(rng.lognormal(0, 0.8, (N, 2)), time=TIMES).astype({"bid": str})
    rows.loc[rng.random(len(rows)) < 0.01, "bid"] = "error"
    assert judged(rows).verdict == "adopt"


def test_a_gain_from_placeholders_for_infinity(by_bid, rng, keen):
    keen[rng.choice(N, 18, replace=False), 0] = 99_999
    result = fw.backtest(90_000, fw.read_log(by_bid(keen), auction="second-price"), against=0)
    assert (result.lift > 100, result.reason) == (True, "freak-bids")


def test_a_tiny_gain_is_no_gain(rng):
    top = rng.uniform(1, 2, 20_000)
    log = fw.read_log(
        pd.DataFrame({"top": top, "second": np.where(np.arange(20_000) % 10, 0.7 * top, 0)}), auction="second-price"
    )
    result = fw.backtest(0.505, log, against=0.5)
    assert (0 < result.lift_interval[0] < result.lift < 0.001, result.reason) == (True, "no-gain")


def test_a_top_bid_that_was_saved_twice(by_bid, two):
    rows = by_bid(two.round(3)).rename(columns={"bidder": "user_id"})
    rows = pd.concat(
        [rows, rows.sort_values("bid").drop_duplicates("auction_id", keep="last").query("auction_id % 10 < 3")]
    )
    assert judged(rows).reason == "tied-bids"
    assert fw.read_log(rows, bidder="user_id").audit.second_sum == pytest.approx(two.round(3).min(axis=1).sum())


@pytest.mark.parametrize(
    ("columns", "options", "reason"),
    [
        ({"floor": 0.2, "soft_floor": 1.5}, {}, "soft-floor"),
        ({"floor": 0.2, "soft_floor": 1.5}, {"exclude": "soft_floor"}, "soft-floor"),
        ({"hard_floor": 0.8}, {}, "floor-unclear"),
        ({"hard_floor": 0.8}, {"floor": "hard_floor"}, "no-gain"),
        ({"hard_floor": 0.8}, {"exclude": "hard_floor"}, "gain"),
        ({"floor_area": 0.8, "soft_floor": 0}, {}, "gain"),
    ],
)
def test_columns_of_floors_are_never_passed_over(by_bid, two, columns, options, reason):
    assert judged(by_bid(two, **columns), **options).reason == reason


def test_bids_for_several_slots_are_no_rivals(by_bid, rng):
    rows = by_bid(rng.lognormal(0, 0.9, (N, 2)), ad_unit=np.tile(["top", "side"], (N, 1)))
    assert [judged(rows, **options).reason for options in ({}, {"exclude": "ad_unit"})] == ["several-slots", "gain"]


def test_a_check_that_agrees_for_two_thirds_does_not_agree(by_bid, two):
    paid = two.max(axis=1)
    checks = [
        fw.read_log(by_bid(two, paid=prices), auction="first-price").audit.replay_check
        for prices in (paid * np.where(np.arange(N) % 3, 1, 1.03), paid.round(2))
    ]
    assert [(check.agrees, round(check.prices, 2)) for check in checks] == [(False, 0.67), (True, 1)]


def test_a_live_winner_must_survive_missing_rivals(cli, by_bid, rng, keen):
    floor = rng.choice([0, 1.1], N)
    by_bid(only_winners(keen, rng.random(N) < 0.5), floor=floor, arm=np.where(floor, "new", "control")).to_csv("a.csv")
    result = cli("experiment read a.csv --auction second-price --json").json
    assert (result["lift"] > 0.3, result["reason"]) == (True, "missing-rivals")
    by_bid(keen, arm=np.where(floor, "new", "control")).to_csv("b.csv")
    assert cli("experiment read b.csv --auction first-price --json").json["error"]["code"] == "floors-unknown"


def test_a_verdict_follows_its_floors(cli, by_bid, two, tmp_path):
    by_bid(two, paid=two.max(axis=1)).to_csv("paid.csv", index=False)
    by_bid(two).to_csv("plain.csv", index=False)
    assert cli("fit paid.csv --auction second-price --for csv -o m.json --json").json["reason"] == "replay-mismatch"
    lines = [
        "experiment plan m.json paid.csv --auction second-price -o out.csv",
        "experiment plan m.json plain.csv --auction second-price -o out.csv",
        "experiment plan 0.7 paid.csv --auction second-price -o out.csv",
        "predict m.json plain.csv -o out.csv",
    ]
    for line in lines:
        refused = cli(f"{line} --json")
        assert (refused.status, "replay-mismatch" in json.dumps(refused.json), (tmp_path / "out.csv").exists()) == (
            1,
            True,
            False,
        )
    assert [cli(f"{line} --force --overwrite").status for line in lines] == [0] * 4
