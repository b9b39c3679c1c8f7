"""Cleaned rows to auctions, in an order that the rows' order cannot change. Each auction's rows must all be here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, Ints, Keys, Mask, Sums, float_bits, mix, quick_order
from floorwise.core.columns import DAY, Categories, Column, Table
from floorwise.core.compiled import kernel
from floorwise.core.spans import seconds
from floorwise.logs.columns import NOT_A_TIME, as_column, as_labels
from floorwise.logs.hashing import hash_labels
from floorwise.logs.log import AuctionLog, Offers
from floorwise.logs.options import PRICE_UNITS
from floorwise.logs.recipe import Recipe

#: Bids this close belong together even if midnight falls between them.
_OVER_MIDNIGHT = 600 * 10**6
_SHORT = 32  # up to this many bids, the simplest loops are the quickest


@dataclass
class Grouping:
    """What grouping found.

    Attributes
    ----------
    varying : Counter
        In how many auctions each column varies, by its SQL name, and the ``floor``.
    by_bid : set
        Those of them that ``offers`` was made for.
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

    def __init__(self, batches: list[pa.RecordBatch], recipe: Recipe) -> None:
        self._batches = batches
        self.ids, self.top = self.get("id").view(np.uint64), self.get("top")
        self.time = as_column(self.chunks("time"), "time").view(np.int64) if recipe.roles.time else None  # type: ignore[union-attr]
        self.features = {column.sql: as_column(self.chunks(column.sql), kind) for column, kind in recipe.columns}
        self.arm = as_labels(self.chunks("arm")) if recipe.roles.arm else None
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


def group(batches: list[pa.RecordBatch], recipe: Recipe, by_bid: Collection[str] = ()) -> tuple[AuctionLog, Grouping]:
    """Return the auctions in order of their ids' hashes, as yet with no audit.

    ``by_bid`` names columns that vary within auctions elsewhere, and so must be kept for each bid here too.
    """
    rows, found, options, roles = _Rows(batches, recipe), Grouping(), recipe.options, recipe.roles
    first, arrays = _from_bids(rows, recipe, found, by_bid) if roles.bid else _from_auctions(rows, recipe, found)
    ids = rows.ids[first]
    found.reused_ids = int((ids[1:] == ids[:-1]).sum()) if roles.bid else found.reused_ids
    columns = {column.name: rows.features[column.sql][first] for column, _ in recipe.columns}
    if roles.time:
        columns[roles.time.name] = arrays["time"] = arrays["time"].view("M8[us]")
    if roles.floor:
        arrays["floor"] = np.nan_to_num(arrays["floor"])
    if not roles.ids:  # equal rows are told apart by counting them off
        arrays["serial"] = mix(ids, (np.arange(len(ids)) - np.searchsorted(ids, ids)).astype(np.uint64))
    top, second = arrays["top"], arrays["second"]
    found.sums = {"auctions": len(ids), "bid": np.count_nonzero(top), "contested": np.count_nonzero(second)}
    found.sums["blind"] = np.count_nonzero((arrays["floor"] > 0) & (second == 0)) if roles.floor else 0
    found.sums |= {"top": top.sum(), "second": second.sum()}
    return AuctionLog(
        **arrays,
        auction=options.auction,
        currency=recipe.cleaning.currency,
        price_unit=PRICE_UNITS[options.price_unit][0],
        audit=None,  # type: ignore[arg-type]
        columns=Table(len(ids), columns),
        id_hash=ids if roles.ids else None,
        increment=options.increment,
        rivals_known=options.rivals == "known",
        rates=options.rate,
    ), found


