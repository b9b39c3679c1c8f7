"""Tests that measure the whole effect of floors on bidders who react: a switchback, clusters, and a budget split.

Each has two arms of equal size: the candidate, and what runs today.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
from floorwise.core.prices import as_money
from floorwise.experiments.clusters import FEWEST_UNITS
from floorwise.experiments.outcomes import TIGHTEST_PERIODS
from floorwise.experiments.plan import (
    SLOW_DAYS,
    SLOW_TEST,
    Design,
    Plan,
    PlannedArm,
    auctions_needed,
    daily_auctions,
    likely_loss,
    plan_test,
    replay_under,
)
from floorwise.experiments.reactions import MAY_CROSS, crossing
from floorwise.experiments.sequences import ALPHA, POWER, Contrast, auctions_to_see
from floorwise.experiments.units import AUCTION, on_weekend
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm
from floorwise.policy.rules import RuleTable
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem

_FEARED_SPREAD = 0.05  # of a day's revenue for each auction, in a log too short to show it
_LONGEST_SCHEDULE = 364  # days
_FEWEST_CLUSTERS = 8
Schedule = Sequence[Sequence[object]]


class Arrangement(NamedTuple):
    """What a design takes, if that can be told; the rows of its schedule, under a header; and warnings."""

    days: int | None
    schedule: Schedule
    findings: list[Finding]


@dataclass(frozen=True)
class TwoArms:
    """What a design is made from: the log, what each auction earns today, the arms' names, and the user's wishes."""

    problem: Problem
    revenue: Floats
    names: tuple[str, str]
    design: Design

    def in_pairs(self, count: int) -> list[str]:
        """Return arms for so many units, of which each two in a row get one of each, in a random order."""
        flips = np.random.default_rng(self.design.seed).integers(2, size=(count + 1) // 2)
        return [self.names[arm] for arm in np.column_stack([flips, 1 - flips]).ravel()[:count]]

    @property
    def day(self) -> Ints:
        """Each auction's day."""
        day = self.problem.auctions.day
        if day is None:
            raise InputError("missing-column", f"--design {self.design.kind} needs the auctions' times. Pass --time.")
        return day


