"""Reports of daily totals, as ad servers export them. The ledger and ``fit`` both read them here.

Their headings differ by program and by style, their money may be in micros, and a later file may restate a day.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, number_rows
from floorwise.core.columns import Categories, Column, Table, fold, join_columns
from floorwise.core.dates import DAY, NOT_A_TIME
from floorwise.core.errors import InputError
from floorwise.core.numbers import Mark
from floorwise.read.cells import Cells, Field, as_text, text_at
from floorwise.read.columns import as_labels
from floorwise.read.filler import filler_rows
from floorwise.read.headings import HEADINGS, column_for
from floorwise.read.numbers import NumberSpelling, read_numbers
from floorwise.read.opening import opened
from floorwise.read.options import FileOptions, log_options
from floorwise.read.paths import expand
from floorwise.read.raw_table import RawTable
from floorwise.read.remote import fetched
from floorwise.read.roles import OFF
from floorwise.read.survey import Sample, sample_of
from floorwise.read.times import time_spelling

_CHUNK_ROWS = 1 << 18
_TOGETHER = 60  # seconds. Files that were written closer than this were copied, so their last days give their order
_NOTHING = ("", "-")  # a word such as n/a says that a sum is unknown, and is never read as 0
_NAMES_IDS = re.compile(r"(\b|_|(?<=[a-z])(?=[A-Z]))(?i:id|(ad)?unit|code|placement|zone|cell)(\.value)?$")
_FIGURE = re.compile(r"\W{0,3}[\d.,\s]+\W{0,3}|-|n/?a", re.IGNORECASE)
NUMBERS = ("requests", "impressions", "revenue", "floor")


@dataclass(frozen=True)
class Report:
    """A report's rows.

    Attributes
    ----------
    table : Table
        Those of ``HEADINGS`` that it has, under those names, and its other labels under their own.
    dropped : Counter
        The rows that were left out, by reason.
    faults : dict
        For each day that has a row which cannot be read, where that is and what is wrong.
    """

    table: Table
    files: list[str]
    dropped: Counter[str]
    faults: dict[int, str]


def read_report(
    source: Any,
    options: FileOptions,
    names: Mapping[str, str | None],
    micros: bool | None = None,
    needed: str = "revenue",
) -> Report:
    """Read files that have days, and the role that is ``needed``.

    ``names`` has the heading of any role. ``micros`` says that money is in millionths, if the headings do not.
    """
    plain = log_options(options.model_dump(exclude_defaults=True, exclude={"rejects"}) | {"format": "table"})
    with fetched(source, plain) as local:
        is_paths = isinstance(local.source, str | os.PathLike | list | tuple)
        paths = sorted(expand(local.source), key=lambda path: path.stat().st_mtime) if is_paths else []
        written = np.array([path.stat().st_mtime for path in paths] or [0.0])
        batches = np.cumsum(np.diff(written, prepend=0.0) > _TOGETHER).tolist()
        spelling: dict[str, str] = {}
        parts = []
        for at in np.argsort(
            [-path.stat().st_size for path in paths] or [0]
        ):  # the largest settles how dates are written
            with opened(local._replace(source=[paths[at]]) if is_paths else local, plain) as raw:
                if raw.columns:
                    part = _read_file(raw, _roles(raw, names, needed), micros, spelling)
                    parts.append(((batches[at], _last_day(part), at), part))
    if not any(len(part.table) for _, part in parts):
        raise InputError(
            "empty-log", f"{parts[0][1].files[0] if parts else 'The report'} has no rows of data. Check the export."
        )
    return _with_latest_days([part for _, part in sorted(parts, key=lambda pair: pair[0])])


def _last_day(report: Report) -> int:
    return int(report.table.times("date").view(np.int64).max(initial=0))


def _roles(raw: RawTable, names: Mapping[str, str | None], needed: str) -> dict[str, Field]:
    found = {role: column_for(role, raw, names.get(role)) for role in HEADINGS if names.get(role) != OFF}
    roles = {role: column for role, column in found.items() if column}
    options = {"date": "--time", needed: f"--{needed}"}
    return roles | {
        role: raw.need(role, f"a report (name it with {option})")
        for role, option in options.items()
        if role not in roles
    }


def _read_file(raw: RawTable, roles: dict[str, Field], micros: bool | None, spelling: dict[str, str]) -> Report:
    sample = sample_of(raw, raw.chunks(_CHUNK_ROWS), [])
    sample.spelling = spelling
    numbers = NumberSpelling(sample, raw.options.files.decimal)
    times = time_spelling(sample, roles["date"], raw.options.files.date_order)
    labels = {
        column.name: column
        for column in raw.columns
        if column not in roles.values() and not pa.types.is_nested(column.type) and _is_label(sample, column)
    }
    if "arm" in roles:
        labels["arm"] = roles["arm"]
    cells = Cells.joined(list(raw.chunks(_CHUNK_ROWS)))
    ticks = times.read(cells[roles["date"]])
    used = [column for column in raw.columns if column in (*roles.values(), *labels.values())]
    dropped = filler_rows(cells, used, [], ticks == NOT_A_TIME)
    is_data = ~np.any(list(dropped.values()), axis=0)
    for row in np.flatnonzero(is_data & (ticks == NOT_A_TIME))[:1]:
        raise InputError("bad-column", _fault(raw, cells, roles["date"], row, "day"))
    columns: dict[str, Column] = {"date": ticks.view("M8[us]")}
    faults = {}
    for role in (role for role in NUMBERS if role in roles):
        column = roles[role]
        mark = _mark_of_counts(sample, column) if role in ("requests", "impressions") else numbers.mark(column)
        read = read_numbers(cells[column], mark, _NOTHING)
        is_bad = is_data & ~read.is_empty & ~((read.values >= 0) & (read.values < 1e100))
        rows = np.flatnonzero(is_bad)
        for row in rows[np.unique(ticks[rows] // DAY, return_index=True)[1]]:
            faults[int(ticks[row] // DAY)] = _fault(raw, cells, column, row, "amount")
        values = read.values if role == "floor" else np.where(read.is_empty, 0.0, read.values)
        in_micros = role in ("revenue", "floor") and (
            _is_in_micros(column, values, columns.get("requests") if role == "revenue" else None)
            if micros is None
            else micros
        )
        columns[role] = np.where(is_bad, np.nan, values) / (1e6 if in_micros else 1)
    columns |= {name: as_labels([as_text(cells[column])]) for name, column in labels.items()}
    stated = re.search(r"\((?!CP)([A-Z]{3})\)", roles["revenue"].name) if "revenue" in roles else None
    if stated and "currency" not in map(fold, columns):
        columns["currency"] = Categories(np.zeros(len(cells), np.int32), [stated[1]])
    counts = Counter({reason: int(rows.sum()) for reason, rows in dropped.items()})
    return Report(Table(len(cells), columns).take(is_data), raw.files, +counts, faults)


def _mark_of_counts(sample: Sample, column: Field) -> Mark:
    """Counts are whole, so 4.922 and 4,922 are both thousands."""
    return "comma" if any(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text) for text in sample.texts(column)) else "point"


def _fault(raw: RawTable, cells: Cells, column: Field, row: int, what: str) -> str:
    cell = text_at(cells[column], row)[:60]
    return f"{raw.place(cells.numbers[row])}: {column.name} is {cell!r}, which is no {what}. Mend that row."


def _is_label(sample: Sample, column: Field) -> bool:
    """A report's other numbers, such as its eCPM or its match rate, are results. Ids are not."""
    if column.name.startswith(("header.", "footer.")):  # of AdMob's JSON
        return False
    texts = sample.texts(column)
    if _NAMES_IDS.search(column.name) and not any(re.fullmatch(r"\d*[.,]\d*[1-9]\d*", text) for text in texts):
        return True
    return (
        not column.is_numeric
        and 2 * sum(count for text, count in texts.items() if _FIGURE.fullmatch(text)) < texts.total()
    )


