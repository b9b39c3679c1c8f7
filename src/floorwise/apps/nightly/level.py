"""Following the price level from night to night. The best floor is a multiple of it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.apps.nightly.settings import Settings
from floorwise.apps.nightly.store import Memory
from floorwise.apps.nightly.window import floor_free
from floorwise.bidders.level.daily import DailyLevels
from floorwise.bidders.registry import hides_values
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY
from floorwise.pose.problem import Problem

_KEPT_DAYS = 56
_WEEK = 7
_BREAK = 0.15  # in logs; a smaller move from one day to the next is not taken to last
_WORTH_FOLLOWING = 0.05


class LevelOutlook(NamedTuple):
    """The levels of the window's days, which start at ``offset``, and tomorrow's, all on the scale of the memory."""

    levels: DailyLevels
    offset: int
    tomorrow: float

    def move(self, floors_level: float, max_change: float) -> float:
        """Return the logarithm of what floors for that level should be multiplied by. Only a rise is held back."""
        move = self.tomorrow - floors_level
        return min(move, math.log1p(max_change)) if abs(move) > _WORTH_FOLLOWING else 0.0


def outlook_of(window: Problem, memory: Memory, settings: Settings) -> tuple[LevelOutlook | None, Memory]:
    """Measure each 24 hours back from the last auction, and join those levels to the ones that are remembered."""
    offset = (int(window.auctions.ticks[-1]) + 1 + DAY // 2) % DAY - DAY // 2
    # Bids that are shaded move with the floors, so only those that met none show the level.
    levels = DailyLevels.of(window.take(floor_free(window)) if hides_values(window) else window, offset)
    if levels is None or levels.days[-1] != (window.auctions.ticks[-1] - offset) // DAY:
        return None, memory
    new = dict(zip(levels.days.tolist(), levels.level.tolist(), strict=True))
    shifts = [memory.levels[day] - level for day, level in new.items() if day in memory.levels]
    shift = float(np.median(shifts)) if shifts else 0.0
    known = (memory.levels if shifts else {}) | {day: level + shift for day, level in new.items()}
    known = {day: known[day] for day in sorted(known)[-_KEPT_DAYS:]}
    days = np.array(list(known))
    calendar = {int(np.datetime64(day, "D").astype(np.int64)): factor for day, factor in settings.calendar.items()}
    weekdays = _weekday_effects(days, np.array(list(known.values())))
    plain = np.array(list(known.values())) - weekdays[days % _WEEK]
    # Campaigns that keep a target lower their bids under a floor, which is no reason to lower it.
    least = (2 if window.campaigns else 1) * max(_BREAK, 3 * float(levels.error[-2:].sum()))
    steady = _since_the_last_break(plain, np.isin(days, list(calendar)), least)
    tomorrow = steady + weekdays[(days[-1] + 1) % _WEEK] + math.log(calendar.get(days[-1] + 1, 1.0))
    start = float(np.median(plain[:-1][-_WEEK:]) + weekdays[days[-1] % _WEEK])
    floors_level = start if memory.floors_level is None or not shifts else memory.floors_level
    memory = memory.model_copy(update={"levels": known, "floors_level": floors_level})
    return LevelOutlook(replace(levels, level=levels.level + shift), offset, float(tomorrow)), memory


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
    limit = max(least, 3.7 * float(np.median(np.abs(np.diff(levels)))) * (len(levels) >= _WEEK))
    first = len(levels) - 1
    while (
        first > max(len(levels) - _WEEK, 0)
        and not is_announced[first]
        and abs(levels[first - 1] - levels[first:].mean()) < limit
    ):
        first -= 1
    return float(levels[first:].mean())
