"""A priced catalogue, as a head of sale reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from floorwise.core.words import amount, counted
from floorwise.present.terminal import print_table, say

if TYPE_CHECKING:
    from floorwise.catalogue.pricing import PricedCatalogue, PricedLot
    from floorwise.catalogue.sale import SaleTotals

_AT_RISK = 15  # lots are listed
_NOTICES_SHOWN = 50
_ROUNDING_ERROR = 1e-9  # relative
_HEADLINES = {
    "learned": "Reserves for the next sale",
    "usual": "Keep your usual reserves",
    "varied": "Reserves drawn at random, to learn from",
}


def print_catalogue(result: PricedCatalogue, sheet: Path | None) -> None:
    """Print the one figure, and the sale's totals."""
    say(f"{_HEADLINES[result.reserves]}.", "bold")
    say(_why(result))
    say()
    print_table(_columns(result), _totals(result))
    say()
    say(_next_step(result))
    if result.reserves != "varied":
        say("To do that, pass --vary {:g},{:g}.".format(*result.range_to_vary))
    if sheet:
        say(f"Wrote {counted(len(result.lots), 'lot')} to {sheet}.")


def catalogue_view(result: PricedCatalogue) -> dict[str, Any]:
    """Describe the page."""
    forecast = result.forecast
    if result.reserves == "usual":
        low, high = (amount(end, result.currency) for end in forecast.proposed.hammer_range)
        figure = ("Expected hammer total", amount(forecast.proposed.hammer, result.currency), f"{low} to {high}")
    else:
        span = "{:+.1%} to {:+.1%}".format(*forecast.lift_interval)
        figure = (
            f"Expected change in {_income_name(result)}, against your usual reserves",
            f"{forecast.lift:+.1%}",
            span,
        )
    return {
        "page": "catalogue.html",
        "advice": _HEADLINES[result.reserves],
        "verdict": "keep" if result.reserves == "usual" else "experiment",
        "why": _why(result) if result.reserves == "usual" else "",
        "figure": figure,
        "lot_count": counted(len(result.lots), "lot"),
        "columns": _columns(result),
        "totals": list(_totals(result)),
        "at_risk": _at_risk(result),
        "currency": result.currency,
        "past_lots": result.past_lots,
        "next_step": _next_step(result),
        "warnings": [*result.notes, *result.warnings][:_NOTICES_SHOWN],
    }


def _income_name(result: PricedCatalogue) -> str:
    """Return what to call the money that the reserves aim at."""
    return "the hammer total" if _income_is_hammer(result) else "your income"


def _income_is_hammer(result: PricedCatalogue) -> bool:
    totals = result.forecast.proposed
    return abs(totals.income - totals.hammer) < _ROUNDING_ERROR * totals.hammer


def _why(result: PricedCatalogue) -> str:
    if result.reserves == "usual":
        return f"{counted(result.past_lots, 'past lot')} do not show that any others would earn more."
    low, high = result.forecast.lift_interval
    return (
        f"Against your usual reserves, expect {_income_name(result)} to change by {result.forecast.lift:+.1%} "
        f"({low:+.1%} to {high:+.1%})."
    )


def _columns(result: PricedCatalogue) -> list[str]:
    return ["", "usual reserves"] if result.reserves == "usual" else ["", "usual reserves", "these reserves"]


def _totals(result: PricedCatalogue) -> Iterator[list[str]]:
    forecast = result.forecast
    sides = [forecast.usual] if result.reserves == "usual" else [forecast.usual, forecast.proposed]

    def row(name: str, figure: Callable[[SaleTotals], str]) -> list[str]:
        return [name, *map(figure, sides)]

    def money(value: float | None) -> str:
        return amount(value or 0.0, result.currency)

    yield row("expected hammer total", lambda side: money(side.hammer))
    yield row("19 sales in 20 end within", lambda side: " to ".join(amount(end, None) for end in side.hammer_range))
    yield row("share of lots sold", lambda side: f"{side.sell_rate:.0%}")
    if not _income_is_hammer(result):
        yield row("your income", lambda side: money(side.income))
    if forecast.proposed.consignors is not None:
        yield row("paid to consignors", lambda side: money(side.consignors))


def _at_risk(result: PricedCatalogue) -> list[PricedLot]:
    """Return the lots whose failure is likely to cost most."""

    def expected_loss(lot: PricedLot) -> float:
        return (1 - (lot.chance_of_selling or 0.0)) * (lot.estimate or 0.0)

    priced = [lot for lot in result.lots if lot.chance_of_selling is not None]
    return sorted(priced, key=expected_loss, reverse=True)[:_AT_RISK]


def _next_step(result: PricedCatalogue) -> str:
    if result.reserves == "varied":
        return "Use each reserve as it was drawn. After the sale, add its results to the past ones and price again."
    low, high = result.range_to_vary
    return (
        f"One sale is too small to test reserves. To learn more from each, draw them at random between {low:.0%} and "
        f"{high:.0%} of the estimate, and price again after every sale."
    )
