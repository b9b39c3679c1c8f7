"""Auctions as plain columns, with a row for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from floorwise.auction.bids import WON_WORTH, Bids
from floorwise.core.arrays import Floats, Ints, Keys, Mask, Rows, Times, mix
from floorwise.core.columns import Categories, Column, Table, fold, join_columns
from floorwise.core.dataset import Dataset
from floorwise.core.dates import DAY

#: The arm of auctions that were left without a floor at random, and of those that had none for any other reason.
CONTROL = "(control)"
NOT_FLOORED = "(not floored)"
#: The attributes of ``Auctions`` that ``with_prices_times`` scales, and all that have an entry for each auction.
_PRICES = ("floor", "stated_floor", "buy_now", "booked", "paid", "cleared")
_PER_AUCTION = (
    "time",
    "floor",
    "least_floor",
    "buy_now",
    "weight",
    "arm",
    "booked",
    "paid",
    "sold",
    "deal",
    "is_void",
    "rate",
    "stated_floor",
    "cleared",
    "row",
    "id_hash",
    "row_hash",
)


@dataclass(frozen=True, kw_only=True)
class Auctions:
    """What a log says of some auctions. An attribute is None if the log has no such column.

    Attributes
    ----------
    columns : Table
        Every column that is constant within an auction, be it a feature or not. The times are among them.
    floor : array
        The floor in force. Bids under it may be missing.
    least_floor : array
        A minimum that is set elsewhere, and that no floors file can lower: Prebid's ``floorMin``, or the opening price
        of a lot with a secret reserve.
    buy_now : array
        The price that ends the auction at once, or infinity.
    weight : array
        How many auctions each one stands for.
    arm : Categories
        The arm of a live test that each ran in.
    booked, paid : arrays
        The revenue that was booked, and the highest price that a winner paid. Each is NaN where its cell is empty.
    sold : array
        1 if the log says that the lot sold, 0 if that it did not, and else NaN. For a row of totals, the share sold.
    deal : array
        The best price that a deal offered, or 0. A floor does not reach it, so it is earned if no other bid wins.
    is_void : array
        Whether these bids would bring in nothing under any floor: other demand took the slot, the ad was never shown,
        or the winner never paid.
    rate : array
        What the money in ``columns`` must be multiplied by, to be in the bids' currency and unit.
    stated_floor : array
        The reserve as the log states it, where ``floor`` may not be that.
    cleared : array
        For tenders that have been translated into sales, what each earned under its stated reserve. Translation loses
        a reserve that is worse than none, so a replay could not tell.
    row : array
        The number of its first row in the source, from 0. No result may depend on it.
    id_hash, row_hash : arrays
        A hash of the auction's id; or, in a log that has no ids and lies in parts, of its row.
    """

    bids: Bids
    columns: Table
    time: Times | None = None
    floor: Floats | None = None
    least_floor: Floats | None = None
    buy_now: Floats | None = None
    weight: Floats | None = None
    arm: Categories | None = None
    booked: Floats | None = None
    paid: Floats | None = None
    sold: Floats | None = None
    deal: Floats | None = None
    is_void: Mask | None = None
    rate: Floats | None = None
    stated_floor: Floats | None = None
    cleared: Floats | None = None
    row: Ints | None = None
    id_hash: Keys | None = None
    row_hash: Keys | None = None

    @classmethod
    def joined(cls, parts: list[Auctions]) -> Auctions:
        """Return the parts' auctions, one part after another."""
        first = parts[0]
        if len(parts) == 1:
            return first
        arrays = {name: join_columns([getattr(part, name) for part in parts]) for name in first._arrays()}
        columns = {}
        for name, column in first.columns.columns.items():
            if column is first.time:  # the column of times is known by being the very same array
                columns[name] = arrays["time"]
            else:
                columns[name] = join_columns([part.columns.columns[name] for part in parts])
        bids = Bids.joined([part.bids for part in parts])
        return cls(bids=bids, columns=Table(len(bids), columns), **arrays)

    def __len__(self) -> int:
        return len(self.bids)

    def take(self, rows: Rows) -> Auctions:
        """Return those auctions."""
        return self.mapped(lambda values: values[rows], self.bids.take(rows))

    def thinned(self, most: int) -> Auctions:
        """Return at most so many of the auctions, evenly spaced."""
        if len(self) <= most:
            return self
        return self.take(slice(None, None, 1 + len(self) // most))

    def mapped(self, change: Callable[[Any], Any], bids: Bids) -> Auctions:
        """Return auctions with these bids, and with ``change`` applied to each per-auction array and column in turn."""
        arrays = {name: change(values) for name, values in self._arrays().items()}
        columns = {
            name: arrays["time"] if column is self.time else change(column)
            for name, column in self.columns.columns.items()
        }
        return Auctions(bids=bids, columns=Table(len(bids), columns), **arrays)

    def compacted(self) -> Auctions:
        """Return the auctions without the labels that none of them has."""
        labels = {
            name: column.compacted() for name, column in self.columns.columns.items() if isinstance(column, Categories)
        }
        bidder = None if self.bids.bidder is None else self.bids.bidder.compacted()
        bids = self.bids if bidder is self.bids.bidder else replace(self.bids, bidder=bidder)
        return replace(self, bids=bids, columns=self.columns.with_columns(dict(labels)))

    def in_arms(self, *names: str) -> Mask:
        """Return which auctions ran in one of these arms."""
        if self.arm is None:
            return np.zeros(len(self), np.bool_)
        is_named = [level in names for level in self.arm.levels]
        return np.array([*is_named, False])[self.arm.codes]  # a missing arm has the code -1

    @cached_property
    def demand(self) -> Bids:
        """The bids that a floor could have turned into a sale: all but those of void auctions."""
        return self.bids if self.is_void is None else self.bids.where(~self.is_void[self.bids.auction])

    def money(self, name: str) -> Floats:
        """Return a column of money, in the currency and unit of the bids."""
        numbers = self.columns.numbers(name)
        return numbers if self.rate is None else numbers * self.rate

    def with_money(self, names: Iterable[str]) -> Auctions:
        """Return the auctions with these columns in that currency and unit."""
        if self.rate is None:
            return self
        wanted = set(map(fold, names))
        converted: dict[str, Column] = {name: self.money(name) for name in self.columns.columns if fold(name) in wanted}
        return replace(self, columns=self.columns.with_columns(converted)) if converted else self

    def with_prices_times(self, multiple: Floats | float) -> Auctions:
        """Return the auctions with every bid and logged floor multiplied: by one number, or by one for each auction."""
        bids = self.bids
        by_bid = multiple[bids.auction] if isinstance(multiple, np.ndarray) else multiple
        numbers = {name: values * by_bid if name == WON_WORTH else values for name, values in bids.numbers.items()}
        floor = None if bids.floor is None else bids.floor * by_bid
        scaled_bids = replace(bids, amount=bids.amount * by_bid, floor=floor, numbers=numbers)

        prices = {name: values * multiple for name, values in self._arrays().items() if name in _PRICES}
        return replace(self, bids=scaled_bids, **prices)

    @property
    def floors(self) -> Floats:
        """Each auction's floor in force, 0 if the log has none."""
        return np.zeros(len(self)) if self.floor is None else self.floor

    @property
    def stated_floors(self) -> Floats:
        """Each auction's reserve as the log states it, in the user's terms; 0 if the log has none."""
        return self.floors if self.stated_floor is None else self.stated_floor

    @property
    def is_blind(self) -> Mask:
        """Whether each auction's floor may have hidden one of its top two bids."""
        return (self.floors > 0) & (self.bids.distinct.counts < 2)

    @property
    def had_reserve(self) -> Mask:
        """Whether the log states a reserve for each auction."""
        return self.stated_floors > 0

    @property
    def weights(self) -> Floats:
        """Each auction's weight, 1 if the log has none."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def timestamps(self) -> Ints:
        """Each auction's time, in microseconds since 1970."""
        assert self.time is not None
        return self.time.view(np.int64)

    @property
    def day(self) -> Ints | None:
        """Each auction's day, in UTC."""
        return None if self.time is None else self.timestamps // DAY

    @property
    def keys(self) -> Keys:
        """What random splits and samples are drawn from: the id and time, or without ids the row or its place."""
        if self.id_hash is not None:
            return self.id_hash if self.time is None else mix(self.id_hash, self.time.view(np.uint64))
        if self.row_hash is not None:
            return self.row_hash
        return mix(np.arange(len(self), dtype=np.uint64))

    def _arrays(self) -> dict[str, Any]:
        """Return the per-auction arrays that the log has, by name."""
        arrays = {name: getattr(self, name) for name in _PER_AUCTION}
        return {name: values for name, values in arrays.items() if values is not None}


def extent_of(dataset: Dataset[Auctions]) -> tuple[int, Times | None]:
    """Return a dataset's number of auctions, and times that include its first and last."""

    def extent(part: Auctions) -> tuple[int, list[np.datetime64]]:
        if part.time is None or not len(part):
            return len(part), []
        return len(part), [part.time.min(), part.time.max()]

    extents = dataset.map(extent)
    ends = [end for _, pair in extents for end in pair]
    total = sum(count for count, _ in extents)
    return total, np.array(ends) if ends else None