def switchback(arms: TwoArms) -> Arrangement:
    """All traffic runs one arm for a period. Among bidders who react, its first day is for settling."""
    length = 2 if arms.problem.campaigns else 1
    days, day = np.unique(arms.day, return_inverse=True)
    counts = np.bincount(day)
    usual = counts > np.median(counts) / 2
    means = (np.bincount(day, arms.revenue) / counts)[usual]
    is_weekend = on_weekend(days)[usual].astype(np.int64)
    left = means - (np.bincount(is_weekend, means) / np.maximum(np.bincount(is_weekend), 1))[is_weekend]
    spread = math.sqrt(left @ left / (len(means) - 2)) / means.mean() if len(means) >= 6 else _FEARED_SPREAD
    needed = auctions_to_see(arms.design.lift, 4 * spread**2, TIGHTEST_PERIODS, ALPHA)
    periods = 2 * max(math.ceil(needed / 2) + 2, 7)  # two more pairs, for Student's t
    starts = days[-1] + 1 + length * np.arange(min(periods, _LONGEST_SCHEDULE // length) + 1)
    times = [f"{start}T00:00:00Z" for start in starts.astype("M8[D]")]
    rows = zip(times, times[1:], arms.in_pairs(len(times) - 1), strict=False)
    return Arrangement(periods * length, [["start", "end", "arm"], *([*row] for row in rows)], [])


def clusters(arms: TwoArms) -> Arrangement:
    """Each value of a column runs one arm.

    Values of like revenue are paired, and each is compared with its own past.
    """
    problem = arms.problem
    name = arms.design.unit or best_clusters(problem)
    if name is None:
        raise InputError("missing-column", "--design cluster needs the column whose values draw the arms. Pass --unit.")
    labels = problem.columns.categories(name).compacted()
    count = len(labels.levels)
    if count < 2 * FEWEST_UNITS:
        raise InputError("bad-option", f"The column {name!r} has {count} values, and a test needs {2 * FEWEST_UNITS}.")
    day = np.unique(arms.day, return_inverse=True)[1]
    days = int(day.max()) + 1
    money, sizes = (
        np.bincount((labels.codes + 1) * days + day, values, (count + 1) * days).reshape(-1, days)[1:]
        for values in (arms.revenue, None)
    )
    expected = sizes * (money.sum(axis=1) / sizes.sum(axis=1))[:, None]
    expected *= money.sum(axis=0) / np.maximum(expected.sum(axis=0), 1e-300)
    of_a_day = 4 * ((money - expected) ** 2).sum() * days / max(days - 1, 1) * days / money.sum() ** 2
    reach = Contrast(0.0, 1.0, count - 2).interval(float(-ndtri(ALPHA / 8)))[1] + POWER
    room = (arms.design.lift / reach) ** 2 - of_a_day / days
    order = np.argsort(-money.sum(axis=1), kind="stable")
    rows = zip((labels.levels[at] for at in order), arms.in_pairs(count), strict=True)
    findings = [crossing(crossing_share(problem, labels.codes + 1))] if problem.campaigns else []
    needed = max(math.ceil(of_a_day / room), 7) if room > 0 and days > 1 else None
    return Arrangement(needed, [[name, "arm"], *map(list, rows)], findings)


def budget_split(arms: TwoArms) -> Arrangement:
    """Auctions draw their arm, and each campaign runs as two, with half its budget and a pacer of its own in each."""
    problem = arms.problem
    bidder = problem.auctions.bids.bidder
    if bidder is None:
        raise InputError("missing-column", "--design budget-split needs each bid's campaign. Pass --bidder.")
    needed = auctions_needed(problem, arms.revenue, arms.design.lift, np.array([0.5, 0.5]), 1)
    daily = daily_auctions(problem)
    rows: Schedule = [[name, arm, 0.5] for name in bidder.compacted().levels for arm in arms.names]
    # Campaigns take some days to settle, and those count for little.
    return Arrangement(
        max(math.ceil(needed / daily), 7) if daily else None, [[BIDDER, "arm", "budget_share"], *rows], []
    )


DESIGNS: dict[str, Callable[[TwoArms], Arrangement]] = {
    "switchback": switchback,
    "cluster": clusters,
    "budget-split": budget_split,
}


def best_clusters(problem: Problem) -> str | None:
    """Return a feature with enough values, between which campaigns hardly cross."""
    for name in problem.audit.features if problem.auctions.bids.bidder else ():
        labels = problem.columns.column(name)
        has_enough = isinstance(labels, Categories) and len(labels.levels) >= _FEWEST_CLUSTERS
        if has_enough and crossing_share(problem, problem.columns.categories(name).codes + 1) <= MAY_CROSS:
            return name
    return None


def recommended(problem: Problem) -> str:
    """Return the quickest design that shows the whole effect, of those that ask nothing of the seller's pacing."""
    if problem.campaigns is None:
        return AUCTION
    return "cluster" if best_clusters(problem) else "switchback"


def plan_design(candidate: RuleTable, current: RuleTable | None, problem: Problem, design: Design) -> Plan:
    """Plan a test of any design."""
    if design.kind == AUCTION:
        return _advised(plan_test(candidate, current, problem, design), problem)
    tables = [as_arm(candidate, CANDIDATE), *([] if current is None else [as_arm(current, CURRENT)])]
    today = priced_by(current or RuleTable.constant(0.0), problem)
    replay = replay_under(today, problem)
    loss = likely_loss(replay, tables[0], today, problem)
    if problem.campaigns and not hides_values(problem):
        market = ReactingMarket.of(problem, problem.campaigns.at_worst())
        new, old = (market.settle([side]).takings.earned[0] for side in (priced_by(tables[0], problem), today))
        loss = max(loss, 1 - new / old)
    if loss / 2 > design.max_loss:
        raise InputError(
            "limits-conflict",
            f"These floors may lose {loss:.1%}, and this design gives them half the traffic. Raise --max-loss.",
        )
    names = (tables[0].name, tables[1].name if current else CONTROL)
    revenue = replay.outcome(today.reserves).earned
    layout = DESIGNS[design.kind](TwoArms(problem, revenue, names, design))
    auctions = round((layout.days or 0) * (daily_auctions(problem) or 0))
    money_each = as_money(float(revenue.mean() * problem.auctions.weights.mean()), problem.price_unit)
    findings = [*layout.findings, *([SLOW_TEST] if (layout.days or math.inf) > SLOW_DAYS else [])]
    plan = Plan(
        tables=[table.changed(share=0.5) for table in tables],
        arms=[PlannedArm(names[0], 0.5, loss), PlannedArm(names[1], 0.5, 0.0)],
        lift=design.lift,
        auctions_needed=auctions or None,
        days_needed=layout.days,
        worst_loss=loss / 2,
        worst_cost=loss / 2 * money_each * auctions,
        currency=problem.currency,
        price_unit=problem.price_unit,
        warnings=[finding.notice(problem.words) for finding in findings],
        design=design.kind,
        schedule=layout.schedule,
    )
    return _advised(plan, problem)


def _advised(plan: Plan, problem: Problem) -> Plan:
    best = recommended(problem)
    template = (
        "Bidders react to {floors}, or seem to. Arms that are split by {auction} share them, so such a test cannot "
        "show the whole effect. Pass --design {best}, or --design budget-split if you run the campaigns' pacing."
    )
    advice = [Finding("other-design", template, {"best": best}).notice(problem.words)]
    return replace(
        plan, recommended=best, warnings=[*plan.warnings, *(advice if plan.design == AUCTION != best else ())]
    )
