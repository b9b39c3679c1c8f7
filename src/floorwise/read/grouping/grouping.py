"""Cleaned rows to auctions, in an order that the rows' order cannot change. Each auction's rows must all be here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.strategies import BUDGET, STRATEGY
from floorwise.core.arrays import Codes, Floats, Ints, Keys, Mask, float_bits, mix, owners, starts_of, take_runs
from floorwise.core.columns import Categories, Column, Table
from floorwise.core.dates import NOT_A_TIME
from floorwise.read.columns.cleaning import column_key
from floorwise.read.columns.layouts import WHERE
from floorwise.read.columns.readers import as_column, as_labels
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.spans import are_apart
from floorwise.read.grouping.hashing import hash_labels
from floorwise.read.grouping.ranking import count_varying, kept_rows, rank_bids, rows_by_id
from floorwise.read.grouping.settling import with_void_sales

S = TypeVar("S")

_OVERLAPPING = 0.8  # of the auctions that a file shares with earlier ones must have copied rows for it to overlap them


@dataclass
class Grouping:
    """What grouping found.

    Attributes
    ----------
    varying : Counter
        In how many auctions each column varies, by its name.
    by_bid : set
        Those of them that are kept for each bid. ``FLOOR`` stands for the floor.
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


FLOOR = ""  # no column has that name


def alike_in_every_part(grouped: Callable[[frozenset[str]], tuple[S, list[Grouping]]]) -> tuple[S, list[Grouping]]:
    """Group a log's parts. If some kept a column for each bid and others did not, group them again so that all do."""
    store, groupings = grouped(frozenset())
    by_bid = sum(groupings, Grouping()).by_bid
    return (store, groupings) if all(grouping.by_bid == by_bid for grouping in groupings) else grouped(by_bid)


class _Rows:
    """Batches of cleaned rows as whole columns, and what has been found in them so far."""

    def __init__(self, batches: list[pa.RecordBatch], schema: LogSchema) -> None:
        self._columns = [dict(zip(batch.schema.names, batch.columns, strict=True)) for batch in batches]
        self.schema = schema
        self.grouping = Grouping()
        self.ids = self.get("id").view(np.uint64)
        self.top = self.get("top")
        self.time = self.get("time")
        self.features = {
            reader.column.name: as_column(self.chunks(column_key(reader.column)), reader.kind)
            for reader in schema.columns
        }
        self.bidder = as_labels(self.chunks("bidder")) if schema.roles.bidder else None
        self.arm = as_labels(self.chunks("arm")) if schema.roles.arm else None
        floor = self.get("floor")
        self.floor = None if floor is None else np.where(np.isfinite(floor) & (floor >= 0), floor, np.nan)

    def chunks(self, name: str) -> list[pa.Array]:
        return [columns[name] for columns in self._columns]

    def get(self, name: str) -> Any:
        """Return a column of numbers or flags, or None if the log lacks it."""
        return pa.chunked_array(self.chunks(name)).to_numpy() if name in self._columns[0] else None

    def content(self, rows: Ints) -> Keys:
        """Hash what those rows say, but for their ids."""
        others = [self.get(name) for name in ("second", "weight", "revenue", "paid")]
        columns = [self.top, self.time, self.floor, self.arm, *others, *self.features.values(), self.bidder]
        return reduce(
            mix, (_hashes(values[rows]) for values in columns if values is not None), np.zeros(len(rows), np.uint64)
        )

    def drop(self, rows: Ints, reason: str) -> None:
        """Count those rows under a reason, unless they already have one."""
        if len(rows) and len(rows := rows[self.get("counted")[rows]]):
            self.grouping.dropped[reason] += len(rows)
            if self.schema.options.files.rejects:
                self.grouping.rejected.append((reason, self.get("number")[rows]))


