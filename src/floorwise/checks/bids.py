"""Signs, in the bids alone, that a log is not what it is taken for."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.checks.facts import LogFacts
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories
from floorwise.core.findings import Finding
from floorwise.core.personal import masked
from floorwise.core.shell import shell_word

BIDDERS_IGNORE_FLOORS = "bidders-ignore-floors"
NO_SECOND_BIDS = "no-second-bids"

_ENOUGH = 30  # auctions; in fewer, any of these signs could be chance
_HARDLY_ANY_CONTESTED = 0.01  # of the auctions with a bid

# Bids that were raised a step at a time. A gap is the top bid less the second.
_MOST_GAPS = 0.8  # the share of the gaps that must follow one pattern
_SMALL_GAP = 0.1  # of the top bid
_LADDER_STEPS = 10  # how many different steps a ladder of increments may have
_TINY_GAP = 0.01  # of the top bid
_NEARLY_ALL_GAPS = 0.9  # the share that must be tiny, where they follow no pattern

# Bids in another unit.
_OTHER_UNIT = 20  # times its rivals' bids, on average, for a named bidder
_OTHER_UNIT_UNNAMED = 200  # times the second bid, in one auction
_OFTEN_FAR_APART = 0.02  # of the auctions, where bidders have no names
_MONEY_OF_UNNAMED = 0.75  # the share of the top bids' sum that such bids must hold
_MONEY_OF_NAMED = 0.25
_FEWEST_OWN_BIDS = 10  # from which to judge a bidder
_PREFER_HIGH_BIDDER = 1.1  # of two bidders that are equally far from each other, the high one is named

# Ties.
_RARE_PRICE = 0.005  # of the top bids. Two campaigns may well share a commoner price, such as a round one
_MANY_TIES = 0.03  # of the contested auctions
_TIMES_CHANCE = 20  # how many times more ties there must be than chance would give

# Bidders that ignore floors.
_NEAR_FLOOR = 1.1  # the factor within which a bid is just under or just over its floor
_MANY_UNDER_FLOOR = 0.05  # of the bids
_PILE = 1.5  # times as many bids just over the floor as just under it
_Z = 2  # standard errors, by which the count must fall short of a pile


def check_freak_bids(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding for each bid that dominates the log's totals."""
    for bid in log.freak_bids:
        yield Finding(
            "outlier",
            "{Auction} {name} has a bid of {bid:.3g}, which is {share:.0%} of the sum of all highest bids, and "
            "dominates the totals. If it is a mistake, remove it from the log.",
            {"name": bid.auction, "bid": bid.amount, "share": bid.share},
        )


