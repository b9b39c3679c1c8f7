"""SQL that reads times however they were spelled, as microseconds since 1970 in UTC."""

from __future__ import annotations

from floorwise.core.columns import EPOCH_UNITS
from floorwise.core.errors import InputError
from floorwise.read.database import literal
from floorwise.read.numbers import is_empty
from floorwise.read.raw_table import Field, NeedsEveryRow, RawTable

_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z", " %H:%M:%S%z")
_NAMED = ("%d/%b/%y", "%d/%b/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%Y/%m/%d")
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%g"}
# About the years 1811 and 2286.
_EARLIEST = -5 * 10**15
_LATEST = 10**16


def in_range(ticks: str) -> str:
    """Return SQL that is NULL for a time that no log could have."""
    return f"CASE WHEN {ticks} BETWEEN {_EARLIEST} AND {_LATEST} THEN {ticks} END"


def time_sql(raw: RawTable, column: Field, date_order: str | None) -> str:
    """Return SQL for the column as BIGINT, NULL where a cell is empty or no time."""
    if column.type.startswith(("TIMESTAMP", "DATE")):
        return f"epoch_us({column.sql}::TIMESTAMP)"
    db = raw.db
    text = column.text
    count = f"TRY_CAST({text} AS DOUBLE)"
    direct = column.sql if column.is_numeric or column.type == "VARCHAR" else text
    numeric, present, typical, ends = db.row(
        f"SELECT count({count}), count(*), median(abs({count})), quantile_disc({count}, [0.05, 0.95]) FROM raw WHERE "
        f"NOT {is_empty(column)}"
    )
    counted = _from_count(text, f"TRY_CAST({direct} AS DOUBLE)", typical, ends) if numeric else "NULL"
    if numeric == present:
        return counted
    # Only a time with an offset needs the slow cast that knows time zones.
    in_utc = f"({direct} LIKE '____-__-_____:__:__' OR {direct} LIKE '____-__-_____:__:%Z')"
    iso = (
        f"CASE WHEN {in_utc} THEN epoch_us(TRY_CAST({direct} AS TIMESTAMP)) "
        f"WHEN regexp_matches({text}, '^\\d{{4}}[-/]') THEN epoch_us(TRY_CAST({text} AS TIMESTAMPTZ)) END"
    )
    if not numeric and not db.row(f"SELECT 1 FROM raw WHERE {text} IS NOT NULL AND {iso} IS NULL LIMIT 1"):
        return iso
    # 4.3.2026 and 4-3-2026 become 4/3/2026, commas go, and a zone's name for UTC is dropped.
    tidy = f"regexp_replace({text}, '^(\\d+)[.-](\\w+)[.-](\\d+)[-T]?', '\\1/\\2/\\3 ')"
    tidy = f"trim(regexp_replace(regexp_replace({tidy}, '( GMT| UTC|Z)$', ''), '[,\\s\\p{{Zs}}]+', ' ', 'g'))"
    first = ("%d/%m", "%m/%d")[_month_first(raw, column, tidy, date_order)]
    formats = [day + clock for day in (f"{first}/%y", f"{first}/%Y", *_NAMED) for clock in _CLOCKS]
    spelled = f"epoch_us(try_strptime({tidy}, [{', '.join(map(literal, formats))}]))"
    return f"coalesce({iso}, {spelled}, {counted})"


def _from_count(text: str, count: str, typical: float, ends: list[float]) -> str:
    """Return SQL for a time written as digits: 20260304, a spreadsheet's day number, or an epoch count."""
    digits = f"{typical:.0f}"
    if len(digits) in _COMPACT and 1970 <= int(digits[:4]) <= 2100 and 1 <= int(digits[4:6]) <= 12:
        return f"epoch_us(try_strptime({text}, {literal(_COMPACT[len(digits)])}))"
    if ends[0] >= 36_526 and ends[1] < 55_000:  # the years 2000 to 2050
        return f"TRY_CAST(round(({count} - 25569) * 86400) * 1e6 AS BIGINT)"
    # Files may differ in their unit, so each cell's size settles its own.
    unit = " ".join(f"WHEN abs({count}) < {limit} THEN {unit}" for limit, unit in EPOCH_UNITS)
    return f"TRY_CAST({count} * CASE {unit} ELSE 1e-3 END AS BIGINT)"


def _month_first(raw: RawTable, column: Field, tidy: str, date_order: str | None) -> bool:
    if date_order:
        raw.spelling["date_order"] = date_order
        return date_order == "mdy"
    pattern = literal(r"^(\d{1,2})/(\d{1,2})/\d")
    slashed, days_lead, months_lead, cell, rowid = raw.db.row(
        "SELECT count(a), count_if(a > 12), count_if(b > 12), arg_min(cell, at_row) FILTER (unclear), "
        f"min(at_row) FILTER (unclear) FROM (SELECT rowid AS at_row, {column.text} AS cell, "
        f"TRY_CAST(regexp_extract({tidy}, {pattern}, 1) AS INTEGER) AS a, "
        f"TRY_CAST(regexp_extract({tidy}, {pattern}, 2) AS INTEGER) AS b, "
        "a <> b AND NOT regexp_matches(cell, '^\\d+\\.\\d+\\.') AS unclear FROM raw)"
    )
    if bool(days_lead) != bool(months_lead):
        raw.spelling["date_order"] = "mdy" if months_lead else "dmy"
    elif slashed and "date_order" in raw.spelling and not days_lead:
        return raw.spelling["date_order"] == "mdy"
    if slashed and not (days_lead or months_lead or raw.complete):
        raise NeedsEveryRow
    if cell and bool(days_lead) == bool(months_lead):
        raise InputError(
            "ambiguous-date",
            f"{raw.place(rowid)}: {column.name} is {cell!r}, and the other cells do not settle whether the "
            "day or the month comes first. Pass --date-order dmy or --date-order mdy.",
        )
    return bool(months_lead)
