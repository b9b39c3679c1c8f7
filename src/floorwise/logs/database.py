"""A private DuckDB that downloads nothing and leaves nothing behind."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from floorwise.threads import thread_count


@dataclass(frozen=True)
class Database:
    """A connection, and a scratch folder that lasts as long as it does."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path

    def run(self, sql: str) -> None:
        """Run a statement."""
        self.rows(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Return every row of a query."""
        return self.connection.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        """Return a query's one row, or an empty tuple."""
        return next(iter(self.rows(sql)), ())

    def array(self, sql: str, missing: Any = np.nan) -> Any:
        """Return a query's one column, with ``missing`` for NULL."""
        (values,) = self.connection.execute(sql).fetchnumpy().values()
        return values.filled(missing) if isinstance(values, np.ma.MaskedArray) else values


@contextmanager
def database() -> Iterator[Database]:
    """Open an empty database."""
    with tempfile.TemporaryDirectory(prefix="floorwise-") as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(scratch) / "spill"),
            "threads": thread_count(),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Database(connection, Path(scratch))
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
