"""Where rows wait and parts are worked on. The local engine spills to disk; Spark has one of its own."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Sums
from floorwise.core.compiled import in_order
from floorwise.core.dataset import Store, add_sums
from floorwise.core.progress import step
from floorwise.read.batches import Scan, by_part, scan
from floorwise.read.grouping import Grouping
from floorwise.read.hashing import few_labels
from floorwise.read.raw_table import RawTable
from floorwise.read.schema import LogSchema
from floorwise.read.spill import Spill

T = TypeVar("T")
Grouper = Callable[[list[pa.RecordBatch]], tuple[Auctions, Grouping]]


class Engine(Protocol):
    """The two passes of reading."""

    def scan(self, raw: RawTable, schema: LogSchema) -> Scan:
        """Clean every row, and keep the results."""

    def group(self, grouper: Grouper) -> tuple[Store, list[Grouping]]:
        """Bring together the rows of each range of ids, and keep what ``grouper`` makes of them."""


def rows_per_part(schema: LogSchema) -> int:
    """Return how many rows to group at once."""
    return int(np.clip(schema.options.resources.memory_limit // (1500 + 60 * len(schema.columns)), 2000, 1 << 20))


class LocalEngine:
    """One machine. A log of one part stays in memory."""

    def scan(self, raw: RawTable, schema: LogSchema) -> Scan:
        size = rows_per_part(schema)
        tally = Scan()
        # Small parts are quicker to group, as long as each batch still gives each of them a good many rows.
        parts = max(raw.expected_rows // size, min(raw.expected_rows >> 18, 48))
        self._spill = Spill(parts + 1) if parts else None
        self._workers = max(schema.options.resources.memory_limit // 10**9, 2)
        self._batches: dict[int, pa.RecordBatch] = {}
        if schema.options.files.rejects:
            raw.db.run("CREATE OR REPLACE TABLE rejected (number BIGINT, reason VARCHAR)")
        for files, query in [([0], None)] if raw.complete else raw.streams():
            before = tally.rows
            sql = f"WITH raw AS ({query}) " * bool(query) + schema.query.sql
            with raw.blaming(files):
                batches = _numbered(raw.db.batches(sql, min(size, 1 << 18)))
                for dropped, found in in_order(
                    partial(self._take, schema, len(files) == 1, before), batches, self._workers
                ):
                    if schema.options.files.rejects:
                        note_rejects(raw, tally.rows + np.arange(found.rows), dropped)
                    if tally.add(found).rows >> 23 > (tally.rows - found.rows) >> 23:
                        step(f"Read {tally.rows:,} rows")
            for file in files if query else ():
                raw.counts[file] = tally.by_file[file]
        return tally

    def _take(
        self, schema: LogSchema, is_one_file: bool, before: int, item: tuple[int, pa.RecordBatch]
    ) -> tuple[pa.Array, Scan]:
        rows, dropped, found = scan(item[1], schema, item[0] if is_one_file else -1, before + item[0])
        if self._spill is None:
            self._batches[before + item[0]] = rows
            return dropped, found
        self._batches[0] = rows.take(np.arange(0))  # for a part that gets no rows
        for index, column in enumerate(rows.columns):
            if pa.types.is_string(column.type) and (coded := few_labels(column)) is not None:
                rows = rows.set_column(index, rows.schema.names[index], coded)
        order, starts = by_part(rows["id"].to_numpy().view(np.uint64), len(self._spill))
        rows = rows.take(order)
        for index in np.flatnonzero(np.diff(starts)).tolist():
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_batch(rows.slice(starts[index], starts[index + 1] - starts[index]))
            self._spill.add(index, sink.getvalue())
        return dropped, found

    def group(self, grouper: Grouper) -> tuple[Store, list[Grouping]]:
        rows = self._spill
        if rows is None:
            part, found = grouper([self._batches[first] for first in sorted(self._batches)])
            return in_memory(part), [found]
        kept = Spill(len(rows))

        def one(index: int) -> Grouping:
            part, found = grouper(
                [pa.ipc.open_stream(each).read_next_batch() for each in rows.read(index)] or [self._batches[0]]
            )
            kept.add(index, pickle.dumps(part, 5))
            return found

        groupings = list(_each_part(one, len(rows), self._workers, "Grouping bids into auctions"))
        return _LocalStore(lambda index: pickle.loads(kept.read(index)[0]), len(kept), self._workers), groupings


def in_memory(part: Auctions) -> Store:
    """Return a store of one part."""
    return _LocalStore(lambda _: part, 1, 1)


def note_rejects(raw: RawTable, numbers: np.ndarray, reasons: pa.Array) -> None:
    """Add to the table ``rejected`` the rows that have a reason."""
    raw.db.connection.register("noted", pa.table({"number": numbers, "reason": reasons}).drop_null())
    raw.db.run("INSERT INTO rejected SELECT * FROM noted")


def _each_part(work: Callable[[int], T], count: int, workers: int, what: str) -> Iterator[T]:
    """Yield each part's result in order, with only a few in memory at once."""
    for index, result in enumerate(in_order(work, range(count), workers)):
        if count > 50 and index * 5 // count < (index + 1) * 5 // count:
            step(f"{what}: {(index + 1) / count:.0%}")
        yield result


def _numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    first = 0
    for batch in batches:
        yield first, batch
        first += len(batch)


class _LocalStore:
    def __init__(self, load: Callable[[int], Auctions], count: int, workers: int) -> None:
        self._load = load
        self._count = count
        self._workers = workers

    def map(self, work: Callable[[Auctions], T]) -> Iterator[T]:
        return _each_part(
            lambda index: work(self._load(index)), self._count, self._workers, "Going through the auctions"
        )

    def total(self, work: Callable[[Auctions], Sums]) -> Sums:
        return add_sums(self.map(work))
