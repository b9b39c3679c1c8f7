"""What new floors would earn by a report's curves, cell by cell, and how far that can be believed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.dates import DAYS_IN_A_MONTH
from floorwise.core.findings import Finding
from floorwise.totals.choice import CellProblem
from floorwise.totals.history import PER_MILLE, TINY, History

_MAX_CURVES = 200  # are drawn, those of the largest cells
_CURVE_POINTS = 40
_CURVE_DECIMALS = 5

# Floors have varied if cells with this share of the revenue have had floors this far apart.
_MIN_VARIED_SHARE = 0.1
_MIN_FLOOR_RATIO = 1.02

_MAX_UNENFORCED_SHARE = 0.05  # of the requests
_MIN_CHANGES = 20  # to judge whether floors moved independently
_MAX_COMMON_MOVEMENT = 0.5  # the share of the floors' squared steps that all cells may have in common

# A floor is untried beyond these multiples of a cell's lowest and highest.
_UNTRIED_BELOW, _UNTRIED_ABOVE = 0.9, 1.1
_MAX_UNTRIED_SHARE = 0.05  # of the revenue


@dataclass(frozen=True)
class CellResult:
    """A cell's new floor and its floor ``before``. Revenue is the CPM of its requests, and the gain is money."""

    name: str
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
    """What new floors would earn in all. Each field is a key of the JSON. ``cells`` has the largest gain first."""

    lift: float | None
    lift_interval: tuple[float, float] | None
    revenue: float
    baseline_revenue: float
    sell_rate: float | None
    baseline_sell_rate: float | None
    monthly_gain: float | None
    cells: list[CellResult]

    @classmethod
    def of(cls, choice: CellProblem, floors: Floats, before: Floats) -> Projection:
        """Compare new floors with those before, on the last week's requests."""
        requests = choice.requests
        both = np.column_stack([floors, before])
        payoffs = choice.forecast.payoff(both)
        sell_rates = choice.forecast.sell_rate(both)
        has_fill = choice.history.fill is not None

        monthly_thousands = requests * DAYS_IN_A_MONTH / PER_MILLE
        gains = monthly_thousands * (payoffs[:, 0] - payoffs[:, 1])
        margins = monthly_thousands * choice.forecast.margin_of_error(floors[:, None], before[:, None])[:, 0]
        names = choice.history.names
        cells = [
            CellResult(
                name=names[cell],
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

        lift, margin = np.array(choice.gain(floors, before)) / max(choice.earnings(before).sum(), TINY)
        revenue, baseline_revenue = (requests @ payoffs / requests.sum()).tolist()
        sell_rate, baseline_sell_rate = (requests @ sell_rates / requests.sum()).tolist()
        is_identified = has_varied(choice.history)  # or else the lift would be the prior's alone
        return cls(
            lift=float(lift) if is_identified else None,
            lift_interval=(float(lift - margin), float(lift + margin)) if is_identified else None,
            revenue=revenue,
            baseline_revenue=baseline_revenue,
            sell_rate=sell_rate if has_fill else None,
            baseline_sell_rate=baseline_sell_rate if has_fill else None,
            monthly_gain=float(gains.sum()) if is_identified else None,
            cells=cells,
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


def check_history(history: History, is_random: bool) -> Iterator[Finding]:
    """Yield what keeps a history from proving a gain.

    ``is_random`` is the user's word that floors were drawn by chance.
    """
    if history.fill is None:
        yield Finding(
            "no-impressions",
            "The report does not count impressions, so its curves rest on revenue alone. Name them with --impressions.",
            allows="experiment",
        )
    else:
        share = (history.requests * history.sold_under_floor).sum() / history.requests.sum()
        if share > _MAX_UNENFORCED_SHARE:
            yield Finding(
                "floors-not-enforced",
                "On {share:.0%} of the requests, impressions sold for far less than the floor. Check that those floors "
                "ran, that they are CPM, and that the report has only the demand that they apply to.",
                {"share": share},
                allows="keep",
            )

    why = _why_not_random(history, is_random)
    if why and has_varied(history):
        yield Finding(
            "floors-not-random",
            "A season can pass for the effect of floors, unless they were varied at random, and {why}. `floorwise run` "
            "varies them so.",
            {"why": why},
            allows="experiment",
        )


def _why_not_random(history: History, is_random: bool) -> str | None:
    """Return why the floors cannot be taken to have varied at random, or None if they can."""
    # Put all cells' floors on one scale, which is like a logarithm but finite at a floor of 0.
    _, highest = history.floor_range
    scaled = history.floor / np.maximum(history.floor + highest[:, None] / 2, TINY)
    is_known = history.requests > 0
    steps = np.diff(scaled) * (is_known[:, 1:] & is_known[:, :-1])
    if np.count_nonzero(steps) < _MIN_CHANGES:
        return "these changed too seldom to tell"

    moving = steps[steps.any(axis=1)]
    common_movement = len(moving) * (moving.mean(axis=0) ** 2).sum()
    if common_movement > _MAX_COMMON_MOVEMENT * (moving**2).sum():
        return "these moved together"
    if not is_random:
        return "nothing says that these were. If so, pass --varied-at-random"
    return None


def check_sell_rate(choice: CellProblem, floors: Floats) -> Iterator[Finding]:
    """Yield a finding if the floors miss the least sell rate."""
    if choice.misses_sell_rate(floors):
        yield Finding(
            "limit-not-met",
            "These floors are expected to miss your least sell rate, since your other limits or the range that was "
            "tried keep them too high. Ease one of the limits.",
            allows="experiment",
        )


def check_tried(choice: CellProblem, floors: Floats, before: Floats) -> Iterator[Finding]:
    """Yield a finding if old or new floors lie beyond what was tried."""
    low, high = choice.history.floor_range
    is_below = np.minimum(floors, before) < _UNTRIED_BELOW * low
    is_above = np.maximum(floors, before) > _UNTRIED_ABOVE * high
    is_untried = (floors != before) & (is_below | is_above)

    earnings = choice.earnings(before)
    if has_varied(choice.history) and earnings[is_untried].sum() > _MAX_UNTRIED_SHARE * earnings.sum():
        yield Finding(
            "untried-floors",
            "In {count:,} cells, your limits or today's floors lie outside the range that the report has seen.",
            {"count": int(is_untried.sum())},
            allows="experiment",
        )
