"""Rounding prices, and the prices that a table of floors may use.

Floors round down, since a floor just above a bid loses the sale. For the same reason results keep 14 significant
digits: 3 * 0.1 is a little more than 0.3 as a float, and would lose a bid of 0.3.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError

#: Floors keep four decimals, which is the most that every target does.
PRICE_STEP = 0.0001
#: A price this share above a rung is on it, since multiplying has left an error about as large.
_RUNG_SLACK = 1e-12
#: The share by which one division may miss a whole number of steps.
_DIVISION_ERROR = 1e-14


def round_down(price: float, step: float = PRICE_STEP) -> float:
    """Return the highest multiple of ``step`` that is at most the price, give or take the error of a float."""
    return _drop_float_error(math.floor(price / step * (1 + _DIVISION_ERROR)) * step)


def round_up(price: float, step: float = PRICE_STEP) -> float:
    """Return the lowest multiple of ``step`` that is at least the price."""
    return _drop_float_error(math.ceil(price / step * (1 - _DIVISION_ERROR)) * step)


def at_rate(price: float, rate: float) -> float:
    """Return a price in another currency or unit, without the float's error that would put it just above a bid."""
    return _drop_float_error(price * rate)


def _drop_float_error(price: float) -> float:
    return float(f"{price:.14g}")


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
        raised = [round_up(price, self.step or _last_digit(price or 1, digits=5)) for price in prices]
        return np.minimum(raised, highest)

    def with_default_step(self, typical_bid: float) -> PriceMenu:
        """Return the menu with a step: its own, or ``PRICE_STEP``, or one that gives a tiny typical bid 3 digits."""
        return PriceMenu(self.step or min(PRICE_STEP, _last_digit(typical_bid, digits=3)), self.ladder)

    def candidates(self, prices: Iterable[float], lowest: float = 0.0, highest: float = math.inf) -> Floats:
        """Return the allowed price at or under each of these, and the lowest allowed, in order and without repeats.

        Only prices from ``lowest`` to ``highest`` are allowed. With no ladder and no step, the step is ``PRICE_STEP``.
        """
        wanted = np.minimum(np.fromiter(prices, np.float64), highest)
        if self.ladder is None:
            step = self.step or PRICE_STEP
            allowed = np.array([round_up(lowest, step), *(round_down(price, step) for price in wanted)])
        else:
            rungs = np.sort([0.0, *self.ladder])  # a ladder always allows no floor at all
            rung_under = rungs[np.searchsorted(rungs, wanted, "right") - 1]
            allowed = np.append(rung_under, rungs[rungs >= lowest][:1])

        allowed = np.unique(allowed[(allowed >= lowest) & (allowed <= highest)])
        if not len(allowed):
            raise InputError(
                "limits-conflict", "No price on the ladder or step lies from --min-floor to --max-floor. Change one."
            )
        return allowed

    def lowest_from(self, least: float, most: float) -> float:
        """Return the lowest allowed price from ``least`` up, or ``most`` if none is under that."""
        rungs = self.ladder or [round_up(least, self.step or PRICE_STEP)]
        high_enough = [rung for rung in rungs if rung >= least * (1 - _RUNG_SLACK)]
        return min([most, *high_enough])


def _last_digit(price: float, digits: int) -> float:
    """Return the place value of a price's last digit, if it keeps so many significant ones."""
    return 10.0 ** (math.floor(math.log10(price)) - digits + 1)
