"""A floors CSV: a column for each field, then ``floor``, and perhaps ``currency``, or ``arm`` and ``share``.

A buyer's has ``ceiling`` in place of ``floor``. Multiples of a column are under ``floor_multiple`` or
``ceiling_multiple``, so that no program takes them for prices, and the columns of their scale follow.
"""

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
from floorwise.exports.target import Target
from floorwise.policy.rules import WILDCARD, Key, RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.read.files import caps
from floorwise.read.files.delimited import dialect_of
from floorwise.read.files.spelling import decimal_mark, read_number

_RUNS = re.compile("'*[=+@\t\r-]")  # what a spreadsheet would run as a formula, or what looks like our guard for it
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?")
_PRICES = ("floor", "ceiling", "floormultiple", "ceilingmultiple")
_SCALE = ("multipleof", "cappedby", "atleast", "atmost")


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
    price = next((each for each in _PRICES if each in folded), None)
    if price is None:
        return None
    has_arms = {"arm", "share"} <= set(folded)
    roles = ("", price, "currency", *_SCALE, *(("arm", "share") * has_arms))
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
    mark = decimal_mark(row[role] for _, _, row in records for role in (price, "share")[: 1 + has_arms])
    arms: dict[tuple[str, float], dict[Key, float]] = {}
    currencies = set()
    scales: dict[str, Scale | None] = {}
    for line, cells, row in records:
        floor, share = read_number(row[price], mark), read_number(row["share"], mark) if has_arms else 1.0
        if floor is None or floor < 0:
            raise refuse(line, f"the floor {row[price]!r} is not clearly a number, at least 0. Write it like 1234.5")
        rules = arms.setdefault((_unguarded(row["arm"]) if has_arms else "", share or 0.0), {})
        if share is None or share < 0 or (not rules and sum(each for _, each in arms) > 1 + 1e-9):
            raise refuse(line, "each arm needs one share, and the shares must add up to at most 1")
        lowest, highest = (read_number(row.get(each, ""), mark) for each in _SCALE[2:])
        if any(
            row.get(name) and (each is None or each < 0)
            for name, each in zip(_SCALE[2:], (lowest, highest), strict=True)
        ):
            raise refuse(line, "at_least and at_most must be empty, or numbers of at least 0")
        scale = Scale(
            multiple_of=_unguarded(row.get("multipleof", "")) or None,
            capped_by=[*filter(None, _unguarded(row.get("cappedby", "")).split("|"))],
            lowest=lowest or 0.0,
            highest=highest,
            is_ceiling=price.startswith("ceiling"),
        )
        if price.endswith("multiple") and floor and not scale.multiple_of:
            raise refuse(line, "a multiple needs the column that it multiplies, under multiple_of")
        scales[_unguarded(row["arm"]) if has_arms else ""] = None if scale == Scale() else scale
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
        ).changed(name=arm, scale=scales[arm], share=min(share, 1.0))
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
    price, terms = _headings([table])
    rows = ([*key, plain_number(floor), currency or "", *_terms(table, terms)] for key, floor in table.ranked())
    return as_csv([[*table.fields, price, "currency", *terms], *rows])


def _headings(tables: list[RuleTable]) -> tuple[str, list[str]]:
    """Return the heading of the prices, and those of the scale's columns that any table needs."""
    terms = [
        name
        for name in ("multiple_of", "capped_by", "at_least", "at_most")
        if any(_terms(each, [name])[0] for each in tables)
    ]
    return ("ceiling" if any(each.is_ceiling for each in tables) else "floor") + "_multiple" * (
        "multiple_of" in terms
    ), terms


def _terms(table: RuleTable, names: list[str]) -> list[str]:
    scale = table.scale or Scale()
    cells = {"multiple_of": scale.multiple_of or "", "capped_by": "|".join(scale.capped_by)}
    cells |= {
        "at_least": plain_number(scale.lowest) if scale.lowest else "",
        "at_most": "" if scale.highest is None else plain_number(scale.highest),
    }
    return [cells[name] for name in names]


def _arms_text(tables: list[RuleTable], currency: str | None) -> str:
    """Return each arm's rules, after its name and share. The control is an arm with a floor of 0."""
    fields = max((table.fields for table in tables), key=len)
    fields = list(dict.fromkeys([*fields, *(field for table in tables for field in table.fields)]))
    if any([field for field in fields if field in table.fields] != table.fields for table in tables):
        raise InputError("several-groups", "These groups order their fields differently, which one CSV cannot hold.")
    control = RuleTable.constant(0.0).changed(name=CONTROL, share=max(1 - sum(each.share for each in tables), 0.0))
    price, terms = _headings(tables)
    if "multiple_of" in terms and not all(_terms(each, terms)[0] for each in tables):
        raise InputError("several-groups", "One CSV cannot hold both prices and multiples. Leave out --against.")
    rows = [["arm", "share", *fields, price, "currency", *terms]]
    for number, table in enumerate([*tables, control][: len(tables) + (control.share > 1e-9)], 1):
        for key, floor in table.ranked():
            named = dict(zip(table.fields, key, strict=True))
            values = [named.get(field, WILDCARD) for field in fields]
            share = plain_number(round(table.share, 10))
            rows.append(
                [
                    table.name or f"group-{number}",
                    share,
                    *values,
                    plain_number(floor),
                    currency or "",
                    *_terms(table, terms),
                ]
            )
    return as_csv(rows)
