"""Pricing files of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Table, fold
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.core.prebid_fields import CLOCK_FIELDS
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.read.cells import Cells, Field
from floorwise.read.columns import ColumnReader, Kind, as_column, reader_of
from floorwise.read.currencies import Conversion, conversion_of
from floorwise.read.filler import filler_rows
from floorwise.read.layouts import Layout
from floorwise.read.numbers import NumberSpelling
from floorwise.read.opening import opened
from floorwise.read.options import PRICE_UNITS, LogOptions
from floorwise.read.roles import time_candidates
from floorwise.read.survey import Sample, sample_of
from floorwise.read.writers import copy_options, write_batches

_CHUNK_ROWS = 1 << 16


def price_rows(policy: Policy, source: Any, output: Output, options: LogOptions) -> int:
    """Write the rows of ``source``, in order and as they came, with a column ``reserve``. Return their count."""
    copy_options(output.path)
    with opened(source, options.changed(format="table"), skip_copies=False) as raw:
        pricing = Pricing.of(sample_of(raw, raw.chunks(_CHUNK_ROWS), []), policy)
        kept = [column for column in raw.columns if not column.is_inner]
        count = 0

        def batches() -> Iterator[list[pa.Array]]:
            nonlocal count
            for cells in raw.chunks(_CHUNK_ROWS):
                cells = cells.take(np.flatnonzero(~_is_filler(cells, raw.columns)))
                count += len(cells)
                step(f"Priced {count:,} rows")
                yield [*(cells[column] for column in kept), *pricing.price(cells)]

        write_batches(raw.db, [*(column.name for column in kept), *pricing.added], batches(), output)
        return count


def _is_filler(cells: Cells, columns: list[Field]) -> Mask:
    """Mark repeated headers and totals. A blank row is priced, as one whose values are all missing."""
    nothing = np.zeros(len(cells), np.bool_)
    fillers = filler_rows(cells, columns, [], ~nothing) if len(columns) > 1 else {}
    return fillers.get("repeated-header", nothing) | fillers.get("totals-row", nothing)


@dataclass(frozen=True)
class Pricing:
    """How to read a policy's features, by their names, and the names of the columns that it adds.

    Columns of money are brought to the policy's currency by ``money``, and to its unit by dividing by ``unit``.
    """

    policy: Policy
    readers: dict[str, ColumnReader]
    money: Conversion
    unit: float
    added: list[str]

    @classmethod
    def of(cls, sample: Sample, policy: Policy) -> Pricing:
        """Decide from a sample. Where that leaves a spelling open, the log that the policy was fitted on settles it."""
        raw = sample.raw
        if not raw.columns:
            raise InputError("empty-log", f"{raw.name} is empty. It needs a header row.")
        if raw.get("reserve"):
            raise InputError("bad-file", f"{raw.name} already has a column 'reserve'. Rename or remove it.")
        kinds: dict[str, Kind] = dict.fromkeys(policy.seller.contracts.fields, "category")
        for feature in policy.model.features:
            if feature.is_clock or feature.kind == "category":
                kinds[feature.column] = "time" if feature.is_clock else "category"
        kinds |= dict.fromkeys(policy.money_columns, "number")
        sample.spelling |= policy.training.spelling if policy.training else {}
        numbers = NumberSpelling(sample, raw.options.files.decimal)
        names = policy.features
        clocks = [name for name in names if fold(name) in map(fold, CLOCK_FIELDS) and not raw.get(name)]
        if clocks and (time := raw.get("time") or next(iter(time_candidates(raw)), None)):
            names = [*(name for name in names if name not in clocks), time.name]
            kinds[time.name] = "time"
        readers = {name: reader_of(sample, raw.need(name, "the model"), numbers, kinds.get(name)) for name in names}
        added = ["reserve"]
        if policy.rules:
            added.append("reserve_rule" if raw.get("rule") else "rule")
        unit = raw.options.money.price_unit or sample.spelling.get("price_unit")
        money = _conversion(sample, policy, numbers, [readers[name].column for name in policy.money_columns])
        return cls(policy, readers, money, PRICE_UNITS[unit][1], added)

    def price(self, cells: Cells) -> list[pa.Array]:
        """Return the added columns for these rows."""
        columns = {name: as_column([reader.read(cells)], reader.kind) for name, reader in self.readers.items()}
        for name in self.policy.money_columns:
            rates = self.money.rates_for(cells, self.readers[name].column)
            if not np.all(rates > 0):
                raise InputError("mixed-currencies", f"Some rows' {name!r} is in an unknown currency. Pass its --rate.")
            columns[name] = cast(Floats, columns[name]) * rates / self.unit
        table = Table(len(cells), columns)
        table = table.only(self.policy.features)
        added = [pa.array(self.policy.predict(table), from_pandas=True)]
        if rules := self.policy.rules:
            added.append(pa.array(rules.main.names).take(rules.main.match(table) % len(rules.main.names)))
        return added


def _conversion(sample: Sample, policy: Policy, numbers: NumberSpelling, columns: list[Field]) -> Conversion:
    """Find the currencies of these columns of money, and refuse any that has no rate to the policy's."""
    options = sample.raw.options
    own = (policy.rules.currency if policy.rules else None) or (policy.training.currency if policy.training else None)
    if own and options.money.currency not in (None, own):
        raise InputError("currency-mismatch", f"These floors are in {own}. Leave --currency out, and give each --rate.")
    if not columns:
        return Conversion(own, {"": 1.0})
    named = options.money.currency_column
    currency = sample.raw.need(named, "--currency-column") if named else sample.raw.get("currency")
    return conversion_of(
        sample, Layout(options.changed(currency=own or options.money.currency)), numbers, currency, columns
    )
