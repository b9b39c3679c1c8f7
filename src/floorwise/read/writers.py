"""Writing rows, in the format that a file's name implies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from floorwise.core.arrays import Ints, starts_of
from floorwise.core.columns import Categories, Column, Table
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output, PathLike
from floorwise.core.personal import is_personal, is_personal_label
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Cells, Field, decoded, is_list, is_text
from floorwise.read.sources.duck import Database, database, file_literal, identifier, literal

_FORMATS = {
    ".csv": "FORMAT csv, HEADER",
    ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
    ".parquet": "FORMAT parquet",
}
_CHUNK_ROWS = 1 << 15
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def write_rejects(sample: Sample, rejected: list[tuple[str, Ints]], output: Output) -> None:
    """Write the rows that were left out, given each reason with its rows' numbers, and those of copied files.

    A column that has any personal data is not written.
    """
    raw = sample.raw
    numbers = np.concatenate([np.arange(0), *(rows for _, rows in rejected)])
    reasons = np.repeat(np.array([reason for reason, _ in rejected], object), [len(rows) for _, rows in rejected])
    order = np.argsort(numbers)
    numbers = numbers[order]
    reasons = reasons[order]
    columns = [column for column in raw.columns if not (_holds_objects(column.type) or _is_private(sample, column))]
    starts = starts_of(np.array(raw.counts))

    def listed(cells: Cells, rows: Ints, reasons: Any, copy: str | None = None) -> list[pa.Array]:
        file = np.searchsorted(starts, cells.numbers[rows], "right") - 1
        names = pa.repeat(copy, len(rows)) if copy else pa.array(raw.files).take(file)
        places = pa.array(cells.numbers[rows] - starts[file] + 1)
        return [names, places, pa.array(reasons, pa.string()), *(cells[column].take(rows) for column in columns)]

    def batches() -> Iterator[list[pa.Array]]:
        for cells in raw.chunks(_CHUNK_ROWS):
            first = cells.numbers[0]
            own = slice(*np.searchsorted(numbers, [first, first + len(cells)]))
            yield listed(cells, numbers[own] - first, reasons[own])
            for copy, index in raw.copies.items():
                rows = np.flatnonzero((cells.numbers >= starts[index]) & (cells.numbers < starts[index + 1]))
                yield listed(cells, rows, ["duplicate-file"] * len(rows), copy)

    names = ["source_file", "source_row", "reason", *(column.name for column in columns)]
    write_batches(raw.db, names, batches(), output, sorted_by=2)


def _is_private(sample: Sample, column: Field) -> bool:
    texts = sample.texts(column) if is_text(column.type) else ()
    return is_personal(column.name, {}) or any(is_personal_label(text, column.name) for text in texts)


def _holds_objects(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or (is_list(kind) and _holds_objects(kind.value_type))


def as_arrow(column: Column) -> pa.Array:
    """Return a column as Arrow holds it."""
    if isinstance(column, Categories):
        return pa.array(column.levels, pa.string()).take(pa.array(column.codes, mask=column.codes < 0))
    return pa.array(np.ascontiguousarray(column), from_pandas=True)


def write_table(table: Table, output: Output) -> None:
    """Write a table in the format that the file's name implies."""

    with database() as db:
        write_batches(db, list(table.columns), [[as_arrow(column) for column in table.columns.values()]], output)


def copy_options(output: PathLike) -> str:
    """Return DuckDB's options for writing a file of that name."""
    path = Path(str(output).lower())
    compression = _COMPRESSIONS.get(path.suffix)
    suffix = Path(path.stem).suffix if compression else path.suffix
    if suffix not in _FORMATS or (compression and suffix == ".parquet"):
        raise InputError(
            "bad-output", f"Cannot tell which format {output} should have. End its name with {', '.join(_FORMATS)}."
        )
    return _FORMATS[suffix] + (f", COMPRESSION {compression}" if compression else "")


def write_batches(
    db: Database, names: list[str], batches: Iterable[list[pa.Array]], output: Output, sorted_by: int = 0
) -> None:
    """Write one or more batches of columns under these names, ``sorted_by`` so many of the first.

    In CSV, text that would run as a formula gets a quote.
    """
    options = copy_options(output.path)
    staged = db.scratch / "rows.parquet"
    keys = [f"c{index}" for index in range(len(names))]
    rows = (pa.record_batch([decoded(array) for array in arrays], names=keys) for arrays in batches)
    first = next(rows)
    with pq.ParquetWriter(staged, first.schema, compression="lz4", use_dictionary=False) as writer:
        for batch in chain([first], rows):
            writer.write_batch(batch)

    selected = []
    for name, column in zip(names, first.schema, strict=True):
        sql = column.name
        if "csv" in options:
            name = f"'{name}" if name.startswith(tuple("=+-@")) else name
            sql = _quote_formulas(sql) if is_text(column.type) else sql
        selected.append(f"{sql} AS {identifier(name)}")
    source = f"read_parquet({file_literal(staged)}, hive_partitioning = false) AS staged"
    if sorted_by:
        source += f" ORDER BY {', '.join(f'staged.{key}' for key in keys[:sorted_by])}"
    with output.atomic() as scratch:
        try:
            db.run(f"COPY (SELECT {', '.join(selected)} FROM {source}) TO {literal(scratch)} ({options})")
        except duckdb.IOException as error:
            raise OSError(f"Cannot write {output.path}: {str(error).rpartition(': ')[2]}") from None


def _quote_formulas(column: str) -> str:
    """Return SQL that puts a quote before text that a spreadsheet would run as a formula. A signed number is none."""
    starts_like_formula = f"regexp_matches({column}, '^[=+@\\t\\r-]')"
    is_number = f"regexp_full_match({column}, '[+-][\\d.,eE+-]*')"
    return f"CASE WHEN {starts_like_formula} AND NOT {is_number} THEN '''' || {column} ELSE {column} END"
