"""SQL that reads numbers however they were spelled: 1234.5, 1,234.50, 1.234,50 or $ 1 234.5."""

from __future__ import annotations

import re

from floorwise.core.columns import MISSING_NUMBER
from floorwise.core.errors import InputError
from floorwise.read.database import literal
from floorwise.read.files.spelling import COMMA, CURRENCY_CODE, POINT, decimal_mark
from floorwise.read.raw_table import Field, RawTable

_SIGN = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY_CODE})"
_DECORATION = literal(rf"{_SIGN}|[\s\p{{Zs}}'\x{{2019}}]")
_STRAY = 0.02  # the share of a measure's cells that may hold words
_BRACKETS = "[](){}\"'"
_POINT = literal(POINT)
_COMMA = literal(COMMA)


#: A spreadsheet's error is a missing measure; but as a price it is unknown, which is not the same as no bid.
NO_PRICE = (*(each for each in MISSING_NUMBER if not each.endswith("!")), "unsold", "not sold", "passed", "bought in")


def is_empty(column: Field, words: tuple[str, ...] = MISSING_NUMBER) -> str:
    """Return SQL that is true where a number's cell is empty, or says so in one of these words."""
    if column.is_numeric:
        return f"{column.sql} IS NULL"
    return f"coalesce(lower({column.text}), '') IN ({', '.join(map(literal, words))})"


