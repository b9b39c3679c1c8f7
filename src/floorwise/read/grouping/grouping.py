"""Cleaned rows to auctions, in an order that the rows' order cannot change. Each auction's rows must all be here.

The rows are never moved. Auction i has the rows ``order[starts[i]:starts[i + 1]]``.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.arrays import Ints, Mask, mix, owners, starts_of
from floorwise.core.columns import Table
from floorwise.core.dates import NOT_A_TIME
from floorwise.read.columns.layouts import WHERE
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.spans import are_apart
from floorwise.read.grouping.duplicates import drop_duplicate_auctions, drop_overlap
from floorwise.read.grouping.gathering import gather_bids, highest_by_auction
from floorwise.read.grouping.ranking import count_varying, rows_by_id
from floorwise.read.grouping.rows import Rows, as_integers, equals_previous
from floorwise.read.grouping.settling import with_void_sales

S = TypeVar("S")

_NEVER = np.iinfo(np.int64).max  # stands for a missing time, so that such rows sort last


@dataclass
class Grouping:
    """What grouping found.

    Attributes
    ----------
    varying : Counter
        In how many auctions each column varies, by its name.
    by_bid : set
        Those of them that are kept for each bid. ``gathering.FLOOR`` stands for the floor.
    several_rows : int
        The auctions that have more than one row.
    void_bids : int
        The bids that the mechanism does not admit.
    rejected : list
        With ``--rejects``: each reason, and the numbers of its rows.
    """

    dropped: Counter[str] = field(default_factory=Counter)
    varying: Counter[str] = field(default_factory=Counter)
    by_bid: frozenset[str] = frozenset()
    auctions: int = 0
    bids: int = 0
    several_rows: int = 0
    repeat_bids: int = 0
    void_bids: int = 0
    reused_ids: int = 0
    rejected: list[tuple[str, Ints]] = field(default_factory=list)

    def __add__(self, other: Grouping) -> Grouping:
        sums = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "by_bid"}
        return Grouping(by_bid=self.by_bid | other.by_bid, **sums)


def group_consistently(grouped: Callable[[frozenset[str]], tuple[S, list[Grouping]]]) -> tuple[S, list[Grouping]]:
    """Group a log's parts. If some kept a column for each bid and others did not, group them again so that all do."""
    store, groupings = grouped(frozenset())
    by_bid = sum(groupings, Grouping()).by_bid
    if all(grouping.by_bid == by_bid for grouping in groupings):
        return store, groupings
    return grouped(by_bid)


def group(
    batches: list[pa.RecordBatch], schema: LogSchema, by_bid: Collection[str] = (), without: Ints | None = None
) -> tuple[Auctions, Grouping]:
    """Return the auctions in order of their ids' hashes, from all rows but those ``without``.

    ``by_bid`` names columns that vary within auctions elsewhere, and so must be kept for each bid here too.
    """
    roles = schema.roles
    rows = Rows(batches, schema)
    order, starts = rows_by_id(rows.ids, without)
    if roles.bid:
        top_row, auctions, grouping = _group_bid_rows(rows, order, starts, by_bid)
    else:
        top_row, auctions, grouping = _group_auction_rows(rows, order)
    ids = rows.ids[top_row]

    auctions = replace(auctions, columns=_columns_by_auction(rows, top_row, auctions))
    bids = len(auctions.bids.amount)
    auctions = (schema.options.mechanism or PLAIN_SALE).ranked(auctions)
    auctions = replace(auctions, bids=replace(auctions.bids))  # with nothing cached
    grouping = replace(
        grouping,
        dropped=rows.dropped,
        rejected=rows.rejected,
        auctions=len(ids),
        bids=bids,
        void_bids=bids - len(auctions.bids.amount),
    )

    if roles.ids:
        return replace(auctions, id_hash=ids), grouping
    equal_rows_before = (np.arange(len(ids)) - np.searchsorted(ids, ids)).astype(np.uint64)
    return replace(auctions, row_hash=mix(ids, equal_rows_before)), grouping


def _columns_by_auction(rows: Rows, top_row: Ints, auctions: Auctions) -> Table:
    """Return the features, from each auction's top row unless it already has them, and then its time and floor."""
    roles = rows.schema.roles
    columns = {name: values[top_row] for name, values in rows.features.items()} | auctions.columns.columns
    if roles.time and auctions.time is not None:
        columns[roles.time.name] = auctions.time
    if roles.floor and auctions.floor is not None:  # no feature, but a limit may name it
        floor = auctions.floor if auctions.rate is None else auctions.floor / auctions.rate
        columns.setdefault(roles.floor.name, floor)
    return Table(len(top_row), columns)


