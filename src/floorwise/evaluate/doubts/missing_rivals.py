"""Some auctions may have been logged with their winners alone. They then seem to sell for nothing.

Two signs show it. Such auctions are more common than the numbers of bids in the others can explain. And their lone
bids are as high as winning ones, where a bid that truly had no rival is as low as any.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.evaluate.doubts.doubt import Doubt, best_segments, known_beforehand
from floorwise.pose.problem import Problem
from floorwise.replay.paired import PairedReplay

_SMALLEST = 150  # auctions in a segment that is judged by itself
_ERRORS = 3  # standard errors, by which a sign must stand out


def missing_rivals(problem: Problem, paired: PairedReplay) -> Doubt | None:
    """Return the doubt, if either sign shows."""
    bids = paired.replay.bids.distinct
    depth = paired.replay.mechanism.depth
    is_lacking = np.zeros(len(bids), np.bool_)
    luck = Draw.MISSING_RIVALS.of(problem.auctions.keys)
    for shown in sorted({1, depth - 1}) if depth > 1 else ():
        is_short = bids.counts == shown
        if is_short.any():
            segment = _segments(problem, bids.counts, shown)
            share = _share_unexplained(bids.counts, segment, shown)
            if shown == 1:
                share = np.maximum(share, _share_like_winners(bids, segment))
            is_lacking |= is_short & (luck < share[segment])
    if not is_lacking.any():
        return None
    template = (
        "The gain vanishes if losing bids are missing. About {share:.0%} of the {auctions} show none, which the other "
        "{auctions} cannot explain. If they had rivals as those do, the lift is {lift:+.1%}. Export every losing bid, "
        "or the prices paid in a column named with --paid."
    )
    finding = Finding("missing-rivals", template, {"share": is_lacking.mean()}, allows="keep")
    rivals = _rivals(bids, is_lacking, Draw.MISSING_RIVALS.of(problem.auctions.keys, turn=1))
    return Doubt(finding, partial(with_rivals, rivals, is_lacking * (depth - bids.counts)))


def with_rivals(amounts: Floats, counts: Ints, paired: PairedReplay) -> PairedReplay:
    """Return the auctions with so many further bids of that amount each."""
    return paired.with_bids(*paired.replay.bids.with_added(amounts, counts))


def _segments(problem: Problem, counts: Ints, shown: int) -> Ints:
    """Return the segments that best tell which auctions have only ``shown`` bids. The small ones are pooled."""
    rows = np.flatnonzero(counts >= shown)
    is_short = counts[rows] == shown
    surprise = (is_short - is_short.mean()) / (is_short.std() or 1.0)

    def pooled(levels: list[Ints]) -> Ints:
        segment = levels[0]
        for finer in levels[1:]:
            segment = np.where(np.bincount(finer)[finer] >= _SMALLEST, finer + segment.max() + 1, segment)
        return segment

    def score(levels: list[Ints]) -> float:
        """Chi-squared, less what luck could give."""
        sizes = np.bincount(segment := pooled(levels))
        explained = (np.bincount(segment, surprise) ** 2 / np.maximum(sizes, 1)).sum()
        return float(explained - 2 * np.count_nonzero(sizes) - 10 * len(levels))

    segment = np.zeros(len(counts), np.int64)
    segment[rows] = pooled(best_segments(known_beforehand(problem), rows, score))
    return segment


def _share_unexplained(counts: Ints, segment: Ints, shown: int) -> Floats:
    """Return the share of each segment's auctions with ``shown`` bids that are too many.

    If bidders arrive at random, at rates that vary as any gamma law does, then n(k) <= 4/3 n(k+1)^2 / n(k+2).
    """
    short, one_more, two_more = (np.bincount(segment, counts == shown + extra) for extra in range(3))
    excess = short - 4 / 3 * (one_more + np.sqrt(one_more)) ** 2 / (two_more + 1)
    return np.where(excess > _ERRORS * np.sqrt(short), excess / np.maximum(short, 1), 0.0)


def _share_like_winners(bids: Bids, segment: Ints) -> Floats:
    """Return the share of each segment's lone bids that must have beaten rivals to be as high as they are.

    Each bid is compared with its own bidder's others, since a bidder who often bids alone may also bid high.
    """
    size = int(segment.max()) + 1
    own = segment[bids.auction]
    cell = (
        own
        if bids.bidder is None
        else np.unique((bids.bidder.codes + 1) * np.int64(size) + own, return_inverse=True)[1]
    )
    logs = np.log(bids.amount)
    is_contested = (bids.counts > 1)[bids.auction]
    known = np.bincount(cell, is_contested)
    excess = logs - (np.bincount(cell, logs * is_contested) / np.maximum(known, 1))[cell]

    def mean_and_variance(marked: Mask) -> tuple[Floats, Floats]:
        marked = marked & (known[cell] >= 5)
        count, total, squares = (np.bincount(own[marked], excess[marked] ** power, size) for power in range(3))
        return total / np.maximum(count, 1), np.where(count >= 20, squares / np.maximum(count, 1) ** 2, np.inf)

    lone, lone_variance = mean_and_variance(~is_contested)
    winning, winning_variance = mean_and_variance(is_contested & (bids.rank == 0))
    is_clear = (lone - _ERRORS * np.sqrt(lone_variance + winning_variance) > 0.1 * winning) & (winning > 0.01)
    return np.where(is_clear, np.minimum(lone / np.maximum(winning, 0.01), 1.0), 0.0)


def _rivals(bids: Bids, is_lacking: Mask, luck: Floats) -> Floats:
    """Return the best missing bid: as far under the last one shown as in a random auction that has its rivals."""
    rivals = np.zeros(len(bids))
    for shown in np.unique(bids.counts[is_lacking]).tolist():
        last, following = (bids.at_rank(rank, bids.amount) for rank in (shown - 1, shown))
        ratios = following[following > 0] / last[following > 0] if following.any() else np.ones(1)
        rows = is_lacking & (bids.counts == shown)
        rivals[rows] = last[rows] * ratios[(luck[rows] * len(ratios)).astype(np.int64)]
    return rivals
