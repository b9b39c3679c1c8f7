"""Checks on the lower limit of tenders, under which a bid is void."""

from __future__ import annotations

from collections.abc import Iterator

from floorwise.auction.lower_limit import VALID_UP_TO
from floorwise.checks.facts import LogFacts
from floorwise.core.findings import Finding


def check_moving_limit(log: LogFacts) -> Iterator[Finding]:
    """Yield what is uncertain about a lower limit that moves with the ceiling, if the tenders have one."""
    bids = log.auctions.bids
    valid_up_to = bids.numbers.get(VALID_UP_TO)
    if valid_up_to is None:
        return

    is_void = valid_up_to < log.auctions.floors[bids.auction]
    if not is_void.any():
        yield Finding(
            "no-void-bids",
            "No bid lies under its lower limit, so the log cannot show what a lower limit would let in, and "
            "savings are on the low side. If a status has left such bids out, map it to valid with --status-map.",
        )
    if log.mechanism.options.get("limit_moves") is None:
        yield Finding(
            "limit-moves",
            "The lower limit is the same share of nearly every ceiling, so it was moved with the ceiling, and "
            "lower ceilings let in bids that were void. Confirm that with --limit-moves yes, or pass --limit-moves "
            "no if the limit follows your costing.",
            allows="experiment",
        )


def check_void_bids(log: LogFacts) -> Iterator[Finding]:
    """Yield a note if bids were left out for lying under a fixed lower limit."""
    if log.void_bids:
        yield Finding(
            "void-bids",
            "{count:,} bids lie under their {auction}'s lower limit, and were left out as void. If the log has no "
            "such limit, pass --lower-limit none.",
            {"count": log.void_bids},
            is_remark=True,
        )
