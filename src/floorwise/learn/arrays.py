"""The arrays that a user gives an estimator, checked and put in order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.pairs import as_floats, checked_bids, checked_weights
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Times, mix
from floorwise.core.columns import Table, is_times
from floorwise.core.errors import InputError
from floorwise.core.frames import as_column


def split_bids(bids: Any, length: int | None = None) -> tuple[Floats, Floats]:
    """Check an (n, 2) array of bids, top then second."""
    if bids is None:
        raise InputError("bad-bids", "This estimator requires y to be passed, but the target y is None.")
    array = as_floats(bids, "The bids")
    if array.ndim != 2 or array.shape[1] != 2 or not len(array):
        raise InputError(
            "bad-bids",
            f"The bids have shape {array.shape}. Give (n, 2) with n at least 1: the top bid, then the second, "
            "with 0 where there is none.",
        )
    if length is not None and len(array) != length:
        raise InputError("bad-bids", f"There are {length} rows of features and {len(array)} of bids.")
    return checked_bids(np.ascontiguousarray(array[:, 0]), np.ascontiguousarray(array[:, 1]))


def from_arrays(features: Table, bids: Any, sample_weight: Any, floor: Any, time: Any, seed: int) -> TrainingSet:
    """Check what a user gave ``fit``, and sort it by content, so that the order of rows cannot matter."""
    top, second = split_bids(bids, len(features))
    count = len(top)
    weight = np.ones(count) if sample_weight is None else checked_weights(sample_weight, count)
    auctions = TrainingSet(
        features=features,
        curves=GainCurves(top, second),
        weight=weight,
        floor=_check_floors(floor, count),
        unsold=np.zeros(count),
        keys=np.zeros(count, np.uint64),
        time=_first_full_time_column(features) if time is None else _check_times(time, count),
    )

    order = _content_order(auctions)
    order = order[weight[order] > 0]
    # These auctions have no ids, so each one's place in that order is its key for random draws.
    keys = mix(np.arange(len(order), dtype=np.uint64), seed)
    return replace(auctions.take(order), keys=keys)


def _check_floors(floor: Any, count: int) -> Floats:
    """Return the floor in force in each auction. NaN means none."""
    if floor is None:
        return np.broadcast_to(np.zeros(count), count)
    floors = np.nan_to_num(as_floats(floor, "floor"), posinf=-1.0)  # infinity is then refused as negative
    if floors.shape not in ((), (count,)) or (floors < 0).any():
        raise InputError("bad-floor", "floor must be one number or one per auction, finite and at least 0.")
    return np.broadcast_to(floors, count)


def _check_times(time: Any, count: int) -> Times:
    times = Table(count, {"time": as_column(time, "time")}).times("time")
    if len(times) != count or np.isnat(times).any():
        raise InputError("bad-time", "time must hold one time for each auction, with none missing.")
    return times


def _first_full_time_column(features: Table) -> Times | None:
    """Return the first column of times in which none is missing."""
    for column in features.columns.values():
        if is_times(column):
            times = cast(Times, column)
            if not np.isnat(times).any():
                return times
    return None


def _content_order(auctions: TrainingSet) -> Ints:
    """Sort by the top bid, and where that ties, by everything else."""
    order = np.argsort(auctions.top)
    equals_next = np.diff(auctions.top[order]) == 0
    is_tied = np.append(equals_next, False) | np.append(False, equals_next)
    if not is_tied.any():
        return order

    tied = auctions.take(order[is_tied])
    keys: list[Any] = [tied.weight, tied.floor]  # lexsort sorts by its last key first
    if tied.time is not None:
        keys.append(tied.time)
    keys += [tied.features.row_hashes(), tied.second, tied.top]
    order[is_tied] = order[is_tied][np.lexsort(keys)]
    return order
