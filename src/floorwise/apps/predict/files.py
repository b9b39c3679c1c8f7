"""Pricing files of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.read.columns import ColumnReader, Kind, as_column, reading_of
from floorwise.read.database import database, file_literal
from floorwise.read.numbers import NumberReader, spelled_sql
from floorwise.read.options import LogOptions
from floorwise.read.query import filler_rows
from floorwise.read.raw_table import RawTable, load_raw
from floorwise.read.remote import fetched
from floorwise.read.writers import copy_options, write_query


def price_rows(policy: Policy, source: Any, output: PathLike, options: LogOptions) -> int:
    """Write the rows of ``source``, in order and as they came, with a column ``reserve``. Return their count."""
    copy_options(output)
    with fetched(source, options) as local, database(options.resources.memory_limit) as db:
        raw = load_raw(db, local, options.changed(format="table"), skip_copies=False)
        pricing = Pricing.of(raw, policy)
        cells = [
            (column.name, column.sql, column.type == "VARCHAR") for column in raw.fields.values() if not column.is_inner
        ]
        cells += [(name, f"added{at}", at > 0) for at, name in enumerate(pricing.added)]
        # With one column, a blank row is a missing value.
        data = f"NOT coalesce({' OR '.join(f'({test})' for test in filler_rows(raw)[1:])}, false)"
        rows = f"(SELECT * FROM raw WHERE {data if len(raw.fields) > 1 else 'true'})"
        schema = pa.schema([("added0", pa.float64()), ("added1", pa.string())][: len(pricing.added)])
        count = 0
        with pq.ParquetWriter(db.scratch / "priced", schema) as writer:
            for batch in db.batches(f"SELECT {pricing.selected} FROM {rows}", 1 << 17):
                writer.write_batch(pa.record_batch(pricing.price(batch), schema=schema))
                step(f"Priced {(count := count + len(batch)):,} rows")
        write_query(db, cells, f"{rows} POSITIONAL JOIN read_parquet({file_literal(db.scratch / 'priced')})", output)
        return count


@dataclass(frozen=True)
class Pricing:
    """How to read a policy's features from ``raw``, and the names of the columns that it adds."""

    policy: Policy
    readings: dict[str, ColumnReader]
    added: list[str]

    @classmethod
    def of(cls, raw: RawTable, policy: Policy) -> Pricing:
        """Decide from the staged rows."""
        if not raw.fields:
            raise InputError("empty-log", f"{raw.name} is empty. It needs a header row.")
        if raw.get("reserve"):
            raise InputError("bad-file", f"{raw.name} already has a column 'reserve'. Rename or remove it.")
        kinds: dict[str, Kind | None] = {
            feature.column: "time" if feature.is_clock else "category" if feature.kind == "category" else None
            for feature in policy.model.features
        }
        raw.spelling |= policy.training.spelling if policy.training else {}
        numbers = NumberReader(raw, raw.options.files.decimal)
        readings = {}
        for name in policy.features:
            column = raw.need(name, "the model")
            readings[name] = reading_of(raw, column, numbers, kinds.get(name))
            is_unsure = readings[name].kind == "category" or (column.untyped and not raw.complete)
            if is_unsure and kinds.get(name) is None:  # as text, so that the model can name a stray word
                value = spelled_sql(column.text, numbers.mark(column))
                readings[name] = ColumnReader("category", f"coalesce({value}::VARCHAR, {column.text})")
        added = ["reserve"]
        if policy.rules:
            added.append("reserve_rule" if raw.get("rule") else "rule")
        return cls(policy, readings, added)

    @property
    def selected(self) -> str:
        """What to select from ``raw``."""
        return ", ".join(reading.sql for reading in self.readings.values()) or "true"

    def price(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Return the added columns for rows so selected."""
        columns = {
            name: as_column([batch[at]], reading.kind) for at, (name, reading) in enumerate(self.readings.items())
        }
        table = Table(len(batch), columns)
        model = self.policy.rules
        added = [pa.array(self.policy.predict(table), from_pandas=True)]
        if model:
            added.append(pa.array(model.main.names).take(model.main.match(table) % len(model.main.names)))
        return added
