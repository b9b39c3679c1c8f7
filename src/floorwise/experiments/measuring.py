"""From a live test's log to a ``Measurement``: what each auction earned, and whether the test can be believed."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from floorwise.backtesting.evidence import SHOWING_UNKNOWN
from floorwise.bidders.hidden_bids import depends_on
from floorwise.checks.agreement import NOT_ENFORCED
from floorwise.checks.sensitivity.weighing import doubted_rows, doubts_of
from floorwise.core.arrays import number_rows
from floorwise.core.columns import Categories
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.words import percent
from floorwise.experiments.arms import ArmNaming, assign_arms
from floorwise.experiments.clusters import FEWEST_UNITS
from floorwise.experiments.opportunities import (
    FILLED_ONLY,
    readings_of_blanks,
    sales_by_unit,
    shows_only_sales,
    with_unfilled,
)
from floorwise.experiments.outcomes import Outcomes, can_replay, floors_that_ran, outcome_of
from floorwise.experiments.reactions import for_all_traffic
from floorwise.experiments.reading import Measurement
from floorwise.experiments.sequences import split_fits
from floorwise.policy.arms import draws
from floorwise.policy.rules import RuleTable
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay, for_all

SPLIT_MISMATCH = "split-mismatch"
#: Findings on which auctions a log has, and not on how they were priced.
_OF_THE_AUCTIONS = ("several-slots", "ids-unclear", "no-unsold-lots", "time-unclear")


def measure_arms(problem: Problem, naming: ArmNaming) -> Measurement:
    """Work out what each auction of a test earned. Where the log allows two readings, the less hopeful one counts."""
    assignment = assign_arms(problem, naming)
    problem = assignment.problem
    plan = naming.plan
    if problem.auctions.booked is None and problem.floor is None and plan is None:
        raise InputError(
            "floors-unknown",
            f"{problem.name} has no floors, so which bids won and what they paid is unknown. Name the floors' column "
            "with --floor, the file that ran with --plan, or the booked revenue with --revenue.",
        )
    outcome = outcome_of(problem, assignment.planned)
    outcomes = Outcomes.of(problem, assignment.arm, len(assignment.names), outcome, naming.unit)
    findings = _bearing_on_a_test(problem)
    readings = [
        _per_opportunity(Measurement(assignment, reading, findings), plan)
        for reading in readings_of_blanks(outcomes, problem, plan is not None)
    ]
    measured = min(readings, key=lambda reading: reading.least_gain)
    more = [*_on_units(measured), *_on_blanks(measured, readings), *_doubts(measured)]
    measured = replace(measured, findings=[*measured.findings, *more])
    if naming.splits_budgets or not can_replay(problem, plan is not None):
        return measured
    return for_all_traffic(measured, floors_that_ran(problem, assignment.planned))


def _bearing_on_a_test(problem: Problem) -> list[Finding]:
    """A test is random, so findings on the replay hold its verdict back only if the arms' revenue comes from one."""
    if problem.auctions.booked is not None:
        return problem.waiving(*{finding.code for finding in problem.findings} - {*_OF_THE_AUCTIONS}).findings
    unshown = [SHOWING_UNKNOWN] if problem.terms.hides_showing else []
    return problem.for_a_test().waiving(NOT_ENFORCED).noting(unshown).findings


def _per_opportunity(measured: Measurement, plan: list[RuleTable] | None) -> Measurement:
    """Check that the log has each arm's opportunities, or make up for those that it lacks."""
    outcomes = measured.outcomes
    assignment = measured.assignment
    if not shows_only_sales(outcomes, assignment.problem):
        return replace(measured, findings=[*measured.findings, *_split_mismatch(measured, plan)])
    if sales := sales_by_unit(outcomes):
        test = measured.test
        fill = sales.contrast(assignment.names.index(test.best), assignment.base)
        is_sound = measured.least_gain <= 0 or (fill is not None and (1 + measured.least_gain) * (1 + fill.lift) > 1)
    elif whole := with_unfilled(outcomes, assignment.shares):
        return replace(measured, outcomes=whole)
    else:
        is_sound = False
    return measured if is_sound else replace(measured, findings=[*measured.findings, FILLED_ONLY])


