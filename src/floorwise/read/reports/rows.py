"""A table of dated rows as typed columns with roles. Reports, the ledger's revenue and floor histories start here."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, Ints, Mask, number_rows
from floorwise.core.columns import Categories, Table
from floorwise.core.dates import DAY, NOT_A_TIME
from floorwise.core.errors import InputError
from floorwise.read.columns.cleaning import Reasons
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.numbers import NumberFormat, read_numbers
from floorwise.read.columns.readers import ColumnReader, as_labels
from floorwise.read.columns.survey import sample_of
from floorwise.read.columns.times import time_format
from floorwise.read.grouping.hashing import hash_together
from floorwise.read.options import LogOptions
from floorwise.read.reports.labels import Labels
from floorwise.read.reports.repeats import repeated, restated, subtotals
from floorwise.read.reports.sums import COUNTS, MONEY, is_in_micros, mark_of_counts, report_roles
from floorwise.read.sources.cells import Cells, Field, text_at
from floorwise.read.sources.opening import opened
from floorwise.read.sources.paths import expand
from floorwise.read.sources.raw_table import RawTable
from floorwise.read.sources.remote import fetched

_CHUNK_ROWS = 1 << 18
_EMPTY = ("", "-")
_WHOLE = re.compile(r"\d+(\.0)?")  # as a dataframe may write one
#: AdMob's JSON has these beside its rows.
ABOUT_THE_FILE = ("header.", "footer.")


@contextmanager
def dated_rows(
    source: Any,
    options: LogOptions,
    named: Mapping[str, str | None],
    needed: tuple[str, ...],
    micros: bool | None = None,
    codes: Collection[str] = (),
) -> Iterator[DatedRows]:
    """Read the roles that are keys of ``named``. ``micros`` says that money is in millionths, if headings do not."""
    options = options.changed(format="table")
    with fetched(source, options) as local, opened(local, options, skip_copies=False) as raw:
        is_paths = isinstance(local.source, str | os.PathLike | list | tuple)
        written = [path.stat().st_mtime for path in expand(local.source)] if is_paths else [0.0]
        yield DatedRows(raw, np.array(written), named, needed, micros, codes)


class DatedRows:
    """Every row of the files. ``reasons`` says which are left out: those with no data, and those that repeat others.

    Attributes
    ----------
    numbers : dict
        Each role's values, which are NaN where a cell is empty or cannot be read.
    texts : dict
        Each column that has no role, and the arm.
    unreadable : dict
        The rows in which each role's cell holds something that is no amount.
    """

    def __init__(
        self,
        raw: RawTable,
        written: Floats,
        named: Mapping[str, str | None],
        needed: tuple[str, ...],
        micros: bool | None,
        codes: Collection[str],
    ) -> None:
        self.raw = raw
        self.cells = Cells.joined(list(raw.chunks(_CHUNK_ROWS)))
        self.reasons = Reasons(len(self.cells), ())
        self.check_not_empty()
        self.sample = sample_of(raw, [self.cells], [])
        self.spelling = NumberFormat(self.sample, raw.options.files.decimal)
        self.roles = report_roles(self.sample, named, needed)
        self.plain = [
            column
            for column in raw.columns
            if not (pa.types.is_nested(column.type) or column.name.startswith(ABOUT_THE_FILE))
        ]
        self.timestamps = self._read_times()
        self.numbers: dict[str, Floats] = {}
        self.unreadable: dict[str, Mask] = {}
        for role in (role for role in (*COUNTS, *MONEY) if role in self.roles):
            self._read_amounts(role, micros)
        others = [column for column in self.plain if column not in self.roles.values()]
        self.texts = {column.name: self._as_labels(column) for column in others}
        if "arm" in self.roles:
            self.texts["arm"] = self._as_labels(self.roles["arm"])

        file = np.zeros(len(self.cells), np.int64) if self.cells.files is None else self.cells.files.astype(np.int64)
        content = hash_together([self.cells[column] for column in self.plain], len(self.cells))
        self.reasons.add("duplicate-row", repeated(content + file.astype(np.uint64)))
        self.labels = self._sorted_labels(codes)
        self._leave_out_repeats(file, written)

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
            for row in rows[np.unique(self.timestamps[rows] // DAY, return_index=True)[1]]:
                faults[int(self.timestamps[row] // DAY)] = self._fault(self.roles[role], row, "amount")
        return faults

    def check_readable(self) -> None:
        """Refuse the files if any such amount is in them."""
        for fault in self.faults().values():
            raise InputError("bad-column", fault)

    def check_not_empty(self) -> None:
        """Refuse the files if no row is left."""
        if not self.reasons.is_used.any():
            counts = ", ".join(f"{rows.sum():,} {reason}" for reason, rows in self.reasons.rows.items())
            left_out = f" These were left out: {counts}." if counts else ""
            raise InputError("empty-log", f"{self.raw.name} has no rows of data.{left_out} Check the export.")

    def about_the_file(self, name: str) -> list[Any]:
        """Return what a vendor's JSON says under this key of its header or its footer."""
        column = self.raw.get(name)
        return [] if column is None else self.cells[column].drop_null().to_pylist()

    @property
    def stated_currency(self) -> str | None:
        """The currency that a header names, or the heading of the money."""
        in_header = self.about_the_file("header.localizationSettings.currencyCode")
        headings = " ".join(self.roles[role].name for role in MONEY if role in self.roles)
        stated = sorted({*in_header, *re.findall(r"\((?!CP)([A-Z]{3})\)", headings)})
        if len(stated) > 1:
            raise InputError("mixed-currencies", f"{self.raw.name} is in {' and '.join(stated)}. Export it all in one.")
        return next(iter(stated), None)

    def _read_times(self) -> Ints:
        time = self.roles["time"]
        timestamps = time_format(self.sample, time, self.raw.options.files.date_order).read(self.cells[time])
        for reason, rows in filler_rows(self.cells, self.plain, [], timestamps == NOT_A_TIME).items():
            self.reasons.add(reason, rows)
        for row in np.flatnonzero(self.reasons.is_used & (timestamps == NOT_A_TIME))[:1]:
            raise InputError("bad-column", self._fault(time, row, "day"))
        self.check_not_empty()
        return timestamps

    def _read_amounts(self, role: str, micros: bool | None) -> None:
        column = self.roles[role]
        mark = mark_of_counts(self.sample, column) if role in COUNTS else self.spelling.mark(column)
        read = read_numbers(self.cells[column], mark, _EMPTY)
        is_amount = (read.values >= 0) & (read.values < 1e100)
        values = np.where(is_amount, read.values, np.nan)
        if role == "revenue" and "impressions" in self.numbers:  # nothing was shown, so nothing can still come in
            values[read.is_empty & (self.numbers["impressions"] == 0)] = 0.0
        if role in MONEY:
            requests = self.numbers.get("requests") if role == "revenue" else None
            values /= 1e6 if (is_in_micros(column, values, requests) if micros is None else micros) else 1
        self.numbers[role] = values
        self.unreadable[role] = ~is_amount & ~read.is_empty

    def _as_labels(self, column: Field) -> Categories:
        was_floated = column.type == pa.string() and all(map(_WHOLE.fullmatch, self.sample.texts(column)))
        return as_labels([ColumnReader(column, "category", drops_point_zero=was_floated).read(self.cells)])

    def _sorted_labels(self, codes: Collection[str]) -> Labels:
        raw = self.raw
        inputs = raw.options.inputs
        declared = [raw.need(name, "a label") for name in (*(inputs.features or ()), *(inputs.categorical or ()))]
        declared += filter(None, map(raw.get, codes))
        excluded = {raw.need(name, "--exclude").name for name in inputs.exclude or ()}
        used = self.used
        sums = {self.roles[role].name: values[used] for role, values in self.numbers.items() if role != "floor"}
        columns = {name: column[used].compacted() for name, column in self.texts.items()}
        names = {"arm", *excluded, *(column.name for column in declared)}
        labels = Labels.of(raw.name, columns, self.timestamps[used], sums, names)
        for name in (name for name in labels.cells if name != "arm"):
            raw.need(name, "a label")  # which every file must have
        return labels

    def _leave_out_repeats(self, file: Ints, written: Floats) -> None:
        if len(written) > 1:
            used = self.used
            names = (*self.labels.cells, *self.labels.of_the_calendar)
            moment = np.unique(self.timestamps[used], return_inverse=True)[1]
            key = number_rows([moment, *(self.texts[name].codes[used] for name in names)], len(used))
            numbers = {role: values[used] for role, values in self.numbers.items()}
            self.leave_out(
                "restated", restated(self.raw.files, written, file[used], self.timestamps[used], key, numbers)
            )
        used = self.used
        labels = {name: self.texts[name][used] for name in self.labels.cells}
        sums = [values[used] for role, values in self.numbers.items() if role != "floor"]
        self.leave_out("totals-row", subtotals(labels, self.timestamps[used], sums))

    def _fault(self, column: Field, row: int, what: str) -> str:
        place = self.raw.place(self.cells.numbers[row])
        return (
            f"{place}: {column.name} is {text_at(self.cells[column], row)[:60]!r}, which is no {what}. Mend that row."
        )
