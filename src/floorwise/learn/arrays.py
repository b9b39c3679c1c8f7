"""The auctions that a learner is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from floorwise.auction.losses import payoff, sells
from floorwise.auction.pairs import as_floats, checked_bids, checked_weights
from floorwise.core.arrays import Floats, Ints, Keys, Mask, Sums, Times, mix, uniform, weighted_quantile
from floorwise.core.columns import Rows, Table, is_times
from floorwise.core.errors import InputError
from floorwise.core.frames import as_column

T = TypeVar("T")


@dataclass(frozen=True)
class Whole:
    """Every auction of a log, of which a learner holds a sample.

    Attributes
    ----------
    log, sample : AuctionLog
        ``prepare`` makes auctions of either, or of any part.
    chance : array
        How likely each auction of the sample was to be drawn. Its weight is divided by that.
    is_drawn : function
        Marks a part's auctions that are in the sample.
    """

    log: Any
    sample: Any
    prepare: Callable[[Any], Auctions]
    chance: Floats
    is_drawn: Callable[[Any], Mask]

    def total(self, work: Callable[[Auctions], Sums], but_the_sample: bool = False) -> Sums:
        """Return the sums that ``work`` makes of each part, added up."""
        prepare, is_drawn = self.prepare, self.is_drawn
        return self.log.total(lambda part: work(prepare(part.take(~is_drawn(part)) if but_the_sample else part)))

    def gather(self, work: Callable[[Auctions], T]) -> list[T]:
        """Return what ``work`` makes of each part."""
        prepare = self.prepare
        return self.log.gather(lambda part: work(prepare(part)))

    def then(self, change: Callable[[Auctions], Auctions]) -> Whole:
        """Return the auctions as changed."""
        prepare = self.prepare
        return replace(self, prepare=lambda part: change(prepare(part)))


@dataclass(frozen=True)
class Auctions:
    """Second-price auctions in an order of their own, each array with one entry per auction.

    Attributes
    ----------
    floor : array
        The floor that was in force, under which bids may be missing; 0 for none.
    unsold : array
        What the item is worth to the seller if it does not sell.
    keys : array
        What splits and samples hash. The seed is already mixed in.
    whole : Whole or None
        If these are a sample of a larger log, the way to all of it.
    """

    features: Table
    top: Floats
    second: Floats
    weight: Floats
    floor: Floats
    unsold: Floats
    keys: Keys
    time: Times | None = None
    whole: Whole | None = None

    def __len__(self) -> int:
        return len(self.top)

    def take(self, rows: Rows) -> Auctions:
        """Return those auctions, apart from any whole log."""
        arrays = (self.top, self.second, self.weight, self.floor, self.unsold)
        top, second, weight, floor, unsold = (array[rows] for array in arrays)
        time = None if self.time is None else self.time[rows]
        return Auctions(self.features.take(rows), top, second, weight, floor, unsold, self.keys[rows], time)

    def draw(self, purpose: int) -> Floats:
        """Return a uniform draw for each auction. Draws for different purposes are independent."""
        return uniform(self.keys, purpose)

    def at_most(self, count: int, purpose: int) -> Auctions:
        """Return about ``count`` of the auctions, or all of them if there are no more."""
        return self if len(self) <= count else self.take(self.draw(purpose) < count / len(self))

    def payoff(self, floors: Floats | float) -> Floats:
        """Return what the seller gets from each auction under these floors."""
        return payoff(floors, self.top, self.second, self.unsold)

    def mean(self, values: Floats | Mask) -> float:
        """Return a weighted mean over the auctions."""
        return float((values * self.weight).sum() / self.weight.sum())

    def sell_rate(self, floors: Floats | float) -> float:
        """Return the share that sells under these floors."""
        return self.mean(sells(floors, self.top))

    @property
    def effective_size(self) -> float:
        """How many equally weighted auctions would say as much."""
        return float(self.weight.sum() ** 2 / (self.weight**2).sum())

    def price_unit(self) -> float:
        """Return a typical top bid. Learners divide by it, so that the log's unit cannot matter."""
        bid = self.top > 0
        return weighted_quantile(self.top[bid], self.weight[bid], 0.5) if bid.any() else 1.0

    def above_unsold(self) -> Auctions:
        """Return the same problem with nothing to gain from keeping the item.

        For a floor r >= c, the payoff less c is the plain revenue of r - c on the bids less c.
        """
        top, second = (np.maximum(bids - self.unsold, 0.0) for bids in (self.top, self.second))
        return replace(self, top=top, second=second, unsold=np.zeros(len(self)))


class HeldOut(NamedTuple):
    """Some of the training auctions, and floors for them from fits that did not see them."""

    rows: Ints
    floors: Floats


def in_units(prices: Floats, unit: float) -> Floats:
    """Divide by the unit and round to single precision, so that a rescaled log gives the very same numbers."""
    return np.minimum(prices / unit, 1e30).astype(np.float32).astype(np.float64)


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


def from_arrays(features: Table, bids: Any, sample_weight: Any, floor: Any, time: Any, seed: int) -> Auctions:
    """Check what a user gave ``fit``, and sort it by content, so that the order of rows cannot matter."""
    top, second = split_bids(bids, len(features))
    count = len(top)
    weight = np.ones(count) if sample_weight is None else checked_weights(sample_weight, count)
    floors = np.zeros(count) if floor is None else np.nan_to_num(as_floats(floor, "floor"), posinf=-1.0)
    if floors.shape not in ((), (count,)) or (floors < 0).any():
        raise InputError("bad-floor", "floor must be one number or one per auction, finite and at least 0.")
    floors = np.broadcast_to(floors, count)
    if time is None:
        times = next((c for c in features.columns.values() if is_times(c) and not np.isnat(c).any()), None)  # type: ignore[arg-type]
    else:
        times = Table(count, {"time": as_column(time, "time")}).times("time")
        if len(times) != count or np.isnat(times).any():
            raise InputError("bad-time", "time must hold one time for each auction, with none missing.")
    everything = Auctions(features, top, second, weight, floors, np.zeros(count), np.zeros(count, np.uint64), times)  # type: ignore[arg-type]
    order = _content_order(everything)
    order = order[weight[order] > 0]
    return replace(everything.take(order), keys=mix(np.arange(len(order), dtype=np.uint64), seed))


def _content_order(auctions: Auctions) -> np.typing.NDArray[np.int64]:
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
