"""The two sides of a market: a seller, whose reserve is a floor, and a buyer, whose reserve is a ceiling.

Everything between reading a log and showing a result treats an auction as a sale. A ``Side`` is what translates prices
and words on the way there and back. For a seller it changes nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from floorwise.auction.capabilities import SideCapabilities
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.prices import PriceMenu, round_down, round_up
from floorwise.core.words import Words

Winner = Literal["highest", "lowest"]

# How far past the higher of today's reserve and the proposed one a chart reaches, as a multiple of it.
_CHART_PAST_FLOOR = 1.2
_CHART_PAST_CEILING = 1.02
#: A smaller number is taken for 0, since its reciprocal could overflow.
_TINY = 1e-300


@dataclass(frozen=True)
class Side:
    """A seller's side.

    Where a method takes ``outside``, that is what each auction is worth if it fails: the item's unsold value to a
    seller, and the cost of buying elsewhere to a buyer.
    """

    winner: ClassVar[Winner] = "highest"
    words: ClassVar[Words] = Words()
    #: What a log may call those who bid.
    bidders: ClassVar[tuple[str, ...]] = ("buyer", "purchaser", "advertiser", "dsp")
    capabilities: ClassVar[SideCapabilities] = SideCapabilities(
        reserve_is_ceiling=False, keeps_the_item=True, has_selling_terms=True
    )
    #: The price that a table's 0 stands for.
    no_reserve: ClassVar[float] = 0.0
    #: A learner takes a higher number to be stricter. Its numbers are a table's to this power. This is for
    #: arithmetic: to branch on the side, use ``capabilities``.
    exponent: ClassVar[int] = 1

    def mirrored(self, prices: Floats, outside: Floats) -> Floats:
        """Turn this side's prices into a sale's, or a sale's back."""
        return prices

    def as_reserves(self, prices: Floats, outside: Floats) -> Floats:
        """Turn a policy's prices into a sale's reserves. A price of 0 is no reserve."""
        return prices

    def kept(self, outside: Floats) -> Floats:
        """Return what each auction is worth in a sale's terms if it fails."""
        return outside

    def bounds(self, column: str | None, value: float | None) -> tuple[str | None, float | None]:
        """Given the outside value's column and default, return the column and the amount that no reserve may pass."""
        return None, None

    def rounded(self, price: float) -> float:
        """Round a reserve in the way that cannot make an auction fail."""
        return round_down(price)

    def inverted(self, numbers: Floats) -> Floats:
        """Turn a learner's numbers into a table's, or back."""
        return numbers

    def split_menu(self, menu: PriceMenu) -> tuple[PriceMenu, PriceMenu]:
        """Return the allowed prices for a learner to choose among, and those to round its choice to afterwards."""
        return menu, PriceMenu()

    def onto_menu(self, numbers: Floats, menu: PriceMenu, most: float) -> Floats:
        """Round a table's numbers to the second menu of ``split_menu``, but never past ``most``."""
        return numbers

    def straightened(self, top: Floats, second: Floats, cap: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """Return the top two bids as a learner's numbers under a cap, and further points at which curves bend."""
        return np.minimum(top, cap), np.minimum(second, cap), []

    def chart_range(self, low: float, high: float, marks: tuple[float, float], logged: float) -> tuple[float, ...]:
        """Return where a chart of prices starts and ends, and up to where the log may lack bids.

        Most bids lie from ``low`` to ``high``, and the ``marks`` are today's reserve and the proposed one.
        """
        return 0.0, max(high, _CHART_PAST_FLOOR * max(marks)), logged


@dataclass(frozen=True)
class Buying(Side):
    """With o the cost of buying elsewhere, a bid of c saves o - c, and a ceiling of r asks for a saving of o - r."""

    winner: ClassVar[Winner] = "lowest"
    words: ClassVar[Words] = Words(
        floor="ceiling",
        revenue="saving",
        earn="save",
        auction="tender",
        seller="buyer",
        sell="be awarded",
        sold="awarded",
        unsold="failed",
        sell_rate="award rate",
        top_bid="lowest bid",
        under="above",
        lower="higher",
    )
    bidders: ClassVar[tuple[str, ...]] = ("supplier", "contractor", "tenderer", "vendor", "awardee")
    capabilities: ClassVar[SideCapabilities] = SideCapabilities(
        reserve_is_ceiling=True, keeps_the_item=False, has_selling_terms=False
    )
    no_reserve: ClassVar[float] = math.inf
    exponent: ClassVar[int] = -1

    def mirrored(self, prices: Floats, outside: Floats) -> Floats:
        return np.maximum(outside - prices, 0.0)

    def as_reserves(self, prices: Floats, outside: Floats) -> Floats:
        return np.where(prices > 0, self.mirrored(prices, outside), 0.0)

    def kept(self, outside: Floats) -> Floats:
        return np.zeros(len(outside))

    def bounds(self, column: str | None, value: float | None) -> tuple[str | None, float | None]:
        return (column, None) if column else (None, value)

    def rounded(self, price: float) -> float:
        return round_up(price)

    def inverted(self, numbers: Floats) -> Floats:
        return np.divide(1.0, numbers, out=np.zeros(len(numbers)), where=numbers > _TINY)

    def split_menu(self, menu: PriceMenu) -> tuple[PriceMenu, PriceMenu]:
        return PriceMenu(), menu

    def onto_menu(self, numbers: Floats, menu: PriceMenu, most: float) -> Floats:
        raised = menu.rounded_up(numbers, most)
        if numbers.any() and not raised.any():
            raise InputError(
                "limits-conflict",
                f"No price on the ladder or step is as low as {most:g}, the highest ceiling allowed. Add one.",
            )
        return np.where(numbers > 0, raised, 0.0)

    def straightened(self, top: Floats, second: Floats, cap: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """A price is not linear in its reciprocal, so four straight pieces stand in for it."""
        start = np.minimum(np.maximum(second, cap), top)
        return top, second, [start + share * (top - start) for share in (0.25, 0.5, 0.75)]

    def chart_range(self, low: float, high: float, marks: tuple[float, float], logged: float) -> tuple[float, ...]:
        return min(low, marks[1]), max(high, _CHART_PAST_CEILING * max(marks)), 0.0


SELLING = Side()
BUYING = Buying()
#: By what ``--winner`` and a model file call them.
SIDES: dict[str, Side] = {side.winner: side for side in (SELLING, BUYING)}
