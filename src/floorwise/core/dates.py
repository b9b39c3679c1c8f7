"""Reading a time however it was spelled. A time is a count of microseconds since 1970 in UTC, called a timestamp."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal

import numpy as np
from dateutil import parser, tz

from floorwise.core.arrays import Floats, Ints
from floorwise.core.errors import InputError

DAY = 86_400_000_000
DAYS_IN_A_MONTH = 30.44
NOT_A_TIME = np.iinfo(np.int64).min

#: What a time that is written as one number counts. ``compact`` is like 20260304, and ``days`` is a spreadsheet's.
Count = Literal["epoch", "days", "compact"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's number for 1 January 1970
_SPREADSHEET_DAYS = (20_000, 73_050)  # its numbers for the years 1954 to 2099
_COMPACT_LENGTHS = (8, 12, 14, 17)
_UNLIKE_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 2))
#: Zones that the time zone database does not list under these names.
_ZONES = {"PST": "UTC-8", "PDT": "UTC-7", "MDT": "UTC-6", "CST": "UTC-6", "CDT": "UTC-5", "EDT": "UTC-4"}
_ZONES |= {"BST": "UTC+1", "CEST": "UTC+2", "JST": "UTC+9"}
_TIME = re.compile(
    r"(?P<day>.*?)(?:[ T,:_-]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[AaPp])\.?[Mm]\b\.?)? ?(?P<zone>.*))?"
)
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")


def count_of(numbers: Floats) -> Count:
    """Return what a column of times that are written as numbers counts."""
    low, typical, high = np.quantile(np.abs(numbers), [0.05, 0.5, 0.95], method="lower")
    digits = f"{typical:.0f}"
    if len(digits) in _COMPACT_LENGTHS and 1970 <= int(digits[:4]) <= 2100 and 1 <= int(digits[4:6]) <= 12:
        return "compact"
    return "days" if _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1] else "epoch"


def from_counts(numbers: Floats, count: Count = "epoch") -> Ints:
    """Return the timestamps of times that are written as numbers. Each epoch count's size settles its own unit."""
    with np.errstate(invalid="ignore", over="ignore"):
        if count == "compact":
            timestamps = _from_compact(numbers)
        elif count == "days":
            timestamps = np.round((numbers - _SPREADSHEET_EPOCH) * 86_400) * 1e6
        else:
            size = np.abs(numbers)
            timestamps = np.round(numbers * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3))
        return np.where(np.abs(timestamps) < 2.0**62, timestamps.astype(np.int64), NOT_A_TIME)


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
    """Return the timestamps of a date, which may have a time of day and a zone. With no zone, it is in UTC.

    The result is ``NOT_A_TIME`` if the cell is no date, or is like 03/04/2026 with no ``date_order`` to settle it.
    """
    try:
        return timestamps_of(datetime.fromisoformat(cell))
    except ValueError:
        pass
    try:
        return timestamps_of(_spelled_time(" ".join(cell[:100].split()), date_order))
    except (ValueError, OverflowError):
        return NOT_A_TIME


def timestamps_of(moment: date) -> int:
    """Return the timestamps of a date or a datetime."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _spelled_time(cell: str, date_order: str | None) -> datetime:
    """Minutes and seconds are added apart, so that the slow parser runs once for each hour of a log."""
    parts = _TIME.fullmatch(cell)
    assert parts is not None
    hour = _full_hour(parts["day"], parts["hour"] or "0", parts["half"] or "", parts["zone"] or "", date_order)
    if hour is None:
        raise ValueError(cell)
    return hour + timedelta(
        minutes=int(parts["minute"] or 0), seconds=float((parts["second"] or "0").replace(",", "."))
    )


@lru_cache(maxsize=1 << 14)
def _full_hour(day: str, hour: str, half: str, zone: str, date_order: str | None) -> datetime | None:
    order = date_order or date_order_of(day) or "dmy"
    if order == "unclear" or len(re.findall(r"\d+", day)) < 2:
        return None
    is_year_first = bool(re.match(r"\d{4}", day))
    text = f"{re.sub('[年月日]', ' ', day)} {hour}:00 {half and half + 'M'}"
    try:
        # dateutil fills in whatever the text lacks. Two defaults show whether it had to.
        readings = {
            parser.parse(text, default=default, dayfirst=order == "dmy" and not is_year_first, yearfirst=is_year_first)
            for default in _UNLIKE_DEFAULTS
        }
    except (ValueError, OverflowError):
        return None
    name = re.sub(r" \(.*\)$|(?<=UTC|GMT) ", "", zone)
    if not re.fullmatch(r"\w[\w/+:-]*|[+-][\d:]+|", name):  # or dateutil would take it for a path
        return None
    place = tz.gettz(_ZONES.get(name) or re.sub(r"^(?=[+-])", "UTC", name)) if name not in ("", "Z") else UTC
    return readings.pop().replace(tzinfo=place) if len(readings) == 1 and place else None


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds(span: str | timedelta, option: str) -> float:
    """Return the length of ``span`` in seconds; ``option`` names it in the error."""
    if isinstance(span, timedelta) and span > timedelta(0):
        return span.total_seconds()
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([smhdw])\s*", str(span).lower())
    if not match or float(match[1]) == 0:
        raise InputError("bad-option", f"{option} is {span!r}. Write a positive number and a unit: 90m, 12h, 7d or 2w.")
    return float(match[1]) * _SECONDS[match[2]]


def microseconds(span: str) -> int:
    """Return the length of a span that is known to be valid, in the unit of a log's times."""
    return round(seconds(span, "A span") * 1e6)
