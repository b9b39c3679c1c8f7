"""Sizing the arms of a live test."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.findings import Finding
from floorwise.core.prices import as_money
from floorwise.experiments.outcomes import SMALLEST_TEST, TIGHTEST_DAYS, expected_revenue
from floorwise.experiments.sequences import ALPHA, auctions_to_see
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm, draws
from floorwise.policy.policy import within_terms
from floorwise.policy.rules import RuleTable
from floorwise.replay.paired import MIN_AUCTIONS, Estimate, PairedReplay
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Priced, Replay, for_all

SLOW_DAYS = 60
SLOW_TEST = Finding("slow-test", "This test is slow. Raise --max-loss or --lift, or try fewer --multiples.")
OUT_OF_REACH = "test-out-of-reach"
_INSTEAD = (
    "To see a lift of {lift:.0%}, this test needs {needed:,} {auctions}, and the whole log has {logged:,}. So it "
    "cannot be done. Instead, vary {floors} at random within your usual range, and fit again as results come in. "
    "For a sale, `floorwise catalogue --vary` draws them."
)
KINDS = ("auction", "switchback", "cluster", "budget-split")


@dataclass(frozen=True)
class PlannedArm:
    """An arm's share of traffic, and the most of its revenue that it is likely to lose if nobody reacts."""

    name: str
    share: float
    worst_loss: float


@dataclass(frozen=True)
class Plan:
    """A live test.

    Attributes
    ----------
    auctions_needed, days_needed
        In all arms together, to see the candidate gain ``lift`` four times in five.
    worst_loss, worst_cost
        The likely most that the test loses if nobody reacts: as a share of all revenue, and in money over its length.
    design, recommended : str
        What draws the arms, and what the log suggests.
    schedule : list
        Unless auctions draw them: which arm runs when or where, as rows under a header.
    """

    tables: list[RuleTable]
    arms: list[PlannedArm]
    lift: float
    auctions_needed: int | None
    days_needed: int | None
    worst_loss: float
    worst_cost: float
    currency: str | None
    price_unit: str | None
    warnings: list[Notice]
    design: str = "auction"
    recommended: str = "auction"
    schedule: Sequence[Sequence[object]] = ()

    @property
    def is_out_of_reach(self) -> bool:
        """Whether it needs more auctions than there will be."""
        return any(warning.code == OUT_OF_REACH for warning in self.warnings)


@dataclass(frozen=True)
class Design:
    """What a user asks of a test.

    Attributes
    ----------
    max_loss, lift : float
        The most that it may lose, and the lift that it should be able to see.
    multiples : list of float
        The multiples of the candidate to try too. The default depends on how plentiful such auctions are.
    control : float
        The share with no floor, beside current floors. It is smaller only if it would cost too much.
    kind, unit, seed
        What draws the arms; for clusters, their column; and the seed of those draws.
    """

    max_loss: float = 0.02
    lift: float = 0.02
    multiples: Sequence[float] | None = None
    control: float = 0.05
    kind: str = "auction"
    unit: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError("bad-option", f"There is no design {self.kind!r}. {suggestion(self.kind, KINDS)}")
        if self.unit and self.kind != "cluster":
            raise InputError("bad-option", "--unit names the clusters of --design cluster. Pass that, or leave it out.")
        if self.multiples and self.kind != "auction":
            raise InputError("bad-option", f"--design {self.kind} has just two arms. Leave out --multiples.")
        for option, value in (("max-loss", self.max_loss), ("lift", self.lift)):
            if not 1e-5 <= value <= 1:
                raise InputError("bad-option", f"--{option} is {value}. Write a fraction, such as 0.02 for 2%.")
        if self.multiples and (len(self.multiples) > 8 or not all(0 < factor < math.inf for factor in self.multiples)):
            raise InputError("bad-option", "--multiples takes up to 8 numbers above 0, such as 0.75,1.25.")


