"""Sizing the arms of a live test in which each auction draws its arm.

A replay gives each arm's likely loss. The arms get the largest shares whose losses together stay within the user's
limit. The sample size is then that at which a confidence sequence shows the wanted lift with a power of 80%.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats
from floorwise.core.callers import can_pass
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.findings import Finding
from floorwise.core.prices import as_money
from floorwise.core.results import UNLISTED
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
SLOW_TEST = Finding(
    "slow-test", "This test is slow. Raise --max-loss, try fewer --multiples, or plan for a larger lift."
)
OUT_OF_REACH = "test-out-of-reach"
_OUT_OF_REACH_ADVICE = (
    "To see a lift of {lift:.0%}, this test needs {needed:,} {auctions}, and the whole log has {logged:,}. So it "
    "cannot be done. If you expect a larger gain, plan for that with --lift. Otherwise, vary {floors} at random "
    "within your usual range, and fit again as results come in. For a saleroom, `floorwise catalogue --vary` draws "
    "them."
)
_CONTROL_AS_TODAY = Finding(
    "control-as-today",
    "Give the {auctions} in the control the reserve that they would have had anyway. The file's 0 stands for that.",
)
#: The lift that a test is sized to see, by default.
USUAL_LIFT = 0.02

KINDS = ("auction", "switchback", "cluster", "budget-split")

_LEAST_FRACTION = 1e-5  # that --max-loss and --lift accept
_MOST_MULTIPLES = 8
_SAME_FLOOR = 1e-3  # the relative difference within which a logged floor is today's
_SHORTEST_LOG = 1 / 24  # days; a shorter log counts as this long

# The search for the arms' shares.
_SCALES = np.geomspace(0.2, 1e-4, 300)  # of the test arms' shares, from the largest down
_CANDIDATE_PRIORITY = 2.0  # at equal loss, the candidate gets this many times the share of one of its multiples
_LOSS_OFFSET = 0.02  # added to each loss, so that an arm which loses nothing does not take all the traffic
_NEGLIGIBLE_LOSS = 1e-9
_LEAST_TEST_SHARE = 0.002
_LEAST_CONTROL_SHARE = 0.01
_LEAST_TOTAL_SHARE = 0.005  # of the test arms and the control together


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
    arms : list
        Each arm's ``name``, ``share`` of traffic and ``worst_loss``.
    auctions_needed, days_needed
        In all arms together, to see the candidate gain ``lift`` four times in five.
    worst_loss, worst_cost
        The likely most that the test loses if nobody reacts: as a share of all revenue, and in money over its length.
    design, recommended : str
        What draws the arms, and what the log suggests.
    schedule : list
        Unless auctions draw them: which arm runs when or where, as rows under a header.
    schedule_path : Path or None
        Where those rows were written.
    warnings : list

    Examples
    --------
    >>> import floorwise as fw
    >>> plan = fw.experiment.plan(0.5, fw.datasets.make_bids(), "plan.csv", auction="second-price", multiples=[])
    >>> plan.design, plan.worst_loss <= 0.02
    ('auction', True)
    """

    tables: list[RuleTable] = field(repr=False)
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
    schedule: Sequence[Sequence[object]] = field(default=(), repr=False)
    schedule_path: Path | None = field(default=None, metadata=UNLISTED)

    @property
    def is_out_of_reach(self) -> bool:
        """Whether it needs more auctions than there will be."""
        return any(warning.code == OUT_OF_REACH for warning in self.warnings)


def check_design(kind: str) -> None:
    """Refuse an unknown design."""
    if kind not in KINDS:
        raise InputError("bad-option", f"There is no design {kind!r}. {suggestion(kind, KINDS)}")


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
    lift: float = USUAL_LIFT
    multiples: Sequence[float] | None = None
    control: float = 0.05
    kind: str = "auction"
    unit: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_design(self.kind)
        if self.unit and self.kind != "cluster":
            raise InputError("bad-option", "--unit names the clusters of --design cluster. Pass that, or leave it out.")
        if self.multiples and self.kind != "auction":
            raise InputError("bad-option", f"--design {self.kind} has just two arms. Leave out --multiples.")
        for option, value in (("max-loss", self.max_loss), ("lift", self.lift)):
            if not _LEAST_FRACTION <= value <= 1:
                raise InputError("bad-option", f"--{option} is {value}. Write a fraction, such as 0.02 for 2%.")
        multiples = self.multiples or ()
        if len(multiples) > _MOST_MULTIPLES or not all(0 < factor < math.inf for factor in multiples):
            raise InputError(
                "bad-option", f"--multiples takes up to {_MOST_MULTIPLES} numbers above 0, such as 0.75,1.25."
            )


