"""Figures as people read them, alike in the terminal and in reports."""

from __future__ import annotations

import re

import numpy as np

BASELINES = {"no-reserve": "no floor", "logged-floors": "the logged floors", "against": "the current floors"}
NEXT_STEPS = {
    "adopt": "Adopt these floors: `floorwise export` writes them for your auction.",
    "keep": "Keep the floors that you have.",
    "experiment": "Test these floors live first: `floorwise experiment plan` sets that up.",
}
SCENARIOS = {
    "bidders-ignore": "if bidders don't react",
    "bidders-adjust": "if bidders fully adjust",
    "model": "if the model of bidders holds",
    "hidden-shock": "if lots differ in hidden ways",
    "worst-case": "if no winner would have bid more",
}
#: What a buyer calls the things that a seller does.
_FOR_BUYERS = {
    "floor": "ceiling",
    "revenue": "saving",
    "sell rate": "award rate",
    "share sold": "share awarded",
    "sold": "awarded",
    "unsold": "failed",
    "sell": "be awarded",
    "earn": "save",
    "auction": "tender",
    "seller": "buyer",
    "top bid": "lowest bid",
}
_SELLERS_WORD = re.compile(rf"(?<!\w)'[^']*'|--[\w-]+|`[^`]*`|\b({'|'.join(_FOR_BUYERS)})(?=s?\b)", re.IGNORECASE)


def in_terms(text: str, is_tender: bool) -> str:
    """Return one of our sentences as a buyer would put it, if need be. Options and quoted names stay as they are."""

    def swapped(found: re.Match[str]) -> str:
        word = _FOR_BUYERS[found[1].lower()] if found[1] else found[0]
        return word.capitalize() if found[0][0].isupper() else word

    return _SELLERS_WORD.sub(swapped, text) if is_tender else text


def price(value: float) -> str:
    """Write a price with four or more telling digits."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}" if value else "0"


def amount(value: float, currency: str | None) -> str:
    """Write a sum of money."""
    digits = (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"
    )
    return f"{digits} {currency}" if currency else digits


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
