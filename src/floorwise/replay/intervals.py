"""A 95% interval for the gain of one policy over another on the same auctions.

A floor gains a little often and loses a lot rarely. A plain paired interval is therefore too narrow whenever the rare
losses happen not to be in the sample. This one allows for a loss that has not been seen yet.

**Residuals.** Let auction i earn y_i under the policy and x_i under the baseline. With the total gain
G = sum(y_i - x_i) and the leverage h_i = x_i / sum(x), its leave-one-out residual is ::

    e_i = (y_i - x_i - G h_i) / (1 - h_i)

Taking out G h_i allows for the noise of the baseline's total, so the interval can be divided by it to give the lift's.

**Four kinds of event.** A residual is a lost sale, a lower price, a won sale or a higher price. The total of each kind,
S = sum(|e_i|) with V = sum(e_i^2), is taken as a weighted sum of Poisson counts, and gets gamma limits::

    lower = the 2.5% quantile of a gamma with mean S and variance V
    upper = the 97.5% quantile of a gamma with mean S + u and variance V + u^2

Here u is the size of one more, unseen event. The gain may lie lower because losses are larger than they seem, or
because gains are smaller. Those four distances are added in quadrature, and likewise for the upper end. With plenty of
light-tailed data, this is the usual normal interval.

**Days.** All that takes auctions to be independent, but those of one day share a price level. With ``MIN_DAYS`` or
more, the interval also allows for the variance between days, by a delete-a-day jackknife with Student's t. With fewer,
see ``shocks``.

The work takes two passes over the auctions: ``daily_totals`` and then ``residual_moments``. The results of each add up
across the parts of a log.

References
----------
Fay and Feuer (1997), "Confidence intervals for directly standardized rates: a method based on the gamma distribution".
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from floorwise.core.arrays import Floats, Ints, Mask, Sums

#: With fewer days than this, the spread between days cannot be told from luck.
MIN_DAYS = 7
#: The probability beyond each end of a 95% interval.
_TAIL = 0.025
#: The least value of 1 - h. It keeps the residual finite where one auction or day holds nearly all the revenue.
_MIN_LEFT_OUT_SHARE = 0.1


@dataclass(frozen=True)
class PairedEarnings:
    """What two policies earned on each auction, already multiplied by its weight.

    Attributes
    ----------
    earned, baseline : arrays of shape (n,)
    flipped : array of shape (n,)
        Whether exactly one of the two sold the item.
    at_risk : array of shape (n,)
        What the policy could have lost by missing this sale, 0 where it does not raise the floor.
    to_win : array of shape (n,)
        What it could have won by making a sale that the baseline misses, 0 where it does not lower the floor.
    """

    earned: Floats
    baseline: Floats
    flipped: Mask
    at_risk: Floats
    to_win: Floats


class _Moments(NamedTuple):
    """The sums of the sizes of some events, of their squares, and of their cubes."""

    total: float
    squares: float
    cubes: float

    @classmethod
    def of(cls, sizes: Floats) -> _Moments:
        squares = sizes**2
        return cls(sizes.sum(), squares.sum(), (squares * sizes).sum())

    @property
    def typical_size(self) -> float:
        """The mean size, with each event weighted by its share of the variance."""
        return self.cubes / self.squares if self.squares else 0.0

    def upper_margin(self, unseen: float) -> float:
        """Return how far the expected total may lie above the total seen, given the least size of an unseen event."""
        unseen = max(unseen, self.typical_size)
        return _gamma_quantile(self.total + unseen, self.squares + unseen**2, 1 - _TAIL) - self.total

    def lower_margin(self) -> float:
        """Return how far the expected total may lie below the total seen."""
        return self.total - _gamma_quantile(self.total, self.squares, _TAIL)


def daily_totals(pairs: PairedEarnings, day: Ints, days: int) -> Sums:
    """Return each day's count and earnings. ``day`` numbers each auction's day, from 0 to under ``days``."""
    return {
        "count": np.bincount(day, minlength=days),
        "earned": np.bincount(day, pairs.earned, minlength=days),
        "baseline": np.bincount(day, pairs.baseline, minlength=days),
    }


def residual_moments(pairs: PairedEarnings, totals: Sums) -> Sums:
    """Return the moments of each kind of event in these auctions, given the ``daily_totals`` of all the auctions."""
    gain, baseline, scale = _gain_baseline_and_scale(totals)
    leverage = pairs.baseline / baseline if baseline else 1 / totals["count"].sum()
    residual = (pairs.earned - pairs.baseline - gain * leverage) / scale
    # A huge auction drags the lift towards its own, which hides its residual unless it is left out.
    left_out = residual / np.maximum(1 - leverage, _MIN_LEFT_OUT_SHARE)

    is_loss = left_out < 0
    is_gain = left_out > 0
    lost_sales = -left_out[is_loss & pairs.flipped]
    lower_prices = -left_out[is_loss & ~pairs.flipped]
    won_sales = left_out[is_gain & pairs.flipped]
    higher_prices = left_out[is_gain & ~pairs.flipped]

    kinds = (lost_sales, lower_prices, won_sales, higher_prices, pairs.at_risk / scale, pairs.to_win / scale)
    return {"moments": np.array([_Moments.of(sizes) for sizes in kinds]), "squares": (residual**2).sum()}


def gain_interval(totals: Sums, residuals: Sums, bad_day_loss: float = 0.0) -> tuple[float, float, float]:
    """Return the total gain over the baseline, and the lower and upper ends of its interval.

    Parameters
    ----------
    totals, residuals
        The ``daily_totals`` and the ``residual_moments`` of all the auctions.
    bad_day_loss : float
        How far the total gain would fall short of the one seen, if every day's prices were unusual.
    """
    gain, _, scale = _gain_baseline_and_scale(totals)
    below, above = _squared_margins(residuals["moments"])

    days = int(np.count_nonzero(totals["count"]))
    if days >= MIN_DAYS:
        t = float(stdtrit(days - 1, 1 - _TAIL))
        z = float(ndtri(1 - _TAIL))
        # The jackknife includes the noise within days, which the margins hold already.
        within_days = z**2 * float(residuals["squares"])
        between_days = max(t**2 * _jackknife_variance(totals, days) - within_days, 0.0)
        # Floors suit an ordinary day best, so surprises are mostly bad: allow for one bad day not yet seen.
        unseen_bad_day = (t * bad_day_loss / scale / days) ** 2
        below += between_days + unseen_bad_day
        above += between_days
    return gain, gain - scale * math.sqrt(below), gain + scale * math.sqrt(above)


def _gain_baseline_and_scale(totals: Sums) -> tuple[float, float, float]:
    """Return the total gain, the baseline's total, and a unit of money in which cubes cannot overflow."""
    earned = float(totals["earned"].sum())
    baseline = float(totals["baseline"].sum())
    return earned - baseline, baseline, max(earned, baseline) or 1.0


