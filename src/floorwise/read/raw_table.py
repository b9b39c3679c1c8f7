"""The DuckDB table ``raw``: a log's cells, with nothing interpreted yet.

How to read the cells is decided from ``raw``. For a small log it holds every row. For a large one it holds the first
rows, and then any that surprise those decisions, while the log itself streams by.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.core.progress import step
from floorwise.read.database import Database, file_literal, literal
from floorwise.read.files import caps
from floorwise.read.formats.events import READERS
from floorwise.read.options import LogOptions
from floorwise.read.paths import expand, partition_of, without_copies
from floorwise.read.remote import Fetched
from floorwise.read.sources import Relation, open_file, open_frame, reading, release, rows_at_most

HEAD_ROWS = 50_000
_SMALL_FILE = 4 << 20
_AT_ONCE = 100
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")


@dataclass
class Field:
    """A column of ``raw``. ``untyped`` says that it came from a text file, where 12 may be a number."""

    name: str
    sql: str
    type: str
    untyped: bool
    files: set[int] = field(default_factory=set, compare=False)
    holds_objects: bool = False
    is_inner: bool = False  # a key of such an object

    @property
    def is_numeric(self) -> bool:
        """Whether the source stored it as numbers."""
        return bool(_NUMERIC.fullmatch(self.type))

    @property
    def text(self) -> str:
        """SQL for the cell as trimmed text, NULL if empty. A float that is whole reads as an integer."""
        if self.type in ("FLOAT", "DOUBLE"):
            return f"nullif(regexp_replace({self.sql}::VARCHAR, '\\.0$', ''), 'nan')"
        return f"nullif(trim({self.sql}::VARCHAR), '')"


class NeedsEveryRow(Exception):
    """The first rows cannot settle how to read this log."""


@dataclass
class RawTable:
    """What ``raw`` holds.

    Attributes
    ----------
    sources : list
        For each of ``files``, its path or dataframe; kept only while ``raw`` lacks some rows.
    counts : list of int
        Each file's rows, as far as it has been read.
    blocks : list
        The runs of rows in ``raw``: their file, their first row in it, and their number.
    copies : dict
        Files left out, and the file that each repeats.
    spelling : dict
        The ``decimal`` mark and the ``date_order``, once known. They settle a column whose own cells do not.
    """

    db: Database
    options: LogOptions
    files: list[str] = field(default_factory=list)
    sources: list[Any] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)
    counts: list[int] = field(default_factory=list)
    blocks: list[tuple[int, int, int]] = field(default_factory=list)
    copies: dict[str, int] = field(default_factory=dict)
    format: str | None = None
    expected_rows: int = 0
    spelling: dict[str, str] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Whether ``raw`` has every row."""
        return not self.sources

    @property
    def name(self) -> str:
        """What to call the source in a message."""
        others = len(self.files) - 1
        return self.files[0] + (f" (and {others} more)" if others else "")

    def get(self, name: str) -> Field | None:
        """Return the column of that name, whatever its case or padding."""
        wanted = fold(name)
        alike = (column for column in self.fields.values() if fold(column.name) == wanted)
        return self.fields.get(_fold(name)) or next(alike, None)

    def need(self, name: str, purpose: str) -> Field:
        """Return a column that every file with rows must have."""
        found = self.get(name)
        if found is None:
            hint = suggestion(name, (column.name for column in self.fields.values()))
            raise InputError("missing-column", f"{self.name} has no column {name!r} for {purpose}. {hint}")
        for index, count in enumerate(self.counts):
            if count and index not in found.files:
                raise InputError(
                    "missing-column",
                    f"{self.files[index]} has no column {name!r} for {purpose}, though other files do. "
                    "Rename the column there, or leave that file out.",
                )
        return found

    def forget(self, column: Field) -> None:
        """Keep a column from every later stage. Its SQL still works."""
        del self.fields[_fold(column.name)]

    def view(self) -> RawTable:
        """Return a copy that can forget columns."""
        return replace(self, fields=dict(self.fields))

    def place(self, rowid: int) -> str:
        """Name the file and the row of data, counted from 1, that a row of ``raw`` came from."""
        for file, first, count in self.blocks:
            if rowid < count:
                return f"{self.files[file]}, row {first + rowid + 1}" if first >= 0 else self.files[file]
            rowid -= count
        return self.name

    def streams(self) -> Iterator[tuple[list[int], str]]:
        """Yield the indices of some files, and a query for their rows. Small files that are alike share one query."""
        indices: list[int] = []
        paths: list[Path] = []
        first = Relation("", [], True)
        query = ""
        for index, source in enumerate(self.sources):
            known = [(column.type, column.untyped) for column in self.fields.values()]
            found = self._open(index, source)
            own = self._select(index, found)
            if known != [(column.type, column.untyped) for column in self.fields.values()]:
                raise NeedsEveryRow
            is_small = found.path is not None and found.path.stat().st_size < _SMALL_FILE
            if not (is_small and paths and len(paths) < _AT_ONCE and _layout(found) == _layout(first)):
                yield from self._stream(indices, paths, query)
                indices = []
                paths = []
                first = found
                query = own
            indices.append(index)
            paths += [found.path] if found.path and is_small else []
        yield from self._stream(indices, paths, query)

    def _stream(self, indices: list[int], paths: list[Path], query: str) -> Iterator[tuple[list[int], str]]:
        if len(paths) > 1:
            query = query.replace(file_literal(paths[0]), f"[{', '.join(map(file_literal, paths))}]")
            query = query.replace(" AS file", " + file_index::INTEGER AS file", 1)
        if indices:
            yield indices, query
        release(self.db, indices)

    @contextmanager
    def blaming(self, indices: list[int]) -> Iterator[None]:
        """Say which of these files a fault lies in."""
        try:
            with reading(self.files[indices[0]]):
                yield
        except InputError:
            for index in indices[: len(indices) * (len(indices) > 1)]:
                with reading(self.files[index]):
                    self.db.run(f"SELECT max(COLUMNS(*)) FROM ({self.query(index, self.sources[index])})")
            raise

    def add_rows(self, columns: list[str], rows: list[tuple[int, int, list[str | None]]]) -> None:
        """Add rows, each given as its file, its row there (-1 if unknown), and its cells in ``columns`` as text."""
        types = {column.sql: column.type for column in self.fields.values()}
        self.db.connection.register(
            "added", pa.table({"cells": pa.array([row[2] for row in rows], pa.list_(pa.string()))})
        )
        cells = ", ".join(f"TRY_CAST(cells[{at}] AS {types[name]}) AS {name}" for at, name in enumerate(columns, 1))
        self.db.run(f"INSERT INTO raw BY NAME SELECT {cells} FROM added")
        self.blocks += [(file, row, 1) for file, row, _ in rows]

    def load(self, index: int, source: Any, most: int | None = None) -> None:
        """Put a file's rows in ``raw``, or its first ``most``."""
        query = self.query(index, source)
        with reading(self.files[index]):
            (self.counts[index],) = self.db.row(f"INSERT INTO raw BY NAME {query} LIMIT {most or 'ALL'}")
        self.blocks.append((index, 0, self.counts[index]))
        release(self.db, [index])

    def query(self, index: int, source: Any) -> str:
        """Open a file or dataframe, and return a query for its rows with the columns of ``raw``."""
        return self._select(index, self._open(index, source))

    def _open(self, index: int, source: Any) -> Relation:
        step(f"Reading {self.files[index]}")
        with reading(self.files[index]):
            found = (
                open_file(self.db, source, index, self.options)
                if isinstance(source, Path)
                else open_frame(self.db, source)
            )
        if isinstance(source, Path) and found.columns:
            own = {_fold(name) for name, _, _ in found.columns}
            keys = [
                (name, "NULL" if value is None else literal(value), "VARCHAR")
                for name, value in partition_of(source).items()
                if _fold(name) not in own
            ]
            found = found._replace(columns=[*found.columns, *keys])
        if found.format and self.format not in (None, found.format):
            raise InputError(
                "bad-file",
                f"{source} is a {found.format} log, and {self.files[0]} a {self.format} one. Read them apart.",
            )
        self.format = self.format or found.format
        if not self.complete and (found.format in READERS or found.ends_in_total):
            raise NeedsEveryRow
        return found

    def _select(self, index: int, relation: Relation) -> str:
        """Give ``raw`` any columns that it lacks, and return the query for a file's cells under their SQL names."""
        selected = dict[str, str]()
        added = list[str]()
        if (
            len(self.fields.keys() | {_fold(title) for title, _, _ in relation.columns}) > caps.COLUMNS
            or len(relation.columns) > caps.COLUMNS
        ):
            raise InputError(
                "too-large", f"{self.files[index]} is over the limit of {caps.COLUMNS:,} columns. Drop some."
            )
        for position, (title, sql, kind) in enumerate(relation.columns):
            title = title.strip() or f"Unnamed: {position}"
            kind = "VARCHAR" if kind.startswith("ENUM") or kind == '"NULL"' else kind
            column = self.fields.get(_fold(title))
            if column is None:
                column = self.fields[_fold(title)] = Field(title, f"c{len(self.fields)}", kind, relation.untyped)
                added.append(f"NULL::{kind} AS {column.sql}")
            elif column.sql in selected:
                raise InputError("bad-file", f"{self.files[index]} has two columns called {title!r}. Rename one.")
            elif column.type != kind:
                if column.type != "VARCHAR":
                    self.db.run(f"ALTER TABLE raw ALTER {column.sql} TYPE VARCHAR USING {column.text}")
                column.type = "VARCHAR"
                column.untyped = True
                sql = Field(title, sql, kind, relation.untyped).text
            column.files.add(index)
            column.holds_objects |= title in relation.nested
            column.is_inner |= title.rpartition(".")[0] in relation.nested
            selected[column.sql] = sql
        if added:
            self.db.run(f"CREATE OR REPLACE TABLE raw AS SELECT *, {', '.join(added)} FROM raw")
        cells = "".join(
            f", {selected.get(column.sql, 'NULL')}::{column.type} AS {column.sql}" for column in self.fields.values()
        )
        return f"SELECT {index} AS file{cells} FROM {relation.sql}"


