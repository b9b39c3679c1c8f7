"""Paths to a Spark DataFrame, and its batches to cells."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.errors import InputError, redacted
from floorwise.read.columns.survey import survey_size
from floorwise.read.files.delimited import TOTAL, dialect_of
from floorwise.read.files.text import open_bytes
from floorwise.read.options import LogOptions
from floorwise.read.sources.batches import Source
from floorwise.read.sources.cells import Cells, Field, flattened
from floorwise.read.sources.duck import Database
from floorwise.read.sources.paths import expand, partition_of, without_copies
from floorwise.read.sources.raw_table import RawTable, conformed

try:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.functions import lit
except ImportError:
    raise InputError(
        "missing-extra", "Spark needs the extra: pip install 'floorwise[spark]'. It also needs Java 17."
    ) from None

_NANOSECONDS = "spark.sql.legacy.parquet.nanosAsLong"
_LOCALLY = "Convert it to Parquet or plain UTF-8 CSV, or leave out --engine spark."


@dataclass(frozen=True)
class AsCells:
    """How an executor turns a batch into cells: the DataFrame's real names, and the columns that the driver found."""

    names: list[str]
    columns: list[Field]

    def __call__(self, batch: pa.RecordBatch) -> Cells:
        places = {column.index: column.index for column in self.columns}
        return Cells(conformed(flattened(batch, self.names, ""), places, self.columns), np.arange(-len(batch), 0))


@dataclass(frozen=True)
class SparkFrame:
    """A DataFrame's ``rows`` under plain column names, and its first rows as a table on the driver."""

    rows: Any
    raw: RawTable
    as_cells: AsCells


def open_on_spark(db: Database, source: Any, options: LogOptions) -> SparkFrame:
    """Open a DataFrame, or paths."""
    if options.files.rejects or options.files.format not in (None, "table", "gam"):
        raise InputError(
            "bad-option", "On Spark, logs are tables, and --rejects is not written. Leave out --engine spark."
        )
    name = "the DataFrame"
    is_text = False
    if not isinstance(source, DataFrame):
        paths = [os.fspath(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
        name = redacted(paths[0])
        source, is_text = _open(paths)
    frame = source.toDF(*(f"c{index}" for index in range(len(source.columns))))
    head = frame.limit(survey_size(len(source.columns))).toArrow().combine_chunks()
    batch = flattened(
        pa.record_batch([column.combine_chunks() for column in head.columns], head.schema.names), source.columns, ""
    )
    first = Source(batch.schema, lambda: [batch], len(batch), batch.schema.names if is_text else ())
    raw = RawTable(db, options, [name], [first])
    return SparkFrame(frame, raw, AsCells(source.columns, raw.columns))


@contextmanager
def spark_session(source: Any) -> Iterator[None]:
    """Turn Spark's failures into short messages.

    For paths, let it read nanosecond times, and then undo that setting.
    """
    is_frame = isinstance(source, DataFrame)
    if type(source).__module__.startswith("pyspark.sql.connect") or (not is_frame and os.environ.get("SPARK_REMOTE")):
        raise InputError(
            "spark-connect",
            "Spark Connect is not supported: floorwise merges its tallies through the classic driver. Use a "
            "classic session, or pass the DataFrame's toArrow() or its Parquet files to floorwise.read_log.",
        )
    with plain_errors(), ExitStack() as undo:
        if not is_frame:
            settings = SparkSession.builder.getOrCreate().conf
            before = settings.get(_NANOSECONDS, None)
            undo.callback(
                lambda: settings.unset(_NANOSECONDS) if before is None else settings.set(_NANOSECONDS, before)
            )
            settings.set(_NANOSECONDS, "true")
        yield


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn Spark's failures into short messages."""
    try:
        yield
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
        reader = spark.read.options(mode="FAILFAST", columnPruning=False)  # or a cut line would pass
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
    if "://" not in name and _ends_in_totals(Path(name), dialect_of(lines[0], name).delimiter):
        raise InputError("bad-file", f"{name} ends in a row of totals. Remove it, or leave out --engine spark.")
    return lines[0]


def _ends_in_totals(path: Path, delimiter: str) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        last = file.read().decode(errors="ignore").rstrip().splitlines()[-2:]
    return any(TOTAL.fullmatch(line.strip(f'" {delimiter}').split(delimiter)[0].strip('" ')) for line in last)
