"""From a live test's log to a ``Measurement``: what each auction earned, and whether the test can be believed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from floorwise.backtesting.evidence import SHOWING_UNKNOWN
from floorwise.bidders.hidden_bids import depends_on
from floorwise.checks.agreement import NOT_ENFORCED
from floorwise.checks.sensitivity.analyses import open_suppositions, sensitivity_sample
from floorwise.core.arrays import number_rows
from floorwise.core.callers import can_pass
from floorwise.core.columns import Categories
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.shell import shell_word
from floorwise.core.words import percent
from floorwise.experiments.arms import ArmOptions, assign_arms
from floorwise.experiments.clusters import FEWEST_UNITS
from floorwise.experiments.measurement import Measurement
from floorwise.experiments.opportunities import (
    filled_only,
    interpret_blanks,
    sales_by_unit,
    shows_only_sales,
    with_unfilled,
)
from floorwise.experiments.outcomes import TINY, Outcomes, PlannedFloors, can_replay, floors_that_ran, realised_outcome
from floorwise.experiments.reactions import allow_for_reactions
from floorwise.experiments.sequences import split_fits
from floorwise.policy.arms import draws
from floorwise.policy.rules import RuleTable
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay, for_all

SAMPLE_RATIO_MISMATCH = "split-mismatch"
#: Findings on which auctions a log has, and not on how they were priced.
_SAMPLE_FINDINGS = {"several-slots", "ids-unclear", "no-unsold-lots", "time-unclear"}


def measure_arms(problem: Problem, options: ArmOptions) -> Measurement:
    """Work out what each auction of a test earned. Where the log allows two readings, the less hopeful one counts."""
    assignment = assign_arms(problem, options)
    problem = assignment.problem
    plan = options.plan
    if problem.auctions.booked is None and problem.floor is None and plan is None:
        raise InputError(
            "floors-unknown",
            f"{problem.name} has no floors, so which bids won and what they paid is unknown. Name the floors' column "
            "with --floor, the file that ran with --plan, or the booked revenue with --revenue.",
        )
    outcome = realised_outcome(problem, assignment.planned)
    outcomes = Outcomes.of(problem, assignment.arm, len(assignment.names), outcome, options.unit)
    findings = _relevant_findings(problem)

    has_plan = plan is not None
    readings = [
        _per_opportunity(Measurement(assignment, interpretation, findings), plan)
        for interpretation in interpret_blanks(outcomes, problem, has_plan)
    ]
    measured = min(readings, key=lambda reading: reading.best_lower_bound)
    measured = measured.noting(
        [*_check_unit_count(measured), *_check_blanks(measured, readings), *_check_winner(measured)]
    )

    if options.splits_budgets or not can_replay(problem, has_plan):
        return measured
    return allow_for_reactions(measured, floors_that_ran(problem, assignment.planned))


def _relevant_findings(problem: Problem) -> list[Finding]:
    """Return the log's findings, with those waived that do not bear on a test.

    A test is random, so findings on the replay hold its verdict back only if the arms' revenue comes from a replay.
    """
    if problem.auctions.booked is not None:
        on_the_replay = {finding.code for finding in problem.findings} - _SAMPLE_FINDINGS
        return problem.waiving(*on_the_replay).findings
    unshown = [SHOWING_UNKNOWN] if problem.terms.hides_showing else []
    return problem.for_a_test().waiving(NOT_ENFORCED).noting(unshown).findings


def _per_opportunity(measured: Measurement, plan: list[RuleTable] | None) -> Measurement:
    """Check that the log has each arm's opportunities, or make up for those that it lacks."""
    outcomes = measured.outcomes
    assignment = measured.assignment
    if not shows_only_sales(outcomes, assignment.problem):
        return measured.noting(_check_sample_ratio(measured, plan))

    sales = sales_by_unit(outcomes)
    if sales is None:
        completed = with_unfilled(outcomes, assignment.shares)
        if completed is None:
            return measured.noting([filled_only()])
        return replace(measured, outcomes=completed)

    # The lift is only that of the price. A gain stands if it outweighs the change in the number of sales.
    price_gain = measured.best_lower_bound
    if price_gain <= 0:
        return measured
    fill = sales.contrast(measured.best_number, assignment.base)
    if fill is not None and (1 + price_gain) * (1 + fill.lift) > 1:
        return measured
    return measured.noting([filled_only()])


def _check_sample_ratio(measured: Measurement, plan: list[RuleTable] | None) -> Iterator[Finding]:
    """Yield a finding on a sample-ratio mismatch: arms whose shares of the traffic are not those that were planned."""
    outcomes = measured.outcomes
    assignment = measured.assignment
    intended = assignment.shares
    if intended is None or outcomes.units.are_fixed or assignment.problem.terms.is_totals:
        return

    # The shares that Prebid really draws from a plan are accepted too. The control's comes last in those.
    accepted = [intended]
    if plan:
        place_in_plan = {table.name: place for place, table in enumerate(plan)}
        places = [place_in_plan.get(name, -1) for name in assignment.names]
        accepted.extend(draws([table.share for table in plan])[:, places])
    if any(split_fits(outcomes.arm, outcomes.units.number, shares, outcomes.progress) for shares in accepted):
        return

    seen = np.bincount(outcomes.arm, minlength=outcomes.arm_count) / len(outcomes.arm)
    pairs = zip(assignment.names, seen, intended, strict=True)
    yield Finding(
        SAMPLE_RATIO_MISMATCH,
        "The arms' shares do not match the plan, so they may differ in more than {floors}: {listing}. Check that this "
        "is the file that ran, and that {auctions} with no bid are logged.",
        {"listing": "; ".join(f"{name} {share:.1%} for {planned:.1%}" for name, share, planned in pairs)},
        allows="keep",
    )


