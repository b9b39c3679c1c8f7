"""What a model reads from a row: a number, a category, or the hour or weekday of a time."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from floorwise.core.arrays import Codes, Floats
from floorwise.core.columns import Categories, Table, look_up
from floorwise.core.dates import DAY
from floorwise.core.records import Record

Kind = Literal["number", "category", "hour", "weekday"]
#: Time is counted from 1 January 1970, which was a Thursday.
EPOCH_WEEKDAY = 3


class Feature(Record):
    """One input of a model. Hours (0-23) and weekdays (Monday is 0) are in UTC."""

    column: str
    kind: Kind

    @property
    def name(self) -> str:
        """What users see it called."""
        return f"{self.kind}({self.column})" if self.is_clock else self.column

    @property
    def is_clock(self) -> bool:
        """Whether it comes from a time."""
        return self.kind in ("hour", "weekday")

    def numbers(self, table: Table) -> Floats:
        """Read it as numbers, with NaN where missing."""
        if not self.is_clock:
            return table.numbers(self.column)
        times = table.times(self.column)
        timestamps = times.view(np.int64)
        days, time_of_day = np.divmod(timestamps, DAY)
        part = time_of_day // (DAY // 24) if self.kind == "hour" else (days + EPOCH_WEEKDAY) % 7
        return np.where(np.isnat(times), np.nan, part)

    def categories(self, table: Table) -> Categories:
        """Read it as categories."""
        if not self.is_clock:
            return table.categories(self.column)
        return Categories.from_codes(np.nan_to_num(self.numbers(table), nan=-1).astype(np.int32), range(24))


class Vocabulary(Record):
    """The levels of a feature that a model tells apart. Two more slots follow: any other level, and missing."""

    feature: Feature
    levels: list[str]

    @property
    def size(self) -> int:
        """The number of slots."""
        return len(self.levels) + 2

    @cached_property
    def _slot(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels)}

    @cached_property
    def slot_in_lower_case(self) -> dict[str, int]:
        """Where a label goes that is known only in another case. Of several such levels, it takes the first."""
        return {level.lower(): index for index, level in reversed(list(enumerate(self.levels)))}

    def slots(self, table: Table) -> Codes:
        """Return each row's slot."""
        column = self.feature.categories(table)
        other = len(self.levels)
        known = self._slot
        lookup = [look_up(known, level, self.slot_in_lower_case.get(level.lower(), other)) for level in column.levels]
        missing = other + 1
        return np.array([*lookup, missing], np.int32)[column.codes]  # a missing value has the code -1
