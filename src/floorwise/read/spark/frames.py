"""Paths to a Spark DataFrame, and its batches to cells."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import reduce
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from floorwise.core.errors import InputError, redacted
from floorwise.read.columns.survey import survey_size
from floorwise.read.files.delimited import TOTAL, dialect_of, sniff
from floorwise.read.files.text import open_bytes
from floorwise.read.options import LogOptions
from floorwise.read.sources.batches import Source
from floorwise.read.sources.cells import Cells, Field, flattened
from floorwise.read.sources.duck import Database
from floorwise.read.sources.paths import expand, partition_of, without_copies
from floorwise.read.sources.raw_table import RawTable, conform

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
_ONLY_CSV_HAS_NO_HEADER = "--columns is for a CSV file with no header, and {name} names its own. Leave it out."
_LOCALLY = "Convert it to Parquet or plain UTF-8 CSV, or read it without Spark."
#: The words by which Spark's errors blame the input.
_INPUT_FAULTS = ("FAILED_READ_FILE", "PATH_NOT_FOUND", "MALFORMED", "CANNOT_READ", "UNABLE_TO_INFER")
_QUOTED_CHARACTERS = 400  # of Spark's own message

# How Parquet and JSON Lines start.
_PARQUET = "PAR1"
_JSON = "{"
# How much of a file the driver looks at.
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 100
_TAIL_BYTES = 4096
_HEADER_PADDING = 5  # bytes, for a byte order mark and a line end


class _FileKind(NamedTuple):
    """What files must share to be read in one call: a CSV header, ``_PARQUET`` or ``_JSON``, and Hive's columns."""

    header: str
    partition: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class AsCells:
    """How an executor turns a batch into cells: the DataFrame's real names, and the columns that the driver found."""

    names: list[str]
    columns: list[Field]

    def __call__(self, batch: pa.RecordBatch) -> Cells:
        places = {column.index: column.index for column in self.columns}
        arrays = conform(flattened(batch, self.names, bid=""), places, self.columns)
        return Cells(arrays, numbers=np.arange(-len(batch), 0))  # negative, as the rows' places are unknown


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
            "bad-option", "On Spark, logs are tables, and --rejects is not written. Read the log without Spark."
        )

    if options.files.table or options.files.query or options.files.sheet:
        raise InputError(
            "bad-option", "Spark reads no database or workbook, so leave out --table, --query and --sheet."
        )

    name = "the DataFrame"
    is_text = False
    if not isinstance(source, DataFrame):
        paths = [os.fspath(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
        name = redacted(paths[0])
        source, is_text = _open_paths(paths, options.files.columns)
    elif options.files.columns:
        raise InputError("bad-option", _ONLY_CSV_HAS_NO_HEADER.format(name=name))

    frame = source.toDF(*(f"c{index}" for index in range(len(source.columns))))
    head = frame.limit(survey_size(len(source.columns))).toArrow()
    arrays = [column.combine_chunks() for column in head.columns]
    batch = flattened(pa.record_batch(arrays, head.schema.names), source.columns, bid="")
    first = Source(batch.schema, lambda: [batch], len(batch), untyped=batch.schema.names if is_text else ())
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
    with plain_errors(), nullcontext() if is_frame else _reading_nanoseconds():
        yield


@contextmanager
def _reading_nanoseconds() -> Iterator[None]:
    settings = SparkSession.builder.getOrCreate().conf
    before = settings.get(_NANOSECONDS, None)
    settings.set(_NANOSECONDS, "true")
    try:
        yield
    finally:
        if before is None:
            settings.unset(_NANOSECONDS)
        else:
            settings.set(_NANOSECONDS, before)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn Spark's failures into short messages."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        text = str(error)
        line = next((line for line in text.splitlines() if "[" in line), text)  # the error's class is in brackets
        cause = line.rpartition("Exception: ")[2][:_QUOTED_CHARACTERS]
        if any(fault in text for fault in _INPUT_FAULTS):
            raise InputError("bad-file", f"Spark cannot read the log: {cause} Check that it is whole.") from None
        raise OSError(f"Spark failed: {cause}") from None


def file_url(path: PurePath) -> str:
    """Return an absolute path as Hadoop takes it: ``file:/logs/a b.csv``, or ``file:/C:/logs/a b.csv``.

    ``Path.as_uri`` would not do, since Hadoop does not decode its ``%20``.
    """
    return f"file:/{path.as_posix().removeprefix('/')}"


def _open_paths(paths: list[str], columns: list[str] | None) -> tuple[Any, bool]:
    """Return the files' rows, and whether they were text. A remote path's files must all have one header.

    ``columns`` are the names for CSV files that have no header.
    """
    spark = SparkSession.builder.getOrCreate()
    remote = [path for path in paths if "://" in path]
    local = _distinct_files(spark, [path for path in paths if "://" not in path], columns)

    urls = defaultdict[_FileKind, list[str]](list)
    for name in (*remote, *local):
        header = _header_of(spark, name, columns)
        if header:
            kind = _FileKind(_JSON if header.startswith(_JSON) else header, tuple(partition_of(Path(name)).items()))
            urls[kind].append(name if "://" in name else file_url(Path(name).resolve()))
    if columns and urls and all(kind.header in (_PARQUET, _JSON) for kind in urls):
        raise InputError("bad-option", _ONLY_CSV_HAS_NO_HEADER.format(name=redacted(paths[0])))
    frames = [_read_alike(spark, kind, of_kind, columns) for kind, of_kind in urls.items()]

    are_text = {kind.header != _PARQUET for kind in urls}
    if len(are_text) != 1:
        raise InputError("bad-file", f"{paths[0]} has no rows, or mixes Parquet with text. {_LOCALLY}")
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames), are_text.pop()


def _distinct_files(spark: Any, paths: list[str], columns: list[str] | None) -> list[str]:
    """Return the files that local paths name. A copy is refused, unless it holds no more than a header."""
    distinct, copies = without_copies(expand(paths) if paths else [])
    for copy, index in copies.items():
        header = _header_of(spark, copy, columns)
        if header and (columns or distinct[index].stat().st_size > len(header) + _HEADER_PADDING):
            raise InputError("bad-file", f"{copy} is a copy of {distinct[index]}. Leave it out.")
    return list(map(str, distinct))


def _read_alike(spark: Any, kind: _FileKind, urls: list[str], columns: list[str] | None) -> Any:
    """Return one DataFrame for files of one kind, with the columns that their folders give them."""
    reader = spark.read.options(mode="FAILFAST", columnPruning=False)  # or a cut line would pass
    if kind.header == _PARQUET:
        frame = reader.option("mergeSchema", True).parquet(*urls)
    elif kind.header == _JSON:
        frame = reader.json(urls, primitivesAsString=True)
    elif columns:
        delimiter = dialect_of(kind.header, urls[0], width=len(columns)).delimiter
        frame = reader.csv(urls, header=False, sep=delimiter, escape='"').toDF(*columns)
    else:
        delimiter = dialect_of(kind.header, urls[0]).delimiter
        frame = reader.csv(urls, header=True, sep=delimiter, escape='"', enforceSchema=False)

    frame = frame.toDF(*(name.strip() for name in frame.columns))
    constants = {name: lit(value).cast("string") for name, value in kind.partition if name not in frame.columns}
    return frame.withColumns(constants)


def _header_of(spark: Any, name: str, columns: list[str] | None) -> str:
    """Return a CSV file's header, or how Parquet or JSON starts. Refuse a CSV file that Spark would misread.

    With ``columns``, the header is the line that the file would have if it named them itself.
    """
    is_remote = "://" in name
    if is_remote:
        lines = [row.value for row in spark.read.text(name).head(_HEAD_LINES)]
    else:
        with open_bytes(Path(name)) as stream:
            lines = stream.read(_HEAD_BYTES).decode("utf-8-sig", "replace").splitlines()[:_HEAD_LINES]
    if not lines:
        return ""
    if lines[0].startswith((_PARQUET, _JSON)):
        return lines[0][: len(_PARQUET)]

    opening = "\n".join(lines)
    if "\N{REPLACEMENT CHARACTER}" in opening:
        raise InputError("bad-file", f"{name} is not UTF-8. {_LOCALLY}")
    dialect = sniff(opening, name, columns)
    header_rows = 0 if columns else 1
    if dialect.skip > header_rows:
        raise InputError("bad-file", f"{name} has rows above its table. {_LOCALLY}")
    if not is_remote and _ends_in_totals(Path(name), dialect.delimiter):
        raise InputError("bad-file", f"{name} ends in a row of totals. Remove it, or read the file without Spark.")
    return dialect.delimiter.join(dialect.header) if columns else lines[0]


def _ends_in_totals(path: Path, delimiter: str) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        last_lines = file.read().decode(errors="ignore").rstrip().splitlines()[-2:]
    first_cells = (line.strip(f'" {delimiter}').split(delimiter)[0].strip('" ') for line in last_lines)
    return any(map(TOTAL.fullmatch, first_cells))