def check_sealed(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if the top bids are not sealed ones, but were raised a step at a time."""
    bids = log.auctions.bids.distinct
    is_contested = bids.second > 0
    if is_contested.sum() >= _ENOUGH and _are_one_step_apart(bids.top[is_contested], bids.second[is_contested]):
        yield Finding(
            "hidden-top-bid",
            "This looks like another kind of auction: an ascending or proxy one. The top bid is nearly always one step "
            "above the second, so the winner's true maximum is hidden, and a replay cannot show what a higher floor "
            "would earn. Pass --auction ascending, or export the bidders' maximum bids.",
            allows="keep",
        )


def _are_one_step_apart(top: Floats, second: Floats) -> bool:
    """Return whether most gaps are one fixed step, a small step from a short ladder, one small percentage, or tiny."""
    gap = top - second
    _, step_counts = np.unique(np.round(np.log(gap[gap > 0]), 3), return_counts=True)
    step_shares = np.sort(step_counts)[::-1] / len(gap)
    _, percentage_counts = np.unique(np.round(gap / top, 3), return_counts=True)

    is_fixed_step = step_shares[:1].sum() >= _MOST_GAPS
    is_ladder = step_shares[:_LADDER_STEPS].sum() >= _MOST_GAPS
    is_fixed_percentage = percentage_counts.max() >= _MOST_GAPS * len(gap)
    are_small = np.mean(gap <= _SMALL_GAP * top) >= _MOST_GAPS
    are_tiny = np.mean(gap <= _TINY_GAP * top) >= _NEARLY_ALL_GAPS
    return bool(is_fixed_step or are_tiny or (are_small and (is_ladder or is_fixed_percentage)))


def check_any_losing_bids(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if the log as a whole has no losing bids.

    A log that lacks them in only some auctions passes. ``sensitivity.missing_rivals`` asks what that could cost.
    """
    bids = log.auctions.bids.distinct
    contested = np.count_nonzero(bids.second)
    bid_on = np.count_nonzero(bids.top)
    if bid_on >= _ENOUGH and contested < _HARDLY_ANY_CONTESTED * bid_on:
        yield Finding(
            NO_SECOND_BIDS,
            "No losing bid is seen: hardly any {auction} has a second bid. If these are the prices paid, or the "
            "winning bids alone, any gain shown is not real. Export the losing bids too.",
            allows="keep",
        )


def check_units(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if some bids are out of all proportion to their rivals', and hold much of the money."""
    bids = log.auctions.bids.distinct.by_amount
    if np.count_nonzero(bids.second) < _ENOUGH:
        return
    if bids.bidder is not None and bids.bidder.levels:
        sign = _describe_outsized_bidder(bids, bids.bidder)
    else:
        sign = _describe_outsized_top_bids(bids)
    if sign:
        yield Finding(
            "another-unit",
            "{sign}, so some prices are probably in another unit or currency. Convert them, and fit again.",
            {"sign": sign},
            allows="keep",
        )


def _describe_outsized_top_bids(bids: Bids) -> str | None:
    is_far = (bids.second > 0) & (bids.top > _OTHER_UNIT_UNNAMED * bids.second)
    is_common = is_far.sum() >= max(_ENOUGH, _OFTEN_FAR_APART * len(bids))
    holds_the_money = bids.top[is_far].sum() > _MONEY_OF_UNNAMED * bids.top.sum()
    if is_common and holds_the_money:
        return f"In {is_far.mean():.0%} of cases the highest bid is hundreds of times the next"
    return None


def _describe_outsized_bidder(bids: Bids, bidder: Categories) -> str | None:
    log_ratio = _mean_log_ratio_to_rivals(bids, bidder)
    is_outsized = np.append(log_ratio > math.log(_OTHER_UNIT), False)  # the last entry is for bids with no name
    is_won_by_outsized = is_outsized[bids.of_top(bidder).codes]
    if bids.top[is_won_by_outsized].sum() < _MONEY_OF_NAMED * bids.top.sum():
        return None

    # The odd one out may be a low bidder, beside which all the others look high.
    odd = int(np.argmax(np.abs(log_ratio) * np.where(log_ratio > 0, _PREFER_HIGH_BIDDER, 1.0)))
    factor = f"{math.exp(abs(log_ratio[odd])):,.0f}"
    if log_ratio[odd] <= 0:
        factor = f"1/{factor}"
    return f"The bidder {masked(bidder.levels[odd])!r} bids about {factor} times what its rivals do"


def _mean_log_ratio_to_rivals(bids: Bids, bidder: Categories) -> Floats:
    """Return each bidder's mean log ratio of its bid to its rivals' geometric mean, or 0 if it has too few bids."""
    log_bid = np.log(bids.amount)
    rivals = bids.counts[bids.auction] - 1
    sum_of_rivals = np.bincount(bids.auction, log_bid)[bids.auction] - log_bid
    log_ratio = log_bid - sum_of_rivals / np.maximum(rivals, 1)

    is_known = (rivals > 0) & (bidder.codes >= 0)
    codes = bidder.codes[is_known]
    counts = np.bincount(codes, minlength=len(bidder.levels))
    means = np.bincount(codes, log_ratio[is_known], len(bidder.levels)) / np.maximum(counts, 1)
    return np.where(counts >= _FEWEST_OWN_BIDS, means, 0.0)


def check_ties(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if unnamed bids tie for first place far more often than recurring prices explain."""
    bids = log.auctions.bids
    is_contested = bids.second > 0
    if bids.bidder is not None or is_contested.sum() < _ENOUGH:
        return

    # A rival matches a top bid by chance about as often as the other auctions' top bids do.
    top = bids.top[is_contested]
    _, price, counts = np.unique(top, return_inverse=True, return_counts=True)
    chance = (counts[price] - 1) / len(top)
    is_rare = chance < _RARE_PRICE

    ties = np.count_nonzero((top == bids.second[is_contested]) & is_rare)
    if ties >= max(_ENOUGH, _MANY_TIES * len(top), _TIMES_CHANCE * chance[is_rare].sum()):
        yield Finding(
            "tied-bids",
            "In {count:,} {auctions} the two best bids tie exactly, far more than by chance. Some were probably saved "
            "twice, and now compete with themselves. Name the bidders' column with --bidder, or remove the copies.",
            {"count": ties},
            allows="keep",
        )


def check_shading(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if bidders who pay their own bid clearly take no notice of floors.

    Bidders who see a floor and shade their bids pile up just above it. The sign is that there is clearly no pile.
    """
    bids = log.auctions.bids.distinct
    floor = bids.floors_in_force(log.auctions.floors)
    ratio = bids.amount[floor > 0] / floor[floor > 0]
    just_under = np.count_nonzero((ratio >= 1 / _NEAR_FLOOR) & (ratio < 1))
    just_over = np.count_nonzero((ratio >= 1) & (ratio < _NEAR_FLOOR))
    if just_under < _ENOUGH or (ratio < 1).mean() < _MANY_UNDER_FLOOR:
        return

    if just_over + _Z * math.sqrt(just_over + just_under) < _PILE * just_under:
        yield Finding(
            BIDDERS_IGNORE_FLOORS,
            "These bidders ignore floors: as many bids fall just under the floor as just above it. That contradicts "
            "the scenario in which bidders adjust, so the verdict rests on the replay alone.",
            is_remark=True,
        )


def check_one_item(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if one id seems to cover several items, whose bids would then pass for rivals."""
    for column, count in log.varying_item_columns.items():
        ids = ",".join([*log.id_columns, column])
        yield Finding(
            "several-slots",
            "One id seems to cover several items, since {column} varies within {count:,} {auctions}. If each is "
            "{sold} apart, pass --auction-id {ids}. If it only describes a bid, pass --exclude {option}.",
            {"column": column, "count": count, "ids": shell_word(ids), "option": shell_word(column)},
            allows="keep",
        )
