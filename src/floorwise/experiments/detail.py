"""A live test by day and by segment, and the floors that it points to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.figures.segments import Segments
from floorwise.core.results import UNLISTED
from floorwise.experiments.measurement import Measurement
from floorwise.experiments.measuring import SAMPLE_RATIO_MISMATCH
from floorwise.experiments.response import propose_floors
from floorwise.policy.changes import Change, changes
from floorwise.policy.rules import RuleTable

# The most that a result lists.
_MOST_SEGMENTS = 12
_MOST_DAYS = 100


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


def break_down(measured: Measurement, plan: list[RuleTable] | None, by: str | None) -> LiveDetail:
    """Break a test down by day and by segment, and with a plan that really ran, propose the next floors."""
    problem = measured.assignment.problem
    detail = LiveDetail(days=_by_day(measured))

    priced_on = [name for table in plan or () for name in table.used]
    segments = Segments.of(problem, _MOST_SEGMENTS, by, priced_on)
    if segments:
        detail = replace(detail, segment_column=segments.column, segments=_by_segment(measured, segments))

    if plan is None:
        return detail
    floored = [table for table in plan if table.name != CONTROL]
    has_control = len(floored) < measured.outcomes.arm_count
    ran_as_planned = all(finding.code != SAMPLE_RATIO_MISMATCH for finding in measured.findings)
    if has_control and ran_as_planned:
        tested, proposal = propose_floors(floored, problem, measured.outcomes)
        detail = replace(detail, next_floors=changes(tested, proposal), proposal=proposal)
    return detail


def _by_segment(measured: Measurement, segments: Segments) -> list[dict[str, Any]]:
    """Compare the arms in each segment, with intervals that hold for all segments together."""
    outcomes = measured.outcomes
    z = outcomes.critical_value(measured.alpha / len(segments.names))
    segment = segments.index(measured.assignment.problem)
    results = []
    for number, name in enumerate(segments.names):
        rows = segment == number
        if rows.any():
            arms = measured.compare_arms(outcomes.summarise(rows), measured.assignment.base, z, rows)
            results.append({"segment": name, "arms": arms})
    return results


def _by_day(measured: Measurement) -> list[dict[str, Any]]:
    """Return each arm's lift over the control as it stood after each day, or after some days of a long test."""
    problem = measured.assignment.problem
    outcomes = measured.outcomes
    span = outcomes.units.span
    if problem.time is None or problem.auctions.day is None:
        return []

    ends_span = np.diff(span, append=-1) != 0
    ends_day = np.diff(problem.auctions.day, append=-1) != 0
    last_rows = np.flatnonzero(ends_span & ends_day).tolist()
    stride = 1 + len(last_rows) // (_MOST_DAYS + 1)
    shown = sorted(last_rows[::-stride])  # counted from the end, so that the last day is among them

    days = []
    for last in shown:
        z = outcomes.critical_value(measured.alpha, part=(last + 1) / len(problem))
        summary = measured.summary.until(int(span[last]))
        arms = measured.compare_arms(summary, base=0, z=z, rows=slice(last + 1))
        days.append({"day": str(problem.time[last].astype("M8[D]")), "arms": arms})
    return days
