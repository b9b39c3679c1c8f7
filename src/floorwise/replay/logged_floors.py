"""The table that a log's floors came from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.core.columns import Categories
from floorwise.policy.rules import WILDCARD, RuleTable, as_values
from floorwise.replay.problem import Problem

_MOST_FIELDS = 3
_MOST_AUCTIONS = 100_000
_MOST_RULES = 2000
_FAITHFUL = 0.97  # of the auctions must get their logged floor


def logged_table(problem: Problem, columns: Sequence[str] | None = None) -> RuleTable | None:
    """Return rules on some of these features that give the latest logged floors, or None if there are no such."""
    rows = np.flatnonzero(~problem.auctions.in_arms(CONTROL, NOT_FLOORED))[-_MOST_AUCTIONS:]
    if problem.floor is None or not problem.floor[rows].any():
        return None
    names = problem.audit.features if columns is None else columns
    labels = {
        name: as_values(column) for name in names if isinstance(column := problem.columns.column(name), Categories)
    }
    for latest in (rows, rows[-len(rows) // 4 :]):
        prices, floor = np.unique(problem.floor[latest], return_inverse=True)
        fields: list[str] = []

        def fit(names: list[str], latest: Ints = latest, floor: Ints = floor) -> float:
            return _usual(number_rows([labels[name].codes[latest] for name in names], len(latest)), floor)[1]

        while fit(fields) < 0.999 and len(fields) < min(_MOST_FIELDS, len(labels)):
            best = max((name for name in labels if name not in fields), key=lambda name: fit([*fields, name]))
            fields.append(best)
        for name in fields[::-1]:
            if fit([other for other in fields if other != name]) >= fit(fields) - 0.001:
                fields.remove(name)
        if fit(fields) >= _FAITHFUL:
            return _as_rules({name: labels[name][latest] for name in fields}, prices, floor)
    return None


def _usual(cell: Ints, floor: Ints) -> tuple[Ints, float]:
    """Return each cell's most common floor, and the share of auctions that have it beyond each cell's first."""
    pairs, counts = np.unique(cell * (floor.max() + 1) + floor, return_counts=True)
    order = np.argsort(counts, kind="stable")
    usual = np.zeros(cell.max() + 1, np.int64)
    usual[pairs[order] // (floor.max() + 1)] = pairs[order] % (floor.max() + 1)
    return usual, (np.count_nonzero(usual[cell] == floor) - len(usual)) / max(len(cell) - len(usual), 1)


def _as_rules(labels: dict[str, Categories], prices: Floats, floor: Ints) -> RuleTable | None:
    """Give each combination of the first fields a rule, where it differs from the wider one that it falls under."""
    names = list(labels)
    default = float(prices[np.bincount(floor).argmax()])
    rules = {(WILDCARD,) * len(names): default}
    given = np.full(len(floor), default)
    for depth in range(1, len(names) + 1):
        columns = [labels[name] for name in names[:depth]]
        cell = number_rows([column.codes for column in columns], len(floor))
        usual = prices[_usual(cell, floor)[0]]
        for row in np.unique(cell, return_index=True)[1]:
            if usual[cell[row]] != given[row] and all(column.codes[row] >= 0 for column in columns):
                key = (*(column.levels[column.codes[row]] for column in columns), *[WILDCARD] * (len(names) - depth))
                rules[key] = float(usual[cell[row]])
        given = usual[cell]
    if len(rules) > _MOST_RULES:
        return None
    return RuleTable(fields=names, keys=list(rules), floors=list(rules.values()), default=default)
