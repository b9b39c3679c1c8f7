"""What a live test can show of bidders who keep budgets and targets. That depends on whether its arms share them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.bidders.automatic.arms import crossing_share, settled_over_plain
from floorwise.bidders.automatic.scenarios import reactions_left_out
from floorwise.bidders.automatic.settling import model_error
from floorwise.bidders.registry import hides_values
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding
from floorwise.core.words import percent
from floorwise.experiments.reading import Measurement
from floorwise.experiments.units import PERIOD, periods_last_days
from floorwise.replay.campaigns import Campaigns

MAY_CROSS = 0.1  # of the spending may cross between clusters


def for_all_traffic(measured: Measurement, floors: Floats) -> Measurement:
    """Correct a test whose arms share their bidders by the settled replay. ``floors`` are those that ran."""
    problem = measured.assignment.problem
    outcomes = measured.outcomes
    units = outcomes.units
    campaigns = problem.campaigns
    if campaigns is None or (units.name == PERIOD and periods_last_days(problem, units)):
        return measured
    if units.are_fixed:
        return _noting(measured, crossing(crossing_share(problem, outcomes.arm)))
    if hides_values(problem):
        return _noting(measured, reactions_left_out(campaigns))
    known = _corrected(measured, campaigns, floors) if campaigns.are_known_to_react else measured
    worst = _corrected(measured, campaigns.at_worst(), floors) if campaigns.may_react else known
    template = (
        "The arms share bidders who react to {floors}, so their plain difference of {plain} is not what all traffic "
        "would earn. Once bidders have settled, a model puts that at {settled}. Only a switchback or a budget split "
        "measures it."
    )
    lifts = dict.fromkeys(percent(reading.test.lift) for reading in (worst, known))
    values = {"plain": percent(measured.test.lift), "settled": " to ".join(lifts)}
    always_wins = min(reading.least_gain for reading in (measured, known, worst)) > 0
    return _noting(known, Finding("shared-bidders", template, values, allows="adopt" if always_wins else "experiment"))


def _noting(measured: Measurement, finding: Finding) -> Measurement:
    return replace(measured, findings=[*measured.findings, finding])


def crossing(share: float) -> Finding:
    """Return the finding on clusters between which this share of the spending crosses."""
    template = (
        "{share:.0%} of the campaigns' spending crosses between the arms. So much of their reaction is not measured."
    )
    return Finding(
        "clusters-share-bidders", template, {"share": share}, allows="experiment" if share > MAY_CROSS else "adopt"
    )


def _corrected(measured: Measurement, campaigns: Campaigns, floors: Floats) -> Measurement:
    outcomes = measured.outcomes
    ratios = settled_over_plain(measured.assignment.problem, campaigns, floors, outcomes.arm, outcomes.arms)
    # Each arm's mean moves, and its spread stays.
    weights = np.maximum(np.bincount(outcomes.arm, outcomes.weight, outcomes.arms), 1e-300)
    means = np.bincount(outcomes.arm, outcomes.weight * outcomes.revenue, outcomes.arms) / weights
    doubt = np.array([model_error(ratio, ratios[measured.assignment.base]) / 2 for ratio in ratios]) ** 2
    revenue = outcomes.revenue + (means * (ratios - 1))[outcomes.arm]
    noise = doubt if outcomes.other_noise is None else doubt + outcomes.other_noise
    return replace(measured, outcomes=replace(outcomes, revenue=revenue, other_noise=noise))
