"""The engine that keeps rows and parts in Spark. Only tallies, sums and the sample reach the driver."""

from __future__ import annotations

import json
import pickle
import weakref
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Sums
from floorwise.core.dataset import Store, add_sums
from floorwise.core.progress import step
from floorwise.read.assembly import assemble
from floorwise.read.columns.schema import LogSchema
from floorwise.read.grouping.engine import rows_per_part
from floorwise.read.grouping.grouping import Grouping, group, group_consistently
from floorwise.read.grouping.parts import LocalStore
from floorwise.read.grouping.scanning import Scan, Scanner
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Cells, decoded
from floorwise.read.sources.duck import database
from floorwise.read.spark.frames import SparkFrame, open_on_spark, plain_errors, spark_session

T = TypeVar("T")


def read_on_spark(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    """Read a DataFrame or paths."""
    with database(options.resources.memory_limit) as db, spark_session(source):
        frame = open_on_spark(db, source, options)
        return assemble(frame.raw, SparkEngine(frame), codes)


def _persist(owner: object, frame: Any) -> Any:
    """Keep a DataFrame on the executors' disks for as long as its owner lives."""
    from pyspark import StorageLevel

    def release() -> None:
        if frame.sparkSession.sparkContext._jsc is not None:  # the session still runs
            frame.unpersist()

    weakref.finalize(owner, release).atexit = False
    return frame.persist(StorageLevel.DISK_ONLY)


class SparkEngine:
    """Cleans each partition where it lies, and shuffles the rows by ranges of their ids' hashes."""

    def __init__(self, frame: SparkFrame) -> None:
        self._frame = frame

    def first_rows(self, count: int) -> Cells:
        return next(self._frame.raw.chunks(count))

    def scan(self, scanner: Scanner) -> Scan:
        """Clean the rows on the executors, keep them there, and return the sum of the partitions' tallies.

        A job has only one output. So each partition ends in one more row, whose column ``tally`` holds its pickled
        tally, and is null in every other row.
        """
        from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

        step("Cleaning the rows on Spark")
        # Cleaning one row on the driver tells the output's columns.
        some_rows, _ = scanner(self.first_rows(1), Scan())
        self._no_rows = pa.record_batch({}) if some_rows is None else _without_dictionaries(some_rows.slice(0, 0))
        columns = from_arrow_schema(self._no_rows.schema.append(pa.field("tally", pa.binary())))
        layout = to_arrow_schema(columns)
        as_cells = self._frame.as_cells

        def clean(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            tally = Scan()
            for batch in batches:
                rows, scan = scanner(as_cells(batch), tally)
                tally.add(scan)
                if rows is not None:
                    yield (
                        _without_dictionaries(rows)
                        .append_column("tally", pa.nulls(len(rows), pa.binary()))
                        .cast(layout)
                    )
            yield pa.RecordBatch.from_pylist([{"tally": pickle.dumps(tally)}], layout)

        self._rows = _persist(self, self._frame.rows.mapInArrow(clean, columns))
        tallies = self._rows.where("tally IS NOT NULL").select("tally").rdd.map(lambda row: pickle.loads(row.tally))
        tally: Scan = tallies.treeAggregate(Scan(), Scan.add, Scan.add)
        raw = self._frame.raw
        self._parts = 1 + tally.survey.rows // rows_per_part(raw.options, len(raw.columns))
        return tally

    def group(self, schema: LogSchema) -> tuple[Store, list[Grouping]]:
        return group_consistently(partial(self._group_parts, schema))

    def _group_parts(self, schema: LogSchema, by_bid: frozenset[str]) -> tuple[Store, list[Grouping]]:
        """Shuffle the rows into parts, and group each part. A part is kept as one row, with its pickled auctions."""
        from pyspark.sql.functions import expr

        def group_part(key: tuple[pa.Scalar, ...], rows: pa.Table) -> pa.Table:
            log, grouping = group(rows.drop_columns("part").combine_chunks().to_batches(), schema, by_bid)
            return pa.table(
                {"part": [key[0].as_py()], "log": [pickle.dumps(log, protocol=5)], "grouping": [pickle.dumps(grouping)]}
            )

        step("Grouping bids into auctions on Spark")
        # The top 32 bits of an id's hash, scaled to the number of parts.
        part = expr(f"shiftrightunsigned(shiftrightunsigned(id, 32) * {self._parts}, 32)")
        rows = self._rows.where("tally IS NULL").drop("tally").withColumn("part", part).repartition(self._parts, "part")
        group_part.__annotations__ = {}  # Spark would take them for a request to iterate
        parts = _SparkStore(rows.groupBy("part").applyInArrow(group_part, "part long, log binary, grouping binary"))

        groupings = [pickle.loads(row.grouping) for row in parts.frame.select("grouping").collect()]
        if not groupings:  # no row was left
            log, grouping = group([self._no_rows], schema)
            return LocalStore.of(log), [grouping]
        return parts, groupings


def _without_dictionaries(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Return the rows with plain arrays, as Spark has no dictionaries."""
    return pa.record_batch([decoded(array) for array in rows.columns], names=rows.schema.names)


class _SparkStore:
    """The parts of a log, as rows of a DataFrame. Work is sent to them, and only its results come back."""

    def __init__(self, frame: Any) -> None:
        self.frame = _persist(self, frame)

    def map(self, work: Callable[[Auctions], T]) -> list[T]:
        def on_executor(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for part, log in _unpickle_parts(batches):
                yield pa.record_batch({"part": [part], "result": [pickle.dumps(work(log), protocol=5)]})

        with plain_errors():
            results = self.frame.mapInArrow(on_executor, "part long, result binary").collect()
        return [pickle.loads(row.result) for row in sorted(results, key=lambda row: row.part)]

    def total(self, work: Callable[[Auctions], Sums]) -> Sums:
        """Return the sum of ``work`` over the parts. Spark adds the arrays up, as one row for each nonzero entry."""

        def on_executor(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for name, value in add_sums(work(log) for _, log in _unpickle_parts(batches)).items():
                flat = np.ravel(value).astype(np.float64)
                at = np.union1d(np.flatnonzero(flat), [0])  # entry 0 always goes, so that an array of zeros arrives
                key = json.dumps([name, np.shape(value)])
                yield pa.record_batch({"name": pa.repeat(key, len(at)), "at": at, "value": flat[at]})

        with plain_errors():
            terms = self.frame.mapInArrow(on_executor, "name string, at long, value double")
            results = terms.groupBy("name", "at").sum("value").toArrow()

        sums: Sums = {}
        for key in results["name"].unique().to_pylist():
            name, shape = json.loads(key)
            entries = results.filter(pc.field("name") == key)
            values = np.zeros(shape)
            values.flat[entries["at"].to_numpy()] = entries["sum(value)"].to_numpy()
            sums[name] = values if shape else float(values)
        return sums


def _unpickle_parts(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Auctions]]:
    for batch in batches:
        for part, log in zip(batch["part"], batch["log"], strict=True):
            yield part.as_py(), pickle.loads(log.as_buffer())
