"""Measuring the arms of a live test. All their intervals hold together, at 95%, however often they are read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from floorwise.core.arrays import Mask
from floorwise.core.columns import period
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.prices import as_money
from floorwise.core.results import UNLISTED
from floorwise.evaluate.doubts.weighing import doubted_rows, doubts_of
from floorwise.evaluate.evidence import Evidence
from floorwise.evaluate.live.arms import ArmNaming, Assignment, assign_arms
from floorwise.evaluate.live.outcomes import Outcomes, floors_that_ran, outcome_of
from floorwise.evaluate.live.response import next_floors
from floorwise.evaluate.live.sequences import ALPHA, ArmDays, boundary, split_fits
from floorwise.evaluate.segments import Segments
from floorwise.policy.changes import Change, changes
from floorwise.policy.rules import RuleTable
from floorwise.policy.traffic import draws
from floorwise.pose.problem import Problem
from floorwise.read.checks.agreement import NOT_ENFORCED
from floorwise.replay.paired import PairedReplay
from floorwise.replay.replay import Replay, for_all

Interval = tuple[float, float]
SPLIT_MISMATCH = "split-mismatch"
#: Findings on which auctions a log has, and not on how they were priced.
_OF_THE_AUCTIONS = ("several-slots", "ids-unclear", "no-unsold-lots", "time-unclear")
_SEGMENTS = 12  # the most that a result lists
_MOST_DAYS = 100


@dataclass(frozen=True)
class Arm:
    """An arm's mean revenue per opportunity; its lift over the control; and over the current floors, if they ran."""

    name: str
    auctions: int
    revenue: float
    sell_rate: float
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
    variance_removed: float
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None


@dataclass(frozen=True)
class LiveDetail:
    """A live test broken down, and where it points.

    Attributes
    ----------
    segments, days : lists of dicts
        The arms in each of the largest segments, and as they stood after each day.
    next_floors, proposal
        With a plan: the floors that the measured response points to, as changes to the candidate and as a table.
    """

    segment_column: str | None = None
    segments: list[dict[str, Any]] = field(default_factory=list)
    days: list[dict[str, Any]] = field(default_factory=list)
    next_floors: list[Change] = field(default_factory=list)
    proposal: RuleTable | None = field(default=None, metadata=UNLISTED)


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
    def summary(self) -> ArmDays:
        """Each arm on each day."""
        return self.outcomes.summary()

    @cached_property
    def arms(self) -> list[Arm]:
        """Each arm over the whole test."""
        return self.compared(self.summary, self.assignment.base, boundary(self.outcomes.progress, self.alpha))

    @property
    def evidence(self) -> Evidence:
        """What the verdict rests on."""
        intervals = [self._over_base(arm)[1] or (-math.inf, math.inf) for arm in self._challengers]
        return Evidence(self.findings, len(self.assignment.problem), arms=intervals)

    @property
    def test(self) -> LiveTest:
        """The figures that a result shows."""
        problem = self.assignment.problem
        base = self.arms[self.assignment.base]

        def standing(arm: Arm) -> tuple[bool, float]:
            lift, interval = self._over_base(arm)
            return interval is not None and interval[0] > 0, lift or -1.0

        best = max(self._challengers, key=standing)
        lift, interval = self._over_base(best)
        first_time, last_time = period(problem.time)
        traffic = float(problem.auctions.weights.sum()) / problem.sample_share
        return LiveTest(
            control=self.arms[0].name,
            baseline=base.name,
            best=best.name,
            lift=lift,
            lift_interval=interval,
            baseline_revenue=base.revenue,
            baseline_money=as_money(base.revenue * traffic, problem.price_unit),
            arms=self.arms,
            auctions=len(problem),
            variance_removed=self.outcomes.variance_removed,
            currency=problem.currency,
            price_unit=problem.price_unit,
            first_time=first_time,
            last_time=last_time,
        )

    def compared(self, summary: ArmDays, base: int, errors: float, rows: Mask | slice = slice(None)) -> list[Arm]:
        """Compare the arms on those auctions, with intervals that reach so many standard errors."""
        outcomes = self.outcomes
        arm = outcomes.arm[rows]
        weight = outcomes.weight[rows]
        counts = np.bincount(arm, minlength=outcomes.arms)
        total = np.maximum(np.bincount(arm, weight, outcomes.arms), 1e-300)
        revenue = (np.bincount(arm, weight * outcomes.revenue[rows], outcomes.arms) / total).tolist()
        sold = (np.bincount(arm, weight * outcomes.sold[rows], outcomes.arms) / total).tolist()

        def over(index: int, other: int) -> tuple[float | None, Interval | None]:
            contrast = summary.contrast(index, other)
            if contrast is None:
                return None, None
            if index == other:
                return 0.0, (0.0, 0.0)
            has_enough = counts[[index, other]].min() >= outcomes.fewest
            return contrast.lift, contrast.interval(errors) if has_enough else None

        return [
            Arm(name, int(counts[at]), revenue[at], sold[at], *over(at, 0), *(over(at, base) if base else (None, None)))
            for at, name in enumerate(self.assignment.names)
        ]

    @property
    def _challengers(self) -> list[Arm]:
        return [arm for at, arm in enumerate(self.arms) if at != self.assignment.base]

    def _over_base(self, arm: Arm) -> tuple[float | None, Interval | None]:
        if self.assignment.base:
            return arm.lift_over_current, arm.lift_over_current_interval
        return arm.lift, arm.lift_interval


