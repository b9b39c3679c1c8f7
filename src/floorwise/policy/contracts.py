"""Limits that differ by segment, such as the minimum in each publisher's contract."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table, fold
from floorwise.core.errors import InputError
from floorwise.core.prices import round_down, round_up
from floorwise.policy.rules import WILDCARD, Key, RuleTable, contexts_between, keys_of
from floorwise.read.files import caps

_ROUNDS = 6  # of splitting; each makes rules exact in one more field
_NO_LIMIT = 1e30
#: A maximum that allows no floor at all, since 0 stands for no limit.
SMALLEST = 1e-12


@dataclass(frozen=True)
class Contracts:
    """A table of the lowest floors allowed, and one of the highest, in which 0 is no limit. The lowest outranks."""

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
        return list({fold(name): name for table in self._tables for name in table.used}.values())

    @property
    def prices(self) -> list[float]:
        """Every limit."""
        return sorted({price for table in self._tables for price in table.prices.tolist()})

    def least(self, rows: Table) -> Floats:
        """Return each row's lowest floor."""
        return np.zeros(len(rows)) if self.min_floors is None else self.min_floors.predict(rows)

    def most(self, rows: Table) -> Floats:
        """Return each row's highest floor."""
        most = np.zeros(len(rows)) if self.max_floors is None else self.max_floors.predict(rows)
        return np.where(most > 0, most, np.inf)

    def clip(self, floors: Floats, rows: Table) -> Floats:
        """Bring each row's floor within its limits."""
        return np.maximum(np.minimum(floors, self.most(rows)), self.least(rows)) if self else floors

    def ranges(self, table: RuleTable) -> tuple[Floats, Floats]:
        """Return the range of each rule of a table that has a catch-all, in every context in which it wins."""
        low = np.zeros(len(table.keys))
        high = np.full(len(table.keys), np.inf)
        for limits, is_least in ((self.min_floors, True), (self.max_floors, False)):
            if limits is not None:
                contexts = contexts_between(table, _named_as_in(limits, table))
                bound = self.least if is_least else self.most
                (np.maximum if is_least else np.minimum).at(
                    low if is_least else high, table.match(contexts), bound(contexts)
                )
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
            round_up(least) if floor < least else max(round_down(most), least) if floor > most else floor
            for floor, least, most in zip(table.floors, low.tolist(), high.tolist(), strict=True)
        ]
        return table.changed(floors=floors).with_catch_all()

    def split(self, table: RuleTable, budget: int) -> RuleTable:
        """Add a rule, with the floor that its limits allow, for each context in which the table breaks one."""
        for limits in self._tables * _ROUNDS:
            contexts = contexts_between(table, _named_as_in(limits, table))
            floors = table.predict(contexts)
            allowed = Contracts(*(own if own is limits else None for own in (self.min_floors, self.max_floors))).clip(
                floors, contexts
            )
            broken = np.flatnonzero(allowed != floors)
            if not len(broken):
                continue
            fields = list(contexts.columns)
            rules = dict(zip(table.keys_over(fields), table.floors, strict=True))
            keys = dict(zip(broken.tolist(), _keys_of(contexts.take(broken)), strict=True))
            widest_first = sorted(keys, key=lambda row: -keys[row].count(WILDCARD))
            for row in widest_first:
                key = keys[row]
                if key in rules or len(rules) < budget:
                    rules[key] = float(allowed[row])
            table = table.changed(fields=fields, keys=list(rules), floors=list(rules.values()))
        return table

    def with_max_floors(self, table: RuleTable) -> Contracts:
        """Return the limits with further maximums."""
        endless = table.with_catch_all()
        endless = endless.changed(floors=[floor or _NO_LIMIT for floor in endless.floors]).with_catch_all()
        bound = Contracts(None, self.max_floors).bind(endless)
        floors = [0.0 if floor == _NO_LIMIT else max(floor, SMALLEST) for floor in bound.floors]
        return replace(self, max_floors=bound.changed(floors=floors).with_catch_all())


def binding_all(limits: RuleTable, are_minimums: bool) -> RuleTable:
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


def _named_as_in(limits: RuleTable, table: RuleTable) -> RuleTable:
    """Return the limits over just the fields that they use, spelled as the table spells them."""
    names = {fold(name): name for name in table.fields}
    return limits.changed(
        fields=[names.get(fold(name), name) for name in limits.used], keys=limits.keys_over(limits.used)
    )
