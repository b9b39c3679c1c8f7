"""A fit's choices, as a small table and as points on the chart of the trade between sales and revenue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from floorwise.backtesting.results import Backtest
from floorwise.core.choices import Choice

View = dict[str, Any]


def choices_table(choices: Sequence[Choice], sell_rate_today: float | None) -> View | None:
    """Describe the choices, if there are any with a lift."""
    if all(choice.lift is None for choice in choices):
        return None
    figures = {(choice.lift, choice.sell_rate) for choice in choices}
    return {
        "rows": choices,
        "sell_rate_today": sell_rate_today,
        "has_money": all(choice.monthly_gain is not None for choice in choices),
        "are_alike": len(figures) < len(choices),
    }


def choice_points(choices: Sequence[Choice]) -> list[View]:
    """Return a point for each choice. Choices with the same figures share one, so that their labels stay legible."""
    at_point: dict[tuple[float, float], list[Choice]] = {}
    for choice in choices:
        if choice.lift is not None and choice.sell_rate is not None:
            at_point.setdefault((choice.sell_rate, choice.lift), []).append(choice)
    return [
        {
            "name": ", ".join(f"{choice.name} (saved)" if choice.is_chosen else choice.name for choice in alike),
            "sell_rate": sell_rate,
            "lift": lift,
            "is_saved": any(choice.is_chosen for choice in alike),
        }
        for (sell_rate, lift), alike in at_point.items()
    ]


def trade_chart(result: Backtest) -> View | None:
    """Return today's floors, the new ones and the curve of one floor for all, each as a sell rate and a lift."""
    detail = result.detail
    guide = detail.guide
    if guide.lift is None or not detail.curves:
        return None
    proposal = {"name": "new", "sell_rate": guide.sell_rate, "lift": guide.lift, "is_saved": True}

    # The curve is of the points' own scenario where there is such a curve. Otherwise its legend names its scenario.
    curve = detail.curves[0]
    shown = detail.leading or detail.replayed
    if guide == detail.inferred and curve.revenue_if_adjusted and curve.sell_rate_if_adjusted:
        drawn, revenues, sell_rates = guide, curve.revenue_if_adjusted, curve.sell_rate_if_adjusted
        revenue_today = guide.baseline_revenue
    else:
        drawn, revenues, sell_rates = shown, curve.revenue, curve.sell_rate
        _, revenue_today, _ = curve.today
    if revenue_today <= 0:
        return None

    name = detail.words.say("One {floor} for all")
    return {
        "today": result.gain.baseline_sell_rate,
        "points": choice_points(result.choices) or [proposal],
        "curve": {
            "name": name if drawn == guide else f"{name}, {drawn.phrase}",
            "sell_rate": sell_rates,
            "lift": [revenue / revenue_today - 1 for revenue in revenues],
        },
    }
