"""Columns of times: deciding how one is spelled, and reading it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Ints
from floorwise.core.dates import DAY, NOT_A_TIME, Count, count_of, date_order_of, from_counts, read_time
from floorwise.core.errors import InputError
from floorwise.core.numbers import plain_float
from floorwise.read.columns.numbers import read_numbers
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Field, as_text, by_text, decoded, is_time

_EARLIEST = -5 * 10**15  # about the year 1811
_LATEST = 10**16  # about 2286
_EARLIEST_EPOCH = 10 * 365 * DAY  # a number that counts less time since 1970 is not clearly a date


@dataclass(frozen=True)
class TimeFormat:
    """Whether a column's days or months come first, and what its plain numbers count, where it has such."""

    date_order: str | None = None
    count: Count | None = None

    def read(self, array: pa.Array) -> Ints:
        """Return each cell's timestamp. They are ``NOT_A_TIME`` if it is empty, or is no time that a log could have."""
        timestamps = _from_iso(array) if self.count is None else None
        if timestamps is None:
            timestamps = self._read_cells(array)
        return np.where((timestamps >= _EARLIEST) & (timestamps <= _LATEST), timestamps, NOT_A_TIME)

    def _read_cells(self, array: pa.Array) -> Ints:
        """Read plain numbers by what they count, and any other cell as text."""
        read_text = partial(read_time, date_order=self.date_order)
        if self.count is None:
            return by_text(array, read_text, np.int64)
        numbers = read_numbers(array)
        from_text = by_text(array, read_text, np.int64) if numbers.is_unreadable.any() else NOT_A_TIME
        return np.where(np.isnan(numbers.values), from_text, from_counts(numbers.values, self.count))


def _from_iso(array: pa.Array) -> Ints | None:
    """Return the timestamps if Arrow alone can read them: stored as times, or in ISO 8601, all or none with a zone."""
    if is_time(array.type):
        return array.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).fill_null(NOT_A_TIME).to_numpy()
    text = decoded(as_text(array))
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text.slice(0, 20).cast(kind)  # Arrow is slow to fail on a whole column
            return text.cast(kind).cast(pa.int64()).fill_null(NOT_A_TIME).to_numpy()
    return None


def infer_time_format(sample: Sample, column: Field, stated_order: str | None) -> TimeFormat:
    """Decide how a column's times are spelled, or ask whether its days or its months come first."""
    if is_time(column.type):
        return TimeFormat()
    if stated_order:
        sample.spelling["date_order"] = stated_order
    return TimeFormat(stated_order or _date_order(sample, column), _count(sample, column))


def share_of_dates(sample: Sample, column: Field) -> float:
    """Return the share of the rows in which a column clearly holds a date. A small number is none."""
    count = None if is_time(column.type) else _count(sample, column)
    timestamps = [TimeFormat(order, count).read(sample[column]) for order in ("dmy", "mdy")]
    return float(np.mean(np.maximum(*timestamps) > (_EARLIEST_EPOCH if count == "epoch" else _EARLIEST)))


def _count(sample: Sample, column: Field) -> Count | None:
    """Return what a column's plain numbers count, or None if it has none."""
    examples = [number for number in map(plain_float, sample.examples(column)) if number is not None]
    if not examples:
        return None
    numbers = np.append(read_numbers(sample[column]).values, examples)
    numbers = numbers[np.isfinite(numbers)]
    return count_of(numbers) if len(numbers) else None


def _date_order(sample: Sample, column: Field) -> str | None:
    """Return the order of day and month that a column's cells prove, or else that of the log's other columns."""
    if column.is_numeric:
        return None
    is_iso = _from_iso(sample[column]) is not None
    orders = set(map(date_order_of, sample.examples(column) if is_iso else sample.texts(column)))
    proven = orders & {"dmy", "mdy"}
    if len(proven) == 1:
        sample.spelling["date_order"] = cast(str, proven.pop())
        return sample.spelling["date_order"]
    if not proven and "date_order" in sample.spelling:
        return sample.spelling["date_order"]
    if "unclear" in orders and (unclear := sample.first(column, lambda text: date_order_of(text) == "unclear")):
        raise InputError(
            "ambiguous-date",
            f"{unclear[0]}: {column.name} is {unclear[1]!r}, and the other cells do not settle whether the day or the "
            "month comes first. Pass --date-order dmy or --date-order mdy.",
        )
    return None
