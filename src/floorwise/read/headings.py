"""The headings of ad servers' reports, which differ by program and by style."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from floorwise.core.columns import fold
from floorwise.read.cells import Field
from floorwise.read.raw_table import RawTable

#: The headings of each role, once folded. The earlier pattern wins.
HEADINGS = {
    "date": ("date|day", "(event)?time(stamp)?|datetime|week"),
    "requests": ("(total)?(ad)?requests", "adexchange(total|ad)?requests|attempts|opportunities"),
    "impressions": ("(total)?(ad)?impressions", "(totallineitemlevel|adexchange(lineitemlevel)?)impressions"),
    "revenue": ("revenue(micros)?", "total.*revenue", "estimated(revenue|earnings).*", ".*(revenue|earnings)(micros)?"),
    "floor": ("(e?cpm|bid|price)?floor(price|cpm|micros)?",),
    "arm": ("fwarm|arm|maxadunittest", "keyvalues?(name)?|customcriteria|customtargeting"),
}


def heading(name: str) -> str:
    """Return a heading without its style: ``Column.TOTAL_REVENUE`` and ``Total revenue ($)`` are the same."""
    return fold(
        re.sub(
            r"^(row\.)?(dimension|column|metric)(values|attribute)?s?\.|\(.*\)|\.(\w*value)$",
            "",
            name.strip(),
            flags=re.I,
        )
    )


def column_for(role: str, raw: RawTable, named: str | None = None) -> Field | None:
    """Return the column that is ``named``, or else the one whose heading suits the role."""
    columns = {column.name: column for column in raw.columns if not pa.types.is_nested(column.type)}
    if named:
        alike = (column for name, column in columns.items() if heading(name) == heading(named))
        return columns.get(named) or next(alike, None) or raw.need(named, role)
    return next(map(columns.get, names_for(role, list(columns))), None)


def names_for(role: str, names: Sequence[str]) -> Iterator[str]:
    """Yield the headings that suit a role, the likeliest first."""
    return (name for pattern in HEADINGS[role] for name in names if re.fullmatch(pattern, heading(name)))
