"""A live test by day and by segment, and the floors that it points to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.figures.segments import Segments
from floorwise.core.results import UNLISTED
from floorwise.experiments.measuring import SPLIT_MISMATCH
from floorwise.experiments.reading import Measurement
from floorwise.experiments.response import next_floors
from floorwise.policy.changes import Change, changes
from floorwise.policy.rules import RuleTable

_SEGMENTS = 12  # the most that a result lists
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


def detail_of(measured: Measurement, plan: list[RuleTable] | None, by: str | None) -> LiveDetail:
    """Break a test down by day and by segment, and with a plan that really ran, propose the next floors."""
    problem = measured.assignment.problem
    detail = LiveDetail(days=_days(measured))
    if segments := Segments.of(problem, _SEGMENTS, by, [name for table in plan or () for name in table.used]):
        detail = replace(detail, segment_column=segments.column, segments=_by_segment(measured, segments))
    plan = plan and [table for table in plan if table.name != CONTROL]
    has_control = plan is not None and len(plan) < measured.outcomes.arms
    if plan is not None and has_control and all(finding.code != SPLIT_MISMATCH for finding in measured.findings):
        tested, proposal = next_floors(plan, problem, measured.outcomes)
        detail = replace(detail, next_floors=changes(tested, proposal), proposal=proposal)
    return detail


def _by_segment(measured: Measurement, segments: Segments) -> list[dict[str, Any]]:
    outcomes = measured.outcomes
    errors = outcomes.errors(measured.alpha / len(segments.names))
    index = segments.index(measured.assignment.problem)
    return [
        {"segment": name, "arms": measured.compared(outcomes.summary(rows), measured.assignment.base, errors, rows)}
        for at, name in enumerate(segments.names)
        if (rows := index == at).any()
    ]


def _days(measured: Measurement) -> list[dict[str, Any]]:
    """Return each arm's lift over the control as it stood after each day, or after some days of a long test."""
    problem = measured.assignment.problem
    outcomes = measured.outcomes
    span = outcomes.units.span
    if problem.time is None or problem.auctions.day is None:
        return []
    ends = np.flatnonzero((np.diff(span, append=-1) != 0) & (np.diff(problem.auctions.day, append=-1) != 0)).tolist()
    days = []
    for end in reversed(ends[:: -(1 + len(ends) // (_MOST_DAYS + 1))]):
        errors = outcomes.errors(measured.alpha, (end + 1) / len(problem))
        arms = measured.compared(measured.summary.until(int(span[end])), 0, errors, slice(end + 1))
        days.append({"day": str(problem.time[end].astype("M8[D]")), "arms": arms})
    return days
