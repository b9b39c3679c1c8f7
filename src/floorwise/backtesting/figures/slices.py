"""Scoring lower floors on a log's floor-free slice, the only auctions that can show what they earn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import depends_on, hides_low_bids
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.arrays import Floats
from floorwise.core.dates import DAY
from floorwise.core.draws import Draw
from floorwise.replay.comparison import FreeSlice
from floorwise.replay.paired import MIN_AUCTIONS
from floorwise.replay.problem import Problem, as_logged_for_prices

_MOST_ROWS = 200_000


def find_slice(problem: Problem, must_be_random: bool = True) -> FreeSlice | None:
    """Return the slice, if there is one, it looks random, and the features tell what its floors would have been."""
    if problem.floor is None or min((free := problem.hiding_floors == 0).sum(), (~free).sum()) < MIN_AUCTIONS:
        return None
    auctions = replace(as_logged_for_prices(problem), floor=problem.hiding_floors)
    if not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return None
    inputs = make_inputs(auctions)
    codings = [feature.coding for feature in inputs]
    start = None if problem.time is None else problem.auctions.timestamps[0]

    def coded(part: Problem) -> list[np.ndarray]:
        hours = [] if start is None else [np.maximum(part.auctions.timestamps - start, 0) // (DAY // 24)]
        return [*(coding.slots(part.columns) for coding in codings), *hours]

    groups = [feature.bin_of[feature.slots].astype(np.int64) for feature in inputs]
    columns = coded(problem)
    groups += [hours // 24 for hours in columns[len(inputs) :] if must_be_random]
    is_clock = [feature.coding.feature.is_clock and not must_be_random for feature in inputs]
    if any(depends_on(free, grouping) for grouping, skip in zip_longest(groups, is_clock) if not skip):
        return None
    guess = _floor_guesser(auctions, columns)
    if guess is None:
        return None

    def usual_floors(part: Problem) -> Floats:
        return np.where(part.hiding_floors > 0, part.auctions.floors, guess(coded(part), len(part)))

    # Above the floor the two kinds of auction see the same bids, if chance alone set them apart.
    usual = usual_floors(problem)
    if must_be_random and depends_on(free, (auctions.top >= usual).astype(np.int64) + (auctions.second >= usual)):
        return None
    return FreeSlice(auctions.mean(free), usual_floors)


def _floor_guesser(
    auctions: TrainingSet, columns: list[np.ndarray]
) -> Callable[[list[np.ndarray], int], Floats] | None:
    """Learn the floors in force from the auctions that had one. None unless 90% of them can be reproduced."""
    from sklearn.tree import DecisionTreeRegressor

    floored = auctions.floor > 0
    logs = np.log(auctions.floor[floored])
    # A level's mean floor puts levels with like floors side by side, so the tree needs few splits.
    means = [
        np.bincount(column[floored], logs, column.max() + 1) / np.maximum(np.bincount(column, floored), 1)
        for column in columns
    ]

    def matrix(coded: list[np.ndarray], length: int) -> Floats:
        usual = (mean.take(codes, mode="clip") for mean, codes in zip(means, coded, strict=True))
        return np.column_stack([np.zeros(length), *coded, *usual])

    def guess(coded: list[np.ndarray], length: int) -> Floats:
        return known[np.rint(tree.predict(matrix(coded, length))).astype(np.int64)]

    draw = auctions.draw(Draw.SLICE_CHECK)
    known = np.unique(auctions.floor[floored])
    check = floored & (draw < 0.1)
    learn = floored & (draw >= 0.1) & (draw < 0.1 + _MOST_ROWS / len(draw))
    tree = DecisionTreeRegressor(random_state=0)
    tree.fit(matrix([column[learn] for column in columns], learn.sum()), np.searchsorted(known, auctions.floor[learn]))
    checked = guess([column[check] for column in columns], check.sum())
    return guess if np.mean(np.abs(checked / auctions.floor[check] - 1) < 0.02) >= 0.9 else None
