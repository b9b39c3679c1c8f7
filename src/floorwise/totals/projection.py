"""What new floors would earn by a report's curves, cell by cell, and how far that can be believed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.dates import DAYS_IN_A_MONTH
from floorwise.core.findings import Finding
from floorwise.totals.choice import Choice
from floorwise.totals.history import History

_CURVES = 200  # of the largest cells
_IN_STEP = 0.5  # of the floors' movement is common to all cells
_FEWEST_CHANGES = 20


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
    """Each field is a key of the JSON. ``cells`` has the largest gain first."""

    lift: float | None
    lift_interval: tuple[float, float] | None
    revenue: float
    baseline_revenue: float
    sell_rate: float | None
    baseline_sell_rate: float | None
    monthly_gain: float | None
    cells: list[CellResult]

    @classmethod
    def of(cls, choice: Choice, floors: Floats, before: Floats) -> Projection:
        """Compare new floors with those before, on the last week's requests."""
        both = np.column_stack([floors, before])
        requests = choice.requests[:, 0]
        payoff = choice.outlook.payoff(both)
        sold = choice.outlook.sold(both)
        monthly = requests * DAYS_IN_A_MONTH / 1000
        gains = monthly * (payoff[:, 0] - payoff[:, 1])
        halves = monthly * choice.outlook.reach(both[:, :1], both[:, 1:])[:, 0]
        names = choice.history.names

        def rates(values: Floats) -> list[float | None]:
            return [None, None] if choice.history.fill is None else values.tolist()

        cells = []
        for at in np.argsort(-gains, kind="stable"):
            figures = [*both[at].tolist(), float(requests[at]), *payoff[at].tolist(), *rates(sold[at])]
            interval = (float(gains[at] - halves[at]), float(gains[at] + halves[at]))
            cells.append(CellResult(names[at], *figures, float(gains[at]), interval))  # type: ignore[call-arg,arg-type]
        gain, half = np.array(choice.gain(floors, before)) / max(choice.money(before).sum(), 1e-300)
        revenue, baseline_revenue = (requests @ payoff / requests.sum()).tolist()
        sell_rate, baseline_sell_rate = rates(requests @ sold / requests.sum())
        is_known = has_varied(choice.history)
        return cls(
            lift=float(gain) if is_known else None,
            lift_interval=(float(gain - half), float(gain + half)) if is_known else None,
            revenue=revenue,
            baseline_revenue=baseline_revenue,
            sell_rate=sell_rate,
            baseline_sell_rate=baseline_sell_rate,
            monthly_gain=float(gains.sum()) if is_known else None,
            cells=cells,
        )

    @property
    def changes(self) -> list[CellResult]:
        """The cells whose floor changes."""
        return [cell for cell in self.cells if cell.floor != cell.before]


def has_varied(history: History) -> bool:
    """Return whether cells with a tenth of the revenue have had more than one floor."""
    low, high = history.tried
    money = (history.requests * history.revenue).sum(axis=1)
    return bool(money[high > 1.02 * low].sum() >= 0.1 * money.sum())


def cell_curves(choice: Choice, floors: Floats, before: Floats) -> list[dict[str, Any]]:
    """Return the largest cells' curves for the report, each over the range of floors that it has had or will have."""
    low, high = choice.history.tried
    prices = np.linspace(np.minimum(low, floors), np.maximum(high, floors), 40).T
    prices = np.column_stack([prices, before, floors])
    points = np.dstack([prices, choice.outlook.payoff(prices), choice.outlook.sold(prices)]).round(5)
    names = choice.history.names
    return [
        dict(zip(("prices", "revenue", "sell_rate"), points[at, :-2].T.tolist(), strict=True))
        | {"name": names[at], "today": points[at, -2].tolist(), "proposed": points[at, -1].tolist()}
        | {"revenue_if_adjusted": None, "logged": 0}
        for at in np.argsort(-choice.money(before))[:_CURVES]
    ]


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
        if share > 0.05:
            yield Finding(
                "floors-not-enforced",
                "On {share:.0%} of the requests, impressions sold for far less than the floor. Check that those floors "
                "ran, that they are CPM, and that the report has only the demand that they apply to.",
                {"share": share},
                allows="keep",
            )
    why = _not_random(history) or (
        None if is_random else "nothing says that these were. If so, pass --varied-at-random"
    )
    if why and has_varied(history):
        yield Finding(
            "floors-not-random",
            "A season can pass for the effect of floors, unless they were varied at random, and {why}. `floorwise run` "
            "varies them so.",
            {"why": why},
            allows="experiment",
        )


def _not_random(history: History) -> str | None:
    """Look for floors that moved together."""
    is_known = history.requests > 0
    size = history.floor / np.maximum(history.floor + history.tried[1][:, None] / 2, 1e-300)
    steps = np.diff(size) * (is_known[:, 1:] & is_known[:, :-1])
    if np.count_nonzero(steps) < _FEWEST_CHANGES:
        return "these changed too seldom to tell"
    moving = steps[steps.any(axis=1)]
    if len(moving) * (moving.mean(axis=0) ** 2).sum() > _IN_STEP * (moving**2).sum():
        return "these moved together"
    return None


def check_sell_rate(choice: Choice, floors: Floats) -> Iterator[Finding]:
    """Yield a finding if the floors miss the least sell rate."""
    if choice.misses_sell_rate(floors):
        yield Finding(
            "limit-not-met",
            "These floors are expected to miss your least sell rate, since your other limits or the range that was "
            "tried keep them too high. Ease one of the limits.",
            allows="experiment",
        )


def check_tried(choice: Choice, floors: Floats, before: Floats) -> Iterator[Finding]:
    """Yield a finding if old or new floors lie beyond what was tried."""
    low, high = choice.history.tried
    is_untried = (floors != before) & (
        (np.minimum(floors, before) < 0.9 * low) | (np.maximum(floors, before) > 1.1 * high)
    )
    money = choice.money(before)
    if has_varied(choice.history) and money[is_untried].sum() > 0.05 * money.sum():
        yield Finding(
            "untried-floors",
            "In {count:,} cells, your limits or today's floors lie outside the range that the report has seen.",
            {"count": int(is_untried.sum())},
            allows="experiment",
        )
