"""Reading a time in whatever format it was written.

A timestamp is a count of microseconds since 1970 in UTC.
"""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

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
_COMPACT_LENGTHS = (8, 12, 14, 17)  # the digits of 20260304 alone, and with minutes, seconds or milliseconds
_COMPACT_YEARS = (1970, 2100)
#: A count since 1970 is in seconds, milliseconds or microseconds if it is under the first, second or third of these,
#: and else in nanoseconds. Each limit is the year 5138 in its own unit, and 1973 in the next.
_EPOCH_LIMITS = (1e11, 1e14, 1e17)
#: A timestamp must be smaller than this to fit safely in 64 bits.
_MAX_TIMESTAMP = 2.0**62
#: Only so many characters of a cell are parsed as a time.
_MAX_TIME_LENGTH = 100
#: dateutil fills in whatever a text lacks from a default. If these two give the same time, it did not have to.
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
    if len(digits) in _COMPACT_LENGTHS:
        year = int(digits[:4])
        month = int(digits[4:6])
        if _COMPACT_YEARS[0] <= year <= _COMPACT_YEARS[1] and 1 <= month <= 12:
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
            to_microseconds = np.select([size < limit for limit in _EPOCH_LIMITS], [1e6, 1e3, 1.0], 1e-3)
            timestamps = np.round(numbers * to_microseconds)
        return np.where(np.abs(timestamps) < _MAX_TIMESTAMP, timestamps.astype(np.int64), NOT_A_TIME)


def _from_compact(numbers: Floats) -> Floats:
    """Return the timestamps of numbers like 20260304 or 202603041500, with NaN where one is no time."""
    length = np.searchsorted(10.0 ** np.arange(18), numbers, "right")
    # Pad to the 14 digits of YYYYMMDDhhmmss. Milliseconds become decimals.
    padded = np.where(np.isin(length, _COMPACT_LENGTHS), numbers * 10.0 ** (14 - length), 0.0)
    year = padded // 1e10
    month = padded // 1e8 % 100
    day = padded // 1e6 % 100
    hour = padded // 1e4 % 100
    minute = padded // 1e2 % 100
    second = padded % 100

    months_since_1970 = ((year - 1970) * 12 + month - 1).astype(np.int64)
    days_since_1970 = months_since_1970.view("M8[M]").astype("M8[D]").view(np.int64) + day - 1
    time_of_day = np.round(((hour * 60 + minute) * 60 + second) * 1e6)
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (hour < 24) & (minute < 60)
    return np.where(is_valid, days_since_1970 * DAY + time_of_day, np.nan)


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
    """Return the timestamp of a date, which may have a time of day and a zone. With no zone, it is in UTC.

    The result is ``NOT_A_TIME`` if the cell is no date, or is like 03/04/2026 with no ``date_order`` to settle it.
    """
    try:
        return timestamps_of(datetime.fromisoformat(cell))
    except ValueError:
        pass
    try:
        return timestamps_of(_parse_time(" ".join(cell[:_MAX_TIME_LENGTH].split()), date_order))
    except (ValueError, OverflowError):
        return NOT_A_TIME


def timestamps_of(moment: date) -> int:
    """Return the timestamp of a date or a datetime."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _parse_time(cell: str, date_order: str | None) -> datetime:
    """Parse a time in any format, or raise ValueError.

    Minutes and seconds are added apart, so that the slow parser runs once for each hour of a log.
    """
    parts = _TIME.fullmatch(cell)
    assert parts is not None
    hour = _parse_hour(parts["day"], parts["hour"] or "0", parts["half"] or "", parts["zone"] or "", date_order)
    if hour is None:
        raise ValueError(cell)
    minute = int(parts["minute"] or 0)
    second = float((parts["second"] or "0").replace(",", "."))
    return hour + timedelta(minutes=minute, seconds=second)


@lru_cache(maxsize=1 << 14)
def _parse_hour(day: str, hour: str, half: str, zone: str, date_order: str | None) -> datetime | None:
    """Return the start of an hour of a day, or None if the text does not settle it. ``half`` is A or P, or empty."""
    order = date_order or date_order_of(day) or "dmy"
    if order == "unclear" or len(re.findall(r"\d+", day)) < 2:
        return None
    is_year_first = bool(re.match(r"\d{4}", day))
    is_day_first = order == "dmy" and not is_year_first
    am_or_pm = f"{half}M" if half else ""
    text = f"{re.sub('[年月日]', ' ', day)} {hour}:00 {am_or_pm}"
    try:
        readings = {
            parser.parse(text, default=default, dayfirst=is_day_first, yearfirst=is_year_first)
            for default in _UNLIKE_DEFAULTS
        }
    except (ValueError, OverflowError):
        return None

    time_zone = _parse_zone(zone)
    if len(readings) > 1 or time_zone is None:
        return None
    return readings.pop().replace(tzinfo=time_zone)


def _parse_zone(text: str) -> tzinfo | None:
    """Return the zone of text like ``+02:00``, ``GMT +1 (CET)`` or ``Europe/Paris``. No text means UTC."""
    name = re.sub(r" \(.*\)$|(?<=UTC|GMT) ", "", text)
    if name in ("", "Z"):
        return UTC
    if not re.fullmatch(r"\w[\w/+:-]*|[+-][\d:]+", name):  # or dateutil would take it for a path
        return None
    if name.startswith(("+", "-")):
        name = f"UTC{name}"
    return tz.gettz(_ZONES.get(name, name))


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


def on_local_clock(timestamp: int, zone: str | None) -> int:
    """Return a time as the clocks of a zone show it, so that dividing by ``DAY`` gives the day there. None is UTC."""
    if zone is None:
        return timestamp
    moment = _EPOCH + timedelta(seconds=timestamp / 1e6)  # on Windows, fromtimestamp fails before 1970
    offset = moment.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()
    return timestamp + offset // timedelta(microseconds=1)
