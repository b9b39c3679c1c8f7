"""A private DuckDB that downloads nothing and leaves nothing behind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from floorwise.core.errors import InputError
from floorwise.core.threads import thread_count
from floorwise.read.spill import scratch_folder

_LEAST_PER_THREAD = 200 * 10**6


@dataclass(frozen=True)
class Database:
    """A connection, and a scratch folder that lasts as long as it does."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path
    frame: list[Any] = field(default_factory=list)

    def run(self, sql: str) -> None:
        """Run a statement."""
        self.rows(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Return every row of a query."""
        return self.connection.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        """Return a query's one row, or an empty tuple."""
        return next(iter(self.rows(sql)), ())

    def batches(self, sql: str, rows: int) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows in order, while the connection stays free for others."""
        with self.connection.cursor() as cursor:
            cursor.execute("SET streaming_buffer_size = '16MB'; SET enable_progress_bar = false")
            if self.frame:
                cursor.register("frame", self.frame[0])
            try:
                yield from cursor.sql(sql).to_arrow_reader(rows)
            except OSError as error:  # Arrow passes on DuckDB's errors as text
                kinds = {"INTERRUPT": KeyboardInterrupt, "Out of Memory": MemoryError, "No space left": OSError}
                kind = next((kind for words, kind in kinds.items() if words in str(error)), duckdb.IOException)
                raise kind(str(error)) from None

    def hold(self, frame: Any) -> None:
        """Let queries read a pandas or Arrow table as ``frame``."""
        self.frame[:] = [frame]
        self.connection.register("frame", frame)


@contextmanager
def database(memory_limit: int = 4 * 10**9) -> Iterator[Database]:
    """Open an empty database, which may take a quarter of the memory."""
    with scratch_folder() as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(scratch / "spill"),
            "memory_limit": f"{max(memory_limit // 4, _LEAST_PER_THREAD * min(thread_count(), 2))}B",
            "threads": min(thread_count(), max(memory_limit // 4 // _LEAST_PER_THREAD, 2)),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Database(connection, scratch)
            except duckdb.OutOfMemoryException:
                raise InputError(
                    "out-of-memory", "These rows are too wide for the memory. Raise --memory-limit."
                ) from None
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
