"""One item, whose price rises until one bidder is left: an English auction, or one with proxy bids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.increments import Increment
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.auction.sanity_checks import check_rivals
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.sides import SELLING, Side
from floorwise.auction.volume import Scarce, Volume
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import fold
from floorwise.core.findings import Finding
from floorwise.core.words import Words

_LOT_BYTES = 6000  # for its values under each account of the bidders, and a curve with a few dozen knots
_SECRET_RESERVES = ("secretreserve", "hiddenreserve", "reserve", "reserveprice")
_BUY_NOW_PRICES = ("buynow", "buynowprice", "buyitnow", "buyitnowprice")
_SAME = 1e-9  # prices that differ by no more than this share are the same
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

    def prepared(self, auctions: Auctions) -> Auctions:
        secret = self._secret_reserves(auctions)
        if secret is not None:
            auctions = _under_secret_reserves(auctions, secret)
        elif not auctions.bids.complete:
            auctions = from_results(auctions, SELLING)
        buy_now = _prices(auctions, self.buy_now, _BUY_NOW_PRICES)
        return auctions if buy_now is None else _with_buy_now(auctions, np.where(buy_now > 0, buy_now, np.inf))

    def _secret_reserves(self, auctions: Auctions) -> Floats | None:
        """A column that is only called a reserve is a secret one if bidding opened at some other price."""
        prices = _prices(auctions, self.secret_reserve, _SECRET_RESERVES)
        if prices is None or self.secret_reserve:
            return prices
        return prices if auctions.floor is not None and (prices > auctions.floor * (1 + _SAME)).any() else None

    def sanity_checks(self, auctions: Auctions) -> Iterator[Finding]:
        yield from check_unsold(auctions)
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


def from_results(auctions: Auctions, side: Side) -> Auctions:
    """A results table has the price as both top bids. At the reserve, there was no second.

    A lot that was let go short of its reserve really had that price as its reserve.
    """
    bids = _without_rivals_at_the_reserve(auctions, side)
    if bids.won is not None:
        bids = bids.where(_has_won(auctions.bids)[bids.auction])
        bids = replace(bids, won=bids.rank == 0)
    if auctions.floor is None:
        return replace(auctions, bids=bids)
    is_let_go = (bids.top > 0) & (auctions.floor > 0) & (side.exponent * (bids.top - auctions.floor) < 0)
    return replace(
        auctions, bids=bids, floor=np.where(is_let_go, bids.top, auctions.floor), stated_floor=auctions.floor
    )


def check_unsold(auctions: Auctions) -> Iterator[Finding]:
    """Yield a finding if no auction failed."""
    if auctions.bids.top.all() and auctions.least_floor is None:
        yield Finding(
            "no-unsold-lots",
            "Every {auction} in this log drew a bid, so those that did not seem to be missing. Without them, it cannot "
            "show how often a {floor} makes one fail. Export the {unsold} {auctions} too.",
            allows="experiment",
        )


def _without_rivals_at_the_reserve(auctions: Auctions, side: Side) -> Bids:
    bids = auctions.bids
    reserves = auctions.floors[bids.auction]
    return bids.where(
        (bids.rank == 0) | (reserves == 0) | (side.exponent * (bids.amount - reserves) > _SAME * reserves)
    )


def _has_won(bids: Bids) -> Mask:
    return np.zeros(len(bids), np.bool_) if bids.won is None else np.bincount(bids.auction, bids.won, len(bids)) > 0


def _under_secret_reserves(auctions: Auctions, secret: Floats) -> Auctions:
    """Make those the floors in force. A lot that failed keeps its bids, which show how far bidding got."""
    reserve = np.fmax(secret, auctions.floors)
    lots = replace(auctions, floor=reserve, stated_floor=reserve, least_floor=auctions.floors)
    bids = lots.bids if lots.bids.complete else _without_rivals_at_the_reserve(lots, SELLING)
    has_sold = _has_won(bids) if lots.sold is None else lots.sold == 1
    floor = np.where(has_sold & (bids.top > 0), np.minimum(bids.top, reserve), reserve)
    has_failed = bids.top < floor
    # A price or a mark of the leading bid in a lot that failed is no sale.
    bids = replace(bids, accepted=None, won=None if bids.won is None else bids.won & ~has_failed[bids.auction])
    paid = None if lots.paid is None else np.where(has_failed, 0.0, lots.paid)
    return replace(lots, bids=bids, floor=floor, paid=paid)


def _with_buy_now(auctions: Auctions, buy_now: Floats) -> Auctions:
    """A lot that was bought outright earns that price under any lower reserve, as if a rival had bid it too."""
    bids = auctions.bids
    needs_rival = (bids.top >= buy_now * (1 - _SAME)) & (bids.second < bids.top)
    return replace(auctions, bids=bids.with_added(bids.top * needs_rival, 1)[0], buy_now=buy_now)


def _is_named(column: str, option: str | None, usual_names: tuple[str, ...]) -> bool:
    return fold(column) in ([fold(option)] if option else usual_names)


def _prices(auctions: Auctions, option: str | None, usual_names: tuple[str, ...]) -> Floats | None:
    """Return the column that an option names, or else one with a usual name."""
    name = option or next((name for name in auctions.columns.columns if _is_named(name, None, usual_names)), "none")
    return None if name == "none" else auctions.money(name)
