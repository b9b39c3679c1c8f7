"""From the numbers that a model gives to reserve prices."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.records import Price, Record


class Scale(Record):
    """How a number becomes a price: times a column, brought into a range, and then kept under other columns.

    Attributes
    ----------
    multiple_of : str or None
        A column, such as an estimate. Where it is empty, there is no reserve.
    capped_by : list of str
        Columns that the price may not exceed. An empty cell is no cap.
    is_ceiling : bool
        Whether the price is the most that a buyer pays. The number 0 then means as high as the caps allow.
    """

    multiple_of: str | None = None
    capped_by: list[str] = Field(default_factory=list)
    lowest: Price = 0.0
    highest: Price | None = None
    is_ceiling: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys([*filter(None, [self.multiple_of]), *self.capped_by]))

    def base(self, table: Table) -> Floats:
        """Return what each row's number is multiplied by, which is 0 where that is unknown."""
        return np.ones(len(table)) if self.multiple_of is None else np.fmax(table.numbers(self.multiple_of), 0.0)

    def prices(self, numbers: Floats | float, table: Table) -> Floats:
        """Return each row's reserve. A ceiling that nothing bounds is NaN."""
        found = numbers * self.base(table)
        found = np.maximum(np.where(found > 0, found, np.inf) if self.is_ceiling else found, self.lowest)
        found = np.minimum(found, np.inf if self.highest is None else self.highest)
        for name in self.capped_by:
            found = np.fmin(found, np.maximum(table.numbers(name), 0.0))
        return np.where(np.isinf(found), np.nan, found)

    def inverted(self, numbers: Floats) -> Floats:
        """Turn a learner's numbers into a table's, or back.

        A learner takes a higher number to be stricter, so for a ceiling it works with the reciprocal.
        """
        return (
            np.divide(1.0, numbers, out=np.zeros(len(numbers)), where=numbers > 1e-300) if self.is_ceiling else numbers
        )
