"""From the numbers that a model gives to reserve prices."""

from __future__ import annotations

import numpy as np
from pydantic import Field, field_validator

from floorwise.auction.sides import SIDES, Side, Winner
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.prices import at_rate
from floorwise.core.records import Price, Record
from floorwise.core.words import plain_number
from floorwise.policy.steps import Steps

#: A product that lies within the share ``FLOAT_ERROR`` of a whole number of millionths stands for that number.
MILLIONTHS = 1e6
FLOAT_ERROR = 1e-15


class Scale(Record):
    """How a number becomes a price: times a column, brought into a range, and then kept under other columns.

    Attributes
    ----------
    multiple_of : str or None
        A column, such as an estimate. Where it is empty, there is no reserve.
    capped_by : list of str
        Columns that the price may not exceed. An empty cell is no cap.
    steps : str or None
        The ``Steps`` that the price is at last rounded down to. A ceiling is first rounded up to them.
    winner : {"highest", "lowest"}
        With ``lowest``, the price is the most that a buyer pays, and the number 0 means as high as the caps allow.
    """

    multiple_of: str | None = None
    capped_by: list[str] = Field(default_factory=list)
    lowest: Price = 0.0
    highest: Price | None = None
    steps: str | None = None
    winner: Winner = "highest"

    @field_validator("steps")
    @classmethod
    def _check_steps(cls, steps: str | None) -> str | None:
        return steps if steps and Steps.of(steps) else None

    @property
    def side(self) -> Side:
        """Whose reserves its prices are."""
        return SIDES[self.winner]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys([*filter(None, [self.multiple_of]), *self.capped_by]))

    @property
    def is_plain(self) -> bool:
        """Whether its numbers are a seller's prices, which only a range can change."""
        return not self.columns and not self.side.capabilities.reserve_is_ceiling

    def with_prices_times(self, rate: float) -> Scale:
        """Return the scale in another currency or unit."""
        changes: dict[str, object] = {"lowest": at_rate(self.lowest, rate)}
        if self.highest is not None:
            changes["highest"] = at_rate(self.highest, rate)
        if self.steps:
            steps = Steps.of(self.steps)
            changes["steps"] = ",".join(
                f"{plain_number(at_rate(start, rate))}:{plain_number(at_rate(size, rate))}"
                for start, size in zip(steps.starts.tolist(), steps.sizes.tolist(), strict=True)
            )
        return self.model_copy(update=changes)

    def base(self, table: Table) -> Floats:
        """Return what each row's number is multiplied by, which is 0 where that is unknown."""
        return np.ones(len(table)) if self.multiple_of is None else np.fmax(table.numbers(self.multiple_of), 0.0)

    def prices(self, numbers: Floats | float, table: Table) -> Floats:
        """Return each row's reserve. A ceiling that nothing bounds is NaN.

        ``exports/sql_tree.py`` and ``exports/onnx/models.py`` take the same steps, and must change with this.
        """
        steps = Steps.of(self.steps) if self.steps else None
        prices = numbers * self.base(table)
        if self.multiple_of and not steps:
            prices = np.where(numbers == 1, prices, _without_float_error(prices))
        if steps and self.side.capabilities.reserve_is_ceiling:
            prices = steps.up(prices)
        prices = np.where(prices > 0, prices, self.side.no_reserve)

        # The caps come last, so they outrank the lowest price.
        prices = np.maximum(prices, self.lowest)
        prices = np.minimum(prices, np.inf if self.highest is None else self.highest)
        for name in self.capped_by:
            prices = np.fmin(prices, np.maximum(table.numbers(name), 0.0))

        prices = np.where(np.isinf(prices), np.nan, prices)
        return steps.down(prices) if steps else prices


def _without_float_error(products: Floats) -> Floats:
    """Turn 1.1 times 1000 into 1100, where floats give 1100.0000000000002 and would turn a bid of 1100 away."""
    clean = np.floor(products * MILLIONTHS + 0.5) / MILLIONTHS
    return np.where(np.isclose(clean, products, rtol=FLOAT_ERROR, atol=0), clean, products)
