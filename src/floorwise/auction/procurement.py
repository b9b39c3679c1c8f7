"""Tenders: a buyer takes the lowest bid that is not above its ceiling.

With o the cost of buying elsewhere, a bid of c saves o - c, and a ceiling of r asks for a saving of o - r. In those
terms a tender is an ordinary sale, and that is how it is fitted and scored.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism, Sales
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import fold

_LOWER_LIMITS = ("lowerlimit", "minprice", "minimumprice")


@dataclass(frozen=True)
class Procurement(Mechanism):
    """A tender that is priced as ``sale`` is. Bids under the column ``lower_limit`` are void. A ceiling of 0 is
    none."""

    lowest_wins: ClassVar[bool] = True
    sale: Mechanism
    lower_limit: str | None = None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.sale.name

    @property
    def given_values(self) -> Mechanism | None:
        return self.sale.given_values

    @property
    def options(self) -> dict[str, Any]:
        return self.sale.options | {"winner": "lowest", "lower_limit": self.lower_limit}

    @property
    def curve_bytes(self) -> int:
        return 100

    def merit(self, amount: Floats, quality: Floats | None) -> Floats:
        return np.divide(1.0, amount, out=np.zeros(len(amount)), where=amount > 0)

    def role_of(self, column: str) -> str | None:
        return (
            "the lower limit"
            if fold(column) in ([fold(self.lower_limit)] if self.lower_limit else _LOWER_LIMITS)
            else None
        )

    def admits(self, amount: Floats, reserves: Floats) -> Mask:
        return (amount <= reserves) | (reserves == 0)

    def prepared(self, auctions: Auctions) -> Auctions:
        plain = filter(self.role_of, auctions.columns.columns)
        name, bids = self.lower_limit or next(plain, "none"), auctions.bids
        if name == "none":
            return auctions
        return replace(auctions, bids=bids.where(~(bids.amount < auctions.columns.numbers(name)[bids.auction])))

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        """A lone bidder with no ceiling is paid its bid."""
        lowest = bids.starts[1:][bids.counts > 0] - 1
        winners = lowest[self.admits(bids.amount[lowest], reserves[bids.auction[lowest]])]
        own, auction = bids.amount[winners], bids.auction[winners]
        rival = np.where(bids.counts[auction] > 1, bids.amount[winners - 1], np.inf)
        price = np.minimum(rival, np.where(reserves[auction] > 0, reserves[auction], np.inf))
        return Sales(bids, winners, own if self.given_values else np.where(np.isfinite(price), price, own))


def as_sales(elsewhere: Floats, tenders: Auctions) -> Auctions:
    """Return tenders as sales of the saving. A bid that saves nothing is left out: the buyer would go elsewhere."""
    bids, turned = tenders.bids.distinct, replace(tenders, pivot=elsewhere)
    bids = replace(bids, floor=None, accepted=None, won=None).where(bids.amount < elsewhere[bids.auction])
    return replace(
        turned,
        bids=bids.with_amounts(elsewhere[bids.auction] - bids.amount)[0],
        floor=None if tenders.floor is None else turned.mirrored(tenders.floor),
        booked=None if tenders.booked is None else np.where(tenders.booked > 0, elsewhere - tenders.booked, 0.0),
        paid=None,
    )