def group(
    batches: list[pa.RecordBatch], schema: LogSchema, by_bid: Collection[str] = (), without: Ints | None = None
) -> tuple[Auctions, Grouping]:
    """Return the auctions in order of their ids' hashes, from all rows but those ``without``.

    ``by_bid`` names columns that vary within auctions elsewhere, and so must be kept for each bid here too.
    """
    rows = _Rows(batches, schema)
    roles = schema.roles
    grouping = rows.grouping
    order, starts = rows_by_id(rows.ids, without)
    first, auctions = _from_bids(rows, order, starts, by_bid) if roles.bid else _from_auctions(rows, order)
    ids = rows.ids[first]
    columns = {name: values[first] for name, values in rows.features.items()} | auctions.columns.columns
    if roles.time and auctions.time is not None:
        columns[roles.time.name] = auctions.time
    if roles.floor and auctions.floor is not None:  # no feature, but a limit may name it
        columns.setdefault(
            roles.floor.name, auctions.floor if auctions.rate is None else auctions.floor / auctions.rate
        )
    grouping.auctions = len(ids)
    grouping.bids = len(auctions.bids.amount)
    auctions = (schema.options.mechanism or PLAIN_SALE).ranked(replace(auctions, columns=Table(len(ids), columns)))
    grouping.void_bids = grouping.bids - len(auctions.bids.amount)
    auctions = replace(auctions, bids=replace(auctions.bids))  # with nothing cached
    if roles.bid:
        grouping.reused_ids = int(np.count_nonzero(ids[1:] == ids[:-1]))
    if roles.ids:
        return replace(auctions, id_hash=ids), grouping
    repeat = (np.arange(len(ids)) - np.searchsorted(ids, ids)).astype(np.uint64)  # tells equal rows apart
    return replace(auctions, row_hash=mix(ids, repeat)), grouping


def _follows_its_like(values: np.ndarray) -> Mask:
    """Mark each value that equals the one before it."""
    return np.append(False, values[1:] == values[:-1])[: len(values)]


