"""A log's files as one table, with nothing interpreted yet."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.core.progress import step
from floorwise.read.files import caps
from floorwise.read.formats.flat import event_schema
from floorwise.read.formats.ocds import stage_processes
from floorwise.read.options import LogOptions
from floorwise.read.sources.batches import Source, open_file, open_frame
from floorwise.read.sources.cells import Cells, Field, as_text, decoded, flattened, is_text
from floorwise.read.sources.duck import Database
from floorwise.read.sources.paths import expand, partition_of, without_copies
from floorwise.read.sources.remote import Fetched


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
    """

    db: Database
    options: LogOptions
    files: list[str]
    sources: list[Source]
    copies: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.columns, self._places = _united(self.sources, self.files)
        self.counts = [0] * len(self.sources)
        self._by_name = {fold(column.name): column for column in reversed(self.columns)}
        self._by_name |= {_spaced(column.name): column for column in self.columns}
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
        return self._by_name.get(_spaced(name)) or self._by_name.get(fold(name))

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
        number = 0
        for index, source in enumerate(self.sources):
            step(f"Reading {self.files[index]}")
            first = number
            for batch in (whole.slice(at, size) for whole in source.batches() for at in range(0, len(whole), size)):
                if sum(map(len, waiting)) >= 0.75 * size:
                    yield Cells.joined(waiting)
                    waiting = []
                files = np.full(len(batch), index, np.int32) if len(self.sources) > 1 else None
                waiting.append(Cells(self.conformed(batch, index), np.arange(number, number + len(batch)), files))
                number += len(batch)
                self.counts[index] = max(self.counts[index], number - first)
            if number > first:
                waiting[-1] = replace(waiting[-1], last=tuple(range(len(waiting[-1]))[-2:]))
        yield Cells.joined(waiting or [Cells([pa.nulls(0, column.type) for column in self.columns], np.arange(0))])

    def conformed(self, batch: pa.RecordBatch, index: int) -> list[pa.Array]:
        """Return a batch of that file with every column of the table, in the table's types."""
        return conformed(batch, self._places[index], self.columns)


def conformed(batch: pa.RecordBatch, places: Mapping[int, int], columns: list[Field]) -> list[pa.Array]:
    """Return an array for each column. ``places`` says, by a column's index, where the batch has it."""
    arrays = batch.columns

    def cells(column: Field) -> pa.Array:
        if column.index not in places:
            return pa.nulls(len(batch), column.type)
        array = arrays[places[column.index]]
        return as_text(array) if column.type == pa.string() else decoded(array)

    return [cells(column) for column in columns]


def _spaced(name: str) -> str:
    """Two columns of a log are one if this is the same for their names."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _repeat_of(name: str, number: int) -> str:
    """Return what a later column with the same heading is called."""
    return f"{name} #{number}"


def _united(sources: list[Source], files: list[str]) -> tuple[list[Field], list[dict[int, int]]]:
    """Return the columns of all the sources, and for each source where it has each of them."""
    columns: dict[str, Field] = {}
    holders = defaultdict[str, set[int]](set)
    places: list[dict[int, int]] = []
    for index, source in enumerate(sources):
        places.append({})
        untyped = set(source.untyped)
        objects = {own.name for own in source.schema if pa.types.is_struct(own.type)}
        seen = Counter[str]()
        for place, own in enumerate(source.schema):
            title = own.name.strip() or f"Unnamed: {place}"
            seen[_spaced(title)] += 1
            if (number := seen[_spaced(title)]) > 1:
                title = _repeat_of(title, number)
            kind = own.type.value_type if pa.types.is_dictionary(own.type) else own.type
            kind = pa.string() if is_text(kind) or pa.types.is_null(kind) else kind
            is_inner = own.name.rpartition(".")[0] in objects
            new = Field(title, len(columns), kind, own.name in untyped and kind == pa.string(), frozenset(), is_inner)
            column = columns.setdefault(_spaced(title), new)
            if column.type != kind or new.untyped:
                columns[_spaced(title)] = replace(column, type=pa.string(), untyped=True)
            if len(columns) > caps.COLUMNS:
                raise InputError(
                    "too-large", f"{files[index]} is over the limit of {caps.COLUMNS:,} columns. Drop some."
                )
            holders[_spaced(title)].add(index)
            places[index][column.index] = place
    return [replace(column, files=frozenset(holders[key])) for key, column in columns.items()], places


def open_raw(
    db: Database, local: Fetched, options: LogOptions, skip_copies: bool = True, codes: Collection[str] = ()
) -> RawTable:
    """Open paths, or a pandas, Polars or Arrow table. Files may differ in format and in their columns."""
    given = local.source
    bid = options.columns.bid or "bids"
    if not isinstance(given, str | os.PathLike | list | tuple) and hasattr(given, "columns"):
        return RawTable(db, options, ["the dataframe"], [_flat(open_frame(db, given), bid)])
    paths, copies = without_copies(expand(given)) if skip_copies else (expand(given), {})
    declared = [*codes, *(options.inputs.categorical or ()), *(options.inputs.features or ())]
    sources = [
        _with_constants(_flat(open_file(db, path, index, options.files, declared), bid), partition_of(path))
        for index, path in enumerate(paths)
    ]
    if of_tenders := [index for index, source in enumerate(sources) if source.format == "ocds"]:
        stage_processes(db, of_tenders, event_schema(declared))
    copies = {local.named(name): index for name, index in copies.items()}
    return RawTable(db, options, [local.named(path) for path in paths], sources, copies)


def _flat(source: Source, bid: str) -> Source:
    if not any(pa.types.is_nested(column.type) for column in source.schema):
        return source
    flatten = partial(flattened, names=source.schema.names, bid=bid)
    schema = flatten(
        pa.record_batch([pa.nulls(0, column.type) for column in source.schema], schema=source.schema)
    ).schema
    untyped = schema.names if len(source.untyped) == len(source.schema) else source.untyped
    return replace(source, schema=schema, batches=lambda: map(flatten, source.batches()), untyped=untyped)


def _with_constants(source: Source, constants: Mapping[str, str | None]) -> Source:
    """Add the columns that a file's folders give it, unless it has them itself."""
    own = set(map(_spaced, source.schema.names)) if constants else set()
    added = {name: pa.scalar(value, pa.string()) for name, value in constants.items() if _spaced(name) not in own}
    if not (added and own):
        return source

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in source.batches():
            arrays = [*batch.columns, *(pa.repeat(value, len(batch)) for value in added.values())]
            yield pa.record_batch(arrays, names=[*batch.schema.names, *added])

    schema = pa.schema([*source.schema, *((name, pa.string()) for name in added)])
    return replace(
        source, schema=schema, batches=batches, untyped=[*source.untyped, *(added if source.untyped else ())]
    )
