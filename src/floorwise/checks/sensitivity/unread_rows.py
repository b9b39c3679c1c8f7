"""A row that could not be read may have been a bid as high as its auction's top bid.

An auction of which nothing could be read may have been one in which the new floors lose.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.checks.sensitivity.supposition import Supposition, with_rivals
from floorwise.core.arrays import Ints
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem


def suppose_unread_rows(problem: Problem, paired: PairedReplay) -> Supposition | None:
    """Suppose the worst of the rows that were lost, if any were."""
    bids = paired.replay.bids
    lost_auctions = problem.gaps.lost_auctions
    lost_bids = _count_lost_bids(problem, bids)
    if not (lost_bids.any() or lost_auctions):
        return None

    # Each lost bid ties with the top one, in as many places as can affect the revenue.
    places = np.arange(paired.replay.mechanism.depth - 1)
    rivals = np.where(places[:, None] < lost_bids, bids.top, 0.0)

    def suppose(replayed: PairedReplay) -> PairedReplay:
        return _with_lost_auctions(lost_auctions, with_rivals(rivals, replayed))

    template = (
        "The gain vanishes if the rows that could not be read go against it. They may belong to {share:.0%} of the "
        "{auctions}, and the lift may then be {lift:+.1%}. --rejects lists them. Mend them, or empty the cells that "
        "stand for no bid."
    )
    share = (np.mean(lost_bids > 0) + lost_auctions) / (1 + lost_auctions)
    return Supposition(Finding("unread-rows", template, {"share": share}, allows="keep"), suppose)


def _count_lost_bids(problem: Problem, bids: Bids) -> Ints:
    """Return how many bids each auction may have lost. Prices paid show that none of them mattered."""
    counts = np.zeros(len(bids), np.int64)
    if problem.has_prices_paid:
        return counts
    counts += problem.gaps.unreadable_bids(problem.auctions)

    # A bid whose auction is unknown goes where it would raise the price most.
    widest_gap_first = np.argsort(bids.second - bids.top, kind="stable")
    strays = round(problem.gaps.stray_bids * len(bids))
    counts[widest_gap_first[:strays]] += 1
    return counts


def _with_lost_auctions(lost: float, paired: PairedReplay) -> PairedReplay:
    """Add so many auctions for each one read, by weighting up those in which the new floors lose."""
    loses = paired.pairs.earned < paired.pairs.baseline
    if not (lost and loses.any()):
        return paired
    weight = paired.replay.weight * (1 + loses * lost / loses.mean())
    return replace(paired, replay=replace(paired.replay, weight=weight))
