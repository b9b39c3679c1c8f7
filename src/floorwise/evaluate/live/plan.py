"""Sizing the arms of a live test."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats
from floorwise.core.columns import DAY
from floorwise.core.errors import InputError, Notice
from floorwise.core.prices import as_money
from floorwise.decide.verdict import MIN_AUCTIONS
from floorwise.evaluate.live.outcomes import TIGHTEST_DAYS, expected_revenue, fewest_in_arm, has_few
from floorwise.evaluate.live.sequences import ALPHA, auctions_to_see
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Limits
from floorwise.policy.traffic import draws
from floorwise.read.log import AuctionLog
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.pricing import priced_by
from floorwise.replay.replay import Replay, for_all

MULTIPLES = (0.75, 1.25)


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
    """

    tables: list[RuleTable]
    arms: list[PlannedArm]
    lift: float
    auctions_needed: int
    days_needed: int | None
    worst_loss: float
    worst_cost: float
    currency: str | None
    warnings: list[Notice]


@dataclass(frozen=True)
class Design:
    """What a user asks of a test.

    Attributes
    ----------
    max_loss, lift : float
        The most that it may lose, and the lift that it should be able to see.
    multiples : list of float
        The multiples of the candidate to try too.
    limits : Limits
        Of these, only what an unsold item is worth counts.
    control : float
        The share with no floor, beside current floors. It is smaller only if it would cost too much.
    """

    max_loss: float = 0.02
    lift: float = 0.03
    multiples: Sequence[float] = MULTIPLES
    limits: Limits = field(default_factory=Limits)
    control: float = 0.05

    def __post_init__(self) -> None:
        for option, value in (("max-loss", self.max_loss), ("lift", self.lift)):
            if not 1e-5 <= value <= 1:
                raise InputError("bad-option", f"--{option} is {value}. Write a fraction, such as 0.02 for 2%.")
        if len(self.multiples) > 8 or not all(0 < each < math.inf for each in self.multiples):
            raise InputError("bad-option", "--multiples takes up to 8 numbers above 0, such as 0.75,1.25.")


def plan_test(candidate: RuleTable, current: RuleTable | None, log: AuctionLog, design: Design) -> Plan:
    """Give the arms as much traffic as ``max_loss`` allows. With no ``current`` floors, the control keeps the rest."""
    max_loss, lift = design.max_loss, design.lift
    multiples = () if has_few(log) and tuple(design.multiples) == MULTIPLES else design.multiples
    tests = [as_arm(candidate, CANDIDATE, each) for each in dict.fromkeys([1.0, *multiples])]
    kept = [] if current is None else [as_arm(current, CURRENT)]
    (*losses, control_loss), revenue = _losses([*tests, RuleTable.constant(0.0)], kept, log, design.limits)
    warnings = []
    if has_few(log) and not kept and log.auctions.floors.any():
        control_loss = 0.0
        warnings.append(
            Notice(
                "control-as-today",
                "Give the auctions in the control the reserve that they would have had anyway. The file's 0 "
                "stands for that.",
            )
        )
    while (shares := _shares(losses, control_loss if kept else None, max_loss, design.control)) is None:
        if len(tests) == 1:
            raise InputError(
                "limits-conflict",
                f"If nobody reacts, these floors may lose {losses[0]:.0%} of their arm's revenue, and the control "
                f"{control_loss:.0%} of its own. Even the smallest arms then lose over {max_loss:g}. Raise --max-loss.",
            )
        dearest = 1 + int(np.argmax(losses[1:]))
        warnings.append(Notice("arm-dropped", f"{tests.pop(dearest).name} does not fit within --max-loss."))
        losses.pop(dearest)

    tables = [table.changed(share=share) for table, share in zip([*tests, *kept], shares.tolist(), strict=False)]
    costs = [*losses, *[0.0] * len(kept), control_loss]
    names = [*(table.name for table in tables), CONTROL]
    mean = float(revenue.mean())
    variance = (revenue - expected_revenue(log, revenue)).var() / mean**2 * (1 / shares[0] + 1 / shares[len(tests)])
    span = 0.0 if log.time is None else float(np.ptp(log.time.view(np.int64))) / DAY
    daily = len(log) / log.sample_share / max(span, 1 / 24) if span else None
    alpha = ALPHA / (len(tables) + len(tests) * len(kept))
    needed = auctions_to_see(lift, variance, max(TIGHTEST_DAYS * daily, 500) if daily else len(log), alpha)
    needed = math.ceil(max(needed, fewest_in_arm(log) / shares[[0, len(tests)]].min()))
    days, worst = math.ceil(needed / daily) if daily else None, float(shares @ costs)
    if days and days > 60:
        warnings.append(Notice("slow-test", "This test is slow. Raise --max-loss or --lift, or try fewer --multiples."))
    cost = (
        worst
        * as_money(mean * log.auctions.weights.mean(), log.price_unit)
        * (days * daily if days and daily else needed)
    )
    arms = [PlannedArm(*each) for each in zip(names, shares.round(6).tolist(), costs, strict=True)]
    return Plan(tables, arms, lift, needed, days, worst, float(cost), log.currency, warnings)


def _losses(
    tables: list[RuleTable], kept: list[RuleTable], log: AuctionLog, limits: Limits
) -> tuple[list[float], Floats]:
    """Return the low end of each table's lift as a loss, and then what each auction earns today."""
    today = priced_by(kept[0] if kept else RuleTable.constant(0.0), log)
    today = for_all(log.auctions.floors)[0] if has_few(log) and not kept else today
    replay = Replay.of(log, limits)
    usual = np.isclose(log.auctions.floors, today.floors, rtol=1e-3)  # bids made under other floors are no guide
    replay = replace(replay, weight=replay.weight * (usual if usual.sum() >= MIN_AUCTIONS else 1))
    found = [Estimate.of(PairedReplay(replay, [priced_by(table, log)], [today])).interval for table in tables]
    if None in found:
        raise InputError("empty-log", f"The current floors earn nothing in {log.name}. Check --against.")
    return [max(-each[0], 0.0) for each in found if each], replay.outcome(today.reserves).earned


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
