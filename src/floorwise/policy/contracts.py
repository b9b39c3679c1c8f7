"""Limits that differ by segment, such as the minimum in each publisher's contract.

The limits are tables of rules, like floors. A row's floor is simply clipped to them. A table of floors is harder, since
it runs where nothing clips it, and one of its rules may span segments with different limits. So such a rule is split,
or else takes the strictest of those limits. A *context* is a row of field values, on which two tables are compared.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table, distinct_names, fold
from floorwise.core.errors import InputError
from floorwise.core.prices import round_down, round_up
from floorwise.policy.rules import WILDCARD, Key, RuleTable, contexts_between, keys_of, on_same_bands
from floorwise.read.files import caps

#: How often a table is split against each table of limits. Each round makes rules exact in one more field.
_SPLIT_ROUNDS = 6
#: Stands in for "no maximum" while maximums are combined, since a table holds only finite prices.
_NO_LIMIT = 1e30
#: A maximum that allows no floor at all, since 0 stands for no limit.
NO_FLOOR_ALLOWED = 1e-12


@dataclass(frozen=True)
class Contracts:
    """A table of minimum floors and one of maximums, in which 0 is no limit. A minimum outranks a maximum."""

    min_floors: RuleTable | None = None
    max_floors: RuleTable | None = None

    def __bool__(self) -> bool:
        return bool(self._tables)

    @property
    def _tables(self) -> list[RuleTable]:
        return [table for table in (self.min_floors, self.max_floors) if table is not None]

    @property
    def fields(self) -> list[str]:
        """The columns that the limits depend on."""
        return distinct_names(name for table in self._tables for name in table.used)

    @property
    def labelled_fields(self) -> list[str]:
        """Those of the columns that hold labels. The others hold numbers, which the limits cut into bands."""
        return distinct_names(name for table in self._tables for name in table.labelled_fields)

    @property
    def prices(self) -> list[float]:
        """Every limit."""
        return sorted({price for table in self._tables for price in table.prices.tolist()})

    def lowest(self, rows: Table) -> Floats:
        """Return each row's lowest floor."""
        return np.zeros(len(rows)) if self.min_floors is None else self.min_floors.predict(rows)

    def highest(self, rows: Table) -> Floats:
        """Return each row's highest floor."""
        maximums = np.zeros(len(rows)) if self.max_floors is None else self.max_floors.predict(rows)
        return np.where(maximums > 0, maximums, np.inf)

    def clip(self, floors: Floats, rows: Table) -> Floats:
        """Bring each row's floor within its limits."""
        if not self:
            return floors
        return np.maximum(np.minimum(floors, self.highest(rows)), self.lowest(rows))

    def cut(self, table: RuleTable) -> RuleTable:
        """Return the same floors with each band split at the limits' edges."""
        return on_same_bands(table, *self._tables)[0]

    def ranges(self, table: RuleTable) -> tuple[Floats, Floats]:
        """Return each rule's lowest and highest floor: those allowed in every context in which the rule wins.

        The table must have a catch-all.
        """
        low = np.zeros(len(table.keys))
        if self.min_floors is not None:
            contexts = _shared_contexts(table, self.min_floors)
            np.maximum.at(low, table.match(contexts), self.lowest(contexts))

        high = np.full(len(table.keys), np.inf)
        if self.max_floors is not None:
            contexts = _shared_contexts(table, self.max_floors)
            np.minimum.at(high, table.match(contexts), self.highest(contexts))
        return low, np.maximum(high, low)

    def bind(self, table: RuleTable, budget: int = caps.RULES) -> RuleTable:
        """Return the table within these limits.

        A rule that breaks a limit in only some of its contexts is split, as far as the ``budget`` of rules allows.
        Otherwise it takes the strictest limit among them.
        """
        if not self:
            return table
        table = self.split(table.with_catch_all(), budget)
        low, high = self.ranges(table)
        floors = [
            _round_into_range(floor, lowest, highest)
            for floor, lowest, highest in zip(table.floors, low.tolist(), high.tolist(), strict=True)
        ]
        return table.changed(floors=floors).with_catch_all()

    def split(self, table: RuleTable, budget: int) -> RuleTable:
        """Add a rule, with the floor that its limits allow, for each context in which the table breaks one."""
        for _ in range(_SPLIT_ROUNDS):
            for limits in self._tables:
                table = self._split_once(table, limits, budget)
        return table

    def _split_once(self, table: RuleTable, limits: RuleTable, budget: int) -> RuleTable:
        """Split a table against ``limits``, which is either the minimums or the maximums."""
        only_these = Contracts(
            min_floors=limits if limits is self.min_floors else None,
            max_floors=limits if limits is self.max_floors else None,
        )
        contexts = _shared_contexts(table, limits)
        floors = table.predict(contexts)
        allowed = only_these.clip(floors, contexts)
        broken = np.flatnonzero(allowed != floors)
        if not len(broken):
            return table

        table = only_these.cut(table)  # as it is in the contexts
        fields = list(contexts.columns)
        rules = dict(zip(table.keys_over(fields), table.floors, strict=True))
        mended = zip(_keys_of(contexts.take(broken)), allowed[broken].tolist(), strict=True)
        # The widest rules come first, in case the budget runs out.
        for key, floor in sorted(mended, key=lambda rule: -rule[0].count(WILDCARD)):
            if key in rules or len(rules) < budget:
                rules[key] = floor
        return table.changed(fields=fields, keys=list(rules), floors=list(rules.values()))

    def with_max_floors(self, table: RuleTable) -> Contracts:
        """Return the limits with further maximums. In each segment, the lower maximum holds."""
        # Binding the new maximums to the old, as if they were floors, takes the lower of the two.
        maximums = table.with_catch_all()
        maximums = maximums.changed(floors=[floor or _NO_LIMIT for floor in maximums.floors]).with_catch_all()
        combined = Contracts(max_floors=self.max_floors).bind(maximums)
        floors = [0.0 if floor == _NO_LIMIT else max(floor, NO_FLOOR_ALLOWED) for floor in combined.floors]
        return replace(self, max_floors=combined.changed(floors=floors).with_catch_all())


