"""The values of a column that get new floors, where all others keep today's."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Mask
from floorwise.core.columns import Table
from floorwise.core.records import Record
from floorwise.policy.rules import RuleTable, as_values

#: The standard errors by which a protected value must gain, which leaves a chance of a tenth that it does not.
PROTECTION_Z = 1.28


class Protection(Record):
    """Only rows with one of these ``values`` in the ``column``, in lower case, leave the floors of ``today``."""

    column: str
    values: list[str]
    today: RuleTable

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [self.column, *self.today.used, *(self.today.scale.columns if self.today.scale else ())]

    def covers(self, rows: Table) -> Mask:
        """Mark the rows that get new floors."""
        labels = as_values(rows.categories(self.column))
        has_new_floors: Mask = np.append(np.isin(labels.levels, self.values), False)[labels.codes]
        return has_new_floors
