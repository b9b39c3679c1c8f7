"""Prices that go up in steps which grow with the price, as a saleroom's do.

``Steps`` rounds the final price of each lot, which a model has worked out from its estimate. A ``PriceMenu`` is the
choice of numbers that a table itself may hold. Steps are written as ``--increment`` is, and share its parser.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from floorwise.auction.increments import read_increments
from floorwise.core.arrays import Floats, Ints
from floorwise.core.errors import InputError
from floorwise.core.prices import PriceMenu
from floorwise.core.words import plain_number

#: A price this share off a step is on it, since multiplying has left an error about as large.
SLACK = 1e-12
#: Results keep this many decimals, which removes the error of adding up steps.
_DECIMALS = 9


class Steps(NamedTuple):
    """From the price ``starts[k]`` up to the next, prices go up by ``sizes[k]``. With a size of 0, there are none."""

    starts: Floats
    sizes: Floats

    @classmethod
    def of(cls, text: str) -> Steps:
        """Read a step such as ``50``, or ``0:10,200:20`` for steps of 10 up to 200 and of 20 from there."""
        bands = read_increments(text)
        if bands.shares.any() or bands.starts[0]:
            raise ValueError("write an amount, or amounts from a price of 0 up, like 0:10,200:20")
        return cls(bands.starts, bands.amounts)

    @property
    def ends(self) -> Floats:
        """The highest price that rounding up can give in each band."""
        return np.append(self.starts[1:], np.inf if self.sizes[-1] else self.starts[-1])

    def down(self, prices: Floats) -> Floats:
        """Return the highest step that is at most each price."""
        prices = prices * (1 + SLACK)
        band, steps_in = self._locate(prices)
        return (self.starts[band] + self.sizes[band] * np.floor(steps_in)).round(_DECIMALS)

    def up(self, prices: Floats) -> Floats:
        """Return the lowest step that is at least each price, or else the last."""
        prices = prices * (1 - SLACK)
        band, steps_in = self._locate(prices)
        size = self.sizes[band]
        # A band with no steps has nothing above its start, so its prices go to its end.
        rise = np.multiply(size, np.ceil(steps_in), out=np.full(np.shape(prices), np.inf), where=size > 0)
        raised = np.minimum(self.starts[band] + rise, self.ends[band])
        return np.where(prices == 0, 0.0, raised).round(_DECIMALS)

    def nearest(self, prices: Floats) -> Floats:
        """Return the step that is nearest to each price. A tie goes down."""
        down = self.down(prices)
        up = self.up(prices)
        return np.where(prices - down <= up - prices, down, up)

    def _locate(self, prices: Floats) -> tuple[Ints, Floats]:
        """Return each price's band, and how many steps it lies above that band's start."""
        band = np.searchsorted(self.starts, prices, "right") - 1
        size = self.sizes[band]
        return band, (prices - self.starts[band]) / np.where(size > 0, size, 1.0)


def steps_text(step: float | str | None, ladder: Sequence[float] | None) -> str | None:
    """Write a step, or a list of all the prices allowed, as ``Steps.of`` reads it."""
    if ladder is not None and len(ladder):
        return ",".join(f"{plain_number(rung)}:0" for rung in sorted({0.0, *map(float, ladder)}))
    if isinstance(step, str):
        return step
    return plain_number(step) if step else None


def usual_steps(lowest: float, highest: float) -> str:
    """Return what most salerooms use between these prices: 10 from 100, 20 from 200, 50 from 500, and so on."""
    decades = range(math.floor(math.log10(lowest)), math.floor(math.log10(highest)) + 1)
    bands = [(digit * 10.0**decade, digit * 10.0 ** (decade - 1)) for decade in decades for digit in (1, 2, 5)]
    bands[0] = (0.0, bands[0][1])
    return ",".join(
        f"{plain_number(round(start, _DECIMALS))}:{plain_number(round(size, _DECIMALS))}" for start, size in bands
    )


def plain_menu(step: float | str | None, ladder: Sequence[float] | None) -> PriceMenu:
    """Return the prices that a table of plain floors may use."""
    if isinstance(step, str):
        raise InputError(
            "bad-option",
            f"--price-step is {step!r}. Give one number. Steps that grow with the price need --multiple-of.",
        )
    return PriceMenu(step, ladder or None)
