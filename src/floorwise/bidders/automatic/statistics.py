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
_FEWEST_DAYS = 7  # before the last one are kept, however many bids they have
_MOST_DAYS = 60
_MOST_FIXED_PRICES = 200
_HOUR = DAY // 24
_MOST_CAMPAIGNS = 20_000  # the smallest of any more are taken to keep their bids


class Moments(NamedTuple):
    """The count, the sum and the sum of squares of some logarithms of bids, by campaign, day and quarter."""

    size: Floats
    total: Floats
    squares: Floats

    def by_day(self) -> Moments:
        """Add up each day's quarters."""
        return Moments(*(values.sum(axis=2, keepdims=True) for values in self))

    @property
    def mean(self) -> Floats:
        """Each cell's mean."""
        return self.total / np.maximum(self.size, 1)

    @property
    def within_variance(self) -> Floats:
        """The variance of each campaign's single values around their cell's mean."""
        within = (self.squares - self.total * self.mean).sum(axis=(1, 2))
        degrees_of_freedom = np.maximum(self.size - 1, 0).sum(axis=(1, 2))
        return np.maximum(within / np.maximum(degrees_of_freedom, 1), 1e-6)


@dataclass(frozen=True)
class CampaignStatistics:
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
    log_bids, leads : Moments
        Of its log bids, and of those less the mean of their rivals'. Prices that are bid again and again are left out.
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
    log_bids: Moments
    leads: Moments

    @classmethod
    def of(cls, problem: Problem) -> CampaignStatistics:
        """Add up the auctions in memory, with weights that make them stand for the whole log."""
        auctions = _latest_auctions(problem.auctions)
        bids = auctions.demand
        names = _largest_campaigns(bids)
        timestamps = np.zeros(len(auctions), np.int64) if auctions.time is None else auctions.timestamps
        days, day = np.unique(timestamps // DAY, return_inverse=True)
        periods = len(days) * QUARTERS
        period = day * QUARTERS + timestamps % DAY * QUARTERS // DAY
        weight = auctions.weights / problem.sample_share
        traffic = np.bincount(period, weight, periods).reshape(-1, QUARTERS).astype(np.float64)

        def cells(some: Bids) -> Ints:
            return places_among(names, some) * periods + period[some.auction]

        def sums(cell: Ints, values: Floats | None = None) -> Floats:
            shape = (len(names) + 1, len(days), QUARTERS)  # the last row, of all other bidders, is dropped
            return np.bincount(cell, values, math.prod(shape)).reshape(shape)[:-1].astype(np.float64)

        def moments(cell: Ints, values: Floats) -> Moments:
            return Moments(size=sums(cell), total=sums(cell, values), squares=sums(cell, values**2))

        sales = as_it_ran(auctions, problem.need_mechanism())
        won = cells(sales.bids)[sales.winners]
        units = weight[sales.auction] * sales.units
        paid = units * sales.price

        recurring_prices, _ = fixed_prices(bids.amount, _MOST_FIXED_PRICES)
        varying = bids.where(~np.isin(bids.amount, recurring_prices))
        cell = cells(varying)
        log_bids = np.log(varying.amount)
        rivals = (varying.counts - 1)[varying.auction]
        rivals_total = np.bincount(varying.auction, log_bids, len(varying))[varying.auction] - log_bids
        lead = log_bids - rivals_total / np.maximum(rivals, 1)

        return cls(
            names=names,
            days=days,
            traffic=traffic,
            is_whole=_whole_days(timestamps, len(days)),
            bids=sums(cells(bids)),
            spend=sums(won, paid),
            spend_squares=sums(won, paid**2),
            value=sums(won, units * sales.bids.amount[sales.winners]),
            wins=sums(won, units),
            win_squares=sums(won, units**2),
            log_bids=moments(cell, log_bids),
            leads=moments(cell[rivals > 0], lead[rivals > 0]),
        )


def _largest_campaigns(bids: Bids) -> list[str]:
    """Return the names of the bidders who bid most in all, in the order of their codes."""
    assert bids.bidder is not None
    names = bids.bidder.levels
    totals = np.bincount(bids.bidder.codes + 1, bids.amount, len(names) + 1)[1:]
    kept = min(np.count_nonzero(totals), _MOST_CAMPAIGNS)
    largest = np.argsort(-totals, kind="stable")[:kept]
    return [names[code] for code in np.sort(largest)]


def _latest_auctions(auctions: Auctions) -> Auctions:
    """Return the last auctions, with about ``_MOST_BIDS`` bids at most. If they have times, these are whole days."""
    first = int(np.searchsorted(auctions.bids.starts, len(auctions.bids.amount) - _MOST_BIDS))
    if auctions.time is not None:
        day = auctions.timestamps // DAY
        first_day = np.clip(day[min(first, len(day) - 1)], day[-1] - _MOST_DAYS, day[-1] - _FEWEST_DAYS)
        first = int(np.searchsorted(day, first_day))
    return auctions.take(slice(first, None))


def _whole_days(timestamps: Ints, days: int) -> Mask:
    """Mark the days that the log covers to within an hour of both ends. Dates with no time of day count as whole."""
    if not timestamps.any():
        return np.zeros(days, np.bool_)
    is_whole = np.ones(days, np.bool_)
    time_of_day = timestamps % DAY
    if time_of_day.any():
        is_whole[0] &= time_of_day[0] < _HOUR
        is_whole[-1] &= time_of_day[-1] > DAY - _HOUR
    return is_whole
