"""Tests that measure the whole effect of floors on bidders who react: a switchback, clusters, and a budget split.

Each has two arms of equal size: the candidate, and what runs today.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from floorwise.auction.auctions import CONTROL
from floorwise.bidders.automatic.arms import crossing_share
from floorwise.bidders.automatic.settling import ReactingMarket
from floorwise.bidders.registry import hides_values
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import BIDDER, Categories
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.experiments.clusters import FEWEST_UNITS
from floorwise.experiments.outcomes import LOOKS_AT_FIXED_UNITS, TIGHTEST_PERIODS, TINY
from floorwise.experiments.plan import (
    SLOW_DAYS,
    SLOW_TEST,
    Design,
    Plan,
    PlannedArm,
    auctions_needed,
    daily_auctions,
    likely_loss,
    money_per_auction,
    plan_test,
    replay_under,
)
from floorwise.experiments.reactions import MAX_CROSSING, crossing_finding
from floorwise.experiments.sequences import ALPHA, POWER_Z, Contrast, auctions_to_see
from floorwise.experiments.timeline import on_weekend
from floorwise.experiments.units import AUCTION
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm
from floorwise.policy.rules import RuleTable
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem

_SHORTEST_TEST = 7  # days
_LONGEST_SCHEDULE = 364  # days
_VARIANCE_OF_HALVES = 4  # a difference between two halves has this many times the variance of the whole's mean

_DEFAULT_DAILY_SPREAD = 0.05  # of a day's mean revenue, relative, in a log too short to show it
_FEWEST_DAYS_FOR_SPREAD = 6
_EXTRA_PAIRS = 2  # of periods, to make up for Student's t
_FEWEST_PAIRS = 7

_FEWEST_CLUSTERS = 8  # for a column to be recommended

Schedule = Sequence[Sequence[object]]


class Arrangement(NamedTuple):
    """The days that a design takes, if that can be told; the rows of its schedule, under a header; and warnings.

    ``auctions`` is how many it takes, where that is known and the days are not.
    """

    days: int | None
    schedule: Schedule
    findings: list[Finding]
    auctions: int | None = None


@dataclass(frozen=True)
class TwoArms:
    """What a design is made from: the log, what each auction earns today, the arms' names, and the user's wishes."""

    problem: Problem
    revenue: Floats
    names: tuple[str, str]
    design: Design

    def draw_in_pairs(self, count: int) -> list[str]:
        """Return arms for so many units, by matched pairs: each two in a row get one of each, in a random order."""
        flips = np.random.default_rng(self.design.seed).integers(2, size=(count + 1) // 2)
        arms = np.column_stack([flips, 1 - flips]).ravel()
        return [self.names[arm] for arm in arms[:count]]

    @property
    def day(self) -> Ints:
        """Each auction's day."""
        day = self.problem.auctions.day
        if day is None:
            raise InputError("missing-column", f"--design {self.design.kind} needs the auctions' times. Pass --time.")
        return day


