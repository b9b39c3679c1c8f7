"""Comparing the arms of a live test, with intervals that hold however often they are read.

They are asymptotic confidence sequences with a normal mixture boundary (Waudby-Smith and others, 2021). Arms are
compared within each day, or each part of one over which their shares held, so that a change of shares or prices
cannot pass for a lift.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from floorwise.core.arrays import Floats, Ints

ALPHA = 0.05
POWER_Z = 0.84  # the normal quantile of a power of 80%

_FIXED_POINT_STEPS = 30
_TINY = 1e-300  # stands in for a divisor of 0
#: The level of the test for a sample-ratio mismatch, and the auctions by which any arm may be off besides.
_SPLIT_ALPHA = 0.001
_SPLIT_SLACK = 3
#: With fewer effects than this, their spread is unknown, and each gets their mean.
_FEWEST_FOR_SPREAD = 3


def boundary(progress: float, alpha: float) -> float:
    """Return the standard errors in a half-width. It is tightest at a ``progress`` of 1, fixed before the test."""
    information = progress * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha)))
    return math.sqrt((1 + 1 / information) * math.log((1 + information) / alpha**2))


def z_at_look(look: int) -> float:
    """Return the standard errors in a half-width at this look, counted from 1, for an estimate that forgets old days.

    ``boundary`` needs the evidence to add up, which it does not there. So the k-th look may be wrong with chance
    ALPHA / (k (k + 1)) on each side, and all looks together with chance ALPHA, by the union bound.
    """
    return float(-ndtri(ALPHA / (look * (look + 1))))


def auctions_to_see(lift: float, variance: float, tightest_at: float, alpha: float) -> float:
    """Return the auctions that show a lift four times in five, where its variance is ``variance`` over their number."""
    # The boundary depends on the count itself. So solve for a fixed point, with each step damped by a geometric mean.
    count = tightest_at
    for _ in range(_FIXED_POINT_STEPS):
        z = boundary(count / tightest_at, alpha) + POWER_Z
        needed = max(variance * (z / lift) ** 2, 1)
        count = math.sqrt(count * needed)
    return count


class Contrast(NamedTuple):
    """One arm's lift over another, its standard error, and the degrees of freedom behind that."""

    lift: float
    error: float
    degrees_of_freedom: float = math.inf

    def interval(self, z: float) -> tuple[float, float]:
        """Return Student's interval with the coverage that ``z`` standard errors have for a normal variable."""
        t = z if math.isinf(self.degrees_of_freedom) else -float(stdtrit(self.degrees_of_freedom, ndtr(-z)))
        return max(self.lift - t * self.error, -1.0), self.lift + t * self.error


@dataclass(frozen=True)
class ArmDays:
    """For each day and arm: the weight, mean revenue with the features evened out, and that mean's variance."""

    weight: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def of(
        cls, revenue: Floats, expected: Floats, weight: Floats, day: Ints, arm: Ints, arms: int, cluster: Ints
    ) -> ArmDays:
        """Summarise auctions. Those with one ``cluster`` number share a day and drew their arm together."""
        shape = (int(day.max(initial=0)) + 1, arms)
        cell = day * arms + arm

        def sums(values: np.ndarray, cells: Ints = cell) -> np.ndarray:
            return np.bincount(cells, values, shape[0] * arms).reshape(shape)

        def ratio(top: Floats, bottom: Floats) -> Floats:
            return top / np.where(bottom > 0, bottom, 1.0)

        total = sums(weight)
        squared_weight = sums(weight**2)
        mean_residual = ratio(sums(weight * (revenue - expected)), total)
        errors = weight * (revenue - expected - mean_residual.ravel()[cell])

        # The sum of squares is the cluster-robust one, or that of independent auctions if it is larger.
        cluster_cell = np.zeros(int(cluster.max(initial=0)) + 1, np.int64)
        cluster_cell[cluster] = cell
        cluster_errors = np.bincount(cluster, errors, len(cluster_cell))
        own_squares = np.maximum(sums(errors**2), sums(cluster_errors**2, cluster_cell))

        # A small arm that happens to miss the rare large prices looks both low and sure. Its day knows better.
        day_variance = ratio(own_squares.sum(axis=1), squared_weight.sum(axis=1))
        squares = np.maximum(own_squares, squared_weight * day_variance[:, None])

        day_expected = ratio(sums(weight * expected).sum(axis=1), total.sum(axis=1))
        return cls(weight=total, mean=mean_residual + day_expected[:, None], variance=ratio(squares, total**2))

    def until(self, day: int) -> ArmDays:
        """Return the days up to and including that one."""
        return ArmDays(self.weight[: day + 1], self.mean[: day + 1], self.variance[: day + 1])

    def contrast(self, arm: int, base: int) -> Contrast | None:
        """Compare two arms on the days that they share. None if there are none, or the base earned nothing."""
        ours = self.weight[:, arm]
        theirs = self.weight[:, base]
        counts = ours * theirs / np.maximum(ours + theirs, _TINY)
        earned = float(counts @ self.mean[:, arm])
        baseline = float(counts @ self.mean[:, base])
        if baseline <= 0:
            return None
        ratio = max(earned / baseline, 0.0)
        variance = counts**2 @ (self.variance[:, arm] + max(ratio, 1.0) ** 2 * self.variance[:, base])
        return Contrast(ratio - 1, math.sqrt(variance) / baseline)


def split_fits(arm: Ints, unit: Ints, shares: Floats, progress: float) -> bool:
    """Test, at the 0.1% level, whether arms were drawn with these shares. One ``unit``'s may be drawn together."""
    count = len(arm)
    unit_sizes = np.bincount(unit)
    z = boundary(progress, _SPLIT_ALPHA / len(shares))

    for number, share in enumerate(shares):
        by_unit = np.bincount(unit, arm == number)
        seen_share = by_unit.sum() / count
        binomial_variance = count * share * (1 - share)
        # Auctions that draw together multiply that variance by the design effect.
        between_units = ((by_unit - seen_share * unit_sizes) ** 2).sum()
        design_effect = between_units / max(count * seen_share * (1 - seen_share), 1.0)

        allowed = z * math.sqrt(binomial_variance * max(design_effect, 1.0)) + _SPLIT_SLACK
        if abs(by_unit.sum() - share * count) > allowed:
            return False
    return True


def pooled(effects: Floats, variances: Floats) -> Floats:
    """Shrink each segment's effect toward the mean of all, by as much as noise explains their spread.

    The variance between the true effects is DerSimonian and Laird's estimate.
    """
    is_known = np.isfinite(variances) & (variances > 0)
    if not is_known.any():
        return np.zeros(len(effects))

    precision = np.where(is_known, 1 / np.where(is_known, variances, 1.0), 0.0)
    mean = precision @ effects / precision.sum()
    if is_known.sum() < _FEWEST_FOR_SPREAD:
        return np.full(len(effects), mean)

    cochrans_q = precision @ (effects - mean) ** 2
    excess = max(cochrans_q - (is_known.sum() - 1), 0.0)
    between = excess / max(precision.sum() - precision @ precision / precision.sum(), _TINY)
    return np.asarray(mean + (effects - mean) * between * precision / (1 + between * precision))
