"""A row that could not be read may have been a bid as high as its auction's top bid."""

from __future__ import annotations

from functools import partial

import numpy as np

from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.evaluate.doubts.doubt import Doubt
from floorwise.evaluate.doubts.missing_rivals import with_rivals
from floorwise.pose.problem import Problem
from floorwise.replay.paired import PairedReplay


def unread_rows(problem: Problem, paired: PairedReplay) -> Doubt | None:
    """Return the doubt, if any row was lost. Prices paid settle it, except for auctions that were lost whole."""
    gaps = problem.gaps
    bids = paired.replay.bids
    depth = paired.replay.mechanism.depth
    # A lost auction may have been one in which floors can only lose. So many of those that were read stand in for them.
    is_stand_in = Draw.LOST_AUCTIONS.of(problem.auctions.keys) < gaps.lost_auctions / (1 + gaps.lost_auctions)
    counts = is_stand_in * (depth - 1)
    if not problem.has_prices_paid:
        counts += gaps.unreadable_bids(problem.auctions)
        widest_gap_first = np.argsort(bids.second - bids.top, kind="stable")
        counts[widest_gap_first[: round(gaps.stray_bids * len(bids))]] += 1
    if not counts.any():
        return None
    template = (
        "The gain vanishes if the rows that could not be read were keen bids. They may belong to {share:.0%} of the "
        "{auctions}, and if each matched its {top_bid}, the lift is {lift:+.1%}. --rejects lists them. Mend them, or "
        "empty the cells that stand for no bid."
    )
    finding = Finding("unread-rows", template, {"share": np.mean(counts > 0)}, allows="keep")
    return Doubt(finding, partial(with_rivals, bids.top, np.minimum(counts, depth - 1)))
