"""Paths to a Spark DataFrame, and its first rows to ``raw``."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from floorwise.core.errors import InputError, redacted
from floorwise.read.database import Database, database
from floorwise.read.files.delimited import dialect_of
from floorwise.read.files.text import open_bytes
from floorwise.read.options import LogOptions
from floorwise.read.paths import expand, partition_of, without_copies
from floorwise.read.raw_table import HEAD_ROWS, NeedsEveryRow, RawTable, load_raw
from floorwise.read.remote import Fetched
from floorwise.read.sources import totals_at_end

try:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.functions import lit
except ImportError:
    raise InputError(
        "missing-extra", "Spark needs the extra: pip install 'floorwise[spark]'. It also needs Java 17."
    ) from None

_BATCH = 1 << 18
_LOCALLY = "Convert it to Parquet or plain UTF-8 CSV, or leave out --engine spark."


@dataclass(frozen=True)
class Cells:
    """How an executor gets ``raw`` from its rows: the columns' real names, and the query that the driver used."""

    names: list[str]
    query: str

    def select(self, batches: Iterator[pa.RecordBatch], sql: str) -> Iterator[tuple[pa.Table, pa.RecordBatch]]:
        """Yield a task's rows, some at a time, each with the result of a query on them as ``raw``."""
        with database() as db:
            waiting: list[pa.RecordBatch] = []
            for batch in chain(batches, [None]):
                waiting += [] if batch is None else [batch]
                if (count := sum(map(len, waiting))) and (batch is None or count >= _BATCH):
                    rows = pa.Table.from_batches(waiting)
                    waiting = []
                    db.hold(rows.rename_columns(self.names))
                    yield rows, pa.concat_batches(list(db.batches(f"WITH raw AS ({self.query}) {sql}", count)))


def load_frame(db: Database, source: Any, options: LogOptions) -> tuple[Any, RawTable, Cells]:
    """Return the DataFrame under plain column names, its first rows raw, and how executors read the rest."""
    if options.files.rejects or options.files.format not in (None, "table", "gam"):
        raise InputError(
            "bad-option", "On Spark, logs are tables, and --rejects is not written. Leave out --engine spark."
        )
    if type(source).__module__.startswith("pyspark.sql.connect") or (
        not isinstance(source, DataFrame) and os.environ.get("SPARK_REMOTE")
    ):
        raise InputError(
            "spark-connect",
            "Spark Connect is not supported: floorwise merges its tallies through the classic driver. Use a "
            "classic session, or pass the DataFrame's toArrow() or its Parquet files to floorwise.read_log.",
        )
    name = "the DataFrame"
    is_text = False
    if not isinstance(source, DataFrame):
        paths = [os.fspath(each) for each in ([source] if isinstance(source, str | os.PathLike) else source)]
        name = redacted(paths[0])
        source, is_text = _open(paths)
    frame = source.toDF(*(f"c{index}" for index in range(len(source.columns))))
    head = frame.limit(HEAD_ROWS).toArrow().rename_columns(source.columns)
    raw = load_raw(db, Fetched(head, {}), options)
    cells = Cells(source.columns, raw.query(0, head))
    raw.files = [name]
    raw.sources = [frame]
    for column in raw.fields.values():
        column.untyped = is_text and column.type == "VARCHAR"
    return frame, raw, cells


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn Spark's failures, and what the first rows cannot settle, into short messages."""
    try:
        yield
    except NeedsEveryRow:
        remedy = "Pass --date-order, or --decimal."
        raise InputError(
            "ambiguous-date", f"The first rows do not settle how dates or numbers are written. {remedy}"
        ) from None
    except (PySparkException, Py4JJavaError) as error:
        text = str(error)
        cause = next((line for line in text.splitlines() if "[" in line), text).rpartition("Exception: ")[2][:400]
        if any(
            mark in text
            for mark in ("FAILED_READ_FILE", "PATH_NOT_FOUND", "MALFORMED", "CANNOT_READ", "UNABLE_TO_INFER")
        ):
            raise InputError("bad-file", f"Spark cannot read the log: {cause} Check that it is whole.") from None
        raise OSError(f"Spark failed: {cause}") from None


def _open(paths: list[str]) -> tuple[Any, bool]:
    """Return the files' rows, and whether they were text. A remote path's files must all have one header."""
    spark = SparkSession.builder.getOrCreate()
    spark.conf.set("spark.sql.csv.parser.columnPruning.enabled", "false")  # or a cut line would pass
    local = [path for path in paths if "://" not in path]
    distinct, copies = without_copies(expand(local) if local else [])
    for copy, index in copies.items():
        if _first_line(spark, copy) and distinct[index].stat().st_size > len(_first_line(spark, copy)) + 5:
            raise InputError("bad-file", f"{copy} is a copy of {distinct[index]}. Leave it out.")
    names = [*(path for path in paths if path not in local), *map(str, distinct)]
    alike: dict[tuple[str, tuple[tuple[str, str | None], ...]], list[str]] = {}
    for name in names:
        if header := _first_line(spark, name):
            alike.setdefault(
                ("{" if header.startswith("{") else header, tuple(partition_of(Path(name)).items())), []
            ).append(name if "://" in name else f"file:{Path(name).resolve()}")
    frames = []
    for (header, partition), files in alike.items():
        reader = spark.read.option("mode", "FAILFAST")
        if header == "PAR1":
            frames.append(reader.option("mergeSchema", True).parquet(*files))
        elif header == "{":
            frames.append(reader.json(files, primitivesAsString=True))
        else:
            frames.append(
                reader.csv(
                    files, header=True, sep=dialect_of(header, files[0]).delimiter, escape='"', enforceSchema=False
                )
            )
        frames[-1] = frames[-1].toDF(*(name.strip() for name in frames[-1].columns))
        frames[-1] = frames[-1].withColumns(
            {key: lit(value).cast("string") for key, value in partition if key not in frames[-1].columns}
        )
    are_text = {header != "PAR1" for header, _ in alike}
    if len(are_text) != 1:
        raise InputError("bad-file", f"{paths[0]} has no rows, or mixes Parquet with text. {_LOCALLY}")
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames), are_text.pop()


def _first_line(spark: Any, name: str) -> str:
    """Return a file's header, or PAR1 for Parquet."""
    if "://" in name:
        lines = [row.value for row in spark.read.text(name).head(100)]
    else:
        with open_bytes(Path(name)) as stream:
            lines = stream.read(1 << 16).decode("utf-8-sig", "replace").splitlines()[:100]
    if not lines or lines[0].startswith(("PAR1", "{")):
        return lines[0][:4] if lines else ""
    if "\ufffd" in "".join(lines) or dialect_of("\n".join(lines), name).skip > 1:
        raise InputError("bad-file", f"{name} is not UTF-8, or has rows above its header. {_LOCALLY}")
    if "://" not in name and totals_at_end(Path(name), dialect_of(lines[0], name).delimiter) is not None:
        raise InputError("bad-file", f"{name} ends in a row of totals. Remove it, or leave out --engine spark.")
    return lines[0]
