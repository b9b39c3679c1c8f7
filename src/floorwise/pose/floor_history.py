"""A dated file of floors, for a report that does not say which floors ran."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from floorwise.core.columns import fold
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.policy.rules import Key, RuleTable, keys_of
from floorwise.read.log import Terms
from floorwise.read.options import SPELLING, log_options
from floorwise.read.reports.rows import dated_rows


def floor_history(source: Any, terms: Terms, fields: Collection[str]) -> dict[int, RuleTable]:
    """Return the table that is in force from each of the file's days. ``fields`` are the report's labels.

    A row holds until a later one has its labels.
    """
    options = log_options({name: terms.spelling.get(name) for name in SPELLING})
    with dated_rows(source, options, {"floor": None}, ("floor",), codes=[*fields, "currency"]) as rows:
        rows.check_readable()
    source = rows.raw.name
    floors = rows.numbers["floor"][rows.used] * terms.rate_of(rows.stated_currency, source)
    if np.isnan(floors).any():
        raise InputError("bad-column", f"{source} has a row with no floor. Write 0 where there was none.")
    labels = {name: rows.texts[name][rows.used] for name in rows.labels.cells}
    if named_in := next((name for name in labels if fold(name) == "currency"), None):
        currencies = labels.pop(named_in).compacted()
        rates = [terms.rate_of(code.upper(), source) for code in currencies.levels]
        floors = floors * np.array([*rates, 1.0])[currencies.codes]
    keys = [tuple(map(str.lower, key)) for key in keys_of(list(labels.values()), len(floors))]
    days = rows.ticks[rows.used] // DAY
    rules: dict[Key, float] = {}
    schedule = {}
    for day in np.unique(days).tolist():
        rules |= {keys[row]: float(floors[row]) for row in np.flatnonzero(days == day)}
        schedule[day] = RuleTable(fields=list(labels), keys=list(rules), floors=list(rules.values()))
    return schedule
