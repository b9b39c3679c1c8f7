"""The best single reserve, exactly: Proposition 7 and Algorithm 1 of the paper."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from floorwise.auction.buckets import Window, promising_window
from floorwise.auction.losses import second_price_revenue
from floorwise.auction.pairs import checked_bids, checked_weights, paired
from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.core.errors import InputError
from floorwise.core.threads import in_threads

#: Below this many auctions, sorting them all is quicker than setting up buckets.
_PRUNE_FROM = 20_000


@dataclass(frozen=True)
class BestReserve:
    """The best single reserve for a set of auctions.

    Attributes
    ----------
    reserve : float
        A top bid, or the cap. The lowest of them where several are equally good.
    revenue : float
        Real mean revenue per auction at that reserve.
    objective : float
        The mean that was maximised: ``revenue`` when gamma is 0, else the surrogate's, which is no lower.

    Examples
    --------
    >>> import floorwise as fw
    >>> best = fw.best_reserve(top=[1.0, 4.0], second=[0.5, 1.0])
    >>> best.reserve, best.revenue
    (4.0, 2.0)
    """

    reserve: float
    revenue: float
    objective: float


def best_reserve(
    top: ArrayLike,
    second: ArrayLike,
    gamma: float = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    cap: float | None = None,
) -> BestReserve:
    """Find the reserve that earns most over these auctions, in O(m log m).

    Parameters
    ----------
    top, second : arrays of shape (m,)
        The two highest bids. A missing bid is 0.
    gamma : float
        0 maximises real revenue. Above 0, the paper's surrogate, whose ramp ends at ``(1 + gamma) top``.
    sample_weight : array of shape (m,), optional
        How much each auction counts. With ``gamma > 0`` these make the paper's v-functions.
    cap : float, optional
        The highest reserve allowed.

    Returns
    -------
    BestReserve

    Examples
    --------
    >>> import floorwise as fw
    >>> fw.best_reserve(top=[1.0, 3.0, 5.0], second=[0.5, 1.0, 4.0]).reserve
    3.0
    """
    high, low = paired(top, second)
    if high.ndim != 1 or not len(high):
        raise InputError("bad-bids", f"The bids have shape {high.shape}. Give flat arrays, not empty.")
    if not 0 <= gamma < math.inf:
        raise InputError("bad-option", f"gamma is {gamma}. It must be finite and at least 0.")
    limit = math.inf if cap is None else float(cap)
    if not limit >= 0:
        raise InputError("bad-option", f"cap is {cap}. It must be at least 0.")
    weight = None if sample_weight is None else checked_weights(sample_weight, len(high))
    total = len(high) if weight is None else float(weight.sum())

    if gamma == 0 and len(high) >= _PRUNE_FROM:
        window = promising_window(np.ascontiguousarray(high), np.ascontiguousarray(low), weight, limit)
    else:
        checked_bids(high, low)
        second_sum = float(low.sum() if weight is None else (low * weight).sum())
        window = Window(high, weight, low, weight, binding=0.0, paid=0.0, second_sum=second_sum, end=math.inf)

    reserve, gain = sweep_window(window, float(gamma), limit)
    objective = (window.second_sum + gain) / total
    revenue = objective if gamma == 0 else float(np.average(second_price_revenue(reserve, high, low), weights=weight))
    return BestReserve(reserve + 0.0, float(revenue), float(objective))  # adding 0.0 turns -0.0 into 0.0


def sweep_window(window: Window, gamma: float, cap: float) -> tuple[float, float]:
    """Return the best reserve within the window, and its total gain over no reserve."""
    sides = [(window.tops, window.top_weights), (window.seconds, window.second_weights)]
    map_sides = in_threads if len(window.tops) >= _PRUNE_FROM else map
    (tops, top_weights), (seconds, second_weights) = map_sides(lambda side: _in_order(*side), sides)
    try_cap = cap < window.end
    return _sweep(tops, top_weights, seconds, second_weights, window.binding, window.paid, gamma, cap, try_cap)


def _in_order(values: Floats, weight: Floats | None) -> tuple[Floats, Floats]:
    """Sort values with their weights. No weights become an empty array, so one kernel serves both."""
    if weight is None:
        return np.sort(values), np.empty(0)
    order = np.argsort(values)
    return values[order], weight[order]


@kernel
def _add(total: float, error: float, term: float) -> tuple[float, float]:
    """Add to a compensated sum, whose value is ``total + error`` (Knuth's two-sum)."""
    result = total + term
    part = result - total
    return result, error + ((total - (result - part)) + (term - part))


@kernel
def _sweep(
    tops: Floats,
    top_weights: Floats,
    seconds: Floats,
    second_weights: Floats,
    binding: float,
    paid: float,
    gamma: float,
    cap: float,
    try_cap: bool,
) -> tuple[float, float]:
    """Walk up the sorted top bids, then the cap, applying every event below each candidate.

    The gain of r over no reserve is ``r * binding - paid`` plus what the ramps add. ``binding`` is the
    weight of auctions with second < r <= top, and ``paid`` the sum of the second bids below r. Counting
    from no reserve keeps huge bids out of the sums that rank small reserves.

    An auction on its ramp adds top - (r - top) / gamma. We carry ``excess``, the sum of r - top over them,
    whose terms are of size gamma * top. A running slope and intercept would cancel terms of top / gamma.
    """
    weighted = len(top_weights) > 0
    binding_error = paid_error = ramp = ramp_error = excess = previous = 0.0
    passed = next_second = off_ramp = 0
    best = 0.0
    best_gain = -np.inf
    for candidate in range(len(tops) + 1):
        at_cap = candidate == len(tops) or tops[candidate] > cap
        if at_cap and not try_cap:
            break
        r = cap if at_cap else tops[candidate]

        # Auctions whose second bid is under r start to pay r.
        while next_second < len(seconds) and seconds[next_second] < r:
            w = second_weights[next_second] if weighted else 1.0
            binding, binding_error = _add(binding, binding_error, w)
            paid, paid_error = _add(paid, paid_error, w * seconds[next_second])
            next_second += 1

        # Auctions whose ramp ends by r leave it. An empty ramp is reset, so that no rounding error is carried on.
        while off_ramp < passed and r - tops[off_ramp] >= gamma * tops[off_ramp]:
            w = top_weights[off_ramp] if weighted else 1.0
            ramp, ramp_error = _add(ramp, ramp_error, -w)
            excess -= w * (previous - tops[off_ramp])
            off_ramp += 1
        if off_ramp == passed:
            ramp = ramp_error = excess = 0.0
        excess += (ramp + ramp_error) * (r - previous)

        # Auctions whose top bid is under r stop paying, and join the ramp if it reaches r.
        while passed < candidate and tops[passed] < r:
            w = top_weights[passed] if weighted else 1.0
            binding, binding_error = _add(binding, binding_error, -w)
            if r - tops[passed] < gamma * tops[passed]:
                ramp, ramp_error = _add(ramp, ramp_error, w)
                excess += w * (r - tops[passed])
            else:
                off_ramp = passed + 1
            passed += 1

        gain = r * (binding + binding_error) - (paid + paid_error)
        if off_ramp < passed:
            gain += r * (ramp + ramp_error) - excess - excess / gamma
        if gain > best_gain:
            best = r
            best_gain = gain
        if at_cap:
            break
        previous = r
    return best, best_gain
