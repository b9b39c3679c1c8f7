"""One floor for every auction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.arrays import Floats
from floorwise.auction.curves import revenue_curve, sell_rate_curve, weight_at_or_above
from floorwise.auction.sweep import best_reserve
from floorwise.learn.auctions import Auctions
from floorwise.learn.base import ReserveEstimator
from floorwise.policies.limits import Limits
from floorwise.policies.linear import ConstantModel


@dataclass(kw_only=True, eq=False, repr=False)
class ConstantReserve(ReserveEstimator):
    """The single reserve that earns most on the training auctions, found exactly. X is not looked at.

    It takes the seller's limits that every estimator does: ``unsold_value``, ``unsold_value_column``,
    ``min_sell_rate``, ``min_floor``, ``max_floor`` and ``half_life``.

    Attributes
    ----------
    reserve_ : float
    policy_ : Policy
    """

    def _learn(self, auctions: Auctions, limits: Limits) -> tuple[str, ConstantModel]:
        self.reserve_ = best_constant(auctions, limits)
        return "constant", ConstantModel(reserve=self.reserve_)


def best_constant(auctions: Auctions, limits: Limits) -> float:
    """Return the best single floor that meets the limits."""
    top, weight = auctions.top, auctions.weight
    if not (limits.lowest or limits.min_sell_rate or auctions.unsold.any()):
        return best_reserve(top, auctions.second, sample_weight=weight, cap=limits.highest).reserve
    # Between top bids the payoff only rises. Just above one, it can jump up, if the item is better kept.
    prices = np.unique(
        limits.clip(np.concatenate([[0.0], top, auctions.unsold, np.nextafter(top[top < auctions.unsold], np.inf)]))
    )
    allowed = sell_rate_curve(prices, top, weight) >= (limits.min_sell_rate or 0) - 1e-12
    allowed[0] = True
    return float(prices[allowed][np.argmax(payoff_curve(prices[allowed], auctions))])


def payoff_curve(prices: Floats, auctions: Auctions) -> Floats:
    """Return the seller's mean payoff at each single floor."""
    top, weight = auctions.top, auctions.weight
    worth = weight * auctions.unsold
    kept = worth.sum() - weight_at_or_above(top, worth * (top > 0), prices)
    return revenue_curve(prices, top, auctions.second, weight) + kept / weight.sum()
