"""Tenders: a buyer takes the lowest bid that is not above its ceiling.

In terms of what each bid saves, a tender is an ordinary sale, and that is how it is fitted and scored. ``as_sale`` is
the way in, and ``sides.Buying`` the way back.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.reserve_columns import check_other_ceilings, find_ceiling
from floorwise.auction.sales import Sales
from floorwise.auction.sanity_checks import check_rivals, check_ties
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.sides import BUYING, Side
from floorwise.auction.volume import Scarce, Volume
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Table, fold
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding

_LOWER_LIMITS = ("lowerlimit", "minprice", "minimumprice")
_CURVE_BYTES = 100  # for each bid, since a curve in ceilings has several knots


@dataclass(frozen=True)
class Procurement(Mechanism):
    """A tender that is priced as ``sale`` is. Its bids run from the lowest up, and a ceiling of 0 is none."""

    side: ClassVar[Side] = BUYING
    volume: ClassVar[Volume] = Scarce()
    sale: Mechanism
    lower_limit: Annotated[
        str | None, Field(description="In tenders, the column under which a bid is void, or none.")
    ] = None

    @classmethod
    def priced_as(cls, sale: Mechanism | None, lower_limit: str | None) -> Procurement:
        """Return the tender, or say that it cannot be priced in that way."""
        if sale is None:
            raise InputError(
                "missing-auction-type", "--winner lowest also needs --auction first-price or second-price."
            )
        if not (isinstance(sale, FirstPrice) or sale == SecondPrice()):
            raise InputError(
                "bad-option",
                "--winner lowest takes --auction first-price or second-price, with no --increment or --per-buyer.",
            )
        return cls(sale, lower_limit)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.sale.name

    @property
    def options(self) -> dict[str, Any]:
        return self.sale.options | {"winner": self.side.winner, "lower_limit": self.lower_limit}

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        """A lone bidder with no ceiling is paid its bid."""
        awarded = (bids.top > 0) & self.admits(bids.top, reserves)
        price = bids.top
        if isinstance(self.sale, SecondPrice):
            limits = np.stack([bids.second, reserves])
            nearest = np.where(limits > 0, limits, np.inf).min(axis=0)
            price = np.where(np.isfinite(nearest), nearest, bids.top)
        return Sales(bids, bids.starts[:-1][awarded], price[awarded])

    def admits(self, amount: Floats, reserves: Floats) -> Mask:
        return (amount <= reserves) | (reserves == 0)

    def fit_bytes(self, bids_each: float) -> int:
        return self.sale.fit_bytes(bids_each) + round(bids_each * _CURVE_BYTES)

    def as_sale(self, outside: Callable[[Table], Floats]) -> tuple[Mechanism, Callable[[Auctions], Auctions]]:
        return self.sale, partial(self._as_savings, outside)

    def _as_savings(self, outside: Callable[[Table], Floats], tenders: Auctions) -> Auctions:
        """A bid that saves nothing is left out, since the buyer would go elsewhere."""
        cost = outside(tenders.columns)
        if not (cost > 0).all():
            raise InputError(
                "missing-outside-cost",
                "The cost of buying elsewhere is unknown for some or all of the tenders. A ceiling cannot be chosen "
                "without it: buying nothing would always look cheapest. Give that cost with --unsold-value-column "
                "COLUMN or --unsold-value AMOUNT.",
            )

        def saving(paid: Floats) -> Floats:
            return np.where(paid > 0, cost - paid, 0.0 * paid)

        bids = tenders.bids.where(tenders.bids.amount < cost[tenders.bids.auction])
        own_cost = cost[bids.auction]
        own_floor = None if bids.floor is None else self.side.as_reserves(bids.floor, own_cost)
        sales = replace(
            tenders,
            bids=replace(bids, amount=own_cost - bids.amount, floor=own_floor, accepted=None, won=None),
            booked=None if tenders.booked is None else saving(tenders.booked),
            paid=None,
            deal=None,
        )
        if tenders.floor is None:
            return sales
        floor = self.side.as_reserves(tenders.floor, cost)
        return replace(sales, floor=floor, stated_floor=tenders.floor, cleared=saving(as_it_ran(tenders, self).revenue))

    def merit(self, amount: Floats, numbers: Mapping[str, Floats]) -> Floats:
        return np.divide(1.0, amount, out=np.zeros(len(amount)), where=amount > 0)

    def role_of(self, column: str) -> str | None:
        names = [fold(self.lower_limit)] if self.lower_limit else _LOWER_LIMITS
        return "the lower limit" if fold(column) in names else None

    def ranked(self, auctions: Auctions) -> Auctions:
        bids = auctions.bids.reversed()
        name = self.lower_limit or next(filter(self.role_of, auctions.columns.columns), "none")
        if name != "none":
            bids = bids.where(~(bids.amount < auctions.money(name)[bids.auction]))
        return replace(auctions, bids=bids)

    def find_reserve(self, auctions: Auctions) -> tuple[str | None, list[Finding]]:
        return find_ceiling(auctions)

    def check_columns(self, auctions: Auctions) -> Iterator[Finding]:
        yield from ()

    def unapplied_reserves(self, auctions: Auctions, settled: Collection[str | None]) -> Iterator[Finding]:
        return check_other_ceilings(auctions, settled)

    def sanity_checks(self, auctions: Auctions) -> Iterator[Finding]:
        yield from check_rivals(auctions.bids.distinct.by_amount)
        yield from check_ties(auctions.bids)

    def outcomes(self, means: Mapping[str, Floats]) -> dict[str, Floats]:
        return {"cost": means["outside"] - means["earned"], "failed_tenders": 1 - means["sold"]}

    def payers(self, bids: Bids) -> list[str]:
        return []

    def why_no_bound(self) -> str:
        return "the bounds are for sales, not for tenders"
