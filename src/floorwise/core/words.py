"""Figures as people read them, alike in the terminal and in reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Words:
    """What some people call the parts of an auction. These are a seller's terms.

    A template names a term in braces, where it may also have a capital or a final s: ``{Floors}``, ``{earns}``.
    """

    floor: str = "floor"
    revenue: str = "revenue"
    earn: str = "earn"
    auction: str = "auction"
    seller: str = "seller"
    sell: str = "sell"
    sold: str = "sold"
    unsold: str = "unsold"
    sell_rate: str = "sell rate"
    top_bid: str = "top bid"
    under: str = "under"
    lower: str = "lower"

    @cached_property
    def terms(self) -> dict[str, str]:
        """Every form of every term."""
        forms = {name + end: word + end for name, word in asdict(self).items() for end in ("", "s")}
        return forms | {name.capitalize(): word.capitalize() for name, word in forms.items()}

    def say(self, template: str, /, **values: object) -> str:
        """Fill a template with these terms and with ``values``, which stay as they are."""
        return template.format_map(self.terms | values)


def counted(count: int, noun: str) -> str:
    """Write ``1 day`` or ``1,200 days``."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def price(value: float) -> str:
    """Write a price with four or more significant digits."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:#.4g}" if value else "0"


def amount(value: float, currency: str | None) -> str:
    """Write a sum of money."""
    if abs(value) >= 100:
        digits = f"{value:,.0f}"
    elif abs(value) >= 0.1 or not value:
        digits = f"{value:,.2f}"
    else:
        digits = f"{value:.2g}"
    return f"{digits} {currency}" if currency else digits


def unit(currency: str | None, price_unit: str | None) -> str:
    """Name what prices are in."""
    return " ".join(filter(None, [currency, "CPM" if price_unit == "cpm" else None])) or "the log's unit"


def percent(lift: float | None) -> str:
    """Write a lift alone."""
    return "none, as there is no revenue to compare with" if lift is None else f"{lift:+.1%}"


def lift_text(lift: float | None, interval: tuple[float, float] | None) -> str:
    """Write a lift with its interval."""
    if lift is None:
        return percent(lift)
    if not interval:
        return f"{lift:+.1%} (too few auctions to say)"
    low, high = interval
    return f"{lift:+.1%} ({low:+.1%} to {high:+.1%})"


def period_text(first_time: str | None, last_time: str | None) -> str:
    """Write the days between two ISO times as the end of a sentence, or nothing if they are unknown."""
    return f", from {first_time[:10]} to {last_time[:10]}" if first_time and last_time else ""


def plain_number(value: float) -> str:
    """Write a price in full, with no exponent."""
    return np.format_float_positional(value, trim="-")
