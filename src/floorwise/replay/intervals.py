"""The lift of one policy over another on the same auctions, with a 95% interval.

A floor gains a little often and loses a lot rarely, and a plain paired interval is fooled whenever the rare
losses happen not to be in the sample. So the paired differences are split into kinds, and each kind's total
is treated as a weighted Poisson count, with the gamma limits of Fay and Feuer (1997). The limits are then
joined in quadrature. With plenty of light-tailed data this is the usual normal interval.

It takes two passes over the auctions, ``totals`` and then ``spreads``, whose results add up across parts of a log.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from floorwise.core.arrays import Floats, Ints, Sums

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


def totals(pairs: Paired, day: Ints, days: int) -> Sums:
    """Return each day's count and earnings. ``day`` numbers each auction's day, from 0 to under ``days``."""
    parts = {"count": None, "earned": pairs.earned, "baseline": pairs.baseline}
    return {name: np.bincount(day, values, days) for name, values in parts.items()}


def spreads(pairs: Paired, whole: Sums) -> Sums:
    """Return the first three moments of each kind of gain and loss, given the ``totals`` of all the auctions."""
    gain, base, scale = _gain(whole)
    shares = pairs.baseline / base if base else 1 / whole["count"].sum()
    plain = (pairs.earned - pairs.baseline - gain * shares) / scale
    residual = plain / np.maximum(1 - shares, 0.1)  # a huge auction drags the lift to its own, hiding its residual
    down = residual < 0
    up = residual > 0
    flipped = pairs.flipped
    kinds = [np.abs(residual[rows]) for rows in (down & flipped, down & ~flipped, up & flipped, up & ~flipped)]
    kinds += [pairs.at_risk / scale, pairs.at_hand / scale]
    moments = [(sizes.sum(), (squares := sizes**2).sum(), (squares * sizes).sum()) for sizes in kinds]
    return {"moments": np.array(moments), "squares": (plain**2).sum()}


def gain_interval(whole: Sums, spread: Sums, slump: float = 0.0) -> tuple[float, float, float]:
    """Return the total gain over the baseline, and the ends of its interval.

    Dividing all three by the baseline's total gives the lift and its interval: the noise of that total is allowed
    for. With ``MIN_DAYS`` or more, days are blocks. ``slump`` is how far the total gain would fall short of the lift
    seen, were every day an unusual one.
    """
    gain, base, scale = _gain(whole)
    lost, fell, won, rose, at_risk, at_hand = spread["moments"]
    raised = _typical(at_risk)
    lowered = _typical(at_hand)
    below = _excess(lost, raised) ** 2 + _excess(fell, lowered) ** 2 + _shortfall(won) ** 2 + _shortfall(rose) ** 2
    above = _excess(won, lowered) ** 2 + _excess(rose, raised) ** 2 + _shortfall(lost) ** 2 + _shortfall(fell) ** 2

    days = np.count_nonzero(whole["count"])
    if days >= MIN_DAYS:
        t = float(stdtrit(days - 1, 1 - _TAIL))
        shares = whole["baseline"] / base if base else whole["count"] / whole["count"].sum()
        left_out = (whole["earned"] - whole["baseline"] - gain * shares) / scale / np.maximum(1 - shares, 0.1)
        jackknife = float((left_out**2).sum()) * (days - 1) / days
        between = max(t**2 * jackknife - float(ndtri(1 - _TAIL)) ** 2 * float(spread["squares"]), 0.0)
        # Floors suit an ordinary day best, so surprises are mostly bad: allow for one not yet seen.
        below += between + (t * slump / scale / days) ** 2
        above += between
    return gain, gain - scale * math.sqrt(below), gain + scale * math.sqrt(above)


def _gain(whole: Sums) -> tuple[float, float, float]:
    """Return the gain, the baseline's total, and a unit in which cubes cannot overflow."""
    earned = float(whole["earned"].sum())
    base = float(whole["baseline"].sum())
    return earned - base, base, max(earned, base) or 1.0


def _typical(moments: Floats) -> float:
    """Return the size of the next unseen event, leaning to the stakes that make up the variance."""
    return float(moments[2] / moments[1]) if moments[1] else 0.0


def _excess(moments: Floats, unseen: float) -> float:
    """Return how far the expected total of such events may lie above the total seen."""
    unseen = max(unseen, _typical(moments))
    seen, squares, _ = moments.tolist()
    return _gamma_quantile(seen + unseen, squares + unseen**2, 1 - _TAIL) - seen


def _shortfall(moments: Floats) -> float:
    """Return how far the expected total of such events may lie below the total seen."""
    return float(moments[0]) - _gamma_quantile(float(moments[0]), float(moments[1]), _TAIL)


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return mean
    return float(gammaincinv(mean**2 / variance, level)) * variance / mean


def daily_spread(counts: Floats, sums: Floats, squares: Floats) -> float:
    """Return the sd of some values' daily means, less the part that is sampling noise, from each day's sums."""
    counts, sums = counts[counts > 0], sums[counts > 0]
    if len(counts) < 2 or counts.sum() <= len(counts):
        return 0.0
    within = (squares.sum() - (sums**2 / counts).sum()) / (counts.sum() - len(counts))
    between = (counts * (sums / counts - sums.sum() / counts.sum()) ** 2).sum() / (len(counts) - 1)
    return math.sqrt(max(between - within, 0.0) / counts.mean())
