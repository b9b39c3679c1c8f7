"""What a table of rules must keep to."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.prices import PriceMenu
from floorwise.policy.contracts import Contracts
from floorwise.policy.rules import WILDCARD, Key, RuleTable, contexts_between
from floorwise.policy.seller import Limits

#: The share by which two prices may differ through rounding alone.
ROUNDING = 1e-12


@dataclass(frozen=True)
class TableRequest:
    """The seller's demands on a table.

    Attributes
    ----------
    menu : PriceMenu
        The allowed prices. It always has a step.
    limits : Limits
        The seller's range and sell rate.
    most_fields : int
        How many fields may be chosen for it.
    needed_fields : tuple of str
        Fields that the table must have.
    censoring_floors : RuleTable or None
        The floors under which the log hides bids, and which the table should not go under.
    """

    menu: PriceMenu
    limits: Limits
    max_rules: int
    most_fields: int
    change_limit: ChangeLimit | None = None
    needed_fields: tuple[str, ...] = ()
    contracts: Contracts = field(default_factory=Contracts)
    censoring_floors: RuleTable | None = None

    def lowest_price_from(self, least: float) -> float:
        """Return the lowest allowed price from ``least`` up, or infinity if the ladder ends before that."""
        return self.menu.lowest_from(max(least, self.limits.lowest), math.inf)

    @property
    def current_fields(self) -> list[str]:
        """The fields of the table that the new one must stay near, if there is one."""
        return list(self.change_limit.current.used) if self.change_limit else []


@dataclass(frozen=True)
class ChangeLimit:
    """The current table, and the ``share`` by which a floor may move from it, in any context, logged or not.

    Where there is no floor today, any may be set.
    """

    current: RuleTable
    share: float

    def context_ranges(self, contexts: Table) -> tuple[Floats, Floats]:
        """Return the lowest and highest floor allowed in each context."""
        today = self.current.predict(contexts)
        lowest = today * max(1 - self.share, 0.0)
        highest = np.where(today > 0, today * (1 + self.share), np.inf)
        return lowest, highest

    def rule_ranges(self, table: RuleTable) -> tuple[Floats, Floats]:
        """Return the lowest and highest floor allowed for each rule of a table that has a catch-all."""
        contexts = contexts_between(table, self.current)
        winner = table.match(contexts)
        low, high = self.context_ranges(contexts)

        lowest = np.zeros(len(table.keys))
        highest = np.full(len(table.keys), np.inf)
        np.maximum.at(lowest, winner, low)
        np.minimum.at(highest, winner, high)
        return lowest, highest

    def current_keys(self, fields: list[str]) -> list[Key]:
        """Return the current rules as keys over fields that include its own."""
        return self.current.with_catch_all().keys_over(fields)

    def feasible_keys(self, fields: list[str], wanted: list[Key], prices: Floats, budget: int) -> list[Key]:
        """Return keys that each allow one of the ``prices``: the ``wanted`` ones, best first, as far as can be.

        A rule is stuck if it spans current floors that are too far apart. A new rule that is stuck goes, and a current
        one gets back the current rules within it. The current table itself is always feasible, so this ends.
        """
        current = self.current_keys(fields)
        keys = list(wanted)
        while True:
            stuck = self._stuck_keys(fields, keys, prices)
            new = [key for key in keys if key not in current]
            stuck_new = {key for key in stuck if key not in current}
            missing = [key for key in current if key not in keys and any(_overlap(key, rule) for rule in stuck)]

            if stuck_new:
                keys = [key for key in keys if key not in stuck_new]
            elif missing:
                keys += missing
            elif len(keys) > budget and new:
                excess = len(keys) - budget
                weakest = set(new[-excess:])
                keys = [key for key in keys if key not in weakest]
            else:
                return keys

    def _stuck_keys(self, fields: list[str], keys: list[Key], prices: Floats) -> list[Key]:
        """Return the keys whose range holds none of the prices."""
        low, high = self.rule_ranges(RuleTable(fields=fields, keys=keys, floors=[0.0] * len(keys)))
        first = np.searchsorted(prices, low * (1 - ROUNDING))
        stop = np.searchsorted(prices, high * (1 + ROUNDING), "right")
        return [key for key, is_stuck in zip(keys, first >= stop, strict=True) if is_stuck]


def _overlap(first: Key, second: Key) -> bool:
    return all(a == b or WILDCARD in (a, b) for a, b in zip(first, second, strict=True))
