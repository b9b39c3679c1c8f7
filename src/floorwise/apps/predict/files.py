"""Pricing files of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Mask
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.read.cells import Cells, Field
from floorwise.read.columns import ColumnReader, Kind, as_column, reader_of
from floorwise.read.filler import filler_rows
from floorwise.read.numbers import NumberSpelling
from floorwise.read.options import LogOptions
from floorwise.read.reading import opened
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
    """How to read a policy's features, by their names, and the names of the columns that it adds."""

    policy: Policy
    readers: dict[str, ColumnReader]
    added: list[str]

    @classmethod
    def of(cls, sample: Sample, policy: Policy) -> Pricing:
        """Decide from a sample. Where that leaves a spelling open, the log that the policy was fitted on settles it."""
        raw = sample.raw
        if not raw.columns:
            raise InputError("empty-log", f"{raw.name} is empty. It needs a header row.")
        if raw.get("reserve"):
            raise InputError("bad-file", f"{raw.name} already has a column 'reserve'. Rename or remove it.")
        kinds: dict[str, Kind] = {}
        for feature in policy.model.features:
            if feature.is_clock or feature.kind == "category":
                kinds[feature.column] = "time" if feature.is_clock else "category"
        sample.spelling |= policy.training.spelling if policy.training else {}
        numbers = NumberSpelling(sample, raw.options.files.decimal)
        readers = {
            name: reader_of(sample, raw.need(name, "the model"), numbers, kinds.get(name)) for name in policy.features
        }
        added = ["reserve"]
        if policy.rules:
            added.append("reserve_rule" if raw.get("rule") else "rule")
        return cls(policy, readers, added)

    def price(self, cells: Cells) -> list[pa.Array]:
        """Return the added columns for these rows."""
        columns = {name: as_column([reader.read(cells)], reader.kind) for name, reader in self.readers.items()}
        table = Table(len(cells), columns)
        added = [pa.array(self.policy.predict(table), from_pandas=True)]
        if rules := self.policy.rules:
            added.append(pa.array(rules.main.names).take(rules.main.match(table) % len(rules.main.names)))
        return added
