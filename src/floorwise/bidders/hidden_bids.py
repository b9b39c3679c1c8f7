"""Logs made under a floor, in which the bids below it are missing.

Left as they are, such auctions make every lower floor look worse than it is, and a learner can only raise floors.
That is right where nothing else is known. Where a slice of like traffic ran with no floor, it shows what was hidden.

The method is hot-deck imputation: an auction borrows the bids of a floor-free donor that has a like price level, and
would have looked the same under its floor. It assumes that the slice is random, and that floors do not change bids.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from floorwise.auction.curves import GainCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import Input, make_inputs
from floorwise.core.arrays import Floats, Mask
from floorwise.core.draws import Draw

#: The fewest floor-free auctions that can stand for the rest.
FEWEST_FREE = 100
_FEWEST_FREE_IN_BIN = 20  # of a feature that the floor-free auctions are not spread over evenly
_FEW_REJECTED = 0.05  # of the floored auctions; if fewer show a bid under the floor, the log leaves such bids out
_SIGNIFICANCE = 1e-4
_LEAST_EXPECTED = 5  # auctions of either kind in a group, for the chi-squared approximation to hold
_LEAST_WINDOW = 50  # donors of the nearest levels, among whom one is drawn
_WINDOW_PER_ROOT = 3  # with many donors, the window is this times the root of their number
_TRIES = 40  # donors for each auction; one that finds none alike keeps its bids hidden


def hides_low_bids(top: Floats, second: Floats, floor: Floats) -> bool:
    """Return whether bids under the floor seem to be missing. A log that records rejected bids has many."""
    is_floored = floor > 0
    if not is_floored.any():
        return False
    lowest = np.where(second > 0, second, top)[is_floored]
    is_rejected = (lowest > 0) & (lowest < floor[is_floored])
    return bool(is_rejected.mean() < _FEW_REJECTED)


def depends_on(marked: Mask, groups: np.ndarray) -> bool:
    """Return whether being marked goes with the group, by Pearson's chi-squared test. Thin groups are pooled."""
    rate = marked.mean()
    is_large = np.bincount(groups)[groups] * min(rate, 1 - rate) >= _LEAST_EXPECTED
    pooled = np.where(is_large, groups + 1, 0)

    sizes = np.bincount(pooled)
    observed = np.bincount(pooled, marked)[sizes > 0]
    expected = rate * sizes[sizes > 0]
    if len(observed) < 2:
        return False
    statistic = ((observed - expected) ** 2 / (expected * (1 - rate))).sum()
    return bool(chdtrc(len(observed) - 1, statistic) < _SIGNIFICANCE)


def with_hidden_bids(auctions: TrainingSet) -> TrainingSet:
    """Fill in the hidden bids from floor-free auctions of a like price level, if there are enough of those."""
    is_free = auctions.floor == 0
    if not auctions.curves.follows_from_two_bids:  # two borrowed bids would not make their curves
        return auctions
    if is_free.sum() < FEWEST_FREE or not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return auctions

    auctions = replace(auctions, whole=None)  # only those in memory get their bids filled in
    inputs = make_inputs(auctions)
    unit = auctions.price_unit()
    is_censored = ~is_free & (auctions.second == 0) & _has_donors(is_free, inputs)

    # The level is first fitted with half the floor for a hidden top bid, and then again on the imputed bids.
    top = np.where(is_censored & (auctions.top == 0), auctions.floor / 2, auctions.top)
    filled = replace(auctions, curves=GainCurves(top, auctions.second))
    for _ in range(2):
        scaled = replace(filled, curves=filled.curves.in_units(unit))
        level = fit_level(scaled, inputs, fold_of(auctions)).held_out
        filled = _impute(auctions, is_censored, is_free, level)
    return filled


def _has_donors(is_free: Mask, inputs: list[Input]) -> Mask:
    """Mark the auctions that the floor-free ones stand for: all, if those are spread over every feature alike."""
    has_donors = np.ones(len(is_free), np.bool_)
    for feature in inputs:
        bins = feature.bin_of[feature.slots].astype(np.int64)
        if depends_on(is_free, bins):
            has_donors &= np.bincount(bins, is_free)[bins] >= _FEWEST_FREE_IN_BIN
    return has_donors


def _impute(auctions: TrainingSet, is_censored: Mask, is_free: Mask, level: np.ndarray) -> TrainingSet:
    """Draw donors for each censored auction until one fits what it shows. Its floor then hides nothing, and is 0."""
    order = np.lexsort((auctions.draw(Draw.DONORS), level))
    donors = order[is_free[order]]
    donors_below = np.empty(len(order), np.int64)
    donors_below[order] = np.cumsum(is_free[order])
    window = min(len(donors), max(_LEAST_WINDOW, int(_WINDOW_PER_ROOT * len(donors) ** 0.5)))

    top = auctions.top.copy()
    second = auctions.second.copy()
    floor = auctions.floor.copy()
    waiting = np.flatnonzero(is_censored)
    for attempt in range(1, _TRIES + 1):
        start = np.clip(donors_below[waiting] - window // 2, 0, len(donors) - window)
        offset = (Draw.DONORS.of(auctions.keys[waiting], attempt) * window).astype(np.int64)
        donor = donors[start + offset]

        has_sold = auctions.top[waiting] > 0
        own_floor = auctions.floor[waiting]
        would_sell = auctions.top[donor] >= own_floor
        fits = (would_sell == has_sold) & (auctions.second[donor] < own_floor)

        rows = waiting[fits]
        donor = donor[fits]
        top[rows] = np.where(has_sold[fits], top[rows], auctions.top[donor])
        second[rows] = np.minimum(auctions.second[donor], top[rows])
        floor[rows] = 0.0
        waiting = waiting[~fits]
    return replace(auctions, curves=GainCurves(top, second), floor=floor)