def _layout(relation: Relation) -> Relation:
    return relation._replace(sql=relation.sql.replace(file_literal(relation.path or Path()), ""), path=None)


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def load_raw(
    db: Database, local: Fetched, options: LogOptions, whole: bool = True, skip_copies: bool = True
) -> RawTable:
    """Load paths, or a pandas, Polars or Arrow table: ``whole``, or only the start if it is large.

    Files may differ in format and in their columns.
    """
    source = local.source
    raw = RawTable(db, options)
    sources = [source]
    db.run("CREATE OR REPLACE TABLE raw (file INTEGER)")
    if not isinstance(source, str | os.PathLike | list | tuple) and hasattr(source, "columns"):
        raw.files = ["the dataframe"]
        raw.expected_rows = len(source) if hasattr(source, "__len__") else 0
    else:
        sources, raw.copies = without_copies(expand(source)) if skip_copies else (expand(source), {})
        raw.copies = {local.named(name): index for name, index in raw.copies.items()}
        raw.files = [*map(local.named, sources)]
        raw.expected_rows = sum(rows_at_most(db, path) for path in sources)
    raw.counts = [0] * len(sources)
    raw.sources = [] if whole or raw.expected_rows <= 2 * HEAD_ROWS else sources
    for index, each in enumerate(sources):
        if raw.complete or sum(raw.counts) < HEAD_ROWS:
            raw.load(index, each, None if raw.complete else HEAD_ROWS)
    raw.expected_rows = sum(raw.counts) if raw.complete else raw.expected_rows
    return raw
