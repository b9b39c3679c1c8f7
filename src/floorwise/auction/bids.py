"""Every bid of some auctions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.columns import BIDDER, Categories, Column, Rows, Table, join_columns, take_or_missing
from floorwise.core.ragged import owners, starts_of, take_runs

_PER_BID = ("amount", "bidder", "won", "accepted", "floor", "quality", "slots")


@dataclass(frozen=True)
class Bids:
    """Bids by auction, and within an auction from the highest down. Its length is the number of auctions.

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
        Whatever else describes a bid, such as its size.
    has_repeats : bool
        Whether a bidder may have several bids in one auction. ``distinct`` keeps only its best.
    complete : bool
        False if the log has only the top two bids.
    quality, slots : arrays or None
        In a position auction: each ad's click rate in a slot of weight 1, and how many slots its auction has.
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
    quality: Floats | None = None
    slots: Floats | None = None

    @classmethod
    def from_top_two(cls, top: Floats, second: Floats) -> Bids:
        """Build from each auction's two highest bids, which are 0 where there is none."""
        pairs = np.column_stack([top, second])
        return cls(pairs[pairs > 0], starts_of((top > 0).astype(np.int64) + (second > 0)), complete=False)

    @classmethod
    def joined(cls, parts: list[Bids]) -> Bids:
        """Return the parts' auctions, one part after another."""
        first = parts[0]
        arrays = {n: join_columns([getattr(p, n) for p in parts]) for n in _PER_BID if getattr(first, n) is not None}
        columns = {name: join_columns([part.columns[name] for part in parts]) for name in first.columns}
        return replace(first, starts=starts_of(np.concatenate([p.counts for p in parts])), columns=columns, **arrays)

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
        """Each auction's highest bid, or 0."""
        return self.at_rank(0, self.amount)

    @cached_property
    def second(self) -> Floats:
        """Each auction's highest bid from another bidder than the top one, or 0."""
        return self.distinct.at_rank(1, self.distinct.amount)

    @property
    def distinct(self) -> Bids:
        """Each bidder's best bid."""
        return self._without_repeats if self.has_repeats and self.bidder is not None else self

    @cached_property
    def _without_repeats(self) -> Bids:
        assert self.bidder is not None
        codes = self.bidder.codes
        is_best = codes < 0
        is_best[np.unique(self.auction * (len(self.bidder.levels) + 1) + codes + 1, return_index=True)[1]] = True
        return replace(self.where(is_best), has_repeats=False)

    def at_rank(self, rank: int, values: np.ndarray, absent: float = 0) -> Any:
        """Return, of values given for each bid, that of each auction's bid in this place, or else ``absent``."""
        if not len(values):
            return np.full(len(self), absent, values.dtype)
        found = values.take(self.starts[:-1] + rank, mode="clip")
        found[self.counts <= rank] = absent
        return found

    def of_top(self, column: Categories) -> Categories:
        """Return, of labels given for each bid, that of each auction's top bid."""
        return Categories(self.at_rank(0, column.codes, -1), column.levels)

    @property
    def described(self) -> dict[str, Column]:
        """All that a floor for one bid may depend on: ``columns``, and the bidder."""
        return self.columns if self.bidder is None else {BIDDER: self.bidder} | self.columns

    def top_columns(self, names: Iterable[str]) -> dict[str, Column]:
        """Return what these of the ``described`` columns say of each auction's top bid."""
        return {name: self.of_top(Table(len(self.amount), self.described).categories(name)) for name in names}

    def take(self, rows: Rows) -> Bids:
        """Return the bids of those auctions."""
        return self._picked(*take_runs(self.starts, rows))

    def where(self, kept: Mask) -> Bids:
        """Return the same auctions with only those bids."""
        return self._picked(kept, starts_of(kept)[self.starts])

    def with_amounts(self, amount: Floats) -> tuple[Bids, Ints]:
        """Return the bids at other amounts, in order again, and the position that each had before."""
        order = np.arange(len(amount))
        if ((np.diff(amount) > 0) & (np.diff(self.auction) == 0)).any():
            order = np.lexsort((-amount, self.auction))
        return replace(self, amount=amount)._picked(order, self.starts), order

    def with_added(self, amount: Floats, count: Ints | int) -> tuple[Bids, Ints]:
        """Add to each auction ``count`` unnamed bids of ``amount``. Also return each bid's old position, or -1."""
        count = count * (amount > 0)
        above = np.bincount(self.auction[self.amount >= amount[self.auction]], minlength=len(self))
        places = np.repeat(self.starts[:-1] + above, count)
        before = np.insert(np.arange(len(self.amount)), places, -1)
        arrays = {name: take_or_missing(values, before) for name, values in self._arrays().items()}
        arrays["amount"][before < 0] = np.repeat(amount, count)
        columns = {name: take_or_missing(values, before) for name, values in self.columns.items()}
        return replace(self, starts=self.starts + starts_of(count), columns=columns, **arrays), before

    def _arrays(self) -> dict[str, Any]:
        return {name: values for name in _PER_BID if (values := getattr(self, name)) is not None}

    def _picked(self, positions: Ints | Mask, starts: Ints) -> Bids:
        arrays = {name: values[positions] for name, values in self._arrays().items()}
        return replace(self, starts=starts, columns={n: c[positions] for n, c in self.columns.items()}, **arrays)
