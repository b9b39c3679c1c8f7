"""A private DuckDB that downloads nothing and leaves nothing behind."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from floorwise.core.errors import InputError
from floorwise.core.threads import thread_count
from floorwise.read.files.text import MEND_THE_PLACE
from floorwise.read.sources.spill import scratch_folder

_LEAST_PER_THREAD = 200 * 10**6  # bytes
_QUOTED_CHARACTERS = 160  # of each line of DuckDB's own message
#: Arrow passes on DuckDB's errors as text, so they are known by these words.
_STREAM_ERRORS = {"INTERRUPT": KeyboardInterrupt, "Out of Memory": MemoryError, "No space left": OSError}


@dataclass(frozen=True)
class Database:
    """A connection, and a scratch folder that lasts as long as it does."""

    scratch: Path
    memory_limit: int
    closing: ExitStack

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """An empty database, which may take a quarter of the memory. Many logs never need it, so it is opened late."""
        share = self.memory_limit // 4
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(self.scratch / "spill"),
            "memory_limit": f"{max(share, _LEAST_PER_THREAD * min(thread_count(), 2))}B",
            "threads": min(thread_count(), max(share // _LEAST_PER_THREAD, 2)),
        }
        connection = self.closing.enter_context(duckdb.connect(config=config))
        connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        return connection

    def run(self, sql: str) -> None:
        """Run a statement."""
        self.rows(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Return every row of a query."""
        return self.connection.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        """Return a query's one row, or an empty tuple."""
        return next(iter(self.rows(sql)), ())

    def append(self, table: str, file: int, rows: pa.Table) -> None:
        """Add rows to a table whose first column is the number of their file."""
        self.connection.register("added", rows)
        self.run(f"INSERT INTO {table} SELECT {file}, * FROM added")

    def batches(self, sql: str, rows: int, frame: Any = None) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows in order, while the connection stays free for others. It may read a pandas ``frame``."""
        with self.connection.cursor() as cursor:
            cursor.execute("SET streaming_buffer_size = '16MB'; SET enable_progress_bar = false")
            if frame is not None:
                cursor.register("frame", frame)
            try:
                yield from cursor.sql(sql).to_arrow_reader(rows)
            except OSError as error:
                kinds = (kind for words, kind in _STREAM_ERRORS.items() if words in str(error))
                raise next(kinds, duckdb.IOException)(str(error)) from None


@contextmanager
def database(memory_limit: int = 4 * 10**9) -> Iterator[Database]:
    """Yield a database with its scratch folder, and give both back."""
    with scratch_folder() as scratch, ExitStack() as closing:
        try:
            yield Database(scratch, memory_limit, closing)
        except duckdb.OutOfMemoryException:
            raise InputError("out-of-memory", "These rows are too wide for the memory. Raise --memory-limit.") from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt) or "Query interrupted" in str(error):
                raise KeyboardInterrupt from None
            raise


def literal(text: object) -> str:
    """Quote a value as SQL text."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quote a column's name."""
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """Quote a path so that DuckDB reads that one file, even if its name looks like a pattern."""
    return literal("".join(f"[{char}]" if char in "*?[" else char for char in str(path.resolve())))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Keep what DuckDB says of a fault in a file and its place, without its advice on its own options."""
    try:
        yield
    except duckdb.Error as error:
        if isinstance(error, duckdb.OutOfMemoryException | duckdb.ParserException | duckdb.InterruptException):
            raise
        if "No space left" in str(error):
            raise OSError("The temporary folder is full; TMPDIR names another") from None

        text = re.sub(r"^[A-Za-z ]*Error: | in file \"[^\"]*\"", "", str(error))
        lines = [line.strip().rstrip(".") for line in re.split(r"Possible|Try |\n\n", text)[0].splitlines()]
        cause = "; ".join(line[:_QUOTED_CHARACTERS] for line in lines if line and not line.startswith("Original Line"))
        raise InputError("bad-file", f"{name} cannot be read: {cause}. {MEND_THE_PLACE}") from None
