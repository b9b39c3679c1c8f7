"""Pricing files of rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from floorwise.apps.predict.rows import CHUNK_ROWS, RowReader, rows_of
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.core.prebid_fields import CLOCK_FIELDS
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.read.cells import Cells
from floorwise.read.columns import Kind
from floorwise.read.opening import opened
from floorwise.read.options import LogOptions
from floorwise.read.roles import time_candidates
from floorwise.read.survey import Sample, sample_of
from floorwise.read.writers import copy_options, write_batches


def price_rows(policy: Policy, source: Any, output: Output, options: LogOptions) -> int:
    """Write the rows of ``source``, in order and as they came, with a column ``reserve``. Return their count."""
    copy_options(output.path)
    with opened(source, options.changed(format="table"), skip_copies=False) as raw:
        pricing = Pricing.of(sample_of(raw, raw.chunks(CHUNK_ROWS), []), policy)
        kept = [column for column in raw.columns if not column.is_inner]
        count = 0

        def batches() -> Iterator[list[pa.Array]]:
            nonlocal count
            for cells in rows_of(raw):
                count += len(cells)
                step(f"Priced {count:,} rows")
                yield [*(cells[column] for column in kept), *pricing.price(cells)]

        write_batches(raw.db, [*(column.name for column in kept), *pricing.added], batches(), output)
        return count


@dataclass(frozen=True)
class Pricing:
    """How to read a policy's features, and the names of the columns that it adds."""

    policy: Policy
    reader: RowReader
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
        names = policy.features
        clocks = [name for name in names if fold(name) in map(fold, CLOCK_FIELDS) and not raw.get(name)]
        if clocks and (time := raw.get("time") or next(iter(time_candidates(raw)), None)):
            names = [*(name for name in names if name not in clocks), time.name]
            kinds[time.name] = "time"
        added = ["reserve"]
        if policy.rules:
            added.append("reserve_rule" if raw.get("rule") else "rule")
        currency = (policy.rules and policy.rules.currency) or (policy.training and policy.training.currency) or None
        wanted = {name: kinds.get(name) for name in names}
        return cls(policy, RowReader.of(sample, wanted, policy.money_columns, currency, "the model"), added)

    def price(self, cells: Cells) -> list[pa.Array]:
        """Return the added columns for these rows."""
        table = self.reader.read(cells).only(self.policy.features)
        added = [pa.array(self.policy.predict(table), from_pandas=True)]
        if rules := self.policy.rules:
            added.append(pa.array(rules.main.names).take(rules.main.match(table) % len(rules.main.names)))
        return added
