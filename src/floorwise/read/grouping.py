"""Cleaned rows to auctions, in an order that the rows' order cannot change. Each auction's rows must all be here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.arrays import Codes, Floats, Ints, Keys, Mask, Sums, float_bits, mix, quick_order
from floorwise.core.columns import DAY, Categories, Column, Table
from floorwise.core.ragged import owners, starts_of
from floorwise.core.spans import seconds
from floorwise.read.columns import NOT_A_TIME, as_column, as_labels
from floorwise.read.hashing import hash_labels
from floorwise.read.ranking import count_varying, rank_bids
from floorwise.read.schema import LogSchema

#: Bids this close belong together even if midnight falls between them.
_OVER_MIDNIGHT = 600 * 10**6


@dataclass
class Grouping:
    """What grouping found.

    Attributes
    ----------
    varying : Counter
        In how many auctions each column varies, by its SQL name, and the ``floor``.
    by_bid : set
        Those of them that are kept for each bid.
    sums : dict
        What an audit counts.
    rejected : list
        With ``--rejects``: each reason, and the numbers of its rows.
    """

    dropped: Counter[str] = field(default_factory=Counter)
    varying: Counter[str] = field(default_factory=Counter)
    by_bid: frozenset[str] = frozenset()
    sums: Sums = field(default_factory=dict)
    repeat_bids: int = 0
    reused_ids: int = 0
    rejected: list[tuple[str, Ints]] = field(default_factory=list)


class _Rows:
    """Batches as whole columns."""

    def __init__(self, batches: list[pa.RecordBatch], schema: LogSchema) -> None:
        self._batches = batches
        self.ids, self.top = self.get("id").view(np.uint64), self.get("top")
        self.time = as_column(self.chunks("time"), "time").view(np.int64) if schema.roles.time else None  # type: ignore[union-attr]
        self.features = {column.sql: as_column(self.chunks(column.sql), kind) for column, kind in schema.columns}
        self.arm = as_labels(self.chunks("arm")) if schema.roles.arm else None
        floor = self.get("floor")
        self.floor = None if floor is None else np.where(np.isfinite(floor) & (floor >= 0), floor, np.nan)

    def chunks(self, name: str) -> list[pa.Array]:
        return [batch[name] for batch in self._batches]

    def get(self, name: str) -> Any:
        return pa.chunked_array(self.chunks(name)).to_numpy() if name in self._batches[0].schema.names else None

    def drop(self, found: Grouping, rows: Ints, reason: str) -> None:
        rows = rows[self.get("counted")[rows]] if len(rows) else rows
        found.dropped += Counter({reason: len(rows)})
        if len(rows) and (numbers := self.get("number")) is not None:
            found.rejected.append((reason, numbers[rows]))


def group(batches: list[pa.RecordBatch], schema: LogSchema, by_bid: Collection[str] = ()) -> tuple[Auctions, Grouping]:
    """Return the auctions in order of their ids' hashes.

    ``by_bid`` names columns that vary within auctions elsewhere, and so must be kept for each bid here too.
    """
    rows = _Rows(batches, schema)
    found = Grouping()
    roles = schema.roles
    first, auctions = _from_bids(rows, schema, found, by_bid) if roles.bid else _from_auctions(rows, schema, found)
    ids = rows.ids[first]
    found.reused_ids = int((ids[1:] == ids[:-1]).sum()) if roles.bid else found.reused_ids
    columns = {column.name: rows.features[column.sql][first] for column, _ in schema.columns}
    if roles.time and auctions.time is not None:
        columns[roles.time.name] = auctions.time
    if roles.floor and auctions.floor is not None:  # no feature, but a limit may name it
        columns.setdefault(roles.floor.name, auctions.floor)
    found.sums |= {"bids": len(auctions.bids.amount), "highest": auctions.bids.top.sum()}
    auctions = (schema.options.mechanism or PLAIN_SALE).ranked(replace(auctions, columns=Table(len(ids), columns)))
    bids = auctions.bids
    counts = bids.distinct.counts
    found.sums |= {"auctions": len(ids), "bid": np.count_nonzero(counts), "contested": np.count_nonzero(counts > 1)}
    found.sums |= {"top": bids.top.sum(), "second": bids.second.sum(), "void": found.sums["bids"] - len(bids.amount)}
    auctions = replace(auctions, bids=replace(bids))  # with nothing cached
    if roles.ids:
        return replace(auctions, id_hash=ids), found
    repeat = (np.arange(len(ids)) - np.searchsorted(ids, ids)).astype(np.uint64)  # tells equal rows apart
    return replace(auctions, row_hash=mix(ids, repeat)), found


def _from_auctions(rows: _Rows, schema: LogSchema, found: Grouping) -> tuple[Ints, Auctions]:
    """Take one row per auction as it is. A row that repeats another in full, id included, is a duplicate."""
    given = {"top": rows.top, "time": rows.time, "floor": rows.floor, "arm": rows.arm}
    given |= {name: rows.get(name) for name in ("second", "weight", "revenue", "paid")}
    content = np.zeros(len(rows.ids), np.uint64)
    for values in (*(each for each in given.values() if each is not None), *rows.features.values()):
        content = mix(content, _hashes(values))
    order = np.lexsort((content, rows.ids))
    if rows.time is not None:
        rows.drop(found, order[rows.time[order] == NOT_A_TIME], "missing-time")
        order = order[rows.time[order] != NOT_A_TIME]
    same_id = np.append(False, np.diff(rows.ids[order]) == 0)[: len(order)] & rows.get("named")[order]
    repeated = same_id & np.append(False, np.diff(content[order]) == 0)[: len(order)]
    rows.drop(found, order[repeated], "duplicate-row")
    found.reused_ids = int((same_id & ~repeated).sum())
    order = order[~repeated]
    kept: dict[str, Any] = {name: None if values is None else values[order] for name, values in given.items()}
    if schema.roles.bids:
        lists = pa.concat_arrays(rows.chunks("bids")).take(pa.array(order, mask=kept["top"] == 0))
        bids = Bids(lists.flatten().to_numpy(), starts_of(lists.value_lengths().fill_null(0).to_numpy()))
    else:
        bids = Bids.from_top_two(kept["top"], kept["second"])
    if (won := rows.get("won")) is not None:
        bids = replace(bids, won=won[order][bids.auction] & (bids.rank == 0))
    return order, Auctions(
        bids=bids,
        columns=Table(len(order)),
        time=None if rows.time is None else kept["time"].view("M8[us]"),
        floor=None if rows.floor is None else np.nan_to_num(kept["floor"]),
        weight=kept["weight"],
        arm=kept["arm"],
        booked=kept["revenue"],
        paid=kept["paid"],
    )


def _from_bids(rows: _Rows, schema: LogSchema, found: Grouping, by_bid: Collection[str]) -> tuple[Ints, Auctions]:
    """Gather each auction's bids, from the highest down. Also return the row of each one's top bid."""
    order, starts, time = _runs(rows, schema, found)
    for name, values in rows.features.items():
        found.varying[name] = count_varying(_comparable(values), order, starts)
    found.varying += Counter({column.sql: len(rows.top) for column in schema.always_per_bid})
    found.sums["several_rows"] = np.count_nonzero(np.diff(starts) > 1)
    varying = (
        each.sql
        for each in schema.per_bid
        if each.sql in by_bid or found.varying[each.sql] or each is schema.roles.bidder
    )
    found.by_bid = frozenset(varying) | ({"floor"} & set(by_bid))

    def highest(values: Any) -> Any:
        return values if values is None else np.fmax.reduceat(values[order], starts[:-1]) if len(order) else values[:0]

    bids, floor = _ranked_bids(rows, schema, found, (order, starts), highest(rows.floor))
    auctions = Auctions(
        bids=bids,
        columns=Table(len(bids)),
        time=None if time is None else time.view("M8[us]"),
        floor=floor,
        weight=highest(rows.get("weight")),
        arm=None if rows.arm is None else Categories(highest(rows.arm.codes), rows.arm.levels),
        booked=highest(rows.get("revenue")),
        paid=highest(rows.get("paid")),
    )
    if schema.layout.won and bids.won is not None:
        cleared, won = (
            np.bincount(bids.auction, each, len(bids)) > 0
            for each in (bids.amount >= bids.floors_in_force(auctions.floors), bids.won)
        )
        auctions = replace(auctions, sold_elsewhere=cleared & ~won)
    return order[starts[:-1]], auctions


def _ranked_bids(
    rows: _Rows, schema: LogSchema, found: Grouping, runs: tuple[Ints, Ints], highest_floor: Floats | None
) -> tuple[Bids, Floats | None]:
    """Sort each auction's rows in place, and return its bids and its floor. A bid with no bidder is its own bidder's.

    A bidder's lesser bids are kept only where floors differ by bid, since only then can one of them win.
    """
    order, starts = runs
    won = rows.get("won")
    accepted = rows.get("accepted")
    numbers = {role: rows.get(f"number_{role}") for role in schema.roles.numbers}
    names = as_labels(rows.chunks("bidder")) if schema.roles.bidder else None
    codes = np.full(len(rows.top), -1, np.int32) if names is None else names.codes
    described: dict[str, Any] = {
        each.name: rows.features.get(each.sql, names) for each in schema.per_bid if each.sql in found.by_bid
    }
    ties = (codes + 1).astype(np.uint64)  # equal bids are ranked by what sets them apart, and a winner comes first
    if apart := [each for each in (*described.values(), rows.floor, accepted, *numbers.values()) if each is not None]:
        ties = reduce(mix, map(_hashes, [*apart, *filter(None, [names])])) >> np.uint64(1)
    if won is not None:
        ties |= (~won).astype(np.uint64) << np.uint64(63)
    merit = (schema.options.mechanism or PLAIN_SALE).merit(rows.top, numbers)
    best = rank_bids(order, starts, rows.top if merit is None else merit, codes, ties)
    has_own_order = merit is not None and merit is not rows.top
    if merit is None:
        best = rows.top[order] > 0
    elif has_own_order:
        by_merit = order.copy()
        rank_bids(order, starts, rows.top, codes, ties)
        best = np.isin(order, by_merit[best], kind="table")
    found.repeat_bids = int(np.count_nonzero(rows.top) - np.count_nonzero(best))
    floor = own = None
    if rows.floor is not None and highest_floor is not None:  # some logs write the floor on one row only
        first = order[starts[:-1]]
        floor = np.nan_to_num(
            np.where((rows.top[first] > 0) & ~np.isnan(rows.floor[first]), rows.floor[first], highest_floor)
        )
        usual = floor[owners(starts)]
        own = np.where(np.isnan(rows.floor[order]), usual, rows.floor[order])
        found.by_bid |= {"floor"} if ((own != usual) & (rows.top[order] > 0)).any() else set()
    kept = rows.top[order] > 0 if found.by_bid else best
    chosen = order[kept]
    table = Table(len(rows.top), described).take(chosen) if described else Table(0)
    return Bids(
        rows.top[chosen],
        starts_of(kept)[starts],
        None if names is None else names[chosen],
        None if won is None else (_won_by_bidder(won[order], codes[order], starts) & best)[kept],
        None if accepted is None else accepted[chosen],
        own[kept] if own is not None and "floor" in found.by_bid else None,
        {name: table.categories(name) for name in described},
        has_repeats=bool(found.by_bid) and merit is not None,
        numbers={role: values[chosen] for role, values in numbers.items()},
        merit=merit[chosen] if merit is not None and has_own_order and found.by_bid else None,
    ), floor


def _won_by_bidder(won: Mask, bidder: Codes, starts: Ints) -> Mask:
    """Mark every bid of a bidder who won. Logs differ in which of its rows they mark."""
    pair = owners(starts) * (int(bidder.max(initial=0)) + 2) + bidder
    return np.where(bidder < 0, won, np.isin(pair, pair[won]))


def _runs(rows: _Rows, schema: LogSchema, found: Grouping) -> tuple[Ints, Ints, Ints | None]:
    """Return the rows by auction, where each auction starts and the last one ends, and each one's time.

    Rows with one id are one auction, unless a long gap or a new day parts them.
    """
    order, ids = _by_id(rows.ids)
    time = rows.time
    span = schema.options.columns.auction_span
    is_first = np.ones(len(ids) + 1, np.bool_)
    is_first[1:-1] = ids[1:] != ids[:-1]
    starts = np.flatnonzero(is_first)
    if time is None:
        return order, starts, None
    if not count_varying(time, order, starts) and not (time == NOT_A_TIME).any():
        return order, starts, time[order[starts[:-1]]]
    never = np.iinfo(np.int64).max
    ticks = np.where(time == NOT_A_TIME, never, time)[order]
    by_time = np.lexsort((ticks, ids))
    order = order[by_time]
    ticks = ticks[by_time]
    is_apart = np.diff(ticks.astype(np.float64)) > (seconds(span, "--auction-span") * 1e6 if span else _OVER_MIDNIGHT)
    is_first[1:-1] |= is_apart & (ticks[1:] != never) & (bool(span) | (np.diff(ticks // DAY) != 0))
    starts = np.flatnonzero(is_first)
    times = ticks[starts[:-1]]
    sizes = np.diff(starts)
    timed = np.repeat(times != never, sizes)
    rows.drop(found, order[~timed], "missing-time")
    return order[timed], np.append(0, np.cumsum(sizes[times != never])), times[times != never]


def _by_id(ids: Keys) -> tuple[Ints, Keys]:
    """Return the order of the ids, and the ids in it. Their leading bits settle all but a rare pair."""
    order = quick_order((ids >> np.uint64(len(ids).bit_length() + 1)).view(np.int64))
    ordered = ids[order]
    if (ordered[1:] < ordered[:-1]).any():
        order = order[np.argsort(ordered, kind="stable")]
        ordered = ids[order]
    return order, ordered


def _comparable(values: Column) -> np.ndarray:
    """Return integers that are equal where the values are, missing ones included."""
    if isinstance(values, Categories):
        return values.codes
    if values.dtype.kind == "f":
        return float_bits(np.asarray(values, np.float64)).view(np.int64)
    return values.astype(np.int64, copy=False)


def _hashes(values: Column) -> Keys:
    return hash_labels(values) if isinstance(values, Categories) else _comparable(values).view(np.uint64)
