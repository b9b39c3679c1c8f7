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
POWER = 0.84  # the normal quantile at 80%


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
    count = tightest_at
    for _ in range(30):
        count = math.sqrt(count * max(variance * ((boundary(count / tightest_at, alpha) + POWER) / lift) ** 2, 1))
    return count


class Contrast(NamedTuple):
    """One arm's lift over another, its standard error, and the degrees of freedom behind that."""

    lift: float
    error: float
    freedom: float = math.inf

    def interval(self, errors: float) -> tuple[float, float]:
        """Return the ends that are as unlikely as so many standard errors of a normal variable."""
        reach = errors if math.isinf(self.freedom) else -float(stdtrit(self.freedom, ndtr(-errors)))
        return max(self.lift - reach * self.error, -1.0), self.lift + reach * self.error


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

        def over(top: Floats, bottom: Floats) -> Floats:
            return top / np.where(bottom > 0, bottom, 1.0)

        total = sums(weight)
        squares = sums(weight**2)
        mean = over(sums(weight * (revenue - expected)), total)
        errors = weight * (revenue - expected - mean.ravel()[cell])
        cluster_cell = np.zeros(int(cluster.max(initial=0)) + 1, np.int64)
        cluster_cell[cluster] = cell
        own = np.maximum(sums(errors**2), sums(np.bincount(cluster, errors, len(cluster_cell)) ** 2, cluster_cell))
        # A small arm that happens to miss the rare large prices looks both low and sure. Its day knows better.
        pooled = squares * over(own.sum(axis=1), squares.sum(axis=1))[:, None]
        usual = over(sums(weight * expected).sum(axis=1), total.sum(axis=1))
        return cls(total, mean + usual[:, None], over(np.maximum(own, pooled), total**2))

    def until(self, day: int) -> ArmDays:
        """Return the days up to and including that one."""
        return ArmDays(self.weight[: day + 1], self.mean[: day + 1], self.variance[: day + 1])

    def contrast(self, arm: int, base: int) -> Contrast | None:
        """Compare two arms on the days that they share. None if there are none, or the base earned nothing."""
        ours = self.weight[:, arm]
        theirs = self.weight[:, base]
        counts = ours * theirs / np.maximum(ours + theirs, 1e-300)
        earned = float(counts @ self.mean[:, arm])
        baseline = float(counts @ self.mean[:, base])
        if baseline <= 0:
            return None
        ratio = max(earned / baseline, 0.0)
        variance = counts**2 @ (self.variance[:, arm] + max(ratio, 1.0) ** 2 * self.variance[:, base])
        return Contrast(ratio - 1, math.sqrt(variance) / baseline)


def split_fits(arm: Ints, unit: Ints, shares: Floats, progress: float) -> bool:
    """Test, at the 0.1% level, whether arms were drawn with these shares. One ``unit``'s may be drawn together."""
    sizes = np.bincount(unit)
    limit = boundary(progress, 0.001 / len(shares))
    for index, share in enumerate(shares):
        own = np.bincount(unit, arm == index)
        plain = len(arm) * share * (1 - share)
        seen = own.sum() / len(arm)
        together = ((own - seen * sizes) ** 2).sum() / max(len(arm) * seen * (1 - seen), 1.0)
        if abs(own.sum() - share * len(arm)) > limit * math.sqrt(plain * max(together, 1.0)) + 3:
            return False
    return True


def pooled(effects: Floats, variances: Floats) -> Floats:
    """Draw each segment's effect toward the mean of all, by as much as noise explains their spread."""
    known = np.isfinite(variances) & (variances > 0)
    if not known.any():
        return np.zeros(len(effects))
    precision = np.where(known, 1 / np.where(known, variances, 1.0), 0.0)
    mean = precision @ effects / precision.sum()
    excess = precision @ (effects - mean) ** 2 - (known.sum() - 1)
    spread = max(excess, 0.0) / max(precision.sum() - precision @ precision / precision.sum(), 1e-300)
    return (
        mean + (effects - mean) * spread * precision / (1 + spread * precision)
        if known.sum() > 2
        else mean + 0 * effects
    )
