"""A log once read: one row per auction, and the audit of how it got there."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from floorwise.core.arrays import Floats, Ints, Keys, Mask, Sums, Times, mix
from floorwise.core.columns import DAY, Categories, Column, Table, join_columns, join_tables
from floorwise.core.errors import InputError
from floorwise.core.notebook import summary_html
from floorwise.logs.audit import Audit, audit_facts
from floorwise.logs.parts import Parts
from floorwise.policies.provenance import AuctionType, bid_hashes

T = TypeVar("T")
_ARRAYS = ("top", "second", "time", "floor", "weight", "id_hash", "serial", "arm", "revenue")


@dataclass(frozen=True)
class Offers:
    """Every bid, repeats included, by auction and then from the highest down; for floors that differ by bid.

    ``bidder`` numbers the bidders, and ``columns`` has what describes a bid, such as its size.
    """

    amount: Floats
    auction: Ints
    bidder: Ints
    floor: Floats
    columns: Table

    def top_columns(self, auctions: int) -> dict[str, Column]:
        """Return each auction's top bid's values."""
        first = np.flatnonzero(np.diff(self.auction, prepend=-1))
        found: dict[str, Column] = {}
        for name in self.columns.columns:
            column, codes = self.columns.categories(name), np.full(auctions, -1, np.int32)
            codes[self.auction[first]] = column.codes[first]
            found[name] = Categories(codes, column.levels)
        return found


@dataclass(frozen=True, repr=False, kw_only=True)
class AuctionLog:
    """Auctions in order of time. ``read_log`` makes one.

    Attributes
    ----------
    top, second : arrays of shape (n,)
        The two highest bids from distinct bidders, 0 where there is none.
    time, floor, weight : arrays of shape (n,), or None
    auction, currency, price_unit : str or None
    audit : Audit
    sample_share : float
        Under 1 if the log is too large for its memory limit. The arrays are then a random sample of that share, and
        ``fit`` and ``backtest`` reach the other auctions on disk or in Spark.
    """

    top: Floats
    second: Floats
    auction: AuctionType | None
    currency: str | None
    price_unit: str | None
    audit: Audit
    time: Times | None = None
    floor: Floats | None = None
    weight: Floats | None = None
    sample_share: float = 1.0
    # The rest is for floorwise's own use.
    columns: Table  # every column that is constant within an auction, be it a feature or not
    id_hash: Keys | None
    serial: Keys | None = None  # stands in for ids in a log that has none and lies in parts
    increment: float
    bids: tuple[Floats, Ints] | None = None  # at first price: every bidder's bid, highest first, and its auction
    rivals_known: bool
    offers: Offers | None = None
    arm: Categories | None = None
    revenue: Floats | None = None
    rates: dict[str, float]
    suspects: list[str] = field(default_factory=list)
    highest_bid: float = 0.0
    highest_sane_bid: float = math.inf  # with freak bids, the highest of the others
    parts: Parts | None = None
    prepare: Callable[[AuctionLog], AuctionLog] | None = None  # what makes a part match the sample

    def __len__(self) -> int:
        return len(self.top)

    def __repr__(self) -> str:
        return f"AuctionLog({len(self):,} auctions, {self.auction}, features={self.audit.features})"

    def _repr_html_(self) -> str:
        return summary_html(
            "Auction log", dict(audit_facts(self.audit)), (each.message for each in self.audit.warnings)
        )

    def take(self, rows: Mask | Ints) -> AuctionLog:
        """Return those of the auctions in memory, each at most once. The audit still describes the whole log."""
        changes = {name: getattr(self, name)[rows] for name in _ARRAYS if getattr(self, name) is not None}
        if self.bids is not None:
            kept, auction = _following(self.bids[1], rows, len(self))
            changes["bids"] = self.bids[0][kept], auction
        if (offers := self.offers) is not None:
            kept, auction = _following(offers.auction, rows, len(self))
            changes["offers"] = Offers(
                offers.amount[kept], auction, offers.bidder[kept], offers.floor[kept], offers.columns.take(kept)
            )
        times = [name for name, column in self.columns.columns.items() if column is self.time]
        columns = Table(
            len(changes["top"]),
            {n: changes["time"] if n in times else c[rows] for n, c in self.columns.columns.items()},
        )
        return replace(self, columns=columns, parts=None, prepare=None, **changes)

    def compacted(self) -> AuctionLog:
        """Return the log without the labels that none of its auctions has."""
        labels = {name: each.compacted() for name, each in self.columns.columns.items() if isinstance(each, Categories)}
        return replace(self, columns=self.columns.with_columns(dict(labels)))

    def where(self, test: Callable[[AuctionLog], Mask]) -> AuctionLog:
        """Return the auctions that pass a test, in memory and beyond."""
        before = self.prepare

        def prepare(part: AuctionLog) -> AuctionLog:
            part = before(part) if before else part
            return part.take(test(part))

        return replace(self.take(test(self)), parts=self.parts, prepare=prepare if self.parts else None)

    def gather(self, work: Callable[[AuctionLog], T]) -> list[T]:
        """Return what ``work`` makes of each part of the whole log. It must not hold on to this one."""
        prepare = self.prepare
        if self.parts is None or prepare is None:
            return [work(self)]
        found = self.parts.gather(lambda part: [work(ready)] if len(ready := prepare(part)) else [])
        return [result for some in found for result in some]

    def total(self, work: Callable[[AuctionLog], Sums]) -> Sums:
        """Return the sums that ``work`` makes, over the whole log. It must not hold on to this one."""
        prepare = self.prepare
        if self.parts is None or prepare is None:
            return work(self)
        return self.parts.total(lambda part: work(ready) if len(ready := prepare(part)) else {})

    def extent(self) -> tuple[int, Times | None]:
        """Return the whole log's number of auctions, and times that include its first and last."""
        found = self.gather(
            lambda part: (len(part), [] if part.time is None or not len(part) else [part.time.min(), part.time.max()])
        )
        ends = [each for _, pair in found for each in pair]
        return sum(count for count, _ in found), np.array(ends) if ends else None

    @classmethod
    def joined(cls, parts: list[AuctionLog]) -> AuctionLog:
        """Return the parts' auctions, one part after another, with the first one's audit."""
        first, starts = parts[0], np.cumsum([0, *map(len, parts)])
        present = (name for name in _ARRAYS if getattr(first, name) is not None)
        whole: dict[str, Any] = {name: join_columns([getattr(part, name) for part in parts]) for name in present}
        if bids := [(part.bids[0], part.bids[1] + at) for part, at in zip(parts, starts, strict=False) if part.bids]:
            whole["bids"] = tuple(map(np.concatenate, zip(*bids, strict=True)))
        if offers := [
            replace(p.offers, auction=p.offers.auction + at) for p, at in zip(parts, starts, strict=False) if p.offers
        ]:
            arrays = (
                np.concatenate([getattr(each, name) for each in offers])
                for name in ("amount", "auction", "bidder", "floor")
            )
            whole["offers"] = Offers(*arrays, join_tables([each.columns for each in offers]))  # type: ignore[call-arg,arg-type]
        names = first.columns.columns.items()
        columns = {
            n: whole["time"] if c is first.time else join_columns([p.columns.columns[n] for p in parts])
            for n, c in names
        }
        return replace(first, columns=Table(int(starts[-1]), columns), **whole)

    @property
    def weights(self) -> Floats:
        """Each auction's weight, 1 if the log has none."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def price_paid(self) -> Floats:
        """What each winner pays with no reserve: its own bid, or the second bid and the increment."""
        if self.auction == "first-price":
            return self.top
        return np.where(self.second > 0, np.minimum(self.second + self.increment, self.top), 0.0)

    @property
    def ticks(self) -> Ints:
        """Each auction's time, in microseconds since 1970."""
        assert self.time is not None
        return self.time.view(np.int64)

    @property
    def day(self) -> Ints | None:
        """Each auction's day, in UTC."""
        return None if self.time is None else self.time.view(np.int64) // DAY

    @property
    def keys(self) -> Keys:
        """What splits and samples hash: the id and time, or without ids the place in the sorted log."""
        if self.id_hash is None:
            return mix(np.arange(len(self), dtype=np.uint64)) if self.serial is None else self.serial
        return self.id_hash if self.time is None else mix(self.id_hash, self.time.view(np.uint64))

    @property
    def marks(self) -> Keys:
        """A hash of each auction that had a bid, by which a model recognises its training data."""
        marks = bid_hashes(self.top, self.second)
        if self.id_hash is not None:
            marks = mix(marks, self.id_hash)
        if self.time is not None:
            marks = mix(marks, (self.time.view(np.int64) // 10**6).view(np.uint64))
        return marks[self.top > 0]

    def need_auction_type(self) -> AuctionType:
        """Return the auction type, which fitting and scoring cannot do without."""
        if self.auction is None:
            raise InputError(
                "missing-auction-type",
                f"{self.audit.files[0]} does not say how its auctions were priced, and a wrong guess invents "
                "revenue. Pass --auction second-price (the winner pays the second bid) or --auction first-price "
                "(the winner pays its own).",
            )
        return self.auction


def _following(auction: Ints, rows: Mask | Ints, auctions: int) -> tuple[Ints, Ints]:
    """Return the bids of the auctions ``rows``, in their order, and each one's auction among those."""
    place, chosen = np.full(auctions, -1), np.arange(auctions)[rows]
    place[chosen] = np.arange(len(chosen))
    kept = np.flatnonzero(place[auction] >= 0)
    kept = kept if rows.dtype == np.bool_ else kept[np.argsort(place[auction[kept]], kind="stable")]
    return kept, place[auction[kept]]


def period(time: Times | None) -> tuple[str | None, str | None]:
    """Return the first and last time as ISO 8601 text."""
    if time is None or not len(time):
        return None, None
    return f"{time.min().astype('M8[s]')}Z", f"{time.max().astype('M8[s]')}Z"
