"""The rows of a CSV or TSV file, as batches of text.

The file is cut into blocks of whole rows. Arrow parses each block that is regular, which is fast, and Python's ``csv``
parses the others, which is forgiving and can say on which line a row is broken.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from floorwise.core.errors import InputError
from floorwise.read.files import caps
from floorwise.read.files.delimited import TOTAL, Dialect
from floorwise.read.files.text import BLOCK, MEND_THE_PLACE, TextFile


def csv_batches(file: TextFile, dialect: Dialect) -> Iterator[pa.RecordBatch]:
    """Yield the rows under the header, with every cell as text. An empty cell is null."""
    schema = pa.schema((str(index), pa.string()) for index in range(len(dialect.header)))
    options = {
        "read_options": pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=16 * BLOCK),
        "parse_options": pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, ignore_empty_lines=len(schema) > 1),
        "convert_options": pyarrow.csv.ConvertOptions(
            column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    }
    with file.open() as text:
        for index, block in enumerate(_blocks(text, dialect, file.name)):
            table = _regular_rows(block, options)
            if table is None:
                try:
                    table = _irregular_rows(block, dialect, schema)
                except _BrokenRow as broken:
                    line = _lines_before(file, dialect, index) + broken.line
                    raise InputError(
                        "bad-file", f"{file.name}, line {line}: {broken.cause}. {MEND_THE_PLACE}"
                    ) from None
            yield from table.to_batches()


def _blocks(text: IO[str], dialect: Dialect, name: str) -> Iterator[str]:
    """Yield the text under the header in blocks of whole rows. A block does not end inside quotes."""
    for _ in islice(csv.reader(iter(text.readline, ""), delimiter=dialect.delimiter), dialect.skip):
        pass  # the header, and any titles above it

    while block := text.read(BLOCK):
        rest = [text.readline(caps.CSV_LINE_BYTES)]
        started = len(block) - block.rfind("\n") - 1  # the part of the last line that lies in the block
        if started + len(rest[0]) > caps.CSV_LINE_BYTES:
            limit = caps.CSV_LINE_BYTES >> 20
            raise InputError("too-large", f"{name} has a line over the limit of {limit} MiB. Mend or remove it.")

        quotes = _count_quotes(block) + _count_quotes(rest[0])
        room = caps.CSV_LINE_BYTES
        while quotes % 2 and room > 0 and rest[-1]:  # a stray quote, as in 5" disk, never closes
            rest.append(text.readline(caps.CSV_LINE_BYTES))
            quotes += _count_quotes(rest[-1])
            room -= len(rest[-1])
        yield "".join([block, *rest])


def _count_quotes(text: str) -> int:
    return text.count('"') if '"' in text else 0  # looking is several times quicker than counting


def _regular_rows(block: str, options: dict[str, Any]) -> pa.Table | None:
    """Parse a block in which each line is one whole row, or return None. Arrow would let an open quote swallow rows."""
    try:
        table = pyarrow.csv.read_csv(pa.py_buffer(block.encode()), **options)
    except pa.ArrowInvalid:
        return None

    quotes = _count_quotes(block)
    if not quotes:
        return table
    has_joined_lines = len(table) < block.count("\n")
    has_space_before_quote = f'{options["parse_options"].delimiter} "' in block
    return None if quotes % 2 or has_joined_lines or has_space_before_quote else table


@dataclass
class _BrokenRow(Exception):
    line: int
    cause: str


def _irregular_rows(block: str, dialect: Dialect, schema: pa.Schema) -> pa.Table:
    """Parse a block with line breaks in its cells, lines of spaces, spare delimiters, or a short row of totals."""
    width = len(schema)
    reader = csv.reader(io.StringIO(block), delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in reader:
            filled = [cell for cell in map(str.strip, cells) if cell]
            if width > 1 and len(cells) <= 1 and not filled:
                continue
            is_short = len(cells) < width and filled and not TOTAL.fullmatch(filled[0])
            if is_short or any(cells[width:]):
                raise _BrokenRow(reader.line_num, f"it has {len(cells)} cells, and the header has {width}")
            rows.append(cells + [""] * (width - len(cells)))
    except csv.Error:
        raise _BrokenRow(reader.line_num, "a quote is left open, or has text after it") from None
    return pa.table([[cells[index] or None for cells in rows] for index in range(width)], schema=schema)


def _lines_before(file: TextFile, dialect: Dialect, index: int) -> int:
    """Count the lines before a block. Only an error needs that, so the first reading does not."""
    with file.open() as text:
        return dialect.skip + sum(block.count("\n") for block in islice(_blocks(text, dialect, ""), index))
