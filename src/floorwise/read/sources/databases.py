"""The rows of a table or a query in PostgreSQL or SQLite, saved as a Parquet file. Nothing is ever committed."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from floorwise.core.columns import label
from floorwise.core.errors import InputError, need_extra, redacted, without_secrets
from floorwise.core.numbers import Mark, with_mark
from floorwise.core.progress import step
from floorwise.read.options import FileOptions
from floorwise.read.sources.batches import UNTYPED
from floorwise.read.sources.cells import is_numeric, is_time
from floorwise.read.sources.duck import identifier
from floorwise.read.sources.paths import sqlite_file

_BATCH_ROWS = 1 << 16
_QUOTED_CHARACTERS = 400  # of the database's own message
#: PostgreSQL's exact numbers. They are fetched as text, since a float would round an id of 19 digits.
_EXACT = {"numeric": "::text", "money": "::numeric::text"}


def save_query(url: str, copy: Path, options: FileOptions) -> None:
    """Fetch the rows that the options name."""
    scheme = url.partition("://")[0]
    if scheme not in ("postgresql", "postgres", "sqlite"):
        raise InputError(
            "bad-source",
            f"floorwise cannot read {url}. It reads s3://, gs://, postgresql:// and sqlite:// URLs. Download the log "
            "first, or in Python pass an Arrow stream.",
        )
    if bool(options.table) == bool(options.query):
        raise InputError("bad-option", f"Say which rows of {url} to read, with either --table NAME or --query SQL.")
    if options.sheet or options.columns:
        raise InputError("bad-option", f"{url} is a database, which has no use for --sheet or --columns. Leave it out.")

    table = ".".join(map(identifier, (options.table or "").split(".")))
    sql = options.query or f"SELECT * FROM {table}"
    step(f"Querying {redacted(url)}")
    if scheme == "sqlite":
        with _plain_errors(url, sqlite3.Error):
            _save_sqlite(sqlite_file(url), sql, copy, options.decimal)
        return

    need_extra("database", "adbc_driver_manager", "adbc_driver_postgresql")
    from adbc_driver_postgresql import dbapi

    with _plain_errors(url, dbapi.Error), dbapi.connect(url) as connection, connection.cursor() as cursor:
        _save_postgres(cursor, sql, copy)


@contextmanager
def _plain_errors(url: str, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (failure, pa.ArrowException, OSError) as error:
        cause = " ".join(without_secrets(str(error), url).split())[:_QUOTED_CHARACTERS].rstrip(".")
        remedy = "Check the address, your credentials and the query."
        raise InputError("bad-source", f"Cannot read {url}: {cause}. {remedy}") from None


def _save_postgres(cursor: Any, sql: str, copy: Path) -> None:
    """Save a query's rows. The server casts to text what Arrow would give as raw bytes or in another unit."""
    rows = f"({_without_ending(sql)}) AS given"
    schema = cursor.adbc_execute_schema(f"SELECT * FROM {rows}")
    keys = [f"c{index}" for index in range(len(schema))]
    rows += f" ({', '.join(keys)})"

    # Joining one row to none gives a row of nulls, which have the columns' types even if the query finds nothing.
    types = ", ".join(f"pg_typeof({key})::text" for key in keys)
    cursor.execute(f"SELECT {types} FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM {rows} LIMIT 0) AS nothing ON true")
    kinds = cursor.fetchone()

    selected = []
    for key, column, kind in zip(keys, schema, kinds, strict=True):
        is_plain = is_numeric(column.type) or is_time(column.type) or kind in ("boolean", "text")
        cast = _EXACT.get(kind, "" if is_plain else "::text")
        selected.append(f"{key}{cast} AS {identifier(column.name)}")
    cursor.execute(f"SELECT {', '.join(selected)} FROM {rows}")

    untyped = [column.name for column, kind in zip(schema, kinds, strict=True) if kind in _EXACT or kind.endswith("[]")]
    write_parquet(cursor.fetch_record_batch(), copy, untyped)


def _without_ending(sql: str) -> str:
    """Return a query without the semicolons and comments at its end, so that it can stand inside another."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(sql, "postgres")
    except sqlglot.TokenError:
        return sql  # the server will say what is wrong
    kept = [token for token in tokens if token.token_type != sqlglot.TokenType.SEMICOLON]
    return sql[: kept[-1].end + 1] if kept else sql


def _save_sqlite(file: Path, sql: str, copy: Path, decimal: Mark | None) -> None:
    """Save a query's rows as text, since any cell may have any type. A column with any number may be a measure."""
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        cursor = connection.execute(sql)
        schema = pa.schema((column[0], pa.string()) for column in cursor.description or ())
        with_numbers: set[str] = set()

        def as_cell(value: Any) -> str | None:
            text = label(value)
            return with_mark(text, decimal) if text and isinstance(value, float) else text

        def batches() -> Iterator[pa.RecordBatch]:
            while rows := cursor.fetchmany(_BATCH_ROWS):
                columns = list(zip(*rows, strict=True))
                for name, cells in zip(schema.names, columns, strict=True):
                    if {int, float} & set(map(type, cells)):
                        with_numbers.add(name)
                yield pa.record_batch([[as_cell(cell) for cell in cells] for cells in columns], schema=schema)

        write_parquet(pa.RecordBatchReader.from_batches(schema, batches()), copy, with_numbers)


def write_parquet(batches: pa.RecordBatchReader, copy: Path, untyped: Collection[str] = ()) -> None:
    """Save a stream of rows. ``untyped`` names the columns of text that may hold numbers, and is read at the end."""
    with pq.ParquetWriter(
        copy, batches.schema, compression="lz4", use_dictionary=False, write_statistics=False
    ) as writer:
        for batch in batches:
            writer.write_batch(batch, row_group_size=_BATCH_ROWS)
        writer.add_key_value_metadata({UNTYPED: json.dumps(sorted(untyped))})
