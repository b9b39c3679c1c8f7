"""What new floors would earn by a report's curves, cell by cell."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.dates import DAYS_IN_A_MONTH
from floorwise.core.results import UNLISTED
from floorwise.totals.choice import CellProblem
from floorwise.totals.history import PER_MILLE, TINY, History

_MAX_CURVES = 200  # are drawn, those of the largest cells
_CURVE_POINTS = 40
_CURVE_DECIMALS = 5

# Floors have varied if cells with this share of the revenue have had floors this far apart.
_MIN_VARIED_SHARE = 0.1
_MIN_FLOOR_RATIO = 1.02


@dataclass(frozen=True)
class CellResult:
    """A cell's new floor and its floor ``before``. Revenue is the CPM of its requests, and the gain is money."""

    name: str
    labels: list[str]
    floor: float
    before: float
    requests: float
    revenue: float
    baseline_revenue: float
    sell_rate: float | None
    baseline_sell_rate: float | None
    monthly_gain: float
    monthly_gain_interval: tuple[float, float]


@dataclass(frozen=True)
class Projection:
    """What new floors would earn in all. Listed fields are keys of the JSON. ``cells`` has the largest gain first."""

    lift: float | None
    lift_interval: tuple[float, float] | None
    revenue: float
    baseline_revenue: float
    sell_rate: float | None
    baseline_sell_rate: float | None
    monthly_gain: float | None
    cells: list[CellResult]
    monthly_baseline: float = field(metadata=UNLISTED)

    @classmethod
    def of(cls, choice: CellProblem, floors: Floats, before: Floats) -> Projection:
        """Compare new floors with those before, on the last week's requests."""
        requests = choice.requests
        both = np.column_stack([floors, before])
        payoffs = choice.forecast.payoff(both)
        sell_rates = choice.forecast.sell_rate(both)
        has_fill = choice.history.fill is not None

        monthly_thousands = requests * DAYS_IN_A_MONTH / PER_MILLE
        gains = DAYS_IN_A_MONTH * choice.cell_gains(floors, before)
        margins = monthly_thousands * choice.forecast.margin_of_error(floors[:, None], before[:, None])[:, 0]
        names = choice.history.names
        labels = choice.history.labels
        cells = [
            CellResult(
                name=names[cell],
                labels=labels[cell],
                floor=float(floors[cell]),
                before=float(before[cell]),
                requests=float(requests[cell]),
                revenue=float(payoffs[cell, 0]),
                baseline_revenue=float(payoffs[cell, 1]),
                sell_rate=float(sell_rates[cell, 0]) if has_fill else None,
                baseline_sell_rate=float(sell_rates[cell, 1]) if has_fill else None,
                monthly_gain=float(gains[cell]),
                monthly_gain_interval=(float(gains[cell] - margins[cell]), float(gains[cell] + margins[cell])),
            )
            for cell in np.argsort(-gains, kind="stable")
        ]

        earned_before = max(choice.total(before), TINY)
        lift, margin = np.array(choice.gain(floors, before)) / earned_before
        least_lift = lift - margin - choice.optimism(floors, before) / earned_before
        first_requests = max(requests[~choice.forecast.flow.is_second].sum(), TINY)
        revenue, baseline_revenue = (float(PER_MILLE * choice.total(own) / first_requests) for own in (floors, before))
        sell_rate, baseline_sell_rate = (requests @ sell_rates / requests.sum()).tolist()
        is_identified = has_varied(choice.history)  # or else the lift would be the prior's alone
        return cls(
            lift=float(lift) if is_identified else None,
            lift_interval=(float(least_lift), float(lift + margin)) if is_identified else None,
            revenue=revenue,
            baseline_revenue=baseline_revenue,
            sell_rate=sell_rate if has_fill else None,
            baseline_sell_rate=baseline_sell_rate if has_fill else None,
            monthly_gain=float(gains.sum()) if is_identified else None,
            cells=cells,
            monthly_baseline=DAYS_IN_A_MONTH * choice.total(before),
        )

    @property
    def changes(self) -> list[CellResult]:
        """The cells whose floor changes."""
        return [cell for cell in self.cells if cell.floor != cell.before]


def has_varied(history: History) -> bool:
    """Return whether enough of the revenue comes from cells that have had more than one floor."""
    low, high = history.floor_range
    earnings = (history.requests * history.revenue).sum(axis=1)
    is_varied = high > _MIN_FLOOR_RATIO * low
    return bool(earnings[is_varied].sum() >= _MIN_VARIED_SHARE * earnings.sum())


def cell_curves(choice: CellProblem, floors: Floats, before: Floats) -> list[dict[str, Any]]:
    """Return the largest cells' curves for the report, each over the range of floors that it has had or will have."""
    low, high = choice.history.floor_range
    grid = np.linspace(np.minimum(low, floors), np.maximum(high, floors), _CURVE_POINTS).T
    prices = np.column_stack([grid, before, floors])
    points = np.dstack([prices, choice.forecast.payoff(prices), choice.forecast.sell_rate(prices)])

    names = choice.history.names
    curves = []
    for cell in np.argsort(-choice.earnings(before))[:_MAX_CURVES]:
        *line, today, proposed = points[cell].round(_CURVE_DECIMALS).tolist()
        curves.append(
            {
                "prices": [price for price, _, _ in line],
                "revenue": [revenue for _, revenue, _ in line],
                "sell_rate": [sell_rate for _, _, sell_rate in line],
                "name": names[cell],
                "today": today,
                "proposed": proposed,
                "revenue_if_adjusted": None,
                "logged": 0,
            }
        )
    return curves
