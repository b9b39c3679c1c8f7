"""What each campaign did in each quarter of each day, which is all that its habits are judged from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY
from floorwise.replay.campaigns import places_among
from floorwise.replay.problem import Problem

QUARTERS = 4
_MOST_BIDS = 3_000_000
_MOST_DAYS = 60
_MOST_CAMPAIGNS = 20_000  # the smallest of any more are taken to keep their bids


class Levels(NamedTuple):
    """The count, the sum and the sum of squares of some logarithms of bids."""

    size: Floats
    total: Floats
    squares: Floats

    def by_day(self) -> Levels:
        """Add up each day's quarters."""
        return Levels(*(values.sum(axis=2, keepdims=True) for values in self))

    @property
    def mean(self) -> Floats:
        """Each cell's mean."""
        return self.total / np.maximum(self.size, 1)

    @property
    def noise(self) -> Floats:
        """The variance of each campaign's single values around their cell's mean."""
        within = (self.squares - self.total * self.mean).sum(axis=(1, 2))
        return np.maximum(within / np.maximum(np.maximum(self.size - 1, 0).sum(axis=(1, 2)), 1), 1e-6)


@dataclass(frozen=True)
class Diary:
    """Sums by campaign, day and quarter, over a log's last days. A log with no times has one cell for each campaign.

    Attributes
    ----------
    days, traffic : arrays
        Each day, counted from 1970, and the weight of the auctions in each of its quarters.
    is_whole : array
        Whether the log covers each day from its start to its end.
    spend, spend_squares, value : arrays
        What each paid, in the log's prices; the squares of its payments; and the sum of the bids with which it won.
    wins, win_squares : arrays
        The units that each won, and the squares of those of each auction.
    levels, leads : Levels
        Of its bids, and of how far they lay above their rivals'. Prices that are bid again and again are left out.
    """

    names: list[str]
    days: Ints
    traffic: Floats
    is_whole: Mask
    bids: Floats
    spend: Floats
    spend_squares: Floats
    value: Floats
    wins: Floats
    win_squares: Floats
    levels: Levels
    leads: Levels

    @classmethod
    def of(cls, problem: Problem) -> Diary:
        """Add up the auctions in memory, with weights that make them stand for the whole log."""
        auctions = _latest(problem.auctions)
        bids = auctions.demand
        assert bids.bidder is not None
        sizes = np.bincount(bids.bidder.codes + 1, bids.amount, len(bids.bidder.levels) + 1)[1:]
        largest = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_CAMPAIGNS)])
        names = [bids.bidder.levels[at] for at in largest]
        timestamps = np.zeros(len(auctions), np.int64) if auctions.time is None else auctions.timestamps
        days, day = np.unique(timestamps // DAY, return_inverse=True)
        period = day * QUARTERS + timestamps % DAY * QUARTERS // DAY
        shape = (len(names) + 1, len(days), QUARTERS)
        weight = auctions.weights / problem.sample_share

        def sums(cell: Ints, values: Floats | None) -> Floats:
            return np.bincount(cell, values, math.prod(shape)).reshape(shape)[:-1].astype(np.float64)

        def cells(some: Bids) -> Ints:
            return places_among(names, some) * (len(days) * QUARTERS) + period[some.auction]

        sales = as_it_ran(auctions, problem.need_mechanism())
        won = cells(sales.bids)[sales.winners]
        units = weight[sales.auction] * sales.units
        free = bids.where(~np.isin(bids.amount, fixed_prices(bids.amount, 200)[0]))
        cell = cells(free)
        logs = np.log(free.amount)
        rivals = (free.counts - 1)[free.auction]
        lead = logs - (np.bincount(free.auction, logs, len(free))[free.auction] - logs) / np.maximum(rivals, 1)
        traffic = np.bincount(period, weight, len(days) * QUARTERS).reshape(-1, QUARTERS).astype(np.float64)
        return cls(
            names,
            days,
            traffic,
            _are_whole(timestamps, traffic.sum(axis=1)),
            sums(cells(bids), None),
            sums(won, units * sales.price),
            sums(won, (units * sales.price) ** 2),
            sums(won, units * sales.bids.amount[sales.winners]),
            sums(won, units),
            sums(won, units**2),
            Levels(*(sums(cell, logs**power) for power in range(3))),
            Levels(*(sums(cell, (rivals > 0) * lead**power) for power in range(3))),
        )


def _latest(auctions: Auctions) -> Auctions:
    first = int(np.searchsorted(auctions.bids.starts, len(auctions.bids.amount) - _MOST_BIDS))
    if auctions.time is None:
        return auctions.take(slice(first, None))
    day = auctions.timestamps // DAY
    first = int(np.searchsorted(day, max(min(day[min(first, len(day) - 1)], day[-1] - 7), day[-1] - _MOST_DAYS)))
    return auctions.take(slice(first, None))


def _are_whole(timestamps: Ints, traffic: Floats) -> Mask:
    is_whole = np.ones(len(traffic), np.bool_)
    if (timestamps % DAY).any():
        is_whole[0] &= timestamps[0] % DAY < DAY // 24
        is_whole[-1] &= timestamps[-1] % DAY > DAY - DAY // 24
    return is_whole & bool(timestamps.any())
