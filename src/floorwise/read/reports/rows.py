"""A table of dated rows as typed columns with roles. Reports, the ledger's revenue and floor histories start here."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, Ints, Mask, number_rows
from floorwise.core.columns import Categories, Table
from floorwise.core.dates import DAY, NOT_A_TIME
from floorwise.core.errors import InputError
from floorwise.core.numbers import LARGEST_NUMBER
from floorwise.read.columns.cleaning import Reasons
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.numbers import NumberFormat, read_numbers
from floorwise.read.columns.readers import ColumnReader, as_labels
from floorwise.read.columns.survey import Sample, draw_sample
from floorwise.read.columns.times import infer_time_format
from floorwise.read.grouping.hashing import hash_together
from floorwise.read.options import LogOptions
from floorwise.read.reports.labels import Labels, classify_columns
from floorwise.read.reports.repeats import Exports, mark_repeated, mark_restated, mark_subtotals
from floorwise.read.reports.roles import COUNTS, MONEY, PER, SUMS, find_roles, is_in_micros, mark_of_counts
from floorwise.read.sources.cells import Cells, Field, text_at
from floorwise.read.sources.opening import opened
from floorwise.read.sources.raw_table import RawTable
from floorwise.read.sources.remote import fetched

#: AdMob's JSON has these beside its rows.
ABOUT_THE_FILE = ("header.", "footer.")
_CHUNK_ROWS = 1 << 18
_EMPTY = ("", "-")
_QUOTED_CHARACTERS = 60  # of a cell, in a message
_WHOLE = re.compile(r"\d+(\.0)?")  # as a dataframe may write a whole number
_CURRENCY_IN_HEADING = re.compile(r"\((?!CP)([A-Z]{3})\)")  # (EUR), but not (CPM)


@dataclass(eq=False)
class DatedRows:
    """Every row of the files, including those that are left out.

    Attributes
    ----------
    reasons : Reasons
        Which rows are left out, and why.
    roles : dict
        The column of each role.
    numbers : dict
        Each role's values, which are NaN where a cell is empty or cannot be read.
    unreadable : dict
        The rows in which each role's cell holds something that is no amount.
    texts : dict
        Each column that has no role, and the arm.
    labels : Labels
        Which of the ``texts`` tell cells apart.
    """

    raw: RawTable
    cells: Cells
    reasons: Reasons
    sample: Sample
    spelling: NumberFormat
    roles: dict[str, Field]
    timestamps: Ints
    numbers: dict[str, Floats] = field(default_factory=dict)
    unreadable: dict[str, Mask] = field(default_factory=dict)
    texts: dict[str, Categories] = field(default_factory=dict)
    labels: Labels = field(default_factory=Labels)

    @property
    def used(self) -> Ints:
        """The rows that are not left out."""
        return np.flatnonzero(self.reasons.is_used)

    def leave_out(self, reason: str, among_used: Mask) -> None:
        """Leave out those of the used rows."""
        marked = np.zeros(len(self.cells), np.bool_)
        marked[self.used[among_used]] = True
        self.reasons.add(reason, marked)

    def label_table(self, names: Collection[str]) -> Table:
        """Return these columns of the used rows."""
        return Table(len(self.used), {name: self.texts[name][self.used].compacted() for name in names})

    def faults(self) -> dict[int, str]:
        """For each day that has an amount which cannot be read, return where that is and what is wrong."""
        faults = {}
        for role, is_bad in self.unreadable.items():
            rows = np.flatnonzero(is_bad & self.reasons.is_used)
            days, first_of_day = np.unique(self.timestamps[rows] // DAY, return_index=True)
            for day, row in zip(days.tolist(), rows[first_of_day], strict=True):
                faults[day] = self.describe_fault(role, row)
        return faults

    def describe_fault(self, role: str, row: int) -> str:
        """Return the message for a role's cell that cannot be read."""
        column = self.roles[role]
        place = self.raw.place(self.cells.numbers[row])
        text = text_at(self.cells[column], row)[:_QUOTED_CHARACTERS]
        expected = "day" if role == "time" else "amount"
        return f"{place}: {column.name} is {text!r}, which is no {expected}. Mend that row."

    def check_readable(self) -> None:
        """Refuse the files if a used row has an amount that cannot be read."""
        if faults := list(self.faults().values()):
            raise InputError("bad-column", faults[0])

    def check_not_empty(self) -> None:
        """Refuse the files if no row is left."""
        if not self.reasons.is_used.any():
            raise _no_rows(self.raw.name, self.reasons.rows)

    def about_the_file(self, name: str) -> list[Any]:
        """Return what a vendor's JSON says under this key of its header or its footer."""
        column = self.raw.get(name)
        return [] if column is None else self.cells[column].drop_null().to_pylist()

    @property
    def stated_currency(self) -> str | None:
        """The currency that a header names, or the heading of the money."""
        in_header = self.about_the_file("header.localizationSettings.currencyCode")
        headings = " ".join(self.roles[role].name for role in MONEY if role in self.roles)
        stated = sorted({*in_header, *_CURRENCY_IN_HEADING.findall(headings)})
        if len(stated) > 1:
            raise InputError("mixed-currencies", f"{self.raw.name} is in {' and '.join(stated)}. Export it all in one.")
        return next(iter(stated), None)