def _squared_margins(moments: Floats) -> tuple[float, float]:
    """Return the squares of the interval's margins below and above the gain, if auctions are independent."""
    kinds = [_Moments(*row) for row in moments.tolist()]
    lost_sales, lower_prices, won_sales, higher_prices, at_risk, to_win = kinds
    # Raising a floor can lose a sale or raise a price. Lowering one can win a sale or lower a price.
    unseen_if_raised = at_risk.typical_size
    unseen_if_lowered = to_win.typical_size

    below = (
        lost_sales.upper_margin(unseen_if_raised) ** 2
        + lower_prices.upper_margin(unseen_if_lowered) ** 2
        + won_sales.lower_margin() ** 2
        + higher_prices.lower_margin() ** 2
    )
    above = (
        won_sales.upper_margin(unseen_if_lowered) ** 2
        + higher_prices.upper_margin(unseen_if_raised) ** 2
        + lost_sales.lower_margin() ** 2
        + lower_prices.lower_margin() ** 2
    )
    return below, above


def _jackknife_variance(totals: Sums, days: int) -> float:
    """Return the variance of the scaled gain, from leaving out each day in turn."""
    gain, baseline, scale = _gain_baseline_and_scale(totals)
    leverage = totals["baseline"] / baseline if baseline else totals["count"] / totals["count"].sum()
    residual = (totals["earned"] - totals["baseline"] - gain * leverage) / scale
    left_out = residual / np.maximum(1 - leverage, _MIN_LEFT_OUT_SHARE)
    return float((left_out**2).sum()) * (days - 1) / days


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean <= 0 or variance <= 0:
        return mean
    shape = mean**2 / variance
    return float(gammaincinv(shape, level)) * variance / mean


def daily_moments(day: Ints, values: Floats, days: int = 0) -> Floats:
    """Return three rows, with a column for each day: the count of the values, their sum, and their sum of squares."""
    return np.array([np.bincount(day, values**power, minlength=days) for power in range(3)], np.float64)


def daily_spread(counts: Floats, sums: Floats, squares: Floats) -> float:
    """Return the standard deviation of some values' true daily means, from the rows of their ``daily_moments``.

    This is the one-way analysis of variance: sqrt((mean square between - mean square within) / values in a day).
    """
    sums = sums[counts > 0]
    counts = counts[counts > 0]
    days = len(counts)
    if days < 2 or counts.sum() <= days:
        return 0.0

    grand_mean = sums.sum() / counts.sum()
    within = (squares.sum() - (sums**2 / counts).sum()) / (counts.sum() - days)
    between = (counts * (sums / counts - grand_mean) ** 2).sum() / (days - 1)
    return math.sqrt(max(between - within, 0.0) / counts.mean())
