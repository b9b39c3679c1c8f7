"""What a log's format says of its columns, so that the user need not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from floorwise.core.arrays import Mask
from floorwise.core.findings import Finding
from floorwise.read.cells import Cells, Field, is_among
from floorwise.read.numbers import Numbers
from floorwise.read.options import LogOptions
from floorwise.read.raw_table import RawTable

_NO_DEAL = ("", "0", "false", "no", "none", "null")


@dataclass(frozen=True)
class Layout:
    """A plain table. Each subclass says what one format's columns mean.

    Attributes
    ----------
    options : LogOptions
        With the format's defaults filled in.
    hidden : set of Field
        The columns that are kept from models, and are never found by their names.
    per_bid : tuple of str
        Columns that describe a bid even where they happen not to vary within an auction.
    slack : float
        How far under the floor the stack accepts a bid.
    """

    #: Whether blank rows, repeated headers and totals may lie among its rows.
    has_filler_rows: ClassVar[bool] = True
    #: Whether every winner is among its bids, so that an auction that should have one and has none went elsewhere.
    lists_every_winner: ClassVar[bool] = False

    options: LogOptions
    hidden: frozenset[Field] = frozenset()
    deal: Field | None = None
    floor_currency: Field | None = None
    least_floor: Field | None = None
    per_bid: tuple[str, ...] = ()
    slack: float = 0.0
    findings: list[Finding] = field(default_factory=list)

    def left_out(self, cells: Cells) -> dict[str, Mask]:
        """Return the rows that are no open demand, by reason."""
        reasons = self._ineligible(cells)
        if self.options.columns.deals == "leave-out" and (deals := self._deals(cells)) is not None:
            reasons["deal"] = deals
        return reasons

    def won(self, cells: Cells) -> Mask | None:
        """Return which bids won, if the format says."""
        return None

    def accepted(self, cells: Cells) -> Mask | None:
        """Return which bids were let into the auction, if the format says."""
        return None

    def floor_cells(self, cells: Cells, floors: Numbers) -> Numbers:
        """Return the rows' floors, with those that the format withholds as empty."""
        return floors

    def _ineligible(self, cells: Cells) -> dict[str, Mask]:
        return {}

    def _deals(self, cells: Cells) -> Mask | None:
        return None if self.deal is None else ~is_among(cells[self.deal], _NO_DEAL)


def table_layout(raw: RawTable) -> Layout:
    """Return the layout of a table in no known format."""
    if raw.options.columns.deal is None:
        return Layout(raw.options)
    deal = raw.need(raw.options.columns.deal, "--deal")
    return Layout(raw.options, frozenset([deal]), deal)
