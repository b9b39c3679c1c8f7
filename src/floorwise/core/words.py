"""Figures as people read them, alike in the terminal and in reports."""

from __future__ import annotations

import numpy as np

BASELINES = {"no-reserve": "no reserve", "logged-floors": "the logged floors", "against": "the current floors"}


def price(value: float) -> str:
    """Write a price with four or more telling digits."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}" if value else "0"


def amount(value: float, currency: str | None) -> str:
    """Write a sum of money."""
    digits = (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"
    )
    return f"{digits} {currency or 'in the unit of the log'}"


def unit(currency: str | None, price_unit: str | None) -> str:
    """Name what prices are in."""
    return " ".join(filter(None, [currency, "CPM" if price_unit == "cpm" else None])) or "the log's unit"


def lift_text(lift: float | None, interval: tuple[float, float] | None) -> str:
    """Write a lift with its interval."""
    if lift is None:
        return "none, as there is no revenue to compare with"
    return f"{lift:+.1%} ({f'{interval[0]:+.1%} to {interval[1]:+.1%}' if interval else 'too few auctions to say'})"


def plain_number(value: float) -> str:
    """Write a price in full, with no exponent."""
    return np.format_float_positional(value, trim="-")
