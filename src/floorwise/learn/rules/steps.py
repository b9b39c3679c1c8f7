"""Keeping a new table within a step of the current one, in every context, seen in the log or not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.policy.rules import WILDCARD, Key, RuleTable, contexts_between


@dataclass(frozen=True)
class Step:
    """The current table, and the share by which any floor may move. Where there is no floor today, any may be set."""

    current: RuleTable
    most: float

    def around(self, contexts: Table) -> tuple[Floats, Floats]:
        """Return the lowest and highest floor allowed in each context."""
        today = self.current.predict(contexts)
        return today * max(1 - self.most, 0.0), np.where(today > 0, today * (1 + self.most), np.inf)

    def ranges(self, table: RuleTable) -> tuple[Floats, Floats]:
        """Return the lowest and highest floor allowed for each rule of a table that has a catch-all."""
        contexts = contexts_between(table, self.current)
        winner = table.match(contexts)
        low, high = self.around(contexts)
        lowest = np.zeros(len(table.keys))
        highest = np.full(len(table.keys), np.inf)
        np.maximum.at(lowest, winner, low)
        np.minimum.at(highest, winner, high)
        return lowest, highest

    def current_keys(self, fields: list[str]) -> list[Key]:
        """Return the current rules as keys over fields that include its own."""
        return self.current.with_catch_all().keys_over(fields)

    def feasible(self, fields: list[str], wanted: list[Key], prices: Floats, budget: int) -> list[Key]:
        """Return keys for which allowed ``prices`` exist: the ``wanted`` ones, best first, as far as can be.

        A rule that spans current floors too far apart gets the current rules within it back, or else goes. The
        current table itself is always feasible, so this ends.
        """
        old = self.current_keys(fields)
        keys = list(wanted)
        while True:
            table = RuleTable(fields=fields, keys=keys, floors=[0.0] * len(keys))
            low, high = self.ranges(table)
            stuck = np.searchsorted(prices, low * (1 - 1e-12)) >= np.searchsorted(prices, high * (1 + 1e-12), "right")
            troubled = [key for key, is_stuck in zip(keys, stuck, strict=True) if is_stuck]
            absent = [key for key in old if key not in keys and any(_overlap(key, rule) for rule in troubled)]
            new = [key for key in keys if key not in old]
            if doomed := {key for key in troubled if key not in old}:
                keys = [key for key in keys if key not in doomed]
            elif absent:
                keys += absent
            elif len(keys) > budget and new:
                doomed = set(new[budget - len(keys) :])
                keys = [key for key in keys if key not in doomed]
            else:
                return keys


def _overlap(first: Key, second: Key) -> bool:
    return all(a == b or WILDCARD in (a, b) for a, b in zip(first, second, strict=True))
