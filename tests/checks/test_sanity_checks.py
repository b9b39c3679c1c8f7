"""Logs with no outcomes: what the bids alone give away, and where a gain comes from."""

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.simulate.bidding import as_logged
from floorwise.simulate.sample import draw

N = 3000


def fitted(rows, auction="second-price", method="constant", **options):
    return fw.fit(fw.read_log(rows, auction=auction, **options), method).backtest


def codes(result):
    return {each.code for each in (*result.notes, *result.warnings)}


@pytest.mark.parametrize("prices", [[300], [227, 300]])
def test_one_buyers_own_log(rng, prices):
    top = rng.choice(prices, N)
    result = fitted(pd.DataFrame({"top": top, "second": np.minimum(rng.lognormal(4, 0.7, N), top)}))
    assert (result.verdict, result.reason) == ("experiment", "one-price")


def test_a_gain_that_one_buyer_pays(by_bid, rng):
    result = fitted(by_bid(rng.lognormal([2, 0, 0], 0.2, (N, 3))))
    assert (result.verdict, result.reason, result.buyers[0].name, result.buyers[0].share) == (
        "experiment",
        "one-buyer",
        "b0",
        1,
    )


@pytest.mark.parametrize("market", ["thin", "fixed"])
@pytest.mark.parametrize("named", [True, False])
def test_a_large_gain_from_many_buyers_is_adopted(by_bid, rng, market, named):
    bids = rng.lognormal(0, 0.3, (N, 8)) if market == "thin" else np.tile([1, *np.linspace(2, 3.2, 7)], (N, 1))
    result = fitted(by_bid(np.where(rng.random((N, 8)) < 0.12, bids, np.nan), named))
    assert (result.verdict, result.lift > 0.5) == ("adopt", True)
    assert sum(each.share for each in result.buyers) == pytest.approx(1 * named)


def test_prices_paid_alone(by_bid, rng):
    result = fitted(by_bid(rng.lognormal(0, 0.5, (N, 1))))
    assert (result.verdict, "No losing bid" in result.why) == ("keep", True)


@pytest.mark.parametrize("factor", [100, 1000, 1e6, 1e-6])
def test_a_bidder_in_another_unit_is_named(by_bid, rng, factor):
    result = fitted(by_bid(rng.lognormal(0, 0.5, (N, 4)) * [1, 1, 1, factor]))
    assert (result.verdict, result.reason, "'b3'" in result.why) == ("keep", "another-unit", True)


@pytest.mark.parametrize("name", ["starting_price", "Startgebot", "x7"])
def test_the_floor_in_force_is_found_under_any_name(by_bid, rng, name):
    values, opening = rng.lognormal(3, 0.4, (N, 3)), rng.lognormal(2.9, 0.2, N)
    rows = by_bid(np.where(values >= opening[:, None], values, np.nan), **{name: opening})
    found, told = fitted(rows), fitted(rows, floor=name)
    assert (found.baseline, found.lift, "floor-found" in codes(found)) == ("logged-floors", told.lift, True)
    assert fw.read_log(rows).audit.not_features == {name: "the floor in force"}
    assert fitted(rows, floor="none").baseline == "no-reserve"


@pytest.mark.parametrize("gap", [1, 2, 2.5, 4, 9])
def test_a_column_that_bids_merely_tend_to_exceed_is_no_floor(by_bid, rng, gap):
    size = rng.lognormal(0, 1, N)
    assert fw.read_log(by_bid(size[:, None] * rng.lognormal(0.3 * gap, 0.3, (N, 3)), size=size)).floor is None


@pytest.mark.parametrize("behaviour", ["ignore", "adjust"])
def test_bidders_who_ignore_floors_get_no_test(behaviour):
    rows = frame_of(as_logged(draw("uniform", 20_000), 0.3, behaviour, rejected_too=True).rows())
    result = fitted(rows.drop(columns="time"), "first-price")
    assert ("bidders-ignore-floors" in codes(result)) == (behaviour == "ignore")
    assert (result.verdict, result.lift > 0) == (("adopt", True) if behaviour == "ignore" else ("experiment", False))


@pytest.mark.parametrize(
    ("name", "signal", "kept"), [("visitor", 0, False), ("x", 0, False), ("visitor", 1, False), ("sku", 1, True)]
)
def test_ids_stay_out_of_the_model(rng, name, signal, kept):
    who = rng.integers(0, 4000, 6000)
    top = rng.lognormal(signal * rng.normal(0, 0.5, 4000)[who], 0.5)
    audit = fw.read_log(pd.DataFrame({name: [f"v{each:x}" for each in who], "top": top, "second": top / 2})).audit
    assert (audit.features, audit.not_features) == (([name], {}) if kept else ([], {name: "looks like ids"}))


@pytest.mark.parametrize(
    ("file", "options", "words"),
    [
        ("ebay-proxy/bids.csv", {"auction_id": "auctionid", "exclude": "price"}, "ascending"),
        ("procurement/tsuchiura.csv", {"auction_id": "pid"}, "tender"),
    ],
)
def test_real_logs_of_another_kind_of_auction(shared_data, file, options, words):
    result = fitted(shared_data / file, **options)
    assert (result.verdict, "another kind of auction" in result.why, words in result.why) == ("keep", True, True)


def test_a_ceiling_gives_a_tender_away_even_if_it_is_excluded(by_bid, rng):
    ceiling = rng.uniform(50, 150, 200)
    frame = by_bid(ceiling[:, None] * rng.uniform(0.7, 0.99, (200, 3)), ceiling=ceiling)
    audit = fw.read_log(frame, auction="first-price", exclude="ceiling").audit
    assert "remove the column" in audit.warning("replay-mismatch").message