class NumberReader:
    """Reads the number columns of one log. One whose own cells show no decimal mark has that of the others."""

    def __init__(self, raw: RawTable, decimal: str | None) -> None:
        self._raw = raw
        self.strays = dict[str, int]()
        self._stated = self._decimal = decimal
        self._plain: set[str] = set()
        self._usual = raw.spelling.get("decimal")
        self._decorations = dict[str, bool]()
        raw.spelling |= {"decimal": decimal} if decimal else {}

    def survey(self, columns: list[Field]) -> None:
        """Find, in a few queries, the text columns that hold only plain numbers. A wide log has many."""
        texts = [column for column in columns if column.untyped and column.type == "VARCHAR"]
        for some in (texts[at : at + 200] for at in range(0, len(texts), 200)):
            tests = (
                f"bool_and(regexp_full_match({c}, '-?(0|[1-9]\\d{{0,13}})(\\.\\d+)?')) AND coalesce(bool_or(CASE "
                f"WHEN contains({c}, '.') "
                f"THEN NOT regexp_full_match({c}, '[1-9]\\d{{0,2}}\\.\\d{{3}}') END), true)"
                for c in (each.sql for each in some)
            )
            found = self._raw.db.row(f"SELECT {', '.join(tests)} FROM raw")
            self._plain |= {each.sql for each, is_plain in zip(some, found, strict=True) if is_plain}
        self._decorations |= dict.fromkeys(self._plain, False)

    def sql(self, column: Field) -> str:
        """Return SQL for the column as DOUBLE, NULL where a cell is empty or no number."""
        if column.type == "FLOAT":  # by its shortest decimal, so that 0.1 equals the 0.1 of a CSV file
            return f"{column.sql}::VARCHAR::DOUBLE"
        if column.is_numeric or (self._decimal != "comma" and not self._decorated(column)):
            return f"TRY_CAST({column.sql if column.is_numeric or column.type == 'VARCHAR' else column.text} AS DOUBLE)"
        return spelled_sql(column.text, self.mark(column))

    def doubt(self, column: Field) -> str:
        """Return SQL that is true for a cell that can be read, but is unlike any in ``raw``."""
        if column.is_numeric or not self._decorated(column):
            return "false"
        signs = ", ".join(map(literal, ["", *sorted(self.currency_signs(column))]))
        commas = f" OR contains({column.text}, ',')" * (self._decimal is None)
        return f"(regexp_extract({column.text}, {literal(_SIGN)}) NOT IN ({signs}){commas})"

    def lists(self, column: Field) -> str:
        """Return SQL for cells like [3, 2.5] or 3;2,5 as lists of numbers, with NaN for what is none."""
        if column.type.endswith("]"):
            parts = f"{column.sql}::VARCHAR[]"
            mark = "point"
        else:
            cells = [cell for (cell,) in self._raw.db.rows(f"SELECT {column.text} FROM raw LIMIT 50000") if cell]
            between = _separator(cells, self._stated)
            pieces = [piece.strip(_BRACKETS + " ") for cell in cells for piece in re.split(between, cell)]
            mark = self._stated or decimal_mark(pieces) or self._decimal or ""
            if not mark and (unclear := next((piece for piece in pieces if re.search(r"\d,\d", piece)), None)):
                raise _unclear(f"{self._raw.name}: {column.name} lists {unclear!r}")
            parts = f"regexp_split_to_array(translate({column.text}, {literal(_BRACKETS)}, ''), {literal(between)})"
        filled = f"list_filter({parts}, lambda part: lower(trim(part)) NOT IN ({', '.join(map(literal, NO_PRICE))}))"
        return f"list_transform({filled}, lambda part: coalesce({spelled_sql('trim(part)', mark)}, 'nan'::DOUBLE))"

    def holds_numbers(self, column: Field) -> bool:
        """Return whether a text column is a measure. Codes (007) and 64-bit ids are not.

        A few stray words among many numbers are missing values.
        """
        if column.sql in self._plain:
            return True
        bare = f"regexp_replace({column.text}, '\\p{{Sc}}|[\\s\\p{{Zs}}]', '', 'g')"
        spelled = f"regexp_full_match({bare}, {_POINT}) OR regexp_full_match({bare}, {_COMMA})"
        number = f"(regexp_matches({bare}, '\\d') AND ({spelled}))"
        cells = (
            f"SELECT {is_code(column)} AS code, CASE WHEN TRY_CAST({column.sql} AS DOUBLE) IS NULL THEN NOT "
            f"({number}) END AS word FROM raw WHERE NOT {is_empty(column)}"
        )
        for some in (f"{cells} LIMIT 200", cells):  # most columns of labels give themselves away at once
            count, codes, words = self._raw.db.row(f"SELECT count(*), count_if(code), count_if(word) FROM ({some})")
            if (
                not count
                or codes
                or (words or 0) > (0.5 * count if some != cells else max(_STRAY * count, count >= 20))
            ):
                return False
        if words:
            self.strays[column.name] = words
        return True

    def currency_signs(self, column: Field) -> set[str]:
        """Return the currency signs and codes that the column's cells carry."""
        if column.is_numeric or not self._decorated(column):
            return set()
        found = self._raw.db.rows(
            f"SELECT DISTINCT regexp_extract({column.text}, {literal(_SIGN)}) FROM raw "
            f"WHERE {self.sql(column)} IS NOT NULL AND TRY_CAST({column.sql} AS DOUBLE) IS NULL"
        )
        return {sign for (sign,) in found if sign}

    def _decorated(self, column: Field) -> bool:
        """Return whether a plain cast would misread some cell."""
        if column.sql not in self._decorations:
            unread = f"TRY_CAST({column.sql}::VARCHAR AS DOUBLE) IS NULL AND regexp_matches({column.text}, '\\d')"
            found = bool(self._raw.db.row(f"SELECT 1 FROM raw WHERE {unread} LIMIT 1"))
            self._decorations[column.sql] = found or self._grouped_by_points(column) is not None
        return self._decorations[column.sql]

    def _grouped_by_points(self, column: Field) -> int | None:
        """Return a row whose point may part thousands, as in 1.250 beside 990 or 1.250 €, if no cell rules that out."""
        db = self._raw.db
        cell = column.text
        pointed = f"SELECT rowid FROM raw WHERE contains({cell}, '.') AND"
        if db.row(f"{pointed} NOT regexp_full_match({_bare(cell)}, '[1-9]\\d{{0,2}}(\\.\\d{{3}})+') LIMIT 1"):
            return None
        has_whole = db.row(f"SELECT 1 FROM raw WHERE regexp_full_match({_bare(cell)}, '[1-9]\\d*') LIMIT 1")
        telling = "0\\D*$|\\d\\s*€" if has_whole else "\\d\\s*€"  # who writes 990 does not write 1.25 with a last 0
        return next(iter(db.row(f"{pointed} regexp_matches({cell}, '{telling}') LIMIT 1")), None)

    def mark(self, column: Field) -> str:
        """Return the decimal mark: the one stated, or that most of the telling cells use."""
        if self._stated:
            return self._stated
        bare = _bare(column.text)
        points, commas, unclear, rowid = self._raw.db.row(
            "SELECT count(*) FILTER (p AND NOT c), count(*) FILTER (c AND NOT p), "
            "arg_min(cell, at_row) FILTER (both_ways), min(at_row) FILTER (both_ways) FROM ("
            f"SELECT rowid AS at_row, {column.text} AS cell, regexp_full_match({bare}, {_POINT}) AS p, "
            f"regexp_full_match({bare}, {_COMMA}) AS c, p AND c AND contains(cell, ',') AS both_ways FROM raw)"
        )
        if points or commas:
            own = "comma" if commas > points else "point"
            self._decimal = self._raw.spelling["decimal"] = self._decimal or own
            return own
        self._decimal = self._decimal or self._usual
        if not unclear and (rowid := self._grouped_by_points(column)) is not None:
            (unclear,) = self._raw.db.row(f"SELECT {column.text} FROM raw WHERE rowid = {rowid}")
        if unclear and not self._decimal:
            raise _unclear(f"{self._raw.place(rowid)}: {column.name} is {unclear!r}")
        return self._decimal or "point"