def _from_auctions(rows: _Rows, recipe: Recipe, found: Grouping) -> tuple[Ints, dict[str, Any]]:
    """Take one row per auction as it is. A row that repeats another in full, id included, is a duplicate."""
    given = {"top": rows.top, "time": rows.time, "floor": rows.floor, "arm": rows.arm}
    given |= {name: rows.get(name) for name in ("second", "weight", "revenue")}
    arrays = {name: values for name, values in given.items() if values is not None}
    content = np.zeros(len(rows.ids), np.uint64)
    for values in (*arrays.values(), *rows.features.values()):
        content = mix(content, _hashes(values))
    order = np.lexsort((content, rows.ids))
    if rows.time is not None:
        rows.drop(found, order[rows.time[order] == NOT_A_TIME], "missing-time")
        order = order[rows.time[order] != NOT_A_TIME]
    same_id = np.append(False, np.diff(rows.ids[order]) == 0)[: len(order)] & rows.get("named")[order]
    repeated = same_id & np.append(False, np.diff(content[order]) == 0)[: len(order)]
    rows.drop(found, order[repeated], "duplicate-row")
    found.reused_ids, order = int((same_id & ~repeated).sum()), order[~repeated]
    kept: dict[str, Any] = {name: values[order] for name, values in arrays.items()}
    if recipe.roles.bids and recipe.options.auction == "first-price":
        lists = pa.concat_arrays(rows.chunks("bids")).take(pa.array(order, mask=kept["top"] == 0))
        kept["bids"] = lists.flatten().to_numpy(), lists.value_parent_indices().to_numpy().astype(np.int64)
    return order, kept


