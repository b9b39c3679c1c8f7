"""Where rows wait and parts are worked on. The local engine spills to disk; Spark has one of its own."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from floorwise.arrays import Sums
from floorwise.compiled import chunks, in_threads
from floorwise.logs.grouping import Grouping
from floorwise.logs.log import AuctionLog
from floorwise.logs.parts import Parts, add_sums
from floorwise.logs.recipe import Recipe
from floorwise.logs.scanning import Scan, part_of, scan
from floorwise.logs.sources import reading
from floorwise.logs.spill import Spill
from floorwise.logs.staging import Staged
from floorwise.progress import step

T = TypeVar("T")
Grouper = Callable[[list[pa.RecordBatch]], tuple[AuctionLog, Grouping]]
_FEW_LABELS = 1000  # a batch with more is spilled as plain text, since each part would repeat its dictionary


class Engine(Protocol):
    """The two passes of reading."""

    def scan(self, staged: Staged, recipe: Recipe) -> Scan:
        """Clean every row, and keep the results."""

    def group(self, grouper: Grouper) -> tuple[Parts, list[Grouping]]:
        """Bring together the rows of each range of ids, and keep what ``grouper`` makes of them."""


def rows_per_part(recipe: Recipe) -> int:
    """Return how many rows to group at once."""
    return int(np.clip(recipe.options.memory_limit // (1500 + 60 * len(recipe.columns)), 2000, 1 << 20))


def _workers(limit: int) -> int:
    return max(limit // 10**9, 2)


class LocalEngine:
    """One machine. A log of one part stays in memory."""

    def scan(self, staged: Staged, recipe: Recipe) -> Scan:
        size, tally = rows_per_part(recipe), Scan()
        self._parts, self._workers = (
            min(1 + staged.expected_rows // size, 60_000),
            _workers(recipe.options.memory_limit),
        )
        self._spill, self._batches = Spill(self._parts) if self._parts > 1 else None, list[pa.RecordBatch]()
        if recipe.options.rejects:
            staged.db.run("CREATE OR REPLACE TABLE rejected (number BIGINT, reason VARCHAR)")
        for file, query in [(0, None)] if staged.complete else staged.streams():
            before, sql = tally.rows, f"WITH raw AS ({query}) " * bool(query) + recipe.cleaning.sql
            with reading(staged.files[file]):
                for batch in staged.db.batches(sql, min(size, 1 << 18)):
                    rows, dropped, found = scan(batch, recipe, file, tally.rows - before, tally.rows)
                    if recipe.options.rejects:
                        note_rejects(staged, tally.rows + np.arange(len(batch)), dropped)
                    self._keep(rows)
                    if tally.add(found).rows >> 22 > (tally.rows - len(batch)) >> 22:
                        step(f"Read {tally.rows:,} rows")
            if query:
                staged.counts[file] = tally.rows - before
        return tally

    def _keep(self, rows: pa.RecordBatch) -> None:
        self._empty = rows.slice(0, 0)
        if self._spill is None:
            self._batches.append(rows)
            return
        for index, column in enumerate(rows.columns):
            if pa.types.is_string(column.type) and len((coded := column.dictionary_encode()).dictionary) <= _FEW_LABELS:
                rows = rows.set_column(index, rows.schema.names[index], coded)
        part = part_of(rows["id"].to_numpy().view(np.uint64), self._parts).astype(np.uint16)
        rows, start = rows.take(np.argsort(part, kind="stable")), 0
        for index, count in enumerate(np.bincount(part).tolist()):
            if count:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, rows.schema) as writer:
                    writer.write_batch(rows.slice(start, count))
                self._spill.add(index, sink.getvalue())
            start += count

    def group(self, grouper: Grouper) -> tuple[Parts, list[Grouping]]:
        rows = self._spill
        if rows is None:
            log, found = grouper(self._batches)
            return in_memory(log), [found]
        kept = Spill(len(rows))

        def one(index: int) -> Grouping:
            log, found = grouper(
                [pa.ipc.open_stream(each).read_next_batch() for each in rows.read(index)] or [self._empty]
            )
            kept.add(index, pickle.dumps(log, 5))
            return found

        groupings = list(_in_waves(one, len(rows), self._workers, "Grouping bids into auctions"))
        return _LocalParts(lambda index: pickle.loads(kept.read(index)[0]), len(kept), self._workers), groupings


def in_memory(log: AuctionLog) -> Parts:
    """Return a log as its own single part."""
    return _LocalParts(lambda _: log, 1, 1)


def note_rejects(staged: Staged, numbers: np.ndarray, reasons: pa.Array) -> None:
    """Add to the table ``rejected`` the rows that have a reason."""
    staged.db.connection.register("noted", pa.table({"number": numbers, "reason": reasons}).drop_null())
    staged.db.run("INSERT INTO rejected SELECT * FROM noted")


def _in_waves(work: Callable[[int], T], count: int, workers: int, what: str) -> Iterator[T]:
    """Yield each part's result in order, with only a few in memory at once."""
    for wave in chunks(count, workers):
        if count > 20 and wave.start * 5 // count < wave.stop * 5 // count:
            step(f"{what}: {wave.stop / count:.0%}")
        yield from in_threads(work, range(count)[wave])


class _LocalParts:
    def __init__(self, load: Callable[[int], AuctionLog], count: int, workers: int) -> None:
        self._load, self._count, self._workers = load, count, workers

    def gather(self, work: Callable[[AuctionLog], T]) -> Iterator[T]:
        return _in_waves(
            lambda index: work(self._load(index)), self._count, self._workers, "Going through the auctions"
        )

    def total(self, work: Callable[[AuctionLog], Sums]) -> Sums:
        return add_sums(self.gather(work))
