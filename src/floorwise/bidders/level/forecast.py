"""The price level to expect on coming days, from its weekly pattern, its last break and the seller's calendar."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask

BREAK = 0.15  # in logs; a smaller move from one day to the next is not taken to last
_WEEK = 7


@dataclass(frozen=True)
class LevelForecast:
    """Logarithms of the price level. ``plain`` has each known day's, without the effect of its weekday."""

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
        steady = _since_the_last_break(plain, np.isin(days, list(changes)), least)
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
    around = np.array([levels[np.abs(days - np.clip(day, days[0] + 3, days[-1] - 3)) <= 3].mean() for day in days])
    own = [(levels - around)[days % _WEEK == weekday] for weekday in range(_WEEK)]
    effects = np.array([np.median(values) if len(values) > 1 else 0.0 for values in own])
    noise = (1.48 * np.median(np.abs(levels - around - effects[days % _WEEK]))) ** 2 * 3 * _WEEK / len(days)
    return (effects - effects.mean()) * max(1 - noise / max(effects.var(), 1e-12), 0.0)


def _since_the_last_break(levels: Floats, is_announced: Mask, least: float) -> float:
    """Return the mean of the last week, or of the days since the level last moved by more than it usually does."""
    limit = max(least, 3.7 * float(np.median(np.abs(np.diff(levels)))) if len(levels) >= _WEEK else 0.0)
    first = len(levels) - 1
    while (
        first > max(len(levels) - _WEEK, 0)
        and not is_announced[first]
        and abs(levels[first - 1] - levels[first:].mean()) < limit
    ):
        first -= 1
    return float(levels[first:].mean())
