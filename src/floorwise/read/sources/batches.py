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
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from floorwise.core.errors import InputError
from floorwise.read.files.delimited import DELIMITERS, sniff
from floorwise.read.files.spreadsheet import is_spreadsheet, write_sheet
from floorwise.read.files.text import BLOCK, encoding_of, is_packed, open_bytes, open_text
from floorwise.read.formats import ocds
from floorwise.read.formats.events import EVENT_FORMATS, READERS, detect
from floorwise.read.formats.flat import event_schema, stage_events, staged_events
from floorwise.read.options import FileOptions
from floorwise.read.sources.cells import is_text
from floorwise.read.sources.csv_rows import csv_batches
from floorwise.read.sources.duck import Database, reading
from floorwise.read.sources.json_rows import JsonTable

#: The key, in a Parquet file's metadata, of a JSON list of the text columns that may hold numbers.
UNTYPED = b"floorwise.untyped"
_BATCH = 1 << 17
_OPENING = 1 << 15  # characters, and the rest of that line, from which a text file's layout is told
_BIDS_IN_A_RELEASE = 10  # a generous guess
_PACKING = 9  # how many times smaller compressed text is taken to be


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


def open_frame(db: Database, frame: Any) -> Source:
    """Open a pandas, Polars or Arrow table. DuckDB reads pandas, whose columns may mix types."""
    if type(frame).__module__.startswith("pandas"):
        with reading("the dataframe"):
            schema = db.connection.from_df(frame).limit(0).to_arrow_table().schema
        return Source(schema, partial(db.batches, "FROM frame", _BATCH, frame), len(frame))
    table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
    return Source(table.schema, partial(table.to_batches, _BATCH), len(table))


def open_file(db: Database, path: Path, index: int, options: FileOptions, declared: Collection[str] = ()) -> Source:
    """Open the ``index``-th file of a log. From events, the ``declared`` fields are read too."""
    name = str(path)
    copy = db.scratch / f"copy-{index}"
    if is_spreadsheet(path):
        with copy.open("w", encoding="utf-8", newline="") as text:
            write_sheet(path, options.sheet, text, options.decimal)
        with open_text(copy, "utf-8") as text:
            opening = _opening(text)
        return replace(_open_delimited(copy, "utf-8", name, opening, options, ","), encoding=None)
    with open_bytes(path) as stream:
        is_parquet = stream.read(4) == b"PAR1"
    if not is_parquet:
        return _open_text(db, path, options.encoding or encoding_of(path), name, index, options, declared)
    if is_packed(path):
        with open_bytes(path) as stream, copy.open("wb") as plain:
            shutil.copyfileobj(stream, plain)
        path = copy
    return _open_parquet(path, name)


def _open_text(
    db: Database, path: Path, encoding: str, name: str, index: int, options: FileOptions, declared: Collection[str] = ()
) -> Source:
    with open_text(path, encoding) as text:
        opening = _opening(text)
    if opening.strip() in ("", "[]") and len(opening) < _OPENING:
        return Source(pa.schema([]), list, 0, format=None)
    format = options.format or detect(path, encoding, name, opening)
    if format in EVENT_FORMATS:
        schema = event_schema(declared)
        if format in READERS:
            count = stage_events(db, READERS[format](path, encoding, name), index, schema)
        else:  # its rows are known only once every file has been opened
            count = _BIDS_IN_A_RELEASE * ocds.gather(db, path, encoding, name, opening, index)
        return Source(schema, partial(staged_events, db, index), count, schema.names, format, encoding)
    if re.match(r"\s*\{ *\n", opening):
        remedy = "A JSON table has one object a line, or is an array. Check the path, or pass --format."
        raise InputError("bad-file", f"{name} is a JSON document, but no log that floorwise knows. {remedy}")
    if re.match(r"\s*(\[\s*)?\{", opening):
        table = JsonTable(db, path, encoding, name, is_array=opening.lstrip().startswith("["))
        return _text_source(path, encoding, table.schema, table.batches)
    if '{"' in opening and re.search(r'^\{".*\}$', opening, re.MULTILINE):
        raise InputError("bad-file", f"{name} has other text above its JSON lines. Remove it, from line 1.")
    return _open_delimited(path, encoding, name, opening, options, DELIMITERS)


def _opening(text: IO[str]) -> str:
    return text.read(_OPENING) + text.readline(1 << 18)


def _open_delimited(
    path: Path, encoding: str, name: str, opening: str, options: FileOptions, delimiters: str
) -> Source:
    dialect = sniff(opening, name, options.columns, delimiters)
    schema = pa.schema((title, pa.string()) for title in dialect.header)
    return _text_source(path, encoding, schema, partial(csv_batches, path, encoding, dialect, name))


def _text_source(
    path: Path, encoding: str, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]
) -> Source:
    if not len(schema):
        return Source(schema, list, 0, format=None)
    size = path.stat().st_size * (_PACKING if is_packed(path) else 1)
    shortest_row = 23 + 3 * len(schema)
    return Source(schema, batches, size // shortest_row, schema.names, "table", encoding)


def _open_parquet(path: Path, name: str) -> Source:
    with _reading_parquet(name), pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        metadata = file.metadata
    labels = []
    if metadata.num_row_groups:  # text that takes under four bytes a cell has few labels, and is quickest read as codes
        columns = map(metadata.row_group(0).column, range(metadata.num_columns))
        small = {column.path_in_schema for column in columns if column.total_uncompressed_size < 4 * column.num_values}
        labels = [column.name for column in schema if column.name in small and is_text(column.type)]

    def batches() -> Iterator[pa.RecordBatch]:
        with (
            _reading_parquet(name),
            pq.ParquetFile(path, read_dictionary=labels, pre_buffer=False, buffer_size=BLOCK) as file,
        ):
            yield from file.iter_batches(max(min(_BATCH, 10**7 // max(len(schema), 1)), 1), use_threads=False)

    return Source(schema, batches, metadata.num_rows, json.loads((metadata.metadata or {}).get(UNTYPED, "[]")))


@contextmanager
def _reading_parquet(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        cause = str(error).strip().rstrip(".")[:200]
        raise InputError("bad-file", f"{name} is cut short or damaged ({cause}). Fetch or export it again.") from None
