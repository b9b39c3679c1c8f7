"""Every decision on how to read a log, as plain data that another process can follow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from floorwise.core.findings import Finding
from floorwise.core.numbers import Mark
from floorwise.read.columns.currencies import Conversion
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.numbers import ListFormat
from floorwise.read.columns.outcomes import WinnerColumn
from floorwise.read.columns.readers import ColumnReader
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.times import TimeFormat
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Field


@dataclass(frozen=True)
class LogSchema:
    """How to read a log. Two schemas are equal if they turn the same rows into the same auctions.

    Attributes
    ----------
    marks : dict
        The decimal mark of each column of numbers that has a role.
    longest_gap : int or None
        How far apart, in microseconds, one auction's bids can lie. With None, an auction ends with its day.
    lists : ListFormat or None
        How one cell lists an auction's bids, if the log has that layout.
    columns : list
        How to read each column that has no role.
    per_bid, always_per_bid : lists
        The columns whose rules would apply to each bid if they vary within an auction, and those that always do.
    placeholders : dict
        Ids that stand in for a missing one, by their hashes.
    unwanted : dict
        Why each column that cannot be a feature is none, as far as its name and the options tell.
    numbers_rows : bool
        Whether each row's number is carried along: to list those left out, or to match a user's array to the auctions.
    named : list
        The columns that ``--features`` names.
    """

    layout: Layout
    roles: Roles
    marks: Mapping[Field, Mark]
    lists: ListFormat | None
    times: TimeFormat | None
    longest_gap: int | None
    money: Conversion
    winners: WinnerColumn | None
    columns: list[ColumnReader]
    per_bid: list[Field]
    always_per_bid: list[Field]
    placeholders: dict[int, str]
    numbers_rows: bool
    unwanted: dict[str, str] = field(compare=False)
    named: list[Field] = field(compare=False)
    spelling: dict[str, str] = field(compare=False)
    findings: list[Finding] = field(compare=False)

    @property
    def options(self) -> LogOptions:
        """The user's options, with the format's defaults filled in."""
        return self.layout.options
