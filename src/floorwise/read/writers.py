"""Writing rows, in the format that a file's name implies."""

from __future__ import annotations

from itertools import accumulate
from pathlib import Path

import duckdb
import numpy as np

from floorwise.core.columns import Categories, Table
from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike, atomic
from floorwise.read.checks.leaks import is_personal
from floorwise.read.database import Database, database, identifier, literal
from floorwise.read.raw_table import RawTable

_FORMATS = {
    ".csv": "FORMAT csv, HEADER",
    ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
    ".parquet": "FORMAT parquet",
}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def write_rejects(raw: RawTable, output: PathLike) -> None:
    """Write the rows that the table ``rejected`` numbers, and those of files that were copies."""
    starts = [0, *accumulate(raw.counts)]
    names = ", ".join(map(literal, raw.files))
    row = f"raw.rowid - {starts}[file + 1] + 1 AS source_row, raw.*"
    parts = [f"SELECT [{names}][file + 1] AS source_file, reason, {row} FROM raw JOIN rejected ON raw.rowid = number"]
    parts += [
        f"SELECT {literal(copy)}, 'duplicate-file', {row} FROM raw WHERE file = {at}" for copy, at in raw.copies.items()
    ]
    cells = [(name, name, name == "source_file") for name in ("source_file", "source_row", "reason")]
    cells += [
        (column.name, column.sql, column.type == "VARCHAR")
        for column in raw.fields.values()
        if not is_personal(column.name)
    ]
    write_query(raw.db, cells, f"({' UNION ALL '.join(parts)}) ORDER BY source_file, source_row", output)


def write_table(table: Table, output: PathLike) -> None:
    """Write a table in the format that the file's name implies."""
    with database() as db:
        cells = []
        arrays = {}
        for index, (name, column) in enumerate(table.columns.items()):
            is_text = isinstance(column, Categories)
            if isinstance(column, Categories):
                arrays[f"c{index}"] = np.array([*column.levels, None], dtype=object)[column.codes]
            else:
                arrays[f"c{index}"] = np.ascontiguousarray(column)
            cells.append((name, f"c{index}", is_text))
        db.connection.register("source", arrays)
        write_query(db, cells, "source", output)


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


def write_query(db: Database, cells: list[tuple[str, str, bool]], source: str, output: PathLike) -> None:
    """Write columns given as (name, SQL, is text). In CSV, text that would run as a formula gets a quote."""
    options = copy_options(output)
    selected = []
    for name, sql, is_text in cells:
        if "csv" in options:
            name = f"'{name}" if name.startswith(tuple("=+-@")) else name
            if is_text:
                formula = f"regexp_matches({sql}, '^[=+@\\t\\r-]') AND NOT regexp_full_match({sql}, '[+-][\\d.,eE+-]*')"
                sql = f"CASE WHEN {formula} THEN '''' || {sql} ELSE {sql} END"
        selected.append(f"{sql} AS {identifier(name)}")
    with atomic(output) as scratch:
        try:
            db.run(f"COPY (SELECT {', '.join(selected)} FROM {source}) TO {literal(scratch)} ({options})")
        except duckdb.IOException as error:
            raise OSError(f"Cannot write {output}: {str(error).rpartition(': ')[2]}") from None
