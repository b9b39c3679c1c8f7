"""A table of rules as one SQL expression."""

from __future__ import annotations

from floorwise.core.columns import respelled
from floorwise.core.errors import InputError, Notice
from floorwise.core.words import plain_number
from floorwise.deploy.target import Target
from floorwise.policies.rules import WILDCARD, RulesModel, RuleTable


class SqlTarget(Target):
    """A database."""

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        if rules.is_split:
            raise InputError("several-groups", "SQL cannot hold several groups or a skip rate. Pass --for csv.")
        return sql_text(self.renamed(rules)[0], rules.currency), []


def sql_text(table: RuleTable, currency: str | None) -> str:
    """Return a CASE expression in standard SQL, with the strongest rules first."""
    columns = ['LOWER(TRIM(CAST("' + field.replace('"', '""') + '" AS VARCHAR)))' for field in table.fields]
    lines = []
    for key, floor in table.ranked()[:-1]:
        tests = (_test(column, part) for column, part in zip(columns, key, strict=True) if part != WILDCARD)
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {plain_number(floor)}")
    unit = "".join(filter(str.isalnum, currency or "")) or "the currency of the log"
    body = "\n".join(lines) or "  WHEN 1 = 0 THEN 0"
    return f"/* floors in {unit} */\nCASE\n{body}\n  ELSE {plain_number(table.default)}\nEND\n"


def _literal(value: str) -> str:
    """Quote text. A backslash is spelled out, since some databases take it for an escape."""
    return " || CHR(92) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\\"))


def _test(column: str, value: str) -> str:
    """Match a value however a database writes it: engines lower İ and a final Σ differently, and write 7 as 7.0."""
    spellings = dict.fromkeys(
        [
            value,
            value.replace("i\u0307", "i").replace("\u03c2", "\u03c3"),
            value.replace("i\u0307", "i"),
            respelled(value),
        ]
    )
    return (
        f"{column} = {_literal(value)}"
        if len(spellings) == 1
        else f"{column} IN ({', '.join(map(_literal, spellings))})"
    )
