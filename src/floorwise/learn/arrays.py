"""The arrays that a user gives an estimator, checked and put in order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.pairs import as_floats, checked_bids, checked_weights
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, mix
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
    floors = np.zeros(count) if floor is None else np.nan_to_num(as_floats(floor, "floor"), posinf=-1.0)
    if floors.shape not in ((), (count,)) or (floors < 0).any():
        raise InputError("bad-floor", "floor must be one number or one per auction, finite and at least 0.")
    floors = np.broadcast_to(floors, count)
    times: Any
    if time is None:
        times = next((c for c in features.columns.values() if is_times(c) and not np.isnat(c).any()), None)  # type: ignore[arg-type]
    else:
        times = Table(count, {"time": as_column(time, "time")}).times("time")
        if len(times) != count or np.isnat(times).any():
            raise InputError("bad-time", "time must hold one time for each auction, with none missing.")
    everything = TrainingSet(
        features, GainCurves(top, second), weight, floors, np.zeros(count), np.zeros(count, np.uint64), times
    )
    order = _content_order(everything)
    order = order[weight[order] > 0]
    return replace(everything.take(order), keys=mix(np.arange(len(order), dtype=np.uint64), seed))


def _content_order(auctions: TrainingSet) -> np.typing.NDArray[np.int64]:
    """Sort by the top bid, and where that ties, by everything else."""
    order = np.argsort(auctions.top)
    same = np.diff(auctions.top[order]) == 0
    tied = np.append(same, False) | np.append(False, same)
    if tied.any():
        part = auctions.take(order[tied])
        keys: list[Any] = [part.weight, part.floor]
        keys += [] if part.time is None else [part.time]
        order[tied] = order[tied][np.lexsort((*keys, part.features.row_hashes(), part.second, part.top))]
    return order
