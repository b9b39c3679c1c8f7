"""How one table of rules differs from another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.columns import Categories, fold
from floorwise.policy.rules import WILDCARD, RuleTable


@dataclass(frozen=True)
class Change:
    """A rule that is ``added``, ``removed``, ``changed`` or the ``same``, and the floors of its own context."""

    rule: str
    change: str
    before: float
    after: float


def changes(old: RuleTable, new: RuleTable) -> list[Change]:
    """List the new table's rules, and then the old ones that it lacks."""
    old = old.with_catch_all()
    new = new.with_catch_all()

    def meanings(table: RuleTable) -> list[frozenset[tuple[str, str]]]:
        pairs = (zip(map(fold, table.fields), key, strict=True) for key in table.keys)
        return [frozenset(pair for pair in overlap if pair[1] != WILDCARD) for overlap in pairs]

    old, new = (table.changed(scale=None) for table in (old, new))  # their own numbers are compared

    def listed(own: RuleTable, other: RuleTable) -> list[tuple[str, bool, float, float]]:
        nothing = Categories(np.full(len(own.keys), -1, np.int32), [])
        known = set(meanings(other))
        absent = [field for field in other.fields if fold(field) not in map(fold, own.fields)]
        theirs = other.predict(own.own_contexts.with_columns(dict.fromkeys(absent, nothing))).tolist()
        return list(zip(own.names, (meaning in known for meaning in meanings(own)), own.floors, theirs, strict=False))

    result = [
        Change(rule, "added" if not shared else "same" if before == after else "changed", before, after)
        for rule, shared, after, before in listed(new, old)
    ]
    return result + [Change(rule, "removed", *floors) for rule, shared, *floors in listed(old, new) if not shared]
