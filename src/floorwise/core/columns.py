"""The one form that features take inside floorwise: named columns of numbers, categories or times."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from floorwise.core.arrays import Codes, Floats, Ints, Keys, Rows, Times, float_bits, mix, uniform
from floorwise.core.dates import DAY, NOT_A_TIME, from_counts, read_time, timestamps_of
from floorwise.core.errors import InputError, suggestion
from floorwise.core.numbers import MISSING_NUMBER, read_number
from floorwise.core.prebid_fields import CLOCK_FIELDS

#: The column that names the buyer, in rows that are priced for each buyer.
BIDDER = "bidder"
#: Text that a spreadsheet would run as a formula, or that looks like the guard for one: a quote in front.
FORMULA = re.compile("'*[=+@\t\r-]")

#: In the order in which they follow 1 January 1970, which was a Thursday.
_WEEKDAYS = ("thu", "fri", "sat", "sun", "mon", "tue", "wed")
#: Text of up to this many digits may be a date such as 20260304. More digits are a count since 1970.
_DATE_DIGITS = 8


@dataclass(frozen=True)
class Categories:
    """A column of labels. ``codes`` index the sorted ``levels``, and -1 is a missing value.

    An array with an entry for each level often gets one more at its end, which the code -1 then picks.
    """

    codes: Codes
    levels: list[str]

    @classmethod
    def from_codes(cls, codes: Any, values: Iterable[object]) -> Categories:
        """Build from codes into any values. Values with the same label merge, so 3 and "3" are one."""
        labels = [label(value) for value in values]
        levels = sorted({text for text in labels if text is not None})
        position: dict[str | None, int] = {level: index for index, level in enumerate(levels)}
        return cls(_recode(codes, [position.get(text, -1) for text in labels]), levels)

    @classmethod
    def from_values(cls, values: Sequence[object]) -> Categories:
        """Build from one value per row."""
        seen: dict[object, int] = {}
        codes = np.fromiter((seen.setdefault(value, len(seen)) for value in values), np.int32, len(values))
        return cls.from_codes(codes, seen)

    def compacted(self) -> Categories:
        """Return the column without the levels that no row has."""
        used = np.zeros(len(self.levels) + 1, np.bool_)
        used[self.codes] = True
        used = used[:-1]
        if used.all():
            return self
        new_codes = np.append(np.cumsum(used) - 1, -1).astype(np.int32)
        return Categories(new_codes[self.codes], [self.levels[at] for at in np.flatnonzero(used)])

    def keeping(self, labels: Iterable[str]) -> Categories:
        """Return the column with every other label counted as missing."""
        known = dict.fromkeys(labels, 1)
        kept = [at if look_up(known, level, 0) else -1 for at, level in enumerate(self.levels)]
        return Categories(_recode(self.codes, kept), self.levels)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> Categories:
        return Categories(self.codes[rows], self.levels)


Column = Floats | Times | Categories


def _recode(codes: Any, new_codes: list[int]) -> Codes:
    """Replace each code by its entry in ``new_codes``. A missing value stays missing."""
    return np.array([*new_codes, -1], np.int32)[codes]


def label(value: object) -> str | None:
    """Return the text that a category is known by, whichever type a file or dataframe gave it."""
    if isinstance(value, str):
        text = value.strip().replace("\N{NO-BREAK SPACE}", " ")
        if text.lower() in ("true", "false"):
            return text.lower()
        return text or None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def respelled(text: str) -> str:
    """Return the other way in which files write a whole number: 7.0 for 7, and 7 for 7.0. Other text stays as it is."""
    whole = text.removesuffix(".0")
    if not whole.removeprefix("-").isdecimal():
        return text
    return whole if text.endswith(".0") else f"{text}.0"


def look_up(known: Mapping[str, int], text: str, absent: int) -> int:
    """Return what a label is known as, under its own spelling or else the other."""
    return known[text] if text in known else known.get(respelled(text), absent)


@lru_cache(maxsize=8192)
def fold(name: str) -> str:
    """Return what is compared of a column's name, so that ``Ad Unit Code`` and ``ad_unit_code`` are ``adUnitCode``."""
    return re.sub(r"[\s_-]+", "", name.casefold()) or name


