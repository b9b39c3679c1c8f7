"""Comparing arms whose units are large, such as categories or days, and may be few.

The error is a jackknife that leaves out one unit at a time. With Student's t, it stays honest from a handful of units
up, however unequal they are (MacKinnon, Nielsen and Webb, 2023).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.experiments.sequences import Contrast

FEWEST_UNITS = 3  # in each arm


@dataclass(frozen=True)
class UnitSums:
    """Each arm's ``weight`` and ``money``, with a row for each combination of a unit, a stratum and a span."""

    unit: Ints
    stratum: Ints
    span: Ints
    weight: Floats
    money: Floats

    @classmethod
    def of(cls, revenue: Floats, weight: Floats, arm: Ints, arms: int, *keys: Ints) -> UnitSums:
        """Add up auctions, given the ``keys`` of each: its unit, its stratum and its span."""
        row = number_rows(keys, len(arm))
        firsts = np.unique(row, return_index=True)[1]
        weights, money = (
            np.bincount(row * arms + arm, values, len(firsts) * arms).astype(np.float64).reshape(-1, arms)
            for values in (weight, weight * revenue)
        )
        unit, stratum, span = (key[firsts] for key in keys)
        return cls(unit, stratum, span, weights, money)

    def until(self, span: int) -> UnitSums:
        """Return the spans up to and including that one."""
        return UnitSums(*(values[self.span <= span] for values in vars(self).values()))

    def contrast(self, arm: int, base: int) -> Contrast | None:
        """Compare two arms in the strata that they share. None if there are none, or the base earned nothing."""
        cell = number_rows([self.unit, self.stratum], len(self.unit))
        firsts = np.unique(cell, return_index=True)[1]
        unit = self.unit[firsts]
        stratum = self.stratum[firsts]
        columns = (self.weight[:, arm], self.weight[:, base], self.money[:, arm], self.money[:, base])
        cells = np.array([np.bincount(cell, values) for values in columns])
        strata = np.array([np.bincount(stratum, values) for values in cells], np.float64)
        shares = _evened_out(strata)
        earned, baseline = shares.sum(axis=1)
        if baseline <= 0:
            return None
        lift = max(earned / baseline, 0.0) - 1
        is_compared = (strata[0] * strata[1] > 0)[stratum]
        sizes = np.array([np.bincount(unit, values * is_compared) for values in cells[:2]], np.float64)
        moves = _evened_out(strata[:, stratum] - cells) - shares[:, stratum]
        without = np.array([np.bincount(unit, values) for values in moves])[:, sizes.any(axis=0)] + [
            [earned],
            [baseline],
        ]
        if np.count_nonzero(sizes, axis=1).min() < FEWEST_UNITS or (without[1] <= 1e-9 * baseline).any():
            return Contrast(lift, math.inf)
        lifts = without[0] / without[1] - 1
        return Contrast(lift, math.sqrt(((lifts - lift) ** 2).sum() * (1 - 1 / len(lifts))), _freedom(sizes))


def _evened_out(sums: Floats) -> Floats:
    """From two arms' weights and money in each stratum, return what each would earn on a common weight."""
    ours, theirs, earned, baseline = sums
    total = ours + theirs
    is_shared = np.minimum(ours, theirs) > 1e-9 * total
    return np.array([earned * theirs, baseline * ours]) * is_shared / np.where(is_shared, total, 1.0)


def _freedom(sizes: Floats) -> float:
    """Return Welch's degrees of freedom, given each unit's weight in each arm. A few large units count as few."""

    def effective(weights: Floats) -> float:
        return max(float(weights.sum() ** 2 / (weights**2).sum()), 2.0)

    counts = np.array([effective(weights) for weights in sizes])
    welch = (1 / counts).sum() ** 2 / (1 / (counts**2 * (counts - 1))).sum()
    return min(float(welch), effective(sizes.sum(axis=0)) - 1)
