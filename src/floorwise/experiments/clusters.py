"""Comparing arms whose randomisation units are large, such as categories or days, and may be few.

In stratum s, let an arm and the base have the weights w_s and v_s, and the mean revenues y_s and x_s. Then

    lift = sum(h_s y_s) / sum(h_s x_s) - 1,   where h_s = w_s v_s / (w_s + v_s).

Units are taken to be independent. The standard error is a jackknife that leaves out one of the G units at a time:

    error^2 = (1 - 1 / G) sum((lift without unit g - lift)^2).

With Student's t, it stays honest from a handful of units up, however unequal they are (MacKinnon, Nielsen and Webb,
2023).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.experiments.sequences import Contrast

FEWEST_UNITS = 3  # in each arm
_ROUNDING = 1e-9  # of a sum: all that may be left of it when its only part is subtracted


@dataclass(frozen=True)
class UnitSums:
    """Each arm's ``weight`` and ``money``, with a row for each combination of a unit, a stratum and a span."""

    unit: Ints
    stratum: Ints
    span: Ints
    weight: Floats
    money: Floats

    @classmethod
    def of(
        cls, revenue: Floats, weight: Floats, arm: Ints, arm_count: int, *, unit: Ints, stratum: Ints, span: Ints
    ) -> UnitSums:
        """Add up auctions. Each array has a value for each of them."""
        row = number_rows([unit, stratum, span], len(arm))
        firsts = np.unique(row, return_index=True)[1]

        def by_row_and_arm(values: Floats) -> Floats:
            sums = np.bincount(row * arm_count + arm, values, len(firsts) * arm_count)
            return sums.astype(np.float64).reshape(-1, arm_count)

        return cls(
            unit[firsts], stratum[firsts], span[firsts], by_row_and_arm(weight), by_row_and_arm(weight * revenue)
        )

    def until(self, span: int) -> UnitSums:
        """Return the spans up to and including that one."""
        rows = self.span <= span
        return UnitSums(self.unit[rows], self.stratum[rows], self.span[rows], self.weight[rows], self.money[rows])

    def contrast(self, arm: int, base: int) -> Contrast | None:
        """Compare two arms in the strata that they share. None if there are none, or the base earned nothing."""
        # A cell is one unit's part of one stratum.
        cell = number_rows([self.unit, self.stratum], len(self.unit))
        firsts = np.unique(cell, return_index=True)[1]
        unit = self.unit[firsts]
        stratum = self.stratum[firsts]
        sums = np.array([self.weight[:, arm], self.weight[:, base], self.money[:, arm], self.money[:, base]])
        cell_sums = _sum_by(cell, sums)
        stratum_sums = _sum_by(stratum, cell_sums)

        terms = _weighted_revenues(stratum_sums)
        earned, baseline = terms.sum(axis=1)
        if baseline <= 0:
            return None
        lift = max(earned / baseline, 0.0) - 1

        has_both_arms = stratum_sums[0] * stratum_sums[1] > 0
        unit_weights = _sum_by(unit, cell_sums[:2] * has_both_arms[stratum])
        if np.count_nonzero(unit_weights, axis=1).min() < FEWEST_UNITS:
            return Contrast(lift, math.inf)

        # Leaving a unit out changes only the terms of the strata in which it has a cell.
        cell_changes = _weighted_revenues(stratum_sums[:, stratum] - cell_sums) - terms[:, stratum]
        unit_changes = _sum_by(unit, cell_changes)[:, unit_weights.any(axis=0)]
        earned_without = unit_changes[0] + earned
        baseline_without = unit_changes[1] + baseline
        if (baseline_without <= _ROUNDING * baseline).any():
            return Contrast(lift, math.inf)

        lifts = earned_without / baseline_without - 1
        variance = ((lifts - lift) ** 2).sum() * (1 - 1 / len(lifts))
        return Contrast(lift, math.sqrt(variance), _degrees_of_freedom(unit_weights))


def _sum_by(group: Ints, table: Floats) -> Floats:
    """Add up a table's columns by their group."""
    return np.array([np.bincount(group, row) for row in table], np.float64)


def _weighted_revenues(sums: Floats) -> Floats:
    """From two arms' weights and money in each stratum, return the rows h_s y_s and h_s x_s."""
    arm_weight, base_weight, arm_money, base_money = sums
    total = arm_weight + base_weight
    is_shared = np.minimum(arm_weight, base_weight) > _ROUNDING * total
    return np.array([arm_money * base_weight, base_money * arm_weight]) * is_shared / np.where(is_shared, total, 1.0)


def _degrees_of_freedom(unit_weights: Floats) -> float:
    """Return Welch's degrees of freedom, given each unit's weight in each arm."""
    counts = np.array([_effective_count(weights) for weights in unit_weights])
    welch = (1 / counts).sum() ** 2 / (1 / (counts**2 * (counts - 1))).sum()
    return min(float(welch), _effective_count(unit_weights.sum(axis=0)) - 1)


def _effective_count(weights: Floats) -> float:
    """Return Kish's effective sample size, and at least 2. Where a few units are large, it is about their number."""
    return max(float(weights.sum() ** 2 / (weights**2).sum()), 2.0)
