"""Measuring the arms of a live test. All their intervals hold together, at 95%, however often they are read."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from floorwise.backtesting.evidence import Evidence
from floorwise.backtesting.figures.money import Traffic
from floorwise.core.arrays import Mask
from floorwise.core.columns import period
from floorwise.core.findings import Finding
from floorwise.core.results import UNLISTED
from floorwise.experiments.arms import Assignment
from floorwise.experiments.clusters import UnitSums
from floorwise.experiments.outcomes import Outcomes
from floorwise.experiments.sequences import ALPHA, ArmDays
from floorwise.experiments.units import AUCTION

Interval = tuple[float, float]


@dataclass(frozen=True)
class Arm:
    """An arm's mean revenue per opportunity; its lift over the control; and over the current floors, if they ran."""

    name: str
    auctions: int
    revenue: float
    sell_rate: float | None
    lift: float | None
    lift_interval: Interval | None
    lift_over_current: float | None = None
    lift_over_current_interval: Interval | None = None


@dataclass(frozen=True)
class LiveTest:
    """A live test's figures so far.

    Attributes
    ----------
    baseline, best : str
        The arm that stands for what runs today, and the challenger that does best.
    lift, lift_interval
        Of ``best`` over ``baseline``.
    baseline_money : float
        What all these auctions would have brought in under ``baseline``.
    unit, units
        What was drawn at random, and how many of those the intervals count.
    """

    control: str
    baseline: str
    best: str
    lift: float | None
    lift_interval: Interval | None
    baseline_revenue: float
    baseline_money: float
    arms: list[Arm]
    auctions: int
    unit: str
    units: int
    variance_removed: float
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None
    traffic: Traffic = field(metadata=UNLISTED)


@dataclass(frozen=True)
class Measurement:
    """What the auctions of a test earned, and the findings on it."""

    assignment: Assignment
    outcomes: Outcomes
    findings: list[Finding]

    @property
    def alpha(self) -> float:
        """Each interval's share of the chance of being wrong. Arms are compared with the control and with the base."""
        challengers = len(self.assignment.names) - 1
        return ALPHA / (2 * challengers - 1 if self.assignment.base else challengers)

    @cached_property
    def summary(self) -> ArmDays | UnitSums:
        """The sums from which arms are compared."""
        return self.outcomes.summary()

    @cached_property
    def arms(self) -> list[Arm]:
        """Each arm over the whole test."""
        return self.compared(self.summary, self.assignment.base, self.outcomes.errors(self.alpha))

    @property
    def evidence(self) -> Evidence:
        """What the verdict rests on."""
        intervals = [self.over_base(arm)[1] or (-math.inf, math.inf) for arm in self._challengers]
        return Evidence(self.findings, len(self.assignment.problem), arms=intervals)

    @property
    def least_gain(self) -> float:
        """The highest low end among the challengers' intervals."""
        return max(low for low, _ in self.evidence.arms)

    @property
    def test(self) -> LiveTest:
        """The figures that a result shows."""
        problem = self.assignment.problem
        base = self.arms[self.assignment.base]

        def standing(arm: Arm) -> tuple[bool, float]:
            lift, interval = self.over_base(arm)
            return interval is not None and interval[0] > 0, lift or -1.0

        best = max(self._challengers, key=standing)
        lift, interval = self.over_base(best)
        first_time, last_time = period(problem.time)
        weight = float(problem.auctions.weights.sum()) / problem.sample_share
        traffic = Traffic.of(weight, problem.time, problem.price_unit)
        return LiveTest(
            control=self.arms[0].name,
            baseline=base.name,
            best=best.name,
            lift=lift,
            lift_interval=interval,
            baseline_revenue=base.revenue,
            baseline_money=traffic.in_all(base.revenue),
            arms=self.arms,
            auctions=sum(arm.auctions for arm in self.arms),
            unit=self.outcomes.units.name,
            units=len(problem) if self.outcomes.units.name == AUCTION else self.outcomes.units.count,
            variance_removed=self.outcomes.variance_removed,
            currency=problem.currency,
            price_unit=problem.price_unit,
            first_time=first_time,
            last_time=last_time,
            traffic=traffic,
        )

    def compared(
        self, summary: ArmDays | UnitSums, base: int, errors: float, rows: Mask | slice = slice(None)
    ) -> list[Arm]:
        """Compare the arms on those auctions, with intervals that reach so many standard errors."""
        outcomes = self.outcomes
        arm = outcomes.arm[rows]
        weight = outcomes.weight[rows]
        counts = np.bincount(arm, weight if self.assignment.problem.terms.is_totals else None, outcomes.arms)
        total = np.maximum(np.bincount(arm, weight, outcomes.arms), 1e-300)
        revenue = (np.bincount(arm, weight * outcomes.revenue[rows], outcomes.arms) / total).tolist()
        rates = np.bincount(arm, weight * outcomes.sold[rows], outcomes.arms) / total
        sold = [None if math.isnan(rate) else rate for rate in rates.tolist()]

        def over(index: int, other: int) -> tuple[float | None, Interval | None]:
            contrast = outcomes.contrast(summary, index, other)
            if contrast is None:
                return None, None
            if index == other:
                return 0.0, (0.0, 0.0)
            has_enough = counts[[index, other]].min() >= outcomes.fewest and math.isfinite(contrast.error)
            return contrast.lift, contrast.interval(errors) if has_enough else None

        return [
            Arm(name, int(counts[at]), revenue[at], sold[at], *over(at, 0), *(over(at, base) if base else (None, None)))
            for at, name in enumerate(self.assignment.names)
        ]

    @property
    def _challengers(self) -> list[Arm]:
        return [arm for at, arm in enumerate(self.arms) if at != self.assignment.base]

    def over_base(self, arm: Arm) -> tuple[float | None, Interval | None]:
        """Return an arm's lift over what runs today, and its interval."""
        if self.assignment.base:
            return arm.lift_over_current, arm.lift_over_current_interval
        return arm.lift, arm.lift_interval
