"""One floor for every auction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import FullLog, TrainingSet
from floorwise.core.arrays import Floats, Mask, Sums
from floorwise.core.prices import PriceMenu
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.scaling import exact_peak
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import ConstantModel
from floorwise.policy.policy import Policy
from floorwise.policy.seller import Limits, Seller
from floorwise.replay.rescaling import in_prices, on_scale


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

    tells_sizes_apart: ClassVar[bool] = False

    def uses_features(self, auctions: TrainingSet) -> bool:
        return False

    def _solve(self, task: Task) -> Solution:
        self.reserve_ = best_constant(task.auctions, task.limits)
        if task.blind_under is not None:
            lowest_logged = float(task.blind_under.prices.min())
            self.reserve_ = min(max(self.reserve_, lowest_logged), task.limits.highest)
        return Solution("constant", ConstantModel(reserve=self.reserve_))


def single_floor(auctions: TrainingSet, seller: Seller) -> Policy:
    """Return the best single floor for the auctions in memory, or on a scale the best single number."""
    auctions = replace(auctions, curves=auctions.curves.within_bids(), whole=None)
    if seller.scale:
        auctions = on_scale(auctions, seller)
    model = ConstantModel(reserve=best_constant(auctions, seller.for_learner.limits))
    return in_prices(Policy(method="constant", model=model), seller, PriceMenu())


def best_constant(auctions: TrainingSet, limits: Limits) -> float:
    """Return the best single floor that meets the limits."""
    if auctions.whole is not None:
        search = _best_of_these if isinstance(auctions.curves, KnottedCurves) else _best_of_whole
        return search(auctions.whole, _thinned(_candidates(auctions, limits)), limits)
    if not (limits.lowest or limits.min_sell_rate or auctions.unsold.any()):
        return exact_peak(auctions.curves, auctions.weight, limits.highest)
    prices = _candidates(auctions, limits)
    allowed = auctions.sell_rate_curve(prices) >= (limits.min_sell_rate or 0) - 1e-12
    allowed[0] = True
    return float(prices[allowed][np.argmax(auctions.payoff_curve(prices[allowed]))])


def _candidates(auctions: TrainingSet, limits: Limits) -> Floats:
    """Between top bids the payoff only rises. Just above one, it can jump up, if the item is better kept."""
    auction, at, _ = auctions.curves.sale_points()
    unsold = auctions.unsold
    kept = np.nextafter(at[at < unsold[auction]], np.inf)
    return np.unique(limits.clip(np.concatenate([[0.0], at, unsold[unsold > 0], kept])))


def _thinned(prices: Floats, most: int = 30_000) -> Floats:
    return np.append(prices[:: 1 + len(prices) // most], prices[-1:])


def _best_of_these(whole: FullLog, prices: Floats, limits: Limits) -> float:
    """Return whichever of these prices earns most over every auction. This serves curves of any shape."""

    def tally(part: TrainingSet) -> Sums:
        means = [np.ones(len(prices)), part.payoff_curve(prices), part.sell_rate_curve(prices)]
        return {"sums": part.weight.sum() * np.array(means)}

    weight, earned, sold = whole.parts.total(tally)["sums"]
    earned[1:][sold[1:] < weight[1:] * ((limits.min_sell_rate or 0) - 1e-12)] = -np.inf
    return float(prices[np.argmax(earned)])


def _best_of_whole(whole: FullLog, prices: Floats, limits: Limits) -> float:
    """Find the exact best floor from sums: score some prices, and look only into the gaps that could hold a better."""
    while True:
        prices = np.unique(prices)
        weight, sold, outbid, paid, kept, rebound = whole.parts.total(partial(_price_sums, prices))["sums"]
        earned = paid + prices * (sold - outbid) + kept
        earned[1:][sold[1:] < weight[1:] * ((limits.min_sell_rate or 0) - 1e-12)] = -np.inf
        # Across a gap, at most the auctions that sell at its start, less those outbid at its end, pay the rise.
        bound = np.append(earned[:-1] + np.diff(prices) * (sold[:-1] - outbid[1:]) + rebound[:-1], np.inf)
        candidates = np.unique(np.concatenate(whole.parts.map(partial(_inside, prices, bound >= earned.max(), limits))))
        if not len(candidates):
            return float(prices[np.argmax(earned)])
        prices = np.append(prices, _thinned(candidates))


def _price_sums(prices: Floats, part: TrainingSet) -> Sums:
    """Return, at each price: all weight; that of top bids, and of second bids, that reach it; the sum of those second
    bids; the worth of what is unsold; and the most that losing the sales of the next gap could add."""
    weight = part.weight
    size = len(prices) + 1
    top, second = (np.searchsorted(prices, bids, "right") * (part.top > 0) for bids in (part.top, part.second))

    def reaching(place: np.ndarray, values: Floats) -> np.ndarray:
        return np.cumsum(np.bincount(place, values, size)[::-1])[::-1][1:]

    worth = weight * part.unsold
    rebound = np.bincount(top, weight * np.maximum(part.unsold - prices[top - 1], 0.0), size)[1:]
    sums = [reaching(top, weight), reaching(second, weight), reaching(second, weight * part.second)]
    return {"sums": np.array([np.full(len(prices), weight.sum()), *sums, worth.sum() - reaching(top, worth), rebound])}


def _inside(prices: Floats, is_open: Mask, limits: Limits, part: TrainingSet) -> Floats:
    candidates = _candidates(part, limits)
    gap = np.searchsorted(prices, candidates, "right") - 1
    return _thinned(candidates[is_open[gap] & (candidates > prices[gap])], 1000)