def plan_test(candidate: RuleTable, current: RuleTable | None, problem: Problem, design: Design) -> Plan:
    """Give the arms as much traffic as ``max_loss`` allows. With no ``current`` floors, the control keeps the rest."""
    volume = problem.stated.volume
    seller = problem.seller
    multiples = volume.multiples if design.multiples is None else design.multiples
    tests = [
        within_terms(as_arm(candidate, CANDIDATE, multiple), seller) for multiple in dict.fromkeys([1.0, *multiples])
    ]
    kept = [] if current is None else [as_arm(current, CURRENT)]
    least = seller.least(problem.columns)
    today = (
        priced_by(kept[0], problem)
        if kept
        else for_all(np.maximum(volume.control_floors(problem.auctions.floors), least))[0]
    )
    replay = replay_under(today, problem)
    losses = [likely_loss(replay, table, today, problem) for table in tests]
    control_loss = likely_loss(replay, within_terms(RuleTable.constant(0.0), seller), today, problem) if kept else 0.0
    findings = []
    if not kept and (today.floors > least).any():
        template = (
            "Give the {auctions} in the control the reserve that they would have had anyway. The file's 0 stands for "
            "that."
        )
        findings.append(Finding("control-as-today", template))
    while (shares := _shares(losses, control_loss if kept else None, design.max_loss, design.control)) is None:
        if len(tests) == 1:
            raise InputError(
                "limits-conflict",
                f"If nobody reacts, these floors may lose {losses[0]:.0%} of their arm's revenue, and the control "
                f"{control_loss:.0%} of its own. Even the smallest arms then lose over {design.max_loss:g}. Raise "
                "--max-loss.",
            )
        dearest = 1 + int(np.argmax(losses[1:]))
        findings.append(
            Finding("arm-dropped", "{arm} does not fit within --max-loss.", {"arm": tests.pop(dearest).name})
        )
        losses.pop(dearest)
    tables = [table.changed(share=share) for table, share in zip([*tests, *kept], shares.tolist(), strict=False)]
    costs = [*losses, *(0.0 for _ in kept), control_loss]
    names = [*(table.name for table in tables), CONTROL]
    arms = [PlannedArm(*arm) for arm in zip(names, shares.round(6).tolist(), costs, strict=True)]

    revenue = replay.outcome(today.reserves).earned
    comparisons = len(tables) + len(tests) * len(kept)
    needed = auctions_needed(problem, revenue, design.lift, shares[[0, len(tests)]], comparisons)
    daily = daily_auctions(problem)
    days = math.ceil(needed / daily) if daily else None
    if volume.is_out_of_reach(needed, len(problem), days):
        values = {"lift": design.lift, "needed": needed, "logged": len(problem)}
        findings.append(Finding(OUT_OF_REACH, _INSTEAD, values))
    elif days and days > SLOW_DAYS:
        findings.append(SLOW_TEST)
    worst_loss = float(shares @ costs)
    money_each = as_money(float(revenue.mean() * problem.auctions.weights.mean()), problem.price_unit)
    worst_cost = worst_loss * money_each * (days * daily if days and daily else needed)
    warnings = [finding.notice(problem.words) for finding in findings]
    return Plan(
        tables, arms, design.lift, needed, days, worst_loss, worst_cost, problem.currency, problem.price_unit, warnings
    )


def replay_under(today: Priced, problem: Problem) -> Replay:
    """Return the auctions that ran under today's floors, if those are enough. Bids made under others are no guide."""
    replay = Replay.of(problem)
    usual = np.isclose(problem.auctions.floors, today.floors, rtol=1e-3)
    return replace(replay, weight=replay.weight * usual) if usual.sum() >= MIN_AUCTIONS else replay


def likely_loss(replay: Replay, table: RuleTable, today: Priced, problem: Problem) -> float:
    """Return the low end of a table's lift over today's floors, as a loss."""
    interval = Estimate.of(PairedReplay(replay, [priced_by(table, problem)], [today])).interval
    if interval is None:
        raise InputError("empty-log", f"The current floors earn nothing in {problem.name}. Check --against.")
    return max(-interval[0], 0.0)


def daily_auctions(problem: Problem) -> float | None:
    """Return how many auctions a day has, if the log has times."""
    days = 0.0 if problem.time is None else float(np.ptp(problem.auctions.timestamps)) / DAY
    return len(problem) / problem.sample_share / max(days, 1 / 24) if days else None


def auctions_needed(problem: Problem, revenue: Floats, lift: float, shares: Floats, comparisons: int) -> int:
    """Return the auctions, in all arms, that show the lift between two arms with these ``shares``."""
    variance = (revenue - expected_revenue(problem, revenue)).var() / revenue.mean() ** 2 * (1 / shares).sum()
    daily = daily_auctions(problem)
    tightest_at = max(TIGHTEST_DAYS * daily, SMALLEST_TEST) if daily else len(problem)
    needed = auctions_to_see(lift, variance, tightest_at, ALPHA / comparisons)
    return math.ceil(max(needed, problem.stated.volume.fewest_in_arm / shares.min()))


def _shares(losses: list[float], control_loss: float | None, budget: float, control: float) -> Floats | None:
    """Return the largest shares that Prebid can draw within the budget: the tests', the current's, the control's.

    For a given cost, variance is least with shares in inverse proportion to the root of each arm's loss.
    """
    costs = np.array([*losses, 0.0] if control_loss is None else [*losses, 0.0, control_loss])
    appetite = np.array([2.0, *[1.0] * (len(losses) - 1)]) / np.sqrt(np.array(losses) + 0.02)
    control = 0.0 if control_loss is None else max(min(control, budget / 2 / (control_loss or 1e-9)), 0.01)
    for scale in np.geomspace(0.2, 1e-4, 300):
        tests = np.maximum(scale * appetite, 0.002).tolist()
        rest = sum(tests) + control
        if 1 - rest >= tests[0] and rest >= 0.005:
            real = draws(tests if control_loss is None else [*tests, 1 - rest])
            if (real @ costs).max() <= budget:
                return real[0]
    return None
