"""The price level of each day, apart from the mix of traffic.

Each top bid is divided by what its context usually bids. A day's level is then read from the upper quantiles of those
ratios among all its auctions, which floors hardly touch.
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
_MOST_LABELS = 6
_DEPTHS = np.linspace(0.08, 0.6, 14)  # of the share of auctions that have a bid even on the worst day
_FIXED_SHARE = 0.25  # of the top bids; prices that are bid again and again have no level to take out
_MOVES = 0.05  # the least sd of the level that is worth taking out
#: How far a level must lie from the usual one, in logs, to be unlike it.
UNUSUAL = 0.12
_WEEK = 7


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
        """Return None if there are not two days with enough bids. Days start ``offset`` microseconds after midnight."""
        if problem.time is None or not problem.stated.volume.has_campaigns:
            return None
        part = problem.take(slice(None, None, 1 + len(problem) // _MOST_AUCTIONS))
        top = part.top
        days, day = np.unique((part.auctions.timestamps - offset) // DAY, return_inverse=True)
        sold = np.bincount(day, top > 0)
        known = np.flatnonzero(sold >= _FEWEST)
        if len(known) < 2 or fixed_prices(top, 200)[1] > _FIXED_SHARE:
            return None
        ratios = np.full(len(top), -np.inf)
        ratios[top > 0] = _beside_context(part.take(top > 0), day[top > 0])
        depths = 1 - _DEPTHS * (sold / np.bincount(day))[known].min()
        starts = np.searchsorted(day, np.arange(len(days) + 1))
        quantiles = np.array(
            [np.quantile(ratios[starts[at] : starts[at + 1]], depths, method="higher") for at in known]
        )
        level = quantiles.mean(axis=1)
        spread = float(np.mean(quantiles[:, 0] - quantiles[:, -1]))  # about 1.7 sds
        return cls(days[known], level - np.median(level), 0.8 * spread / np.sqrt(sold[known]))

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


def _beside_context(sold: Problem, day: Ints) -> Floats:
    """Return each log top bid less the effects of its features, which are fitted beside those of the days."""
    groups = [day]
    for name in sold.audit.features:
        column = sold.columns.column(name)
        if isinstance(column, Categories):
            groups.append(column.codes.astype(np.int64) + 1)
        elif not is_times(column) and np.isfinite(column).any():
            groups.append(np.searchsorted(np.nanquantile(column[np.isfinite(column)], np.linspace(0, 1, 11)), column))
    left = np.log(sold.top)
    strength = [np.bincount(group, left - left.mean()) ** 2 / (np.bincount(group) + 10) for group in groups]
    order = sorted(range(1, len(groups)), key=lambda at: -strength[at].sum())[:_MOST_LABELS]
    groups = [day, sold.auctions.timestamps % DAY * 6 // DAY, *(groups[at] for at in order)]
    effects = [np.zeros(group.max() + 1) for group in groups]
    for _ in range(4):
        for at, group in enumerate(groups):
            left += effects[at][group]
            effects[at] = np.bincount(group, left) / (np.bincount(group) + (10 if at else 1e-9))
            left -= effects[at][group]
    return np.asarray(left + effects[0][day])


def at_expected_level(problem: Problem, levels: DailyLevels | None) -> Problem:
    """Return the problem to learn from, whose prices are all at the level that is expected after it."""
    if levels is None or not levels.moves or problem.auctions.day is None:
        return problem
    moved = levels.taken_out(problem, levels.expected(int(problem.auctions.day[-1])))
    return replace(moved, before_levelling=problem)
