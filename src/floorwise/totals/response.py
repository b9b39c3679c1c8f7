"""How each cell answers to its floor, as far as a history shows it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.bidders.level.forecast import LevelForecast
from floorwise.core.arrays import Floats
from floorwise.totals.fill import FillCurves
from floorwise.totals.history import History
from floorwise.totals.revenue import RevenueCurves, shapes_at

HALF_LIFE = 42.0  # days
_ROUNDS = 12
_DRAWS = 100
_LEVEL_ERROR = 0.07  # in logs, of a coming day
_Z = 1.96
_MODEL_ERROR = 0.1  # of what floors add and what they cost, since the curves' shapes are not exact


@dataclass(frozen=True)
class Outlook:
    """What floors would earn at one price level. They come as an array with a row for each cell.

    Attributes
    ----------
    misses : tuple
        Equally likely errors in that level.
    unsold : float
        What a request earns if it is not filled.
    """

    fill: FillCurves
    revenue: RevenueCurves
    drawn: Floats
    level: Floats | float
    misses: tuple[float, ...]
    unsold: float

    def _places(self, floors: Floats) -> list[Floats]:
        return [self.fill.place(floors, self.level + miss) for miss in self.misses]

    def sold(self, floors: Floats) -> Floats:
        """Return the fill."""
        return self.fill.height[:, None] * np.mean([*map(self.fill.kept, self._places(floors))], axis=0)

    def shapes(self, floors: Floats) -> Floats:
        """Return the shapes that revenue is made of, by cell, floor and shape."""
        shapes = np.mean([shapes_at(self.fill, place) for place in self._places(floors)], axis=0)
        return shapes * np.exp(self.level)[..., None]

    def payoff(self, floors: Floats, amounts: Floats | None = None) -> Floats:
        """Return what a request earns, as a CPM: most likely, or with these amounts of the shapes."""
        change = np.einsum("cgj,cj->cg", self.shapes(floors), self.revenue.amounts if amounts is None else amounts)
        earned = np.maximum(self.revenue.plain[:, None] * np.exp(self.level) + change, 0.0)
        return earned + self.unsold * (1 - self.sold(floors))

    def doubt(self, floors: Floats, base: Floats) -> Floats:
        """Return the standard error of what each floor earns over ``base``."""
        errors = self.drawn - self.revenue.amounts[:, :, None]
        covariance = errors @ errors.transpose(0, 2, 1) / _DRAWS
        change = self.shapes(floors) - self.shapes(base)
        return np.sqrt(np.maximum(((change @ covariance) * change).sum(axis=2), 0.0))

    def reach(self, floors: Floats, base: Floats) -> Floats:
        """Return half the 95% interval of the same. One cell's curve can be further off than the sum of all."""
        lost = (self.shapes(floors) - self.shapes(base))[:, :, 0]
        parts = np.abs(self.payoff(floors) - self.payoff(base)) + np.abs(lost)
        return np.hypot(_Z * self.doubt(floors, base), 2 * _MODEL_ERROR * parts)

    def gain(self, floors: Floats, base: Floats, requests: Floats) -> tuple[Floats, Floats]:
        """Return, for each column of floors, the money that all cells earn over ``base``, and half its 95% interval."""
        gains = requests * (self.payoff(floors) - self.payoff(base))
        change = requests[:, :, None] * (self.shapes(floors) - self.shapes(base))
        spread = np.tensordot(change, self.drawn, ((0, 2), (0, 1))).std(axis=1)
        parts = (np.abs(gains) + np.abs(change[:, :, 0])).sum(axis=0)
        return gains.sum(axis=0) / 1000, np.hypot(_Z * spread, _MODEL_ERROR * parts) / 1000


@dataclass(frozen=True)
class Response:
    """A history, and the curves that fit it."""

    history: History
    fill: FillCurves
    revenue: RevenueCurves

    @classmethod
    def of(cls, history: History, half_life: float | None = None) -> Response:
        """Fit the fill and the revenue in turns, since each needs the price level that the other finds."""
        counts = (history.requests > 0) * np.exp2((history.days - history.days[-1]) / (half_life or HALF_LIFE))
        fill = FillCurves.first_guess(history)
        revenue = RevenueCurves.first_guess(history, fill)
        for _ in range(_ROUNDS):
            fill = fill.refined(history, revenue.levels(history), counts)
            revenue = revenue.refined(history, fill, counts)
        return cls(history, fill, revenue)

    @cached_property
    def _drawn(self) -> Floats:
        return self.revenue.drawn_amounts(np.random.default_rng(0), _DRAWS)

    def forecast(self, calendar: Mapping[str, float]) -> LevelForecast:
        """Return what to expect of the price level."""
        return LevelForecast.of(self.history.days, self.revenue.daily + self.fill.daily_shift, calendar)

    def at(self, level: float, unsold: float) -> Outlook:
        """Return the outlook for a day with that price level."""
        return Outlook(self.fill, self.revenue, self._drawn, level, (-_LEVEL_ERROR, _LEVEL_ERROR), unsold)

    def as_it_was(self, unsold: float) -> Outlook:
        """Return the outlook in which each column of floors meets the prices of its own day in the history."""
        levels = self.fill.levels(self.history, self.revenue.levels(self.history))
        return Outlook(self.fill, self.revenue, self._drawn, levels, (0.0,), unsold)

    def floors_that_ran(self) -> Floats:
        """Return the floors, but with the earlier one wherever the report shows that a change was not made.

        That shows in a fill which suits only the earlier floor, or in impressions that sold for far under the new one.
        """
        history = self.history
        ran = history.floor.copy()
        if history.fill is None:
            return ran
        levels = self.revenue.levels(history)
        fill, *_, variance = self.fill.expected(history, levels)
        heights = self.fill.heights(history)
        levels = self.fill.levels(history, levels)
        is_too_cheap = history.sold_under_floor
        for day in range(1, len(history.days)):
            place = self.fill.place(ran[:, day - 1, None], levels[:, day, None])
            unchanged = heights[:, day] * self.fill.kept(place)[:, 0]
            new, old = ((history.fill[:, day] - own) ** 2 / variance[:, day] for own in (fill[:, day], unchanged))
            was_missed = ((new - old > 20) & (old < 6)) | (is_too_cheap[:, day] & (ran[:, day] > ran[:, day - 1]))
            ran[:, day] = np.where(was_missed & (history.requests[:, day] > 0), ran[:, day - 1], ran[:, day])
        return ran

    def checked(self, half_life: float | None = None) -> Response:
        """Return the response once changes that were not made are taken back, for floors that the report does not
        state.
        """
        ran = self.floors_that_ran()
        return self if (ran == self.history.floor).all() else Response.of(replace(self.history, floor=ran), half_life)