class _Allocation(NamedTuple):
    """The arms that fit within the limit on the loss.

    Attributes
    ----------
    tests : list
        The candidate, and those of its multiples that fit.
    shares, losses
        For each of ``tests``, then for the current floors if there are any, and last for the control.
    dropped : list of str
        The names of the multiples that do not fit.
    """

    tests: list[RuleTable]
    shares: Floats
    losses: list[float]
    dropped: list[str]


def plan_test(candidate: RuleTable, current: RuleTable | None, problem: Problem, design: Design) -> Plan:
    """Give the arms as much traffic as ``max_loss`` allows. With no ``current`` floors, the control keeps the rest."""
    volume = problem.stated.volume
    seller = problem.seller
    multiples = volume.multiples if design.multiples is None else design.multiples
    tests = [
        within_terms(as_arm(candidate, CANDIDATE, multiple), seller) for multiple in dict.fromkeys([1.0, *multiples])
    ]
    in_force = [] if current is None else [as_arm(current, CURRENT)]

    findings = []
    if in_force:
        today = priced_by(in_force[0], problem)
    else:
        least = seller.least(problem.columns)
        today = for_all(np.maximum(volume.control_floors(problem.auctions.floors), least))[0]
        if (today.floors > least).any():
            findings.append(_CONTROL_AS_TODAY)

    replay = replay_under(today, problem)
    losses = [likely_loss(replay, table, today, problem) for table in tests]
    control_loss = None
    if in_force:
        control_loss = likely_loss(replay, within_terms(RuleTable.constant(0.0), seller), today, problem)

    allocation = _allocate(tests, losses, control_loss, design)
    for name in allocation.dropped:
        findings.append(Finding("arm-dropped", "{arm} does not fit within --max-loss.", {"arm": name}))
    shares = allocation.shares
    floored = zip([*allocation.tests, *in_force], shares[:-1].tolist(), strict=True)
    tables = [table.changed(share=share) for table, share in floored]
    names = [*(table.name for table in tables), CONTROL]
    arms = zip(names, shares.round(6).tolist(), allocation.losses, strict=True)

    # Every table is compared with the control, and every test arm with the current floors too.
    test_count = len(allocation.tests)
    comparisons = len(tables) + test_count * len(in_force)
    candidate_and_base = shares[[0, test_count]]
    revenue = replay.outcome(today.reserves).earned
    needed = auctions_needed(problem, revenue, design.lift, candidate_and_base, comparisons)
    daily = daily_auctions(problem)
    days = math.ceil(needed / daily) if daily else None
    if volume.is_out_of_reach(needed, len(problem), days):
        values = {"lift": design.lift, "needed": needed, "logged": len(problem)}
        findings.append(Finding(OUT_OF_REACH, _OUT_OF_REACH_ADVICE, values))
    elif days and days > SLOW_DAYS:
        findings.append(SLOW_TEST)

    worst_loss = float(shares @ allocation.losses)
    auctions_run = days * daily if days and daily else needed
    return Plan(
        tables=tables,
        arms=[PlannedArm(name, share, loss) for name, share, loss in arms],
        lift=design.lift,
        auctions_needed=needed,
        days_needed=days,
        worst_loss=worst_loss,
        worst_cost=worst_loss * money_per_auction(problem, revenue) * auctions_run,
        currency=problem.currency,
        price_unit=problem.price_unit,
        warnings=[finding.notice(problem.words) for finding in findings],
    )


