"""The price level of each day, apart from the mix of traffic::

    log top bid = level of the day + effect of the time of day + Σ effects of features + noise

The effects are fitted by backfitting, and taken out. A day's level is then the mean of some upper quantiles of what is
left, among all its auctions. Floors hide only low bids, so they hardly touch those quantiles. This assumes that a day
multiplies all bids alike.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, is_times
from floorwise.core.dates import DAY
from floorwise.replay.problem import Problem

_MOST_AUCTIONS = 400_000
_FEWEST = 100  # auctions with a bid on a day
_DEPTHS = np.linspace(0.08, 0.6, 14)  # of the share of auctions that have a bid even on the worst day
_ERROR_PER_SPREAD = 0.8  # a level's standard error for one bid, over the gap between the first and last quantiles
_MOST_FIXED_PRICES = 200
_FIXED_SHARE = 0.25  # of the top bids; prices that are bid again and again have no level to take out
_MOVES = 0.05  # the least sd of the level that is worth taking out
#: How far a level must lie from the usual one, in logs, to be unlike it.
UNUSUAL = 0.12
_WEEK = 7

_MOST_FEATURES = 6  # whose effects are taken out
_DECILES = np.linspace(0, 1, 11)
_TIMES_OF_DAY = 6
_PSEUDO_COUNT = 10  # shrinks the effect of a thin group towards 0
_SWEEPS = 4


@dataclass(frozen=True)
class DailyLevels:
    """The logarithm of the level on each of some ``days``, counted from 1970, and its standard error.

    The usual level is 0. That is the median of the days' levels.
    """

    days: Ints
    level: Floats
    error: Floats

    @classmethod
    def of(cls, problem: Problem, offset: int = 0) -> DailyLevels | None:
        """Measure the levels, or return None if the log cannot show them.

        Days start ``offset`` microseconds after midnight.
        """
        if problem.time is None or not problem.stated.volume.has_campaigns:
            return None
        part = problem.take(slice(None, None, 1 + len(problem) // _MOST_AUCTIONS))
        top = part.top
        has_bid = top > 0
        days, day = np.unique((part.auctions.timestamps - offset) // DAY, return_inverse=True)
        bid_counts = np.bincount(day, has_bid)
        known = np.flatnonzero(bid_counts >= _FEWEST)
        if len(known) < 2:
            return None
        _, fixed_share = fixed_prices(top, _MOST_FIXED_PRICES)
        if fixed_share > _FIXED_SHARE:
            return None

        adjusted = np.full(len(top), -np.inf)
        adjusted[has_bid] = _adjust_for_features(part.take(has_bid), day[has_bid])

        least_bid_rate = (bid_counts / np.bincount(day))[known].min()
        ranks = 1 - _DEPTHS * least_bid_rate
        by_day = np.split(adjusted, np.searchsorted(day, np.arange(1, len(days))))
        quantiles = np.array([np.quantile(by_day[index], ranks, method="higher") for index in known])

        level = quantiles.mean(axis=1)
        spread = float(np.mean(quantiles[:, 0] - quantiles[:, -1]))  # about 1.7 sds
        error = _ERROR_PER_SPREAD * spread / np.sqrt(bid_counts[known])
        return cls(days[known], level - np.median(level), error)

    def on(self, days: Ints) -> Floats:
        """Return the level on those days. One with too few bids lies between its neighbours."""
        return np.interp(days, self.days, self.level)

    @property
    def moves(self) -> bool:
        """Whether it changes by enough, beyond chance, to be worth taking out."""
        return bool(self.level.var() - 2 * np.mean(self.error**2) > _MOVES**2)

    def expected(self, last_day: int) -> float:
        """Return the level to set floors for after that day: its week's. A peak counts half, as it may not last."""
        past = self.level[self.days <= last_day]
        if not len(past):
            return 0.0
        usual = float(np.median(past))
        recent = float(past[-_WEEK:].mean())
        return (recent + usual) / 2 if recent - usual > UNUSUAL else recent

    def taken_out(self, problem: Problem, level: float, offset: int = 0) -> Problem:
        """Return the problem with every day's prices moved to this level."""

        def moved(part: Auctions) -> Auctions:
            return part.with_prices_times(np.exp(level - self.on((part.timestamps - offset) // DAY)))

        return replace(problem, dataset=problem.dataset.then(moved), daily_spread=float(self.level.std()))


def _adjust_for_features(problem: Problem, day: Ints) -> Floats:
    """Return each log top bid less the effects of its features, which are fitted beside those of the days."""
    residual = np.log(problem.top)
    time_of_day = problem.auctions.timestamps % DAY * _TIMES_OF_DAY // DAY
    groupings = [day, time_of_day, *_strongest_groupings(problem, residual)]

    effects = [np.zeros(groups.max() + 1) for groups in groupings]
    for _ in range(_SWEEPS):
        for index, groups in enumerate(groupings):
            pseudo_count = 1e-9 if groups is day else _PSEUDO_COUNT  # the days' own effects are not shrunk
            residual += effects[index][groups]
            effects[index] = np.bincount(groups, residual) / (np.bincount(groups) + pseudo_count)
            residual -= effects[index][groups]
    return np.asarray(residual + effects[0][day])


def _strongest_groupings(problem: Problem, log_bids: Floats) -> list[Ints]:
    """Return each auction's level, or its decile, in each of the features that explain most of the bids' variance."""
    groupings = []
    for name in problem.audit.features:
        column = problem.columns.column(name)
        if isinstance(column, Categories):
            groupings.append(column.codes.astype(np.int64) + 1)
        elif not is_times(column) and np.isfinite(column).any():
            edges = np.nanquantile(column[np.isfinite(column)], _DECILES)
            groupings.append(np.searchsorted(edges, column))

    centred = log_bids - log_bids.mean()

    def explained(groups: Ints) -> float:
        return float((np.bincount(groups, centred) ** 2 / (np.bincount(groups) + _PSEUDO_COUNT)).sum())

    return sorted(groupings, key=explained, reverse=True)[:_MOST_FEATURES]


def at_expected_level(problem: Problem, levels: DailyLevels | None) -> Problem:
    """Return the problem to learn from, whose prices are all at the level that is expected after it."""
    if levels is None or not levels.moves or problem.auctions.day is None:
        return problem
    moved = levels.taken_out(problem, levels.expected(int(problem.auctions.day[-1])))
    return replace(moved, before_levelling=problem)
