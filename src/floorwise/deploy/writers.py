"""The text of each target's file."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from floorwise.core.errors import InputError
from floorwise.policies.arms import CONTROL, whole_percents
from floorwise.policies.csv_file import as_csv
from floorwise.policies.prices import round_down
from floorwise.policies.rules import WILDCARD, Key, RulesModel, RuleTable, precedence
from floorwise.policies.targets import Target


def ranked(table: RuleTable) -> list[tuple[Key, float]]:
    """Return the rules in the order in which they win."""
    rules = zip(table.keys, table.floors, strict=True)
    return sorted(rules, key=lambda rule: (precedence([part == WILDCARD for part in rule[0]]), rule[0]))


def prebid_text(rules: RulesModel, target: Target) -> str:
    """Return a bare data object in schema 2, which the browser and both servers read alike."""
    weights, skip = whole_percents([table.share for table in rules.tables])
    document: dict[str, Any] = {"floorsSchemaVersion": 2, "floorProvider": "floorwise", "currency": rules.currency}
    if skip:
        document["skipRate"] = skip
    document["modelGroups"] = [
        {"modelVersion": table.name or "floorwise", "modelWeight": weight} | _group(table, rules, target)
        for table, weight in zip(rules.tables, weights, strict=True)
    ]
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _group(table: RuleTable, rules: RulesModel, target: Target) -> dict[str, Any]:
    table = table.with_catch_all()
    # A field that no rule uses is kept only if the target knows it. Dropping it changes no rule's precedence.
    known = [field for field in table.fields if target.field_for(field, rules.field_map, rules.custom_fields)]
    kept = [at for at, field in enumerate(table.fields) if field in known or field in table.used]
    fields = target.need_fields([table.fields[at] for at in kept], rules.field_map, rules.custom_fields)
    target.check_size(len(fields), len(table.keys))
    values = {}
    for key, floor in ranked(table):
        for part in key:
            if "|" in part or (WILDCARD in part and part != WILDCARD):
                raise InputError(
                    "bad-floors", f"Prebid cannot match the value {part!r}, which holds | or *. Remove its rule."
                )
        values["|".join(key[at] for at in kept) or WILDCARD] = round_down(floor)
    schema = {"fields": fields or ["mediaType"], "delimiter": "|"}
    return {"schema": schema, "values": values, "default": round_down(table.default)}


def plain_number(value: float) -> str:
    """Write a price in full, with no exponent."""
    return np.format_float_positional(value, trim="-")


def csv_text(table: RuleTable, currency: str | None) -> str:
    """Return a row for each rule. The last is the catch-all."""
    rows = ([*key, plain_number(floor), currency or ""] for key, floor in ranked(table))
    return as_csv([[*table.fields, "floor", "currency"], *rows])


def arms_csv_text(tables: list[RuleTable], currency: str | None) -> str:
    """Return each arm's rules, after its name and share. The control is an arm with a floor of 0."""
    fields = max((table.fields for table in tables), key=len)
    fields = list(dict.fromkeys([*fields, *(field for table in tables for field in table.fields)]))
    if any([field for field in fields if field in table.fields] != table.fields for table in tables):
        raise InputError("several-groups", "These groups order their fields differently, which one CSV cannot hold.")
    control = RuleTable.constant(0.0).changed(name=CONTROL, share=max(1 - sum(each.share for each in tables), 0.0))
    rows = [["arm", "share", *fields, "floor", "currency"]]
    for number, table in enumerate([*tables, control][: len(tables) + (control.share > 1e-9)], 1):
        for key, floor in ranked(table):
            named = dict(zip(table.fields, key, strict=True))
            values = [named.get(field, WILDCARD) for field in fields]
            share = plain_number(round(table.share, 10))
            rows.append([table.name or f"group-{number}", share, *values, plain_number(floor), currency or ""])
    return as_csv(rows)


def sql_text(table: RuleTable, currency: str | None) -> str:
    """Return a CASE expression in standard SQL, with the strongest rules first."""
    columns = ['LOWER(TRIM(CAST("' + field.replace('"', '""') + '" AS VARCHAR)))' for field in table.fields]
    lines = []
    for key, floor in ranked(table)[:-1]:
        tests = (f"{column} = {_literal(part)}" for column, part in zip(columns, key, strict=True) if part != WILDCARD)
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {plain_number(floor)}")
    unit = "".join(filter(str.isalnum, currency or "")) or "the currency of the log"
    body = "\n".join(lines) or "  WHEN 1 = 0 THEN 0"
    return f"/* floors in {unit} */\nCASE\n{body}\n  ELSE {plain_number(table.default)}\nEND\n"


def _literal(value: str) -> str:
    """Quote text. A backslash is spelled out, since some databases take it for an escape."""
    return " || CHR(92) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\\"))
