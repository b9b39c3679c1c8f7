"""Making up for what a test's log lacks, since arms are compared by revenue per opportunity.

A blank revenue loses the numerator. A report with no requests, or a log of sales alone, loses the denominator.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.core.callers import can_pass
from floorwise.core.columns import Categories
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.experiments.clusters import UnitSums
from floorwise.experiments.outcomes import TINY, Outcomes, can_replay
from floorwise.experiments.units import number_cells
from floorwise.replay.problem import Problem

_CHANCE_Z = 3.5  # standard errors, within which two arms' numbers of rows may differ by chance
_PAIRED_SHARE = 0.8  # of the rows, if they are totals, have just one counterpart in every other arm
_LEAST_SHARE = 1e-9  # stands in for a planned share of 0
_SALES_IN_A_LARGE_UNIT = 20  # on average


def filled_only() -> Finding:
    """Return the finding for a log that has only the auctions that sold."""
    template = (
        "Every row of this log is a sale, so it seems to lack the {auctions} that went unfilled, and the lift is only "
        "that of the price. Log those too."
    )
    if can_pass("--shares"):
        template += (
            " If single {auctions} drew their arms, it is enough to give the planned shares, like "
            "--shares control=0.5,test=0.5."
        )
    return Finding("filled-only", template, allows="keep")


def interpret_blanks(outcomes: Outcomes, problem: Problem, has_plan: bool) -> list[Outcomes]:
    """Return the outcomes under each meaning that a blank revenue may have.

    In the first it is no sale. If there are blanks, there is a second, in which it is a sale like its arm's others.
    """
    booked = problem.auctions.booked
    if booked is None:
        return [outcomes]
    is_unknown = np.isnan(booked)
    if problem.auctions.sold is not None:
        is_unknown &= problem.auctions.sold != 0
    if can_replay(problem, has_plan):
        is_unknown &= outcomes.sold > 0
    if not is_unknown.any():
        return [outcomes]

    # The unknown rows pass their weight on to their arm's known sales.
    is_sale = booked > 0
    known = np.bincount(outcomes.arm, outcomes.weight * is_sale, outcomes.arm_count)
    unknown = np.bincount(outcomes.arm, outcomes.weight * is_unknown, outcomes.arm_count)
    scale_by_arm = 1 + unknown / np.maximum(known, TINY)
    scale = np.where(is_sale, scale_by_arm[outcomes.arm], 1.0)
    scale[is_unknown] = 0.0
    return [outcomes, replace(outcomes, weight=outcomes.weight * scale)]


def recognise_totals(problem: Problem, arm: Ints, shares: Floats | None) -> Problem:
    """Recognise rows of totals that lack their requests, and let the arms' planned shares stand in for those."""
    if problem.terms.has_bids or problem.terms.is_totals or not _has_a_row_for_each_arm(problem, arm):
        return problem
    if shares is None:
        raise InputError(
            "missing-column",
            f"{problem.name} looks like a report of totals, with a row for each arm. Name its column of requests with "
            "--requests, or give the arms' planned shares, like --shares control=0.1,test=0.9.",
        )
    assert problem.auctions.booked is not None

    # Only the weights' ratios matter. Their scale lets the smallest arm count as large enough for an interval.
    weight = problem.stated.volume.fewest_in_arm * shares[arm] / shares[shares > 0].min()
    rows = replace(problem.auctions, weight=weight, booked=problem.auctions.booked / np.maximum(weight, TINY))
    labels = [name for name in problem.audit.features if isinstance(problem.columns.column(name), Categories)]
    return replace(problem.with_auctions(rows), terms=replace(problem.terms, is_totals=True)).with_features(labels)


def _has_a_row_for_each_arm(problem: Problem, arm: Ints) -> bool:
    """Return whether most rows share their time and labels with other arms' rows, and with none of their own arm."""
    timestamps = np.zeros(len(arm), np.int64) if problem.time is None else problem.auctions.timestamps
    moment = np.unique(timestamps, return_inverse=True)[1]
    cell = number_rows([moment, number_cells(problem)], len(arm))

    arm_count = arm.max() + 1
    rows_in_cell = np.bincount(cell)
    arms_in_cell = np.bincount(np.unique(cell * arm_count + arm) // arm_count)
    is_paired = (rows_in_cell == arms_in_cell) & (arms_in_cell > 1)
    return bool(np.mean(is_paired[cell]) >= _PAIRED_SHARE)


def shows_only_sales(outcomes: Outcomes, problem: Problem) -> bool:
    """Return whether a log may lack the auctions that went unfilled: none did, and no bid was turned away."""
    bids = problem.auctions.bids
    turned_away = problem.terms.has_bids and (bids.amount < bids.floors_in_force(problem.auctions.floors)).any()
    return bool(not problem.terms.is_totals and (outcomes.sold > 0).all() and not turned_away)


def with_unfilled(outcomes: Outcomes, shares: Floats | None) -> Outcomes | None:
    """Spread each arm's revenue over its planned share of the traffic. None if that is unknown.

    Arms with as many sales as each other are taken to have had equal shares, since nothing then turns on it.
    """
    arm_count = outcomes.arm_count
    sales = np.bincount(outcomes.arm, outcomes.weight, arm_count)

    # An arm's number of sales is itself random. This is its relative variance, where units arrive independently.
    sales_in_unit = np.bincount(outcomes.units.number * arm_count + outcomes.arm, outcomes.weight)
    arm_of_unit = np.arange(len(sales_in_unit)) % arm_count
    variance = np.bincount(arm_of_unit, sales_in_unit**2, arm_count) / np.maximum(sales, 1) ** 2

    if shares is None:
        if np.ptp(sales) > _CHANCE_Z * sales.mean() * math.sqrt(2 * variance.max()):
            return None
        shares = np.ones(arm_count)

    # Fill rates are known only relative to each other, which is all that a lift needs.
    relative_fill = sales / np.maximum(shares, _LEAST_SHARE)
    fill = (relative_fill / relative_fill.max())[outcomes.arm]
    mean_expected = outcomes.expected.mean()
    return replace(
        outcomes,
        revenue=outcomes.revenue * fill,
        sold=outcomes.sold * fill,
        expected=(outcomes.expected - mean_expected) * fill + mean_expected,
        weight=outcomes.weight / fill,
        extra_variance=variance,
    )


def sales_by_unit(outcomes: Outcomes) -> UnitSums | None:
    """Return how many sales each cluster or period had for its length. None for smaller units."""
    units = outcomes.units
    if units.exposure is None or units.count > len(units.number) / _SALES_IN_A_LARGE_UNIT:
        return None
    # Each sale brings 1 in "money", and the weights of a unit's sales add up to its exposure.
    sales = np.bincount(units.number)
    weight = (units.exposure / sales)[units.number]
    one_stratum = np.zeros_like(units.span)
    return UnitSums.of(
        1 / weight, weight, outcomes.arm, outcomes.arm_count, unit=units.number, stratum=one_stratum, span=units.span
    )
