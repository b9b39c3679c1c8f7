"""What kind of thing a file holds, as far as its beginning shows. An output replaces only a file of its own kind."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path
from typing import NamedTuple

from xopen import xopen


class FileKind(NamedTuple):
    """What a message calls such a file. Two tables are of one kind only if they have the same ``columns``."""

    name: str
    columns: tuple[str, ...] = ()


MODEL_KIND = FileKind("a model")
REPORT_KIND = FileKind("a floorwise report")
DATABASE_KIND = FileKind("a database")
UNKNOWN_KIND = FileKind("a file that floorwise did not write")
FLOORS_KIND = FileKind("a floors file")
_TABLE = "a table"

#: Enough for the whole of a large floors CSV, whose last row shows what it is.
BYTES_TO_TELL = 1 << 25
_SIGNATURES = {
    DATABASE_KIND: rb"SQLite format 3\0|.{8}DUCK",
    MODEL_KIND: rb'\s*\{.{0,200}"format": *"floorwise-model"',
    REPORT_KIND: rb"<!doctype html>.{0,1000}<title>floorwise: ",
    FileKind("an ONNX model"): rb"\x08.\x12\tfloorwise",
    FileKind("instructions"): rb"# Setting up .{0,40} for floorwise",
    FileKind("floors in SQL"): rb"/\* (floors|ceilings) in ",
}
_PRICE_HEADINGS = {"floor", "ceiling", "floor_multiple", "ceiling_multiple"}
#: A JSON file of floors has one of these keys at its top.
_FLOORS_KEYS = {"modelGroups", "schema", "data", "floors"}


def kind_of(path: Path) -> FileKind | None:
    """Return a file's kind, or None if there is no such file or it is empty."""
    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        # Given a name, xopen would go by its ending, and a scratch file has none.
        with path.open("rb") as packed, xopen(packed, "rb", threads=0) as file:
            head = file.read(BYTES_TO_TELL)
        for kind, signature in _SIGNATURES.items():
            if re.match(signature, head, re.DOTALL):
                return kind
        if head.startswith(b"PAR1"):
            from pyarrow.parquet import read_schema

            return FileKind(_TABLE, tuple(read_schema(path).names))
        text = head.decode("utf-8-sig", "replace").lstrip()
        return _json_kind(text) if text.startswith("{") else _csv_kind(text)
    except (OSError, EOFError, ValueError, RecursionError, csv.Error):
        return UNKNOWN_KIND


def _json_kind(text: str) -> FileKind:
    """Tell floors, which are one object with known keys, from a table that has an object on each line."""
    first, end = json.JSONDecoder().raw_decode(text)
    has_more_objects = bool(text[end:].strip())
    if has_more_objects or _FLOORS_KEYS.isdisjoint(first):
        return FileKind(_TABLE, tuple(first))
    return FLOORS_KIND


def _csv_kind(text: str) -> FileKind:
    """Tell floors from any other table.

    Floors as floorwise writes them have a column of currencies after their own, and end with a catch-all rule.
    A log has no such rule. Contracts and other files that a person wrote seldom have both.
    """
    first_line = text.partition("\n")[0]
    header = next(csv.reader([first_line], delimiter="\t" if "\t" in first_line else ","), [])
    price = next((at for at, name in enumerate(header) if name in _PRICE_HEADINGS), None)
    if price is not None:
        last_row = next(csv.reader([text.rstrip().rpartition("\n")[2]]))
        first_field = 2 if header[:2] == ["arm", "share"] else 0  # a live test's table starts with its arms
        ends_with_catch_all = set(last_row[first_field:price]) <= {"*"}
        has_currency = header[price + 1 : price + 2] == ["currency"]
        if ends_with_catch_all and has_currency:
            return FLOORS_KIND
    return FileKind(_TABLE, tuple(header)) if len(header) > 1 else UNKNOWN_KIND
