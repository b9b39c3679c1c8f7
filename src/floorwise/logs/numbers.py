"""SQL that reads numbers however they were spelled: 1234.5, 1,234.50, 1.234,50 or $ 1 234.5."""

from __future__ import annotations

from floorwise.errors import InputError
from floorwise.files.spelling import COMMA, POINT
from floorwise.logs.database import literal
from floorwise.logs.staging import Field, Staged
from floorwise.policies.table import MISSING_NUMBER

_SIGN = r"(?:[A-Z]{0,2}\p{Sc}|\b[A-Z]{3}\b)"
_DECORATION = literal(rf"{_SIGN}|[\s\p{{Zs}}'\x{{2019}}]")
_POINT, _COMMA = literal(POINT), literal(COMMA)


def is_empty(column: Field) -> str:
    """Return SQL that is true where a number's cell is empty, or says that it is."""
    if column.is_numeric:
        return f"{column.sql} IS NULL"
    return f"coalesce(lower({column.text}), '') IN ({', '.join(map(literal, MISSING_NUMBER))})"


class NumberReader:
    """Reads the number columns of one log, which are taken to share a decimal mark."""

    def __init__(self, staged: Staged, decimal: str | None) -> None:
        self._staged = staged
        self._decimal = decimal

    def sql(self, column: Field) -> str:
        """Return SQL for the column as DOUBLE, NULL where a cell is empty or no number."""
        plain = f"TRY_CAST({column.sql if column.is_numeric else column.text} AS DOUBLE)"
        if column.type == "FLOAT":  # by its shortest decimal, so that 0.1 equals the 0.1 of a CSV file
            return f"{column.sql}::VARCHAR::DOUBLE"
        if column.is_numeric or (self._decimal != "comma" and not self._decorated(column)):
            return plain
        bare = _bare(column)
        as_point = f"CASE WHEN regexp_full_match({bare}, {_POINT}) THEN replace({bare}, ',', '') END"
        as_comma = f"CASE WHEN regexp_full_match({bare}, {_COMMA}) THEN translate({bare}, ',.', '.') END"
        order = (as_comma, as_point) if self._mark(column) == "comma" else (as_point, as_comma)
        return f"coalesce(TRY_CAST(coalesce({order[0]}, {order[1]}) AS DOUBLE), {plain})"

    def holds_numbers(self, column: Field) -> bool:
        """Return whether a text column is a measure. Codes (007) and 64-bit ids are not."""
        bare = f"regexp_replace({column.text}, '\\p{{Sc}}|[\\s\\p{{Zs}}]', '', 'g')"
        spelled = f"regexp_full_match({bare}, {_POINT}) OR regexp_full_match({bare}, {_COMMA})"
        number = f"TRY_CAST({column.sql} AS DOUBLE) IS NOT NULL OR (regexp_matches({bare}, '\\d') AND ({spelled}))"
        code = f"regexp_full_match({column.text}, '0\\d+|-?\\d{{16,}}|\\d+(_\\d+)+')"
        present = f"FROM raw WHERE NOT {is_empty(column)}"
        db = self._staged.db
        return not db.row(f"SELECT 1 {present} AND ({code} OR NOT ({number})) LIMIT 1") and bool(
            db.row(f"SELECT 1 {present} LIMIT 1")
        )

    def currency_signs(self, column: Field) -> set[str]:
        """Return the currency signs and codes that the column's cells carry."""
        if column.is_numeric or not self._decorated(column):
            return set()
        found = self._staged.db.rows(
            f"SELECT DISTINCT regexp_extract({column.text}, {literal(_SIGN)}) FROM raw "
            f"WHERE {self.sql(column)} IS NOT NULL AND TRY_CAST({column.sql} AS DOUBLE) IS NULL"
        )
        return {sign for (sign,) in found if sign}

    def _decorated(self, column: Field) -> bool:
        unread = f"TRY_CAST({column.sql} AS DOUBLE) IS NULL AND regexp_matches({column.text}, '\\d')"
        return bool(self._staged.db.row(f"SELECT 1 FROM raw WHERE {unread} LIMIT 1"))

    def _mark(self, column: Field) -> str:
        """Return the decimal mark: the one stated, or that most of the telling cells use."""
        if self._decimal:
            return self._decimal
        bare = _bare(column)
        points, commas, unclear, rowid = self._staged.db.row(
            "SELECT count(*) FILTER (p AND NOT c), count(*) FILTER (c AND NOT p), "
            "arg_min(cell, at_row) FILTER (both_ways), min(at_row) FILTER (both_ways) FROM ("
            f"SELECT rowid AS at_row, {column.text} AS cell, regexp_full_match({bare}, {_POINT}) AS p, "
            f"regexp_full_match({bare}, {_COMMA}) AS c, p AND c AND contains(cell, ',') AS both_ways FROM raw)"
        )
        if points or commas:
            self._decimal = "comma" if commas > points else "point"
            return self._decimal
        if unclear:
            raise InputError(
                "ambiguous-number",
                f"{self._staged.place(rowid)}: {column.name} is {unclear!r}, and no other cell shows whether "
                "the comma marks decimals or thousands. Pass --decimal comma or --decimal point.",
            )
        return "point"


def _bare(column: Field) -> str:
    return f"replace(regexp_replace({column.text}, {_DECORATION}, '', 'g'), '\N{MINUS SIGN}', '-')"
