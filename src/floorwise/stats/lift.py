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
    """

    earned: Floats
    baseline: Floats
    flipped: np.typing.NDArray[np.bool_]
    at_risk: Floats
    at_hand: Floats


def gain_interval(pairs: Paired, day: Ints | None = None) -> tuple[float, float, float]:
    """Return the total gain over the baseline, and the ends of its interval.

    Dividing all three by the baseline's total gives the lift and its interval: the noise of that total is
    allowed for. ``day`` numbers each auction's day; with ``MIN_DAYS`` or more, days are blocks.
    """
    difference = pairs.earned - pairs.baseline
    gain, base = float(difference.sum()), float(pairs.baseline.sum())
    residual = difference - (gain / base if base > 0 else 0.0) * pairs.baseline
    if base <= 0:
        residual = residual - residual.mean()

    lost, won = pairs.flipped & (residual < 0), pairs.flipped & (residual > 0)
    falls = [(-residual[lost], _typical(pairs.at_risk)), (-residual[~lost & (residual < 0)], 0.0)]
    rises = [(residual[won], _typical(pairs.at_hand)), (residual[~won & (residual > 0)], 0.0)]
    below = sum(_excess(*kind) ** 2 for kind in falls) + sum(_shortfall(sizes) ** 2 for sizes, _ in rises)
    above = sum(_excess(*kind) ** 2 for kind in rises) + sum(_shortfall(sizes) ** 2 for sizes, _ in falls)

    between_days = 0.0 if day is None else _between_days(residual, pairs.baseline, day)
    return gain, gain - math.sqrt(below + between_days), gain + math.sqrt(above + between_days)


def _typical(stakes: Floats) -> float:
    """Return the size of the next unseen event, when the larger stakes are the likelier to be lost."""
    total = stakes.sum()
    return float((stakes**2).sum() / total) if total > 0 else 0.0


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


def _between_days(residual: Floats, baseline: Floats, day: Ints) -> float:
    """Return the squared half-width that leaving out one day at a time shows, beyond that within days."""
    _, index = np.unique(day, return_inverse=True)
    totals, base = np.bincount(index, residual), np.bincount(index, baseline)
    days = len(totals)
    if days < MIN_DAYS:
        return 0.0
    rest = np.maximum(1 - base / base.sum(), 1 / days) if base.sum() > 0 else 1 - 1 / days
    jackknife = float(((totals / rest) ** 2).sum()) * (days - 1) / days
    within = float(ndtri(1 - _TAIL)) ** 2 * float((residual**2).sum())
    return max(float(stdtrit(days - 1, 1 - _TAIL)) ** 2 * jackknife - within, 0.0)
