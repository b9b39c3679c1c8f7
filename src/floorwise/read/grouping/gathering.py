"""Gathering each auction's rows into its bids and its floor, in a log that has a row for each bid.

Auction i has the rows ``order[starts[i]:starts[i + 1]]``.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.strategies import BUDGET, STRATEGY
from floorwise.core.arrays import Codes, Floats, Ints, Keys, Mask, mix, owners
from floorwise.core.columns import Categories, Table
from floorwise.read.columns.survey import pair_codes
from floorwise.read.grouping.ranking import kept_rows, rank_bids
from floorwise.read.grouping.rows import Rows, hash_column

#: Among the names of the columns that are kept for each bid, this stands for the floor. No column has that name.
FLOOR = ""


class Gathered(NamedTuple):
    """The bids and floors of some auctions.

    Attributes
    ----------
    by_bid : set
        The columns that are kept for each bid.
    repeat_bids : int
        The bids that lost to the same bidder's best.
    """

    bids: Bids
    floor: Floats | None
    by_bid: frozenset[str]
    repeat_bids: int


def gather_bids(rows: Rows, order: Ints, starts: Ints, by_bid: frozenset[str]) -> Gathered:
    """Sort each auction's rows in place, from the highest bid down, and return its bids and its floor.

    A bid with no bidder is its own bidder's. A bidder's lesser bids are kept only where floors can differ by bid, since
    only then can one of them win.
    """
    schema = rows.schema
    won = rows.get("won")
    accepted = rows.get("accepted")
    numbers = {role: rows.get(f"number_{role}") for role in (*schema.roles.numbers, STRATEGY, BUDGET)}
    numbers = {role: values for role, values in numbers.items() if values is not None}
    bidder = np.full(len(rows.top), -1, np.int32) if rows.bidder is None else rows.bidder.codes
    described: dict[str, Any] = {
        column.name: rows.features.get(column.name, rows.bidder) for column in schema.per_bid if column.name in by_bid
    }

    ties = _tie_breakers(rows, bidder, won, [*described.values(), rows.floor, accepted, *numbers.values()])
    merit = (schema.options.mechanism or PLAIN_SALE).merit(rows.top, numbers)
    amounts, is_best = rank_bids(order, starts, rows.top if merit is None else merit, bidder, ties)
    ranks_by_merit = merit is not None and merit is not rows.top
    if ranks_by_merit:  # merit chooses each bidder's best bid, but the bids are stored in order of amount
        best_rows = order[is_best]
        amounts, _ = rank_bids(order, starts, rows.top, bidder, ties)
        if len(order):
            is_best = np.isin(order, best_rows, kind="table")
    is_bid = amounts > 0
    if merit is None:  # each of a bidder's bids counts
        is_best = is_bid

    floor = own_floor = None
    if rows.floor is not None:
        floor, own_floor, differ = _floors(rows, order, starts)
        if differ:
            by_bid |= {FLOOR}

    is_kept = is_bid if by_bid else is_best
    kept, kept_starts = (order, starts) if is_kept.all() else kept_rows(order, starts, is_kept)
    table = Table(len(rows.top), described).take(kept) if described else Table(0)
    bids = Bids(
        amount=amounts if kept is order else rows.top.take(kept),
        starts=kept_starts.copy(),
        bidder=None if rows.bidder is None else rows.bidder[kept],
        won=None if won is None else (_won_by_bidder(won[order], bidder[order], starts) & is_best)[is_kept],
        accepted=None if accepted is None else accepted[kept],
        floor=own_floor[is_kept] if own_floor is not None and FLOOR in by_bid else None,
        columns={name: table.categories(name) for name in described},
        has_repeats=bool(by_bid) and merit is not None,
        numbers={role: values[kept] for role, values in numbers.items()},
        merit=merit[kept] if merit is not None and ranks_by_merit and by_bid else None,
    )
    return Gathered(bids, floor, by_bid, repeat_bids=int(np.count_nonzero(is_bid) - np.count_nonzero(is_best)))


def highest_by_auction(values: Any, order: Ints, starts: Ints) -> Any:
    """Return each auction's highest value that is not missing, or None for a column that the log lacks."""
    if values is None:
        return None
    if isinstance(values, Categories):
        return Categories(highest_by_auction(values.codes, order, starts), values.levels)
    return np.fmax.reduceat(values[order], starts[:-1]) if len(order) else values[:0]


def _tie_breakers(rows: Rows, bidder: Codes, won: Mask | None, columns: list[Any]) -> Keys:
    """Return what ranks equal bids, whatever the rows' order: a winner comes first, and then what sets them apart."""
    columns = [values for values in columns if values is not None]
    if columns:
        if rows.bidder:
            columns.append(rows.bidder)
        ties = reduce(mix, map(hash_column, columns)) >> np.uint64(1)  # the top bit is for the losers
    elif rows.bidder is None:
        ties = np.zeros(len(bidder), np.uint64)
    else:
        ties = (bidder + 1).astype(np.uint64)

    if won is None:
        return ties
    return ties | ((~won).astype(np.uint64) << np.uint64(63))


def _floors(rows: Rows, order: Ints, starts: Ints) -> tuple[Floats, Floats, bool]:
    """Return each auction's floor, each row's, and whether any bid's differs from its auction's.

    An auction's floor is its top bid's, or else the highest, since some logs write it on one row only.
    """
    assert rows.floor is not None
    top_row = order[starts[:-1]]
    top_has_floor = (rows.top[top_row] > 0) & ~np.isnan(rows.floor[top_row])
    floor = np.nan_to_num(np.where(top_has_floor, rows.floor[top_row], highest_by_auction(rows.floor, order, starts)))

    stated = rows.floor[order]
    usual = floor[owners(starts)]
    own = np.where(np.isnan(stated), usual, stated)
    return floor, own, bool(((own != usual) & (rows.top[order] > 0)).any())


def _won_by_bidder(won: Mask, bidder: Codes, starts: Ints) -> Mask:
    """Mark every bid of a bidder who won. Logs differ in which of its rows they mark."""
    pair = pair_codes(owners(starts), bidder)
    return np.where(bidder < 0, won, np.isin(pair, pair[won]))
