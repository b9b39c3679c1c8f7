"""One item, whose price rises until one bidder is left: an English auction, or one with proxy bids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import Increment
from floorwise.auction.lot_results import (
    SAME,
    check_premium,
    check_unsold,
    from_results,
    under_secret_reserves,
    with_buy_now,
)
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.sides import SELLING
from floorwise.auction.volume import Scarce, Volume
from floorwise.checks.bids import check_rivals
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import fold
from floorwise.core.findings import Finding
from floorwise.core.words import Words

_LOT_BYTES = 6000  # for its values under each account of the bidders, and a curve with a few dozen knots
_SECRET_RESERVES = ("secretreserve", "hiddenreserve", "reserve", "reserveprice")
_BUY_NOW_PRICES = ("buynow", "buynowprice", "buyitnow", "buyitnowprice")
_STRAY = 0.02  # of the lots may pass their buy-now price by mistake


@dataclass(frozen=True)
class Ascending(Mechanism):
    """The winner's recorded bid is only a lower bound on its value.

    With an ``increment``, the price is that far above the runner-up's bid. Without one, it is the winner's last bid.
    The reserve is the opening price, unless there is a secret one. Bidding then starts under it, and a top bidder who
    can meet it is carried up to it.
    """

    name: ClassVar[str] = "ascending"
    volume: ClassVar[Volume] = Scarce()
    price_columns: ClassVar[tuple[str, ...]] = (
        "hammer",
        "hammerprice",
        "price",
        "finalprice",
        "saleprice",
        "soldprice",
        "pricepaid",
        "paid",
    )
    sold_columns: ClassVar[tuple[str, ...]] = ("sold", "issold", "result")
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

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return top_bid_wins(bids, reserves, np.maximum(reserves, self.gain_curves(bids).second))

    def might_sell(self, bids: Bids, reserves: Floats) -> Mask:
        return (bids.top > 0) & (reserves > bids.top)

    def gain_curves(self, bids: Bids) -> GainCurves:
        if self.increment:
            return SecondPrice(self.increment).gain_curves(bids)
        return GainCurves(bids.top, np.where(bids.second > 0, bids.top, 0.0))

    def fit_bytes(self, bids_each: float) -> int:
        return _LOT_BYTES

    def role_of(self, column: str) -> str | None:
        if _is_named(column, self.buy_now, _BUY_NOW_PRICES):
            return "the buy-now price"
        return "the reserve" if _is_named(column, self.secret_reserve, _SECRET_RESERVES) else None

    def price_cap_among(self, columns: Iterable[str]) -> str | None:
        return next((name for name in columns if _is_named(name, self.buy_now, _BUY_NOW_PRICES)), None)

    def prepared(self, auctions: Auctions) -> Auctions:
        secret = self._secret_reserves(auctions)
        if secret is not None:
            auctions = under_secret_reserves(auctions, secret)
        elif not auctions.bids.complete:
            auctions = from_results(auctions, SELLING)
        buy_now = _prices(auctions, self.buy_now, _BUY_NOW_PRICES)
        return auctions if buy_now is None else with_buy_now(auctions, np.where(buy_now > 0, buy_now, np.inf))

    def _secret_reserves(self, auctions: Auctions) -> Floats | None:
        """A column that is only called a reserve is a secret one if bidding opened at some other price."""
        prices = _prices(auctions, self.secret_reserve, _SECRET_RESERVES)
        if prices is None or self.secret_reserve:
            return prices
        return prices if auctions.floor is not None and (prices > auctions.floor * (1 + SAME)).any() else None

    def sanity_checks(self, auctions: Auctions) -> Iterator[Finding]:
        yield from check_unsold(auctions)
        if not auctions.bids.complete:
            yield from check_premium(auctions)
        yield from check_rivals(auctions.bids.distinct)
        if auctions.least_floor is not None and not self.secret_reserve:
            yield Finding(
                "secret-reserve-found",
                "The column of reserves lies above the opening price, so it was taken for a secret reserve. Confirm "
                "that with --secret-reserve COLUMN, or pass --secret-reserve none.",
            )
        if auctions.buy_now is not None and (share := np.mean(auctions.bids.top > 1.001 * auctions.buy_now)) > _STRAY:
            yield Finding(
                "replay-mismatch",
                "{share:.0%} of the {auctions} fetched more than their buy-now price, so it did not always end the "
                "bidding. If it lapses at the first bid, read the {auctions} that were bid for, with --buy-now none.",
                {"share": share},
                allows="keep",
            )

    def shows_rejected_bids(self, auctions: Auctions) -> bool:
        return False  # bidding that stops short of a secret reserve does not show how far it could have gone

    def check_blind(self, auctions: Auctions) -> Iterator[Finding]:
        yield from ()  # the model of bidders reaches under the reserve

    def payers(self, bids: Bids) -> list[str]:
        return []  # it is not known whose the hidden values are

    def why_no_bound(self) -> str:
        return "ascending bids do not show the bidders' values"


@dataclass(frozen=True)
class PricesAlone(Ascending):
    """Sealed second-price auctions of which the log has just the price, and so shows what an ascending one would."""

    @property
    def words(self) -> Words:
        return self.side.words


def _is_named(column: str, option: str | None, usual_names: tuple[str, ...]) -> bool:
    return fold(column) in ([fold(option)] if option else usual_names)


def _prices(auctions: Auctions, option: str | None, usual_names: tuple[str, ...]) -> Floats | None:
    """Return the column that an option names, or else one with a usual name."""
    name = option or next((name for name in auctions.columns.columns if _is_named(name, None, usual_names)), "none")
    return None if name == "none" else auctions.money(name)
