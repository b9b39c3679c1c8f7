"""What the rows that could not be read may have held."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Ints, Keys, Mask
from floorwise.core.dataset import Dataset
from floorwise.core.findings import Finding
from floorwise.read.columns.statuses import VOID

#: A row that is left out for one of these may have been a real bid, of a known auction.
UNREADABLE = (
    *(
        reason
        for what in ("bid", "floor", "revenue")
        for reason in (f"{what}-not-a-number", f"infinite-{what}", f"negative-{what}")
    ),
    "missing-currency",
    "stray-currency",
    "bad-weight",
)
#: A row that is left out for one of these was never meant to count.
_INTENDED = (
    "deal",
    "ineligible-bid",
    "not-an-auction",
    "blank-row",
    "repeated-header",
    "totals-row",
    "test-request",
    "other-auction-type",
    "odd-event",
    "win-notice",
    "where",
    "restated",
    "called-off",
    "not-by-price",
    "no-requests",
    *VOID,
)
_OF_NO_KNOWN_AUCTION = ("missing-auction-id", "placeholder-id", "unmatched-bid")
SOLD_WITHOUT_PRICE = "sold-without-price"
_MOST_IDS = 200_000  # of unreadable bids; beyond so many, a sample stands for all


def rows_dropped(dropped: Mapping[str, int], rows: int) -> Iterator[Finding]:
    """Yield a finding that counts those of so many rows which were left out, if any were."""
    if dropped:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        yield Finding(
            "rows-dropped",
            "{dropped:,} of {rows:,} rows were left out: {counts}.",
            {"dropped": sum(dropped.values()), "rows": rows, "counts": counts},
            is_remark=all(map(is_intended, dropped)),
        )


def is_intended(reason: str) -> bool:
    """Return whether rows that are left out for this reason are no fault of the log."""
    return reason in _INTENDED


def lowest_ids(*parts: Keys) -> Keys:
    """Return the lowest of these hashes, in order. They are a fair sample of all."""
    return np.sort(np.concatenate(parts))[:_MOST_IDS]


@dataclass(frozen=True)
class Gaps:
    """The rows that a log lost in reading, in terms of the auctions that it kept.

    Attributes
    ----------
    ids : array
        For each unreadable bid, the hash of its auction's id, as ``lowest_ids`` keeps them.
    stray_bids, lost_auctions : float
        For each auction that was read: the bids that name no auction, and the auctions of which nothing was read.
    """

    ids: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    stray_bids: float = 0.0
    lost_auctions: float = 0.0

    @classmethod
    def of(
        cls, dataset: Dataset[Auctions], ids: Keys | None, dropped: Mapping[str, int], rows: int, auctions: int
    ) -> Gaps:
        """Sum up a log with so many ``rows`` and ``auctions``. It has no ``ids`` if each row is a whole auction."""
        unreadable = sum(dropped.get(reason, 0) for reason in UNREADABLE)
        untimed = dropped.get("missing-time", 0)
        auctions = max(auctions, 1)
        if ids is None:
            return cls(lost_auctions=(unreadable + untimed + dropped.get(SOLD_WITHOUT_PRICE, 0)) / auctions)

        lost = untimed / max(rows - sum(dropped.values()), 1)
        if len(ids):  # an id that no auction has is that of an auction which lost all its rows
            distinct = np.unique(ids)
            known = dataset.total(lambda part: {"known": np.isin(distinct, _ids_of(part)).sum()})["known"]
            lost += float(len(distinct) - known) * unreadable / len(ids) / auctions
        strays = sum(dropped.get(reason, 0) for reason in _OF_NO_KNOWN_AUCTION)
        return cls(ids, stray_bids=strays / auctions, lost_auctions=lost)

    def covers(self, auctions: Auctions) -> Mask:
        """Mark the auctions whose unreadable bids are all among ``ids``."""
        return np.ones(len(auctions), np.bool_) if len(self.ids) < _MOST_IDS else _ids_of(auctions) < self.ids[-1]

    def unreadable_bids(self, auctions: Auctions) -> Ints:
        """Return how many bids of each auction could not be read."""
        own = _ids_of(auctions)
        return np.searchsorted(self.ids, own, "right") - np.searchsorted(self.ids, own, "left")


def _ids_of(auctions: Auctions) -> Keys:
    return auctions.keys if auctions.id_hash is None else auctions.id_hash
