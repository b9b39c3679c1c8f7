"""A file or a dataframe as something that SQL can select from, with nothing interpreted."""

from __future__ import annotations

import csv
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from floorwise.core.errors import InputError
from floorwise.files import caps
from floorwise.files.delimited import Dialect, sniff
from floorwise.files.spreadsheet import is_spreadsheet
from floorwise.files.text import as_utf8, compression_of, open_bytes
from floorwise.logs.database import Database, file_literal, identifier, literal
from floorwise.logs.formats.events import READERS, detect
from floorwise.logs.formats.flat import COLUMNS, write_rows
from floorwise.logs.options import LogOptions

#: What starts a row of totals.
TOTAL = r"(?i)(grand |sub)?(totals?|sum|summe|gesamt)( \(.*\))?:?"
_NOTHING = "(SELECT 1 WHERE false)"


class Relation(NamedTuple):
    """What to select from, and each column's name, SQL and type. ``untyped`` says that it was text."""

    sql: str
    columns: list[tuple[str, str, str]]
    untyped: bool
    format: str | None = "table"
    ends_in_total: bool = False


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
        cause = "; ".join(line[:160] for line in lines if line and not line.startswith("Original Line"))
        remedy = "It may be cut short or damaged: mend that place, or export it again."
        raise InputError("bad-file", f"{name} cannot be read: {cause}. {remedy}") from None


def open_frame(db: Database, frame: Any) -> Relation:
    """Open a pandas, Polars or Arrow table."""
    is_pandas = type(frame).__module__.startswith("pandas")
    db.hold(frame if is_pandas else pa.table(frame.collect() if hasattr(frame, "collect") else frame))
    return _typed(db, "frame")


def open_file(db: Database, path: Path, index: int, options: LogOptions) -> Relation:
    """Open the ``index``-th file. A copy that this takes lasts until the next file is opened."""
    copy = db.scratch / "copy"
    if _is_parquet(path):
        if compression_of(path) != "none":
            with open_bytes(path) as stream, copy.open("wb") as plain:
                shutil.copyfileobj(stream, plain)
            path = copy
        return _typed(db, f"read_parquet({file_literal(path)}, hive_partitioning = false)")
    text = as_utf8(path, copy, options.sheet)
    with text.open("rb") as file:
        opening = file.read(1 << 18).decode(errors="ignore")
    if opening.strip() in ("", "[]") and text.stat().st_size < 1 << 18:
        return Relation(_NOTHING, [], True, None)
    format = options.format or detect(text, str(path), opening)
    if format in READERS:
        write_rows(READERS[format](text, str(path)), db.scratch / "flat", index)
        return _csv(db.scratch / "flat", Dialect(",", COLUMNS, 0))._replace(format=format)
    if re.match(r"\s*\{ *\n", opening):
        remedy = "A JSON table has one object a line, or is an array. Check the path, or pass --format."
        raise InputError("bad-file", f"{path} is a JSON document, but no log that floorwise knows. {remedy}")
    if re.match(r"\s*(\[\s*)?\{", opening):
        found = _json(db, text, "array" if opening.lstrip().startswith("[") else "newline_delimited")
    elif re.search(r'^\{".*\}$', opening, re.MULTILINE):
        raise InputError("bad-file", f"{path} has other text above its JSON lines. Remove it, from line 1.")
    else:
        dialect = sniff(text, str(path))
        if not dialect.header:
            return Relation(_NOTHING, [], True)
        totals = totals_at_end(text, dialect.delimiter)
        if totals and (missing := len(dialect.header) - len(totals)) > 0:  # such a row is often written short
            content = text.read_bytes().rstrip() if text.stat().st_size < caps.SMALL_FILE_BYTES else None
            if content and copy.write_bytes(content + dialect.delimiter.encode() * missing):
                text = copy
        found = _csv(text, dialect)._replace(ends_in_total=totals is not None)
    return found


def totals_at_end(path: Path, delimiter: str) -> list[str] | None:
    """Return a plain file's last row if it holds totals, an empty list if the row before does, and else None."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        lines = file.read().decode(errors="ignore").rstrip().splitlines()[-2:]
    for back, line in enumerate(lines[::-1]):
        cells = next(csv.reader([line], delimiter=delimiter), [])
        if re.fullmatch(TOTAL, next(filter(None, map(str.strip, cells)), "")):
            return [] if back else cells
    return None


def rows_at_most(db: Database, path: Path) -> int:
    """Return a generous guess of a file's rows, by which work is split."""
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            with reading(str(path)):
                return db.row(f"SELECT sum(num_rows) FROM parquet_file_metadata({file_literal(path)})")[0] or 0
    return path.stat().st_size // (35 if compression_of(path) == "none" else 4)


def _is_parquet(path: Path) -> bool:
    if is_spreadsheet(path):
        return False
    with open_bytes(path) as stream:
        return stream.read(4) == b"PAR1"


def _typed(db: Database, sql: str) -> Relation:
    described = db.rows(f"DESCRIBE SELECT * FROM {sql}")
    return Relation(sql, [(name, identifier(name), kind) for name, kind, *_ in described], False)


def _csv(path: Path, dialect: Dialect) -> Relation:
    columns = [(name, f"f{index}", "VARCHAR") for index, name in enumerate(dialect.header)]
    types = ", ".join(f"{sql}: 'VARCHAR'" for _, sql, _ in columns)
    source = (
        f"read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {dialect.skip}, "
        f"delim = {literal(dialect.delimiter)}, quote = '\"', escape = '\"', compression = 'none', "
        f"max_line_size = {caps.CSV_LINE_BYTES}, hive_partitioning = false, columns = {{{types}}})"
    )
    return Relation(source, columns, True)


def _json(db: Database, path: Path, layout: str) -> Relation:
    """Read every key of every line as text, so that no type is guessed from the first lines."""
    common = f"{file_literal(path)}, format = '{layout}', compression = 'uncompressed', hive_partitioning = false"
    found = db.rows(
        f"SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place "
        f"FROM (SELECT DISTINCT json_keys(json) AS keys FROM read_json_objects({common}))) "
        f"GROUP BY key ORDER BY min(place), key LIMIT {caps.COLUMNS + 1}"
    )
    keys = [key for (key,) in found if key]
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    cells = f"json_extract_string(json, [{pointers}])" if keys else "NULL"
    columns = [(key, f"cells[{index}]", "VARCHAR") for index, key in enumerate(keys, 1)]
    return Relation(f"(SELECT {cells} AS cells FROM read_json_objects({common}))", columns, True)
