"""Where a CSV or TSV file's table starts, and what separates its cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from floorwise.core.errors import InputError
from floorwise.read.files import caps

DELIMITERS = ",\t;|^"
#: What starts a row of totals.
TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt)( \(.*\))?:?")

_SAMPLED_RECORDS = 200
_HEADER_WITHIN = 30  # the first records, whose fullest sets how full a header must be
_HEADER_FULLNESS = 0.6  # the least share of that record's filled cells


@dataclass(frozen=True)
class Dialect:
    """A file's delimiter, its header's cells, and the number of records before its first row of data."""

    delimiter: str
    header: tuple[str, ...]
    skip: int


class _Score(NamedTuple):
    """How well a delimiter explains a sample. The greatest score wins, and earlier fields count first."""

    splits_rows: bool = False
    has_words_in_header: bool = False  # decimal commas split every row of data evenly, but not the header
    share_of_usual_width: float = 0.0
    width: int = 0


def sniff(sample: str, name: str, names: Sequence[str] | None = None, delimiters: str = DELIMITERS) -> Dialect:
    """Find the header in a file's opening text, below any title rows. ``name`` is what to call the file in an error.

    ``names`` are those of the columns, if the file has no header.
    """
    dialect = dialect_of(sample, name, delimiters, len(names) if names else None)
    if names and dialect.header:
        if len(names) != len(dialect.header):
            raise InputError(
                "bad-option",
                f"--columns has {len(names)} names, and {name} has {len(dialect.header)} columns. Name each.",
            )
        # With no header to mark the start, a row of mostly empty cells is data, and not a padded title.
        records = csv.reader(io.StringIO(sample), delimiter=dialect.delimiter)
        skip = next(at for at, cells in enumerate(records) if len(cells) == len(names) and not _is_hint(cells))
        return Dialect(dialect.delimiter, tuple(names), skip)
    if _header_is_data(sample, dialect):
        raise InputError(
            "no-header",
            f"{name} has no header: its first row holds numbers, as the next does. Name its {len(dialect.header)} "
            f"columns, like --columns auction_id,bidder,bid.",
        )
    return dialect


def _header_is_data(sample: str, dialect: Dialect) -> bool:
    """Return whether the header has a number above each number of the next row. A dataframe's 0, 1, 2 is a header."""
    records = csv.reader(io.StringIO(sample), delimiter=dialect.delimiter)
    next_row = next(islice(records, dialect.skip, None), [])
    above_numbers = [title for title, cell in zip(dialect.header, next_row, strict=False) if _is_number(cell)]
    counts_columns = dialect.header == tuple(map(str, range(len(dialect.header))))
    return bool(above_numbers) and all(map(_is_number, above_numbers)) and not counts_columns


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*-?[\d.,]*\d\s*", cell))


def dialect_of(sample: str, name: str, delimiters: str = DELIMITERS, width: int | None = None) -> Dialect:
    """Find the header in a file's opening text. ``width`` is the number of columns, if the user has named them."""
    if "\0" in sample:
        raise InputError("bad-file", f"{name} is not text, or is damaged. Give CSV, TSV, Parquet or JSON Lines.")
    csv.field_size_limit(max(csv.field_size_limit(), caps.CSV_LINE_BYTES))

    candidates = [delimiter for delimiter in delimiters if delimiter in sample or delimiter == ","]
    try:
        scores = dict(_try_delimiter(sample, delimiter) for delimiter in candidates)
    except csv.Error as error:
        raise InputError("bad-file", f"{name} cannot be read as a table: {error}. Export it again.") from None
    return max(scores, key=lambda dialect: (len(dialect.header) == width, scores[dialect]))


def _try_delimiter(sample: str, delimiter: str) -> tuple[Dialect, _Score]:
    """Return the dialect that goes with a delimiter, and how well it explains the sample."""
    records = list(islice(csv.reader(io.StringIO(sample), delimiter=delimiter), _SAMPLED_RECORDS))
    body = [cells for cells in records if _count_filled(cells) and not _is_hint(cells)]
    if not body:
        return Dialect(delimiter, (), 0), _Score()

    widths = Counter(map(len, body))
    usual_width = max(widths, key=lambda width: (widths[width], width))
    header = _find_header(body, usual_width)
    score = _Score(
        splits_rows=usual_width > 1,
        has_words_in_header=not any(cell.strip().replace(".", "").isdecimal() for cell in header),
        share_of_usual_width=widths[usual_width] / len(body),
        width=usual_width,
    )
    return Dialect(delimiter, tuple(header), skip=records.index(header) + 1), score


def _find_header(body: list[list[str]], width: int) -> list[str]:
    """Return the first record that is full enough, or the first of the table's ``width`` if that one has another.

    A spreadsheet pads its title rows to the table's width, but leaves most of their cells empty.
    """
    fullest = max(map(_count_filled, body[:_HEADER_WITHIN]))
    enough = max(min(fullest, 2), _HEADER_FULLNESS * fullest)
    header = next(cells for cells in body if _count_filled(cells) >= enough)
    if len(header) == width:
        return header
    return next(cells for cells in body if len(cells) == width)


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_hint(cells: list[str]) -> bool:
    """Return whether a record is Excel's ``sep=;`` line."""
    return cells[0].lower().startswith("sep=") and len(cells) <= 2
