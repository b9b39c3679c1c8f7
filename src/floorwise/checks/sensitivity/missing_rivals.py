"""Some auctions may have been logged with their winners alone. They then seem to sell for nothing.

Two signs show it. Such auctions are more common than the numbers of bids in the others can explain. And their lone
bids are as high as winning ones, where a bid that truly had no rival is as low as any.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.checks.sensitivity.doubt import Doubt, best_segments, known_beforehand
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem

_SMALLEST = 150  # auctions in a segment that is judged by itself
_SMALLEST_BY_PRICE = 20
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
            segment = _segments(problem, bids.counts >= shown, is_short * 1.0, _SMALLEST)
            share = _share_unexplained(bids.counts, segment, shown)
            if shown == 1:
                by_price = _segments(problem, bids.top > 0, np.log(bids.top + (bids.top == 0)), _SMALLEST_BY_PRICE)
                share = np.maximum(share, _share_like_winners(bids, segment, by_price))
            is_lacking |= is_short & (luck < share[segment])
    if not is_lacking.any():
        return None
    template = (
        "The gain vanishes if losing bids are missing. About {share:.0%} of the {auctions} show none, which the other "
        "{auctions} cannot explain. If they had rivals as those do, the lift is {lift:+.1%}. Export every losing bid, "
        "or the prices paid in a column named with --paid."
    )
    finding = Finding("missing-rivals", template, {"share": is_lacking.mean()}, allows="keep")
    rivals = _rivals(bids, is_lacking, depth, Draw.MISSING_RIVALS.of(problem.auctions.keys, turn=1))
    return Doubt(finding, partial(with_rivals, rivals))


def with_rivals(rivals: Floats, paired: PairedReplay) -> PairedReplay:
    """Return the auctions with a further bid for each row of ``rivals``, where that is not 0.

    In all but its amount, such a bid is like the one above it.
    """
    for amounts in rivals:
        bids, before = paired.replay.bids.with_added(amounts, 1)
        above = np.arange(len(before)) - (before < 0)
        paired = paired.with_bids(
            replace(bids, numbers={role: own[above] for role, own in bids.numbers.items()}), before
        )
    return paired


def _segments(problem: Problem, counted: Mask, target: Floats, smallest: int) -> Ints:
    """Return the segments that best explain the ``target`` of the counted auctions. The small ones are pooled."""
    rows = np.flatnonzero(counted)
    surprise = (target[rows] - target[rows].mean()) / (target[rows].std() or 1.0)

    def pooled(levels: list[Ints]) -> Ints:
        segment = levels[0]
        for finer in levels[1:]:
            segment = np.where(np.bincount(finer)[finer] >= smallest, finer + segment.max() + 1, segment)
        return segment

    def score(levels: list[Ints]) -> float:
        """Chi-squared, less what luck could give."""
        sizes = np.bincount(segment := pooled(levels))
        explained = (np.bincount(segment, surprise) ** 2 / np.maximum(sizes, 1)).sum()
        return float(explained - 2 * np.count_nonzero(sizes) - 10 * len(levels))

    segment = np.zeros(len(target), np.int64)
    segment[rows] = pooled(best_segments(known_beforehand(problem), rows, score))
    return segment


def _share_unexplained(counts: Ints, segment: Ints, shown: int) -> Floats:
    """Return the share of each segment's auctions with ``shown`` bids that are too many.

    If bidders arrive at random, at rates that vary as any gamma law does, then n(k) <= 4/3 n(k+1)^2 / n(k+2).
    """
    short, one_more, two_more = (np.bincount(segment, counts == shown + extra) for extra in range(3))
    excess = short - 4 / 3 * (one_more + np.sqrt(one_more)) ** 2 / (two_more + 1)
    return np.where(excess > _ERRORS * np.sqrt(short), excess / np.maximum(short, 1), 0.0)


def _share_like_winners(bids: Bids, segment: Ints, by_price: Ints) -> Floats:
    """Return the share of each segment's lone bids that must have beaten rivals to be as high as they are.

    Each bid is compared with its own bidder's others at its level of prices, since either may go with bidding alone.
    """
    size = int(segment.max()) + 1
    own = segment[bids.auction]
    cell = (by_price * size + segment)[bids.auction]
    if bids.bidder is not None:
        cell = cell * (len(bids.bidder.levels) + 1) + bids.bidder.codes
    cell = np.unique(cell, return_inverse=True)[1]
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


def _rivals(bids: Bids, is_lacking: Mask, depth: int, luck: Floats) -> Floats:
    """Return the missing bids by place: as far under the last one shown as in a random auction that has its rivals."""
    rivals = np.zeros((depth, len(bids)))
    ranked = np.array([bids.at_rank(rank, bids.amount) for rank in range(depth)])
    for shown in np.unique(bids.counts[is_lacking]).tolist():
        donors = ranked[:, bids.counts > shown]
        ratios = donors[shown:] / donors[shown - 1] if donors.size else np.ones((depth - shown, 1))
        rows = is_lacking & (bids.counts == shown)
        rivals[shown:, rows] = ranked[shown - 1, rows] * ratios[:, (luck[rows] * ratios.shape[1]).astype(np.int64)]
    return rivals[1:]