def _arrange_switchback(arms: TwoArms) -> Arrangement:
    """Lay out a test in which all traffic runs one arm for a period."""
    period_days = 2 if arms.problem.campaigns else 1  # bidders who react take the first day to settle
    variance = _VARIANCE_OF_HALVES * _daily_spread(arms) ** 2
    needed = auctions_to_see(arms.design.lift, variance, TIGHTEST_PERIODS, ALPHA)  # in periods
    periods = 2 * max(math.ceil(needed / 2) + _EXTRA_PAIRS, _FEWEST_PAIRS)

    scheduled = min(periods, _LONGEST_SCHEDULE // period_days)
    edges = arms.day.max() + 1 + period_days * np.arange(scheduled + 1)
    times = [f"{edge}T00:00:00Z" for edge in edges.astype("M8[D]")]
    rows = [[start, end, arm] for (start, end), arm in zip(pairwise(times), arms.draw_in_pairs(scheduled), strict=True)]
    return Arrangement(periods * period_days, [["start", "end", "arm"], *rows], [])


def _daily_spread(arms: TwoArms) -> float:
    """Return the coefficient of variation of a day's mean revenue, within weekdays and within weekends."""
    days, day = np.unique(arms.day, return_inverse=True)
    counts = np.bincount(day)
    is_whole = counts > np.median(counts) / 2
    means = (np.bincount(day, arms.revenue) / counts)[is_whole]
    if len(means) < _FEWEST_DAYS_FOR_SPREAD:
        return _DEFAULT_DAILY_SPREAD

    stratum = on_weekend(days)[is_whole].astype(np.int64)
    stratum_means = np.bincount(stratum, means) / np.maximum(np.bincount(stratum), 1)
    residuals = means - stratum_means[stratum]
    return math.sqrt(residuals @ residuals / (len(means) - 2)) / means.mean()


def _arrange_clusters(arms: TwoArms) -> Arrangement:
    """Lay out a test in which each value of a column runs one arm.

    Values of like revenue are paired, and each is compared with its own past.
    """
    problem = arms.problem
    name = arms.design.unit or _find_cluster_column(problem)
    if name is None:
        raise InputError("missing-column", "--design cluster needs the column whose values draw the arms. Pass --unit.")
    labels = problem.columns.categories(name).compacted()
    count = len(labels.levels)
    if count < 2 * FEWEST_UNITS:
        raise InputError("bad-option", f"The column {name!r} has {count} values, and a test needs {2 * FEWEST_UNITS}.")

    # Tables by cluster and day. Their first row, of auctions that lack a value, is dropped.
    day = np.unique(arms.day, return_inverse=True)[1]
    days = int(day.max()) + 1
    cell = (labels.codes + 1) * days + day
    money = np.bincount(cell, arms.revenue, (count + 1) * days).reshape(-1, days)[1:]
    sizes = np.bincount(cell, minlength=(count + 1) * days).reshape(-1, days)[1:]

    richest_first = np.argsort(-money.sum(axis=1), kind="stable")
    rows = [
        [labels.levels[cluster], arm] for cluster, arm in zip(richest_first, arms.draw_in_pairs(count), strict=True)
    ]
    findings = [crossing_finding(crossing_share(problem, labels.codes + 1))] if problem.campaigns else []
    return Arrangement(_days_for_clusters(money, sizes, arms.design.lift), [[name, "arm"], *rows], findings)


def _days_for_clusters(money: np.ndarray, sizes: np.ndarray, lift: float) -> int | None:
    """Return the days that show the lift, given revenue and auctions by cluster and day. None if no number does.

    With v the variance of one day's lift, a test of n days that is compared with a past of m has v / n + v / m.
    """
    count, past_days = money.shape
    # Each cluster is expected to earn its own mean, at each day's prices.
    expected = sizes * (money.sum(axis=1) / sizes.sum(axis=1))[:, None]
    expected *= money.sum(axis=0) / np.maximum(expected.sum(axis=0), TINY)
    squares = ((money - expected) ** 2).sum()
    daily_variance = _VARIANCE_OF_HALVES * squares * past_days / max(past_days - 1, 1) * past_days / money.sum() ** 2

    z = float(-ndtri(ALPHA / 2 / LOOKS_AT_FIXED_UNITS))
    _, student_t = Contrast(0.0, 1.0, count - 2).interval(z)
    allowed_variance = (lift / (student_t + POWER_Z)) ** 2
    left_for_the_test = allowed_variance - daily_variance / past_days
    if left_for_the_test > 0 and past_days > 1:
        return max(math.ceil(daily_variance / left_for_the_test), _SHORTEST_TEST)
    return None


def _arrange_budget_split(arms: TwoArms) -> Arrangement:
    """Lay out a test in which auctions draw their arm, and each campaign has half its budget and a pacer in each.

    The design is that of Liu, Mao and Kang (arXiv 2012.08724).
    """
    problem = arms.problem
    bidder = problem.auctions.bids.bidder
    if bidder is None:
        raise InputError("missing-column", "--design budget-split needs each bid's campaign. Pass --bidder.")
    needed = auctions_needed(problem, arms.revenue, arms.design.lift, shares=np.array([0.5, 0.5]), comparisons=1)
    daily = daily_auctions(problem)
    rows: Schedule = [[name, arm, 0.5] for name in bidder.compacted().levels for arm in arms.names]
    schedule = [[BIDDER, "arm", "budget_share"], *rows]
    if not daily:
        return Arrangement(None, schedule, [], auctions=needed)
    # Campaigns take some days to settle, and those count for little.
    return Arrangement(max(math.ceil(needed / daily), _SHORTEST_TEST), schedule, [])


_ARRANGE: dict[str, Callable[[TwoArms], Arrangement]] = {
    "switchback": _arrange_switchback,
    "cluster": _arrange_clusters,
    "budget-split": _arrange_budget_split,
}


def _find_cluster_column(problem: Problem) -> str | None:
    """Return a feature with enough values, between which campaigns hardly cross."""
    if not problem.auctions.bids.bidder:
        return None
    for name in problem.audit.features:
        labels = problem.columns.column(name)
        has_enough = isinstance(labels, Categories) and len(labels.levels) >= _FEWEST_CLUSTERS
        if has_enough and crossing_share(problem, problem.columns.categories(name).codes + 1) <= MAX_CROSSING:
            return name
    return None


def _recommend_design(problem: Problem) -> str:
    """Return the quickest design that shows the whole effect, of those that ask nothing of the seller's pacing."""
    if problem.campaigns is None:
        return AUCTION
    return "cluster" if _find_cluster_column(problem) else "switchback"


def plan_design(candidate: RuleTable, current: RuleTable | None, problem: Problem, design: Design) -> Plan:
    """Plan a test of any design, and say which design the log suggests."""
    if design.kind == AUCTION:
        plan = plan_test(candidate, current, problem, design)
    else:
        plan = _plan_two_arms(candidate, current, problem, design)

    recommended = _recommend_design(problem)
    warnings = list(plan.warnings)
    if design.kind == AUCTION and recommended != AUCTION:
        template = (
            "Bidders react to {floors}, or seem to. Arms that are split by {auction} share them, so such a test cannot "
            "show the whole effect. Pass --design {best}, or --design budget-split if you run the campaigns' pacing."
        )
        warnings.append(Finding("other-design", template, {"best": recommended}).notice(problem.words))
    return replace(plan, recommended=recommended, warnings=warnings)


def _plan_two_arms(candidate: RuleTable, current: RuleTable | None, problem: Problem, design: Design) -> Plan:
    """Plan a switchback, a test of clusters or a budget split."""
    tested = as_arm(candidate, CANDIDATE)
    tables = [tested] if current is None else [tested, as_arm(current, CURRENT)]
    base_name = tables[1].name if current else CONTROL
    today = priced_by(current or RuleTable.constant(0.0), problem)
    replay = replay_under(today, problem)

    # These designs let bidders react in full, so the loss is the worse of the plain replay's and the settled one's.
    loss = likely_loss(replay, tested, today, problem)
    if problem.campaigns and not hides_values(problem):
        market = ReactingMarket.of(problem, problem.campaigns.at_worst())
        settled_new = market.settle([priced_by(tested, problem)]).takings.earned[0]
        settled_today = market.settle([today]).takings.earned[0]
        loss = max(loss, 1 - settled_new / settled_today)
    worst_loss = loss / 2
    if worst_loss > design.max_loss:
        raise InputError(
            "limits-conflict",
            f"These floors may lose {loss:.1%}, and this design gives them half the traffic. Raise --max-loss.",
        )

    revenue = replay.outcome(today.reserves).earned
    arrangement = _ARRANGE[design.kind](TwoArms(problem, revenue, (tested.name, base_name), design))
    auctions = arrangement.auctions or round((arrangement.days or 0) * (daily_auctions(problem) or 0))
    findings = list(arrangement.findings)
    is_endless = arrangement.days is None and arrangement.auctions is None
    if is_endless or (arrangement.days or 0) > SLOW_DAYS:
        findings.append(SLOW_TEST)
    return Plan(
        tables=[table.changed(share=0.5) for table in tables],
        arms=[PlannedArm(tested.name, 0.5, loss), PlannedArm(base_name, 0.5, 0.0)],
        lift=design.lift,
        auctions_needed=auctions or None,
        days_needed=arrangement.days,
        worst_loss=worst_loss,
        worst_cost=worst_loss * money_per_auction(problem, revenue) * auctions,
        currency=problem.currency,
        price_unit=problem.price_unit,
        warnings=[finding.notice(problem.words) for finding in findings],
        design=design.kind,
        schedule=arrangement.schedule,
    )
