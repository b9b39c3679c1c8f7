"""Pricing files of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.auction.ascending import buy_now_column
from floorwise.core.columns import fold
from floorwise.core.errors import InputError, Notice
from floorwise.core.outputs import Output
from floorwise.core.prebid_fields import CLOCK_FIELDS
from floorwise.core.progress import step
from floorwise.core.words import counted
from floorwise.policy.policy import Policy, currency_of
from floorwise.read.columns.by_values import time_column
from floorwise.read.columns.readers import Kind
from floorwise.read.columns.survey import Sample, draw_sample
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Cells
from floorwise.read.sources.opening import opened
from floorwise.read.typed_rows import CHUNK_ROWS, RowReader, rows_of
from floorwise.read.writers import copy_options, write_batches

#: How many of the rows that got no reserve the warning names.
_NAMED_ROWS = 10


@dataclass(frozen=True)
class PricedRows:
    """How many rows were written, and a warning if some got no reserve."""

    count: int
    warnings: list[Notice]

    @classmethod
    def of(cls, policy: Policy, count: int, unpriced: int, places: Sequence[str] = ()) -> PricedRows:
        """``places`` are those of the first rows that got no reserve, if their places are known."""
        size_column = _size_column(policy)
        if not (unpriced and size_column):
            return cls(count, [])
        where = ""
        if places:
            where = ": " + "; ".join(places) + ("; ..." if unpriced > len(places) else "")
        message = (
            f"{counted(unpriced, 'row')} got no reserve, since {size_column!r} is no number there{where}. "
            "Write one number in each such cell, or price those rows by hand."
        )
        return cls(count, [Notice("no-estimate", message)])


def price_rows(policy: Policy, source: Any, output: Output, options: LogOptions) -> PricedRows:
    """Write the rows of ``source``, in order and as they came, with a column ``reserve``."""
    copy_options(output.path)
    with opened(source, options.changed(format="table"), skip_copies=False) as raw:
        pricing = Pricing.of(draw_sample(raw, raw.chunks(CHUNK_ROWS), []), policy)
        kept = [column for column in raw.columns if not column.is_inner]
        count = 0
        unpriced_count = 0
        first_unpriced: list[int] = []

        def batches() -> Iterator[list[pa.Array]]:
            nonlocal count, unpriced_count
            for cells in rows_of(raw):
                added = pricing.price(cells)
                unpriced = cells.numbers[added[0].is_null().to_numpy(zero_copy_only=False)]
                first_unpriced.extend(unpriced[: _NAMED_ROWS - len(first_unpriced)].tolist())
                unpriced_count += len(unpriced)
                count += len(cells)
                step(f"Priced {count:,} rows")
                yield [*(cells[column] for column in kept), *added]

        write_batches(raw.db, [*(column.name for column in kept), *pricing.added], batches(), output)
        return PricedRows.of(policy, count, unpriced_count, [*map(raw.place, first_unpriced)])


@dataclass(frozen=True)
class Pricing:
    """How to read a policy's features, and the names of the columns that it adds.

    ``cap`` is a column of the rows that no reserve may pass under the auction's rules, such as a buy-now price.
    """

    policy: Policy
    reader: RowReader
    added: list[str]
    cap: str | None = None

    @classmethod
    def of(cls, sample: Sample, policy: Policy) -> Pricing:
        """Decide from a sample. Where that leaves a spelling open, the log that the policy was fitted on settles it."""
        raw = sample.raw
        if not raw.columns:
            raise InputError("empty-log", f"{raw.name} is empty. It needs a header row.")
        if raw.get("reserve"):
            raise InputError("bad-file", f"{raw.name} already has a column 'reserve'. Rename or remove it.")
        if policy.training:
            sample.spelling |= policy.training.spelling

        added = ["reserve"]
        if policy.rules:
            added.append("reserve_rule" if raw.get("rule") else "rule")

        wanted = _columns_to_read(sample, policy)
        money = policy.money_columns
        mechanism = policy.training.rules if policy.training else None
        cap = buy_now_column(mechanism, [column.name for column in raw.columns]) if mechanism else None
        if cap:
            wanted[cap] = "number"
            money = list(dict.fromkeys([*money, cap]))

        return cls(policy, RowReader.of(sample, wanted, money, currency_of(policy), "the model"), added, cap)

    def price(self, cells: Cells) -> list[pa.Array]:
        """Return the added columns for these rows."""
        read = self.reader.read(cells)
        table = read.only(self.policy.features)
        reserves = self.policy.predict(table)
        if self.cap:
            caps = read.numbers(self.cap)
            reserves = np.where(caps > 0, np.minimum(reserves, caps), reserves)
        if size := _size_column(self.policy):  # a multiple of an unknown size is unknown, unless a limit sets it
            reserves = np.where(np.isnan(read.numbers(size)) & (reserves == 0), np.nan, reserves)
        added = [pa.array(reserves, from_pandas=True)]
        if rules := self.policy.rules:
            names = rules.main.names
            winners = rules.main.match(table) % len(names)  # -1 is the default, whose name comes last
            added.append(pa.array(names).take(winners))
        return added


def _size_column(policy: Policy) -> str | None:
    """Return the column that reserves are multiples of, if there is one."""
    rules = policy.rules
    scale = (rules and rules.main.scale) or policy.seller.scale
    return scale.multiple_of if scale else None


def _columns_to_read(sample: Sample, policy: Policy) -> dict[str, Kind | None]:
    """Return the columns that a policy needs, and the kind of each, or None where the policy does not say."""
    kinds: dict[str, Kind] = dict.fromkeys(policy.seller.contracts.labelled_fields, "category")
    for feature in policy.model.features:
        if feature.is_clock:
            kinds[feature.column] = "time"
        elif feature.kind == "category":
            kinds[feature.column] = "category"
    kinds |= dict.fromkeys(policy.money_columns, "number")

    # A field such as the hour, if the rows lack it, comes from their time.
    raw = sample.raw
    names = policy.features
    clock_fields = {fold(name) for name in CLOCK_FIELDS}
    lacking = [name for name in names if fold(name) in clock_fields and not raw.get(name)]
    if lacking:
        time = raw.get("time") or time_column(sample, raw.columns)
        if time:
            names = [name for name in names if name not in lacking] + [time.name]
            kinds[time.name] = "time"
    return {name: kinds.get(name) for name in names}
