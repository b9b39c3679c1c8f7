"""Interference between arms, through bidders who keep budgets and targets.

Arms that share a campaign meet the same pacing factor. Their difference is then a tight interval around the wrong
number, since with the floors on all traffic the campaign would bid otherwise. A switchback with long periods and a
budget split avoid that, and clusters do so as far as campaigns stay within them. Other tests are corrected by a model.
"""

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
from floorwise.experiments.measurement import Measurement
from floorwise.experiments.units import has_daylong_periods
from floorwise.replay.campaigns import Campaigns

MAX_CROSSING = 0.1  # the share of spending that may cross between clusters


def allow_for_reactions(measured: Measurement, floors: Floats) -> Measurement:
    """Correct a test whose arms share their bidders by the settled replay. ``floors`` are those that ran."""
    problem = measured.assignment.problem
    outcomes = measured.outcomes
    campaigns = problem.campaigns
    if campaigns is None or has_daylong_periods(problem, outcomes.units):
        return measured
    if outcomes.units.are_fixed:
        return measured.noting([crossing_finding(crossing_share(problem, outcomes.arm))])
    if hides_values(problem):
        return measured.noting([reactions_left_out(campaigns)])

    # The figures allow for the campaigns that are known to react. A winner must also survive all that may.
    known = _correct(measured, campaigns, floors) if campaigns.are_known_to_react else measured
    worst = _correct(measured, campaigns.at_worst(), floors) if campaigns.may_react else known
    template = (
        "The arms share bidders who react to {floors}, so their plain difference of {plain} is not what all traffic "
        "would earn. Once bidders have settled, a model puts that at {settled}. Only a switchback or a budget split "
        "measures it."
    )
    lifts = dict.fromkeys(percent(reading.test.lift) for reading in (worst, known))
    values = {"plain": percent(measured.test.lift), "settled": " to ".join(lifts)}
    always_wins = min(reading.best_lower_bound for reading in (measured, known, worst)) > 0
    finding = Finding("shared-bidders", template, values, allows="adopt" if always_wins else "experiment")
    return known.noting([finding])


def crossing_finding(share: float) -> Finding:
    """Return the finding on clusters between which this share of the spending crosses."""
    template = (
        "{share:.0%} of the campaigns' spending crosses between the arms. So much of their reaction is not measured."
    )
    return Finding(
        "clusters-share-bidders", template, {"share": share}, allows="experiment" if share > MAX_CROSSING else "adopt"
    )


def _correct(measured: Measurement, campaigns: Campaigns, floors: Floats) -> Measurement:
    """Move each arm's mean to what it would be once these campaigns had settled, and add the model's own error."""
    outcomes = measured.outcomes
    assignment = measured.assignment
    ratios = settled_over_plain(assignment.problem, campaigns, floors, outcomes.arm, outcomes.arm_count)

    # A shift, unlike a factor, leaves each arm's spread as it is.
    shifts = outcomes.mean_by_arm(outcomes.revenue) * (ratios - 1)
    revenue = outcomes.revenue + shifts[outcomes.arm]

    # The model's margin of error counts as two standard errors.
    margins = np.array([model_error(ratio, ratios[assignment.base]) for ratio in ratios])
    variance = (margins / 2) ** 2
    if outcomes.extra_variance is not None:
        variance = variance + outcomes.extra_variance
    return replace(measured, outcomes=replace(outcomes, revenue=revenue, extra_variance=variance))
