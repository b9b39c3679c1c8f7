"""A file or a dataframe as something that SQL can select from, with nothing interpreted."""

from __future__ import annotations

import csv
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from floorwise.core.errors import InputError
from floorwise.read.database import Database, file_literal, identifier, literal
from floorwise.read.files import caps
from floorwise.read.files.delimited import Dialect, sniff
from floorwise.read.files.spreadsheet import is_spreadsheet
from floorwise.read.files.text import as_utf8, check_last_line, compression_of, open_bytes
from floorwise.read.formats.events import READERS, detect
from floorwise.read.formats.flat import COLUMNS, write_rows
from floorwise.read.options import LogOptions

#: What starts a row of totals.
TOTAL = r"(?i)(grand |sub)?(totals?|sum|summe|gesamt)( \(.*\))?:?"
_DEEPEST = 5  # levels of nested objects that become columns
_NOTHING = "(SELECT 1 WHERE false)"


class Relation(NamedTuple):
    """What to select from, and each column's name, SQL and type. ``untyped`` says that it was text."""

    sql: str
    columns: list[tuple[str, str, str]]
    untyped: bool
    format: str | None = "table"
    ends_in_total: bool = False
    nested: frozenset[str] = frozenset()  # the columns that hold objects, whose keys follow as name.key
    path: Path | None = None  # the file that ``sql`` reads, if a list of files could stand in its place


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
    """Open the ``index``-th file. If that takes a copy, it lasts until ``release`` is called."""
    copy = db.scratch / f"copy-{index}"
    if _is_parquet(path):
        if compression_of(path) != "none":
            with open_bytes(path) as stream, copy.open("wb") as plain:
                shutil.copyfileobj(stream, plain)
            path = copy
        return _typed(db, f"read_parquet({file_literal(path)}, hive_partitioning = false)")._replace(path=path)
    text = as_utf8(path, copy, options.files.sheet)
    with text.open("rb") as file:
        opening = file.read(1 << 18).decode(errors="ignore")
    if opening.strip() in ("", "[]") and text.stat().st_size < 1 << 18:
        return Relation(_NOTHING, [], True, None)
    format = options.files.format or detect(text, str(path), opening)
    if format in READERS:
        write_rows(READERS[format](text, str(path)), db.scratch / "flat", index)
        return _csv(db.scratch / "flat", Dialect(",", COLUMNS, 0))._replace(format=format)
    if re.match(r"\s*\{ *\n", opening):
        remedy = "A JSON table has one object a line, or is an array. Check the path, or pass --format."
        raise InputError("bad-file", f"{path} is a JSON document, but no log that floorwise knows. {remedy}")
    if re.match(r"\s*(\[\s*)?\{", opening):
        found = _json(db, text, str(path), opening.lstrip().startswith("["))
    elif '{"' in opening and re.search(r'^\{".*\}$', opening, re.MULTILINE):
        raise InputError("bad-file", f"{path} has other text above its JSON lines. Remove it, from line 1.")
    else:
        check_last_line(text, str(path), caps.CSV_LINE_BYTES)
        dialect = sniff(text, str(path), options.files.columns)
        if not dialect.header:
            return Relation(_NOTHING, [], True)
        totals = totals_at_end(text, dialect.delimiter)
        if totals and (missing := len(dialect.header) - len(totals)) > 0:  # such a row is often written short
            content = text.read_bytes().rstrip() if text.stat().st_size < caps.SMALL_FILE_BYTES else None
            if content and copy.write_bytes(content + dialect.delimiter.encode() * missing):
                text = copy
        found = _csv(text, dialect)._replace(ends_in_total=totals is not None, path=text)
    return found


