"""Rows make the same auctions whether they lie together, nearly together, or anywhere."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw
from floorwise.core.arrays import mix, starts_of
from floorwise.read.columns.survey import examples_in
from floorwise.read.grouping import collectors, engine, merging
from floorwise.read.grouping.ranking import count_varying, kept_rows, rank_bids, rows_by_id

ROWS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4), st.integers(-1, 2), st.booleans()), max_size=90)


@given(ROWS, st.booleans())
def test_the_kernels_equal_naive_loops(rows, hashed):
    ids, bid, bidder, is_used = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    ids = mix(ids.astype(np.uint64)) if hashed else ids.astype(np.uint64) // 4
    order, starts = rows_by_id(ids, np.flatnonzero(is_used == 0))
    groups = [
        [row for row in range(len(ids)) if is_used[row] and ids[row] == key] for key in np.unique(ids[is_used == 1])
    ]
    assert [order[first:stop].tolist() for first, stop in pairwise(starts)] == groups
    assert count_varying(bid, order, starts) == sum(len(set(bid[group])) > 1 for group in groups)

    ranked = [sorted(group, key=lambda row: (-bid[row], row)) for group in groups]
    best = [
        [row for at, row in enumerate(group) if bid[row] and (bidder[row] < 0 or bidder[row] not in bidder[group[:at]])]
        for group in ranked
    ]
    _, is_best = rank_bids(order, starts, bid * 1.0, bidder.astype(np.int32), np.arange(len(ids), dtype=np.uint64))
    kept, kept_starts = kept_rows(order, starts, is_best)
    assert order.tolist() == [row for group in ranked for row in group]
    assert (kept.tolist(), np.diff(kept_starts).tolist()) == (
        [row for group in best for row in group],
        [*map(len, best)],
    )


@given(st.lists(st.integers(0, 3), max_size=30), st.randoms())
def test_bids_follow_their_auctions(counts, random):
    order = random.sample(range(len(counts)), len(counts))
    old = starts_of(np.array(counts, np.int64))
    places, _ = merging._bid_places(np.array(counts, np.int64), np.array(order, np.int64))
    assert places.tolist() == [place for auction in order for place in range(old[auction], old[auction + 1])]


def test_a_cell_of_each_shape_is_kept_in_any_order():
    import pyarrow as pa

    cells = ["12", "345", "007", "1.5", "1.250", "1,5", "$5", "n/a", "many", None]
    kept = [{text for _, text in examples_in(pa.array(order)).values()} for order in (cells, cells[::-1])]
    assert kept[0] == kept[1] == set(cells) - {"12", None}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    auction = (np.arange(60_000) * 0.4 + rng.random(60_000)).astype(int)
    bids = rng.integers(0, 9, len(auction))
    frame = pd.DataFrame({"auction_id": auction, "bid": bids, "bidder": rng.choice(list("abcd"), len(auction))})
    return frame.assign(
        site=[f"s{number // 900}" for number in auction], floor=auction % 3, arm=np.where(auction % 2, "x", "y")
    )


def contents(log):
    bids = log.auctions.bids
    arrays = (bids.amount, bids.starts, bids.bidder.codes, log.auctions.id_hash, log.floor, log.auctions.arm.codes)
    return log.audit, [array.tolist() for array in (*arrays, log.columns.row_hashes())]


@pytest.mark.parametrize(
    "late", [[], [5], [59_999]], ids=["together", "one row far from its auction", "a floor by bid"]
)
def test_any_order_gives_the_same_log(rows, monkeypatch, late):
    monkeypatch.setattr(engine, "_CHUNK_ROWS", 6000)
    monkeypatch.setattr(merging, "_AT_ONCE", 3000)
    calls = []
    monkeypatch.setattr(collectors, "merge_chunks", lambda *given: calls.append(1) or merging.merge_chunks(*given))
    rows = pd.concat([rows, rows.iloc[late].assign(bid=20, bidder="e", floor=7 if late == [59_999] else 2)])
    in_order = contents(fw.read_log(rows))
    assert len(calls) == (late != [59_999])
    assert in_order == contents(fw.read_log(rows.sample(frac=1, random_state=0)))


def test_row_order_cannot_change_which_columns_are_features_or_mark_the_winner(rng):
    item = np.tile(np.arange(30_000), 3)
    lots = pd.DataFrame({"auction_id": range(len(item)), "item": [f"sku-{number}" for number in item]})
    price = rng.lognormal(size=30_000)[item]
    frame = pd.concat([lots.assign(bid=price, mark="yes"), lots.assign(bid=price * rng.random(len(item)), mark="no")])
    first, *others = (fw.read_log(frame.sort_values(key)).audit for key in ("auction_id", "item", "mark"))
    assert (first.features, first.replay_check.winners, others) == (["item"], 1, [first, first])