def _check_unit_count(measured: Measurement) -> Iterator[Finding]:
    """Yield a finding if the randomisation units are too few for an interval."""
    units = measured.outcomes.units
    if units.stratum is None or measured.test.lift_interval is not None:
        return
    template = (
        "The arms were drawn for each {unit}, and there are only {count:,}. An interval needs {fewest} in each arm, "
        "at like times."
    )
    if can_pass("--unit"):
        template += " If single {auctions} drew their arms, pass --unit auction."
    values = {"unit": units.name, "count": units.count, "fewest": FEWEST_UNITS}
    yield Finding("few-units", template, values, allows="keep" if units.are_fixed else "experiment")


def _check_blanks(measured: Measurement, readings: list[Measurement]) -> Iterator[Finding]:
    """Yield a finding if blank revenues can be read in two ways. A winner must win in both."""
    if len(readings) == 1:
        return
    as_unsold, as_withheld = readings
    unsold = as_unsold.arms[measured.best_number]
    withheld = as_withheld.arms[measured.best_number]
    template = (
        "Some {auctions} have an empty {revenue}. If they earned nothing, {best} has a lift of {unsold} over the "
        "control; if it was withheld, {unknown}. The less hopeful figures are shown. Write 0 where nothing was earned."
    )
    values = {"best": measured.best.name, "unsold": percent(unsold.lift), "unknown": percent(withheld.lift)}
    always_wins = (
        as_unsold.over_base(unsold).is_significant_gain and as_withheld.over_base(withheld).is_significant_gain
    )
    yield Finding("blank-revenue", template, values, allows="adopt" if always_wins else "experiment")


def _check_winner(measured: Measurement) -> Iterator[Finding]:
    """Yield what could undo a significant gain: differences between the arms' traffic, or what the log has lost."""
    lift, interval = measured.over_base(measured.best)
    if lift is None or interval is None or interval[0] <= 0:
        return
    lower_bound = interval[0]

    imbalance = _find_imbalance(measured)
    if imbalance is not None:
        yield imbalance

    problem = measured.assignment.problem
    if problem.gaps.lost_auctions > lower_bound:
        template = (
            "About {share:.1%} of the {auctions} could not be read, which is enough to undo the gain if they were of "
            "one arm. --rejects lists them. Mend them."
        )
        yield Finding("unread-rows", template, {"share": problem.gaps.lost_auctions}, allows="keep")

    if problem.auctions.booked is None:
        yield from _analyse_sensitivity(measured, lift, lower_bound)


def _analyse_sensitivity(measured: Measurement, lift: float, lower_bound: float) -> Iterator[Finding]:
    """Yield each possible fault of the log under which the winner's replayed gain would not be significant."""
    assignment = measured.assignment
    arm_count = len(assignment.names)
    rows = sensitivity_sample(assignment.problem)
    sample = assignment.problem.take(rows)
    arm = assignment.arm[rows]
    planned = None if assignment.tables is None else PlannedFloors(assignment.tables, arm)
    floors = floors_that_ran(sample, planned)
    paired = PairedReplay(Replay.of(sample), for_all(floors), for_all(floors))

    for fault in open_suppositions(sample, paired, knows_floors=True):
        as_logged = np.bincount(arm, paired.pairs.earned, arm_count)
        with_fault = np.bincount(arm, fault.suppose(paired).pairs.earned, arm_count)
        ratios = with_fault / np.maximum(as_logged, TINY)
        best_ratio = ratios[measured.best_number]
        base_ratio = ratios[assignment.base]
        if (1 + lower_bound) * best_ratio <= base_ratio:
            lift_with_fault = (1 + lift) * best_ratio / (base_ratio or 1) - 1
            yield replace(fault.finding, values={**fault.finding.values, "lift": lift_with_fault})


def _find_imbalance(measured: Measurement) -> Finding | None:
    """Look for covariate imbalance: a feature that differs between the arms, and accounts for the gain."""
    outcomes = measured.outcomes
    units = outcomes.units
    if outcomes.extra_variance is not None or units.are_fixed:
        return None
    problem = measured.assignment.problem
    best = measured.best_number
    base = measured.assignment.base
    in_pair = np.isin(outcomes.arm, [best, base])
    in_best = outcomes.arm[in_pair] == best
    old_stratum = units.span if units.stratum is None else units.stratum
    z = outcomes.critical_value(measured.alpha)

    for name in problem.audit.features:
        column = problem.columns.column(name)
        if not isinstance(column, Categories) or not depends_on(in_best, column.codes[in_pair] + 1):
            continue
        stratum = number_rows([old_stratum, column.codes], len(problem))
        stratified = replace(outcomes, units=replace(units, stratum=stratum))
        contrast = stratified.summarise().contrast(best, base)
        if contrast is None:
            continue
        if contrast.lift < measured.best_lower_bound and contrast.interval(z)[0] <= 0:
            template = (
                "The arms got other mixes of {column!r}, and like for like the lift is only {lift:+.1%}. Check how "
                "arms are drawn. If the arm itself changes that column, pass --exclude {option}."
            )
            values = {"column": name, "lift": contrast.lift, "option": shell_word(name)}
            return Finding("arms-unlike", template, values, allows="keep")
    return None
