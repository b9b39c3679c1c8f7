"""Rows in and out: pricing a file of contexts, and writing a table."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from floorwise.errors import InputError
from floorwise.logs.cleaning import filler_rows
from floorwise.logs.columns import fetch_feature, fetch_times
from floorwise.logs.database import Database, database, identifier, literal
from floorwise.logs.numbers import NumberReader
from floorwise.logs.options import LogOptions
from floorwise.logs.staging import stage
from floorwise.outputs import PathLike, atomic
from floorwise.policies.policy import Policy
from floorwise.policies.rules import RulesModel
from floorwise.policies.table import Categories, Table

_FORMATS = {
    ".csv": "FORMAT csv, HEADER",
    ".tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
    ".parquet": "FORMAT parquet",
}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def price_rows(policy: Policy, source: Any, output: PathLike, options: LogOptions) -> int:
    """Write the rows of ``source``, in order and as they came, with a column ``reserve``. Return their count."""
    copy_options(output)
    with database() as db:
        staged = stage(db, source, "table", skip_copies=False)
        if not staged.fields:
            raise InputError("empty-log", f"{staged.name} is empty. It needs a header row.")
        if staged.get("reserve"):
            raise InputError("bad-file", f"{staged.name} already has a column 'reserve'. Rename or remove it.")
        if len(staged.fields) > 1:  # with one column, a blank row is a missing value
            filler = " OR ".join(f"({condition})" for condition, _ in filler_rows(staged)[1:]) or "false"
            db.run(f"DELETE FROM raw WHERE {filler}")
        (length,) = db.row("SELECT count(*) FROM raw")
        numbers = NumberReader(staged, options.decimal)
        kinds = {feature.column: feature.kind for feature in policy.model.features}
        columns = {}
        for name in policy.features:
            column, kind = staged.need(name, "the model"), kinds.get(name, "number")
            if kind in ("hour", "weekday"):
                columns[name] = fetch_times(staged, "raw", column, options.date_order)
            else:
                columns[name] = fetch_feature(staged, "raw", column, numbers, kind == "category")
        table, model = Table(length, columns), policy.model
        added: dict[str, Any] = {"reserve": policy.predict(table)}
        cells = [
            *((each.name, each.sql, each.type == "VARCHAR") for each in staged.fields.values()),
            ("reserve", "reserve", False),
        ]
        if isinstance(model, RulesModel):
            added["rule"] = np.array(model.main.names, object)[model.main.match(table)]
            cells.append(("reserve_rule" if staged.get("rule") else "rule", "rule", True))
        db.connection.register("priced", added)
        _write(db, cells, "raw POSITIONAL JOIN priced", output)
        return int(length)


def write_table(table: Table, output: PathLike) -> None:
    """Write a table in the format that the file's name implies."""
    with database() as db:
        cells, arrays = [], {}
        for index, (name, column) in enumerate(table.columns.items()):
            is_text = isinstance(column, Categories)
            if isinstance(column, Categories):
                arrays[f"c{index}"] = np.array([*column.levels, None], dtype=object)[column.codes]
            else:
                arrays[f"c{index}"] = np.ascontiguousarray(column)
            cells.append((name, f"c{index}", is_text))
        db.connection.register("source", arrays)
        _write(db, cells, "source", output)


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


def _write(db: Database, cells: list[tuple[str, str, bool]], source: str, output: PathLike) -> None:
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
