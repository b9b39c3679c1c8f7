"""Revenue is per opportunity. These are the ways in which a test's log loses the one or the other."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.core.columns import Categories
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.experiments.clusters import UnitSums
from floorwise.experiments.outcomes import Outcomes, can_replay
from floorwise.experiments.units import cells_of
from floorwise.replay.problem import Problem

FILLED_ONLY = Finding(
    "filled-only",
    "Every row of this log is a sale, so it seems to lack the {auctions} that went unfilled, and the lift is only that "
    "of the price. Log those too. If single {auctions} drew their arms, it is enough to give the planned shares, like "
    "--shares control=0.5,test=0.5.",
    allows="keep",
)
_ALIKE = 3.5  # standard errors, within which two arms' numbers of rows may differ by chance
_PAIRED = 0.8  # of the rows, if they are totals, have just one counterpart in every other arm


def readings_of_blanks(outcomes: Outcomes, problem: Problem, has_plan: bool) -> list[Outcomes]:
    """Return the outcomes with an empty revenue as no sale; and if there are any, as a sale like its arm's others."""
    booked = problem.auctions.booked
    if booked is None:
        return [outcomes]
    is_unknown = np.isnan(booked) & (problem.auctions.sold != 0 if problem.auctions.sold is not None else True)
    if can_replay(problem, has_plan):
        is_unknown &= outcomes.sold > 0
    if not is_unknown.any():
        return [outcomes]
    is_sale = booked > 0
    known, unknown = (
        np.bincount(outcomes.arm, outcomes.weight * rows, outcomes.arms) for rows in (is_sale, is_unknown)
    )
    stands_for = np.where(is_sale, (1 + unknown / np.maximum(known, 1e-300))[outcomes.arm], ~is_unknown)
    return [outcomes, replace(outcomes, weight=outcomes.weight * stands_for)]


def as_totals_by_shares(problem: Problem, arm: Ints, shares: Floats | None) -> Problem:
    """Recognise rows of totals that lack their requests, and let the arms' planned shares stand in for those."""
    if problem.terms.has_bids or problem.terms.is_totals or not _come_in_sets(problem, arm):
        return problem
    if shares is None:
        raise InputError(
            "missing-column",
            f"{problem.name} looks like a report of totals, with a row for each arm. Name its column of requests with "
            "--requests, or give the arms' planned shares, like --shares control=0.1,test=0.9.",
        )
    assert problem.auctions.booked is not None
    weight = problem.stated.volume.fewest_in_arm * shares[arm] / shares[shares > 0].min()
    rows = replace(problem.auctions, weight=weight, booked=problem.auctions.booked / np.maximum(weight, 1e-300))
    labels = [name for name in problem.audit.features if isinstance(problem.columns.column(name), Categories)]
    return replace(problem.with_auctions(rows), terms=replace(problem.terms, is_totals=True)).with_features(labels)


def _come_in_sets(problem: Problem, arm: Ints) -> bool:
    timestamps = np.zeros(len(arm), np.int64) if problem.time is None else problem.auctions.timestamps
    cell = number_rows([np.unique(timestamps, return_inverse=True)[1], cells_of(problem)], len(arm))
    rows = np.bincount(cell)
    arms = np.bincount(np.unique(cell * (arm.max() + 1) + arm) // (arm.max() + 1))
    return bool(np.mean(((rows == arms) & (arms > 1))[cell]) >= _PAIRED)


def shows_only_sales(outcomes: Outcomes, problem: Problem) -> bool:
    """Return whether a log may lack the auctions that went unfilled: none did, and no bid was turned away."""
    bids = problem.auctions.bids
    turned_away = problem.terms.has_bids and (bids.amount < bids.floors_in_force(problem.auctions.floors)).any()
    return bool(not problem.terms.is_totals and (outcomes.sold > 0).all() and not turned_away)


def with_unfilled(outcomes: Outcomes, shares: Floats | None) -> Outcomes | None:
    """Spread each arm's revenue over its planned share of the traffic. None if that is unknown.

    Arms with as many sales as each other are taken to have had equal shares, since nothing then turns on it.
    """
    counts = np.bincount(outcomes.arm, outcomes.weight, outcomes.arms)
    by_unit = np.bincount(outcomes.units.number * outcomes.arms + outcomes.arm, outcomes.weight)
    noise = np.bincount(np.arange(len(by_unit)) % outcomes.arms, by_unit**2, outcomes.arms) / np.maximum(counts, 1) ** 2
    if shares is None:
        if np.ptp(counts) > _ALIKE * counts.mean() * math.sqrt(2 * noise.max()):
            return None
        shares = np.ones(outcomes.arms)
    filled = counts / np.maximum(shares, 1e-9)
    filled = (filled / filled.max())[outcomes.arm]
    usual = outcomes.expected.mean()
    return replace(
        outcomes,
        revenue=outcomes.revenue * filled,
        sold=outcomes.sold * filled,
        expected=(outcomes.expected - usual) * filled + usual,
        weight=outcomes.weight / filled,
        other_noise=noise,
    )


def sales_by_unit(outcomes: Outcomes) -> UnitSums | None:
    """Return how many sales each cluster or period had for its length. None for smaller units."""
    units = outcomes.units
    if units.exposure is None or units.count > len(units.number) / 20:
        return None
    rows = np.bincount(units.number)
    weight = (units.exposure / rows)[units.number]
    return UnitSums.of(1 / weight, weight, outcomes.arm, outcomes.arms, units.number, 0 * units.span, units.span)
