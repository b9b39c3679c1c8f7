"""What goes into clearing some auctions besides their bids, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.losses import sells
from floorwise.core.arrays import Floats, Ints, Rows, take_runs
from floorwise.core.columns import take_or_missing


@dataclass(frozen=True)
class Sales:
    """What some auctions came to, with an entry for each winner.

    Attributes
    ----------
    winners : array
        The positions of the winning bids among ``bids``.
    price : array
        What each winner pays for one unit.
    units, share : arrays or numbers
        How many units each winner buys, and what share that is of all that its auction has on offer.
    quoted : array or None
        The price as a log would record it, if that is in another unit than ``price``.
    """

    bids: Bids
    winners: Ints
    price: Floats
    units: Floats | float = 1.0
    share: Floats | float = 1.0
    quoted: Floats | None = None

    @cached_property
    def auction(self) -> Ints:
        """Each winner's auction."""
        return self.bids.auction[self.winners]

    @property
    def revenue(self) -> Floats:
        """What each auction brings in."""
        return self.by_auction(self.price * self.units)

    @property
    def sold(self) -> Floats:
        """The share of each auction's offer that is sold: 0 or 1 if it is one item."""
        return self.by_auction(self.share)

    @property
    def highest_prices(self) -> Floats:
        """The highest price that a winner pays in each auction, as a log would record it, or 0."""
        prices = np.zeros(len(self.bids))
        np.maximum.at(prices, self.auction, self.price if self.quoted is None else self.quoted)
        return prices

    def by_auction(self, values: Floats | float) -> Floats:
        """Add up, for each auction, values that are given for each winner."""
        sums = np.bincount(self.auction, np.broadcast_to(values, self.winners.shape), len(self.bids))
        return sums.astype(np.float64, copy=False)


class Reserves(NamedTuple):
    """A reserve for each auction.

    If they differ within auctions, ``by_bid`` has each bid's, and ``floors`` the top bids'.
    """

    floors: Floats
    by_bid: Floats | None = None

    def following(self, bids: Bids, before: Ints) -> Reserves:
        """Return the reserves for bids that had these positions ``before``. A new bid, at -1, gets its auction's."""
        if self.by_bid is None:
            return self
        by_bid = np.where(before < 0, self.floors[bids.auction], take_or_missing(self.by_bid, before))
        return Reserves(self.floors, by_bid)

    def at_least(self, least: Floats, bids: Bids) -> Reserves:
        """Return the reserves with none under its auction's ``least``."""
        by_bid = None if self.by_bid is None else np.maximum(self.by_bid, least[bids.auction])
        return Reserves(np.maximum(self.floors, least), by_bid)

    def take(self, bids: Bids, rows: Rows) -> Reserves:
        """Return the reserves of those of the auctions that ``bids`` describes."""
        if self.by_bid is None:
            return Reserves(self.floors[rows])
        positions, _ = take_runs(bids.starts, rows)
        return Reserves(self.floors[rows], self.by_bid[positions])


def top_bid_wins(bids: Bids, reserves: Floats, price: Floats) -> Sales:
    """Sell each auction's one item at this price, if its top bid meets the reserve. A tie sells."""
    sold = sells(reserves, bids.top)
    return Sales(bids, bids.starts[:-1][sold], price[sold])
