"""What each auction of a live test earned, and what its features led one to expect."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from floorwise.auction.curves import GainCurves
from floorwise.auction.enforcement import as_enforced
from floorwise.bidders.hidden_bids import depends_on
from floorwise.bidders.level.additive import Additive, Part, Term, fold_of
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY
from floorwise.experiments.clusters import UnitSums
from floorwise.experiments.sequences import ArmDays, Contrast, boundary
from floorwise.experiments.units import PERIOD, Units, units_of
from floorwise.policy.rules import RuleTable
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Outcome, Replay

#: Intervals are tightest after this many times the first day's auctions, or after the fewest that a test can have.
TIGHTEST_DAYS = 7
SMALLEST_TEST = 500
TIGHTEST_PERIODS = 28
_LOOKS_AT_FIXED_UNITS = 4  # daily looks at the same clusters agree so well that they count as about this many


@dataclass(frozen=True)
class Outcomes:
    """Money and opportunities, for each auction or row of totals, and the units that were drawn at random.

    Attributes
    ----------
    revenue, sold, expected : arrays
        Means for an opportunity, of which a row has ``weight``.
    progress : float
        How far the test has come towards the point at which its intervals are tightest.
    fewest : int
        The opportunities that an arm needs before it has an interval.
    other_noise : array or None
        For each arm, a relative variance that its rows do not show: that of their number, or of a correction.
    """

    arm: Ints
    arms: int
    units: Units
    revenue: Floats
    sold: Floats
    expected: Floats
    weight: Floats
    progress: float
    fewest: int
    other_noise: Floats | None = None

    @classmethod
    def of(cls, problem: Problem, arm: Ints, arms: int, outcome: Outcome, unit: str | None = None) -> Outcomes:
        """Lay out a test's auctions. Without a ``unit``, it is found from the arms."""
        units = units_of(problem, arm, unit)
        volume = problem.stated.volume
        progress = len(problem) / volume.usual_test
        if units.name == PERIOD or problem.terms.is_totals:
            progress = units.count / TIGHTEST_PERIODS
        elif problem.time is not None:
            timestamps = problem.auctions.timestamps
            progress = len(problem) / max(
                TIGHTEST_DAYS * int(np.searchsorted(timestamps, timestamps[0] + DAY)), SMALLEST_TEST
            )
        expected = np.zeros(len(arm)) if problem.terms.is_totals else expected_revenue(problem, outcome.earned, arm)
        if units.are_fixed:
            expected = _as_before_the_test(outcome.earned, problem.auctions.weights, arm, units, expected)
        return cls(arm, arms, units, *outcome, expected, problem.auctions.weights, progress, volume.fewest_in_arm)

    def summary(self, rows: Mask | slice = slice(None)) -> ArmDays | UnitSums:
        """Summarise those auctions."""
        units = self.units
        if units.stratum is None:
            return self.by_span(rows)
        weight = self.weight[rows]
        expected = self.expected[rows]
        stratum = units.stratum[rows]
        usual = np.bincount(stratum, weight * expected) / np.maximum(np.bincount(stratum, weight), 1e-300)
        revenue = self.revenue[rows] - expected + usual[stratum]
        return UnitSums.of(revenue, weight, self.arm[rows], self.arms, units.number[rows], stratum, units.span[rows])

    def by_span(self, rows: Mask | slice = slice(None)) -> ArmDays:
        """Summarise those auctions, of which no unit outlasts a span."""
        arm = self.arm[rows]
        cluster = np.unique(self.units.number[rows] * self.arms + arm, return_inverse=True)[1]
        parts = (self.revenue[rows], self.expected[rows], self.weight[rows], self.units.span[rows])
        return ArmDays.of(*parts, arm, self.arms, cluster)

    def errors(self, alpha: float, part: float = 1.0) -> float:
        """Return the standard errors in a half-width that holds at every look, after this ``part`` of the auctions."""
        if self.units.are_fixed:
            return float(-ndtri(alpha / 2 / _LOOKS_AT_FIXED_UNITS))
        return boundary(self.progress * part, alpha)

    def contrast(self, summary: ArmDays | UnitSums, arm: int, base: int) -> Contrast | None:
        """Compare two arms in a summary of these auctions."""
        contrast = summary.contrast(arm, base)
        if contrast is None or self.other_noise is None:
            return contrast
        noise = max(1 + contrast.lift, 1.0) * math.sqrt(self.other_noise[[arm, base]].sum())
        return contrast._replace(error=math.hypot(contrast.error, noise))

    @property
    def variance_removed(self) -> float:
        """The share of revenue's variance that the features explain."""
        return (
            max(float(1 - (self.revenue - self.expected).var() / self.revenue.var()), 0.0)
            if self.revenue.var()
            else 0.0
        )


def _as_before_the_test(revenue: Floats, weight: Floats, arm: Ints, units: Units, otherwise: Floats) -> Floats:
    """If the log begins before the arms parted, expect of each cluster what it earned then, at each day's prices."""
    before = units.span < units.span[np.argmax(arm != arm[0])]
    sizes = np.bincount(units.number, weight * before)
    if not sizes.all():
        return otherwise
    usual = (np.bincount(units.number, weight * revenue * before) / sizes)[units.number]
    level = np.bincount(units.span, weight * revenue) / np.maximum(np.bincount(units.span, weight * usual), 1e-300)
    return np.asarray(usual * level[units.span], np.float64)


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

    If the log has no floors, ``planned`` can give each arm's table, and each auction's arm.
    """
    booked = problem.auctions.cleared if problem.auctions.booked is None else problem.auctions.booked
    if booked is None:
        return _replayed(problem, planned)
    booked = np.nan_to_num(booked)
    sold = (booked > 0).astype(np.float64)
    if problem.terms.is_totals:
        sold = np.full(len(problem), np.nan) if problem.auctions.sold is None else problem.auctions.sold
        return Outcome(problem.seller.payoff(problem.columns).of(booked, np.nan_to_num(sold, nan=1.0)), sold)
    if can_replay(problem, planned is not None):
        sold = _replayed(problem, planned).sold
    return Outcome(problem.seller.payoff(problem.columns).of(booked, booked > 0), sold)


def can_replay(problem: Problem, has_plan: bool) -> bool:
    """Return whether the bids, the rules and the floors are all known."""
    return problem.terms.has_bids and problem.mechanism is not None and (problem.floor is not None or has_plan)


def _replayed(problem: Problem, planned: tuple[list[RuleTable], Ints] | None) -> Outcome:
    replay = Replay.of(problem)
    if problem.floor is not None or planned is None:
        return replay.outcome(as_enforced(replay.bids, problem.auctions.floors, replay.mechanism))
    arms = [replay.outcome(priced_by(table, problem).reserves) for table in planned[0]]
    return Outcome(*np.array(arms)[planned[1], :, np.arange(len(problem))].T)


def floors_that_ran(problem: Problem, planned: tuple[list[RuleTable], Ints] | None) -> Floats:
    """Return each auction's floor: the logged one, or else that of its arm's table."""
    if problem.floor is not None or planned is None:
        return problem.auctions.floors
    arms = [priced_by(table, problem).floors for table in planned[0]]
    return np.array(arms)[planned[1], np.arange(len(problem))]
