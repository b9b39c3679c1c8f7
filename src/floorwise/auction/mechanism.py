"""The rules of an auction: who wins, and what they pay.

A new kind of auction subclasses ``Mechanism``, and gives it a ``name`` and a ``clear``. Every other member has a
default that suits a sealed sale. What other code may ask about the kind of auction is in ``capabilities``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BuyerRule
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.curves import ENDLESS, GainCurves, KnottedCurves
from floorwise.auction.sales import Reserves, Sales
from floorwise.auction.sides import SELLING, Side
from floorwise.auction.volume import Volume
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.core.words import Words


class BidColumn(NamedTuple):
    """A column of numbers that the rules need for each bid.

    Attributes
    ----------
    role : str
        Its key in ``Bids.numbers``, and the name of the option that names it.
    named : str or None
        The column that the user named. If there is none, the first of the ``usual_names`` that the log has is taken.
    is_outcome : bool
        Whether it says what happened. Such a column is only used to check the options, and its cells may be empty.
    """

    role: str
    named: str | None
    usual_names: tuple[str, ...] = ()
    is_outcome: bool = False


@dataclass(frozen=True)
class Mechanism(ABC):
    """An auction's rules. A subclass's fields are its options, under the names that they have in ``read_log``."""

    #: What ``--auction`` and a model file call it.
    name: ClassVar[str]
    side: ClassVar[Side] = SELLING
    volume: ClassVar[Volume] = Volume()

    @property
    def capabilities(self) -> Capabilities:
        """What such an auction can do, and what its log can show."""
        return Capabilities(rivals_affect_revenue=self.depth > 1)

    @property
    def options(self) -> dict[str, Any]:
        """The options of ``read_log`` that give this mechanism."""
        return {option.name: getattr(self, option.name) for option in fields(self)}

    @property
    def words(self) -> Words:
        """What the people who run such auctions call things."""
        return self.side.words

    # Clearing

    @abstractmethod
    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        """Run each auction under its reserve, on the bids that count."""

    @property
    def depth(self) -> int:
        """How many bids must meet the reserve before no lower one can change the outcome."""
        return 2

    def admits(self, amount: Floats, reserves: Floats) -> Mask:
        """Return which bids meet their reserve. A tie does."""
        return amount >= reserves

    def might_sell(self, bids: Bids, reserves: Floats) -> Mask:
        """Mark the auctions whose bids miss the reserve, though their top bidder may have been willing to meet it."""
        return np.zeros(len(bids), np.bool_)

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        """Run each auction with a reserve for each bid. Bids under their own leave, and the best one left sets it."""
        is_admitted = self.admits(bids.amount, reserves)
        admitted = bids.where(is_admitted)
        reserve_of_best = admitted.at_rank(0, reserves[is_admitted])
        return self.clear(admitted.distinct, reserve_of_best)

    def sell(self, bids: Bids, reserves: Reserves) -> Sales:
        """Run each auction on a log's bids, under either kind of reserves."""
        if reserves.by_bid is None:
            return self.clear(bids.distinct, reserves.floors)
        return self.clear_by_bid(bids, reserves.by_bid)

    def measures(self, sales: Sales) -> dict[str, Floats]:
        """Return, by name, what such a seller watches besides revenue. Each has an entry for each auction."""
        return {}

    # Learning

    def kinks(self, bids: Bids) -> list[Floats]:
        """Return, for each auction, the reserves at which its revenue may jump or bend."""
        return [bids.at_rank(rank, bids.amount) for rank in range(self.depth)]

    def gain_curves(self, bids: Bids) -> GainCurves:
        """Return what each auction earns at every reserve, which is what learners maximise."""

        def outcome(reserves: Floats) -> tuple[Floats, Floats]:
            sales = self.clear(bids, reserves)
            return sales.revenue, sales.sold

        kinks = [*self.kinks(bids), np.full(len(bids), ENDLESS)]
        return KnottedCurves.traced(bids.top, bids.second, kinks, outcome)

    @property
    def buyer_rule(self) -> BuyerRule | None:
        """How a reserve for each bidder applies, or None if all bidders get the same."""
        return None

    def counting_clicks(self, auctions: Auctions) -> Mechanism:
        """Return these rules with clicks as what counts as sold, so that a limit on sales becomes one on clicks."""
        raise InputError("bad-option", "--min-click-share needs --auction position. For one item, use --min-sell-rate.")

    def as_sale(
        self, outside: Callable[[Table], Floats], sample: Auctions
    ) -> tuple[Mechanism, Callable[[Auctions], Auctions]]:
        """Return the rules of the sale that auctions like these amount to, and what turns them into sales.

        ``outside`` gives what each auction is worth if it fails. A sale is returned as it is.
        """
        return self, lambda auctions: auctions

    # Which of a log's columns and bids count

    def bid_columns(self) -> list[BidColumn]:
        """Return the columns of numbers that the rules need for each bid."""
        return []

    def role_of(self, column: str) -> str | None:
        """Return what a column is to these rules, if that keeps it from being a feature."""
        return None

    def merit(self, amount: Floats, numbers: Mapping[str, Floats]) -> Floats | None:
        """Return what ranks one bidder's several bids, of which only the best counts; or None if all of them count.

        It must be above 0 for a real bid.
        """
        return amount

    def ranked(self, auctions: Auctions) -> Auctions:
        """Given bids from the highest down, return those that are valid, with the best first.

        The audit counts these.
        """
        return auctions

    def prepared(self, auctions: Auctions) -> Auctions:
        """Return auctions that have been counted, with their bids as ``clear`` takes them."""
        return auctions
