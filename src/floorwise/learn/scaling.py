"""The last step of a fit: how high to set floors of a given shape, judged on held-out auctions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorwise.auction.curves import GainCurves, KnottedCurves, weight_at_or_above
from floorwise.auction.sweep import best_reserve
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints
from floorwise.policy.seller import Limits

#: A floor that should equal a bid can land just above it after rounding, and lose the sale.
SHADE = 1 - 1e-6
_MOST_KNOTS = 200_000


def exact_scale(shape: Floats, top: Floats, second: Floats, weight: Floats, gamma: float = 0.0) -> float:
    """Return the t >= 0 for which the floors ``t * shape`` earn most.

    Revenue and its surrogate are homogeneous, so this is the best single reserve for the bids divided by
    the shape, weighted by the shape. Where the shape is not positive, t makes no difference.
    """
    used = (shape > 1e-100) & (top > 0)
    if not used.any():
        return 0.0
    size = shape[used]
    return best_reserve(top[used] / size, second[used] / size, gamma, sample_weight=weight[used] * size).reserve


def steady_scale(shape: Floats, curves: GainCurves, weight: Floats) -> float:
    """Return the peak of the smoothed revenue curve, unless the exact peak is clearly better.

    The exact peak sits right under some held-out bid, which is luck; a cliff that many bids share is not.
    """
    used = (shape > 1e-100) & (curves.top > 0)
    if not used.any():
        return 0.0
    ratios = curves.take(used).over(shape[used])
    stake = weight[used] * shape[used]
    if used.sum() < 20:
        return exact_peak(ratios, stake) * SHADE
    most = float(np.partition(ratios.top, -5)[-5])  # a scale must not rest on a few freak bids
    exact = exact_peak(ratios, stake, most) * SHADE
    low, high = np.quantile(np.log(ratios.top), [0.1, 0.5])
    width = 0.5 * (high - low) * (stake.sum() ** 2 / (stake**2).sum()) ** -0.2
    if width < 1e-6:
        return exact
    scales = np.minimum(exact * np.exp(np.arange(-64, 65) * width / 4), most * SHADE)
    smooth = float(scales[np.argmax(gaussian_filter1d(ratios.mean_earned(scales, stake), 4, mode="nearest"))])
    edge = weight * (curves.earned(exact * shape) - curves.earned(smooth * shape))
    return exact if edge.sum() > 2.5 * math.sqrt((edge**2).sum()) else smooth


def exact_peak(curves: GainCurves, weight: Floats, cap: float = math.inf) -> float:
    """Return the single reserve, of at most ``cap``, that earns most."""
    if not isinstance(curves, KnottedCurves):
        return best_reserve(curves.top, curves.second, sample_weight=weight, cap=cap).reserve
    prices = np.append(0.0, np.clip(curves.knots.at, 0.0, cap))
    if len(prices) > _MOST_KNOTS:  # so many that the curve is smooth: look closely only around its few best points
        grid = np.unique(prices[:: len(prices) // 500])
        is_near = np.zeros(len(grid) + 1, np.bool_)
        for best in np.argsort(-curves.mean_earned(grid, weight))[:5]:
            is_near[best : best + 2] = True
        prices = prices[is_near[np.searchsorted(grid, prices)]]
    prices = np.unique(prices)
    return float(prices[np.argmax(curves.mean_earned(prices, weight))])


def highest_that_sells(auctions: TrainingSet, room: Floats, rate: float) -> float:
    """Return the highest setting at which ``rate`` of the auctions sell, or -1 if there is none.

    ``room`` has, for each of the curves' sale points, the highest setting at which that sale is still made.
    """
    auction, _, share = auctions.curves.sale_points()
    settings = np.unique(room[room >= 0])
    sold = weight_at_or_above(room, auctions.weight[auction] * share, settings)
    return float(settings[sold >= rate * (1 - 1e-12) * auctions.weight.sum()].max(initial=-1.0))


class Scaling(NamedTuple):
    """floor = min(cap, unsold_share * unsold value + scale * shape), before the seller's range."""

    scale: float
    unsold_share: float = 1.0
    cap: float = math.inf

    def floors(self, shape: Floats, unsold: Floats) -> Floats:
        """Return the floors for a shape."""
        return np.minimum(self.unsold_share * unsold + self.scale * shape, self.cap)


def wanted_sell_rate(auctions: TrainingSet, limits: Limits) -> float:
    """Return the sell rate to aim for here, so that new auctions meet the limit too."""
    rate = limits.min_sell_rate or 0.0
    margin = 1.5 * math.sqrt(rate * (1 - rate) / auctions.effective_size)
    return min(rate + margin, auctions.sell_rate(limits.lowest))


def within_limits(shape: Floats, auctions: TrainingSet, limits: Limits, scale: float) -> Scaling:
    """Adjust the best free ``scale`` for the seller's range and sell rate.

    Lowering all floors by one factor gives up revenue on dear auctions to win sales on cheap ones. So a cap
    is searched too, and floors go under the unsold value if nothing else sells enough.
    """
    rate = wanted_sell_rate(auctions, limits)
    free = Scaling(scale).floors(shape, auctions.unsold)
    if (limits.clip(free) == free).all() and auctions.sell_rate(free) >= rate:
        return Scaling(scale)
    caps = [math.inf, *np.quantile(free, [0.98, 0.9, 0.7, 0.4, 0.1])] if rate else [math.inf]
    shares = [1.0, 0.8, 0.6, 0.3, 0.0] if rate and auctions.unsold.any() else [1.0]
    options = [Scaling(0.0, 0.0)]
    for share in shares:
        for cap in caps:
            most = _highest_scale(shape, auctions, limits, Scaling(0.0, share, float(cap)), rate)
            if most >= 0:
                tried = np.unique(np.minimum(scale * np.geomspace(0.25, 4, 41), most))
                options += [Scaling(float(multiple), share, float(cap)) for multiple in tried]
    earned = [auctions.mean(auctions.payoff(limits.clip(option.floors(shape, auctions.unsold)))) for option in options]
    return options[int(np.argmax(earned))]


def _highest_scale(shape: Floats, auctions: TrainingSet, limits: Limits, base: Scaling, rate: float) -> float:
    """Return the highest scale at which ``rate`` of the auctions sell, negative if there is none."""
    if not rate:
        return math.inf
    auction, at, _ = auctions.curves.sale_points()
    room = (at - base.unsold_share * auctions.unsold[auction]) / np.maximum(shape[auction], 1e-100)
    room = np.where(min(base.cap, limits.highest) <= at, math.inf, room)
    return highest_that_sells(auctions, np.where(at >= limits.lowest, room, -1.0), rate) * SHADE


class HeldOut(NamedTuple):
    """Some of the training auctions, and floors for them from fits that did not see them."""

    rows: Ints
    floors: Floats
