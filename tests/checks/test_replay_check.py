"""A replay must reproduce what the log says happened."""

import json
from pathlib import Path

import numpy as np
import pytest

import floorwise as fw

N = 2000


def fitted(rows, auction="second-price", **options):
    return fw.fit(fw.read_log(rows, auction=auction, **options), "constant").backtest


@pytest.fixture
def bids(rng):
    return -np.sort(-rng.lognormal(0, 0.6, (N, 2)))[:, :2][
        np.arange(N)[:, None], rng.permuted(np.tile([0, 1], (N, 1)), axis=1)
    ]


def marks(bids, end=np.max):
    return bids == end(bids, axis=1, keepdims=True)


@pytest.mark.parametrize("form", ["flag", "words", "name", "position"])
def test_a_log_that_agrees_is_adopted(by_bid, bids, form):
    won = marks(bids)
    column = {
        "flag": {"won": won},
        "words": {"Is Winner": np.where(won, "yes", "")},
        "name": {"winner": np.where(won[:, 0], "b0", "b1")},
        "position": {"position": won * 1},
    }[form]
    result = fitted(by_bid(bids, price_paid=bids.min(axis=1), **column))
    assert (result.verdict, result.features) == ("adopt", [])
    assert (result.replay_check.winners, result.replay_check.prices, result.replay_check.agrees) == (1, 1, True)


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (lambda b: {"winner": marks(b, np.min) * 1}, "not the top bid, but the lowest"),
        (lambda b: {"adjudicado": marks(b, np.min) * 1}, "not the top bid, but the lowest"),
        (lambda b: {"position": 2 - marks(b)}, "several bids win"),
        (lambda b: {"won": marks(b) & (b > 1.2)}, "floor="),
        (lambda b: {"won": marks(b * [1, 2])}, "ranked by something besides"),
        (lambda b: {"paid": b.max(axis=1)}, 'auction="first-price"'),
        (lambda b: {"final_price": b.sum(axis=1)}, 'paid="none"'),
        (lambda b: {"paid": 0.8 * b.min(axis=1)}, "0.8 times"),
        (lambda b: {"paid": b.min(axis=1) + 0.1}, "increment=0.1"),
        (lambda b: {"paid": np.maximum(b.min(axis=1), 1) * (b.max(axis=1) > 1)}, "floor="),
    ],
)
def test_a_mismatch_withholds_adopt_and_names_its_cause(by_bid, bids, outcome, words):
    result = fitted(by_bid(bids, **outcome(bids)))
    assert (result.verdict, result.reason, result.replay_check.agrees) == ("keep", "replay-mismatch", False)
    assert words in result.why


def test_outcomes_can_be_named_or_turned_off(by_bid, bids):
    rows = by_bid(bids, got=marks(bids), cost=bids.max(axis=1), position=2 - marks(bids))
    assert fitted(rows, won="got", paid="cost").replay_check.prices < 0.1
    assert fitted(rows, won="none", exclude="cost").verdict == "adopt"
    with pytest.raises(fw.InputError, match="does not show which bids won"):
        fitted(rows.assign(got="?"), won="got")


def test_a_position_on_the_page_is_a_feature(by_bid, bids, rng):
    audit = fw.read_log(by_bid(bids, position=rng.integers(1, 4, N), paid=rng.integers(0, 2, N))).audit
    assert (audit.features, audit.replay_check) == (["position"], None)


def test_booked_revenue_from_other_demand_needs_an_unsold_value(by_bid, bids):
    booked = np.where(bids.max(axis=1) >= 1.2, np.maximum(bids.min(axis=1), 1.2), 0.8)
    log = fw.read_log(by_bid(bids, floor=1.2, booked=booked), auction="second-price", revenue="booked")
    assert (fw.backtest(0.5, log).reason, "about 0.8" in fw.backtest(0.5, log).why) == ("other-demand", True)
    assert fw.backtest(0.5, log, unsold_value=0.8).reason != "other-demand"


def event(number, cpms, **floors):
    data = {"floorValue": 2.0, "floorCurrency": "USD", **floors}
    bids = [{"adUnitCode": "top", "bidderCode": f"b{at}", "cpm": cpm, "floorData": data} for at, cpm in enumerate(cpms)]
    asked = [{"bids": [{"adUnitCode": "top", "floorData": {"modelVersion": "m"}}]}]
    return json.dumps(
        {"auctionId": f"a{number}", "timestamp": 1767225600000 + number, "bidsReceived": bids, "bidderRequests": asked}
    )


@pytest.mark.parametrize("floors", [{}, {"enforcements": {"enforceJS": False}}])
def test_a_floor_that_is_only_signalled_loses_no_sale(write, bids, floors):
    path = write("events.jsonl", "\n".join(event(at, row, **floors) for at, row in enumerate(bids[:500].tolist())))
    result = fw.backtest(9, fw.read_log(path, auction="first-price"))
    assert (result.baseline_revenue, result.lift) == (pytest.approx(bids[:500].max(axis=1).mean()), 0)
    assert (result.verdict, result.reason) == ("keep", "floors-not-enforced")


def test_ad_manager_auctions_with_no_winner_were_not_sold_by_these_bids(write):
    lines = ["KeyPart,TimeUsec2,AdxAccountId,BidPrice,BidSellerReservePrice,BidRejectionReason"]
    for key, rows in enumerate([["3,0,Winner", "2,0,Outbid"], ["5,0,Outbid"], ["1,2,Floor"]]):
        lines += [f"k{key},1767225600000000,77,{row}" for row in rows]
    log = fw.read_log(write("bids.csv", "\n".join(lines)), auction="first-price", price_unit="cpm")
    result = fw.backtest(0, log)
    assert (result.baseline_revenue, result.revenue, log.audit.second_sum) == (1, pytest.approx(4 / 3), 2)


def test_real_prebid_server_accepts_bids_just_under_the_floor(cli, shared_data):
    found = cli("experiment read --json", shared_data / "prebid-server" / "skipped-control.log.gz").json
    assert (found["verdict"], found["lift"]) == ("experiment", pytest.approx(-0.067, abs=0.001))


def test_the_agreement_is_shown_everywhere(cli, by_bid, bids):
    by_bid(bids, won=marks(bids)).to_csv("bids.csv", index=False)
    for command in ("audit", "backtest 0.8", "fit --method constant --report report.html --verbose"):
        assert "100.0% the same winners" in " ".join(cli(f"{command} bids.csv --auction second-price").out.split())
        assert cli(f"{command} bids.csv --auction second-price --json").json["replay_check"]["winners"] == 1
    assert "100.0% the same winners" in Path("report.html").read_text()
