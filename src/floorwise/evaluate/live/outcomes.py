"""What each auction of a live test earned, and what its features led one to expect."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.enforcement import as_enforced
from floorwise.bidders.hidden_bids import depends_on
from floorwise.bidders.level.additive import Additive, Part, Term, fold_of
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY
from floorwise.evaluate.live.sequences import ArmDays
from floorwise.policy.rules import RuleTable
from floorwise.pose.problem import Problem
from floorwise.replay.pricing import priced_by
from floorwise.replay.replay import Outcome, Replay

#: Intervals are tightest after this many times the first day's auctions, or after the fewest that a test can have.
TIGHTEST_DAYS = 7
SMALLEST_TEST = 500
_LARGEST_PAGE = 20  # with more auctions at each time, the clock is too coarse to tell which shared a page
_BLOCK = 40  # auctions in each arm; a day with fewer cannot show their spread, so such days are joined


@dataclass(frozen=True)
class Outcomes:
    """Each auction's arm, day (from 0) and revenue. Slots of one page share a ``moment``, and draw one arm."""

    arm: Ints
    arms: int
    day: Ints
    moment: Ints
    revenue: Floats
    sold: Floats
    expected: Floats
    weight: Floats
    progress: float
    fewest: int

    @classmethod
    def of(cls, problem: Problem, arm: Ints, arms: int, outcome: Outcome) -> Outcomes:
        """Lay out a test's auctions."""
        count = len(problem)
        volume = problem.stated.volume
        day = np.zeros(count, np.int64)
        moment = np.arange(count)
        tightest = volume.usual_test
        if problem.time is not None:
            ticks = problem.auctions.ticks
            day = _blocks_of_days(ticks, _BLOCK * arms)
            tightest = max(TIGHTEST_DAYS * int(np.searchsorted(ticks, ticks[0] + DAY)), SMALLEST_TEST)
            same = np.cumsum(np.diff(ticks, prepend=ticks[0]) > 0, dtype=np.int64)
            moment = same if same[-1] * _LARGEST_PAGE >= count else moment
        expected = expected_revenue(problem, outcome.earned, arm)
        weight = problem.auctions.weights
        return cls(arm, arms, day, moment, *outcome, expected, weight, count / tightest, volume.fewest_in_arm)

    def summary(self, rows: Mask | slice = slice(None)) -> ArmDays:
        """Summarise those auctions."""
        arm = self.arm[rows]
        cluster = np.unique(self.moment[rows] * self.arms + arm, return_inverse=True)[1]
        parts = (self.revenue[rows], self.expected[rows], self.weight[rows], self.day[rows])
        return ArmDays.of(*parts, arm, self.arms, cluster)

    @property
    def variance_removed(self) -> float:
        """The share of revenue's variance that the features explain."""
        return (
            max(float(1 - (self.revenue - self.expected).var() / self.revenue.var()), 0.0)
            if self.revenue.var()
            else 0.0
        )


def _blocks_of_days(ticks: Ints, size: int) -> Ints:
    """Number each auction's day from 0. If days have under ``size`` auctions, join them into blocks that have."""
    day = np.cumsum(np.diff(ticks // DAY, prepend=ticks[0] // DAY) > 0, dtype=np.int64)
    if len(ticks) >= size * (day[-1] + 1):
        return day
    blocks = np.minimum(np.searchsorted(day, day) // size, max(len(ticks) // size - 1, 0))
    return np.unique(blocks, return_inverse=True)[1]


def expected_revenue(problem: Problem, revenue: Floats, arm: Ints | None = None) -> Floats:
    """Predict revenue from the features, out of fold, by Poisson regression.

    A column that goes with the arm, such as a rule's name, would explain the lift away, and is left out.
    """
    if len(problem) < 2.5 * problem.stated.volume.fewest_in_arm or not revenue.std():
        return np.zeros(len(problem))
    auctions = problem.price_model_input(GainCurves(problem.top, problem.second))
    members = [] if arm is None else [mask for number in np.unique(arm) if not (mask := arm == number).all()]
    inputs = [
        feature
        for feature in make_inputs(auctions)
        if not any(depends_on(mask, feature.bin_of[feature.slots].astype(np.int64)) for mask in members)
    ]
    target = revenue - min(revenue.min(), 0.0)  # a fee can make it negative
    target = np.minimum(target, np.quantile(target[target > 0], 0.995))
    target = (target / target.mean()).astype(np.float32)[:, None]
    model = Additive(
        [Term(np.zeros(len(problem), np.int32), 1, [Part()]), *(feature.level_term() for feature in inputs)], 1
    )
    for _ in range(4):
        mean = np.exp(np.clip(model.fitted, -10, 10))
        noise = max(((target - mean) ** 2).sum() / mean.sum(), 1e-3)
        # This curvature never overshoots.
        slope = (target - mean) / noise
        curvature = (mean + target) / (2 * noise)
        model.sweep(slope, curvature)
    guess = np.exp(
        np.clip(model.out_of_fold(slope, curvature, fold_of(auctions)).fitted[:, 0], -10, 10), dtype=np.float64
    )
    return (
        guess * max(np.cov(guess, revenue)[0, 1] / guess.var(), 0.0) if guess.std() > 1e-3 else np.zeros(len(problem))
    )


def outcome_of(problem: Problem, planned: tuple[list[RuleTable], Ints] | None = None) -> Outcome:
    """Return what was booked, or else what the bids brought. An auction that earned nothing has the unsold value.

    If the log has no floors, ``planned`` can give the tables that ran, and each auction's arm, with 0 for the control.
    """
    booked = problem.auctions.cleared if problem.auctions.booked is None else problem.auctions.booked
    if booked is None:
        return _replayed(problem, planned)
    can_replay = (
        problem.terms.has_bids and problem.mechanism is not None and (problem.floor is not None or planned is not None)
    )
    sold = _replayed(problem, planned).sold if can_replay else (booked > 0).astype(np.float64)
    return Outcome(problem.seller.payoff(problem.columns).of(booked, booked > 0), sold)


def _replayed(problem: Problem, planned: tuple[list[RuleTable], Ints] | None) -> Outcome:
    replay = Replay.of(problem)
    if problem.floor is not None or planned is None:
        return replay.outcome(as_enforced(replay.bids, problem.auctions.floors, replay.mechanism))
    arms = [replay.outcome(priced_by(table, problem).reserves) for table in (RuleTable.constant(0.0), *planned[0])]
    return Outcome(*np.array(arms)[planned[1], :, np.arange(len(problem))].T)


def floors_that_ran(problem: Problem, planned: tuple[list[RuleTable], Ints] | None) -> Floats:
    """Return each auction's floor: the logged one, or else that of its arm's table."""
    if problem.floor is not None or planned is None:
        return problem.auctions.floors
    arms = [priced_by(table, problem).floors for table in (RuleTable.constant(0.0), *planned[0])]
    return np.array(arms)[planned[1], np.arange(len(problem))]
