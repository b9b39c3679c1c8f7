"""Tables as the arms of a live test."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats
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


def whole_percents(shares: Sequence[float]) -> tuple[list[int], int]:
    """Return group weights of at least 1 that sum to 100, and a skip rate, as near to the shares as can be."""
    total = sum(shares)
    weights = np.maximum(np.rint(100 * np.array(shares) / total) if total else np.ones(len(shares)), 1).astype(int)
    weights[weights.argmax()] += 100 - weights.sum()
    return np.maximum(weights, 1).tolist(), round(100 * (1 - total))


def draws(shares: Sequence[float]) -> Floats:
    """Return the groups' real shares and then the control's: one row for a fair draw, and one for Prebid Server Go.

    Go skips with chance (s + 1) / 101, and gives the lightest group one more than its weight.
    """
    weights, skip = whole_percents(shares)
    tilted = np.array(weights)
    skipped = (skip + 1) / 101 * (skip > 0)
    tilted[tilted.argmin()] += 1
    fair = np.append(np.array(weights) / sum(weights) * (1 - skip / 100), skip / 100)
    return np.array([fair, np.append(tilted / tilted.sum() * (1 - skipped), skipped)])