@contextmanager
def dated_rows(
    source: Any,
    options: LogOptions,
    named: Mapping[str, str | None],
    needed: tuple[str, ...],
    micros: bool | None = None,
    codes: Collection[str] = (),
) -> Iterator[DatedRows]:
    """Read a table of dated rows, and leave out those that hold no data or repeat others.

    Parameters
    ----------
    named : mapping
        The roles to read, each with the heading of its column, or with None to have that found.
    needed : tuple of str
        The roles that must have a column.
    micros : bool, optional
        Whether money is in millionths. By default, its headings and its size decide.
    codes : collection of str
        Columns that are labels, whatever they hold.
    """
    options = options.changed(format="table")
    with fetched(source, options) as local, opened(local, options, skip_copies=False) as raw:
        written = np.array([path.stat().st_mtime for path in local.paths()])

        rows = _read_dates(raw, named, needed)
        _leave_out_undated(rows)
        _read_amounts(rows, micros)
        _read_texts(rows)

        _leave_out_duplicates(rows)
        rows.labels = _find_labels(rows, codes)
        if len(written) > 1:
            _leave_out_restated(rows, written)
        _leave_out_subtotals(rows)
        yield rows


def _no_rows(source: str, left_out: Mapping[str, Mask]) -> InputError:
    counts = ", ".join(f"{rows.sum():,} {reason}" for reason, rows in left_out.items())
    detail = f" These were left out: {counts}." if counts else ""
    return InputError("empty-log", f"{source} has no rows of data.{detail} Check the export.")


def _data_columns(raw: RawTable) -> list[Field]:
    """Return the columns that hold one value for each row."""
    flat = [column for column in raw.columns if not pa.types.is_nested(column.type)]
    return [column for column in flat if not column.name.startswith(ABOUT_THE_FILE)]


def _read_dates(raw: RawTable, named: Mapping[str, str | None], needed: tuple[str, ...]) -> DatedRows:
    """Load every row, find the columns' roles, and read the times."""
    cells = Cells.joined(list(raw.chunks(_CHUNK_ROWS)))
    if not len(cells):
        raise _no_rows(raw.name, {})

    sample = draw_sample(raw, [cells], [])
    spelling = NumberFormat(sample, raw.options.files.decimal)
    roles = find_roles(sample, named, needed)
    times = infer_time_format(sample, roles["time"], raw.options.files.date_order)
    return DatedRows(
        raw=raw,
        cells=cells,
        reasons=Reasons(len(cells), ()),
        sample=sample,
        spelling=spelling,
        roles=roles,
        timestamps=times.read(cells[roles["time"]]),
    )


def _leave_out_undated(rows: DatedRows) -> None:
    """Leave out blank rows, repeated headers and totals. Any other row without a date is an error."""
    is_undated = rows.timestamps == NOT_A_TIME
    for reason, is_filler in filler_rows(rows.cells, _data_columns(rows.raw), [], is_undated).items():
        rows.reasons.add(reason, is_filler)

    unexplained = np.flatnonzero(rows.reasons.is_used & is_undated)
    if len(unexplained):
        raise InputError("bad-column", rows.describe_fault("time", unexplained[0]))
    rows.check_not_empty()


