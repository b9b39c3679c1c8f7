"""Following the price level from night to night. The best floor is a multiple of it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.bidders.level.daily import DailyLevels
from floorwise.bidders.level.forecast import BREAK, LevelForecast
from floorwise.bidders.registry import hides_values
from floorwise.core.dates import DAY
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory
from floorwise.nightly.window import floor_free
from floorwise.replay.problem import Problem

_KEPT_DAYS = 56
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
    offset = (int(window.auctions.timestamps[-1]) + 1 + DAY // 2) % DAY - DAY // 2
    # Bids that are shaded move with the floors, so only those that met none show the level.
    levels = DailyLevels.of(window.take(floor_free(window)) if hides_values(window) else window, offset)
    if levels is None or levels.days[-1] != (window.auctions.timestamps[-1] - offset) // DAY:
        return None, memory
    new = dict(zip(levels.days.tolist(), levels.level.tolist(), strict=True))
    shifts = [memory.levels[day] - level for day, level in new.items() if day in memory.levels]
    shift = float(np.median(shifts)) if shifts else 0.0
    known = (memory.levels if shifts else {}) | {day: level + shift for day, level in new.items()}
    known = {day: known[day] for day in sorted(known)[-_KEPT_DAYS:]}
    # Campaigns that keep a target lower their bids under a floor, which is no reason to lower it.
    least = (2 if window.campaigns else 1) * max(BREAK, 3 * float(levels.error[-2:].sum()))
    forecast = LevelForecast.of(np.array(list(known)), np.array(list(known.values())), settings.calendar, least)
    tomorrow = forecast.on(forecast.last_day + 1)
    start = forecast.before_the_last_day
    floors_level = start if memory.floors_level is None or not shifts else memory.floors_level
    memory = memory.model_copy(update={"levels": known, "floors_level": floors_level})
    return LevelOutlook(replace(levels, level=levels.level + shift), offset, tomorrow), memory
