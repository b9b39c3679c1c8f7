"""A floors CSV: a column for each field, then ``floor``, and perhaps ``currency``, or ``arm`` and ``share``."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from floorwise.auction.auctions import CONTROL
from floorwise.core.columns import fold
from floorwise.core.errors import InputError, Notice
from floorwise.core.words import plain_number
from floorwise.deploy.target import Target
from floorwise.files import caps
from floorwise.files.delimited import dialect_of
from floorwise.files.spelling import decimal_mark, read_number
from floorwise.policies.rules import WILDCARD, Key, RulesModel, RuleTable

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
    has_arms = {"arm", "share"} <= set(folded)
    roles = ("", "floor", "currency", *(("arm", "share") * has_arms))
    at = [index for index, cell in enumerate(folded) if cell not in roles]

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
    records = [(line, cells, dict(zip(folded, cells, strict=True))) for line, cells in rows]
    mark = decimal_mark(row[role] for _, _, row in records for role in ("floor", "share")[: 1 + has_arms])
    arms: dict[tuple[str, float], dict[Key, float]] = {}
    currencies = set()
    for line, cells, row in records:
        floor, share = read_number(row["floor"], mark), read_number(row["share"], mark) if has_arms else 1.0
        if floor is None or floor < 0:
            raise refuse(line, f"the floor {row['floor']!r} is not clearly a number, at least 0. Write it like 1234.5")
        rules = arms.setdefault((_unguarded(row["arm"]) if has_arms else "", share or 0.0), {})
        if share is None or share < 0 or (not rules and sum(each for _, each in arms) > 1 + 1e-9):
            raise refuse(line, "each arm needs one share, and the shares must add up to at most 1")
        key = tuple(_unguarded(cells[index]).lower() or WILDCARD for index in at)
        if rules.setdefault(key, floor) != floor:
            raise refuse(line, f"the rule {'|'.join(key)} already has another floor. Remove one")
        currencies |= {row.get("currency", "").upper()} - {""}
        if len(currencies) > 1:
            raise refuse(line, "the floors are in different currencies. Convert them to one")
    fields, everything = [header[index] for index in at], (WILDCARD,) * len(at)
    tables = [
        RuleTable(
            fields=fields, keys=list(rules), floors=list(rules.values()), default=rules.get(everything, 0.0)
        ).changed(name=arm, share=min(share, 1.0))
        for (arm, share), rules in arms.items()
        if arm != CONTROL or len(arms) == 1
    ]
    return RulesModel(tables=tables, currency=min(currencies, default=None))


class CsvTarget(Target):
    """A spreadsheet, or any program that reads one."""

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        tables = self.renamed(rules)
        return _arms_text(tables, rules.currency) if rules.is_split else _table_text(tables[0], rules.currency), []


def _table_text(table: RuleTable, currency: str | None) -> str:
    """Return a row for each rule. The last is the catch-all."""
    rows = ([*key, plain_number(floor), currency or ""] for key, floor in table.ranked())
    return as_csv([[*table.fields, "floor", "currency"], *rows])


def _arms_text(tables: list[RuleTable], currency: str | None) -> str:
    """Return each arm's rules, after its name and share. The control is an arm with a floor of 0."""
    fields = max((table.fields for table in tables), key=len)
    fields = list(dict.fromkeys([*fields, *(field for table in tables for field in table.fields)]))
    if any([field for field in fields if field in table.fields] != table.fields for table in tables):
        raise InputError("several-groups", "These groups order their fields differently, which one CSV cannot hold.")
    control = RuleTable.constant(0.0).changed(name=CONTROL, share=max(1 - sum(each.share for each in tables), 0.0))
    rows = [["arm", "share", *fields, "floor", "currency"]]
    for number, table in enumerate([*tables, control][: len(tables) + (control.share > 1e-9)], 1):
        for key, floor in table.ranked():
            named = dict(zip(table.fields, key, strict=True))
            values = [named.get(field, WILDCARD) for field in fields]
            share = plain_number(round(table.share, 10))
            rows.append([table.name or f"group-{number}", share, *values, plain_number(floor), currency or ""])
    return as_csv(rows)
