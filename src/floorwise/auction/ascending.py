"""One item, whose price rises until one bidder is left: an English auction, or one with proxy bids."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import Increment
from floorwise.auction.lot_results import (
    SAME_PRICE,
    from_results,
    under_secret_reserves,
    with_buy_now,
)
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.sides import SELLING
from floorwise.auction.volume import Scarce, Volume
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import fold
from floorwise.core.words import Words

#: The role of a column of prices that end the auction at once.
_BUY_NOW_ROLE = "the buy-now price"
# The usual names of columns, as ``fold`` gives them.
_SECRET_RESERVES = ("secretreserve", "hiddenreserve", "reserve", "reserveprice")
_BUY_NOW_PRICES = ("buynow", "buynowprice", "buyitnow", "buyitnowprice")


@dataclass(frozen=True)
class Ascending(Mechanism):
    """The winner's recorded bid is only a lower bound on its value.

    With an ``increment``, the price is that far above the runner-up's bid. Without one, it is the winner's last bid.
    The reserve is the opening price, unless there is a secret one. Bidding then starts under it, and a top bidder who
    can meet it is carried up to it.
    """

    name: ClassVar[str] = "ascending"
    volume: ClassVar[Volume] = Scarce()
    increment: Increment = 0.0
    secret_reserve: Annotated[
        str | None, Field(description="For lots, the column of a reserve that bidders cannot see, or none.")
    ] = None
    buy_now: Annotated[
        str | None, Field(description="For lots, the column of a price that ends the auction at once, or none.")
    ] = None

    @property
    def words(self) -> Words:
        return Words(floor="reserve", auction="lot", sell_rate="share sold")

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(shows_winning_bid=False)

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self.gain_curves(bids).second))

    def might_sell(self, bids: Bids, reserves: Floats) -> Mask:
        return (bids.top > 0) & (reserves > bids.top)

    def gain_curves(self, bids: Bids) -> GainCurves:
        if self.increment:
            return SecondPrice(self.increment).gain_curves(bids)
        return GainCurves(bids.top, np.where(bids.second > 0, bids.top, 0.0))

    def role_of(self, column: str) -> str | None:
        if _is_named(column, self.buy_now, _BUY_NOW_PRICES):
            return _BUY_NOW_ROLE
        if _is_named(column, self.secret_reserve, _SECRET_RESERVES):
            return "the reserve"
        return None

    def prepared(self, auctions: Auctions) -> Auctions:
        secret = self._secret_reserves(auctions)
        if secret is not None:
            auctions = under_secret_reserves(auctions, secret)
        elif not auctions.bids.complete:
            auctions = from_results(auctions, SELLING)

        buy_now = _prices(auctions, self.buy_now, _BUY_NOW_PRICES)
        if buy_now is None:
            return auctions
        return with_buy_now(auctions, np.where(buy_now > 0, buy_now, np.inf))

    def _secret_reserves(self, auctions: Auctions) -> Floats | None:
        """Return each lot's secret reserve, or None if the log has none."""
        prices = _prices(auctions, self.secret_reserve, _SECRET_RESERVES)
        if prices is None or self.secret_reserve:
            return prices

        # A column that is only called a reserve is a secret one if bidding opened at some lower price.
        opened_lower = auctions.floor is not None and (prices > auctions.floor * (1 + SAME_PRICE)).any()
        return prices if opened_lower else None


@dataclass(frozen=True)
class PricesAlone(Ascending):
    """Sealed second-price auctions of which the log has just the price, and so shows what an ascending one would."""

    @property
    def words(self) -> Words:
        return self.side.words


def buy_now_column(mechanism: Mechanism, columns: Iterable[str]) -> str | None:
    """Return the column of buy-now prices, which no reserve may pass, if these rules find one among the columns."""
    return next((name for name in columns if mechanism.role_of(name) == _BUY_NOW_ROLE), None)


def _is_named(column: str, option: str | None, usual_names: tuple[str, ...]) -> bool:
    """Return whether this is the column that an option names, or has a usual name if the option is not given."""
    if option:
        return fold(column) == fold(option)
    return fold(column) in usual_names


def _prices(auctions: Auctions, option: str | None, usual_names: tuple[str, ...]) -> Floats | None:
    """Return the column that an option names, or else one with a usual name."""
    usually_named = (name for name in auctions.columns.columns if fold(name) in usual_names)
    name = option or next(usually_named, "none")
    return None if name == "none" else auctions.money(name)
