"""A file or a dataframe as batches of cells, with nothing interpreted."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from floorwise.core.errors import InputError
from floorwise.read.files.delimited import Dialect, sniff
from floorwise.read.files.spreadsheet import is_spreadsheet, write_sheet
from floorwise.read.files.text import BLOCK, TextFile, damaged, encoding_of, is_packed, open_bytes
from floorwise.read.formats import ocds
from floorwise.read.formats.events import EVENT_FORMATS, JSON_START, READERS, detect_format
from floorwise.read.formats.flat import event_schema, stage_events, staged_events
from floorwise.read.options import FileOptions
from floorwise.read.sources.cells import is_text
from floorwise.read.sources.csv_rows import csv_batches
from floorwise.read.sources.duck import Database, reading
from floorwise.read.sources.json_rows import JsonTable

#: The key, in a Parquet file's metadata, of a JSON list of the text columns that may hold numbers.
UNTYPED = b"floorwise.untyped"
_BATCH_ROWS = 1 << 17
_BATCH_CELLS = 10**7  # so that a wide Parquet file comes in shorter batches
_OPENING = 1 << 15  # characters, and the rest of that line, from which a text file's layout is told
_LONGEST_OPENING_LINE = 1 << 18
_QUOTED_CHARACTERS = 200  # of Arrow's own message
_LABEL_BYTES = 4  # text that takes fewer bytes a cell in Parquet has few labels, and is quickest read as codes

# The number of rows is guessed from these, which err towards too many.
_BIDS_IN_A_RELEASE = 10
_COMPRESSION_RATIO = 9
_LEAST_ROW_BYTES = 23
_LEAST_CELL_BYTES = 3


@dataclass(frozen=True)
class Source:
    """One file or dataframe.

    Attributes
    ----------
    schema : pyarrow.Schema
        The columns of the ``batches``, under their real names.
    untyped : collection of str
        Those that came as text from where there are no types, so that 12 may be a number.
    rows : int
        A generous guess of its number of rows, by which work is split.
    format : str or None
        ``table``, or the format of a log of events. An empty file has none.
    """

    schema: pa.Schema
    batches: Callable[[], Iterable[pa.RecordBatch]]
    rows: int
    untyped: Collection[str] = ()
    format: str | None = "table"
    encoding: str | None = None


_EMPTY = Source(pa.schema([]), batches=list, rows=0, format=None)


def open_frame(db: Database, frame: Any) -> Source:
    """Open a pandas, Polars or Arrow table. DuckDB reads pandas, whose columns may mix types."""
    if type(frame).__module__.startswith("pandas"):
        with reading("the dataframe"):
            schema = db.connection.from_df(frame).limit(0).to_arrow_table().schema
        return Source(schema, partial(db.batches, "FROM frame", _BATCH_ROWS, frame), len(frame))
    table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
    return Source(table.schema, partial(table.to_batches, _BATCH_ROWS), len(table))


def open_file(db: Database, path: Path, index: int, options: FileOptions, declared: Collection[str] = ()) -> Source:
    """Open the ``index``-th file of a log, by its content. From events, the ``declared`` fields are read too."""
    copy = db.scratch / f"copy-{index}"
    if is_spreadsheet(path):
        return _open_spreadsheet(path, copy, options)
    with open_bytes(path) as stream:
        is_parquet = stream.read(4) == b"PAR1"
    if is_parquet:
        return _open_parquet(path, copy)

    file = TextFile(path, options.encoding or encoding_of(path), str(path))
    opening = _read_opening(file)
    if opening.strip() in ("", "[]") and len(opening) < _OPENING:
        return _EMPTY
    format = options.format or detect_format(file, opening)
    if format not in EVENT_FORMATS:
        return _open_text_table(db, file, opening, options)

    schema = event_schema(declared)
    if format in READERS:
        rows = stage_events(db, READERS[format](file), index, schema)
    else:  # its rows are known only once every file has been opened
        rows = _BIDS_IN_A_RELEASE * ocds.gather_releases(db, file, opening, index)
    batches = partial(staged_events, db, index)
    return Source(schema, batches, rows, untyped=schema.names, format=format, encoding=file.encoding)


def _read_opening(file: TextFile) -> str:
    with file.open() as text:
        return text.read(_OPENING) + text.readline(_LONGEST_OPENING_LINE)


def _open_spreadsheet(path: Path, copy: Path, options: FileOptions) -> Source:
    with copy.open("w", encoding="utf-8", newline="") as text:
        write_sheet(path, options.sheet, text, options.decimal)
    file = TextFile(copy, "utf-8", str(path))
    dialect = sniff(_read_opening(file), file.name, options.columns, delimiters=",")
    return replace(_open_delimited(file, dialect), encoding=None)


def _open_text_table(db: Database, file: TextFile, opening: str, options: FileOptions) -> Source:
    """Open a table in JSON, CSV or TSV."""
    if re.match(r"\s*\{ *\n", opening):
        remedy = "A JSON table has one object a line, or is an array. Check the path, or pass --format."
        raise InputError("bad-file", f"{file.name} is a JSON document, but no log that floorwise knows. {remedy}")
    if JSON_START.match(opening):
        table = JsonTable(db, file, is_array=opening.lstrip().startswith("["))
        return _text_source(file, table.schema, table.batches)
    if '{"' in opening and re.search(r'^\{".*\}$', opening, re.MULTILINE):
        raise InputError("bad-file", f"{file.name} has other text above its JSON lines. Remove it, from line 1.")
    return _open_delimited(file, sniff(opening, file.name, options.columns))


def _open_delimited(file: TextFile, dialect: Dialect) -> Source:
    schema = pa.schema((title, pa.string()) for title in dialect.header)
    return _text_source(file, schema, partial(csv_batches, file, dialect))


def _text_source(file: TextFile, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> Source:
    if not len(schema):
        return _EMPTY
    size = file.path.stat().st_size
    if is_packed(file.path):
        size *= _COMPRESSION_RATIO
    shortest_row = _LEAST_ROW_BYTES + _LEAST_CELL_BYTES * len(schema)
    return Source(schema, batches, size // shortest_row, untyped=schema.names, encoding=file.encoding)


def _open_parquet(path: Path, copy: Path) -> Source:
    name = str(path)
    if is_packed(path):  # Parquet is read from its end, which a compressed stream does not allow
        with open_bytes(path) as stream, copy.open("wb") as plain:
            shutil.copyfileobj(stream, plain)
        path = copy

    with _reading_parquet(name), pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        metadata = file.metadata
    labels = _label_columns(schema, metadata)
    batch_rows = max(min(_BATCH_ROWS, _BATCH_CELLS // max(len(schema), 1)), 1)

    def batches() -> Iterator[pa.RecordBatch]:
        with (
            _reading_parquet(name),
            pq.ParquetFile(path, read_dictionary=labels, pre_buffer=False, buffer_size=BLOCK) as file,
        ):
            yield from file.iter_batches(batch_rows, use_threads=False)

    untyped = json.loads((metadata.metadata or {}).get(UNTYPED, "[]"))
    return Source(schema, batches, metadata.num_rows, untyped)


def _label_columns(schema: pa.Schema, metadata: pq.FileMetaData) -> list[str]:
    """Return the columns of text that have few distinct values, to judge by the first group of rows."""
    if not metadata.num_row_groups:
        return []
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    small = {
        chunk.path_in_schema for chunk in chunks if chunk.total_uncompressed_size < _LABEL_BYTES * chunk.num_values
    }
    return [column.name for column in schema if column.name in small and is_text(column.type)]


@contextmanager
def _reading_parquet(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise damaged(name, str(error).strip().rstrip(".")[:_QUOTED_CHARACTERS]) from None
