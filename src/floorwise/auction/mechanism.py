"""The rules of an auction: who wins, and what they pay.

A new kind of auction subclasses ``Mechanism`` and writes ``clear``. Everything else has a default that follows from it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves, KnottedCurves
from floorwise.auction.losses import sells
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.columns import Rows, take_or_missing
from floorwise.core.ragged import take_runs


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
        return Reserves(
            self.floors, np.where(before < 0, self.floors[bids.auction], take_or_missing(self.by_bid, before))
        )

    def take(self, bids: Bids, rows: Rows) -> Reserves:
        """Return the reserves of those of the auctions that ``bids`` describes."""
        return Reserves(
            self.floors[rows], None if self.by_bid is None else self.by_bid[take_runs(bids.starts, rows)[0]]
        )


@dataclass(frozen=True)
class Mechanism(ABC):
    """An auction's rules. A subclass's fields are its options, under the names that they have in ``read_log``."""

    #: What ``--auction`` and a model file call it.
    name: ClassVar[str]
    #: Whether the log shows only what the winner had to bid, and never what it would have.
    hides_top_bid: ClassVar[bool] = False
    #: Whether the bids are offers to a buyer, and the reserve is a ceiling.
    lowest_wins: ClassVar[bool] = False

    @abstractmethod
    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        """Run each auction under its reserve. No bidder has two bids in one auction."""

    @property
    def depth(self) -> int:
        """How many bids must meet the reserve before no lower one can change the outcome."""
        return 2

    @property
    def given_values(self) -> Mechanism | None:
        """None if the logged bids are all that a replay needs.

        Otherwise the log hides the bidders' values, because they shade their bids or the winner never shows its own.
        This is then the mechanism that earns, on those values, what this one does in the long run.
        """
        return None

    @property
    def options(self) -> dict[str, Any]:
        """The options of ``read_log`` that give this mechanism."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def curve_bytes(self) -> int:
        """The memory that a fit needs for each bid, beyond what a second-price fit does."""
        return 0

    def merit(self, amount: Floats, quality: Floats | None) -> Floats:
        """Return what ranks one bidder's several bids: above 0 for a real bid, and highest for its best."""
        return amount

    def role_of(self, column: str) -> str | None:
        """Return what a column is to these rules, if that keeps it from being a feature."""
        return None

    def admits(self, amount: Floats, reserves: Floats) -> Mask:
        """Return which bids meet their reserve. A tie does."""
        return amount >= reserves

    def prepared(self, auctions: Auctions) -> Auctions:
        """Return auctions that were just read, with their bids as ``clear`` takes them."""
        return auctions

    def measures(self, sales: Sales) -> dict[str, Floats]:
        """Return, for each auction, what else than revenue such a seller watches."""
        return {}

    @property
    def rivals_known(self) -> bool:
        """Whether bidders see how many rivals they have, which changes how far they shade."""
        return False

    def kinks(self, bids: Bids) -> list[Floats]:
        """Return, for each auction, the reserves at which its revenue may jump or bend."""
        return [bids.at_rank(rank, bids.amount) for rank in range(self.depth)]

    def gain_curves(self, bids: Bids) -> GainCurves:
        """Return what each auction earns at every reserve, which is what learners climb."""

        def outcome(reserves: Floats) -> tuple[Floats, Floats]:
            sales = self.clear(bids, reserves)
            return sales.revenue, sales.sold

        return KnottedCurves.traced(bids.top, bids.second, self.kinks(bids), outcome)

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        """Run each auction with a reserve for each bid. Bids under their own leave, and the highest left sets it."""
        passed = self.admits(bids.amount, reserves)
        left = bids.where(passed)
        return self.clear(left.distinct, left.at_rank(0, reserves[passed]))

    def sell(self, bids: Bids, reserves: Reserves) -> Sales:
        """Run each auction on a log's bids, under either kind of reserves."""
        if reserves.by_bid is None:
            return self.clear(bids.distinct, reserves.floors)
        return self.clear_by_bid(bids, reserves.by_bid)


def top_bid_wins(bids: Bids, reserves: Floats, price: Floats) -> Sales:
    """Sell each auction's one item at this price, if its top bid meets the reserve. A tie sells."""
    sold = sells(reserves, bids.top)
    return Sales(bids, bids.starts[:-1][sold], price[sold])
