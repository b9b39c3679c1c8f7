"""Tables that come with a log: rows to price, in the terms of the log, and small tables of floors or limits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.read.columns.currencies import Conversion, infer_price_conversion
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.numbers import NumberFormat
from floorwise.read.columns.readers import ColumnReader, Kind, as_column, choose_reader
from floorwise.read.columns.survey import Sample
from floorwise.read.options import PRICE_UNITS, log_options
from floorwise.read.sources.batches import open_file, open_frame
from floorwise.read.sources.cells import Cells, Field, by_text
from floorwise.read.sources.duck import database
from floorwise.read.sources.raw_table import RawTable

CHUNK_ROWS = 1 << 16


def rows_of(raw: RawTable) -> Iterator[Cells]:
    """Yield the rows in order, without repeated headers and totals. A blank row stays, as one with nothing known."""
    for cells in raw.chunks(CHUNK_ROWS):
        is_kept = np.ones(len(cells), np.bool_)
        fillers = filler_rows(cells, raw.columns, [], suspects=is_kept) if len(raw.columns) > 1 else {}
        for reason, rows in fillers.items():
            if reason != "blank-row":
                is_kept &= ~rows
        yield cells.take(np.flatnonzero(is_kept))


def text_rows(
    source: Path | pa.Table, encoding: str | None, most: int
) -> tuple[str, list[str], list[tuple[str, list[str]]]]:
    """Return a small table's name, its headings, and each row's place and cells as text.

    Blank rows and columns with no heading are left out. The reading stops once it has ``most`` rows.
    """
    options = log_options({"format": "table", "encoding": encoding})
    with database() as db:
        if isinstance(source, Path):
            raw = RawTable(db, options, [str(source)], [open_file(db, source, 0, options.files)])
        else:
            raw = RawTable(db, options, ["The dataframe"], [open_frame(db, source)])
        columns = [column for column in raw.columns if not column.is_unnamed]
        rows = []
        for cells in rows_of(raw):
            texts = [by_text(cells[column], str, object) for column in columns]
            for number, *row in zip(cells.numbers.tolist(), *texts, strict=True):
                if any(row):
                    rows.append((raw.place(number), row))
            if len(rows) >= most:
                break
    return raw.name, [raw.need(column.name, "a table").name for column in columns], rows


@dataclass(frozen=True)
class RowReader:
    """How to read some columns, by their names.

    The ``money_columns`` are brought to the wanted currency by ``money``, and to its unit by dividing by ``unit``.
    """

    readers: dict[str, ColumnReader]
    money_columns: list[str]
    money: Conversion
    unit: float

    @classmethod
    def of(
        cls,
        sample: Sample,
        kinds: Mapping[str, Kind | None],
        money_columns: list[str],
        currency: str | None,
        needed_by: str,
    ) -> RowReader:
        """Decide from a sample how to read each column as that kind, or with None, as whatever it holds."""
        raw = sample.raw
        numbers = NumberFormat(sample, raw.options.files.decimal)
        readers = {
            name: choose_reader(sample, raw.need(name, needed_by), numbers, kind) for name, kind in kinds.items()
        }
        unit = raw.options.money.price_unit or sample.spelling.get("price_unit")
        money = _conversion(sample, currency, numbers, [readers[name].column for name in money_columns])
        return cls(readers, money_columns, money, PRICE_UNITS[unit][1])

    def read(self, cells: Cells) -> Table:
        """Return the columns of these rows."""
        columns = {name: as_column([reader.read(cells)], reader.kind) for name, reader in self.readers.items()}
        for name in self.money_columns:
            amounts = cast(Floats, columns[name])
            rates = self.money.rates_for(cells, self.readers[name].column)
            if not np.all((rates > 0) | np.isnan(amounts)):  # an empty cell needs no currency
                raise InputError("mixed-currencies", f"Some rows' {name!r} is in an unknown currency. Pass its --rate.")
            columns[name] = amounts * rates / self.unit
        return Table(len(cells), columns)


def _conversion(sample: Sample, own: str | None, numbers: NumberFormat, columns: list[Field]) -> Conversion:
    """Find the currencies of these columns of money, and refuse any that has no rate to the floors' ``own``."""
    options = sample.raw.options
    if own and options.money.currency not in (None, own):
        raise InputError("currency-mismatch", f"These floors are in {own}. Leave --currency out, and give each --rate.")
    if not columns:
        return Conversion(own, {"": 1.0})
    named = options.money.currency_column
    currency = sample.raw.need(named, "--currency-column") if named else sample.raw.get("currency")
    return infer_price_conversion(
        sample, Layout(options.changed(currency=own or options.money.currency)), numbers, currency, columns
    )
