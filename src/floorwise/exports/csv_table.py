"""Writing a floors CSV, in the layout that ``policy.table_file`` reads."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence

from floorwise.auction.auctions import CONTROL
from floorwise.core.columns import FORMULA
from floorwise.core.errors import InputError, Notice
from floorwise.core.words import plain_number
from floorwise.exports.target import Target
from floorwise.policy.rules import WILDCARD, RulesModel, RuleTable
from floorwise.policy.scale import Scale


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Write rows, with a quote before any text that a spreadsheet would run."""
    text = io.StringIO()
    guarded = ([f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


class CsvTarget(Target):
    """A spreadsheet, or any program that reads one."""

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        tables = self.renamed(rules)
        header, *rows = _arms_rows(tables, rules.currency) if rules.is_split else _table_rows(tables[0], rules.currency)
        if rules.price_unit:
            return as_csv([[*header, "price_unit"], *([*row, rules.price_unit] for row in rows)]), []
        return as_csv([header, *rows]), []


def _table_rows(table: RuleTable, currency: str | None) -> list[list[str]]:
    """Return a row for each rule. The last is the catch-all."""
    price, terms = _headings([table])
    rows = ([*key, plain_number(floor), currency or "", *_terms(table, terms)] for key, floor in table.ranked())
    return [[*table.fields, price, "currency", *terms], *rows]


def _headings(tables: list[RuleTable]) -> tuple[str, list[str]]:
    """Return the heading of the prices, and those of the scale's columns that any table needs."""
    terms = [
        name
        for name in ("multiple_of", "capped_by", "at_least", "at_most", "price_steps")
        if any(_terms(table, [name])[0] for table in tables)
    ]
    price = tables[0].side.words.floor
    return f"{price}_multiple" if "multiple_of" in terms else price, terms


def _terms(table: RuleTable, names: list[str]) -> list[str]:
    scale = table.scale or Scale()
    cells = {"multiple_of": scale.multiple_of or "", "capped_by": "|".join(scale.capped_by)}
    cells |= {
        "price_steps": scale.steps or "",
        "at_least": plain_number(scale.lowest) if scale.lowest else "",
        "at_most": "" if scale.highest is None else plain_number(scale.highest),
    }
    return [cells[name] for name in names]


def _arms_rows(tables: list[RuleTable], currency: str | None) -> list[list[str]]:
    """Return each arm's rules, after its name and share. The control is an arm with a floor of 0."""
    fields = max((table.fields for table in tables), key=len)
    fields = list(dict.fromkeys([*fields, *(field for table in tables for field in table.fields)]))
    if any([field for field in fields if field in table.fields] != table.fields for table in tables):
        raise InputError("several-groups", "These groups order their fields differently, which one CSV cannot hold.")
    control = RuleTable.constant(0.0).changed(name=CONTROL, share=max(1 - sum(table.share for table in tables), 0.0))
    price, terms = _headings(tables)
    if "multiple_of" in terms and not all(_terms(table, terms)[0] for table in tables):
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
    return rows
