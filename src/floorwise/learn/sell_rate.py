"""The two searches by which learners meet a least sell rate.

A *bonus* for each sale is the Lagrange multiplier of the limit. If every context takes the floor that is best once a
sale is worth that much more, the sales are bought where they cost least. The forest and tables of rules use it.

A *setting* is any one number under which floors rise, such as their scale or a cap on them. Each sale is lost at a
known setting, so the highest setting that sells enough is found exactly. Linear floors and the forest use it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from floorwise.auction.curves import weight_at_or_above
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats

_LOWEST_LOG_BONUS = -12.0  # over a typical bid: too small to move any floor
_ROUNDING = 1e-12  # the share by which a sum of weights may fall short of the rate through rounding alone


def least_bonus(sells_enough: Callable[[float], bool], unit: float, *, highest_log: float, halvings: int) -> float:
    """Return the least bonus per sale that sells enough: 0, or else one found by bisecting its logarithm.

    ``unit`` is a typical bid. If no bonus up to ``unit * exp(highest_log)`` is enough, that one is returned.
    """
    if sells_enough(0.0):
        return 0.0
    low = _LOWEST_LOG_BONUS
    high = highest_log
    for _ in range(halvings):
        middle = (low + high) / 2
        if sells_enough(unit * math.exp(middle)):
            high = middle
        else:
            low = middle
    return unit * math.exp(high)


def highest_setting(auctions: TrainingSet, sells_up_to: Floats, rate: float) -> float:
    """Return the highest setting at which ``rate`` of the auctions sell, or -1 if there is none.

    ``sells_up_to`` has, for each of the curves' sale points, the highest setting at which that sale is still made. It
    is negative for a sale that is never made.
    """
    auction, _, share = auctions.curves.sale_points()
    settings = np.unique(sells_up_to[sells_up_to >= 0])
    sold = weight_at_or_above(sells_up_to, auctions.weight[auction] * share, settings)
    is_enough = sold >= rate * (1 - _ROUNDING) * auctions.weight.sum()
    return float(settings[is_enough].max(initial=-1.0))


def highest_cap(auctions: TrainingSet, floors: Floats, rate: float) -> float:
    """Return the highest cap on these floors under which ``rate`` of the auctions sell, or -1 if there is none."""
    auction, at, _ = auctions.curves.sale_points()
    no_cap = max(floors.max(), auctions.top.max())
    return highest_setting(auctions, np.where(floors[auction] <= at, no_cap, at), rate)
