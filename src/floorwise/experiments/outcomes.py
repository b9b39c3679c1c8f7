"""What each auction of a live test earned, and what its features led one to expect.

Arms are compared after a CUPED-like adjustment:

    adjusted revenue = revenue - expected + the mean of expected in the stratum.

The prediction ``expected`` must not depend on the arm. Then the adjustment leaves the lift as it is, and removes the
variance that the features explain.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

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
from floorwise.experiments.units import PERIOD, Units, find_units
from floorwise.policy.rules import RuleTable
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Outcome, Replay

#: A confidence sequence is tightest after this many times the first day's auctions, but no sooner than after
#: ``SMALLEST_TEST`` auctions. That of a switchback or a report is tightest after ``TIGHTEST_PERIODS``.
TIGHTEST_DAYS = 7
SMALLEST_TEST = 500
TIGHTEST_PERIODS = 28
LOOKS_AT_FIXED_UNITS = 4  # daily looks at the same clusters agree so well that they count as about this many

TINY = 1e-300  # stands in for a divisor of 0, so that an empty group has a mean of 0

# The regression that predicts revenue.
_ARMS_OF_DATA = 2.5  # it needs this many times the fewest auctions that an arm may have
_WINSORISED_AT = 0.995  # a quantile of positive revenue
_SWEEPS = 4
_LARGEST_LOG = 10  # of a prediction over the mean, either way
_LEAST_DISPERSION = 1e-3
_LEAST_SPREAD = 1e-3  # predictions that vary less, relative to the mean, are not used


@dataclass(frozen=True)
class Outcomes:
    """Money and opportunities, for each auction or row of totals, and the randomisation units.

    Attributes
    ----------
    revenue, sold, expected : arrays
        Means for an opportunity, of which a row has ``weight``.
    progress : float
        How far the test has come towards the point at which its confidence sequences are tightest.
    fewest_in_arm : int
        The opportunities that an arm needs before it has an interval.
    extra_variance : array or None
        For each arm, a relative variance that its rows do not show: that of their number, or of a correction.
    """

    arm: Ints
    arm_count: int
    units: Units
    revenue: Floats
    sold: Floats
    expected: Floats
    weight: Floats
    progress: float
    fewest_in_arm: int
    extra_variance: Floats | None = None

    @classmethod
    def of(cls, problem: Problem, arm: Ints, arm_count: int, outcome: Outcome, unit: str | None = None) -> Outcomes:
        """Lay out a test's auctions. Without a ``unit``, it is found from the arms."""
        units = find_units(problem, arm, unit)
        weight = problem.auctions.weights
        expected = np.zeros(len(arm)) if problem.terms.is_totals else expected_revenue(problem, outcome.earned, arm)
        if units.are_fixed:
            from_the_past = _predict_from_pre_period(outcome.earned, weight, arm, units)
            if from_the_past is not None:
                expected = from_the_past
        return cls(
            arm=arm,
            arm_count=arm_count,
            units=units,
            revenue=outcome.earned,
            sold=outcome.sold,
            expected=expected,
            weight=weight,
            progress=_progress(problem, units),
            fewest_in_arm=problem.stated.volume.fewest_in_arm,
        )

    def mean_by_arm(self, values: Floats, rows: Mask | slice = slice(None)) -> Floats:
        """Return each arm's weighted mean of ``values``, over those rows."""
        arm = self.arm[rows]
        weight = self.weight[rows]
        total = np.maximum(np.bincount(arm, weight, self.arm_count), TINY)
        return np.bincount(arm, weight * values[rows], self.arm_count) / total

    def summarise(self, rows: Mask | slice = slice(None)) -> ArmDays | UnitSums:
        """Return the sums of those auctions from which arms are compared, in the form that suits the units."""
        units = self.units
        if units.stratum is None:
            return self.by_span(rows)
        weight = self.weight[rows]
        expected = self.expected[rows]
        stratum = units.stratum[rows]
        stratum_mean = np.bincount(stratum, weight * expected) / np.maximum(np.bincount(stratum, weight), TINY)
        adjusted = self.revenue[rows] - expected + stratum_mean[stratum]
        return UnitSums.of(
            adjusted,
            weight,
            self.arm[rows],
            self.arm_count,
            unit=units.number[rows],
            stratum=stratum,
            span=units.span[rows],
        )

    def by_span(self, rows: Mask | slice = slice(None)) -> ArmDays:
        """Summarise those auctions, of which no unit outlasts a span."""
        arm = self.arm[rows]
        span = self.units.span[rows]
        cluster = np.unique(self.units.number[rows] * self.arm_count + arm, return_inverse=True)[1]
        return ArmDays.of(
            self.revenue[rows], self.expected[rows], self.weight[rows], span, arm, self.arm_count, cluster
        )

    def critical_value(self, alpha: float, part: float = 1.0) -> float:
        """Return the z of an interval that holds at every look, after this ``part`` of the auctions."""
        if self.units.are_fixed:
            return float(-ndtri(alpha / 2 / LOOKS_AT_FIXED_UNITS))
        return boundary(self.progress * part, alpha)

    def contrast(self, summary: ArmDays | UnitSums, arm: int, base: int) -> Contrast | None:
        """Compare two arms in a summary of these auctions, allowing for the extra variance."""
        contrast = summary.contrast(arm, base)
        if contrast is None or self.extra_variance is None:
            return contrast
        extra_error = max(1 + contrast.lift, 1.0) * math.sqrt(self.extra_variance[[arm, base]].sum())
        return contrast._replace(error=math.hypot(contrast.error, extra_error))

    @property
    def variance_removed(self) -> float:
        """The share of revenue's variance that the features explain."""
        variance = self.revenue.var()
        if not variance:
            return 0.0
        residual_variance = (self.revenue - self.expected).var()
        return max(float(1 - residual_variance / variance), 0.0)


