"""Files or a dataframe to one DuckDB table, ``raw``, with nothing interpreted yet."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from floorwise.errors import InputError, suggestion
from floorwise.files.delimited import Dialect, sniff
from floorwise.files.text import as_utf8, compression_of, open_bytes
from floorwise.logs.database import Database, file_literal, identifier, literal
from floorwise.logs.formats.events import READERS, detect
from floorwise.logs.formats.flat import COLUMNS, write_rows
from floorwise.logs.paths import expand
from floorwise.policies.table import fold
from floorwise.progress import step

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")


@dataclass
class Field:
    """A column of ``raw``. ``untyped`` says that it came from a text file, where 12 may be a number."""

    name: str
    sql: str
    type: str
    untyped: bool
    files: set[int] = field(default_factory=set)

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


@dataclass
class Staged:
    """What ``raw`` holds. It also has a column ``file``, which indexes ``files``."""

    db: Database
    files: list[str] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)
    counts: list[int] = field(default_factory=list)
    copies: dict[str, int] = field(default_factory=dict)  # files left out, and the file that each repeats
    format: str | None = None

    @property
    def name(self) -> str:
        """What to call the source in a message."""
        others = len(self.files) - 1
        return self.files[0] + (f" (and {others} more)" if others else "")

    def get(self, name: str) -> Field | None:
        """Return the column of that name, whatever its case or padding."""
        alike = (each for each in self.fields.values() if fold(each.name) == fold(name))
        return self.fields.get(_fold(name)) or next(alike, None)

    def need(self, name: str, purpose: str) -> Field:
        """Return a column that every file with rows must have."""
        found = self.get(name)
        if found is None:
            hint = suggestion(name, (each.name for each in self.fields.values()))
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

    def place(self, rowid: int) -> str:
        """Name the file and the row of data, counted from 1, that a row of ``raw`` came from."""
        for name, count in zip(self.files, self.counts, strict=True):
            if rowid < count:
                return f"{name}, row {rowid + 1}"
            rowid -= count
        return self.name


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def stage(db: Database, source: Any, format: str | None = None, skip_copies: bool = True) -> Staged:
    """Load paths, or a pandas, Polars or Arrow table. Files may differ in format and in their columns."""
    staged = Staged(db)
    db.run("CREATE TABLE raw (file INTEGER)")
    if not isinstance(source, str | os.PathLike | list | tuple) and hasattr(source, "columns"):
        _append(staged, "the dataframe", *_dataframe(db, source))
        return staged
    by_size: dict[int, list[tuple[Path, int]]] = {}
    for path in expand(source):
        alike = by_size.setdefault(path.stat().st_size, [])
        original = next((index for other, index in alike if filecmp.cmp(other, path, shallow=False)), None)
        if skip_copies and original is not None:
            staged.copies[str(path)] = original
            continue
        alike.append((path, len(staged.files)))
        step(f"Reading {path}")
        try:
            _append(staged, str(path), *_file(staged, path, format))
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
            raise InputError("bad-file", f"{path} cannot be read: {_cause(error)}") from None
    return staged


def _cause(error: Exception) -> str:
    """Keep what DuckDB says of the place and the fault, without its advice on its own options."""
    text = re.sub(r"^[A-Za-z ]*Error: | in file \"[^\"]*\"", "", str(error))
    lines = [line.strip().rstrip(".") for line in re.split(r"Possible|Try |\n\n", text)[0].splitlines()]
    cause = "; ".join(line[:160] for line in lines if line and not line.startswith("Original Line"))
    return f"{cause}. It may be cut short or damaged: mend that place, or export it again."


Relation = tuple[str, list[tuple[str, str, str]], bool]  # FROM what; each column's name, SQL and type; untyped


def _described(db: Database, source: str) -> list[tuple[str, str, str]]:
    return [(name, identifier(name), kind) for name, kind, *_ in db.rows(f"DESCRIBE SELECT * FROM {source}")]


def _dataframe(db: Database, frame: Any) -> Relation:
    if type(frame).__module__.startswith("pandas"):
        db.connection.register("frame", frame)
    else:  # through the Arrow C interface, which needs no pyarrow but can be read only once
        eager = frame.collect() if hasattr(frame, "collect") else frame
        db.connection.from_arrow(eager.__arrow_c_stream__()).create("frame")
    return "frame", _described(db, "frame"), False


def _file(staged: Staged, path: Path, format: str | None) -> Relation:
    db = staged.db
    copy = db.scratch / "copy"
    with open_bytes(path) as stream:
        is_parquet = stream.read(4) == b"PAR1"
    if is_parquet:
        if compression_of(path) != "none":
            with open_bytes(path) as stream, copy.open("wb") as plain:
                shutil.copyfileobj(stream, plain)
            path = copy
        _note_format(staged, path, "table")
        source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        return source, _described(db, source), False
    text = as_utf8(path, copy)
    with text.open(encoding="utf-8") as file:
        opening = file.read(1 << 18)
    if opening.strip() in ("", "[]"):
        return "(SELECT 1 WHERE false)", [], True
    format = _note_format(staged, path, format or detect(text, str(path), opening))
    if format in READERS:
        write_rows(READERS[format](text, str(path)), db.scratch / "flat", len(staged.files))
        return _csv(db.scratch / "flat", Dialect(",", COLUMNS, 0))
    if re.match(r"\s*(\[\s*)?\{", opening):
        return _json(db, text, "array" if opening.lstrip().startswith("[") else "newline_delimited")
    if re.search(r'^\{".*\}$', opening, re.MULTILINE):
        raise InputError("bad-file", f"{path} has other text above its JSON lines. Remove it, from line 1.")
    dialect = sniff(text, str(path))
    if not dialect.header:
        return "(SELECT 1 WHERE false)", [], True
    return _csv(text, dialect)


def _note_format(staged: Staged, path: Path, format: str) -> str:
    if staged.format not in (None, format):
        raise InputError(
            "bad-file", f"{path} is a {format} log, and {staged.files[-1]} a {staged.format} one. Read them apart."
        )
    staged.format = format
    return format


def _csv(path: Path, dialect: Dialect) -> Relation:
    columns = [(name, f"f{index}", "VARCHAR") for index, name in enumerate(dialect.header)]
    source = (
        f"read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {dialect.skip}, "
        f"delim = {literal(dialect.delimiter)}, quote = '\"', escape = '\"', compression = 'none', "
        f"hive_partitioning = false, columns = {_text_columns(sql for _, sql, _ in columns)})"
    )
    return source, columns, True


def _json(db: Database, path: Path, layout: str) -> Relation:
    """Read every key of every line as text, so that no type is guessed from the first lines."""
    common = f"{file_literal(path)}, format = '{layout}', compression = 'uncompressed', hive_partitioning = false"
    found = db.rows(
        f"SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place "
        f"FROM (SELECT DISTINCT json_keys(json) AS keys FROM read_json_objects({common}))) "
        "GROUP BY key ORDER BY min(place), key"
    )
    keys = [key for (key,) in found if key]
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    cells = f"json_extract_string(json, [{pointers}])" if keys else "NULL"
    columns = [(key, f"cells[{index}]", "VARCHAR") for index, key in enumerate(keys, 1)]
    return f"(SELECT {cells} AS cells FROM read_json_objects({common}))", columns, True


def _text_columns(names: Iterable[str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names) + "}"


def _append(staged: Staged, name: str, source: str, columns: list[tuple[str, str, str]], untyped: bool) -> None:
    index, db = len(staged.files), staged.db
    selected = [f"{index} AS file"]
    for position, (title, sql, kind) in enumerate(columns, 1):
        title = title.strip() or f"Unnamed: {position - 1}"
        kind = "VARCHAR" if kind.startswith("ENUM") or kind == '"NULL"' else kind
        column = staged.fields.get(_fold(title))
        if column is None:
            column = staged.fields[_fold(title)] = Field(title, f"c{len(staged.fields)}", kind, untyped)
            db.run(f"ALTER TABLE raw ADD COLUMN {column.sql} {kind}")
        elif index in column.files:
            raise InputError("bad-file", f"{name} has two columns called {title!r}. Rename one.")
        elif column.type != kind:
            db.run(f"ALTER TABLE raw ALTER {column.sql} TYPE VARCHAR USING {column.text}")
            column.type, column.untyped = "VARCHAR", True
            sql = Field(title, sql, kind, untyped).text
        column.files.add(index)
        selected.append(f"{sql} AS {column.sql}")
    (count,) = db.row(f"INSERT INTO raw BY NAME SELECT {', '.join(selected)} FROM {source}")
    staged.files.append(name)
    staged.counts.append(count)
