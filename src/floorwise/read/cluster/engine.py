"""The engine that keeps rows and parts in Spark. Only tallies, sums and the sample reach the driver."""

from __future__ import annotations

import json
import pickle
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Sums
from floorwise.core.dataset import Store, add_sums
from floorwise.core.progress import step
from floorwise.read.assembly import assemble
from floorwise.read.batches import Scan, scan
from floorwise.read.cluster.frames import Cells, load_frame, plain_errors
from floorwise.read.database import database
from floorwise.read.engine import Grouper, in_memory, rows_per_part
from floorwise.read.grouping import Grouping
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions
from floorwise.read.raw_table import RawTable
from floorwise.read.schema import LogSchema

T = TypeVar("T")


def read_on_spark(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    """Read a DataFrame or paths."""
    with database(options.resources.memory_limit) as db, plain_errors():
        frame, raw, cells = load_frame(db, source, options)
        return assemble(raw, SparkEngine(frame, cells), codes)


def _kept(owner: object, frame: Any) -> Any:
    """Keep a DataFrame on the executors' disks for as long as its owner lives."""
    from pyspark import StorageLevel

    def release() -> None:
        if frame.sparkSession.sparkContext._jsc is not None:
            frame.unpersist()

    weakref.finalize(owner, release).atexit = False
    return frame.persist(StorageLevel.DISK_ONLY)


class SparkEngine:
    """Cleans each partition where it lies, and shuffles the rows by ranges of their ids' hashes."""

    def __init__(self, frame: Any, cells: Cells) -> None:
        self._frame = frame
        self._cells = cells

    def scan(self, raw: RawTable, schema: LogSchema) -> Scan:
        from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

        step("Cleaning the rows on Spark")
        self._empty = scan(next(raw.db.batches(schema.query.sql, 1)), schema, -1, 0)[0].slice(0, 0)
        columns = from_arrow_schema(self._empty.schema.append(pa.field("tally", pa.binary())))
        cells = self._cells
        layout = to_arrow_schema(columns)

        def clean(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            tally = Scan()
            for _, batch in cells.select(batches, schema.query.sql):
                rows, _, found = scan(batch, schema, -1, -len(batch))
                tally.add(found)
                yield rows.append_column("tally", pa.nulls(len(rows), pa.binary())).cast(layout)
            yield pa.RecordBatch.from_pylist([{"tally": pickle.dumps(tally)}], layout)

        self._rows = _kept(self, self._frame.mapInArrow(clean, columns))
        tallies = self._rows.where("tally IS NOT NULL").select("tally").rdd.map(lambda row: pickle.loads(row.tally))
        tally: Scan = tallies.treeAggregate(Scan(), Scan.add, Scan.add)
        raw.counts[0] = tally.rows
        self._parts = 1 + tally.rows // rows_per_part(schema)
        return tally

    def group(self, grouper: Grouper) -> tuple[Store, list[Grouping]]:
        from pyspark.sql.functions import expr

        def grouped(key: tuple[pa.Scalar, ...], rows: pa.Table) -> pa.Table:
            log, found = grouper(rows.drop_columns("part").combine_chunks().to_batches())
            return pa.table({"part": [key[0].as_py()], "log": [pickle.dumps(log, 5)], "found": [pickle.dumps(found)]})

        step("Grouping bids into auctions on Spark")
        part = expr(f"shiftrightunsigned(shiftrightunsigned(id, 32) * {self._parts}, 32)")
        rows = self._rows.where("tally IS NULL").drop("tally").withColumn("part", part).repartition(self._parts, "part")
        grouped.__annotations__ = {}  # Spark would take them for a request to iterate
        parts = _SparkStore(rows.groupBy("part").applyInArrow(grouped, "part long, log binary, found binary"))
        found = [pickle.loads(row.found) for row in parts.frame.select("found").collect()]
        if found:
            return parts, found
        log, nothing = grouper([self._empty])
        return in_memory(log), [nothing]


class _SparkStore:
    def __init__(self, frame: Any) -> None:
        self.frame = _kept(self, frame)

    def map(self, work: Callable[[Auctions], T]) -> list[T]:
        def each(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for part, log in _logs(batches):
                yield pa.record_batch({"part": [part], "result": [pickle.dumps(work(log), 5)]})

        with plain_errors():
            found = self.frame.mapInArrow(each, "part long, result binary").collect()
        return [pickle.loads(row.result) for row in sorted(found, key=lambda row: row.part)]

    def total(self, work: Callable[[Auctions], Sums]) -> Sums:
        def each(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for name, value in add_sums(work(log) for _, log in _logs(batches)).items():
                flat = np.ravel(value).astype(np.float64)
                at = np.union1d(np.flatnonzero(flat), [0])
                yield pa.record_batch(
                    {"name": pa.repeat(json.dumps([name, np.shape(value)]), len(at)), "at": at, "value": flat[at]}
                )

        with plain_errors():
            terms = self.frame.mapInArrow(each, "name string, at long, value double")
            found = terms.groupBy("name", "at").sum("value").toArrow()
        sums: Sums = {}
        for key in found["name"].unique().to_pylist():
            name, shape = json.loads(key)
            own = found.filter(pc.field("name") == key)
            values = np.zeros(shape)
            values.flat[own["at"].to_numpy()] = own["sum(value)"].to_numpy()
            sums[name] = values if shape else float(values)
        return sums


def _logs(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Auctions]]:
    for batch in batches:
        for part, log in zip(batch["part"], batch["log"], strict=True):
            yield part.as_py(), pickle.loads(log.as_buffer())