def measure_arms(problem: Problem, naming: ArmNaming) -> Measurement:
    """Work out what each auction of a test earned, and whether the test can be believed."""
    assignment = assign_arms(problem, naming)
    problem = assignment.problem
    plan = naming.plan
    is_replayed = problem.auctions.booked is None
    if is_replayed and problem.floor is None and plan is None:
        raise InputError(
            "floors-unknown",
            f"{problem.name} has no floors, so which bids won and what they paid is unknown. Name the floors' column "
            "with --floor, the file that ran with --plan, or the booked revenue with --revenue.",
        )
    outcome = outcome_of(problem, None if plan is None else (plan, assignment.arm))
    outcomes = Outcomes.of(problem, assignment.arm, len(assignment.names), outcome)
    findings = _bearing_on_a_test(problem)
    if plan is not None:
        findings += _split_mismatch(outcomes, assignment.names, plan)
    measured = Measurement(assignment, outcomes, findings)
    return replace(measured, findings=[*findings, *_doubts(measured, plan)])


def _bearing_on_a_test(problem: Problem) -> list[Finding]:
    """A test is random, so findings on the replay hold its verdict back only if the arms' revenue comes from one."""
    if problem.auctions.booked is not None:
        return problem.waiving(*{finding.code for finding in problem.findings} - {*_OF_THE_AUCTIONS}).findings
    return problem.for_a_test().waiving(NOT_ENFORCED).findings


def _doubts(measured: Measurement, plan: list[RuleTable] | None) -> Iterator[Finding]:
    """A winner must survive the auctions and the bids that the log may have lost."""
    test = measured.test
    assignment = measured.assignment
    if test.lift is None or test.lift_interval is None or test.lift_interval[0] <= 0:
        return
    problem = assignment.problem
    if problem.gaps.lost_auctions > test.lift_interval[0]:
        template = (
            "About {share:.1%} of the {auctions} could not be read, which is enough to undo the gain if they were of "
            "one arm. --rejects lists them. Mend them."
        )
        yield Finding("unread-rows", template, {"share": problem.gaps.lost_auctions}, allows="keep")
    if problem.auctions.booked is not None:
        return
    rows = doubted_rows(problem)
    part = problem.take(rows)
    arm = assignment.arm[rows]
    floors = floors_that_ran(part, None if plan is None else (plan, arm))
    paired = PairedReplay(Replay.of(part), for_all(floors), for_all(floors))
    for doubt in doubts_of(part, paired, knows_floors=True):
        plain, doubted = (
            np.bincount(arm, case.pairs.earned, len(assignment.names)) for case in (paired, doubt.suppose(paired))
        )
        best, base = (doubted / np.maximum(plain, 1e-300))[[assignment.names.index(test.best), assignment.base]]
        if (1 + test.lift_interval[0]) * best <= base:
            yield replace(
                doubt.finding, values={**doubt.finding.values, "lift": (1 + test.lift) * best / (base or 1) - 1}
            )


def _split_mismatch(outcomes: Outcomes, names: list[str], plan: list[RuleTable]) -> Iterator[Finding]:
    shares = [table.share for table in plan]
    meant = np.roll(np.vstack([[*shares, max(1 - sum(shares), 0.0)], draws(shares)]), 1, axis=1)
    if any(split_fits(outcomes.arm, outcomes.moment, split, outcomes.progress) for split in meant):
        return
    seen = np.bincount(outcomes.arm, minlength=len(names)) / len(outcomes.arm)
    pairs = zip(names, seen, meant[0], strict=True)
    yield Finding(
        SPLIT_MISMATCH,
        "The arms' shares do not match the plan, so they may differ in more than {floors}: {listing}. Check that this "
        "is the file that ran, and that {auctions} with no bid are logged.",
        {"listing": "; ".join(f"{name} {share:.1%} for {planned:.1%}" for name, share, planned in pairs)},
        allows="keep",
    )


def detail_of(measured: Measurement, plan: list[RuleTable] | None, by: str | None) -> LiveDetail:
    """Break a test down by day and by segment, and with a plan that really ran, propose the next floors."""
    problem = measured.assignment.problem
    detail = LiveDetail(days=_days(measured))
    if segments := Segments.of(problem, _SEGMENTS, by, [name for table in plan or () for name in table.used]):
        detail = replace(detail, segment_column=segments.column, segments=_by_segment(measured, segments))
    if plan is not None and all(finding.code != SPLIT_MISMATCH for finding in measured.findings):
        tested, proposal = next_floors(plan, problem, measured.outcomes)
        detail = replace(detail, next_floors=changes(tested, proposal), proposal=proposal)
    return detail


def _by_segment(measured: Measurement, segments: Segments) -> list[dict[str, Any]]:
    outcomes = measured.outcomes
    errors = boundary(outcomes.progress, measured.alpha / len(segments.names))
    index = segments.index(measured.assignment.problem)
    return [
        {"segment": name, "arms": measured.compared(outcomes.summary(rows), measured.assignment.base, errors, rows)}
        for at, name in enumerate(segments.names)
        if (rows := index == at).any()
    ]


def _days(measured: Measurement) -> list[dict[str, Any]]:
    """Return each arm's lift over the control as it stood after each day, or after some days of a long test."""
    time = measured.assignment.problem.time
    outcomes = measured.outcomes
    if time is None:
        return []
    ends = np.flatnonzero(np.diff(outcomes.day, append=-1)).tolist()
    days = []
    for end in reversed(ends[:: -(1 + len(ends) // (_MOST_DAYS + 1))]):
        errors = boundary(outcomes.progress * (end + 1) / len(time), measured.alpha)
        arms = measured.compared(measured.summary.until(int(outcomes.day[end])), 0, errors, slice(end + 1))
        days.append({"day": str(time[end].astype("M8[D]")), "arms": arms})
    return days
