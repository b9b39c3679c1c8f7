"""The rules of an auction: who wins, and what they pay.

A new kind of auction subclasses ``Mechanism`` and writes ``clear``. Every other method has a default that suits a
sealed sale, and is how the rest of floorwise lets the rules decide without asking which ones they are.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BuyerRule
from floorwise.auction.curves import ENDLESS, GainCurves, KnottedCurves
from floorwise.auction.sales import Reserves, Sales
from floorwise.auction.sides import SELLING, Side
from floorwise.auction.volume import Volume
from floorwise.checks.bids import check_rivals, check_sealed, check_ties
from floorwise.checks.rejected_bids import keeps_rejected_bids
from floorwise.checks.reserve_columns import check_no_ceiling, check_other_floors, find_floor
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Table
from floorwise.core.errors import InputError, Notice
from floorwise.core.findings import Finding
from floorwise.core.words import Words

#: What inferring bidders' values adds to a fit's memory, for each auction.
INFERENCE_BYTES = 500


class BidColumn(NamedTuple):
    """A column of numbers that the rules need for each bid.

    Attributes
    ----------
    role : str
        Its key in ``Bids.numbers``, and the name of the option that names it.
    named : str or None
        The column that the user named. If there is none, the first of the ``usual_names`` that the log has is taken.
    is_outcome : bool
        Whether it says what happened. Such a column is only shown to ``review``, and its cells may be empty.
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
    #: Columns of prices that stand in for the bids in a log with a row for each auction, and columns of what sold.
    price_columns: ClassVar[tuple[str, ...]] = ()
    sold_columns: ClassVar[tuple[str, ...]] = ()
    #: That of single reserves, where the paper's Theorem 1 covers these rules.
    pseudo_dimension: ClassVar[int | None] = None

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
        passed = self.admits(bids.amount, reserves)
        left = bids.where(passed)
        return self.clear(left.distinct, left.at_rank(0, reserves[passed]))

    def sell(self, bids: Bids, reserves: Reserves) -> Sales:
        """Run each auction on a log's bids, under either kind of reserves."""
        if reserves.by_bid is None:
            return self.clear(bids.distinct, reserves.floors)
        return self.clear_by_bid(bids, reserves.by_bid)

    # Learning

    def kinks(self, bids: Bids) -> list[Floats]:
        """Return, for each auction, the reserves at which its revenue may jump or bend."""
        return [bids.at_rank(rank, bids.amount) for rank in range(self.depth)]

    def gain_curves(self, bids: Bids) -> GainCurves:
        """Return what each auction earns at every reserve, which is what learners climb."""

        def outcome(reserves: Floats) -> tuple[Floats, Floats]:
            sales = self.clear(bids, reserves)
            return sales.revenue, sales.sold

        kinks = [*self.kinks(bids), np.full(len(bids), ENDLESS)]
        return KnottedCurves.traced(bids.top, bids.second, kinks, outcome)

    def fit_bytes(self, bids_each: float) -> int:
        """Return the memory that a fit needs for an auction with so many bids, beyond what a second-price fit does."""
        return 0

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
        """Return the rules of the sale that auctions like these amount to, and what turns them into sales."""
        return self, lambda auctions: auctions

    # Reading a log

    def bid_columns(self) -> list[BidColumn]:
        """Return the columns of numbers that the rules need for each bid."""
        return []

    def merit(self, amount: Floats, numbers: Mapping[str, Floats]) -> Floats | None:
        """Return what ranks one bidder's several bids, of which only the best counts; or None if all of them count.

        It must be above 0 for a real bid.
        """
        return amount

    def role_of(self, column: str) -> str | None:
        """Return what a column is to these rules, if that keeps it from being a feature."""
        return None

    def review(self, some_rows: Mapping[str, Floats]) -> Iterator[Finding]:
        """Check the options against some of a log's rows: its ``bid_columns`` by role, and its winners' ``place``."""
        yield from ()

    def ranked(self, auctions: Auctions) -> Auctions:
        """Given bids from the highest down, return those that are valid, with the best first.

        The audit counts these.
        """
        return auctions

    def prepared(self, auctions: Auctions) -> Auctions:
        """Return auctions that have been counted, with their bids as ``clear`` takes them."""
        return auctions

    def find_reserve(self, auctions: Auctions) -> tuple[str | None, list[Finding]]:
        """Look for the reserve in force among the columns."""
        return find_floor(auctions)

    def check_columns(self, auctions: Auctions) -> Iterator[Finding]:
        """Yield the signs, among the columns, that a log is of the other side's auctions."""
        return check_no_ceiling(auctions)

    def unapplied_reserves(self, auctions: Auctions, settled: Collection[str | None]) -> Iterator[Finding]:
        """Yield the columns that seem to hold reserves and are not taken for any. The user has ``settled`` some."""
        return check_other_floors(auctions, settled, has_soft_floors=self.depth > 1)

    def sanity_checks(self, auctions: Auctions) -> Iterator[Finding]:
        """Yield the signs that a log is not of such auctions, or not all of it."""
        yield from check_sealed(auctions.bids.distinct)
        yield from check_rivals(auctions.bids.distinct)
        if self.depth > 1:  # or else a rival's bid sets no price
            yield from check_ties(auctions.bids)

    def shows_rejected_bids(self, auctions: Auctions) -> bool:
        """Return whether the log has the bids that its reserves turned away."""
        return keeps_rejected_bids(auctions.bids, auctions.floors, self.side.exponent)

    def check_blind(self, auctions: Auctions) -> Iterator[Finding]:
        """Yield a finding if bids may be missing under the logged reserves, so that lower ones cannot be scored."""
        if auctions.is_blind.any():
            yield Finding(
                "logged-floors",
                "{floored:.1%} of the {auctions} ran under a {floor}, and {blind:.1%} of all are blind {under} it: "
                "they show fewer than two bids, so {lower} ones may be missing. Only {auctions} with no {floor} can "
                "show what {lower} {floors} would {earn}.",
                {"floored": np.mean(auctions.floors > 0), "blind": auctions.is_blind.mean()},
                is_remark=True,
            )

    # Reporting

    def whole_bids(self, unfloored: Sales) -> Floats:
        """Return the most that each auction could bring in, given its sales with no reserve."""
        return unfloored.by_auction(unfloored.bids.amount[unfloored.winners] * unfloored.units)

    def measures(self, sales: Sales) -> dict[str, Floats]:
        """Return, for each auction, what else than revenue such a seller watches."""
        return {}

    def outcomes(self, means: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return what a result lists beside revenue, given the means of the ``measures`` and of a few more.

        Those are ``paid``, ``earned``, ``sold`` and ``outside``. Each has two entries: the policy's and the baseline's.
        """
        return {}

    def payers(self, bids: Bids) -> list[str]:
        """Return the bidders whose payments a result breaks the gain down by."""
        return bids.bidder.levels if bids.bidder else []

    def caveats(self) -> Iterator[Finding]:
        """Yield what a replay of these rules leaves out, if nothing is known of how bidders set their bids."""
        yield from ()

    def for_prices_alone(self) -> Mechanism | None:
        """Return the rules under which a log of just the prices paid can be read, if there are any."""
        return None

    def why_no_bound(self) -> str | None:
        """Return why the guarantees on revenue say nothing of such auctions, if that is so."""
        return None

    # Using a model that was fitted under these rules

    def check_scored_under(self, other: Mechanism) -> None:
        """Refuse other options of these rules under which the model's numbers would mean something else."""

    def price_cap_among(self, columns: Iterable[str]) -> str | None:
        """Return the column, of rows that are to be priced, that these rules let no reserve pass."""
        return None

    def check_cpm(self, target: str) -> None:
        """Refuse a target that reads floors as prices for a thousand impressions."""

    def export_notices(self) -> list[Notice]:
        """Return what whoever runs the floors must know."""
        return []
