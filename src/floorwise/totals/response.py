"""The fill and revenue curves fitted together, and what they forecast for given floors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from floorwise.bidders.level.forecast import LevelForecast
from floorwise.core.arrays import Floats, number_rows
from floorwise.totals.fill import FillCurves
from floorwise.totals.flow import Flow
from floorwise.totals.history import PER_MILLE, TINY, History
from floorwise.totals.revenue import LOST_SALES, RevenueCurves, Roles, shapes_at

HALF_LIFE = 42.0  # the days after which a row counts half
_ROUNDS = 12  # of Gauss-Newton steps
_POSTERIOR_DRAWS = 100
_LEVEL_ERROR = 0.07  # in logs, of a coming day
_Z_95 = 1.96

# The shapes are not exact, so an interval also allows for this share of what floors add and what they cost.
_MODEL_ERROR = 0.1
_CELL_MODEL_ERROR = 2 * _MODEL_ERROR  # one cell's curve can be further off than the sum of all


class Traffic(NamedTuple):
    """Each cell's requests, and the fill under which they were seen. Both have a row for each cell."""

    requests: Floats
    fill: Floats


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
        What a request earns if no cell of the report fills it.
    """

    fill: FillCurves
    revenue: RevenueCurves
    flow: Flow
    amount_draws: Floats
    level: Floats | float
    level_errors: tuple[float, ...]
    unsold: float

    def sell_rate(self, floors: Floats) -> Floats:
        """Return the fill."""
        shares = [self.fill.share_sold(floors, self.level + error) for error in self.level_errors]
        return self.fill.height[:, None] * np.mean(shares, axis=0)

    def shapes(self, floors: Floats) -> Floats:
        """Return the shapes that revenue is made of, by cell, floor and shape."""
        roles = self.revenue.roles
        shapes = np.mean(
            [shapes_at(self.fill, roles, floors, self.level + error) for error in self.level_errors], axis=0
        )
        return shapes * np.exp(self.level)[..., None]

    def payoff(self, floors: Floats, amounts: Floats | None = None) -> Floats:
        """Return what a request earns, as a CPM: most likely, or with these amounts of the shapes.

        In a waterfall that includes what it earns further down, so the cells' payoffs do not add up.
        """
        if amounts is None:
            amounts = self.revenue.amounts
        effect = np.einsum("cgj,cj->cg", self.shapes(floors), amounts)
        revenue = np.maximum(self._base + effect, 0.0)
        return revenue + self.unsold * self.flow.lost_for_good[:, None] * (1 - self.sell_rate(floors))

    @property
    def _base(self) -> Floats:
        return self.revenue.base[:, None] * np.exp(self.level)

    def effect(self, floors: Floats) -> Floats:
        """Return what floors add to the payoff, over having none."""
        return self.payoff(floors) - self.payoff(np.zeros_like(floors))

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

    def requests_under(self, floors: Floats, traffic: Traffic) -> Floats:
        """Return each cell's requests under these floors, which differ from those seen where a waterfall feeds it."""
        if not self.flow.links:
            return traffic.requests
        return self.flow.passed_on(traffic.requests, traffic.fill - self.sell_rate(floors))

    def cell_gains(self, floors: Floats, baseline: Floats, traffic: Traffic) -> Floats:
        """Return the money that each cell's floor earns over ``baseline``, wherever that is booked."""
        new = self.requests_under(floors, traffic) * self.effect(floors)
        old = self.requests_under(baseline, traffic) * self.effect(baseline)
        return (new - old) / PER_MILLE

    def gain(self, floors: Floats, baseline: Floats, traffic: Traffic) -> tuple[Floats, Floats]:
        """Return the money that all cells earn over ``baseline`` in each column, and half its 95% interval."""
        gains = self.cell_gains(floors, baseline, traffic)
        new = self.requests_under(floors, traffic)[:, :, None] * self.shapes(floors)
        old = self.requests_under(baseline, traffic)[:, :, None] * self.shapes(baseline)
        change = (new - old) / PER_MILLE

        # Cells share coefficients, so their gains are summed within each draw.
        from_noise = _Z_95 * np.tensordot(change, self.amount_draws, ((0, 2), (0, 1))).std(axis=1)
        from_shapes = _MODEL_ERROR * (np.abs(gains) + np.abs(change[:, :, LOST_SALES])).sum(axis=0)
        # Requests that are not seen to move may still move a little with the share that goes unfilled.
        more_unfilled = self.sell_rate(baseline) - self.sell_rate(floors)
        money_moved = (traffic.requests * self._base * more_unfilled).sum(axis=0) / PER_MILLE
        from_requests = self.flow.unseen_slope * money_moved
        return gains.sum(axis=0), np.sqrt(from_noise**2 + from_shapes**2 + from_requests**2)


