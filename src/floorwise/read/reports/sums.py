"""The columns of a report that hold its days, its sums and its floors."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.numbers import Mark
from floorwise.read.columns.by_values import time_column
from floorwise.read.columns.headings import heading, of_the_family, suits, which_one
from floorwise.read.columns.roles import OFF
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Field

COUNTS = ("requests", "impressions")
MONEY = ("revenue", "floor")
_DATED = 0.25  # of the rows at least. In a short report, the others may be its header, footer and totals


def report_roles(sample: Sample, named: Mapping[str, str | None], needed: tuple[str, ...]) -> dict[str, Field]:
    """Find the time, and each role that is a key of ``named``, where None asks for it to be found."""
    raw = sample.raw
    columns = {column.name: column for column in raw.columns if not pa.types.is_nested(column.type)}
    excluded = set(map(raw.get, raw.options.inputs.exclude or ()))
    roles: dict[str, Field] = {}
    for role, name in named.items():
        if name and name != OFF:
            alike = (column for own, column in columns.items() if heading(own) == heading(name))
            roles[role] = raw.need((columns.get(name) or next(alike, None) or raw.need(name, f"--{role}")).name, role)

    for role in (role for role in (*COUNTS, *MONEY, "arm") if role in named and named[role] is None):
        names = [
            name for name, column in columns.items() if suits(role, name) and column not in {*roles.values(), *excluded}
        ]
        names = [name for name in names if not any(text.endswith("%") for text in sample.examples(columns[name]))]
        if role in ("impressions", "revenue"):
            names = of_the_family(names, roles["requests"].name if "requests" in roles else "")
        if any(not sample[columns[name]].equals(sample[columns[names[0]]]) for name in names[1:]):
            raise which_one(raw.name, role, names)
        if names:
            roles[role] = raw.need(names[0], f"--{role}")

    others = (column for column in columns.values() if column not in roles.values())
    if "time" not in roles and (time := time_column(sample, others, _DATED)):
        roles["time"] = time
    for role in (role for role in ("time", *needed) if role not in roles):
        names = [name for name in columns if role in MONEY and suits(role, name)]
        example = f", like --{role} {shlex.quote(names[0])}, if your floors act on all of it" if names else ""
        raise InputError(
            "missing-column",
            f"{raw.name} has no column that is clearly a report's {role}. Name it with --{role}{example}. There are: "
            f"{', '.join(list(columns)[:20])}.",
        )
    return roles


def mark_of_counts(sample: Sample, column: Field) -> Mark:
    """Counts are whole, so 4.922 and 4,922 are both thousands."""
    return "comma" if any(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text) for text in sample.texts(column)) else "point"


def is_in_micros(column: Field, values: Floats, requests: Floats | None) -> bool:
    """Google's APIs give whole micros, under headings in capitals. Whole yen are told from those by their size."""
    name = column.name.strip()
    amounts = np.nan_to_num(values)
    is_large = amounts.max(initial=0) >= 10_000 and (requests is None or amounts.sum() > 20 * np.nansum(requests))
    is_from_api = name.startswith("Column.") or (is_large and bool(re.fullmatch("[A-Z_]+", name)))
    return "micros" in name.lower() or (is_from_api and not (amounts % 1).any())