def _allocate(tests: list[RuleTable], losses: list[float], control_loss: float | None, design: Design) -> _Allocation:
    """Share out the traffic, dropping the dearest multiple until the arms fit within ``max_loss``.

    ``control_loss`` is None if there are no current floors, so that the control is what runs today.
    """
    tests = list(tests)
    losses = list(losses)
    dropped: list[str] = []
    while True:
        shares = _largest_shares(losses, control_loss, design)
        if shares is not None:
            return _Allocation(tests, shares, _losses_of_all_arms(losses, control_loss), dropped)
        if len(tests) == 1:
            raise InputError(
                "limits-conflict",
                f"If nobody reacts, these floors may lose {losses[0]:.0%} of their arm's revenue, and the control "
                f"{control_loss or 0:.0%} of its own. Even the smallest arms then lose over {design.max_loss:g}. Raise "
                "--max-loss.",
            )
        dearest = 1 + int(np.argmax(losses[1:]))  # never the candidate itself
        dropped.append(tests.pop(dearest).name)
        losses.pop(dearest)


def _losses_of_all_arms(losses: list[float], control_loss: float | None) -> list[float]:
    """Add to the test arms' losses that of what runs today, which is 0, and that of a control beside it."""
    return [*losses, 0.0] if control_loss is None else [*losses, 0.0, control_loss]


def _largest_shares(losses: list[float], control_loss: float | None, design: Design) -> Floats | None:
    """Return the largest shares that Prebid can draw within ``max_loss``, or None if even the smallest lose more.

    For a given cost, variance is least with shares in inverse proportion to the root of each arm's loss.
    """
    all_losses = np.array(_losses_of_all_arms(losses, control_loss))
    priority = np.ones(len(losses))
    priority[0] = _CANDIDATE_PRIORITY
    proportions = priority / np.sqrt(np.array(losses) + _LOSS_OFFSET)

    control_share = 0.0
    if control_loss is not None:
        affordable = design.max_loss / 2 / (control_loss or _NEGLIGIBLE_LOSS)  # for half of what may be lost
        control_share = max(min(design.control, affordable), _LEAST_CONTROL_SHARE)

    for scale in _SCALES:
        test_shares = np.maximum(scale * proportions, _LEAST_TEST_SHARE).tolist()
        taken = sum(test_shares) + control_share
        base_share = 1 - taken
        if base_share < test_shares[0] or taken < _LEAST_TOTAL_SHARE:
            continue
        drawn = draws(test_shares if control_loss is None else [*test_shares, base_share])
        if (drawn @ all_losses).max() <= design.max_loss:
            return drawn[0]
    return None


def money_per_auction(problem: Problem, revenue: Floats) -> float:
    """Return what a logged auction brings in on average, in money and not in the log's unit of price."""
    return as_money(float(revenue.mean() * problem.auctions.weights.mean()), problem.price_unit)


def replay_under(today: Priced, problem: Problem) -> Replay:
    """Return the auctions that ran under today's floors, if those are enough. Bids made under others are no guide."""
    replay = Replay.of(problem)
    usual = np.isclose(problem.auctions.floors, today.floors, rtol=_SAME_FLOOR)
    return replace(replay, weight=replay.weight * usual) if usual.sum() >= MIN_AUCTIONS else replay


def likely_loss(replay: Replay, table: RuleTable, today: Priced, problem: Problem) -> float:
    """Return the low end of a table's lift over today's floors, as a loss."""
    interval = Estimate.of(PairedReplay(replay, [priced_by(table, problem)], [today])).interval
    if interval is None:
        source = "--against" if can_pass("--against") else "their file"
        raise InputError("empty-log", f"The current floors earn nothing in {problem.name}. Check {source}.")
    return max(-interval[0], 0.0)


def daily_auctions(problem: Problem) -> float | None:
    """Return how many auctions a day has, if the log has times."""
    days = 0.0 if problem.time is None else float(np.ptp(problem.auctions.timestamps)) / DAY
    return len(problem) / problem.sample_share / max(days, _SHORTEST_LOG) if days else None


def auctions_needed(problem: Problem, revenue: Floats, lift: float, shares: Floats, comparisons: int) -> int:
    """Return the auctions, in all arms, that show the lift between two arms with these ``shares``."""
    adjusted = revenue - expected_revenue(problem, revenue)
    variance = adjusted.var() / revenue.mean() ** 2 * (1 / shares).sum()  # of the lift, times the number of auctions
    daily = daily_auctions(problem)
    tightest_at = max(TIGHTEST_DAYS * daily, SMALLEST_TEST) if daily else len(problem)
    needed = auctions_to_see(lift, variance, tightest_at, ALPHA / comparisons)
    return math.ceil(max(needed, problem.stated.volume.fewest_in_arm / shares.min()))
