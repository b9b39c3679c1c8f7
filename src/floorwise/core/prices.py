"""Prices. Floors round down, since a floor just above a bid loses the sale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats

#: Floors keep four decimals, which is the most that every target does.
PRICE_STEP = 0.0001


def round_down(price: float, step: float = PRICE_STEP) -> float:
    """Return the highest multiple of ``step`` that is at most the price, give or take the error of a float."""
    return float(f"{math.floor(price / step * (1 + 1e-14)) * step:.14g}")


def round_up(price: float, step: float = PRICE_STEP) -> float:
    """Return the lowest multiple of ``step`` that is at least the price."""
    return float(f"{math.ceil(price / step * (1 - 1e-14)) * step:.14g}")


def at_rate(price: float, rate: float) -> float:
    """Return a price in another currency or unit, without the float's error that would put it just above a bid."""
    return float(f"{price * rate:.14g}")


def as_money(price: float, price_unit: str | None) -> float:
    """Return what a price brings in: a CPM is per thousand."""
    return price / 1000 if price_unit == "cpm" else price


class PriceMenu(NamedTuple):
    """The prices that a table may use: multiples of a ``step``, the rungs of a ``ladder``, or with neither, any."""

    step: float | None = None
    ladder: Sequence[float] | None = None

    def rounded_up(self, prices: Floats, most: float) -> Floats:
        """Raise each price to the next allowed one, but never past ``most``. With no menu, five digits are kept."""
        if self.ladder:
            rungs = np.sort([rung for rung in self.ladder if 0 < rung <= most])
            if not len(rungs):
                return np.zeros(len(prices))
            return rungs[np.minimum(np.searchsorted(rungs, prices), len(rungs) - 1)]
        highest = round_down(most, self.step) if self.step and math.isfinite(most) else most
        raised = [round_up(price, self.step or 10.0 ** (math.floor(math.log10(price or 1)) - 4)) for price in prices]
        return np.minimum(raised, highest)