def _from_bids(rows: _Rows, recipe: Recipe, found: Grouping, by_bid: Collection[str]) -> tuple[Ints, dict[str, Any]]:
    """Take each bidder's best bid, then each auction's top two. A bid with no bidder is its own bidder's."""
    order, starts, time = _runs(rows, recipe, found)
    names = (
        as_labels(rows.chunks("bidder"))
        if recipe.roles.bidder
        else Categories(np.full(len(rows.top), -1, np.int32), [])
    )
    for name, values in rows.features.items():
        found.varying[name] = _count_varying(_comparable(values), order, starts)
    found.varying += Counter({column.sql: len(rows.top) for column in recipe.always_per_bid})
    own = {c: rows.features.get(c, names) for c in (each.sql for each in recipe.per_bid)}
    found.by_bid = frozenset(c for c, values in own.items() if c in by_bid or found.varying[c] or values is names)

    ties = np.zeros(len(rows.top), np.uint64)  # equal bids are ranked by what sets them apart
    if found.by_bid or rows.floor is not None:
        for each in (names, *(own[c] for c in sorted(found.by_bid)), *([] if rows.floor is None else [rows.floor])):
            ties = mix(ties, _hashes(each))
    top, second, best = rank_bids(order, starts, rows.top, names.codes, ties)
    first, found.repeat_bids = order[starts[:-1]], int(np.count_nonzero(rows.top) - np.count_nonzero(best))

    def highest(values: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(values[order], starts[:-1]) if len(order) else values[:0]

    def auction_of(places: Mask) -> Ints:
        return np.repeat(np.arange(len(first)), np.diff(starts))[places]

    arrays: dict[str, Any] = {"top": top, "second": second, "time": time}
    arrays |= {name: highest(values) for name in ("weight", "revenue") if (values := rows.get(name)) is not None}
    arrays["arm"] = None if rows.arm is None else Categories(highest(rows.arm.codes), rows.arm.levels)
    if recipe.options.auction == "first-price":
        arrays["bids"] = rows.top[order[best]], auction_of(best)
    if rows.floor is None and not found.by_bid:
        return first, arrays
    bid = rows.top[order] > 0
    floors = np.zeros(int(bid.sum()))
    if rows.floor is not None:  # some logs write the floor on one row only, so a bid with none has its auction's
        usual = np.nan_to_num(
            np.where((top > 0) & ~np.isnan(rows.floor[first]), rows.floor[first], highest(rows.floor))
        )
        arrays["floor"], floors, usual = usual, rows.floor[order[bid]], usual[auction_of(bid)]
        floors = np.where(np.isnan(floors), usual, floors)
        found.by_bid |= {"floor"} if "floor" in by_bid or (floors != usual).any() else set()
    if found.by_bid:
        bids = order[bid]
        cells = Table(
            len(bids), {each.name: own[each.sql][bids] for each in recipe.per_bid if each.sql in found.by_bid}
        )
        bidders = np.where(names.codes[bids] < 0, -1 - np.arange(len(bids)), names.codes[bids])
        labels: dict[str, Column] = {name: cells.categories(name) for name in cells.columns}
        arrays["offers"] = Offers(rows.top[bids], auction_of(bid), bidders, floors, Table(len(bids), labels))
    return first, arrays


def _runs(rows: _Rows, recipe: Recipe, found: Grouping) -> tuple[Ints, Ints, Ints | None]:
    """Return the rows by auction, where each auction starts and the last one ends, and each one's time.

    Rows with one id are one auction, unless a long gap or a new day parts them.
    """
    (order, ids), time, span = _by_id(rows.ids), rows.time, recipe.options.auction_span
    is_first = np.ones(len(ids) + 1, np.bool_)
    is_first[1:-1] = ids[1:] != ids[:-1]
    starts = np.flatnonzero(is_first)
    if time is None:
        return order, starts, None
    if not _count_varying(time, order, starts) and not (time == NOT_A_TIME).any():
        return order, starts, time[order[starts[:-1]]]
    never = np.iinfo(np.int64).max
    ticks = np.where(time == NOT_A_TIME, never, time)[order]
    by_time = np.lexsort((ticks, ids))
    order, ticks = order[by_time], ticks[by_time]
    is_apart = np.diff(ticks.astype(np.float64)) > (seconds(span, "--auction-span") * 1e6 if span else _OVER_MIDNIGHT)
    is_first[1:-1] |= is_apart & (ticks[1:] != never) & (bool(span) | (np.diff(ticks // DAY) != 0))
    starts = np.flatnonzero(is_first)
    times, sizes = ticks[starts[:-1]], np.diff(starts)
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
    return float_bits(values).view(np.int64) if values.dtype.kind == "f" else values.view(np.int64)  # type: ignore[arg-type]


def _hashes(values: Column) -> Keys:
    return hash_labels(values) if isinstance(values, Categories) else _comparable(values).view(np.uint64)


@kernel
def _count_varying(values: np.ndarray, order: Ints, starts: Ints) -> int:
    count = 0
    for run in range(len(starts) - 1):
        differs = False
        for at in range(starts[run] + 1, starts[run + 1]):
            differs |= values[order[at]] != values[order[starts[run]]]
        count += differs
    return count


@kernel
def rank_bids(order: Ints, starts: Ints, bid: Floats, bidder: np.ndarray, ties: Keys) -> tuple[Floats, Floats, Mask]:
    """Sort each run of ``order`` from the highest bid down. Return its top two, and mark each bidder's best bid."""
    top, second, best = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1), np.zeros(len(order), np.bool_)
    last_run = np.full(bidder.max() + 2 if len(bidder) else 0, -1)  # the last auction in which each bidder was seen
    bids, bidders = bid[order], bidder[order]  # in one go, the cache misses overlap
    for run in range(len(starts) - 1):
        start, stop = starts[run], starts[run + 1]
        if stop - start > _SHORT:
            _sort_long(order[start:stop], bids[start:stop], bidders[start:stop], bid, bidder, ties)
        for at in range(start + 1, stop):
            row, own, name, to = order[at], bids[at], bidders[at], at
            while to > start and (bids[to - 1] < own or (bids[to - 1] == own and ties[row] < ties[order[to - 1]])):
                order[to], bids[to], bidders[to] = order[to - 1], bids[to - 1], bidders[to - 1]
                to -= 1
            order[to], bids[to], bidders[to] = row, own, name
        top[run] = bids[start]
        for at in range(start, stop):
            if bids[at] > 0 and (bidders[at] < 0 or last_run[bidders[at]] != run):
                best[at], last_run[bidders[at]] = True, run
                second[run] = max(second[run], bids[at] * (at > start))
    return top, second, best


@kernel
def _sort_long(rows: Ints, bids: Floats, bidders: np.ndarray, bid: Floats, bidder: np.ndarray, ties: Keys) -> None:
    tied = rows[np.argsort(ties[rows], kind="mergesort")]
    ranks = np.argsort(-bid[tied], kind="mergesort")
    for at in range(len(rows)):
        row = tied[ranks[at]]
        rows[at], bids[at], bidders[at] = row, bid[row], bidder[row]
