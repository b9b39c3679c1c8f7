"""The last step of a fit: how high to set floors of a given shape, judged on held-out auctions.

Floors are ``scale * shape``. Revenue is homogeneous in the bids and the floor, so the best scale is the best single
reserve for the bids divided by the shape, with each auction weighted by its shape.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorwise.auction.curves import GainCurves
from floorwise.auction.sweep import best_reserve
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints
from floorwise.learn.sell_rate import highest_setting
from floorwise.policy.seller import Limits

#: A floor that should equal a bid can land just above it after rounding, and lose the sale.
SHADE = 1 - 1e-6
_LEAST_SHAPE = 1e-100  # a smaller shape counts as 0, since dividing by it could overflow

_FEWEST_TO_SMOOTH = 20  # auctions
_FEWEST_SALES = 5  # that a scale must keep, so that it does not rest on a few outlying bids
_LEAST_BANDWIDTH = 1e-6  # in logs. Under this, the low bids are all alike and there is nothing to smooth
_STEPS_PER_BANDWIDTH = 4
_STEPS_EACH_WAY = 64  # from the exact peak, over which the curve is smoothed
_CLIFF_Z = 2.5  # standard errors by which the exact peak must beat the smoothed one

_SELL_RATE_Z = 1.5  # standard errors of margin, for the noise in a measured sell rate
# What ``within_limits`` tries: caps, as quantiles of the floors; shares of the unsold value; multiples of the scale.
_CAP_QUANTILES = (0.98, 0.9, 0.7, 0.4, 0.1)
_LOWER_UNSOLD_SHARES = (0.8, 0.6, 0.3, 0.0)
_SCALE_MULTIPLES = np.geomspace(0.25, 4, 41)


class HeldOut(NamedTuple):
    """Some of the training auctions, and floors for them from fits that did not see them."""

    rows: Ints
    floors: Floats


def exact_scale(shape: Floats, top: Floats, second: Floats, weight: Floats, gamma: float = 0.0) -> float:
    """Return the t >= 0 for which the floors ``t * shape`` earn most, or with ``gamma`` do best on the surrogate.

    Where the shape is not positive, t makes no difference.
    """
    used = (shape > _LEAST_SHAPE) & (top > 0)
    if not used.any():
        return 0.0
    size = shape[used]
    return best_reserve(top[used] / size, second[used] / size, gamma, sample_weight=weight[used] * size).reserve


def steady_scale(shape: Floats, curves: GainCurves, weight: Floats) -> float:
    """Return the scale at the peak of the smoothed revenue curve, unless the exact peak is clearly better.

    The exact peak sits right under some held-out bid, which is luck. A cliff that many bids share is not luck.
    """
    used = (shape > _LEAST_SHAPE) & (curves.top > 0)
    if not used.any():
        return 0.0
    ratios = curves.take(used).over(shape[used])
    ratio_weight = weight[used] * shape[used]
    if used.sum() < _FEWEST_TO_SMOOTH:
        return ratios.best_reserve(ratio_weight) * SHADE

    cap = float(np.partition(ratios.top, -_FEWEST_SALES)[-_FEWEST_SALES])
    exact = ratios.best_reserve(ratio_weight, cap) * SHADE
    bandwidth = _bandwidth(ratios.top, ratio_weight)
    if bandwidth < _LEAST_BANDWIDTH:
        return exact

    steps = np.arange(-_STEPS_EACH_WAY, _STEPS_EACH_WAY + 1)
    scales = np.minimum(exact * np.exp(steps * bandwidth / _STEPS_PER_BANDWIDTH), cap * SHADE)
    smoothed = gaussian_filter1d(ratios.mean_earned(scales, ratio_weight), _STEPS_PER_BANDWIDTH, mode="nearest")
    smooth = float(scales[np.argmax(smoothed)])

    advantage = weight * (curves.earned(exact * shape) - curves.earned(smooth * shape))
    standard_error = math.sqrt((advantage**2).sum())
    return exact if advantage.sum() > _CLIFF_Z * standard_error else smooth


def _bandwidth(top: Floats, weight: Floats) -> float:
    """Return a bandwidth in logs: the spread of the lower half of the bids, times the usual n ** (-1/5)."""
    lowest_decile, median = np.quantile(np.log(top), [0.1, 0.5])
    effective_size = weight.sum() ** 2 / (weight**2).sum()
    return float(0.5 * (median - lowest_decile) * effective_size**-0.2)


def wanted_sell_rate(auctions: TrainingSet, limits: Limits) -> float:
    """Return the sell rate to aim for on these auctions, so that new ones meet the limit too."""
    rate = limits.min_sell_rate or 0.0
    margin = _SELL_RATE_Z * math.sqrt(rate * (1 - rate) / auctions.effective_size)
    return min(rate + margin, auctions.sell_rate(limits.lowest))


class Scaling(NamedTuple):
    """How a shape becomes floors, before the seller's range: min(cap, unsold_share * unsold value + scale * shape)."""

    scale: float
    unsold_share: float = 1.0
    cap: float = math.inf

    def floors(self, shape: Floats, unsold: Floats) -> Floats:
        """Return the floors for a shape."""
        return np.minimum(self.unsold_share * unsold + self.scale * shape, self.cap)


def within_limits(shape: Floats, auctions: TrainingSet, limits: Limits, scale: float) -> Scaling:
    """Adjust the best unconstrained ``scale`` for the seller's range and sell rate.

    Lowering all floors by one factor gives up revenue on dear auctions to win sales on cheap ones. So a cap is searched
    too, and floors go under the unsold value if nothing else sells enough.
    """
    rate = wanted_sell_rate(auctions, limits)
    unconstrained = Scaling(scale).floors(shape, auctions.unsold)
    is_in_range = (limits.clip(unconstrained) == unconstrained).all()
    if is_in_range and auctions.sell_rate(unconstrained) >= rate:
        return Scaling(scale)

    caps = [math.inf]
    unsold_shares = [1.0]
    if rate:
        caps += np.quantile(unconstrained, _CAP_QUANTILES).tolist()
        if auctions.unsold.any():
            unsold_shares += _LOWER_UNSOLD_SHARES

    options = [Scaling(scale=0.0, unsold_share=0.0)]
    for unsold_share in unsold_shares:
        for cap in caps:
            base = Scaling(0.0, unsold_share, cap)
            highest = _highest_scale(shape, auctions, limits, base, rate)
            if highest >= 0:
                scales = np.unique(np.minimum(scale * _SCALE_MULTIPLES, highest))
                options += [base._replace(scale=tried) for tried in scales.tolist()]

    def mean_payoff(option: Scaling) -> float:
        return auctions.mean(auctions.payoff(limits.clip(option.floors(shape, auctions.unsold))))

    return max(options, key=mean_payoff)


def _highest_scale(shape: Floats, auctions: TrainingSet, limits: Limits, base: Scaling, rate: float) -> float:
    """Return the highest scale for ``base`` at which ``rate`` of the auctions sell, negative if there is none."""
    if not rate:
        return math.inf
    auction, at, _ = auctions.curves.sale_points()
    sells_up_to = (at - base.unsold_share * auctions.unsold[auction]) / np.maximum(shape[auction], _LEAST_SHAPE)
    always_sells = min(base.cap, limits.highest) <= at
    never_sells = at < limits.lowest
    sells_up_to[always_sells] = math.inf
    sells_up_to[never_sells] = -1.0
    return highest_setting(auctions, sells_up_to, rate) * SHADE
