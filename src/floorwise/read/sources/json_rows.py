"""A table in JSON, with an object for each row, through DuckDB."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from floorwise.read.files import caps
from floorwise.read.files.entries import lines, over_json_limits
from floorwise.read.files.text import TextFile
from floorwise.read.sources.duck import Database, file_literal, literal, reading

_BATCH_ROWS = 1 << 15
_DEEPEST = 5  # levels of nested objects that become columns


@dataclass(frozen=True)
class JsonTable:
    """A file of JSON rows. Every key of every row is read as text, so that no type is guessed from the first rows."""

    db: Database
    file: TextFile
    is_array: bool

    @cached_property
    def structure(self) -> dict[str, Any]:
        """The keys of the rows, as DuckDB's ``json_transform`` takes them."""
        # Brackets inside strings are no nesting. Removing strings is slow, so it is done only for rows that look deep.
        deep = literal(rf"([\[{{][^\]}}]*){{{caps.NESTING + 1}}}")
        unquoted = "regexp_replace(json, '\"([^\"\\\\]|\\\\.)*\"', '', 'g')"
        is_over = (
            f"CASE WHEN strlen(json) > {caps.LINE_BYTES} THEN true "
            f"WHEN regexp_matches(json, {deep}) THEN regexp_matches({unquoted}, {deep}) ELSE false END"
        )
        with self._objects() as objects:
            structure, any_over = self.db.row(
                "SELECT json_group_structure(CASE WHEN NOT is_over AND starts_with(json, '{') THEN json END), "
                f"bool_or(is_over) FROM (SELECT json, {is_over} AS is_over FROM {objects})"
            )
        if any_over:
            raise over_json_limits(f"{self.file.name} has an entry")
        keys = _as_text(json.loads(structure or "{}"), _DEEPEST)
        return keys if isinstance(keys, dict) else {}

    @property
    def schema(self) -> pa.Schema:
        """The columns, with objects as structs."""
        return pa.schema((key, _arrow_type(inner)) for key, inner in self.structure.items())

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows."""
        shape = literal(json.dumps(self.structure))
        with self._objects() as objects:
            for batch in self.db.batches(f"SELECT json_transform(json, {shape}) FROM {objects}", _BATCH_ROWS):
                yield pa.record_batch(batch[0].flatten(), names=list(self.structure))

    @contextmanager
    def _objects(self) -> Iterator[str]:
        """Yield SQL for the rows. DuckDB needs them in a plain UTF-8 file, with none over the limit."""
        with tempfile.TemporaryDirectory(dir=self.db.scratch, ignore_cleanup_errors=True) as folder:
            path = Path(folder) / "rows"  # it is closed before DuckDB opens it, as Windows requires
            with self.file.open() as text, path.open("w", encoding="utf-8", newline="") as copy:
                if self.is_array:
                    shutil.copyfileobj(text, copy)
                else:
                    copy.writelines(line for _, line in lines(text, self.file.name))

            layout = "array" if self.is_array else "newline_delimited"
            settings = f"hive_partitioning = false, format = '{layout}', maximum_object_size = {caps.LINE_BYTES}"
            with reading(self.file.name):
                yield f"read_json_objects({file_literal(path)}, {settings})"


def _as_text(structure: Any, depth: int) -> Any:
    """Return a structure with text for every plain value, and for whatever lies deeper than ``depth``."""
    if isinstance(structure, dict) and depth and any(structure):
        return {key: _as_text(inner, depth - 1) for key, inner in structure.items() if key}
    if isinstance(structure, list) and structure:
        return [_as_text(structure[0], depth)]
    return "VARCHAR"


def _arrow_type(structure: Any) -> pa.DataType:
    if isinstance(structure, dict):
        return pa.struct((key, _arrow_type(inner)) for key, inner in structure.items())
    return pa.list_(_arrow_type(structure[0])) if isinstance(structure, list) else pa.string()
