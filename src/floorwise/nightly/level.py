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
from floorwise.nightly.states import PriceLevels
from floorwise.nightly.window import floor_free
from floorwise.replay.problem import Problem

_KEPT_DAYS = 56  # eight of each weekday, from which the weekly pattern is learned
_WORTH_FOLLOWING = 0.05  # in logs. Near its peak a revenue curve is flat, so a smaller move earns nothing
_BREAK_Z = 3  # standard errors by which a day must differ to count as a break


class LevelOutlook(NamedTuple):
    """The levels of the window's days, which start at ``offset``, and tomorrow's, all on the scale of the memory."""

    levels: DailyLevels
    offset: int
    tomorrow: float

    def shift_from(self, floors_level: float, max_change: float) -> float:
        """Return the logarithm of what floors for that level should be multiplied by. Only a rise is held back."""
        shift = self.tomorrow - floors_level
        if abs(shift) <= _WORTH_FOLLOWING:
            return 0.0
        return min(shift, math.log1p(max_change))


def forecast_level(window: Problem, known: PriceLevels, settings: Settings) -> tuple[LevelOutlook | None, PriceLevels]:
    """Measure each 24 hours back from the last auction, and join those levels to the ones that are remembered."""
    end = int(window.auctions.timestamps[-1])
    offset = (end + 1 + DAY // 2) % DAY - DAY // 2  # from the nearest midnight to the end
    # Bids that are shaded move with the floors, so only those that met none show the level.
    showing_the_level = window.take(floor_free(window)) if hides_values(window) else window
    levels = DailyLevels.of(showing_the_level, offset)
    if levels is None or levels.days[-1] != (end - offset) // DAY:
        return None, known

    # A window's levels are relative to each other. The days that it shares with the memory put them on one scale.
    measured = dict(zip(levels.days.tolist(), levels.level.tolist(), strict=True))
    differences = [known.by_day[day] - level for day, level in measured.items() if day in known.by_day]
    if not differences:
        known = PriceLevels()
    rebase = float(np.median(differences)) if differences else 0.0
    by_day = known.by_day | {day: level + rebase for day, level in measured.items()}
    by_day = {day: by_day[day] for day in sorted(by_day)[-_KEPT_DAYS:]}

    least_break = max(BREAK, _BREAK_Z * float(levels.error[-2:].sum()))
    if window.campaigns:  # those that keep a target lower their bids under a floor, which is no reason to lower it
        least_break *= 2
    forecast = LevelForecast.of(np.array(list(by_day)), np.array(list(by_day.values())), settings.calendar, least_break)
    of_floors = forecast.before_the_last_day if known.of_floors is None else known.of_floors
    outlook = LevelOutlook(replace(levels, level=levels.level + rebase), offset, forecast.on(forecast.last_day + 1))
    return outlook, PriceLevels(by_day, of_floors)