def _progress(problem: Problem, units: Units) -> float:
    """Return the test's size, over the size at which its confidence sequences are tightest."""
    if units.name == PERIOD or problem.terms.is_totals:
        return units.count / TIGHTEST_PERIODS
    if problem.time is None:
        return len(problem) / problem.stated.volume.usual_test
    timestamps = problem.auctions.timestamps
    on_first_day = int(np.searchsorted(timestamps, timestamps[0] + DAY))
    return len(problem) / max(TIGHTEST_DAYS * on_first_day, SMALLEST_TEST)


def _predict_from_pre_period(revenue: Floats, weight: Floats, arm: Ints, units: Units) -> Floats | None:
    """Expect of each cluster what it earned before the arms parted, at each day's prices.

    Return None unless the log has every cluster in that time.
    """
    first_of_second_arm = np.argmax(arm != arm[0])
    is_before = units.span < units.span[first_of_second_arm]
    weight_before = np.bincount(units.number, weight * is_before)
    if not weight_before.all():
        return None
    mean_before = np.bincount(units.number, weight * revenue * is_before) / weight_before
    usual = mean_before[units.number]
    price_level = np.bincount(units.span, weight * revenue) / np.maximum(np.bincount(units.span, weight * usual), TINY)
    return np.asarray(usual * price_level[units.span], np.float64)


def expected_revenue(problem: Problem, revenue: Floats, arm: Ints | None = None) -> Floats:
    """Predict revenue from the features, out of fold. Where they tell nothing, the prediction is 0.

    A column that goes with the arm, such as a rule's name, would explain the lift away, and is left out.
    """
    no_prediction = np.zeros(len(problem))
    if len(problem) < _ARMS_OF_DATA * problem.stated.volume.fewest_in_arm or not revenue.std():
        return no_prediction

    memberships = []
    if arm is not None and np.ptp(arm) > 0:
        memberships = [arm == number for number in np.unique(arm)]
    auctions = problem.price_model_input(GainCurves(problem.top, problem.second))
    terms = [Term(np.zeros(len(problem), np.int32), 1, [Part()])]  # the intercept
    for feature in make_inputs(auctions):
        bins = feature.bin_of[feature.slots].astype(np.int64)
        if not any(depends_on(is_member, bins) for is_member in memberships):
            terms.append(feature.level_term())

    prediction = _cross_fit_poisson(Additive(terms, 1), revenue, fold_of(auctions))
    if not prediction.std() > _LEAST_SPREAD:
        return no_prediction
    # CUPED's coefficient, which leaves the least variance.
    coefficient = np.cov(prediction, revenue)[0, 1] / prediction.var()
    return prediction * max(coefficient, 0.0)


