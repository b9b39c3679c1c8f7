"""Reading a table of floors from a CSV file or a spreadsheet.

It has a column for each field, then ``floor``, and perhaps ``currency``, ``price_unit``, ``arm`` and ``share``. A
buyer's has ``ceiling`` in place of ``floor``. Multiples of a column are under ``floor_multiple`` or
``ceiling_multiple``, so that no program takes them for prices, and the columns of their scale follow.

Headings are compared in their folded form, in which ``price_unit`` is ``priceunit``. A *title* is a heading as written.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from floorwise.auction.auctions import CONTROL
from floorwise.auction.sides import SIDES
from floorwise.core.columns import fold, label, unguarded
from floorwise.core.errors import InputError
from floorwise.core.numbers import Mark, currency_of_sign, currency_sign, decimal_mark, read_number
from floorwise.policy.bands import Band, Bands
from floorwise.policy.rules import SHARE_TOLERANCE, WILDCARD, Key, RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.steps import Steps
from floorwise.read.files import caps
from floorwise.read.options import PRICE_UNITS
from floorwise.read.typed_rows import text_rows

#: Each heading that prices can have, and whose reserves they are.
_PRICES = {side.words.floor + end: side for end in ("", "multiple") for side in SIDES.values()}
#: The headings of columns that are for people, and are no fields.
_NOTES = re.compile("(note|comment|remark)s?|description|memo|reason|(last)?(updated|modified|changed)(at|on|by)?")
#: The headings of the columns that describe a ``Scale``.
_SCALE = ("multipleof", "cappedby", "atleast", "atmost", "pricesteps")
#: A cell that is meant for a band, even if it is not written as one must be.
_COMPARISON = re.compile(r"([-\d.,e]+ *[<>≤≥]=? *)?x *[<>≤≥]=? *[-\d.,e]+|[-\d.,e]+ *[<>≤≥]=? *x")


def read_floors_table(
    source: Path | pa.Table, encoding: str | None = None, usual_mark: Mark | None = None
) -> RulesModel | None:
    """Return the floors, or None if the table has no column ``floor``. An empty cell is a wildcard.

    ``usual_mark`` is the decimal mark of cells such as 1,250, unless the table's other cells show it.
    """
    name, headings, text = text_rows(source, encoding, caps.RULES + 1)
    titles = {fold(unguarded(heading)): unguarded(heading) for heading in headings}
    price = next((price for price in _PRICES if price in titles), None)
    if price is None:
        return None

    has_arms = {"arm", "share"} <= titles.keys()
    roles = {price, "currency", "priceunit", *_SCALE}
    if has_arms:
        roles |= {"arm", "share"}
    notes = [column for column in titles if _NOTES.fullmatch(column)]
    fields = [column for column in titles if column not in roles and column not in notes]
    if len(fields) > caps.FIELDS or len(titles) < len(headings):
        raise InputError("bad-floors", f"{name}: a floors table has at most {caps.FIELDS} fields, each named once.")
    if not 0 < len(text) <= caps.RULES:
        raise InputError("bad-floors", f"{name}: a floors table has from 1 to {caps.RULES:,} rules.")
    rows = [_Row(dict(zip(titles, cells, strict=True)), place) for place, cells in text]
    _check_fields(rows, titles, fields, price, has_arms)

    mark = decimal_mark(row.cells.get(column, "") for row in rows for column in (price, "share")) or usual_mark
    tables = _tables(rows, {column: titles[column] for column in fields}, price, has_arms, mark)
    unit, per_unit = _price_unit(rows)
    return RulesModel(
        tables=[table.with_prices_times(1 / per_unit) for table in tables],
        currency=_currency(rows, price) or None,
        price_unit=unit,
        notes=[f"The column {titles[column]!r} of {name} was taken for notes, and is no field." for column in notes],
    )


def _price_unit(rows: list[_Row]) -> tuple[str | None, float]:
    """Return the unit of the floors once they are read, and how many of the table's make one."""
    stated = _one_for_all(rows, [row.cells.get("priceunit", "") for row in rows], "units").lower()
    if stated and stated not in PRICE_UNITS:
        raise rows[0].refusal(f"price_unit is {stated!r}. Write one of {', '.join(filter(None, PRICE_UNITS))}")
    return PRICE_UNITS[stated or None]


def _currency(rows: list[_Row], price: str) -> str:
    """Return the currency that a column names, or that the prices carry. A $ may be any of many, so it names none."""
    codes = []
    for row in rows:
        from_sign = currency_of_sign(currency_sign(row.cells[price]))
        codes.append(row.cells.get("currency") or (from_sign if from_sign.isalpha() else ""))
    return _one_for_all(rows, codes, "currencies")


def _one_for_all(rows: list[_Row], cells: list[str], plural: str) -> str:
    """Return the one value, in capitals, on which all the cells that are not empty must agree."""
    stated = ""
    for row, own in zip(rows, map(str.upper, cells), strict=True):
        if own and stated and own != stated:
            raise row.refusal(f"the floors are in different {plural}. Convert them to one")
        stated = stated or own
    return stated


class _Row(NamedTuple):
    """A rule's cells by their folded headings, and where it stands."""

    cells: dict[str, str]
    place: str

    def refusal(self, cause: str) -> InputError:
        return InputError("bad-floors", f"{self.place}: {cause}.")

    def number(self, column: str, mark: Mark | None) -> float | None:
        """Return a cell's number, or None unless it is clearly a finite one of at least 0."""
        number = read_number(self.cells.get(column, ""), mark)
        return number if number is not None and 0 <= number < math.inf else None

    def arm(self, has_arms: bool) -> str:
        return unguarded(self.cells["arm"]) if has_arms else ""

    def key(self, fields: Iterable[str]) -> Key:
        return tuple((label(unguarded(self.cells[column])) or WILDCARD).lower() for column in fields)

    def keys(self, fields: Collection[str], bands: Mapping[str, Bands]) -> Iterator[Key]:
        """Yield its key, or several if other rules have edges within its bands."""
        values = []
        for column, value in zip(fields, self.key(fields), strict=True):
            band = Band.read(value) if column in bands else None
            values.append(bands[column].within(band) if band else [value])
        return product(*values)


