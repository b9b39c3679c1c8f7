"""A table of rules in SQL: one expression, or a query that joins."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.exports.target import Target
from floorwise.policy.rules import RulesModel

DIALECTS = ("duckdb", "postgres", "sqlite", "spark", "bigquery", "snowflake", "mysql", "trino")
#: A CASE with more rules than this gets a warning.
_MOST_CASES = 2000
#: BigQuery and Trino refuse a longer statement, and Snowflake advises against one. The others take far more.
_MOST_BYTES = 1_000_000
_LIMITED = (None, "bigquery", "snowflake", "trino")


@dataclass(frozen=True)
class SqlTarget(Target):
    """A database. With ``join``, the result is a query that prices all the rows of that table."""

    dialect: str | None = None
    join: str | None = None
    takes_bands: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.dialect not in (None, *DIALECTS):
            raise InputError(
                "bad-option", f"There is no dialect {self.dialect!r}. {suggestion(str(self.dialect), DIALECTS)}"
            )

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        from floorwise.exports.sql_tree import write_sql  # sqlglot is slow to import

        table = self.renamed(rules)[rules.tables.index(rules.main)]
        unit = "".join(filter(str.isalnum, rules.currency or "")) or "the currency of the log"
        body = write_sql(table, self.dialect, self.join)

        notices = []
        if self.join is None and len(table.keys) > _MOST_CASES:
            message = (
                f"A CASE of {len(table.keys):,} rules is slow, and some engines refuse it. Pass --join TABLE for a "
                "query that joins."
            )
            notices.append(Notice("large-case", message))
        size = len(body.encode())
        if self.dialect in _LIMITED and size > _MOST_BYTES:
            message = (
                f"This SQL is {size / 1e6:.1f} MB long, and the limit of BigQuery, Snowflake and Trino is 1 MB. Fit "
                "fewer rules with --max-rules, or export a CSV and load it as a table."
            )
            notices.append(Notice("sql-too-long", message))
        if rules.is_split:
            notices += rules.caveats()
        return f"/* {table.side.words.say('{floors}')} in {unit} */\n{body}\n", notices
