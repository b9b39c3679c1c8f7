"""Recovering the table of rules that a log's floors came from.

The table's fields are found by stepwise selection: those categories whose cells best predict each auction's floor.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.core.columns import Categories
from floorwise.policy.rules import WILDCARD, RuleTable, as_values
from floorwise.replay.problem import Problem

#: The largest table that is looked for.
_MAX_FIELDS = 3
_MAX_RULES = 2000
#: Only this many of the latest auctions are used.
_MAX_AUCTIONS = 100_000
#: A table is accepted if it gives this share of the auctions their logged floor.
_MIN_ACCURACY = 0.97
#: No more fields are added once this share is reached.
_PERFECT_ACCURACY = 0.999
#: A field is dropped again if that costs no more than this.
_NEGLIGIBLE_ACCURACY = 0.001


def logged_table(problem: Problem, columns: Sequence[str] | None = None) -> RuleTable | None:
    """Return rules on some of these features that give the latest logged floors, or None if there are no such."""
    rows = np.flatnonzero(~problem.auctions.in_arms(CONTROL, NOT_FLOORED))[-_MAX_AUCTIONS:]
    if problem.floor is None or not problem.floor[rows].any():
        return None

    labels = {}
    for name in problem.audit.features if columns is None else columns:
        column = problem.columns.column(name)
        if isinstance(column, Categories):
            labels[name] = as_values(column)

    # If the table changed during the log, none fits all of it. One may still fit the last quarter.
    last_quarter = rows[-len(rows) // 4 :]
    for latest in (rows, last_quarter):
        prices, price_index = np.unique(problem.floor[latest], return_inverse=True)
        candidates = {name: column[latest] for name, column in labels.items()}
        fields = _select_fields(candidates, price_index)
        if fields is not None:
            return _build_table({name: candidates[name] for name in fields}, prices, price_index)
    return None


def _select_fields(labels: dict[str, Categories], price_index: Ints) -> list[str] | None:
    """Return the few fields that determine each auction's floor, or None if no few do."""

    def accuracy(fields: list[str]) -> float:
        cell = number_rows([labels[name].codes for name in fields], len(price_index))
        modes = _mode_by_cell(cell, price_index)
        # Any table gets one auction of each cell right, so those do not count.
        correct = np.count_nonzero(modes[cell] == price_index) - len(modes)
        return float(correct / max(len(cell) - len(modes), 1))

    chosen: list[str] = []
    while accuracy(chosen) < _PERFECT_ACCURACY and len(chosen) < min(_MAX_FIELDS, len(labels)):
        unused = [name for name in labels if name not in chosen]
        chosen.append(max(unused, key=lambda name: accuracy([*chosen, name])))

    for name in chosen[::-1]:
        others = [other for other in chosen if other != name]
        if accuracy(others) >= accuracy(chosen) - _NEGLIGIBLE_ACCURACY:
            chosen = others
    return chosen if accuracy(chosen) >= _MIN_ACCURACY else None


def _mode_by_cell(cell: Ints, price_index: Ints) -> Ints:
    """Return the index of each cell's most common price."""
    price_count = price_index.max() + 1
    pairs, counts = np.unique(cell * price_count + price_index, return_counts=True)
    # The pairs are written from the rarest to the commonest, so the last one written to each cell is its mode.
    pairs = pairs[np.argsort(counts, kind="stable")]
    modes = np.zeros(cell.max() + 1, np.int64)
    modes[pairs // price_count] = pairs % price_count
    return modes


def _build_table(labels: dict[str, Categories], prices: Floats, price_index: Ints) -> RuleTable | None:
    """Give each combination of the first fields a rule, where it differs from the wider one that it falls under."""
    fields = list(labels)
    default = float(prices[np.bincount(price_index).argmax()])
    rules = {(WILDCARD,) * len(fields): default}
    inherited = np.full(len(price_index), default)

    for depth in range(1, len(fields) + 1):
        columns = [labels[name] for name in fields[:depth]]
        wildcards = (WILDCARD,) * (len(fields) - depth)
        cell = number_rows([column.codes for column in columns], len(price_index))
        floor = prices[_mode_by_cell(cell, price_index)][cell]

        _, first_rows = np.unique(cell, return_index=True)
        for row in first_rows:
            has_every_value = all(column.codes[row] >= 0 for column in columns)
            if has_every_value and floor[row] != inherited[row]:
                values = tuple(column.levels[column.codes[row]] for column in columns)
                rules[values + wildcards] = float(floor[row])
        inherited = floor

    if len(rules) > _MAX_RULES:
        return None
    return RuleTable(fields=fields, keys=list(rules), floors=list(rules.values()), default=default)
