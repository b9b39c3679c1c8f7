"""How one table of rules differs from another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.core.columns import Categories, Column, fold
from floorwise.core.numbers import read_number
from floorwise.policy.rules import WILDCARD, Key, RuleTable


@dataclass(frozen=True)
class Change:
    """A rule that is ``added``, ``removed``, ``changed`` or the ``same``, and the floors of its own context."""

    rule: str
    change: str
    before: float
    after: float


def changes(old: RuleTable, new: RuleTable) -> list[Change]:
    """List the new table's rules, and then the old ones that it lacks."""
    # With no scale, the tables' own numbers are compared, and not the prices that they give.
    old = old.with_catch_all().changed(scale=None)
    new = new.with_catch_all().changed(scale=None)

    result = []
    for rule in _compare(new, old):
        if not rule.is_in_both:
            change = "added"
        elif rule.floor == rule.other_floor:
            change = "same"
        else:
            change = "changed"
        result.append(Change(rule.name, change, before=rule.other_floor, after=rule.floor))

    for rule in _compare(old, new):
        if not rule.is_in_both:
            result.append(Change(rule.name, "removed", before=rule.floor, after=rule.other_floor))
    return result


class _ComparedRule(NamedTuple):
    """A rule of one table, and the floor that the other gives in that rule's own context.

    If the other cuts the rule's band in two, that is its floor for one of the parts.
    """

    name: str
    is_in_both: bool
    floor: float
    other_floor: float


def _compare(table: RuleTable, other: RuleTable) -> list[_ComparedRule]:
    own_fields = {fold(field) for field in table.fields}
    all_missing = Categories(np.full(len(table.keys), -1, np.int32), [])
    lacking: dict[str, Column] = {field: all_missing for field in other.fields if fold(field) not in own_fields}
    contexts = table.own_contexts.with_columns(lacking)
    for field in table.labelled_fields:
        if fold(field) in map(fold, other.bands):
            contexts = contexts.with_columns({field: _numbers_among(contexts.categories(field))})
    other_floors = other.predict(contexts).tolist()

    other_conditions = {_conditions(other, key) for key in other.keys}
    names = table.names
    return [
        _ComparedRule(names[at], _conditions(table, key) in other_conditions, table.floors[at], other_floors[at])
        for at, key in enumerate(table.keys)
    ]


def _numbers_among(labels: Categories) -> Categories:
    """Count as missing the labels that are no numbers, and so lie in no band."""
    return labels.keeping(label for label in labels.levels if read_number(label, None) is not None).compacted()


def _conditions(table: RuleTable, key: Key) -> frozenset[tuple[str, str]]:
    """Return the values that a rule names, in a form that does not depend on the table's fields or their order."""
    return frozenset((fold(field), value) for field, value in zip(table.fields, key, strict=True) if value != WILDCARD)
