"""The roles that columns can have, and the errors for a log that has no bids."""

from __future__ import annotations

from dataclasses import dataclass, field

from floorwise.core.errors import InputError
from floorwise.read.sources.cells import Field

#: Given in place of a column's name, this turns off the search for that column.
OFF = "none"


class NoBids(InputError):
    """The log has no column of bids."""


class SeemsAReport(NoBids):
    """It has requests and revenue instead."""

    @classmethod
    def called(cls, name: str) -> SeemsAReport:
        """Return the error for a job that needs bids."""
        remedy = "Give it to `floorwise fit`, or to `floorwise init` for a daily job."
        return cls("report-of-totals", f"{name} is a report of totals, and has no bids to replay. {remedy}")


class OnlyPrices(NoBids):
    """The log has one price for each auction, in its ``column``."""

    column: str


@dataclass(frozen=True)
class Roles:
    """The columns with a part to play. Either ``bid`` is set, or ``bids``, or ``top`` and ``second``."""

    ids: list[Field]
    bids: list[Field] = field(default_factory=list)
    bid: Field | None = None
    bidder: Field | None = None
    top: Field | None = None
    second: Field | None = None
    time: Field | None = None
    floor: Field | None = None
    weight: Field | None = None
    currency: Field | None = None
    arm: Field | None = None
    revenue: Field | None = None
    precision: Field | None = None
    won: Field | None = None
    paid: Field | None = None
    status: Field | None = None
    strategy: Field | None = None
    budget: Field | None = None
    #: The mechanism's columns, by role: those that clearing needs, and those that only say what happened.
    numbers: dict[str, Field] = field(default_factory=dict)
    outcomes: dict[str, Field] = field(default_factory=dict)

    @property
    def first_bid_column(self) -> Field:
        """The column of bids, or the first of several."""
        return self.bid or self.top or self.bids[0]

    def taken(self) -> set[Field]:
        """Return every column that has a role."""
        return set(self.by_column())

    def by_column(self) -> dict[Field, str]:
        """Return each such column's role, as the option that names it is called."""
        singles = {role: column for role, column in vars(self).items() if isinstance(column, Field)}
        roles = {column: role for role, column in (singles | self.numbers | self.outcomes).items()}
        if self.top and self.top == self.second:  # a table of results has one price, which stands in for both bids
            roles[self.top] = "paid"
        return dict.fromkeys(self.ids, "auction-id") | dict.fromkeys(self.bids, "bids") | roles
