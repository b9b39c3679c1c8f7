"""Tables as the arms of a live test."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats, Ints
from floorwise.policy.rules import RuleTable

#: How the names of the floors in force, and of those on trial, begin.
CURRENT = "current"
CANDIDATE = "candidate"
#: How many hexadecimal digits of the floors' hash end an arm's name.
_DIGEST_LENGTH = 6
#: A candidate with more of the traffic than this is in force, and not on trial.
_MAJORITY = 0.5


def as_arm(table: RuleTable, role: str, multiple: float = 1.0) -> RuleTable:
    """Return a multiple of a table, named for its floors, so that logs never mix up two arms."""
    table = table.with_catch_all()
    *floors, default = [table.side.rounded(multiple * price) for price in table.prices.tolist()]
    rules = sorted(zip(table.keys, floors, strict=True))
    digest = hashlib.sha256(repr(rules).encode()).hexdigest()[:_DIGEST_LENGTH]
    name = f"{role}-{digest}" if multiple == 1 else f"{role}-x{multiple:g}-{digest}"
    return table.changed(floors=floors, default=default, name=name)


def in_force(tables: Sequence[RuleTable]) -> RuleTable | None:
    """Return the floors that most traffic runs on. A candidate's small arm is on trial, and never counts."""
    settled = []
    for table in tables:
        is_on_trial = table.name.startswith(CANDIDATE) and table.share <= _MAJORITY
        if table.name != CONTROL and table.prices.any() and not is_on_trial:
            settled.append(table)
    return max(settled, key=lambda table: table.share, default=None)


def whole_percents(shares: Sequence[float]) -> tuple[list[int], int]:
    """Return group weights of at least 1 that sum to 100, and a skip rate, as near to the shares as can be."""
    total = sum(shares)
    percents = np.rint(100 * np.array(shares) / total) if total else np.ones(len(shares))
    weights = np.maximum(percents, 1).astype(int)
    weights[weights.argmax()] += 100 - weights.sum()  # the largest group takes up the rounding
    return np.maximum(weights, 1).tolist(), round(100 * (1 - total))


def draws(shares: Sequence[float]) -> Floats:
    """Return the groups' real shares and then the control's: one row for a fair draw, and one for Prebid Server Go.

    Go skips with chance (s + 1) / 101, and gives the lightest group one more than its weight.
    """
    weights, skip = whole_percents(shares)
    fair = _shares_drawn(np.array(weights), skip / 100)

    go_weights = np.array(weights)
    go_weights[go_weights.argmin()] += 1
    go_skipped = (skip + 1) / 101 if skip > 0 else 0.0
    return np.array([fair, _shares_drawn(go_weights, go_skipped)])


def _shares_drawn(weights: Ints, skipped: float) -> Floats:
    return np.append(weights / weights.sum() * (1 - skipped), skipped)