def release(db: Database, indices: Iterable[int]) -> None:
    """Remove any copies of these files."""
    for index in indices:
        (db.scratch / f"copy-{index}").unlink(missing_ok=True)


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
    columns = []
    nested = set()
    level = {"": ""}
    while level:
        inner = {}
        for prefix, parent in level.items():
            for name, kind, *_ in db.rows(f"DESCRIBE SELECT {f'unnest({parent})' if parent else '*'} FROM {sql}"):
                columns.append((prefix + name, f"({parent}).{identifier(name)}" if parent else identifier(name), kind))
                if kind.startswith("STRUCT(") and kind.endswith(")"):
                    nested.add(prefix + name)
                    inner[f"{prefix}{name}."] = columns[-1][1]
        level = inner
    return Relation(sql, columns, False, nested=frozenset(nested))


def _csv(path: Path, dialect: Dialect) -> Relation:
    columns = [(name, f"f{index}", "VARCHAR") for index, name in enumerate(dialect.header)]
    types = ", ".join(f"{sql}: 'VARCHAR'" for _, sql, _ in columns)
    source = (
        f"read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {dialect.skip}, "
        f"delim = {literal(dialect.delimiter)}, quote = '\"', escape = '\"', compression = 'none', "
        f"max_line_size = {caps.CSV_LINE_BYTES}, hive_partitioning = false, columns = {{{types}}})"
    )
    return Relation(source, columns, True)


def _json(db: Database, path: Path, name: str, is_array: bool) -> Relation:
    """Read every key of every line as text, so that no type is guessed from the first lines."""
    if not is_array:
        check_last_line(path, name, caps.LINE_BYTES)
    entries = (
        f"read_json_objects({file_literal(path)}, format = '{'array' if is_array else 'newline_delimited'}', "
        f"compression = 'uncompressed', hive_partitioning = false, maximum_object_size = {caps.LINE_BYTES})"
    )
    pointers = dict[str, str]()
    nested = set[str]()
    level = {"": ""}
    while level and len(pointers) <= caps.COLUMNS:
        found = [
            (prefix + key, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
            for prefix, pointer in level.items()
            for key in _keys(db, entries, pointer, name)
        ]
        pointers |= dict(found)
        tests = ", ".join(f"bool_or(json_type(json, {literal(pointer)}) = 'OBJECT')" for _, pointer in found) or "false"
        are_objects = db.row(f"SELECT {tests} FROM (FROM {entries} LIMIT 1000)")
        level = {
            f"{key}.": pointer
            for (key, pointer), is_object in zip(found, are_objects, strict=False)
            if is_object and pointer.count("/") < _DEEPEST
        }
        nested |= {key[:-1] for key in level}
    cells = f"json_extract_string(json, [{', '.join(map(literal, pointers.values()))}])" if pointers else "NULL"
    columns = [(key, f"cells[{index}]", "VARCHAR") for index, key in enumerate(pointers, 1)]
    return Relation(f"(SELECT {cells} AS cells FROM {entries})", columns, True, nested=frozenset(nested))


def _keys(db: Database, entries: str, pointer: str, name: str) -> list[str]:
    """Return the keys that the objects at a JSON pointer have, and refuse an entry that is over a limit."""
    deep = literal(rf"([\[{{][^\]}}]*){{{caps.NESTING + 1}}}")
    bare = "regexp_replace(json, '\"([^\"\\\\]|\\\\.)*\"', '', 'g')"
    is_over = (
        f"CASE WHEN strlen(json) > {caps.LINE_BYTES} THEN true WHEN regexp_matches(json, {deep}) THEN "
        f"regexp_matches({bare}, {deep}) END"
    )
    found = db.rows(
        f"SELECT key, bool_or(is_over) FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place, "
        f"is_over FROM "
        f"(SELECT DISTINCT list_append(json_keys(json, {literal(pointer)}), '') AS keys, {is_over} AS is_over FROM "
        f"{entries})) "
        f"GROUP BY key ORDER BY min(place), key LIMIT {caps.COLUMNS + 2}"
    )
    if any(is_over for _, is_over in found):
        limits = f"{caps.LINE_BYTES >> 20} MiB or {caps.NESTING} levels"
        raise InputError(
            "too-large", f"{name} has an entry over the limit of {limits}. Check that it is the right file."
        )
    return [key for key, _ in found if key]