def _is_in_micros(column: Field, values: Floats, requests: Any) -> bool:
    """Google's APIs give whole micros, under headings in capitals. Whole yen are told from those by their size."""
    name = column.name.strip()
    amounts = np.nan_to_num(values)
    is_large = amounts.max(initial=0) >= 10_000 and (requests is None or amounts.sum() > 20 * np.nansum(requests))
    is_from_api = name.startswith("Column.") or (is_large and bool(re.fullmatch("[A-Z_]+", name)))
    return "micros" in name.lower() or (is_from_api and not (amounts % 1).any())


def _with_latest_days(parts: list[Report]) -> Report:
    """Join files, the oldest first. One that repeats a row of a day replaces that day of the earlier file."""
    names = list(dict.fromkeys(name for part in parts for name in part.table.columns))
    for part, name in product(parts, names):
        if name not in part.table.columns and len(part.table):
            raise InputError(
                "missing-column", f"{part.files[0]} has no column {name!r}, though other files do. Export all alike."
            )
    parts = [part for part in parts if len(part.table)]
    file = np.repeat(np.arange(len(parts)), [len(part.table) for part in parts])
    table = Table(len(file), {name: join_columns([part.table.columns[name] for part in parts]) for name in names})
    ticks = table.times("date").view(np.int64)
    day = np.unique(ticks // DAY, return_inverse=True)[1]
    labels = (column.codes for column in table.columns.values() if isinstance(column, Categories))
    key = number_rows([np.unique(ticks, return_inverse=True)[1], *labels], len(file))
    latest = np.zeros(key.max() + 1, np.int64)
    np.maximum.at(latest, key, file)
    is_restated = np.isin(day * len(parts) + file, (day * len(parts) + file)[(latest[key] > file) & (ticks % DAY == 0)])
    faults: dict[int, str] = {}
    for at, part in enumerate(parts):
        kept = set((ticks[(file == at) & ~is_restated] // DAY).tolist()) if part.faults else ()
        faults |= {own: fault for own, fault in part.faults.items() if own in kept}
    dropped = sum((part.dropped for part in parts), Counter(restated=int(is_restated.sum())))
    return Report(table.take(~is_restated), [name for part in parts for name in part.files], +dropped, faults)
