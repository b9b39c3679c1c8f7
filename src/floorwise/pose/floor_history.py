"""A dated file of floors, for a report that does not say which floors ran."""

from __future__ import annotations

from typing import Any

import numpy as np

from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.policy.rules import WILDCARD, Key, RuleTable
from floorwise.read.options import FileOptions
from floorwise.read.reports import read_report
from floorwise.read.roles import OFF


def floor_history(source: Any, spelling: FileOptions) -> dict[int, RuleTable]:
    """Return the table that is in force from each of the file's days. A row holds until a later one has its labels."""
    unused = dict.fromkeys(("requests", "impressions", "revenue", "arm"), OFF)
    report = read_report(source, spelling, unused, needed="floor")
    for fault in report.faults.values():
        raise InputError("bad-column", fault)
    table = report.table
    labels = {name: column for name, column in table.columns.items() if isinstance(column, Categories)}
    texts = [np.array([*map(str.lower, own.levels), WILDCARD], object)[own.codes] for own in labels.values()]
    days = table.times("date").view(np.int64) // DAY
    floors = np.nan_to_num(table.numbers("floor"))
    rules: dict[Key, float] = {}
    schedule = {}
    for day in np.unique(days).tolist():
        rules |= {tuple(own[row] for own in texts): float(floors[row]) for row in np.flatnonzero(days == day)}
        schedule[day] = RuleTable(fields=list(labels), keys=list(rules), floors=list(rules.values()))
    return schedule
