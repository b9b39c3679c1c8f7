"""What the floors earned over the control, day by day.

Arms are compared within each day, so neither a change of shares nor one of prices can pass for a gain.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from floorwise.apps.nightly.ad_server import RevenueReport
from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.auction.strategies import STRATEGY
from floorwise.bidders.automatic.arms import settled_over_plain
from floorwise.bidders.automatic.settling import model_error
from floorwise.bidders.registry import hides_values
from floorwise.core.arrays import Mask
from floorwise.core.dates import DAY
from floorwise.core.prices import as_money
from floorwise.core.records import Record
from floorwise.evaluate.live.outcomes import Outcomes, outcome_of
from floorwise.evaluate.live.units import PAGE
from floorwise.policy.arms import CURRENT
from floorwise.pose.problem import Problem

_Z = 1.96
_FEWEST = 30  # auctions of an arm on a day


class ExpectedLift(Record):
    """A table's lift over no floor, if bidders ignore it and if they fully adjust, with the standard error of each."""

    ignore: float
    adjust: float
    error: float

    def at(self, reaction: float) -> float:
        """Return the lift if bidders go this share of the way from ignoring to adjusting."""
        return self.ignore + reaction * (self.adjust - self.ignore)


class ArmDay(Record):
    """An arm's lift over the control on one day, its standard error, and what was expected of it."""

    name: str
    lift: float
    error: float
    own_error: float  # the part of that error which is not the control's
    expected: ExpectedLift | None = None


class Day(Record):
    """One day, counted from 1970. All sums are money.

    Attributes
    ----------
    baseline : float
        What all its auctions would have earned with no floor.
    gain, error : float
        What they earned beyond that, and its standard error.
    exploring_cost : float
        What the control and any test arm would have earned more under the floors in force.
    source : {"bids", "ad-server"}
    model_error : float or None
        If the gain is the settled one: how far off the model of bidders may be. That does not average out over days.
    """

    day: int
    auctions: int
    baseline: float
    gain: float
    error: float
    exploring_cost: float
    source: str
    arms: list[ArmDay]
    model_error: float | None = None


def updated(
    ledger: list[Day], problem: Problem, report: RevenueReport | None, expected: Mapping[str, ExpectedLift]
) -> list[Day]:
    """Return the ledger with the log's new days, and with any day for which more auctions have come in since.

    ``expected`` is by the name of each arm that is running. With a ``report``, a day waits until it is in the report.
    """
    auctions = problem.auctions
    if auctions.arm is None or not auctions.in_arms(CONTROL).any():
        return ledger
    known = {entry.day: entry for entry in ledger}
    days = (auctions.ticks + (report.offset if report else 0)) // DAY
    used = (auctions.arm.codes >= 0) & ~auctions.in_arms(NOT_FLOORED)
    for day, count in zip(*(array.tolist() for array in np.unique(days[used], return_counts=True)), strict=True):
        is_whole = day in known and round(count / problem.sample_share) <= known[day].auctions
        may_be_restated = report is not None and day > days[0]
        if (is_whole and not may_be_restated) or (report and day not in report.days):
            continue
        earlier = {arm.name: arm.expected for arm in known[day].arms if arm.expected} if day in known else {}
        if entry := _day(problem.take(used & (days == day)), day, report, {**expected, **earlier}):
            known[day] = entry
    return [known[day] for day in sorted(known)]


def _day(log: Problem, day: int, report: RevenueReport | None, expected: Mapping[str, ExpectedLift]) -> Day | None:
    assert log.auctions.arm is not None
    arm = log.auctions.arm.compacted()
    outcome = outcome_of(log)
    extra_variance = 1.0
    counts = np.bincount(arm.codes)
    if CONTROL not in arm.levels or len(counts) < 2 or counts[control := arm.levels.index(CONTROL)] < _FEWEST:
        return None
    if report:
        outcome, extra_variance = report.shared_out(log, day, outcome)
    outcomes = Outcomes.of(log, arm.codes.astype(np.int64), len(counts), outcome, PAGE)
    summary = replace(outcomes, units=replace(outcomes.units, span=0 * outcomes.units.span)).by_span()
    mean = summary.mean[0]
    variance = summary.variance[0] * extra_variance
    if mean[control] <= 0:
        return None
    worth = summary.weight[0] * as_money(1 / log.sample_share, log.price_unit)
    floored = worth * (np.arange(len(worth)) != control)
    in_force = max(range(len(worth)), key=lambda at: (arm.levels[at].startswith(CURRENT), worth[at]))
    lifts = mean / mean[control] - 1
    errors = np.sqrt(variance + np.maximum(mean / mean[control], 1) ** 2 * variance[control]) / mean[control]
    lost, doubt = _settling(log, arm.codes == control, lifts[in_force])
    unfloored = worth.sum() * mean[control]
    return Day(
        day=day,
        auctions=round(len(log) / log.sample_share),
        baseline=unfloored * (1 + lost),
        gain=floored @ (mean - mean[control]) - unfloored * lost,
        model_error=None if doubt is None else unfloored * doubt,
        error=math.sqrt(floored**2 @ variance + floored.sum() ** 2 * variance[control]),
        exploring_cost=worth @ (mean[in_force] - mean),
        source="ad-server" if report else "bids",
        arms=[
            ArmDay(
                name=name,
                lift=lifts[at],
                error=errors[at],
                own_error=math.sqrt(variance[at]) / mean[control],
                expected=expected.get(name),
            )
            for at, name in enumerate(arm.levels)
            if at != control and counts[at] >= _FEWEST
        ],
    )


def _settling(log: Problem, is_control: Mask, plain_lift: float) -> tuple[float, float | None]:
    """Return the share that the control would earn more if campaigns settled to it, and the doubt in that."""
    campaigns = log.campaigns
    if campaigns is None or hides_values(log):
        return 0.0, None
    arm = np.where(is_control, 0, 1)
    ends = [
        settled_over_plain(log, own, log.auctions.floors, arm, 1)[0] - 1 for own in (campaigns, campaigns.at_worst())
    ]
    middle = float(np.mean(ends))
    # Strategies that were only inferred may be wrong.
    doubt = model_error(plain_lift - middle, plain_lift) * (2 if STRATEGY not in log.auctions.bids.numbers else 1)
    return middle, float(np.ptp(ends)) / 2 + doubt


def statement(ledger: list[Day], currency: str | None, price_unit: str | None) -> dict[str, Any]:
    """Return the ledger as ``run --json`` prints it: the total, and then each day."""

    def line(days: list[Day]) -> dict[str, Any]:
        gain = sum(day.gain for day in days)
        base = sum(day.baseline for day in days)
        half = _Z * math.hypot(*(day.error for day in days)) + sum(day.model_error or 0.0 for day in days)
        return {
            "auctions": sum(day.auctions for day in days),
            "gain": gain,
            "gain_interval": (gain - half, gain + half),
            "lift": gain / base if base else None,
            "lift_interval": ((gain - half) / base, (gain + half) / base) if base else None,
            "rests_on_model": any(day.model_error is not None for day in days),
            "exploring_cost": sum(day.exploring_cost for day in days),
        }

    days = [{"day": str(np.datetime64(entry.day, "D")), "source": entry.source} | line([entry]) for entry in ledger]
    return {"currency": currency, "price_unit": price_unit, "total": line(ledger), "days": days}