def _group_auction_rows(rows: Rows, order: Ints) -> tuple[Ints, Auctions, Grouping]:
    """Take each row as an auction. Return the rows that are kept, their auctions, and what was found."""
    if rows.time is not None:
        is_timed = rows.time[order] != NOT_A_TIME
        rows.drop(order[~is_timed], "missing-time")
        order = order[is_timed]
    order, reused_ids = drop_duplicate_auctions(rows, order)

    def kept(name: str) -> Any:
        values = rows.get(name)
        return None if values is None else values[order]

    if rows.schema.roles.bids:
        lists = pa.concat_arrays(rows.chunks("bids")).take(pa.array(order, mask=rows.top[order] == 0))
        bids = Bids(lists.flatten().to_numpy(), starts_of(lists.value_lengths().fill_null(0).to_numpy()))
    else:
        bids = Bids.from_top_two(rows.top[order], kept("second"))
    won = kept("won")
    if won is not None:
        bids = replace(bids, won=won[bids.auction] & (bids.rank == 0))

    auctions = Auctions(
        bids=bids,
        columns=Table(len(order)),
        time=None if rows.time is None else rows.time[order].view("M8[us]"),
        floor=None if rows.floor is None else np.nan_to_num(rows.floor[order]),
        weight=kept("weight"),
        arm=None if rows.arm is None else rows.arm[order],
        booked=kept("revenue"),
        paid=kept("paid"),
        sold=kept("sold"),
        is_void=kept("unpaid"),
        rate=kept("rate"),
        row=kept("number"),
    )
    return order, auctions, Grouping(reused_ids=reused_ids)


def _group_bid_rows(rows: Rows, order: Ints, starts: Ints, by_bid: Collection[str]) -> tuple[Ints, Auctions, Grouping]:
    """Join each auction's rows. Return the row of each top bid, the auctions, and what was found."""
    schema = rows.schema
    order, starts = drop_overlap(rows, order, starts)
    order, starts, time = _split_reused_ids(rows, order, starts)
    order, starts, time = _drop_unwanted(rows, order, starts, time)

    varying = Counter(
        {name: count_varying(as_integers(values), order, starts) for name, values in rows.features.items()}
    )
    varying += Counter({column.name: len(order) for column in schema.always_per_bid})
    describe_bids = [column.name for column in schema.per_bid if varying[column.name] or column == schema.roles.bidder]
    gathered = gather_bids(rows, order, starts, frozenset({*describe_bids, *by_bid}))

    def highest(values: Any) -> Any:
        return highest_by_auction(values, order, starts)

    # Where a column's rows differ, the top bid's value would say something of the outcome. The highest does not.
    uneven = {name: highest(values) for name, values in rows.features.items() if varying[name]}
    auctions = Auctions(
        bids=gathered.bids,
        columns=Table(len(gathered.bids), uneven),
        time=None if time is None else time.view("M8[us]"),
        floor=gathered.floor,
        least_floor=highest(rows.get("least_floor")),
        weight=highest(rows.get("weight")),
        arm=highest(rows.arm),
        booked=highest(rows.get("revenue")),
        paid=highest(rows.get("paid")),
        sold=highest(rows.get("sold")),
        deal=highest(rows.get("deal")),
        rate=highest(rows.get("rate")),
        row=-highest(-rows.get("number")) if schema.numbers_rows else None,  # the first of its rows in the log
    )
    auctions = with_void_sales(
        auctions,
        shown=highest(rows.get("shown")),
        unpaid=highest(rows.get("unpaid")),
        lists_every_winner=schema.layout.lists_every_winner,
    )

    top_row = order[starts[:-1]]
    grouping = Grouping(
        varying=varying,
        by_bid=gathered.by_bid,
        several_rows=int(np.count_nonzero(np.diff(starts) > 1)),
        repeat_bids=gathered.repeat_bids,
        reused_ids=int(np.count_nonzero(equals_previous(rows.ids[top_row]))),
    )
    return top_row, auctions, grouping


def _split_reused_ids(rows: Rows, order: Ints, starts: Ints) -> tuple[Ints, Ints, Ints | None]:
    """Return the rows by auction, where each auction starts and the last one ends, and each one's time.

    Rows with one id are one auction, unless they lie further apart than the schema allows.
    """
    time = rows.time
    if time is None:
        return order, starts, None
    if not count_varying(time, order, starts) and not (time == NOT_A_TIME).any():
        return order, starts, time[order[starts[:-1]]]

    timestamps = np.where(time == NOT_A_TIME, _NEVER, time)[order]
    by_time = np.lexsort((timestamps, owners(starts)))
    order = order[by_time]
    timestamps = timestamps[by_time]
    is_apart = are_apart(timestamps, rows.schema.longest_gap)
    starts = np.union1d(starts, 1 + np.flatnonzero(is_apart & (timestamps[1:] != _NEVER)))

    times = timestamps[starts[:-1]]
    is_timed = times != _NEVER
    order, starts = _keep_auctions(rows, order, starts, is_timed, "missing-time")
    return order, starts, times[is_timed]


def _drop_unwanted(rows: Rows, order: Ints, starts: Ints, time: Ints | None) -> tuple[Ints, Ints, Ints | None]:
    """Leave out the whole of each auction that has a row which fails ``--where``."""
    is_unwanted = rows.get("unwanted")
    if is_unwanted is None or not len(order):
        return order, starts, time
    is_kept = ~np.logical_or.reduceat(is_unwanted[order], starts[:-1])
    order, starts = _keep_auctions(rows, order, starts, is_kept, WHERE)
    return order, starts, None if time is None else time[is_kept]


def _keep_auctions(rows: Rows, order: Ints, starts: Ints, is_kept: Mask, reason: str) -> tuple[Ints, Ints]:
    """Return the order and the starts of the auctions that are kept, and count the others' rows under a reason."""
    sizes = np.diff(starts)
    row_is_kept = np.repeat(is_kept, sizes)
    rows.drop(order[~row_is_kept], reason)
    return order[row_is_kept], starts_of(sizes[is_kept])
