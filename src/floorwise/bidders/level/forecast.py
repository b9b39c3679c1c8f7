"""The price level to expect on coming days, from its weekly pattern, its last break and the seller's calendar::

    log level(day) = recent mean + effect of the weekday + Σ log(factors announced up to that day)

The recent mean is that of the last week, or of the days since the last break. This assumes that the level stays where
it is between breaks, and follows no trend.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask

BREAK = 0.15  # in logs; a smaller move from one day to the next is not taken to last
_WEEK = 7
_HALF_WEEK = 3  # days on each side of a day, in the week around it
_SD_PER_MAD = 1.48  # for a normal distribution
_MEDIAN_VARIANCE = 3  # a weekday's effect is taken to vary so many times as much as a plain mean would
_BREAK_PER_MOVE = 3.7  # times the median daily move, which is about 2.5 sds of such a move


@dataclass(frozen=True)
class LevelForecast:
    """The parts of the forecast, in logs.

    Attributes
    ----------
    plain : array
        Each known day's level, without the effect of its weekday.
    weekdays : array
        Those effects, by the day's number modulo 7.
    steady : float
        The recent mean.
    calendar : mapping
        The factor by which the seller expects prices to change on each of some days. These are not logs.
    """

    last_day: int
    plain: Floats
    weekdays: Floats
    steady: float
    calendar: Mapping[int, float]

    @classmethod
    def of(cls, days: Ints, levels: Floats, calendar: Mapping[str, float], least: float = BREAK) -> LevelForecast:
        """Go on from these days' levels. A move of under ``least`` is never a break."""
        changes = {int(np.datetime64(day, "D").astype(np.int64)): factor for day, factor in calendar.items()}
        weekdays = _weekday_effects(days, levels)
        plain = levels - weekdays[days % _WEEK]
        steady = _mean_since_break(plain, np.isin(days, list(changes)), least)
        return cls(int(days[-1]), plain, weekdays, steady, changes)

    def on(self, day: int) -> float:
        """Return the level to expect on a later day."""
        announced = sum(math.log(factor) for when, factor in self.calendar.items() if self.last_day < when <= day)
        return float(self.steady + self.weekdays[day % _WEEK] + announced)

    @property
    def before_the_last_day(self) -> float:
        """The level that the last day would have had, were it like the week before it."""
        earlier = self.plain[:-1][-_WEEK:] if len(self.plain) > 1 else self.plain
        return float(np.median(earlier) + self.weekdays[self.last_day % _WEEK])


def _weekday_effects(days: Ints, levels: Floats) -> Floats:
    """Return how each day of the week differs from the week around it, once there are two weeks to tell by."""
    if len(days) < 2 * _WEEK:
        return np.zeros(_WEEK)

    middles = np.clip(days, days[0] + _HALF_WEEK, days[-1] - _HALF_WEEK)
    moving_average = np.array([levels[np.abs(days - middle) <= _HALF_WEEK].mean() for middle in middles])
    detrended = levels - moving_average

    effects = np.zeros(_WEEK)
    for weekday in range(_WEEK):
        own = detrended[days % _WEEK == weekday]
        if len(own) > 1:
            effects[weekday] = np.median(own)

    # Shrink the effects by the share of their variance that noise alone would give.
    residual_sd = _SD_PER_MAD * np.median(np.abs(detrended - effects[days % _WEEK]))
    noise = residual_sd**2 * _MEDIAN_VARIANCE * _WEEK / len(days)
    shrinkage = max(1 - noise / max(effects.var(), 1e-12), 0.0)
    return (effects - effects.mean()) * shrinkage


def _mean_since_break(levels: Floats, is_announced: Mask, least: float) -> float:
    """Return the mean of the last week, or of the days since the level last moved by more than it usually does."""
    limit = least
    if len(levels) >= _WEEK:
        limit = max(least, _BREAK_PER_MOVE * float(np.median(np.abs(np.diff(levels)))))

    earliest = max(len(levels) - _WEEK, 0)
    first = len(levels) - 1
    while first > earliest and not is_announced[first]:
        is_alike = abs(levels[first - 1] - levels[first:].mean()) < limit
        if not is_alike:
            break
        first -= 1
    return float(levels[first:].mean())
