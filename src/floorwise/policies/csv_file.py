"""A floors CSV: a column for each field, then ``floor``, and perhaps ``currency``."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from floorwise.errors import InputError
from floorwise.files import caps
from floorwise.files.delimited import dialect_of
from floorwise.files.spelling import decimal_mark, read_number
from floorwise.policies.rules import WILDCARD, Key, RulesModel, RuleTable
from floorwise.policies.table import fold

_RUNS = re.compile("'*[=+@\t\r-]")  # what a spreadsheet would run as a formula, or what looks like our guard for it
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Write rows, with a quote before any text that a spreadsheet would run."""
    text = io.StringIO()
    guarded = ([f"'{cell}" if isinstance(cell, str) and _RUNS.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _RUNS.match(cell) else cell


def rules_from_csv(text: str, name: object) -> RulesModel | None:
    """Return the floors, or None if the file has no column ``floor``. An empty cell is a wildcard."""
    dialect = dialect_of(text[: 1 << 18], str(name))
    header = [_unguarded(cell.strip()) for cell in dialect.header]
    folded = [fold(cell) for cell in header]
    if "floor" not in folded:
        return None
    at = [index for index, cell in enumerate(folded) if cell and cell not in ("floor", "currency")]

    def refuse(line: int, cause: str) -> InputError:
        return InputError("bad-floors", f"{name}, line {line}: {cause}.")

    if len(at) > caps.FIELDS or len(set(filter(None, folded))) < len(list(filter(None, folded))):
        raise refuse(dialect.skip, f"a floors table has at most {caps.FIELDS} fields, each named once")
    reader = csv.reader(io.StringIO(text), delimiter=dialect.delimiter, strict=True)
    try:
        rows = [
            (reader.line_num, [cell.strip() for cell in cells])
            for cells in islice(reader, dialect.skip, dialect.skip + caps.RULES + 1)
            if any(cell.strip() for cell in cells) and tuple(cells) != dialect.header
        ]
    except csv.Error as error:
        raise refuse(reader.line_num, f"{error}. The file is cut short or damaged") from None
    if rows and _TOTAL.fullmatch(rows[-1][1][0]) and not any(rows[-1][1][index] for index in at[1:]):
        rows.pop()
    if not 0 < len(rows) <= caps.RULES:
        raise refuse(reader.line_num, f"a floors table has from 1 to {caps.RULES:,} rules")
    for line, cells in rows:
        if len(cells) != len(header):
            raise refuse(line, f"it has {len(cells)} cells, and the header {len(header)}. Mend that row")
    mark = decimal_mark(cells[folded.index("floor")] for _, cells in rows)
    rules: dict[Key, float] = {}
    currencies = set()
    for line, cells in rows:
        cell = cells[folded.index("floor")]
        floor = read_number(cell, mark)
        if floor is None or floor < 0:
            raise refuse(line, f"the floor {cell!r} is not clearly a number, at least 0. Write it like 1234.5")
        key = tuple(_unguarded(cells[index]).lower() or WILDCARD for index in at)
        if rules.setdefault(key, floor) != floor:
            raise refuse(line, f"the rule {'|'.join(key)} already has another floor. Remove one")
        currencies |= {cells[folded.index("currency")].upper()} - {""} if "currency" in folded else set()
        if len(currencies) > 1:
            raise refuse(line, "the floors are in different currencies. Convert them to one")
    table = RuleTable(
        fields=[header[index] for index in at],
        keys=list(rules),
        floors=list(rules.values()),
        default=rules.get((WILDCARD,) * len(at), 0.0),
    )
    return RulesModel(tables=[table], currency=min(currencies, default=None))
