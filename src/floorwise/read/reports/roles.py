"""The columns of a report that hold its days, its sums and its floors."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats
from floorwise.core.callers import can_pass
from floorwise.core.errors import InputError
from floorwise.core.numbers import POINT_FOR_THOUSANDS, Mark, decimal_mark
from floorwise.core.shell import shell_word
from floorwise.read.columns.by_values import time_column
from floorwise.read.columns.headings import heading, of_the_family, suits, which_one
from floorwise.read.columns.roles import OFF
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Field

COUNTS = ("requests", "impressions")
MONEY = ("revenue", "floor")
#: A count that floors cannot move. It need not add up over rows, as one user sees several ad units.
PER = "per"
#: The roles that add up over rows.
SUMS = (*COUNTS, "revenue")
_LEAST_DATED_SHARE = 0.25  # in a short report, the other rows may be its header, footer and totals
_LISTED_COLUMNS = 20  # in a message
#: Amounts are large enough for micros if one reaches the first of these, and their mean per request passes the second.
_LEAST_LARGEST_MICROS = 10_000
_LEAST_MICROS_PER_REQUEST = 20


def find_roles(sample: Sample, named: Mapping[str, str | None], needed: tuple[str, ...]) -> dict[str, Field]:
    """Return the column of the time, and that of each role in ``named`` which the report has.

    ``named`` gives the heading that the user chose for a role, or None to have it found. It is an error if the time or
    a ``needed`` role has no column.
    """
    raw = sample.raw
    columns = {column.name: column for column in raw.columns if not pa.types.is_nested(column.type)}
    excluded = set(map(raw.get, raw.options.inputs.exclude or ()))

    roles: dict[str, Field] = {}
    for role, name in named.items():
        if name and name != OFF:
            alike = (column for title, column in columns.items() if heading(title) == heading(name))
            column = columns.get(name) or next(alike, None) or raw.need(name, f"--{role}")
            roles[role] = raw.need(column.name, role)

    for role in (*COUNTS, *MONEY, "arm"):
        if role in named and named[role] is None:
            taken = {*roles.values(), *excluded}
            free = {name: column for name, column in columns.items() if column not in taken}
            if found := _find_by_heading(sample, role, free, roles.get("requests")):
                roles[role] = found

    if "time" not in roles:
        others = (column for column in columns.values() if column not in roles.values())
        if time := time_column(sample, others, _LEAST_DATED_SHARE):
            roles["time"] = time

    for role in ("time", *needed):
        if role not in roles:
            raise _missing_role(raw.name, role, list(columns))
    return roles


def _find_by_heading(sample: Sample, role: str, free: Mapping[str, Field], requests: Field | None) -> Field | None:
    """Return the free column whose heading suits a role. Several may suit it only if their cells are equal."""
    names = [name for name in free if suits(role, name) and not _holds_percentages(sample, free[name])]
    if role in ("impressions", "revenue"):
        names = of_the_family(names, requests.name if requests else "")
    if not names:
        return None

    first, *others = names
    if any(not sample[free[name]].equals(sample[free[first]]) for name in others):
        raise which_one(sample.raw.name, role, names)
    return sample.raw.need(first, f"--{role}")


def _holds_percentages(sample: Sample, column: Field) -> bool:
    return any(text.endswith("%") for text in sample.examples(column))


def _missing_role(source: str, role: str, names: list[str]) -> InputError:
    likely = [name for name in names if role in MONEY and suits(role, name)]
    example = f", like --{role} {shell_word(likely[0])}, if your floors act on all of it" if likely else ""
    remedy = f"Name it with --{role}{example}." if can_pass(f"--{role}") else f"Give it the heading {role!r}."
    return InputError(
        "missing-column",
        f"{source} has no column that is clearly a report's {role}. {remedy} There are: "
        f"{', '.join(names[:_LISTED_COLUMNS])}.",
    )


def mark_of_counts(sample: Sample, column: Field) -> Mark:
    """Return the decimal mark of a column of counts.

    Most counts are whole, so 4.922 and 4,922 are both thousands, unless a cell such as 12.5 shows the mark.
    """
    texts = sample.texts(column)
    if shown := decimal_mark(texts):
        return shown
    return "comma" if any(map(POINT_FOR_THOUSANDS.fullmatch, texts)) else "point"


def is_in_micros(column: Field, values: Floats, requests: Floats | None) -> bool:
    """Return whether a column of money is in millionths of its currency.

    Google's APIs give whole micros, under headings in capitals. Whole yen are told from those by their size.
    """
    name = column.name.strip()
    if "micros" in name.lower():
        return True

    amounts = np.nan_to_num(values)
    is_large = amounts.max(initial=0) >= _LEAST_LARGEST_MICROS
    if is_large and requests is not None:
        is_large = amounts.sum() > _LEAST_MICROS_PER_REQUEST * np.nansum(requests)
    is_from_api = name.startswith("Column.") or (is_large and bool(re.fullmatch("[A-Z_]+", name)))
    return is_from_api and not (amounts % 1).any()
