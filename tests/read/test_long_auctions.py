"""Rows with one id on several days: one auction, several, or a question for the user."""

import numpy as np
import pandas as pd
import pytest

import floorwise as fw

N = 1500
START = pd.Timestamp("2026-01-01")


def read(rows, **options):
    log = fw.read_log(rows, auction="second-price", **options)
    return len(log), [notice.code for notice in (*log.audit.notes, *log.audit.warnings)]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("clock", ["s", "D"])
def test_an_auction_that_lasts_days_stays_whole(by_bid, rng, named, clock):
    rows = by_bid(rng.lognormal(size=(N, 6)), named)
    days = rows.auction_id * 60 / N + rng.uniform(0, 4, len(rows))
    rows["time"] = (START + pd.to_timedelta(days, "D")).dt.floor(clock)
    assert read(rows) == (N, ["long-auctions"])
    assert read(rows, auction_span="7d") == (N, [])


@pytest.mark.parametrize(("sign", "expected"), [("bidders", N), ("winners", N), (None, None)])
def test_one_sale_whose_lots_are_all_open_for_a_week(by_bid, rng, sign, expected):
    bids = rng.lognormal(size=(N, 6))
    rows = by_bid(
        bids, sign == "bidders", **({"won": bids == bids.max(axis=1, keepdims=True)} if sign == "winners" else {})
    )
    count, codes = read(rows.assign(time=START + pd.to_timedelta(rng.uniform(0, 7, len(rows)), "D")))
    assert (count == N, "ids-unclear" in codes) == (expected == N, expected is None)


@pytest.mark.parametrize("sign", ["a fine clock", "bidders", "features"])
def test_ids_that_start_again_each_day(by_bid, rng, sign):
    extra = {"site": rng.choice(list("abcd"), N)} if sign == "features" else {}
    rows = by_bid(rng.lognormal(size=(N, 3)), sign == "bidders", **extra)
    time = START + pd.to_timedelta(rows.auction_id / 100, "D")
    rows = rows.assign(time=time if sign == "a fine clock" else time.dt.floor("D"), auction_id=rows.auction_id % 100)
    assert read(rows) == (N, ["reused-ids"])
    assert np.isclose(fw.read_log(rows).audit.top_sum, rows.groupby(["time", "auction_id"]).bid.max().sum())
