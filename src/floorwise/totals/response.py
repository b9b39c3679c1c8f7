"""The fill and revenue curves fitted together, and what they forecast for given floors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.bidders.level.forecast import LevelForecast
from floorwise.core.arrays import Floats
from floorwise.totals.fill import FillCurves
from floorwise.totals.history import PER_MILLE, History
from floorwise.totals.revenue import LOST_SALES, RevenueCurves, shapes_at

HALF_LIFE = 42.0  # the days after which a row counts half
_ROUNDS = 12  # of Gauss-Newton steps
_POSTERIOR_DRAWS = 100
_LEVEL_ERROR = 0.07  # in logs, of a coming day
_Z_95 = 1.96

# The shapes are not exact, so an interval also allows for this share of what floors add and what they cost.
_MODEL_ERROR = 0.1
_CELL_MODEL_ERROR = 2 * _MODEL_ERROR  # one cell's curve can be further off than the sum of all

# A change of floor was not made if the day's fill suits the earlier floor, and suits the new one far worse.
_MAX_Z_SQUARED_OF_EARLIER = 6
_MIN_Z_SQUARED_GAP = 20


@dataclass(frozen=True)
class CellForecast:
    """What floors would earn at one price level. Every method takes floors as an array with a row for each cell.

    Attributes
    ----------
    amount_draws : array
        Draws from the posterior of the revenue's amounts, by cell, shape and draw.
    level_errors : tuple
        Equally likely errors in the level, over which forecasts are averaged.
    unsold : float
        What a request earns if it is not filled.
    """

    fill: FillCurves
    revenue: RevenueCurves
    amount_draws: Floats
    level: Floats | float
    level_errors: tuple[float, ...]
    unsold: float

    def _positions(self, floors: Floats) -> list[Floats]:
        return [self.fill.position(floors, self.level + error) for error in self.level_errors]

    def sell_rate(self, floors: Floats) -> Floats:
        """Return the fill."""
        survival = np.mean([self.fill.survival(position) for position in self._positions(floors)], axis=0)
        return self.fill.height[:, None] * survival

    def shapes(self, floors: Floats) -> Floats:
        """Return the shapes that revenue is made of, by cell, floor and shape."""
        shapes = np.mean([shapes_at(self.fill, position) for position in self._positions(floors)], axis=0)
        return shapes * np.exp(self.level)[..., None]

    def payoff(self, floors: Floats, amounts: Floats | None = None) -> Floats:
        """Return what a request earns, as a CPM: most likely, or with these amounts of the shapes."""
        if amounts is None:
            amounts = self.revenue.amounts
        effect = np.einsum("cgj,cj->cg", self.shapes(floors), amounts)
        revenue = np.maximum(self.revenue.base[:, None] * np.exp(self.level) + effect, 0.0)
        return revenue + self.unsold * (1 - self.sell_rate(floors))

    def standard_error(self, floors: Floats, baseline: Floats) -> Floats:
        """Return the standard error of what each floor earns over ``baseline``, as a CPM."""
        errors = self.amount_draws - self.revenue.amounts[:, :, None]
        covariance = errors @ errors.transpose(0, 2, 1) / _POSTERIOR_DRAWS
        change = self.shapes(floors) - self.shapes(baseline)
        variance = ((change @ covariance) * change).sum(axis=2)
        return np.sqrt(np.maximum(variance, 0.0))

    def margin_of_error(self, floors: Floats, baseline: Floats) -> Floats:
        """Return half the 95% interval of what each floor earns over ``baseline``, with the model's own error."""
        lost_sales = (self.shapes(floors) - self.shapes(baseline))[:, :, LOST_SALES]
        at_stake = np.abs(self.payoff(floors) - self.payoff(baseline)) + np.abs(lost_sales)
        return np.hypot(_Z_95 * self.standard_error(floors, baseline), _CELL_MODEL_ERROR * at_stake)

    def gain(self, floors: Floats, baseline: Floats, requests: Floats) -> tuple[Floats, Floats]:
        """Return the money that all cells earn over ``baseline`` in each column, and half its 95% interval."""
        gains = requests * (self.payoff(floors) - self.payoff(baseline))
        change = requests[:, :, None] * (self.shapes(floors) - self.shapes(baseline))

        # Cells share coefficients, so their gains are summed within each draw.
        drawn_gains = np.tensordot(change, self.amount_draws, ((0, 2), (0, 1)))
        at_stake = (np.abs(gains) + np.abs(change[:, :, LOST_SALES])).sum(axis=0)
        margin = np.hypot(_Z_95 * drawn_gains.std(axis=1), _MODEL_ERROR * at_stake)
        return gains.sum(axis=0) / PER_MILLE, margin / PER_MILLE


