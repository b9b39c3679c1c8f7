"""Tenders: a buyer takes the lowest bid that is not above its ceiling.

In terms of what each bid saves, a tender is an ordinary sale, and that is how it is fitted and scored. ``as_sale`` is
the way in, and ``sides.Buying`` the way back.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from floorwise.auction.ascending import Ascending
from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.lot_results import from_results
from floorwise.auction.lower_limit import VALID_FROM, VALID_UP_TO, MovingLimit, among_all_bids, follows_ceiling
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.sides import BUYING, Side
from floorwise.auction.volume import Scarce, Volume
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Table, fold
from floorwise.core.errors import InputError

_LOWER_LIMITS = ("lowerlimit", "minprice", "minimumprice")
_LEAST_SAVING = 1e-12  # of the cost: what a bid at that very cost is taken to save, so that it is still a bid
_LIMIT_TOLERANCE = 1e-9  # relative, so that a bid at the lower limit itself is valid


@dataclass(frozen=True)
class Procurement(Mechanism):
    """A tender that is priced as ``sale`` is. Its bids run from the lowest up, and a ceiling of 0 is none."""

    side: ClassVar[Side] = BUYING
    volume: ClassVar[Volume] = Scarce()
    sale: Mechanism
    lower_limit: Annotated[
        str | None, Field(description="In tenders, the column under which a bid is void, or none.")
    ] = None
    limit_moves: Annotated[
        bool | None,
        Field(
            description="In tenders, yes or no: whether the lower limit is a share of the ceiling, and moves with it."
        ),
    ] = None

    @classmethod
    def priced_as(cls, sale: Mechanism | None, lower_limit: str | None, limit_moves: bool | None) -> Procurement:
        """Return the tender, or say that it cannot be priced in that way."""
        kinds = "--auction first-price, second-price or ascending"
        if sale is None:
            raise InputError("missing-auction-type", f"--winner lowest also needs {kinds}.")
        if not (isinstance(sale, FirstPrice) or sale in (SecondPrice(), Ascending())):
            raise InputError(
                "bad-option",
                f"--winner lowest takes {kinds}, with no --increment, --per-buyer, --secret-reserve or --buy-now.",
            )
        return cls(sale, lower_limit, limit_moves)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.sale.name

    @property
    def options(self) -> dict[str, Any]:
        own = {"winner": self.side.winner, "lower_limit": self.lower_limit, "limit_moves": self.limit_moves}
        return self.sale.options | own

    @property
    def capabilities(self) -> Capabilities:
        return replace(self.sale.capabilities, pseudo_dimension=None)

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        if VALID_UP_TO not in bids.numbers:
            return self._award(bids, reserves)
        is_valid = ~(reserves[bids.auction] > bids.numbers[VALID_UP_TO])  # NaN stands for no limit
        return among_all_bids(is_valid, bids, self._award(bids.where(is_valid), reserves))

    def _award(self, bids: Bids, reserves: Floats) -> Sales:
        """Award each tender to its lowest bid, if that is not above the ceiling.

        Unless winners are paid their own bid, the price is the lower of the ceiling and the price that a rival set. A
        lone bidder with no ceiling is paid its bid.
        """
        awarded = (bids.top > 0) & self.admits(bids.top, reserves)
        price = bids.top
        if not self.capabilities.pays_own_bid:
            limits = np.stack([self.sale.gain_curves(bids).second, reserves])
            nearest = np.where(limits > 0, limits, np.inf).min(axis=0)
            price = np.where(np.isfinite(nearest), nearest, bids.top)
        return Sales(bids, bids.starts[:-1][awarded], price[awarded])

    def admits(self, amount: Floats, reserves: Floats) -> Mask:
        return (amount <= reserves) | (reserves == 0)

    def as_sale(
        self, outside: Callable[[Table], Floats], sample: Auctions
    ) -> tuple[Mechanism, Callable[[Auctions], Auctions]]:
        sale = MovingLimit(self.sale) if VALID_UP_TO in sample.bids.numbers else self.sale
        return sale, partial(self._as_savings, outside)

    def _as_savings(self, outside: Callable[[Table], Floats], tenders: Auctions) -> Auctions:
        """Return the tenders as sales, in which each price is what it saves against buying elsewhere."""
        cost = outside(tenders.columns)
        if not (cost > 0).all():
            raise InputError(
                "missing-outside-cost",
                "The cost of buying elsewhere is unknown for some or all of the tenders. A ceiling cannot be chosen "
                "without it: buying nothing would always look cheapest. Give that cost with --unsold-value-column "
                "COLUMN or --unsold-value AMOUNT.",
            )

        def saving(paid: Floats) -> Floats:
            return np.where(paid > 0, cost - paid, 0.0 * paid)  # the product keeps an empty cell's NaN

        booked = None if tenders.booked is None else saving(tenders.booked)
        sales = replace(tenders, bids=self._bids_as_savings(tenders.bids, cost), booked=booked, paid=None, deal=None)
        if tenders.floor is None:
            return sales
        return replace(
            sales,
            floor=self.side.as_reserves(tenders.floor, cost),
            stated_floor=tenders.stated_floors,
            cleared=saving(as_it_ran(tenders, self).revenue),
        )

    def _bids_as_savings(self, bids: Bids, cost: Floats) -> Bids:
        """Return what each bid saves. One above the cost of buying elsewhere is left out: the buyer would go there."""
        bids = bids.where(bids.amount <= cost[bids.auction])
        own_cost = cost[bids.auction]
        amount = np.maximum(own_cost - bids.amount, _LEAST_SAVING * own_cost)
        floor = None if bids.floor is None else self.side.as_reserves(bids.floor, own_cost)
        numbers = {VALID_FROM: own_cost - bids.numbers[VALID_UP_TO]} if VALID_UP_TO in bids.numbers else {}
        return replace(bids, amount=amount, floor=floor, accepted=None, won=None, numbers=numbers)

    def merit(self, amount: Floats, numbers: Mapping[str, Floats]) -> Floats:
        return np.divide(1.0, amount, out=np.zeros(len(amount)), where=amount > 0)

    def role_of(self, column: str) -> str | None:
        names = [fold(self.lower_limit)] if self.lower_limit else _LOWER_LIMITS
        return "the lower limit" if fold(column) in names else None

    def ranked(self, auctions: Auctions) -> Auctions:
        bids = auctions.bids.reversed()
        name = self.lower_limit or next(filter(self.role_of, auctions.columns.columns), "none")
        if self.limit_moves and (name == "none" or auctions.floor is None):
            raise InputError(
                "bad-option", "--limit-moves needs the columns that --lower-limit and --floor name. Pass both."
            )
        if name == "none":
            return replace(auctions, bids=bids)
        return replace(auctions, bids=self._under_lower_limits(bids, auctions.money(name), auctions.floors))

    def _under_lower_limits(self, bids: Bids, limits: Floats, ceilings: Floats) -> Bids:
        """Drop the bids under a fixed limit. Under a moving one, note up to which ceiling each bid is valid."""
        moves = follows_ceiling(limits, ceilings) if self.limit_moves is None else self.limit_moves
        is_under = bids.amount < limits[bids.auction]
        if not moves:
            return bids.where(~is_under)

        has_no_ceiling = ceilings == 0  # so that its limit has nothing to move with
        bids = bids.where(~(is_under & has_no_ceiling[bids.auction]))
        ceiling_per_limit = np.divide(ceilings, limits, out=np.full(len(bids), np.nan), where=limits * ceilings > 0)
        valid_up_to = bids.amount * ceiling_per_limit[bids.auction] * (1 + _LIMIT_TOLERANCE)
        return replace(bids, numbers={VALID_UP_TO: valid_up_to})

    def prepared(self, auctions: Auctions) -> Auctions:
        has_only_prices = not self.capabilities.shows_winning_bid and not auctions.bids.complete
        return from_results(auctions, self.side) if has_only_prices else auctions
