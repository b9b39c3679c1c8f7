"""A log once read: one row per auction, and the audit of how it got there."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.arrays import Floats, Ints, Keys, Mask, Times, mix
from floorwise.errors import InputError, Notice
from floorwise.policies.provenance import AuctionType, bid_hashes
from floorwise.policies.table import DAY, Categories, Column, Table, join_columns, join_tables

_ARRAYS = ("top", "second", "time", "floor", "weight", "id_hash", "arm", "revenue")


@dataclass(frozen=True)
class Audit:
    """What a log holds, and what was left out of it.

    Attributes
    ----------
    rows : int
        Every row of data read. Each is used, or counted in ``dropped``.
    auctions, no_bid_auctions, one_bid_auctions : int
    blind_auctions : int
        Those under a logged floor with fewer than two bids, where lower bids may be missing.
    top_sum, second_sum : float
        The sums of the top and the second bids, unweighted.
    dropped : dict
        How many rows were left out for each reason.
    repeat_bids : int
        Bids that lost to the same bidder's best. They are not counted as dropped.
    features : list of str
        The columns that a model may use.
    not_features : dict
        Why each other column without a role may not.
    booked : dict or None
        With ``--revenue``: the ``booked`` total, the ``replayed`` one, and the share of auctions ``within_1_percent``.
    """

    files: list[str]
    rows: int
    auctions: int
    no_bid_auctions: int
    one_bid_auctions: int
    blind_auctions: int
    top_sum: float
    second_sum: float
    dropped: dict[str, int]
    repeat_bids: int
    auction: AuctionType | None
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None
    features: list[str]
    not_features: dict[str, str]
    warnings: list[Notice]
    booked: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what ``audit --json`` prints."""
        return asdict(self)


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

    def of(self, rows: Mask) -> Offers:
        """Return the bids of those auctions."""
        kept = rows[self.auction]
        auction = (np.cumsum(rows) - 1)[self.auction[kept]]
        return Offers(self.amount[kept], auction, self.bidder[kept], self.floor[kept], self.columns.take(kept))

    def top_columns(self, auctions: int) -> dict[str, Column]:
        """Return each auction's top bid's values."""
        first = np.flatnonzero(np.diff(self.auction, prepend=-1))
        found: dict[str, Column] = {}
        for name in self.columns.columns:
            column, codes = self.columns.categories(name), np.full(auctions, -1, np.int32)
            codes[self.auction[first]] = column.codes[first]
            found[name] = Categories(codes, column.levels)
        return found


@dataclass(frozen=True, repr=False)
class AuctionLog:
    """Auctions in order of time. ``read_log`` makes one.

    Attributes
    ----------
    top, second : arrays of shape (n,)
        The two highest bids from distinct bidders, 0 where there is none.
    time, floor, weight : arrays of shape (n,), or None
    auction, currency, price_unit : str or None
    audit : Audit
    """

    top: Floats
    second: Floats
    time: Times | None
    floor: Floats | None
    weight: Floats | None
    auction: AuctionType | None
    currency: str | None
    price_unit: str | None
    audit: Audit
    # The rest is for floorwise's own use.
    columns: Table  # every column that is constant within an auction, be it a feature or not
    id_hash: Keys | None
    time_column: str | None
    increment: float
    bids: tuple[Floats, Ints] | None  # at first price: every bidder's bid, highest first, and its auction
    rivals_known: bool
    offers: Offers | None
    arm: Categories | None
    revenue: Floats | None
    rates: dict[str, float]
    suspects: list[str] = field(default_factory=list)
    sample_share: float = 1.0

    def __len__(self) -> int:
        return len(self.top)

    def __repr__(self) -> str:
        return f"AuctionLog({len(self):,} auctions, {self.auction}, features={self.audit.features})"

    def take(self, rows: Mask) -> AuctionLog:
        """Return those auctions. The audit still describes the whole log."""
        parts = {name: getattr(self, name)[rows] for name in _ARRAYS if getattr(self, name) is not None}
        if self.bids is not None:
            kept = rows[self.bids[1]]
            parts["bids"] = self.bids[0][kept], (np.cumsum(rows) - 1)[self.bids[1][kept]]
        return replace(self, columns=self.columns.take(rows), offers=self.offers and self.offers.of(rows), **parts)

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
        return replace(first, columns=join_tables([part.columns for part in parts]), **whole)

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
            return mix(np.arange(len(self), dtype=np.uint64))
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


def period(time: Times | None) -> tuple[str | None, str | None]:
    """Return the first and last time as ISO 8601 text."""
    if time is None or not len(time):
        return None, None
    return f"{time.min().astype('M8[s]')}Z", f"{time.max().astype('M8[s]')}Z"