def _unclear(place: str) -> InputError:
    cause = "no other cell shows whether that mark parts decimals or thousands"
    return InputError("ambiguous-number", f"{place}, and {cause}. Pass --decimal comma or --decimal point.")


def _separator(cells: list[str], decimal: str | None) -> str:
    """Return the pattern between a list's numbers. Commas are part of the numbers if something else parts them."""
    text = "\n".join(cell for cell in cells if not cell.startswith(("[", "{")))
    if re.search("[;|]", "".join(cells)):
        return "[;|]"
    if re.search(r"\d,\d", text) and (decimal == "comma" or re.search(r"\d,? +\D?\d", text)):
        return r",?\s+"
    return r"[,\s]+"


def is_code(column: Field) -> str:
    """Return SQL that is true for a cell like 007 or a 64-bit id. The pattern is slow, so plain tests come first."""
    cell = column.sql
    likely = f"(({cell} < '1' AND NOT starts_with({cell}, '0.')) OR strlen({cell}) > 15 OR contains({cell}, '_'))"
    return f"CASE WHEN {likely} THEN regexp_full_match({column.text}, '0\\d+|-?\\d{{16,}}|\\d+(_\\d+)+') ELSE false END"


def spelled_sql(text: str, mark: str) -> str:
    """Return SQL that reads text as a number, by that decimal mark where it could be read either way."""
    bare = _bare(text)
    as_point = f"CASE WHEN regexp_full_match({bare}, {_POINT}) THEN replace({bare}, ',', '') END"
    as_comma = f"CASE WHEN regexp_full_match({bare}, {_COMMA}) THEN translate({bare}, ',.', '.') END"
    order = (as_comma, as_point) if mark == "comma" else (as_point, as_comma)
    return f"coalesce(TRY_CAST(coalesce({order[0]}, {order[1]}) AS DOUBLE), TRY_CAST({text} AS DOUBLE))"


def _bare(text: str) -> str:
    return f"replace(regexp_replace({text}, {_DECORATION}, '', 'g'), '\N{MINUS SIGN}', '-')"
