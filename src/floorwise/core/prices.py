"""Prices. Floors round down, since a floor just above a bid loses the sale."""

from __future__ import annotations

import math

#: Floors keep four decimals, which is the most that every target does.
PRICE_STEP = 0.0001


def round_down(price: float, step: float = PRICE_STEP) -> float:
    """Return the highest multiple of ``step`` that is at most the price, give or take the error of a float."""
    return float(f"{math.floor(price / step * (1 + 1e-14)) * step:.14g}")


def round_up(price: float, step: float = PRICE_STEP) -> float:
    """Return the lowest multiple of ``step`` that is at least the price."""
    return float(f"{math.ceil(price / step * (1 - 1e-14)) * step:.14g}")


def as_money(price: float, price_unit: str | None) -> float:
    """Return what a price brings in: a CPM is per thousand."""
    return price / 1000 if price_unit == "cpm" else price