def _check_fields(rows: list[_Row], titles: Mapping[str, str], fields: list[str], price: str, has_arms: bool) -> None:
    """Refuse a column that may hold notes, since a rule with a note in its key would never match.

    That is one which stands apart from the fields, beyond the price, and which neither has a wildcard nor tells any
    two rules apart.
    """
    headings = list(titles)
    left_of_price = headings[: headings.index(price)]
    suspects = [column for column in fields if column not in left_of_price]
    if len(suspects) == len(fields):  # the price comes first, so no field stands apart
        return

    key_columns = [*fields, "arm"] if has_arms else fields
    for column in suspects:
        others = [other for other in key_columns if other != column]
        tells_rules_apart = len({row.key(others) for row in rows}) < len({row.key(key_columns) for row in rows})
        filled = [row for row in rows if row.cells[column]]
        has_wildcard = any(row.cells[column] == WILDCARD for row in filled)
        if filled and not tells_rules_apart and not has_wildcard:
            raise filled[0].refusal(
                f"the column {titles[column]!r} may hold notes. If so, rename it to notes. If it is a field, move it "
                f"to the left of {titles[price]!r}"
            )


def _tables(
    rows: list[_Row], fields: Mapping[str, str], price: str, has_arms: bool, mark: Mark | None
) -> list[RuleTable]:
    """Return a table for each arm but a control with no floor.

    ``fields`` has each field's title by its folded heading.
    """
    rows_by_arm: dict[str, list[_Row]] = {}
    for row in rows:
        rows_by_arm.setdefault(row.arm(has_arms), []).append(row)
    bands = {arm: _bands(own, fields) for arm, own in rows_by_arm.items()}

    arms: dict[tuple[str, float], dict[Key, float]] = {}
    scales: dict[str, Scale | None] = {}
    for row in rows:
        floor = row.number(price, mark)
        if floor is None:
            raise row.refusal(
                f"the floor {row.cells[price]!r} is not clearly a number, at least 0. Write it like 1234.5"
            )
        arm = row.arm(has_arms)
        share = row.number("share", mark) if has_arms else 1.0
        rules = arms.setdefault((arm, share or 0.0), {})
        is_new_arm = not rules
        if share is None or (is_new_arm and sum(arm_share for _, arm_share in arms) > 1 + SHARE_TOLERANCE):
            raise row.refusal("each arm needs one share, and the shares must add up to at most 1")
        scales[arm] = _scale(row, price, floor, mark)
        for key in row.keys(fields, bands[arm]):
            if rules.setdefault(key, floor) != floor:
                raise row.refusal(f"the rule {'|'.join(key)} already has another floor. Remove one")
            if len(rules) > caps.RULES:
                raise row.refusal(f"the bands cut each other into over {caps.RULES:,} rules. Give them like edges")

    catch_all = (WILDCARD,) * len(fields)
    tables = []
    for (arm, share), rules in arms.items():
        if arm == CONTROL and len(arms) > 1 and not any(rules.values()):
            continue
        table = RuleTable(
            fields=list(fields.values()),
            keys=list(rules),
            floors=list(rules.values()),
            default=rules.get(catch_all, 0.0),
            name=arm,
            share=min(share, 1.0),
            scale=scales[arm],
        )
        tables.append(table)
    return tables


def _bands(rows: list[_Row], fields: Mapping[str, str]) -> dict[str, Bands]:
    """Return the bands of each column that has any. It must have nothing else, or its rules would never match."""
    found = {}
    for column, title in fields.items():
        named = [(row, value) for row in rows for value in row.key([column]) if value != WILDCARD]
        if not any(_COMPARISON.fullmatch(value) for _, value in named):
            continue
        edges: list[float] = []
        for row, value in named:
            band = Band.read(value)
            if band is None:
                raise row.refusal(
                    f"{title!r} is cut into bands, and {value!r} is not one. Write x < 0.3, 0.3 <= x < 0.6 or x >= 0.6"
                )
            edges += band
        found[column] = Bands.at(edges)
    return found


def _scale(row: _Row, price: str, floor: float, mark: Mark | None) -> Scale | None:
    """Return the scale that a row describes, or None if its floor is a plain price."""
    if any(row.cells.get(column) and row.number(column, mark) is None for column in ("atleast", "atmost")):
        raise row.refusal("at_least and at_most must be empty, or numbers of at least 0")
    if steps := row.cells.get("pricesteps"):
        try:
            Steps.of(steps)
        except ValueError as error:
            raise row.refusal(f"price_steps is {steps!r}: {error}") from None
    scale = Scale(
        steps=steps,
        multiple_of=unguarded(row.cells.get("multipleof", "")) or None,
        capped_by=[*filter(None, unguarded(row.cells.get("cappedby", "")).split("|"))],
        lowest=row.number("atleast", mark) or 0.0,
        highest=row.number("atmost", mark),
        winner=_PRICES[price].winner,
    )
    if price.endswith("multiple") and floor and not scale.multiple_of:
        raise row.refusal("a multiple needs the column that it multiplies, under multiple_of")
    return None if scale == Scale() else scale