@dataclass(frozen=True)
class FittedCurves:
    """A history, and the curves that fit it."""

    history: History
    fill: FillCurves
    revenue: RevenueCurves

    @classmethod
    def of(cls, history: History, half_life: float | None = None) -> FittedCurves:
        """Fit the fill and the revenue in turns, since each needs the price level that the other finds."""
        decay = np.exp2((history.days - history.days[-1]) / (half_life or HALF_LIFE))
        recency = (history.requests > 0) * decay

        fill = FillCurves.first_guess(history)
        revenue = RevenueCurves.first_guess(history, fill)
        for _ in range(_ROUNDS):
            fill = fill.refine(history, revenue.levels(history), recency)
            revenue = revenue.refine(history, fill, recency)
        return cls(history, fill, revenue)

    @cached_property
    def _amount_draws(self) -> Floats:
        return self.revenue.draw_amounts(np.random.default_rng(0), _POSTERIOR_DRAWS)

    @cached_property
    def _levels(self) -> Floats:
        """The price level of each cell and day, by both models."""
        return self.fill.levels(self.history, self.revenue.levels(self.history))

    def forecast(self, calendar: Mapping[str, float]) -> LevelForecast:
        """Return what to expect of the price level."""
        return LevelForecast.of(self.history.days, self.revenue.daily + self.fill.daily_shift, calendar)

    def at(self, level: float, unsold: float) -> CellForecast:
        """Return the forecast for a day with that price level."""
        level_errors = (-_LEVEL_ERROR, _LEVEL_ERROR)
        return CellForecast(self.fill, self.revenue, self._amount_draws, level, level_errors, unsold)

    def hindcast(self, unsold: float) -> CellForecast:
        """Return the hindcast, in which each column of floors meets the prices of its own day in the history."""
        return CellForecast(self.fill, self.revenue, self._amount_draws, self._levels, (0.0,), unsold)

    def without_missed_changes(self, half_life: float | None = None) -> FittedCurves:
        """Return the curves refitted without the changes of floor that were planned but not made.

        This is for floors that come from a schedule, and that the report itself does not state.
        """
        floors = self._infer_floors_that_ran()
        if (floors == self.history.floor).all():
            return self
        return FittedCurves.of(replace(self.history, floor=floors), half_life)

    def _infer_floors_that_ran(self) -> Floats:
        """Return the floors, but with the earlier one wherever the report shows that a change was not made.

        That shows in a fill which suits only the earlier floor, or in impressions that sold for far under the new one.
        """
        history = self.history
        floors = history.floor.copy()
        if history.fill is None:
            return floors

        predicted = self.fill.predict(history, self.revenue.levels(history))
        z_squared_if_changed = (history.fill - predicted.fill) ** 2 / predicted.variance
        heights = self.fill.heights(history)
        sold_under_floor = history.sold_under_floor

        for day in range(1, len(history.days)):
            earlier = floors[:, day - 1]
            position = self.fill.position(earlier[:, None], self._levels[:, day, None])
            fill_if_unchanged = heights[:, day] * self.fill.survival(position)[:, 0]
            z_squared = (history.fill[:, day] - fill_if_unchanged) ** 2 / predicted.variance[:, day]

            gap = z_squared_if_changed[:, day] - z_squared
            suits_only_earlier = (gap > _MIN_Z_SQUARED_GAP) & (z_squared < _MAX_Z_SQUARED_OF_EARLIER)
            ignores_a_rise = sold_under_floor[:, day] & (floors[:, day] > earlier)
            was_missed = (suits_only_earlier | ignores_a_rise) & (history.requests[:, day] > 0)
            floors[:, day] = np.where(was_missed, earlier, floors[:, day])
        return floors
