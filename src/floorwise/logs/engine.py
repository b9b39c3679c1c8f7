"""Where rows wait and parts are worked on. The local engine spills to disk; Spark has one of its own."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Sums
from floorwise.core.compiled import in_order
from floorwise.core.progress import step
from floorwise.logs.grouping import Grouping
from floorwise.logs.hashing import few_labels
from floorwise.logs.log import AuctionLog
from floorwise.logs.parts import Parts, add_sums
from floorwise.logs.recipe import Recipe
from floorwise.logs.scanning import Scan, by_part, scan
from floorwise.logs.sources import reading
from floorwise.logs.spill import Spill
from floorwise.logs.staging import Staged

T = TypeVar("T")
Grouper = Callable[[list[pa.RecordBatch]], tuple[AuctionLog, Grouping]]


class Engine(Protocol):
    """The two passes of reading."""

    def scan(self, staged: Staged, recipe: Recipe) -> Scan:
        """Clean every row, and keep the results."""

    def group(self, grouper: Grouper) -> tuple[Parts, list[Grouping]]:
        """Bring together the rows of each range of ids, and keep what ``grouper`` makes of them."""


def rows_per_part(recipe: Recipe) -> int:
    """Return how many rows to group at once."""
    return int(np.clip(recipe.options.memory_limit // (1500 + 60 * len(recipe.columns)), 2000, 1 << 20))


class LocalEngine:
    """One machine. A log of one part stays in memory."""

    def scan(self, staged: Staged, recipe: Recipe) -> Scan:
        size, tally = rows_per_part(recipe), Scan()
        # Small parts are quicker to group, as long as each batch still gives each of them a good many rows.
        parts = max(staged.expected_rows // size, min(staged.expected_rows >> 18, 48))
        self._spill, self._workers = Spill(parts + 1) if parts else None, max(recipe.options.memory_limit // 10**9, 2)
        self._batches: dict[int, pa.RecordBatch] = {}
        if recipe.options.rejects:
            staged.db.run("CREATE OR REPLACE TABLE rejected (number BIGINT, reason VARCHAR)")
        for file, query in [(0, None)] if staged.complete else staged.streams():
            before, sql = tally.rows, f"WITH raw AS ({query}) " * bool(query) + recipe.cleaning.sql
            with reading(staged.files[file]):
                batches = _numbered(staged.db.batches(sql, min(size, 1 << 18)))
                for dropped, found in in_order(partial(self._take, recipe, file, before), batches, self._workers):
                    if recipe.options.rejects:
                        note_rejects(staged, tally.rows + np.arange(found.rows), dropped)
                    if tally.add(found).rows >> 23 > (tally.rows - found.rows) >> 23:
                        step(f"Read {tally.rows:,} rows")
            if query:
                staged.counts[file] = tally.rows - before
        return tally

    def _take(self, recipe: Recipe, file: int, before: int, item: tuple[int, pa.RecordBatch]) -> tuple[pa.Array, Scan]:
        rows, dropped, found = scan(item[1], recipe, file, item[0], before + item[0])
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

    def group(self, grouper: Grouper) -> tuple[Parts, list[Grouping]]:
        rows = self._spill
        if rows is None:
            log, found = grouper([self._batches[first] for first in sorted(self._batches)])
            return in_memory(log), [found]
        kept = Spill(len(rows))

        def one(index: int) -> Grouping:
            log, found = grouper(
                [pa.ipc.open_stream(each).read_next_batch() for each in rows.read(index)] or [self._batches[0]]
            )
            kept.add(index, pickle.dumps(log, 5))
            return found

        groupings = list(_each_part(one, len(rows), self._workers, "Grouping bids into auctions"))
        return _LocalParts(lambda index: pickle.loads(kept.read(index)[0]), len(kept), self._workers), groupings


def in_memory(log: AuctionLog) -> Parts:
    """Return a log as its own single part."""
    return _LocalParts(lambda _: log, 1, 1)


def note_rejects(staged: Staged, numbers: np.ndarray, reasons: pa.Array) -> None:
    """Add to the table ``rejected`` the rows that have a reason."""
    staged.db.connection.register("noted", pa.table({"number": numbers, "reason": reasons}).drop_null())
    staged.db.run("INSERT INTO rejected SELECT * FROM noted")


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


class _LocalParts:
    def __init__(self, load: Callable[[int], AuctionLog], count: int, workers: int) -> None:
        self._load, self._count, self._workers = load, count, workers

    def gather(self, work: Callable[[AuctionLog], T]) -> Iterator[T]:
        return _each_part(
            lambda index: work(self._load(index)), self._count, self._workers, "Going through the auctions"
        )

    def total(self, work: Callable[[AuctionLog], Sums]) -> Sums:
        return add_sums(self.gather(work))
