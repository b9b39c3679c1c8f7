"""What a log's format says of its columns, so that the user need not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from floorwise.core.arrays import Mask
from floorwise.core.findings import Finding
from floorwise.read.columns.conditions import Condition
from floorwise.read.columns.numbers import Numbers
from floorwise.read.columns.statuses import Statuses
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Cells, Field, is_among
from floorwise.read.sources.raw_table import RawTable

#: The reason for which ``--where`` leaves a row out.
WHERE = "where"
NO_DEAL = ("", "0", "false", "no", "none", "null")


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
    statuses, condition
        What ``--status`` and ``--where`` say, once a sample has shown how to read their columns.
    slack : float
        How far under the floor the stack accepts a bid.
    hides_showing : bool
        Whether a winning ad may never have been shown, and the log does not say.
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
    statuses: Statuses | None = None
    condition: Condition | None = None
    slack: float = 0.0
    hides_showing: bool = False
    findings: list[Finding] = field(default_factory=list)

    def left_out(self, cells: Cells) -> dict[str, Mask]:
        """Return the rows that are not wanted, or are no open demand, by reason."""
        reasons = {WHERE: ~self.condition.holds(cells)} if self.condition else {}
        return reasons | self._taking_no_part(cells)

    def takes_part(self, cells: Cells) -> Mask:
        """Return the rows that are open demand, whether or not ``--where`` wants them."""
        return ~np.any([np.zeros(len(cells), np.bool_), *self._taking_no_part(cells).values()], axis=0)

    def _taking_no_part(self, cells: Cells) -> dict[str, Mask]:
        reasons = self.statuses.void_rows(cells) if self.statuses else {}
        reasons |= self._ineligible(cells)
        if self.options.columns.deals != "keep" and (deals := self.deals(cells)) is not None:
            reasons["deal"] = deals
        return reasons

    def used(self, cells: Cells) -> Mask:
        """Return the other rows."""
        return ~np.any([np.zeros(len(cells), np.bool_), *self.left_out(cells).values()], axis=0)

    def shown(self, cells: Cells) -> Mask | None:
        """Return which rows' ads were shown, if the format says."""
        return None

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

    def deals(self, cells: Cells) -> Mask | None:
        """Return which bids are a deal's, if the log says."""
        return None if self.deal is None else ~is_among(cells[self.deal], NO_DEAL)


def table_layout(raw: RawTable) -> Layout:
    """Return the layout of a table in no known format."""
    if raw.options.columns.deal is None:
        return Layout(raw.options)
    deal = raw.need(raw.options.columns.deal, "--deal")
    return Layout(raw.options, frozenset([deal]), deal)
