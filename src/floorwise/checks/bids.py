"""Signs, in the bids alone, that a log is not what it is taken for."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding
from floorwise.core.personal import masked

BIDDERS_IGNORE_FLOORS = "bidders-ignore-floors"
NO_SECOND_BIDS = "no-second-bids"
_ENOUGH = 30  # auctions; in fewer, any of these signs could be chance
_OTHER_UNIT = 20  # times a rival's bid; without bidders' names, ten times that


def check_sealed(bids: Bids) -> Iterator[Finding]:
    """Yield a finding if the top bids are not sealed ones, but were raised a step at a time."""
    contested = bids.second > 0
    if contested.sum() >= _ENOUGH and _one_step_apart(bids.top[contested], bids.second[contested]):
        yield Finding(
            "hidden-top-bid",
            "This looks like another kind of auction: an ascending or proxy one. The top bid is nearly always one step "
            "above the second, so the winner's true maximum is hidden, and a replay cannot show what a higher floor "
            "would earn. Pass --auction ascending, or export the bidders' maximum bids.",
            allows="keep",
        )


def check_rivals(bids: Bids) -> Iterator[Finding]:
    """Yield a finding if the losing bids are missing, or cannot be compared with the winning ones."""
    contested = np.count_nonzero(bids.second)
    bid_on = np.count_nonzero(bids.top)
    if bid_on >= _ENOUGH and contested < 0.01 * bid_on:
        yield Finding(
            NO_SECOND_BIDS,
            "No losing bid is seen: hardly any {auction} has a second bid. If these are the prices paid, or the "
            "winning bids alone, any gain shown is not real. Export the losing bids too.",
            allows="keep",
        )
    if contested >= _ENOUGH and (sign := _in_another_unit(bids)):
        yield Finding(
            "another-unit",
            "{sign}, so some prices are probably in another unit or currency. Convert them, and fit again.",
            {"sign": sign},
            allows="keep",
        )


def check_ties(bids: Bids) -> Iterator[Finding]:
    """Yield a finding if unnamed bids tie for first place far more often than their prices' recurring explains."""
    contested = bids.second > 0
    if bids.bidder is not None or contested.sum() < _ENOUGH:
        return
    top = bids.top[contested]
    _, index, counts = np.unique(top, return_inverse=True, return_counts=True)
    chance = (counts[index] - 1) / len(top)
    is_rare = chance < 0.005  # two campaigns may well share a round price
    ties = np.count_nonzero((top == bids.second[contested]) & is_rare)
    if ties >= max(_ENOUGH, 0.03 * len(top), 20 * chance[is_rare].sum()):
        yield Finding(
            "tied-bids",
            "In {count:,} {auctions} the two best bids tie exactly, far more than by chance. Some were probably saved "
            "twice, and now compete with themselves. Name the bidders' column with --bidder, or remove the copies.",
            {"count": ties},
            allows="keep",
        )


def check_shading(bids: Bids, floors: Floats) -> Iterator[Finding]:
    """Yield a finding if bidders who pay their own bid clearly take no notice of floors."""
    if _ignore_floors(bids, floors):
        yield Finding(
            BIDDERS_IGNORE_FLOORS,
            "These bidders ignore floors: as many bids fall just under the floor as just above it. That contradicts "
            "the scenario in which bidders adjust, so the verdict rests on the replay alone.",
            is_remark=True,
        )


def _one_step_apart(top: Floats, second: Floats) -> bool:
    """Return whether 80% of gaps are one fixed step, a small step from a short ladder, or tiny."""
    gap = top - second
    _, counts = np.unique(np.round(np.log(gap[gap > 0]), 3), return_counts=True)
    shares = np.sort(counts)[::-1] / len(gap)
    _, ratios = np.unique(np.round(gap / top, 3), return_counts=True)
    small = float(np.mean(gap <= 0.1 * top))
    return bool(
        shares[:1].sum() >= 0.8
        or (small >= 0.8 and (shares[:10].sum() >= 0.8 or ratios.max() >= 0.8 * len(gap)))
        or np.mean(gap <= 0.01 * top) >= 0.9
    )


def _in_another_unit(bids: Bids) -> str | None:
    """Describe bids that are out of all proportion to their rivals', if they hold much of the money."""
    if bids.bidder is None or not bids.bidder.levels:
        far = (bids.second > 0) & (bids.top > 10 * _OTHER_UNIT * bids.second)
        is_common = far.sum() >= max(_ENOUGH, 0.02 * len(bids)) and bids.top[far].sum() > 0.75 * bids.top.sum()
        return f"In {far.mean():.0%} of cases the highest bid is hundreds of times the next" if is_common else None
    logs = np.log(bids.amount)
    rivals = bids.counts[bids.auction] - 1
    known = (rivals > 0) & (bids.bidder.codes >= 0)
    over_rivals = (logs - (np.bincount(bids.auction, logs)[bids.auction] - logs) / np.maximum(rivals, 1))[known]
    codes = bids.bidder.codes[known]
    size = len(bids.bidder.levels)
    counts = np.bincount(codes, minlength=size)
    effect = np.bincount(codes, over_rivals, size) / np.maximum(counts, 1) * (counts >= 10)
    is_high = np.append(effect > math.log(_OTHER_UNIT), False)
    if bids.top[is_high[bids.of_top(bids.bidder).codes]].sum() < 0.25 * bids.top.sum():
        return None
    odd = int(np.argmax(np.abs(effect) * np.where(effect > 0, 1.1, 1.0)))
    factor = f"{math.exp(effect[odd]):,.0f}" if effect[odd] > 0 else f"1/{math.exp(-effect[odd]):,.0f}"
    return f"The bidder {masked(bids.bidder.levels[odd])!r} bids about {factor} times what its rivals do"


def _ignore_floors(bids: Bids, floors: Floats) -> bool:
    """Bidders who see a floor and shade their bids pile up just above it. Return whether there is clearly no pile."""
    own = bids.floors_in_force(floors)
    ratio = bids.amount[own > 0] / own[own > 0]
    below, above = (np.count_nonzero((ratio >= low) & (ratio < high)) for low, high in ((1 / 1.1, 1), (1, 1.1)))
    return bool(below >= _ENOUGH and (ratio < 1).mean() >= 0.05 and above + 2 * math.sqrt(above + below) < 1.5 * below)