def _read_amounts(rows: DatedRows, micros: bool | None) -> None:
    """Fill in ``numbers`` and ``unreadable``. The counts come first, because reading the revenue draws on them."""
    for role in (*COUNTS, PER, *MONEY):
        column = rows.roles.get(role)
        if column is None:
            continue

        mark = mark_of_counts(rows.sample, column) if role in (*COUNTS, PER) else rows.spelling.mark(column)
        read = read_numbers(rows.cells[column], mark, _EMPTY)
        is_amount = (read.values >= 0) & (read.values < LARGEST_NUMBER)
        values = np.where(is_amount, read.values, np.nan)

        if role == "revenue" and "impressions" in rows.numbers:  # nothing was shown, so nothing can still come in
            values[read.is_empty & (rows.numbers["impressions"] == 0)] = 0.0
        if role in MONEY:
            requests = rows.numbers.get("requests") if role == "revenue" else None
            if micros or (micros is None and is_in_micros(column, values, requests)):
                values /= 1e6

        rows.numbers[role] = values
        rows.unreadable[role] = ~is_amount & ~read.is_empty


def _read_texts(rows: DatedRows) -> None:
    """Fill in ``texts``. In a column of whole numbers, 7 and 7.0 are the same label."""
    columns = {column.name: column for column in _data_columns(rows.raw) if column not in rows.roles.values()}
    if "arm" in rows.roles:
        columns["arm"] = rows.roles["arm"]

    for name, column in columns.items():
        is_whole = column.type == pa.string() and all(map(_WHOLE.fullmatch, rows.sample.texts(column)))
        reader = ColumnReader(column, "category", drops_point_zero=is_whole)
        rows.texts[name] = as_labels([reader.read(rows.cells)])


def _leave_out_duplicates(rows: DatedRows) -> None:
    """Leave out each row that equals an earlier row of its own file."""
    key = hash_together([rows.cells[column] for column in _data_columns(rows.raw)], len(rows.cells))
    if rows.cells.files is not None:
        key = key + rows.cells.files.astype(np.uint64)
    rows.reasons.add("duplicate-row", mark_repeated(key))


def _find_labels(rows: DatedRows, codes: Collection[str]) -> Labels:
    raw = rows.raw
    inputs = raw.options.inputs
    declared = {"arm"}
    declared.update(raw.need(name, "a label").name for name in (*(inputs.features or ()), *(inputs.categorical or ())))
    declared.update(column.name for column in map(raw.get, codes) if column)
    declared.update(raw.need(name, "--exclude").name for name in inputs.exclude or ())

    used = rows.used
    sums = {rows.roles[role].name: values[used] for role, values in rows.numbers.items() if role in SUMS}
    columns = {name: column[used].compacted() for name, column in rows.texts.items()}
    labels = classify_columns(raw.name, columns, rows.timestamps[used], sums, declared)

    for name in labels.cells:
        if name != "arm":
            raw.need(name, "a label")  # raises unless every file has it
    return labels


def _leave_out_restated(rows: DatedRows, written: Floats) -> None:
    """Leave out the days of each file that a later export has again."""
    assert rows.cells.files is not None
    used = rows.used
    timestamps = rows.timestamps[used]
    moment = np.unique(timestamps, return_inverse=True)[1]
    labels = [rows.texts[name].codes[used] for name in (*rows.labels.cells, *rows.labels.of_the_calendar)]
    key = number_rows([moment, *labels], len(used))

    exports = Exports(names=rows.raw.files, written=written, of_row=rows.cells.files[used].astype(np.int64))
    numbers = {role: values[used] for role, values in rows.numbers.items()}
    rows.leave_out("restated", mark_restated(exports, timestamps, key, numbers))


def _leave_out_subtotals(rows: DatedRows) -> None:
    used = rows.used
    labels = {name: rows.texts[name][used] for name in rows.labels.cells}
    sums = [values[used] for role, values in rows.numbers.items() if role in SUMS]
    rows.leave_out("totals-row", mark_subtotals(labels, rows.timestamps[used], sums))