def is_missing(value: object) -> bool:
    """Return whether a cell is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_times(column: Column) -> bool:
    """Return whether a column holds times."""
    return not isinstance(column, Categories) and column.dtype.kind == "M"


@dataclass(frozen=True)
class Table:
    """Columns of equal length, or else one SciPy CSR matrix in ``sparse``."""

    length: int
    columns: dict[str, Column] = field(default_factory=dict)
    sparse: Any = None

    def __len__(self) -> int:
        return self.length

    def take(self, rows: Rows) -> Table:
        """Return those rows."""
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(np.arange(self.length)[rows])
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Table(length, columns, None if self.sparse is None else self.sparse[rows])

    def with_columns(self, columns: dict[str, Column]) -> Table:
        """Return the table with these columns added or replaced."""
        return Table(self.length, self.columns | columns, self.sparse)

    def only(self, names: Iterable[str]) -> Table:
        """Return the table with just these columns."""
        return Table(self.length, {name: self.column(name) for name in names}, self.sparse)

    def row_hashes(self) -> Keys:
        """Hash each row's content."""
        if self.sparse is not None:
            # Rows that differ almost surely differ along a random direction.
            direction = uniform(np.arange(self.sparse.shape[1], dtype=np.uint64), 0)
            return float_bits(self.sparse @ direction)
        hashes = np.zeros(self.length, np.uint64)
        for column in self.columns.values():
            values = column.codes if isinstance(column, Categories) else column
            hashes = mix(hashes, float_bits(values.astype(np.float64)))
        return hashes

    def column(self, name: str) -> Column:
        """Return a column, matching its name whatever the case. A column of times stands in for the clock's fields."""
        if name in self.columns:
            return self.columns[name]
        for known, column in self.columns.items():
            if fold(known) == fold(name):
                return column
        time = next(filter(is_times, self.columns.values()), None)
        if time is not None and fold(name) in map(fold, CLOCK_FIELDS):
            return clock_labels(name, np.asarray(time, "M8[us]"))
        raise InputError(
            "missing-column",
            f"The column {name!r} is needed, and these rows lack it. {suggestion(name, self.columns)}",
        )

    def numbers(self, name: str) -> Floats:
        """Return a column as numbers, with NaN where one is missing or infinite."""
        column = self.column(name)
        if isinstance(column, Categories):
            return np.array([*(_label_as_number(level, name) for level in column.levels), np.nan])[column.codes]
        if is_times(column):
            raise InputError("bad-feature", f"The column {name!r} holds times, where numbers are needed.")
        values = np.asarray(column, np.float64)
        return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values

    def categories(self, name: str) -> Categories:
        """Return a column as categories."""
        column = self.column(name)
        if isinstance(column, Categories):
            return column
        values, codes = np.unique(column, return_inverse=True)
        return Categories.from_codes(codes, values.tolist())

    def times(self, name: str) -> Times:
        """Return a column as UTC times, with NaT where one is missing."""
        column = self.column(name)
        if isinstance(column, Categories):
            return as_times([*column.levels, None], name)[column.codes]
        if is_times(column):
            return np.asarray(column, "M8[us]")
        return from_counts(np.asarray(column, np.float64)).view("M8[us]")


def clock_labels(name: str, times: Times) -> Categories:
    """Return each time's ``hourOfDay``, from 0, or its ``dayOfWeek``, such as ``mon``."""
    timestamps = times.view(np.int64)
    if fold(name) == fold(CLOCK_FIELDS[0]):
        hour = timestamps % DAY * 24 // DAY
        return Categories.from_codes(np.where(np.isnat(times), -1, hour), range(24))
    weekday = timestamps // DAY % 7
    return Categories.from_codes(np.where(np.isnat(times), -1, weekday), _WEEKDAYS)


def join_columns(parts: list[Any]) -> Any:
    """Return columns of one kind, end to end."""
    if not isinstance(parts[0], Categories):
        return np.concatenate(parts)
    parts = on_shared_levels(parts)
    return Categories(np.concatenate([part.codes for part in parts]), parts[0].levels)


def on_shared_levels(parts: list[Categories]) -> list[Categories]:
    """Return the same labels with one list of levels, after which any of their rows are quick to join."""
    if all(part.levels is parts[0].levels for part in parts):
        return parts
    levels = sorted({level for part in parts for level in part.levels})
    place = {level: index for index, level in enumerate(levels)}

    def codes(part: Categories) -> Codes:
        if part.levels == levels:
            return part.codes
        return _recode(part.codes, [place[level] for level in part.levels])

    return [Categories(codes(part), levels) for part in parts]


def take_or_missing(column: Any, rows: Ints) -> Any:
    """Return those rows of a column. The row -1 is a missing label, NaN or false."""
    if isinstance(column, Categories):
        return Categories(np.append(column.codes, np.int32(-1))[rows], column.levels)
    return np.append(column, np.nan if column.dtype.kind == "f" else False)[rows]


def _label_as_number(text: str, name: str) -> float:
    if text in ("true", "false"):
        return float(text == "true")
    value = np.nan if text.lower() in MISSING_NUMBER else read_number(text, None)
    if value is None:
        raise InputError(
            "bad-feature", f"The column {name!r} must hold numbers, but has {text!r}. Mend or empty that cell."
        )
    return value if np.isfinite(value) else np.nan


def as_times(values: Sequence[object], name: str) -> Times:
    """Read datetimes, dates, counts since 1970 and text as UTC. A time without a zone is taken to be UTC."""

    def to_timestamp(value: object) -> int:
        if is_missing(value):
            return NOT_A_TIME
        if isinstance(value, numbers.Real) or (
            isinstance(value, str) and value.isdecimal() and len(value) > _DATE_DIGITS
        ):
            return int(from_counts(np.array([float(value)]))[0])
        timestamp = timestamps_of(value) if isinstance(value, date) else read_time(str(value), None)
        if timestamp == NOT_A_TIME:
            raise InputError(
                "bad-feature", f"The column {name!r} has {value!r}. Write times like 2026-03-04T15:00:00Z."
            )
        return timestamp

    return np.array([to_timestamp(value) for value in values], np.int64).view("M8[us]")


def period(time: Times | None) -> tuple[str | None, str | None]:
    """Return the first and last time as ISO 8601 text."""
    if time is None or not len(time):
        return None, None
    return f"{time.min().astype('M8[s]')}Z", f"{time.max().astype('M8[s]')}Z"


def unguarded(cell: str) -> str:
    """Return a CSV cell without the quote that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def distinct_names(names: Iterable[str]) -> list[str]:
    """Return each column's name once, at its first place and in its last spelling."""
    return list({fold(name): name for name in names}.values())
