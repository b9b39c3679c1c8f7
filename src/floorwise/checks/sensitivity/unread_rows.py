"""A row that could not be read may have been a bid as high as its auction's top bid.

An auction of which nothing could be read may have been one in which the new floors lose.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.checks.sensitivity.doubt import Doubt
from floorwise.checks.sensitivity.missing_rivals import with_rivals
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem


def unread_rows(problem: Problem, paired: PairedReplay) -> Doubt | None:
    """Return the doubt, if any row was lost. Prices paid settle it, except for auctions that were lost whole."""
    gaps = problem.gaps
    bids = paired.replay.bids
    depth = paired.replay.mechanism.depth
    counts = np.zeros(len(bids), np.int64)
    if not problem.has_prices_paid:
        counts += gaps.unreadable_bids(problem.auctions)
        widest_gap_first = np.argsort(bids.second - bids.top, kind="stable")
        counts[widest_gap_first[: round(gaps.stray_bids * len(bids))]] += 1
    if not (counts.any() or gaps.lost_auctions):
        return None
    template = (
        "The gain vanishes if the rows that could not be read go against it. They may belong to {share:.0%} of the "
        "{auctions}, and the lift may then be {lift:+.1%}. --rejects lists them. Mend them, or empty the cells that "
        "stand for no bid."
    )
    share = (np.mean(counts > 0) + gaps.lost_auctions) / (1 + gaps.lost_auctions)
    rivals = bids.top * (np.arange(depth - 1)[:, None] < counts)
    finding = Finding("unread-rows", template, {"share": share}, allows="keep")
    return Doubt(finding, lambda paired: _with_lost(gaps.lost_auctions, with_rivals(rivals, paired)))


def _with_lost(lost: float, paired: PairedReplay) -> PairedReplay:
    """Add so many auctions for each one read. They are like those in which the new floors lose."""
    loses = paired.pairs.earned < paired.pairs.baseline
    if not (lost and loses.any()):
        return paired
    weight = paired.replay.weight * (1 + loses * lost / loses.mean())
    return replace(paired, replay=replace(paired.replay, weight=weight))
