"""Scoring lower floors on a log's floor-free slice, the only auctions that can show what they earn.

A slice is of use under two conditions. It must be random, so having no floor must not depend on any feature, on the
day, or on the bids. And the floor that each of its auctions would have had must be known. That is imputed by a
regression tree, which is fitted on the auctions that had a floor.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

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

#: About the most auctions that the tree is fitted on.
_MAX_TRAINING_ROWS = 200_000
#: The share of the floored auctions on which the tree is checked.
_VALIDATION_SHARE = 0.1
#: There it must give ``_MIN_ACCURACY`` of the floors to within this relative error.
_FLOOR_TOLERANCE = 0.02
_MIN_ACCURACY = 0.9
_HOURS_IN_A_DAY = 24

#: Gives the floors of some auctions from their coded columns and their number.
_Imputer = Callable[[list[np.ndarray], int], Floats]


def find_slice(problem: Problem, must_be_random: bool = True) -> FreeSlice | None:
    """Return the slice, if there is one, it looks random, and the features tell what its floors would have been.

    Unless it ``must_be_random``, it may depend on the time and on the bids, as an outage does.
    """
    if problem.floor is None:
        return None
    is_free = problem.hiding_floors == 0
    if min(is_free.sum(), (~is_free).sum()) < MIN_AUCTIONS:
        return None
    auctions = replace(as_logged_for_prices(problem), floor=problem.hiding_floors)
    if not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return None

    inputs = make_inputs(auctions)
    codings = [feature.coding for feature in inputs]
    start = None if problem.time is None else problem.auctions.timestamps[0]

    def encode(part: Problem) -> list[np.ndarray]:
        """Return each feature's codes; and last, if the log has times, the hours since its start."""
        columns = [coding.slots(part.columns) for coding in codings]
        if start is not None:
            columns.append(np.maximum(part.auctions.timestamps - start, 0) // (DAY // _HOURS_IN_A_DAY))
        return columns

    columns = encode(problem)
    tested = [feature for feature in inputs if must_be_random or not feature.coding.feature.is_clock]
    groupings = [feature.bin_of[feature.slots].astype(np.int64) for feature in tested]
    if must_be_random and start is not None:
        groupings.append(columns[-1] // _HOURS_IN_A_DAY)
    if any(depends_on(is_free, grouping) for grouping in groupings):
        return None

    impute = _fit_floor_imputer(auctions, columns)
    if impute is None:
        return None

    def usual_floors(part: Problem) -> Floats:
        return np.where(part.hiding_floors > 0, part.auctions.floors, impute(encode(part), len(part)))

    # Above the floor the two kinds of auction see the same bids, if chance alone set them apart.
    usual = usual_floors(problem)
    bids_over_floor = (auctions.top >= usual).astype(np.int64) + (auctions.second >= usual)
    if must_be_random and depends_on(is_free, bids_over_floor):
        return None
    return FreeSlice(share=auctions.mean(is_free), usual_floors=usual_floors)


def _fit_floor_imputer(auctions: TrainingSet, columns: list[np.ndarray]) -> _Imputer | None:
    """Learn the floors in force from the auctions that had one. Return None if they cannot be reproduced."""
    from sklearn.tree import DecisionTreeRegressor

    is_floored = auctions.floor > 0
    distinct_floors = np.unique(auctions.floor[is_floored])
    log_floors = np.log(auctions.floor[is_floored])
    # Target encoding: a level's mean floor puts levels with like floors side by side, so the tree needs few splits.
    level_means = []
    for column in columns:
        sums = np.bincount(column[is_floored], log_floors, column.max() + 1)
        level_means.append(sums / np.maximum(np.bincount(column, is_floored), 1))

    def design_matrix(coded: list[np.ndarray], length: int) -> Floats:
        encoded = [means.take(codes, mode="clip") for means, codes in zip(level_means, coded, strict=True)]
        return np.column_stack([np.zeros(length), *coded, *encoded])  # the zeros serve a log with no features

    draw = auctions.draw(Draw.SLICE_CHECK)
    last_training_draw = _VALIDATION_SHARE + _MAX_TRAINING_ROWS / len(draw)
    validation = is_floored & (draw < _VALIDATION_SHARE)
    training = is_floored & (draw >= _VALIDATION_SHARE) & (draw < last_training_draw)

    # The tree predicts a floor's rank, so that its rounded prediction is always a floor that really ran.
    ranks = np.searchsorted(distinct_floors, auctions.floor[training])
    tree = DecisionTreeRegressor(random_state=0)
    tree.fit(design_matrix([column[training] for column in columns], training.sum()), ranks)

    def impute(coded: list[np.ndarray], length: int) -> Floats:
        rank = np.rint(tree.predict(design_matrix(coded, length))).astype(np.int64)
        return distinct_floors[rank]

    imputed = impute([column[validation] for column in columns], validation.sum())
    is_right = np.abs(imputed / auctions.floor[validation] - 1) < _FLOOR_TOLERANCE
    return impute if np.mean(is_right) >= _MIN_ACCURACY else None
