"""A table of rules in SQL: one expression, or a query that joins.

sqlglot writes the names, text and casts of each dialect. The shape around them is the same everywhere.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, product

from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.words import plain_number
from floorwise.exports.spellings import spellings
from floorwise.exports.target import Target
from floorwise.policy.rules import WILDCARD, RulesModel, RuleTable
from floorwise.policy.scale import Scale

DIALECTS = ("duckdb", "postgres", "sqlite", "spark", "bigquery", "snowflake", "mysql", "trino")
_SPACES = " \t\n\r\u00a0"
_MOST_CASES = 2000


@dataclass(frozen=True)
class SqlTarget(Target):
    """A database. With ``join``, the result is a query that prices all the rows of that table."""

    dialect: str | None = None
    join: str | None = None

    def __post_init__(self) -> None:
        if self.dialect not in (None, *DIALECTS):
            raise InputError(
                "bad-option", f"There is no dialect {self.dialect!r}. {suggestion(str(self.dialect), DIALECTS)}"
            )

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        if rules.is_split:
            raise InputError("several-groups", "SQL cannot hold several groups or a skip rate. Pass --for csv.")
        table = self.renamed(rules)[0]
        words = _Dialect(self.dialect) if self.dialect else _Standard()
        unit = "".join(filter(str.isalnum, rules.currency or "")) or "the currency of the log"
        body = _expression(table, words) if self.join is None else _query(table, words, self.join)
        slow = (
            f"A CASE of {len(table.keys):,} rules is slow, and some engines refuse it. Pass --join TABLE for a query "
            "that joins."
        )
        notices = [Notice("large-case", slow)] if self.join is None and len(table.keys) > _MOST_CASES else []
        return f"/* {table.side.words.say('{floors}')} in {unit} */\n{body}\n", notices


class _Standard:
    """Standard SQL, for no engine in particular."""

    lowers_only_ascii = False

    def name(self, text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        """A backslash is spelled out, since some databases take it for an escape."""
        return " || CHR(92) || ".join("'" + part.replace("'", "''") + "'" for part in text.split("\\"))

    def label(self, column: str) -> str:
        """Return a cell as rules see it: as text, trimmed and in lower case."""
        return f"LOWER(TRIM(CAST({column} AS VARCHAR)))"

    def double(self, number: str) -> str:
        return number

    def rows(self, name: str, columns: list[str], rows: list[str]) -> str:
        """Return a named table of constants, for a WITH clause."""
        return f"{name}({', '.join(columns)}) AS (VALUES\n  " + ",\n  ".join(f"({row})" for row in rows) + "\n)"


class _Dialect(_Standard):
    def __init__(self, dialect: str) -> None:
        import sqlglot

        self._dialect = dialect
        self._exp = sqlglot.exp
        self._writer = sqlglot.Dialect.get_or_raise(dialect).generator()
        self.lowers_only_ascii = dialect in ("sqlite", "postgres")  # PostgreSQL does under the C locale

    def name(self, text: str) -> str:
        return self._writer.generate(self._exp.to_identifier(text, quoted=True))

    def literal(self, text: str) -> str:
        return self._writer.generate(self._exp.Literal.string(text))

    def label(self, column: str) -> str:
        text = self._exp.cast(self._exp.var(column), "text")
        if self._dialect == "mysql":  # its TRIM removes a whole string, and its collations ignore accents
            return (
                f"CAST(LOWER(REGEXP_REPLACE({self._writer.generate(text)}, '^[[:space:]]+|[[:space:]]+$', '')) AS "
                "BINARY)"
            )
        return (
            f"LOWER({self._writer.generate(self._exp.Trim(this=text, expression=self._exp.Literal.string(_SPACES)))})"
        )

    def double(self, number: str) -> str:
        return self._writer.generate(self._exp.cast(self._exp.var(number), "double"))

    def rows(self, name: str, columns: list[str], rows: list[str]) -> str:
        if self._dialect == "bigquery":
            fields = ", ".join(f"{column} {'FLOAT64' if column == columns[-1] else 'STRING'}" for column in columns)
            return (
                f"{name} AS (SELECT * FROM UNNEST(ARRAY<STRUCT<{fields}>>[\n  "
                + ",\n  ".join(f"({row})" for row in rows)
                + "\n]))"
            )
        text = super().rows(name, columns, rows)
        if self._dialect == "mysql":
            return text.replace("\n  (", "\n  ROW(")
        return text.replace("(VALUES", "(SELECT * FROM VALUES", 1) if self._dialect == "snowflake" else text


def _spelled(table: RuleTable, words: _Standard) -> Iterator[tuple[dict[int, list[str]], str]]:
    """Yield each rule but the catch-all, strongest first: the literals that match in each field, and its price."""
    labels = [{key[at] for key in table.keys} for at in range(len(table.fields))]
    for key, floor in table.ranked()[:-1]:
        parts = {
            at: spellings(part, labels[at], words.lowers_only_ascii) for at, part in enumerate(key) if part != WILDCARD
        }
        yield {at: [*map(words.literal, part)] for at, part in parts.items()}, plain_number(floor)


def _expression(table: RuleTable, words: _Standard) -> str:
    labels = [words.label(words.name(column)) for column in table.fields]
    lines = []
    for parts, floor in _spelled(table, words):
        tests = (
            f"{labels[at]} = {part[0]}" if len(part) == 1 else f"{labels[at]} IN ({', '.join(part)})"
            for at, part in parts.items()
        )
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {floor}")
    body = "\n".join(lines) or "  WHEN 1 = 0 THEN 0"
    return _priced(words.double(f"CASE\n{body}\n  ELSE {plain_number(table.default)}\nEND"), table.scale, words.name)


def _query(table: RuleTable, words: _Standard, source: str) -> str:
    """Join the rules of each pattern of wildcards in turn, and take the first price found."""

    def column(name: str) -> str:
        return f"priced.{words.name(name)}"

    tables = []
    joins = []
    prices = []
    for index, (exact, rules) in enumerate(groupby(_spelled(table, words), lambda rule: list(rule[0]))):
        rows = {keys: floor for parts, floor in rules for keys in product(*parts.values())}
        tables.append(
            words.rows(
                f"rules{index}",
                [*(f"key{at}" for at in exact), "price"],
                [", ".join([*keys, floor]) for keys, floor in rows.items()],
            )
        )
        tests = (f"rules{index}.key{at} = {words.label(column(table.fields[at]))}" for at in exact)
        joins.append(f"\nLEFT JOIN rules{index} ON {' AND '.join(tests)}")
        prices.append(f"rules{index}.price")
    price = _priced(
        words.double(f"COALESCE({', '.join([*(prices or ['NULL']), plain_number(table.default)])})"),
        table.scale,
        column,
    )
    head = "WITH " + ",\n".join(tables) + "\n" if tables else ""
    return (
        f"{head}SELECT priced.*, {price} AS reserve\nFROM {'.'.join(map(words.name, source.split('.')))} AS "
        f"priced{''.join(joins)}"
    )


def _priced(number: str, scale: Scale | None, column: Callable[[str], str]) -> str:
    """Apply a scale. LEAST and GREATEST are avoided, since engines disagree on what they make of NULL."""
    if scale is None:
        return number
    price = number if scale.multiple_of is None else f"{number} * COALESCE({column(scale.multiple_of)}, 0)"
    price = f"NULLIF({price}, 0)" if math.isinf(scale.side.no_reserve) else price
    if scale.lowest:
        price = f"CASE WHEN {price} < {plain_number(scale.lowest)} THEN {plain_number(scale.lowest)} ELSE {price} END"
    for cap in [*([] if scale.highest is None else [plain_number(scale.highest)]), *map(column, scale.capped_by)]:
        price = f"CASE WHEN {price} <= {cap} OR {cap} IS NULL THEN {price} ELSE {cap} END"
    return price
