"""A dated file of floors, for a report that does not say which floors ran."""

from __future__ import annotations

from typing import Any

import numpy as np

from floorwise.core.columns import Categories, fold
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.policy.rules import WILDCARD, Key, RuleTable
from floorwise.read.log import Terms
from floorwise.read.options import SPELLING, FileOptions
from floorwise.read.reports import read_report
from floorwise.read.roles import OFF


def floor_history(source: Any, terms: Terms) -> dict[int, RuleTable]:
    """Return the table that is in force from each of the file's days. A row holds until a later one has its labels."""
    unused = dict.fromkeys(("requests", "impressions", "revenue", "arm"), OFF)
    spelling = FileOptions.model_validate({name: terms.spelling.get(name) for name in SPELLING})
    report = read_report(source, spelling, unused, needed="floor")
    for fault in report.faults.values():
        raise InputError("bad-column", fault)
    table = report.table
    labels = {name: column for name, column in table.columns.items() if isinstance(column, Categories)}
    floors = table.numbers("floor")
    if np.isnan(floors).any():
        raise InputError("bad-column", f"{report.files[0]} has a row with no floor. Write 0 where there was none.")
    if named_in := next((name for name in labels if fold(name) == "currency"), None):
        currencies = labels.pop(named_in)
        rates = [terms.rate_of(code.upper(), report.files[0]) for code in currencies.levels]
        floors = floors * np.array([*rates, 1.0])[currencies.codes]
    texts = [np.array([*map(str.lower, own.levels), WILDCARD], object)[own.codes] for own in labels.values()]
    days = table.times("date").view(np.int64) // DAY
    rules: dict[Key, float] = {}
    schedule = {}
    for day in np.unique(days).tolist():
        rules |= {tuple(own[row] for own in texts): float(floors[row]) for row in np.flatnonzero(days == day)}
        schedule[day] = RuleTable(fields=list(labels), keys=list(rules), floors=list(rules.values()))
    return schedule