@dataclass(frozen=True)
class FittedCurves:
    """A report, and the curves that fit it.

    Attributes
    ----------
    reported : History
        The report as it is.
    history : History
        The same money, over counts that a cell's own floor cannot move.
    """

    reported: History
    flow: Flow
    history: History
    fill: FillCurves
    revenue: RevenueCurves

    @classmethod
    def of(cls, reported: History, half_life: float | None = None) -> FittedCurves:
        """Fit the fill and the revenue in turns, since each needs the price level that the other finds."""
        flow = Flow.of(reported)
        history = flow.steadied(reported)
        decay = np.exp2((history.days - history.days[-1]) / (half_life or HALF_LIFE))
        recency = (history.requests > 0) * decay

        moved = _with_money_moved(history, flow, np.zeros_like(history.revenue))
        fill = FillCurves.first_guess(moved)
        revenue = RevenueCurves.first_guess(moved, fill, _roles_of(moved, flow, fill))
        for _ in range(_ROUNDS):
            fill = fill.refine(moved, revenue.levels(moved), recency)
            revenue = revenue.refine(moved, fill, recency)
            if flow.links:  # backfitting: each tier is fitted to what the others' floors leave unexplained
                moved = _with_money_moved(history, flow, revenue.effects(moved, fill))
        return cls(reported, flow, history, fill, revenue)

    @cached_property
    def _amount_draws(self) -> Floats:
        return self.revenue.draw_amounts(np.random.default_rng(0), _POSTERIOR_DRAWS)

    @cached_property
    def levels(self) -> Floats:
        """The price level of each cell and day, by both models."""
        return self.fill.levels(self.history, self.revenue.levels(self.history))

    def forecast(self, calendar: Mapping[str, float]) -> LevelForecast:
        """Return what to expect of the price level."""
        return LevelForecast.of(self.history.days, self.revenue.daily + self.fill.daily_shift, calendar)

    def at(self, level: float, unsold: float) -> CellForecast:
        """Return the forecast for a day with that price level."""
        level_errors = (-_LEVEL_ERROR, _LEVEL_ERROR)
        return CellForecast(self.fill, self.revenue, self.flow, self._amount_draws, level, level_errors, unsold)

    def hindcast(self, unsold: float) -> CellForecast:
        """Return the hindcast, in which each column of floors meets the prices of its own day in the history."""
        return CellForecast(self.fill, self.revenue, self.flow, self._amount_draws, self.levels, (0.0,), unsold)


def _with_money_moved(history: History, flow: Flow, effects: Floats) -> History:
    """Return the history with all the money that each cell's floor moves, less other floors' ``effects``.

    That is its own, and that of the cells below it in a waterfall. As far as a cell meets the same bids as the one
    above it, its count holds that one's sales, and so its revenue holds that one's money.
    """
    if not flow.links:
        return history
    own = history.requests * history.revenue
    from_floor = history.requests * effects
    money = own.copy()
    for link in reversed(flow.links):
        money[link.first] += money[link.second] - from_floor[link.second]

    from_above = np.zeros_like(own)
    for link in flow.links:
        unexplained = own[link.first] - from_floor[link.first] + from_above[link.first]
        from_above[link.second] += link.repeated * unexplained
    revenue = np.maximum(money + from_above, 0.0) / np.maximum(history.requests, TINY)
    return replace(history, revenue=revenue * (history.requests > 0))


def _roles_of(history: History, flow: Flow, fill: FillCurves) -> Roles:
    """Give each cell its part in the flow of requests."""
    base = np.exp(fill.log_price) * fill.base_fill
    recovery = np.minimum(flow.retries, 1.0) * base
    for link in flow.links:
        # New bids earn what the second's requests usually do. The same bids earn a share of the floor that they missed.
        recovery[link.first] += link.new_share * base[link.second]

    is_judged_by_count = np.full(len(history), history.per is not None) & ~flow.is_second
    traits = [flow.retries > 0, flow.is_first, flow.persistence > 0, is_judged_by_count]
    number = number_rows([trait.astype(np.int64) for trait in traits], len(history))
    is_moved = np.bincount(number, np.any(traits, axis=0)) > 0
    has_vendors_floors = history.is_optimized and not history.floor_range[0].all()  # if none ran, they change nothing
    return Roles(number, is_moved, recovery, vendors_stake=base if has_vendors_floors else np.zeros(len(history)))