def _from_auctions(rows: _Rows, order: Ints) -> tuple[Ints, Auctions]:
    """Take one row per auction as it is. A row that repeats another in full, id included, is a duplicate."""
    if rows.time is not None:
        rows.drop(order[rows.time[order] == NOT_A_TIME], "missing-time")
        order = order[rows.time[order] != NOT_A_TIME]
    if _follows_its_like(rows.ids[order]).any():
        content = rows.content(order)
        by_content = np.lexsort((content, rows.ids[order]))
        order = order[by_content]
        has_same_id = _follows_its_like(rows.ids[order]) & rows.get("named")[order]
        is_copy = has_same_id & _follows_its_like(content[by_content])
        rows.drop(order[is_copy], "duplicate-row")
        rows.grouping.reused_ids = int((has_same_id & ~is_copy).sum())
        order = order[~is_copy]

    def kept(name: str) -> Any:
        values = rows.get(name)
        return None if values is None else values[order]

    if rows.schema.roles.bids:
        lists = pa.concat_arrays(rows.chunks("bids")).take(pa.array(order, mask=rows.top[order] == 0))
        bids = Bids(lists.flatten().to_numpy(), starts_of(lists.value_lengths().fill_null(0).to_numpy()))
    else:
        bids = Bids.from_top_two(rows.top[order], kept("second"))
    if (won := kept("won")) is not None:
        bids = replace(bids, won=won[bids.auction] & (bids.rank == 0))
    return order, Auctions(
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


def _from_bids(rows: _Rows, order: Ints, starts: Ints, by_bid: Collection[str]) -> tuple[Ints, Auctions]:
    """Gather each auction's bids, from the highest down. Also return the row of each one's top bid."""
    schema = rows.schema
    grouping = rows.grouping
    order, starts = _without_copies(rows, order, starts)
    order, starts, time = _parted_in_time(rows, order, starts)
    order, starts, time = _wanted(rows, order, starts, time)
    grouping.several_rows = int(np.count_nonzero(np.diff(starts) > 1))
    for name, values in rows.features.items():
        grouping.varying[name] = count_varying(_comparable(values), order, starts)
    grouping.varying += Counter({column.name: len(order) for column in schema.always_per_bid})
    varying = {
        column.name for column in schema.per_bid if grouping.varying[column.name] or column == schema.roles.bidder
    }
    grouping.by_bid = frozenset({*varying, *by_bid})

    def highest(values: Any) -> Any:
        if values is None:
            return None
        if isinstance(values, Categories):
            return Categories(highest(values.codes), values.levels)
        return np.fmax.reduceat(values[order], starts[:-1]) if len(order) else values[:0]

    bids, floor = _ranked_bids(rows, order, starts, highest(rows.floor))
    # Where a column's rows differ, the top bid's value would say something of the outcome. The highest does not.
    uneven = {name: highest(values) for name, values in rows.features.items() if grouping.varying[name]}
    auctions = Auctions(
        bids=bids,
        columns=Table(len(bids), uneven),
        time=None if time is None else time.view("M8[us]"),
        floor=floor,
        least_floor=highest(rows.get("least_floor")),
        weight=highest(rows.get("weight")),
        arm=highest(rows.arm),
        booked=highest(rows.get("revenue")),
        paid=highest(rows.get("paid")),
        sold=highest(rows.get("sold")),
        deal=highest(rows.get("deal")),
        rate=highest(rows.get("rate")),
        row=-highest(-rows.get("number")) if schema.numbers_rows else None,
    )
    shown, unpaid = (highest(rows.get(name)) for name in ("shown", "unpaid"))
    return order[starts[:-1]], with_void_sales(auctions, shown, unpaid, schema.layout.lists_every_winner)


def _without_copies(rows: _Rows, order: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """Leave out the rows that a file repeats from an earlier one, where two exports overlap.

    Equal rows within a file may be real ties. So may a few across files, if an auction is merely spread over them.
    """
    file = rows.get("file")
    if file is None or not count_varying(file, order, starts):
        return order, starts
    first_file = np.minimum.reduceat(file[order], starts[:-1])
    places, shared_starts = take_runs(starts, np.maximum.reduceat(file[order], starts[:-1]) > first_file)
    shared = order[places]
    auction = owners(shared_starts)
    content = mix(rows.content(shared), rows.ids[shared])
    by_file = np.lexsort((file[shared], content))
    in_file = mix(content, file[shared].astype(np.uint64))[by_file]
    turn = np.arange(len(shared)) - np.maximum.accumulate(
        np.where(_follows_its_like(in_file), 0, np.arange(len(shared)))
    )
    is_copy = np.ones(len(shared), np.bool_)  # the second of two equal rows in one file can only copy another's second
    is_copy[by_file[np.unique(mix(content[by_file], turn.astype(np.uint64)), return_index=True)[1]]] = False

    files = int(file.max()) + 1
    pairs = auction * files + file[shared]
    is_later = file[shared] > first_file[owners(starts)[places]]
    sharing, copying = (
        np.bincount(np.unique(pairs[marked]) % files, minlength=files) for marked in (is_later, is_copy)
    )
    is_copy &= (copying >= _OVERLAPPING * sharing)[file[shared]]
    if is_copy.sum() < 2:
        return order, starts
    rows.drop(shared[is_copy], "duplicate-row")
    is_kept = np.ones(len(order), np.bool_)
    is_kept[places[is_copy]] = False
    return kept_rows(order, starts, is_kept)


def _parted_in_time(rows: _Rows, order: Ints, starts: Ints) -> tuple[Ints, Ints, Ints | None]:
    """Return the rows by auction, where each auction starts and the last one ends, and each one's time.

    Rows with one id are one auction, unless they lie further apart than the schema allows.
    """
    time = rows.time
    if time is None:
        return order, starts, None
    if not count_varying(time, order, starts) and not (time == NOT_A_TIME).any():
        return order, starts, time[order[starts[:-1]]]
    never = np.iinfo(np.int64).max
    timestamps = np.where(time == NOT_A_TIME, never, time)[order]
    by_time = np.lexsort((timestamps, owners(starts)))
    order = order[by_time]
    timestamps = timestamps[by_time]
    is_apart = are_apart(timestamps, rows.schema.longest_gap)
    starts = np.union1d(starts, 1 + np.flatnonzero(is_apart & (timestamps[1:] != never)))
    times = timestamps[starts[:-1]]
    sizes = np.diff(starts)
    is_timed = np.repeat(times != never, sizes)
    rows.drop(order[~is_timed], "missing-time")
    return order[is_timed], starts_of(sizes[times != never]), times[times != never]


def _wanted(rows: _Rows, order: Ints, starts: Ints, time: Ints | None) -> tuple[Ints, Ints, Ints | None]:
    """Leave out the whole of each auction that has a row which fails ``--where``."""
    is_unwanted = rows.get("unwanted")
    if is_unwanted is None or not len(order):
        return order, starts, time
    is_kept = ~np.logical_or.reduceat(is_unwanted[order], starts[:-1])
    sizes = np.diff(starts)
    row_is_kept = np.repeat(is_kept, sizes)
    rows.drop(order[~row_is_kept], WHERE)
    return order[row_is_kept], starts_of(sizes[is_kept]), None if time is None else time[is_kept]


def _ranked_bids(rows: _Rows, order: Ints, starts: Ints, highest_floor: Floats | None) -> tuple[Bids, Floats | None]:
    """Sort each auction's rows in place, and return its bids and its floor. A bid with no bidder is its own bidder's.

    A bidder's lesser bids are kept only where floors differ by bid, since only then can one of them win.
    """
    schema = rows.schema
    grouping = rows.grouping
    won = rows.get("won")
    accepted = rows.get("accepted")
    numbers = {role: rows.get(f"number_{role}") for role in (*schema.roles.numbers, STRATEGY, BUDGET)}
    numbers = {role: values for role, values in numbers.items() if values is not None}
    bidder = np.full(len(rows.top), -1, np.int32) if rows.bidder is None else rows.bidder.codes
    described: dict[str, Any] = {
        column.name: rows.features.get(column.name, rows.bidder)
        for column in schema.per_bid
        if column.name in grouping.by_bid
    }
    ties = _tie_breakers(rows, bidder, won, [*described.values(), rows.floor, accepted, *numbers.values()])
    merit = (schema.options.mechanism or PLAIN_SALE).merit(rows.top, numbers)
    has_own_order = merit is not None and merit is not rows.top
    amounts, is_best = rank_bids(order, starts, rows.top if merit is None else merit, bidder, ties)
    if has_own_order:
        best_rows = order[is_best]
        amounts, _ = rank_bids(order, starts, rows.top, bidder, ties)
        is_best = np.isin(order, best_rows, kind="table") if len(order) else is_best
    is_bid = amounts > 0
    is_best = is_bid if merit is None else is_best
    grouping.repeat_bids = int(np.count_nonzero(is_bid) - np.count_nonzero(is_best))
    floor, own_floor = _floors(rows, order, starts, highest_floor)
    kept = is_bid if grouping.by_bid else is_best
    chosen, kept_starts = (order, starts) if kept.all() else kept_rows(order, starts, kept)
    table = Table(len(rows.top), described).take(chosen) if described else Table(0)
    bids = Bids(
        amount=amounts if chosen is order else rows.top.take(chosen),
        starts=kept_starts.copy(),
        bidder=None if rows.bidder is None else rows.bidder[chosen],
        won=None if won is None else (_won_by_bidder(won[order], bidder[order], starts) & is_best)[kept],
        accepted=None if accepted is None else accepted[chosen],
        floor=own_floor[kept] if own_floor is not None and FLOOR in grouping.by_bid else None,
        columns={name: table.categories(name) for name in described},
        has_repeats=bool(grouping.by_bid) and merit is not None,
        numbers={role: values[chosen] for role, values in numbers.items()},
        merit=merit[chosen] if merit is not None and has_own_order and grouping.by_bid else None,
    )
    return bids, floor


def _tie_breakers(rows: _Rows, bidder: Codes, won: Mask | None, columns: list[Any]) -> Keys:
    """Return what ranks equal bids, whatever the rows' order: a winner comes first, and then what sets them apart."""
    columns = [values for values in columns if values is not None]
    if columns:
        ties = reduce(mix, map(_hashes, [*columns, *filter(None, [rows.bidder])])) >> np.uint64(1)
    else:
        ties = np.zeros(len(bidder), np.uint64) if rows.bidder is None else (bidder + 1).astype(np.uint64)
    return ties if won is None else ties | (~won).astype(np.uint64) << np.uint64(63)


def _floors(rows: _Rows, order: Ints, starts: Ints, highest: Floats | None) -> tuple[Floats | None, Floats | None]:
    """Return each auction's floor, which is its top bid's, and each row's. Some logs write it on one row only."""
    if rows.floor is None or highest is None:
        return None, None
    first = order[starts[:-1]]
    floor = np.nan_to_num(np.where((rows.top[first] > 0) & ~np.isnan(rows.floor[first]), rows.floor[first], highest))
    usual = floor[owners(starts)]
    own = np.where(np.isnan(rows.floor[order]), usual, rows.floor[order])
    if ((own != usual) & (rows.top[order] > 0)).any():
        rows.grouping.by_bid |= {FLOOR}
    return floor, own


def _won_by_bidder(won: Mask, bidder: Codes, starts: Ints) -> Mask:
    """Mark every bid of a bidder who won. Logs differ in which of its rows they mark."""
    pair = owners(starts) * (int(bidder.max(initial=0)) + 2) + bidder
    return np.where(bidder < 0, won, np.isin(pair, pair[won]))


def _comparable(values: Column) -> np.ndarray:
    """Return integers that are equal where the values are, missing ones included."""
    if isinstance(values, Categories):
        return values.codes
    if values.dtype.kind == "f":
        return float_bits(np.asarray(values, np.float64)).view(np.int64)
    return values.astype(np.int64, copy=False)


def _hashes(values: Column) -> Keys:
    return hash_labels(values) if isinstance(values, Categories) else _comparable(values).view(np.uint64)
