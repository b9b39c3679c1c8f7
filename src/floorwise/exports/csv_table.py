"""Writing a floors CSV, in the layout that ``policy.table_file`` reads."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from typing import ClassVar

from floorwise.auction.auctions import CONTROL
from floorwise.core.columns import FORMULA
from floorwise.core.errors import InputError, Notice
from floorwise.core.words import plain_number
from floorwise.exports.target import Target
from floorwise.policy.rules import SHARE_TOLERANCE, WILDCARD, RulesModel, RuleTable
from floorwise.policy.scale import Scale

#: A share is rounded to this many decimals, which hides the error of adding shares up.
_SHARE_DECIMALS = 10


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Write rows, with a quote before any text that a spreadsheet would run."""
    text = io.StringIO()
    guarded = ([f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


class CsvTarget(Target):
    """A spreadsheet, or any program that reads one."""

    takes_bands: ClassVar[bool] = True

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        tables = self.renamed(rules)
        if rules.is_split:
            header, *rows = _rows_of_arms(tables, rules.currency)
        else:
            header, *rows = _rows_of_table(tables[0], rules.currency)
        if rules.price_unit:
            header.append("price_unit")
            rows = [[*row, rules.price_unit] for row in rows]
        return as_csv([header, *rows]), []


def _rows_of_table(table: RuleTable, currency: str | None) -> list[list[str]]:
    """Return a header, and a row for each rule. The last is the catch-all."""
    price_heading, scale_headings = _headings([table])
    scale_cells = [_scale_cells(table)[heading] for heading in scale_headings]
    rows = [[*table.fields, price_heading, "currency", *scale_headings]]
    for key, floor in table.ranked():
        rows.append([*key, plain_number(floor), currency or "", *scale_cells])
    return rows


def _rows_of_arms(tables: list[RuleTable], currency: str | None) -> list[list[str]]:
    """Return a header, and each arm's rules after its name and share. The control is an arm with a floor of 0."""
    fields = _common_fields(tables)
    price_heading, scale_headings = _headings(tables)
    if "multiple_of" in scale_headings and not all(_scale_cells(table)["multiple_of"] for table in tables):
        raise InputError("several-groups", "One CSV cannot hold both prices and multiples. Leave out --against.")

    arms = list(tables)
    control_share = 1 - sum(table.share for table in tables)
    if control_share > SHARE_TOLERANCE:
        arms.append(RuleTable.constant(0.0).changed(name=CONTROL, share=control_share))

    rows = [["arm", "share", *fields, price_heading, "currency", *scale_headings]]
    for number, table in enumerate(arms, 1):
        name = table.name or f"group-{number}"
        share = plain_number(round(table.share, _SHARE_DECIMALS))
        scale_cells = [_scale_cells(table)[heading] for heading in scale_headings]
        for key, floor in table.ranked():
            named = dict(zip(table.fields, key, strict=True))
            values = [named.get(field, WILDCARD) for field in fields]
            rows.append([name, share, *values, plain_number(floor), currency or "", *scale_cells])
    return rows


def _common_fields(tables: list[RuleTable]) -> list[str]:
    """Return all the tables' fields. Each table must keep its own order, since that breaks ties between its rules."""
    longest = max((table.fields for table in tables), key=len)
    fields = list(dict.fromkeys([*longest, *(field for table in tables for field in table.fields)]))
    for table in tables:
        if [field for field in fields if field in table.fields] != table.fields:
            raise InputError(
                "several-groups", "These groups order their fields differently, which one CSV cannot hold."
            )
    return fields


def _headings(tables: list[RuleTable]) -> tuple[str, list[str]]:
    """Return the heading of the prices, and those of the scale's columns that any table needs."""
    cells = [_scale_cells(table) for table in tables]
    scale_headings = [heading for heading in cells[0] if any(own[heading] for own in cells)]
    price_heading = tables[0].side.words.floor
    if "multiple_of" in scale_headings:
        price_heading += "_multiple"
    return price_heading, scale_headings


def _scale_cells(table: RuleTable) -> dict[str, str]:
    """Return the cells that describe a table's scale, by their headings."""
    scale = table.scale or Scale()
    return {
        "multiple_of": scale.multiple_of or "",
        "capped_by": "|".join(scale.capped_by),
        "at_least": plain_number(scale.lowest) if scale.lowest else "",
        "at_most": "" if scale.highest is None else plain_number(scale.highest),
        "price_steps": scale.steps or "",
    }
