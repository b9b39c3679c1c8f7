"""A floors CSV: a column for each field, then ``floor``, and perhaps ``currency``, or ``arm`` and ``share``.

A buyer's has ``ceiling`` in place of ``floor``. Multiples of a column are under ``floor_multiple`` or
``ceiling_multiple``, so that no program takes them for prices, and the columns of their scale follow.
"""

from __future__ import annotations

import csv
import io
import re
from itertools import islice

from floorwise.auction.auctions import CONTROL
from floorwise.auction.sides import SIDES
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.policy.rules import WILDCARD, Key, RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.read.files import caps
from floorwise.read.files.delimited import dialect_of
from floorwise.read.files.spelling import decimal_mark, read_number

#: What a spreadsheet would run as a formula, or what looks like our guard for that.
FORMULA = re.compile("'*[=+@\t\r-]")
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?")
#: Each heading that prices can have, and whose reserves they are.
_PRICES = {side.words.floor + end: side for end in ("", "multiple") for side in SIDES.values()}
_SCALE = ("multipleof", "cappedby", "atleast", "atmost")


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def rules_from_csv(text: str, name: object) -> RulesModel | None:
    """Return the floors, or None if the file has no column ``floor``. An empty cell is a wildcard."""
    dialect = dialect_of(text[: 1 << 18], str(name))
    header = [_unguarded(cell.strip()) for cell in dialect.header]
    folded = [fold(cell) for cell in header]
    price = next((price for price in _PRICES if price in folded), None)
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
        floor = read_number(row[price], mark)
        share = read_number(row["share"], mark) if has_arms else 1.0
        if floor is None or floor < 0:
            raise refuse(line, f"the floor {row[price]!r} is not clearly a number, at least 0. Write it like 1234.5")
        rules = arms.setdefault((_unguarded(row["arm"]) if has_arms else "", share or 0.0), {})
        if share is None or share < 0 or (not rules and sum(arm for _, arm in arms) > 1 + 1e-9):
            raise refuse(line, "each arm needs one share, and the shares must add up to at most 1")
        lowest, highest = (read_number(row.get(option, ""), mark) for option in _SCALE[2:])
        if any(
            row.get(name) and (bound is None or bound < 0)
            for name, bound in zip(_SCALE[2:], (lowest, highest), strict=True)
        ):
            raise refuse(line, "at_least and at_most must be empty, or numbers of at least 0")
        scale = Scale(
            multiple_of=_unguarded(row.get("multipleof", "")) or None,
            capped_by=[*filter(None, _unguarded(row.get("cappedby", "")).split("|"))],
            lowest=lowest or 0.0,
            highest=highest,
            winner=_PRICES[price].winner,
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
    fields = [header[index] for index in at]
    everything = (WILDCARD,) * len(at)
    tables = [
        RuleTable(
            fields=fields, keys=list(rules), floors=list(rules.values()), default=rules.get(everything, 0.0)
        ).changed(name=arm, scale=scales[arm], share=min(share, 1.0))
        for (arm, share), rules in arms.items()
        if arm != CONTROL or len(arms) == 1
    ]
    return RulesModel(tables=tables, currency=min(currencies, default=None))
