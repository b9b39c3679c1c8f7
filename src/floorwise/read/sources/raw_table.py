"""A log's files as one table, with nothing interpreted yet."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.core.progress import step
from floorwise.read.files import caps
from floorwise.read.options import LogOptions
from floorwise.read.sources.batches import Source
from floorwise.read.sources.cells import Cells, Field, as_text, decoded, is_text
from floorwise.read.sources.duck import Database

_FULL_ENOUGH = 0.75  # of the size asked for. A chunk with this many rows takes no further batch


@dataclass
class RawTable:
    """The columns of some files, and the way to their rows.

    Attributes
    ----------
    files : list of str
        What to call each of the ``sources``.
    columns : list of Field
        Every column of any file.
    counts : list of int
        Each file's rows, as far as it has been read.
    copies : dict
        Files that were left out, and the file that each repeats.
    format : str or None
        The format that the files share. It is None if all are empty.
    """

    db: Database
    options: LogOptions
    files: list[str]
    sources: list[Source]
    copies: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.columns, self._places = _unite_columns(self.sources, self.files)
        self.counts = [0] * len(self.sources)
        self._by_name = {fold(column.name): column for column in reversed(self.columns)}
        self._by_name |= {column_key(column.name): column for column in self.columns}

        formats = {source.format: name for source, name in zip(self.sources, self.files, strict=True) if source.format}
        if len(formats) > 1:
            listing = ", and ".join(f"{name} is a {format} log" for format, name in formats.items())
            raise InputError("bad-file", f"{listing}. Read them apart.")
        self.format = next(iter(formats), None)

    @property
    def name(self) -> str:
        """What to call the log in a message."""
        others = len(self.files) - 1
        return f"{self.files[0]} (and {others} more)" if others else self.files[0]

    @property
    def expected_rows(self) -> int:
        """A generous guess of the number of rows, known before any is read."""
        return sum(source.rows for source in self.sources)

    @property
    def encodings(self) -> str | None:
        """What the text files were read as."""
        return ", ".join(sorted({source.encoding for source in self.sources if source.encoding})) or None

    def get(self, name: str) -> Field | None:
        """Return the column of that name, whatever its case or padding."""
        return self._by_name.get(column_key(name)) or self._by_name.get(fold(name))

    def need(self, name: str, role: str) -> Field:
        """Return a column that every file with rows must have, and have only once."""
        column = self.get(name)
        if column is None:
            hint = suggestion(name, (known.name for known in self.columns))
            raise InputError("missing-column", f"{self.name} has no column {name!r} for {role}. {hint}")
        if repeat := self.get(_repeat_of(column.name, 2)):
            file = self.files[min(repeat.files)]
            raise InputError("bad-file", f"{file} has two columns called {column.name!r}. Rename one.")
        if lacking := self.files_without(column):
            raise InputError(
                "missing-column",
                f"{lacking[0]} has no column {name!r} for {role}, though other files do. Rename the column there, or "
                "leave that file out.",
            )
        return column

    def files_without(self, column: Field) -> list[str]:
        """Return the files that have rows, and lack the column."""
        return [self.files[index] for index, count in enumerate(self.counts) if count and index not in column.files]

    def place(self, number: int) -> str:
        """Name the file and the row of data, counted from 1, of the row with this number among all."""
        for file, count in zip(self.files, self.counts, strict=True):
            if 0 <= number < count:
                return f"{file}, row {number + 1}"
            number -= count
        return self.name

    def chunks(self, size: int) -> Generator[Cells, None, None]:
        """Yield all the rows, about ``size`` at a time, and at least once. Small files share a chunk."""
        waiting: list[Cells] = []
        next_row = 0
        for index, source in enumerate(self.sources):
            step(f"Reading {self.files[index]}")
            first_row = next_row
            for batch in _slices(source, size):
                if sum(map(len, waiting)) >= _FULL_ENOUGH * size:
                    yield Cells.joined(waiting)
                    waiting = []

                arrays = conform(batch, self._places[index], self.columns)
                files = np.full(len(batch), index, np.int32) if len(self.sources) > 1 else None
                waiting.append(Cells(arrays, np.arange(next_row, next_row + len(batch)), files))
                next_row += len(batch)
                self.counts[index] = max(self.counts[index], next_row - first_row)

            if next_row > first_row:  # a file's last two rows may be totals
                last_two = range(len(waiting[-1]))[-2:]
                waiting[-1] = replace(waiting[-1], last=tuple(last_two))

        if not waiting:
            waiting = [Cells([pa.nulls(0, column.type) for column in self.columns], np.arange(0))]
        yield Cells.joined(waiting)


def _slices(source: Source, size: int) -> Iterator[pa.RecordBatch]:
    for batch in source.batches():
        for start in range(0, len(batch), size):
            yield batch.slice(start, size)


def conform(batch: pa.RecordBatch, places: Mapping[int, int], columns: list[Field]) -> list[pa.Array]:
    """Return an array of each column's type. ``places`` says, by a column's index, where the batch has it."""
    arrays = batch.columns

    def cells(column: Field) -> pa.Array:
        if column.index not in places:
            return pa.nulls(len(batch), column.type)
        array = arrays[places[column.index]]
        return as_text(array) if column.type == pa.string() else decoded(array)

    return [cells(column) for column in columns]


def column_key(name: str) -> str:
    """Return a name without its case and its kind of spacing. Columns of a log with equal keys are one column."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _repeat_of(name: str, number: int) -> str:
    """Return what a later column with the same heading is called."""
    return f"{name} #{number}"


def _unite_columns(sources: list[Source], files: list[str]) -> tuple[list[Field], list[dict[int, int]]]:
    """Return the columns of all the sources, and for each source where it has each of them."""
    columns: dict[str, Field] = {}
    holders = defaultdict[str, set[int]](set)
    places: list[dict[int, int]] = [{} for _ in sources]
    for file, source in enumerate(sources):
        for found in _columns_of(source):
            key = column_key(found.name)
            if key not in columns:
                columns[key] = replace(found, index=len(columns))
            elif columns[key].type != found.type or found.untyped:
                columns[key] = replace(columns[key], type=pa.string(), untyped=True)
            if len(columns) > caps.COLUMNS:
                raise InputError(
                    "too-large", f"{files[file]} is over the limit of {caps.COLUMNS:,} columns. Drop some."
                )

            holders[key].add(file)
            places[file][columns[key].index] = found.index
    return [replace(column, files=frozenset(holders[key])) for key, column in columns.items()], places


def _columns_of(source: Source) -> Iterator[Field]:
    """Yield one source's columns, each under a name of its own, and with one type for every kind of text."""
    untyped = set(source.untyped)
    objects = {stored.name for stored in source.schema if pa.types.is_struct(stored.type)}
    seen = Counter[str]()
    for place, stored in enumerate(source.schema):
        name = stored.name.strip() or f"Unnamed: {place}"
        key = column_key(name)
        seen[key] += 1
        if seen[key] > 1:
            name = _repeat_of(name, seen[key])

        kind = stored.type.value_type if pa.types.is_dictionary(stored.type) else stored.type
        if is_text(kind) or pa.types.is_null(kind):
            kind = pa.string()
        yield Field(
            name=name,
            index=place,
            type=kind,
            untyped=stored.name in untyped and kind == pa.string(),
            files=frozenset(),
            is_inner=stored.name.rpartition(".")[0] in objects,
        )
