"""Reading a time however it was spelled. A time is a count of microseconds since 1970 in UTC, called its ticks."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from floorwise.core.arrays import Floats, Ints

DAY = 86_400_000_000
DAYS_IN_A_MONTH = 30.44
NOT_A_TIME = np.iinfo(np.int64).min

#: What a time that is written as one number counts. ``compact`` is like 20260304, and ``days`` is a spreadsheet's.
Count = Literal["epoch", "days", "compact"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's number for 1 January 1970
_SPREADSHEET_DAYS = (20_000, 73_050)  # its numbers for the years 1954 to 2099
_COMPACT_LENGTHS = (8, 12, 14, 17)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_IDLE_WORD = re.compile("(mon|tue|wed|thu|fri|sat|sun).*|st|nd|rd|th|of|at|[年月日]")
#: Zones that the time zone database does not list under these names, in hours ahead of UTC.
_ZONES = {"PST": -8, "PDT": -7, "MDT": -6, "CST": -6, "CDT": -5, "EDT": -4, "BST": 1, "CEST": 2, "JST": 9}
_TIME = re.compile(
    r"(?P<day>.*?)(?:[ T,:_-]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[AaPp])\.?[Mm]\b\.?)? ?(?P<zone>.*))?"
)
_OFFSET = re.compile(r"(?:UTC|GMT|Z)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: \(.*\))?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")


def count_of(numbers: Floats) -> Count:
    """Return what a column of times that are written as numbers counts."""
    low, typical, high = np.quantile(np.abs(numbers), [0.05, 0.5, 0.95], method="lower")
    digits = f"{typical:.0f}"
    if len(digits) in _COMPACT_LENGTHS and 1970 <= int(digits[:4]) <= 2100 and 1 <= int(digits[4:6]) <= 12:
        return "compact"
    return "days" if _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1] else "epoch"


def from_counts(numbers: Floats, count: Count = "epoch") -> Ints:
    """Return the ticks of times that are written as numbers. Each epoch count's size settles its own unit."""
    with np.errstate(invalid="ignore", over="ignore"):
        if count == "compact":
            ticks = _from_compact(numbers)
        elif count == "days":
            ticks = np.round((numbers - _SPREADSHEET_EPOCH) * 86_400) * 1e6
        else:
            size = np.abs(numbers)
            ticks = np.round(numbers * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3))
        return np.where(np.abs(ticks) < 2.0**62, ticks.astype(np.int64), NOT_A_TIME)


def _from_compact(numbers: Floats) -> Floats:
    length = np.searchsorted(10.0 ** np.arange(18), numbers, "right")
    in_full = np.where(np.isin(length, _COMPACT_LENGTHS), numbers * 10.0 ** (14 - length), 0.0)
    month, day, hour, minute = (in_full // 10.0**place % 100 for place in (8, 6, 4, 2))
    months = ((in_full // 1e10 - 1970) * 12 + month - 1).astype(np.int64)
    days = months.view("M8[M]").astype("M8[D]").view(np.int64) + day - 1
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (hour < 24) & (minute < 60)
    return np.where(is_valid, days * DAY + np.round(((hour * 60 + minute) * 60 + in_full % 100) * 1e6), np.nan)


def date_order_of(cell: str) -> Literal["dmy", "mdy", "unclear"] | None:
    """Return the order that a date like 25/03/2026 proves, ``unclear`` for one like 03/04/2026, or else None.

    Those who write 03.04.2026 put the day first, so that is not unclear.
    """
    match = _YEAR_LAST.match(cell)
    if match is None:
        return None
    first = int(match[1])
    second = int(match[3])
    if (first > 12) != (second > 12):
        return "dmy" if first > 12 else "mdy"
    return "unclear" if first != second and first <= 12 and match[2] != "." else None


def read_time(cell: str, date_order: str | None) -> int:
    """Return the ticks of a date, which may have a time of day and a zone. With no zone, it is in UTC.

    The result is ``NOT_A_TIME`` if the cell is no date, or is like 03/04/2026 with no ``date_order`` to settle it.
    """
    try:
        return ticks_of(datetime.fromisoformat(cell))
    except ValueError:
        pass
    try:
        return ticks_of(_spelled_time(" ".join(cell[:100].split()), date_order))
    except (ValueError, KeyError, OSError, OverflowError):  # an unknown zone raises KeyError or OSError
        return NOT_A_TIME


def ticks_of(moment: date) -> int:
    """Return the ticks of a date or a datetime."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _spelled_time(cell: str, date_order: str | None) -> datetime:
    parts = _TIME.fullmatch(cell)
    assert parts is not None
    midnight = _day(parts["day"], date_order)
    if parts["hour"] is None:
        return midnight
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] in "Pp" else 0)
    seconds = float((parts["second"] or "0").replace(",", "."))
    return midnight.replace(hour=hour, minute=int(parts["minute"]), tzinfo=_zone(parts["zone"])) + timedelta(0, seconds)


@lru_cache(maxsize=4096)
def _day(text: str, date_order: str | None) -> datetime:
    """Read a date, or raise ValueError."""
    numbers = re.findall(r"\d+", text)
    words = [word for word in re.findall(r"[^\W\d]+", text.lower()) if not _IDLE_WORD.fullmatch(word)]
    if words:
        (name,) = words
        numbers.insert(1, str(_MONTHS.index(name[:3]) + 1))
    first, second, third = numbers
    if len(first) == 4:
        return datetime(int(first), int(second), int(third))
    order = "dmy" if words else date_order or date_order_of(text) or "dmy"
    if order == "unclear" or len(third) not in (2, 4):
        raise ValueError(text)
    year = datetime.strptime(third, "%y").year if len(third) == 2 else int(third)
    return datetime(year, int(first), int(second)) if order == "mdy" else datetime(year, int(second), int(first))


@lru_cache(maxsize=256)
def _zone(name: str) -> tzinfo:
    if name in _ZONES:
        return timezone(timedelta(hours=_ZONES[name]))
    offset = _OFFSET.fullmatch(name)
    if offset is None:
        return ZoneInfo(name)
    ahead = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
    return timezone(-ahead if offset[1] == "-" else ahead)
