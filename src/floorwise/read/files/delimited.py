"""Where a CSV or TSV file's table starts, and what separates its cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from floorwise.core.errors import InputError
from floorwise.read.files import caps

DELIMITERS = ",\t;|^"
#: What starts a row of totals.
TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt)( \(.*\))?:?")


@dataclass(frozen=True)
class Dialect:
    """A file's delimiter, its header's cells, and the number of records before its first row of data."""

    delimiter: str
    header: tuple[str, ...]
    skip: int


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
        return Dialect(dialect.delimiter, tuple(names), dialect.skip - 1)
    following = next(islice(csv.reader(io.StringIO(sample), delimiter=dialect.delimiter), dialect.skip, None), [])
    above = [own for own, below in zip(dialect.header, following, strict=False) if _is_number(below)]
    if above and all(map(_is_number, above)) and dialect.header != tuple(map(str, range(len(dialect.header)))):
        raise InputError(
            "no-header",
            f"{name} has no header: its first row holds numbers, as the next does. Name its {len(dialect.header)} "
            f"columns, like --columns auction_id,bidder,bid.",
        )
    return dialect


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*-?[\d.,]*\d\s*", cell))


def dialect_of(sample: str, name: str, delimiters: str = DELIMITERS, width: int | None = None) -> Dialect:
    """Find the header in a file's opening text. ``width`` is the number of columns, if the user has named them."""
    if "\0" in sample:
        raise InputError("bad-file", f"{name} is not text, or is damaged. Give CSV, TSV, Parquet or JSON Lines.")
    csv.field_size_limit(max(csv.field_size_limit(), caps.CSV_LINE_BYTES))
    try:
        return max(
            (_try(sample, delimiter) for delimiter in delimiters if delimiter in sample or delimiter == ","),
            key=lambda tried: (len(tried[1].header) == width, tried[0]),
        )[1]
    except csv.Error as error:
        raise InputError("bad-file", f"{name} cannot be read as a table: {error}. Export it again.") from None


def _try(sample: str, delimiter: str) -> tuple[tuple[bool, bool, float, int], Dialect]:
    """Return how well a delimiter explains the sample, and the dialect that goes with it."""
    records = list(islice(csv.reader(io.StringIO(sample), delimiter=delimiter), 200))
    body = [cells for cells in records if any(cell.strip() for cell in cells) and not _is_hint(cells)]
    if not body:
        return (False, False, 0.0, 0), Dialect(delimiter, (), 0)
    width, count = max(Counter(map(len, body)).items(), key=lambda pair: (pair[1], pair[0]))

    def filled(cells: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in cells)

    # A spreadsheet pads its title rows to the table's width, but leaves most of their cells empty.
    fullest = max(map(filled, body[:30]))
    header = next((cells for cells in body if filled(cells) >= max(min(fullest, 2), 0.6 * fullest)), body[0])
    if len(header) != width:
        header = next(cells for cells in body if len(cells) == width and filled(cells))
    # Decimal commas split every row of data evenly, but not the header.
    wordy = not any(cell.strip().replace(".", "").isdecimal() for cell in header)
    dialect = Dialect(delimiter, tuple(header), records.index(header) + 1)
    return (width > 1, wordy, count / len(body), width), dialect


def _is_hint(cells: list[str]) -> bool:
    """Return whether a record is Excel's ``sep=;`` line."""
    return cells[0].lower().startswith("sep=") and len(cells) <= 2
