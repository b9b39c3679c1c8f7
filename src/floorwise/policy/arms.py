"""Tables as the arms of a live test."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from floorwise.auction.auctions import CONTROL
from floorwise.policy.rules import RuleTable

#: How the names of the floors in force, and of those on trial, begin.
CURRENT = "current"
CANDIDATE = "candidate"


def as_arm(table: RuleTable, role: str, multiple: float = 1.0) -> RuleTable:
    """Return a multiple of a table, named for its floors, so that logs never mix up two arms."""
    table = table.with_catch_all()
    *floors, default = (table.side.rounded(multiple * price) for price in table.prices.tolist())
    mark = hashlib.sha256(repr(sorted(zip(table.keys, floors, strict=True))).encode()).hexdigest()[:6]
    name = f"{role}-{mark}" if multiple == 1 else f"{role}-x{multiple:g}-{mark}"
    return table.changed(floors=floors, default=default, name=name)


def in_force(tables: Sequence[RuleTable]) -> RuleTable | None:
    """Return the floors that most traffic runs on. A candidate's small arm is on trial, and never counts."""
    tables = [table for table in tables if table.name != CONTROL]
    settled = (
        table for table in tables if table.prices.any() and (table.share > 0.5 or not table.name.startswith(CANDIDATE))
    )
    return max(settled, key=lambda table: table.share, default=None)
