"""Every bid of some auctions, in flat arrays that are cut into a run for each auction.

Three auctions with the bids (5, 3), none, and (4,) have ``amount = [5, 3, 4]`` and ``starts = [0, 2, 2, 3]``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask, Rows, owners, starts_of, take_runs
from floorwise.core.columns import BIDDER, Categories, Column, Table, join_columns, take_or_missing
from floorwise.core.threads import chunks, in_threads

_AT_ONCE = 1 << 18  # auctions for each thread
_PER_BID = ("amount", "bidder", "won", "accepted", "floor", "merit")

#: The keys in ``Bids.numbers`` of what a unit that is paid, and one that is won, are worth. See ``worth.py``.
PAID_WORTH = "paid_worth"
WON_WORTH = "won_worth"


@dataclass(frozen=True)
class Bids:
    """Bids by auction, and within an auction from the best down. Its length is the number of auctions.

    Attributes
    ----------
    amount : array
        All above 0. Those of auction i are ``amount[starts[i]:starts[i + 1]]``.
    bidder : Categories or None
        A bid with no name counts as a bidder of its own.
    won, accepted : arrays or None
        Whether the log says that the bid won, and that it was let into the auction, whatever its floor.
    floor : array or None
        The floor in force for each bid, if that differs within auctions.
    columns : dict
        Labels that describe a bid, such as its size.
    numbers : dict
        What the mechanism needs to know of each bid, such as its quality. A bid that is only supposed has NaN.
    has_repeats : bool
        Whether a bidder may have several bids in one auction. ``distinct`` keeps only its best.
    merit : array or None
        What makes a bid its bidder's best, if that is not coming first.
    complete : bool
        False if the log has only the top two bids.
    """

    amount: Floats
    starts: Ints
    bidder: Categories | None = None
    won: Mask | None = None
    accepted: Mask | None = None
    floor: Floats | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    has_repeats: bool = False
    complete: bool = True
    numbers: dict[str, Floats] = field(default_factory=dict)
    merit: Floats | None = None

    @classmethod
    def from_top_two(cls, top: Floats, second: Floats) -> Bids:
        """Build from each auction's two highest bids, which are 0 where there is none."""
        pairs = np.column_stack([top, second])
        counts = (top > 0).astype(np.int64) + (second > 0)
        return cls(pairs[pairs > 0], starts_of(counts), complete=False)

    @classmethod
    def joined(cls, parts: list[Bids]) -> Bids:
        """Return the parts' auctions, one part after another."""
        first = parts[0]
        arrays = {name: join_columns([getattr(part, name) for part in parts]) for name in first._arrays()}
        columns = {name: join_columns([part.columns[name] for part in parts]) for name in first.columns}
        numbers = {name: join_columns([part.numbers[name] for part in parts]) for name in first.numbers}
        starts = starts_of(np.concatenate([part.counts for part in parts]))
        return replace(first, starts=starts, columns=columns, numbers=numbers, **arrays)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Ints:
        """Each auction's number of bids."""
        return np.diff(self.starts)

    @cached_property
    def auction(self) -> Ints:
        """Each bid's auction."""
        return owners(self.starts)

    @property
    def rank(self) -> Ints:
        """Each bid's place in its auction, from 0."""
        return np.arange(len(self.amount)) - self.starts[self.auction]

    @cached_property
    def top(self) -> Floats:
        """Each auction's best bid, or 0."""
        return self.at_rank(0, self.amount)

    @cached_property
    def second(self) -> Floats:
        """Each auction's best bid from another bidder than the top one, or 0."""
        return self.distinct.at_rank(1, self.distinct.amount)

    @property
    def lowest(self) -> Floats:
        """Each auction's last bid, or 0."""
        shifted = np.append(0.0, self.amount)  # so that the start of the next auction points at this one's last bid
        return np.where(self.counts > 0, shifted[self.starts[1:]], 0.0)

    @property
    def marked_winners(self) -> Floats:
        """How many of each auction's bids the log marks as winners. It is 0 throughout if the log does not say."""
        if self.won is None:
            return np.zeros(len(self))
        return np.bincount(self.auction, self.won, len(self)).astype(np.float64, copy=False)

    @property
    def distinct(self) -> Bids:
        """Each bidder's best bid."""
        return self._without_repeats if self.has_repeats and self.bidder is not None else self

    @cached_property
    def _without_repeats(self) -> Bids:
        assert self.bidder is not None
        codes = self.bidder.codes
        order = np.arange(len(codes)) if self.merit is None else np.argsort(-self.merit, kind="stable")
        auction_and_bidder = self.auction * (len(self.bidder.levels) + 1) + codes + 1
        _, first_of_each = np.unique(auction_and_bidder[order], return_index=True)

        is_best = codes < 0  # a bid with no name is a bidder of its own
        is_best[order[first_of_each]] = True
        return replace(self.where(is_best), has_repeats=False, merit=None)

    @property
    def by_amount(self) -> Bids:
        """The same bids from the highest down, whichever is best."""
        if self._is_falling(self.amount):
            return self
        bids, _ = self.with_amounts(self.amount)
        return bids

    def _is_falling(self, amount: Floats) -> bool:
        """Return whether these amounts, one for each bid, never rise within an auction."""
        rises = np.ones(len(amount) + 1, np.bool_)
        np.greater(amount[1:], amount[:-1], out=rises[1:-1])
        rises[self.starts] = False
        return not rises.any()

    def reversed(self) -> Bids:
        """Return each auction's bids in the opposite order."""
        last = self.starts[1:][self.auction] - 1
        return self._picked(last - self.rank, self.starts)

    def at_rank(self, rank: int, values: np.ndarray, absent: float = 0) -> Any:
        """Given a value for each bid, return that of each auction's bid at this rank, or ``absent`` if it has none."""
        if not len(values):
            return np.full(len(self), absent, values.dtype)
        picked = np.empty(len(self), values.dtype)

        def pick(rows: slice) -> None:
            places = self.starts[rows] + rank
            is_there = places < self.starts[1:][rows]
            picked[rows] = np.where(is_there, values.take(places, mode="clip"), absent)

        in_threads(pick, chunks(len(self), _AT_ONCE))
        return picked

    def floors_in_force(self, floors: Floats) -> Floats:
        """Return the floor in force for each bid, given each auction's."""
        return floors[self.auction] if self.floor is None else self.floor

    def of_top(self, column: Categories) -> Categories:
        """Return, of labels given for each bid, that of each auction's top bid."""
        return Categories(self.at_rank(0, column.codes, -1), column.levels)

    @property
    def described(self) -> dict[str, Column]:
        """All that a floor for one bid may depend on: ``columns``, and the bidder."""
        return self.columns if self.bidder is None else {BIDDER: self.bidder} | self.columns

    def top_columns(self, names: Iterable[str]) -> dict[str, Column]:
        """Return what these of the ``described`` columns say of each auction's top bid."""
        table = Table(len(self.amount), self.described)
        return {name: self.of_top(table.categories(name)) for name in names}

    def take(self, rows: Rows) -> Bids:
        """Return the bids of those auctions."""
        if isinstance(rows, slice) and rows.step is None:  # they lie together, so nothing is copied
            first, stop, _ = rows.indices(len(self))
            starts = self.starts[first : max(stop, first) + 1]
            return self._picked(slice(starts[0], starts[-1]), starts - starts[0])
        positions, starts = take_runs(self.starts, rows)
        return self._picked(positions, starts)

    def where(self, kept: Mask) -> Bids:
        """Return the same auctions with only those bids."""
        return self._picked(kept, starts_of(kept)[self.starts])

    def with_amounts(self, amount: Floats) -> tuple[Bids, Ints]:
        """Return the bids at other amounts, in order again, and the position that each had before."""
        order = np.arange(len(amount))
        if not self._is_falling(amount):
            from floorwise.auction.bid_order import falling_order

            order = falling_order(np.require(amount, None, ["C", "W"]), np.require(self.starts, None, ["C", "W"]))
        return replace(self, amount=amount)._picked(order, self.starts), order

    def with_added(self, amount: Floats, count: Ints | int) -> tuple[Bids, Ints]:
        """Add to each auction ``count`` unnamed bids of ``amount``. Also return each bid's old position, or -1."""
        count = count * (amount > 0)

        # A new bid goes after the old ones that are at least as high.
        is_ahead = self.amount >= amount[self.auction]
        ahead = np.bincount(self.auction[is_ahead], minlength=len(self))
        places = np.repeat(self.starts[:-1] + ahead, count)
        old_positions = np.insert(np.arange(len(self.amount)), places, -1)

        bids = self.mapped(lambda values: take_or_missing(values, old_positions), self.starts + starts_of(count))
        bids.amount[old_positions < 0] = np.repeat(amount, count)
        return bids, old_positions

    def _arrays(self) -> dict[str, Any]:
        """Return the per-bid arrays that the log has, by name."""
        arrays = {name: getattr(self, name) for name in _PER_BID}
        return {name: values for name, values in arrays.items() if values is not None}

    def _picked(self, positions: Rows, starts: Ints) -> Bids:
        return self.mapped(lambda values: values[positions], starts)

    def mapped(self, change: Callable[[Any], Any], starts: Ints) -> Bids:
        """Return bids with these ``starts``, and with ``change`` applied to each per-bid array and column in turn."""
        return replace(
            self,
            starts=starts,
            columns={name: change(values) for name, values in self.columns.items()},
            numbers={name: change(values) for name, values in self.numbers.items()},
            **{name: change(values) for name, values in self._arrays().items()},
        )
