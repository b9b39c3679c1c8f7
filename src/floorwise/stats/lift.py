"""The lift of one policy over another on the same auctions, with a 95% interval.

A floor gains a little often and loses a lot rarely, and a plain paired interval is fooled whenever the rare
losses happen not to be in the sample. So the paired differences are split into kinds, and each kind's total
is treated as a weighted Poisson count, with the gamma limits of Fay and Feuer (1997). The limits are then
joined in quadrature. With plenty of light-tailed data this is the usual normal interval.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from floorwise.arrays import Floats, Ints

#: With fewer days than this, the spread between days cannot be told from luck.
MIN_DAYS = 7
_TAIL = 0.025


@dataclass(frozen=True)
class Paired:
    """What two policies earned on each auction, already multiplied by its weight.

    Attributes
    ----------
    earned, baseline : arrays of shape (n,)
    flipped : array of shape (n,)
        Whether exactly one of the two sold the item.
    at_risk : array of shape (n,)
        What the policy could have lost by missing this sale, 0 where it does not raise the floor.
    at_hand : array of shape (n,)
        What it could have won by making a sale that the baseline misses, 0 where it does not lower the floor.
    slump : float
        How far the total gain would fall short of the lift seen, were every day an unusual one.
    """

    earned: Floats
    baseline: Floats
    flipped: np.typing.NDArray[np.bool_]
    at_risk: Floats
    at_hand: Floats
    slump: float = 0.0


def gain_interval(pairs: Paired, day: Ints | None = None) -> tuple[float, float, float]:
    """Return the total gain over the baseline, and the ends of its interval.

    Dividing all three by the baseline's total gives the lift and its interval: the noise of that total is
    allowed for. ``day`` numbers each auction's day; with ``MIN_DAYS`` or more, days are blocks.
    """
    difference = pairs.earned - pairs.baseline
    gain, shares = float(difference.sum()), _shares(pairs.baseline)
    plain = difference - gain * shares
    residual = plain / np.maximum(1 - shares, 0.1)  # a huge auction drags the lift to its own, hiding its residual

    lost, won = pairs.flipped & (residual < 0), pairs.flipped & (residual > 0)
    raised, lowered = _typical(pairs.at_risk), _typical(pairs.at_hand)
    falls = [(-residual[lost], raised), (-residual[~lost & (residual < 0)], lowered)]
    rises = [(residual[won], lowered), (residual[~won & (residual > 0)], raised)]
    below = sum(_excess(*kind) ** 2 for kind in falls) + sum(_shortfall(sizes) ** 2 for sizes, _ in rises)
    above = sum(_excess(*kind) ** 2 for kind in rises) + sum(_shortfall(sizes) ** 2 for sizes, _ in falls)

    days = 0 if day is None else len(np.unique(day))
    if day is not None and days >= MIN_DAYS:
        t = float(stdtrit(days - 1, 1 - _TAIL))
        between = _between_days(plain, shares, day, t)
        # Floors suit an ordinary day best, so surprises are mostly bad: allow for one not yet seen.
        below += between + (t * pairs.slump / days) ** 2
        above += between
    return gain, gain - math.sqrt(below), gain + math.sqrt(above)


def _shares(baseline: Floats) -> Floats:
    """Return each auction's share of the baseline, or equal shares if that earns nothing."""
    return baseline / baseline.sum() if baseline.any() else np.full(len(baseline), 1 / len(baseline))


def _typical(stakes: Floats) -> float:
    """Return the size of the next unseen event, leaning to the stakes that make up the variance."""
    squares = stakes**2
    return float((squares / squares.sum() * stakes).sum()) if squares.any() else 0.0


def _excess(sizes: Floats, unseen: float) -> float:
    """Return how far the expected total of such events may lie above the total seen."""
    unseen = max(unseen, _typical(sizes))
    seen = float(sizes.sum())
    return _gamma_quantile(seen + unseen, float((sizes**2).sum()) + unseen**2, 1 - _TAIL) - seen


def _shortfall(sizes: Floats) -> float:
    """Return how far the expected total of such events may lie below the total seen."""
    seen = float(sizes.sum())
    return seen - _gamma_quantile(seen, float((sizes**2).sum()), _TAIL)


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return mean
    return float(gammaincinv(mean**2 / variance, level)) * variance / mean


def _between_days(residual: Floats, shares: Floats, day: Ints, t: float) -> float:
    """Return the squared half-width that leaving out one day at a time shows, beyond that within days."""
    _, index = np.unique(day, return_inverse=True)
    totals = np.bincount(index, residual)
    days = len(totals)
    jackknife = float(((totals / np.maximum(1 - np.bincount(index, shares), 0.1)) ** 2).sum()) * (days - 1) / days
    return max(t**2 * jackknife - float(ndtri(1 - _TAIL)) ** 2 * float((residual**2).sum()), 0.0)


def daily_spread(values: Floats, day: Ints) -> float:
    """Return the sd of the daily means of ``values``, less the part that is sampling noise."""
    _, index, counts = np.unique(day, return_inverse=True, return_counts=True)
    if len(counts) < 2 or len(values) <= len(counts):
        return 0.0
    means = np.bincount(index, values) / counts
    within = ((values - means[index]) ** 2).sum() / (len(values) - len(counts))
    between = (counts * (means - values.mean()) ** 2).sum() / (len(counts) - 1)
    return math.sqrt(max(between - within, 0.0) / counts.mean())
