"""Some auctions may have been logged with their winners alone. They then seem to sell for nothing.

Two signs show it. Such auctions are more common than the numbers of bids in the others can explain. And their lone
bids are as high as winning ones, where a bid that truly had no rival is as low as any.

These are bids that the logging lost, at any price. Bids that a floor turned away are the subject of
``checks.rejected_bids``, and a log with no losing bids at all that of ``checks.bids.check_any_losing_bids``.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.checks.sensitivity.segments import best_segments, known_beforehand
from floorwise.checks.sensitivity.supposition import Supposition, with_rivals
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem

_Z = 3  # standard errors, by which a sign must stand out

_SMALLEST_SEGMENT = 150  # auctions in a segment that is judged by itself
_SMALLEST_PRICE_LEVEL = 20  # auctions in a segment that only sets a level of prices
# What is taken off the chi-squared of a segmentation, for what chance could give.
_PENALTY_PER_SEGMENT = 2
_PENALTY_PER_LEVEL = 10

_FEWEST_TO_COMPARE = 5  # bids in contested auctions, for a bidder to have a usual bid at a level of prices
_FEWEST_IN_MEAN = 20  # bids, for a segment's mean to have a standard error
_LEAST_SHARE = 0.1  # of the lone bids must clearly be winners
_LEAST_WINNING_EXCESS = 0.01  # in logs; if winning bids are no higher than this over the usual, they cannot be told


def suppose_missing_rivals(problem: Problem, paired: PairedReplay) -> Supposition | None:
    """Suppose that the auctions which seem to lack rivals had them, if either sign shows."""
    bids = paired.replay.bids.distinct
    depth = paired.replay.mechanism.depth
    is_lacking = _draw_lacking_auctions(problem, bids, depth)
    if not is_lacking.any():
        return None

    template = (
        "The gain vanishes if losing bids are missing. About {share:.0%} of the {auctions} show none, which the other "
        "{auctions} cannot explain. If they had rivals as those do, the lift is {lift:+.1%}. Export every losing bid, "
        "or the prices paid in a column named with --paid."
    )
    finding = Finding("missing-rivals", template, {"share": is_lacking.mean()}, allows="keep")
    rivals = _impute_rivals(bids, is_lacking, depth, Draw.MISSING_RIVALS.of(problem.auctions.keys, turn=1))
    return Supposition(finding, partial(with_rivals, rivals))


def _draw_lacking_auctions(problem: Problem, bids: Bids, depth: int) -> Mask:
    """Mark, at random within each segment, as many auctions as seem to have lost their losing bids."""
    is_lacking = np.zeros(len(bids), np.bool_)
    uniform = Draw.MISSING_RIVALS.of(problem.auctions.keys)

    # Such an auction shows only its top bid, or only as many bids as can win.
    counts_shown = sorted({1, depth - 1}) if depth > 1 else []
    for shown in counts_shown:
        is_short = bids.counts == shown
        if not is_short.any():
            continue
        segment = _segments_explaining(is_short.astype(np.float64), problem, bids.counts >= shown, _SMALLEST_SEGMENT)
        share = _share_unexplained(bids.counts, segment, shown)
        if shown == 1:
            has_bid = bids.top > 0
            log_top = np.log(np.where(has_bid, bids.top, 1.0))
            price_level = _segments_explaining(log_top, problem, has_bid, _SMALLEST_PRICE_LEVEL)
            share = np.maximum(share, _share_like_winners(bids, segment, price_level))
        is_lacking |= is_short & (uniform < share[segment])
    return is_lacking


def _segments_explaining(target: Floats, problem: Problem, is_counted: Mask, smallest: int) -> Ints:
    """Return the segments that best explain the ``target`` of the counted auctions. The small ones are pooled."""
    rows = np.flatnonzero(is_counted)
    standardised = (target[rows] - target[rows].mean()) / (target[rows].std() or 1.0)

    def pool(levels: list[Ints]) -> Ints:
        """Put each row in its finest segment that is large enough."""
        segment = levels[0]
        for finer in levels[1:]:
            is_large = np.bincount(finer)[finer] >= smallest
            segment = np.where(is_large, finer + segment.max() + 1, segment)
        return segment

    def penalised_chi_squared(levels: list[Ints]) -> float:
        segment = pool(levels)
        sizes = np.bincount(segment)
        chi_squared = (np.bincount(segment, standardised) ** 2 / np.maximum(sizes, 1)).sum()
        return float(chi_squared - _PENALTY_PER_SEGMENT * np.count_nonzero(sizes) - _PENALTY_PER_LEVEL * len(levels))

    segment = np.zeros(len(target), np.int64)
    segment[rows] = pool(best_segments(known_beforehand(problem), rows, penalised_chi_squared))
    return segment


def _share_unexplained(counts: Ints, segment: Ints, shown: int) -> Floats:
    """Return the share of each segment's auctions with ``shown`` bids that are too many.

    Let n(k) be the number of auctions with k bids. If bidders arrive as a Poisson process, at rates that vary as any
    gamma distribution does, then n(k) <= 4/3 n(k+1)^2 / n(k+2).
    """
    short = np.bincount(segment, counts == shown)
    one_more = np.bincount(segment, counts == shown + 1)
    two_more = np.bincount(segment, counts == shown + 2)

    # n(k+1) is raised by its standard error, so that noise does not lower the bound.
    bound = 4 / 3 * (one_more + np.sqrt(one_more)) ** 2 / (two_more + 1)
    excess = short - bound
    return np.where(excess > _Z * np.sqrt(short), excess / np.maximum(short, 1), 0.0)


def _share_like_winners(bids: Bids, segment: Ints, price_level: Ints) -> Floats:
    """Return the share of each segment's lone bids that must have beaten rivals to be as high as they are.

    Lone bids are a mixture. Those that had no rival exceed the usual bid by 0 on average, and those that beat rivals
    by as much as other winning bids do. So the share is the ratio of the lone bids' mean excess to the winning bids'.
    """
    size = int(segment.max()) + 1
    segment_of_bid = segment[bids.auction]
    is_contested = (bids.counts > 1)[bids.auction]
    excess, is_comparable = _excess_over_usual(bids, price_level * size + segment, is_contested)

    def mean_and_its_variance(is_marked: Mask) -> tuple[Floats, Floats]:
        is_used = is_marked & is_comparable
        groups = segment_of_bid[is_used]
        count = np.bincount(groups, minlength=size)
        mean = np.bincount(groups, excess[is_used], size) / np.maximum(count, 1)
        variance = np.bincount(groups, excess[is_used] ** 2, size) / np.maximum(count, 1) ** 2
        return mean, np.where(count >= _FEWEST_IN_MEAN, variance, np.inf)

    lone, lone_variance = mean_and_its_variance(~is_contested)
    winning, winning_variance = mean_and_its_variance(is_contested & (bids.rank == 0))
    lone_at_least = lone - _Z * np.sqrt(lone_variance + winning_variance)
    is_clear = (lone_at_least > _LEAST_SHARE * winning) & (winning > _LEAST_WINNING_EXCESS)
    share = np.minimum(lone / np.maximum(winning, _LEAST_WINNING_EXCESS), 1.0)
    return np.where(is_clear, share, 0.0)


def _excess_over_usual(bids: Bids, stratum: Ints, is_contested: Mask) -> tuple[Floats, Mask]:
    """Return how far each log bid lies over the mean of like bids in contested auctions, and whether those are enough.

    Like bids are the same bidder's in the same ``stratum`` of auctions, since either may go with bidding alone.
    """
    cell = stratum[bids.auction]
    if bids.bidder is not None:
        cell = cell * (len(bids.bidder.levels) + 1) + bids.bidder.codes
    _, cell = np.unique(cell, return_inverse=True)

    log_bid = np.log(bids.amount)
    contested = np.bincount(cell, is_contested)
    usual = np.bincount(cell, log_bid * is_contested) / np.maximum(contested, 1)
    return log_bid - usual[cell], contested[cell] >= _FEWEST_TO_COMPARE


def _impute_rivals(bids: Bids, is_lacking: Mask, depth: int, uniform: Floats) -> Floats:
    """Return the missing bids from the second place down, with shape (depth - 1, auctions).

    This is hot-deck imputation. They lie as far under the last bid shown as in a random auction that has its rivals.
    """
    rivals = np.zeros((depth, len(bids)))
    by_place = np.array([bids.at_rank(rank, bids.amount) for rank in range(depth)])
    for shown in np.unique(bids.counts[is_lacking]).tolist():
        donors = by_place[:, bids.counts > shown]
        # With no donor, the missing bids tie with the last one shown.
        ratios = donors[shown:] / donors[shown - 1] if donors.size else np.ones((depth - shown, 1))
        rows = is_lacking & (bids.counts == shown)
        donor = (uniform[rows] * ratios.shape[1]).astype(np.int64)
        rivals[shown:, rows] = by_place[shown - 1, rows] * ratios[:, donor]
    return rivals[1:]
