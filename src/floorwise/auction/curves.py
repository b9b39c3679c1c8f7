"""Whole revenue and sell-rate curves."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats


def weight_at_or_above(values: Floats, weight: Floats, prices: Floats) -> Floats:
    """Return, for each price, the weight of the values that are at least that price."""
    order = np.argsort(values, kind="stable")
    tail = np.append(np.cumsum(weight[order][::-1])[::-1], 0.0)
    return tail[np.searchsorted(values[order], prices, side="left")]


def revenue_curve(prices: Floats, top: Floats, second: Floats, weight: Floats | None = None) -> Floats:
    """Return mean revenue at each reserve in ``prices``, in O((m + prices) log m).

    By appendix A.1, E Revenue(r) is the integral from r up of P[second > t], plus r P[top >= r]. The
    integral is E (second - r)+.
    """
    weight = np.ones(len(top)) if weight is None else weight
    prices = np.maximum(prices, 0.0)
    excess = weight_at_or_above(second, weight * second, prices)
    excess -= prices * weight_at_or_above(second, weight, prices)
    return (excess + prices * weight_at_or_above(top, weight, prices)) / weight.sum()


def sell_rate_curve(prices: Floats, top: Floats, weight: Floats | None = None) -> Floats:
    """Return the share of auctions that sell at each reserve in ``prices``. One with no bid never does."""
    weight = np.ones(len(top)) if weight is None else weight
    return weight_at_or_above(top, weight * (top > 0), prices) / weight.sum()