def _cross_fit_poisson(model: Additive, revenue: Floats, folds: np.ndarray) -> Floats:
    """Fit a quasi-Poisson regression to winsorised revenue. Return its out-of-fold predictions, over the mean."""
    target = revenue - min(revenue.min(), 0.0)  # a fee can make revenue negative
    target = np.minimum(target, np.quantile(target[target > 0], _WINSORISED_AT))
    target = (target / target.mean()).astype(np.float32)[:, None]

    for _ in range(_SWEEPS):
        mean = np.exp(np.clip(model.fitted, -_LARGEST_LOG, _LARGEST_LOG))
        dispersion = max(((target - mean) ** 2).sum() / mean.sum(), _LEAST_DISPERSION)
        slope = (target - mean) / dispersion
        curvature = (mean + target) / (2 * dispersion)  # unlike Newton's, this one never overshoots
        model.sweep(slope, curvature)

    log_prediction = model.out_of_fold(slope, curvature, folds).fitted[:, 0]
    return np.exp(np.clip(log_prediction, -_LARGEST_LOG, _LARGEST_LOG), dtype=np.float64)


class PlannedFloors(NamedTuple):
    """Each arm's table and each auction's arm, from which floors that are not logged can be worked out."""

    tables: list[RuleTable]
    arm: Ints

    def select(self, by_arm: list[Floats]) -> Floats:
        """Given each auction's value under every arm, return that under its own."""
        return np.array(by_arm)[self.arm, np.arange(len(self.arm))]


def realised_outcome(problem: Problem, planned: PlannedFloors | None = None) -> Outcome:
    """Return what was booked, or else what the bids brought. An auction that earned nothing has the unsold value."""
    auctions = problem.auctions
    booked = auctions.cleared if auctions.booked is None else auctions.booked
    if booked is None:
        return _replay_outcome(problem, planned)
    booked = np.nan_to_num(booked)
    payoff = problem.seller.payoff(problem.columns)

    if problem.terms.is_totals:
        sold = np.full(len(problem), np.nan) if auctions.sold is None else auctions.sold
        return Outcome(payoff.of(booked, np.nan_to_num(sold, nan=1.0)), sold)

    is_paid = booked > 0
    if can_replay(problem, has_plan=planned is not None):
        sold = _replay_outcome(problem, planned).sold
    else:
        sold = is_paid.astype(np.float64)
    return Outcome(payoff.of(booked, is_paid), sold)


def can_replay(problem: Problem, has_plan: bool) -> bool:
    """Return whether the bids, the rules and the floors are all known."""
    return problem.terms.has_bids and problem.mechanism is not None and (problem.floor is not None or has_plan)


def _replay_outcome(problem: Problem, planned: PlannedFloors | None) -> Outcome:
    replay = Replay.of(problem)
    if problem.floor is not None or planned is None:
        return replay.outcome(as_enforced(replay.bids, problem.auctions.floors, replay.mechanism))
    by_arm = [replay.outcome(priced_by(table, problem).reserves) for table in planned.tables]
    earned = planned.select([outcome.earned for outcome in by_arm])
    sold = planned.select([outcome.sold for outcome in by_arm])
    return Outcome(earned, sold)


def floors_that_ran(problem: Problem, planned: PlannedFloors | None) -> Floats:
    """Return each auction's floor: the logged one, or else that of its arm's table."""
    if problem.floor is not None or planned is None:
        return problem.auctions.floors
    return planned.select([priced_by(table, problem).floors for table in planned.tables])
