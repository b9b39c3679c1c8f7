"""Logs made under a floor, in which the bids below it are missing.

Left as they are, such auctions make every lower floor look worse than it is, and a learner can only raise floors.
That is right where nothing else is known. Where a slice of like traffic ran with no floor, it shows what was hidden.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from floorwise.auction.curves import GainCurves, KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import Input, make_inputs
from floorwise.core.arrays import Floats, Mask
from floorwise.core.draws import Draw

FEWEST_FREE = 100
_TRIES = 40  # donors for each auction; one that finds none alike keeps its bids hidden


def hides_low_bids(top: Floats, second: Floats, floor: Floats) -> bool:
    """Return whether bids under the floor seem to be missing. A log that records rejected bids has many."""
    floored = floor > 0
    lowest = np.where(second > 0, second, top)[floored]
    return bool(floored.any() and np.mean((lowest > 0) & (lowest < floor[floored])) < 0.05)


def depends_on(free: Mask, groups: np.ndarray) -> bool:
    """Test, at the 0.01% level, whether being floor-free goes with the group. Thin groups are pooled."""
    rate = free.mean()
    sizes = np.bincount(groups)
    groups = np.where(sizes[groups] * min(rate, 1 - rate) >= 5, groups + 1, 0)
    sizes = np.bincount(groups)
    free_counts = np.bincount(groups, free)
    used = sizes > 0
    statistic = ((free_counts - rate * sizes)[used] ** 2 / (sizes[used] * rate * (1 - rate))).sum()
    return bool(used.sum() > 1 and chdtrc(used.sum() - 1, statistic) < 1e-4)


def covered_by(free: Mask, inputs: list[Input]) -> Mask:
    """Mark the auctions that the floor-free ones speak for: all, if those are spread over every feature alike."""
    covered = np.ones(len(free), np.bool_)
    for feature in inputs:
        groups = feature.bin_of[feature.slots].astype(np.int64)
        if depends_on(free, groups):
            covered &= np.bincount(groups, free)[groups] >= 20
    return covered


def with_hidden_bids(auctions: TrainingSet) -> TrainingSet:
    """Fill in the hidden bids from floor-free auctions of a like price level, if there are enough of those.

    Each auction borrows from a donor that would have looked the same under its floor. The level is first judged
    from what is visible, and then again from the filled-in bids.
    """
    free = auctions.floor == 0
    if isinstance(auctions.curves, KnottedCurves):  # two borrowed bids would not make their curves
        return auctions
    if free.sum() < FEWEST_FREE or not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return auctions
    auctions = replace(auctions, whole=None)  # only those in memory get their bids filled in
    inputs = make_inputs(auctions)
    unit = auctions.price_unit()
    blind = ~free & (auctions.second == 0) & covered_by(free, inputs)
    top = np.where(blind & (auctions.top == 0), auctions.floor / 2, auctions.top)
    filled = replace(auctions, curves=GainCurves(top, auctions.second))
    for _ in range(2):
        scaled = replace(filled, curves=filled.curves.in_units(unit))
        filled = _borrow(auctions, blind, free, fit_level(scaled, inputs, fold_of(auctions)).held_out)
    return filled


def _borrow(auctions: TrainingSet, blind: Mask, free: Mask, level: np.ndarray) -> TrainingSet:
    order = np.lexsort((auctions.draw(Draw.DONORS), level))
    donors = order[free[order]]
    place = np.empty(len(order), np.int64)
    place[order] = np.cumsum(free[order])
    window = min(len(donors), max(50, int(3 * len(donors) ** 0.5)))
    top = auctions.top.copy()
    second = auctions.second.copy()
    floor = auctions.floor.copy()
    waiting = np.flatnonzero(blind)
    for attempt in range(1, _TRIES + 1):
        start = np.clip(place[waiting] - window // 2, 0, len(donors) - window)
        donor = donors[start + (Draw.DONORS.of(auctions.keys[waiting], attempt) * window).astype(np.int64)]
        sold = auctions.top[waiting] > 0
        limit = auctions.floor[waiting]
        alike = ((auctions.top[donor] >= limit) == sold) & (auctions.second[donor] < limit)
        rows = waiting[alike]
        donor = donor[alike]
        top[rows] = np.where(sold[alike], top[rows], auctions.top[donor])
        second[rows] = np.minimum(auctions.second[donor], top[rows])
        floor[rows] = 0.0
        waiting = waiting[~alike]
    return replace(auctions, curves=GainCurves(top, second), floor=floor)
