"""Logs that are not local files: objects in a store, a database's rows, an Arrow stream, or standard input.

Each is streamed to a scratch folder and then read like any file. So memory stays bounded, the log can be gone through
twice, and a transfer that breaks off is an error before any row is used.
"""

from __future__ import annotations

import importlib
import math
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from floorwise.core.errors import InputError, need_extra, redacted, without_secrets
from floorwise.core.progress import step
from floorwise.read.database import identifier
from floorwise.read.files.stores import download, in_store
from floorwise.read.options import LogOptions
from floorwise.read.paths import is_local
from floorwise.read.spill import scratch_folder

_DRIVERS = {"postgresql": "postgresql", "postgres": "postgresql", "sqlite": "sqlite"}


class Fetched(NamedTuple):
    """What to read, and what the copies among it are really called, by the start of their paths."""

    source: Any
    origins: dict[str, str]

    def named(self, text: object) -> str:
        """Return text with each copy's path replaced by its origin."""
        return reduce(lambda found, pair: found.replace(*pair), self.origins.items(), str(text))


@contextmanager
def fetched(source: Any, options: LogOptions, since: float = -math.inf) -> Iterator[Fetched]:
    """Yield a source that is all local. Of an object store, only what has changed ``since`` then is fetched."""
    is_stream = hasattr(source, "__arrow_c_stream__") and not hasattr(source, "columns")
    names = [source] if is_stream or isinstance(source, str | os.PathLike) else source
    if (
        isinstance(source, Fetched)
        or not isinstance(names, list | tuple)
        or not (is_stream or not all(map(is_local, names)))
    ):
        yield source if isinstance(source, Fetched) else Fetched(source, {})
        return
    with scratch_folder() as scratch:
        found = Fetched([], {})
        for index, name in enumerate(names if is_stream else dict.fromkeys(names)):
            copy = scratch / f"source-{index}-"
            if not is_stream and is_local(name):
                found.source.append(name)
            elif in_store(name):
                step(f"Fetching {redacted(name)}")
                found.source.extend(download(name, copy, since))
                found.origins[f"{copy}{os.sep}"] = name[:5]
            else:
                found.origins[str(copy)] = _saved(name, copy, options)
                found.source.append(copy)
        try:
            yield found
        except InputError as error:
            raise type(error)(error.code, found.named(error.message)) from None


def _saved(source: Any, copy: Path, options: LogOptions) -> str:
    """Save a stream of rows or bytes, and return what to call it."""
    if not isinstance(source, str):
        try:
            _write(pa.RecordBatchReader.from_stream(source), copy)
        except (pa.ArrowException, OSError) as error:
            raise InputError("bad-source", f"The Arrow stream broke off: {str(error)[:300]}. Open it again.") from None
        return "the Arrow stream"
    if source == "-":
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file, 1 << 20)
        return "standard input"
    _query(source, copy, options)
    return redacted(source)


def _query(url: str, copy: Path, options: LogOptions) -> None:
    """Run the query in a transaction that is never committed."""
    scheme, _, rest = url.partition("://")
    if scheme not in _DRIVERS:
        raise InputError(
            "bad-source",
            f"floorwise cannot read {url}. It reads s3://, gs://, az://, postgresql:// and sqlite:// URLs. "
            "Download the log first, or in Python pass an Arrow stream.",
        )
    if bool(options.files.table) == bool(options.files.query):
        raise InputError("bad-option", f"Say which rows of {url} to read, with either --table NAME or --query SQL.")
    need_extra("database", "adbc_driver_manager", f"adbc_driver_{_DRIVERS[scheme]}")
    driver = importlib.import_module(f"adbc_driver_{_DRIVERS[scheme]}.dbapi")
    sql = options.files.query or f"SELECT * FROM {'.'.join(map(identifier, (options.files.table or '').split('.')))}"
    step(f"Querying {redacted(url)}")
    try:
        with (
            driver.connect(f"file:{rest[1:]}?mode=ro" if scheme == "sqlite" else url) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(sql.rstrip("; \n"))
            _write(cursor.fetch_record_batch(), copy)
    except (driver.Error, pa.ArrowException, OSError) as error:
        cause = " ".join(without_secrets(str(error), url).split())
        raise InputError(
            "bad-source",
            f"Cannot read {url}: {cause[:400].rstrip('.')}. Check the address, your credentials and the query.",
        ) from None


def _write(batches: pa.RecordBatchReader, copy: Path) -> None:
    def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([*map(_plain, batch.columns, batch.schema)], names=batch.schema.names)

    empty = plain(
        pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in batches.schema], schema=batches.schema)
    )
    with pq.ParquetWriter(
        copy, empty.schema, compression="lz4", use_dictionary=False, write_statistics=False
    ) as writer:
        for batch in batches:
            writer.write_batch(plain(batch), row_group_size=1 << 17)


def _plain(values: pa.Array, column: pa.Field) -> pa.Array:
    """PostgreSQL's exact numbers arrive as text, and its UUIDs as bytes."""
    kind = (
        getattr(column.type, "type_name", None) or (column.metadata or {}).get(b"ADBC:postgresql:typname", b"").decode()
    )
    values = getattr(values, "storage", values)
    if kind == "uuid":
        return pa.array([each and str(uuid.UUID(bytes=each)) for each in values.to_pylist()], pa.string())
    return values.cast(pa.float64()) if kind == "numeric" else values
