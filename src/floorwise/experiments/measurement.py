"""Measuring the arms of a live test. All their intervals hold together, at 95%, however often they are read."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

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


class Lift(NamedTuple):
    """One arm's lift over another, and its interval. Each is None where the auctions cannot give it."""

    estimate: float | None = None
    interval: Interval | None = None

    @property
    def is_significant_gain(self) -> bool:
        """Whether the whole interval lies above 0."""
        return self.interval is not None and self.interval[0] > 0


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
        The randomisation unit, and how many of those the intervals count.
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
        """Each interval's chance of being wrong, by Bonferroni's correction.

        Every arm is compared with the control. If the base is another arm, the rest are compared with that too.
        """
        comparisons = len(self.assignment.names) - 1
        if self.assignment.base != 0:
            comparisons += len(self.assignment.names) - 2
        return ALPHA / comparisons

    @cached_property
    def summary(self) -> ArmDays | UnitSums:
        """The sums from which arms are compared."""
        return self.outcomes.summarise()

    @cached_property
    def arms(self) -> list[Arm]:
        """Each arm over the whole test."""
        return self.compare_arms(self.summary, self.assignment.base, self.outcomes.critical_value(self.alpha))

    @property
    def evidence(self) -> Evidence:
        """What the verdict rests on."""
        intervals = [self.over_base(arm).interval or (-math.inf, math.inf) for arm in self._challengers]
        return Evidence(self.findings, len(self.assignment.problem), arms=intervals)

    @property
    def best_lower_bound(self) -> float:
        """The highest low end among the challengers' intervals."""
        return max(low for low, _ in self.evidence.arms)

    @property
    def best(self) -> Arm:
        """The challenger with the highest lift. Those whose gain is significant come before all others."""

        def standing(arm: Arm) -> tuple[bool, float]:
            lift = self.over_base(arm)
            return lift.is_significant_gain, -1.0 if lift.estimate is None else lift.estimate

        return max(self._challengers, key=standing)

    @property
    def best_number(self) -> int:
        """The best challenger's place among the arms."""
        return self.assignment.names.index(self.best.name)

    @property
    def test(self) -> LiveTest:
        """The figures that a result shows."""
        problem = self.assignment.problem
        base = self.arms[self.assignment.base]
        best = self.best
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

    def compare_arms(
        self, summary: ArmDays | UnitSums, base: int, z: float, rows: Mask | slice = slice(None)
    ) -> list[Arm]:
        """Compare the arms on the ``rows`` that ``summary`` sums up. Intervals reach ``z`` standard errors."""
        outcomes = self.outcomes
        requests = outcomes.weight[rows] if self.assignment.problem.terms.is_totals else None
        counts = np.bincount(outcomes.arm[rows], requests, outcomes.arm_count)
        revenues = outcomes.mean_by_arm(outcomes.revenue, rows).tolist()
        sell_rates = outcomes.mean_by_arm(outcomes.sold, rows).tolist()

        def lift_over(arm: int, other: int) -> Lift:
            contrast = outcomes.contrast(summary, arm, other)
            if contrast is None:
                return Lift()
            if arm == other:
                return Lift(0.0, (0.0, 0.0))
            if counts[[arm, other]].min() >= outcomes.fewest_in_arm and math.isfinite(contrast.error):
                return Lift(contrast.lift, contrast.interval(z))
            return Lift(contrast.lift)

        arms = []
        for number, name in enumerate(self.assignment.names):
            over_control = lift_over(number, 0)
            over_current = Lift() if base == 0 else lift_over(number, base)
            arm = Arm(
                name=name,
                auctions=int(counts[number]),
                revenue=revenues[number],
                sell_rate=None if math.isnan(sell_rates[number]) else sell_rates[number],
                lift=over_control.estimate,
                lift_interval=over_control.interval,
                lift_over_current=over_current.estimate,
                lift_over_current_interval=over_current.interval,
            )
            arms.append(arm)
        return arms

    @property
    def _challengers(self) -> list[Arm]:
        return [arm for at, arm in enumerate(self.arms) if at != self.assignment.base]

    def over_base(self, arm: Arm) -> Lift:
        """Return an arm's lift over what runs today."""
        if self.assignment.base == 0:
            return Lift(arm.lift, arm.lift_interval)
        return Lift(arm.lift_over_current, arm.lift_over_current_interval)

    def noting(self, findings: Iterable[Finding]) -> Measurement:
        """Return the measurement with these findings too."""
        return replace(self, findings=[*self.findings, *findings])