def resolve_overlaps(limits: RuleTable, are_minimums: bool) -> RuleTable:
    """Return a table in which the rule that wins has the strictest of all the limits that match.

    Only the most exact rule of a floors table applies, but contracts do not outrank each other. So where two overlap
    and the laxer would win, their overlap gets a rule of its own.
    """
    stated = RuleTable(fields=limits.fields, keys=limits.keys, floors=limits.floors, default=limits.default)
    by_pattern: dict[tuple[bool, ...], dict[Key, float]] = {}
    for key, price in zip(stated.keys, stated.floors, strict=True):
        by_pattern.setdefault(tuple(part == WILDCARD for part in key), {})[key] = price
    # A row matches at most one rule of each pattern of wildcards.
    layers = [stated.changed(keys=list(own), floors=list(own.values()), default=0.0) for own in by_pattern.values()]

    def strictest(contexts: Table) -> Floats:
        prices = np.array([layer.predict(contexts) for layer in layers])
        if are_minimums:
            return prices.max(axis=0)
        lowest = np.where(prices > 0, prices, np.inf).min(axis=0)
        return np.where(np.isinf(lowest), 0.0, lowest)

    table = stated
    while True:
        contexts = contexts_between(table, stated)
        wanted = strictest(contexts)
        too_lax = np.flatnonzero((table.predict(contexts) != wanted) & (wanted > 0))
        if not len(too_lax):
            return table.with_catch_all()
        rules = dict(zip(table.keys, table.floors, strict=True))
        rules |= dict(zip(_keys_of(contexts.take(too_lax)), wanted[too_lax].tolist(), strict=True))
        if len(rules) > caps.RULES:
            raise InputError(
                "too-large", f"These limits overlap in over {caps.RULES:,} ways. Give them over fewer fields."
            )
        table = table.changed(keys=list(rules), floors=list(rules.values()))


def _keys_of(contexts: Table) -> list[Key]:
    return keys_of([contexts.categories(name) for name in contexts.columns], len(contexts))


def _shared_contexts(table: RuleTable, limits: RuleTable) -> Table:
    """Return the contexts in which a table's rules meet those of the limits, under the table's names for the fields."""
    names = {fold(name): name for name in table.fields}
    fields = [names.get(fold(name), name) for name in limits.used]
    return contexts_between(table, limits.changed(fields=fields, keys=limits.keys_over(limits.used)))


def _round_into_range(floor: float, lowest: float, highest: float) -> float:
    """Move a floor that is out of range to the nearer end, rounded inwards."""
    if floor < lowest:
        return round_up(lowest)
    if floor > highest:
        return max(round_down(highest), lowest)
    return floor