def _split_mismatch(measured: Measurement, plan: list[RuleTable] | None) -> Iterator[Finding]:
    outcomes = measured.outcomes
    meant = measured.assignment.shares
    if meant is None or outcomes.units.are_fixed or measured.assignment.problem.terms.is_totals:
        return
    drawn = draws([table.share for table in plan]) if plan else np.empty((0, 1))
    places = {table.name: at for at, table in enumerate(plan or ())}
    splits = [meant, *drawn[:, [places.get(name, -1) for name in measured.assignment.names]]]
    if any(split_fits(outcomes.arm, outcomes.units.number, split, outcomes.progress) for split in splits):
        return
    seen = np.bincount(outcomes.arm, minlength=outcomes.arms) / len(outcomes.arm)
    pairs = zip(measured.assignment.names, seen, meant, strict=True)
    yield Finding(
        SPLIT_MISMATCH,
        "The arms' shares do not match the plan, so they may differ in more than {floors}: {listing}. Check that this "
        "is the file that ran, and that {auctions} with no bid are logged.",
        {"listing": "; ".join(f"{name} {share:.1%} for {planned:.1%}" for name, share, planned in pairs)},
        allows="keep",
    )


def _on_units(measured: Measurement) -> Iterator[Finding]:
    units = measured.outcomes.units
    if units.stratum is None or measured.test.lift_interval is not None:
        return
    template = (
        "The arms were drawn for each {unit}, and there are only {count:,}. An interval needs {fewest} in each arm, "
        "at like times. If single {auctions} drew their arms, pass --unit auction."
    )
    values = {"unit": units.name, "count": units.count, "fewest": FEWEST_UNITS}
    yield Finding("few-units", template, values, allows="keep" if units.are_fixed else "experiment")


def _on_blanks(measured: Measurement, readings: list[Measurement]) -> Iterator[Finding]:
    if len(readings) == 1:
        return
    best = measured.test.best
    unsold, unknown = (next(arm for arm in reading.arms if arm.name == best) for reading in readings)
    template = (
        "Some {auctions} have an empty {revenue}. If they earned nothing, {best} has a lift of {unsold} over the "
        "control; if it was withheld, {unknown}. The less hopeful figures are shown. Write 0 where nothing was earned."
    )
    values = {"best": best, "unsold": percent(unsold.lift), "unknown": percent(unknown.lift)}
    intervals = (reading.over_base(arm)[1] for reading, arm in zip(readings, (unsold, unknown), strict=True))
    always_wins = all(interval is not None and interval[0] > 0 for interval in intervals)
    yield Finding("blank-revenue", template, values, allows="adopt" if always_wins else "experiment")


def _doubts(measured: Measurement) -> Iterator[Finding]:
    """A winner must survive differences between the arms' traffic, and whatever the log may have lost."""
    test = measured.test
    assignment = measured.assignment
    if test.lift is None or test.lift_interval is None or test.lift_interval[0] <= 0:
        return
    yield from islice(_unlike_traffic(measured), 1)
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
    floors = floors_that_ran(part, None if assignment.tables is None else (assignment.tables, arm))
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


def _unlike_traffic(measured: Measurement) -> Iterator[Finding]:
    """Yield each feature whose values the arms got in other shares, if like for like the gain is gone."""
    outcomes = measured.outcomes
    units = outcomes.units
    assignment = measured.assignment
    problem = assignment.problem
    best = assignment.names.index(measured.test.best)
    pair = np.isin(outcomes.arm, [best, assignment.base])
    for name in problem.audit.features if outcomes.other_noise is None and not units.are_fixed else ():
        column = problem.columns.column(name)
        if not isinstance(column, Categories) or not depends_on(outcomes.arm[pair] == best, column.codes[pair] + 1):
            continue
        stratum = number_rows([units.span if units.stratum is None else units.stratum, column.codes], len(problem))
        contrast = replace(outcomes, units=replace(units, stratum=stratum)).summary().contrast(best, assignment.base)
        if (
            contrast
            and contrast.lift < measured.least_gain
            and contrast.interval(outcomes.errors(measured.alpha))[0] <= 0
        ):
            template = (
                "The arms got other mixes of {column!r}, and like for like the lift is only {lift:+.1%}. Check how "
                "arms are drawn. If the arm itself changes that column, pass --exclude {option}."
            )
            values = {"column": name, "lift": contrast.lift, "option": shlex.quote(name)}
            yield Finding("arms-unlike", template, values, allows="keep")
