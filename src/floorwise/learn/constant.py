"""The best single floor for a set of auctions.

The seller's payoff rises with the floor until the floor passes a top bid, and there it jumps. So the best floor is one
of a finite set of candidates (Mohri and Muñoz Medina, 2014, Proposition 7). There are three searches:

- The **sweep** of ``auction.sweep`` is the quickest. It needs the auctions in memory, and knows of no limit but a cap,
  and of no unsold value.
- The **scan** scores every candidate, so it serves any limits, unsold values and gain curves. In memory it is exact.
  On a larger log it takes its candidates from the sample, and scores them on every auction.
- **Branch and bound** is exact on a log that is too large for memory. Its bound holds only for plain second-price
  curves, which is why the scan takes the others.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from floorwise.auction.training import FullLog, TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask, Sums
from floorwise.core.prices import PriceMenu
from floorwise.learn.base import SELL_RATE_SLACK, ReserveEstimator
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import ConstantModel
from floorwise.policy.policy import Policy
from floorwise.policy.seller import Limits, Seller
from floorwise.replay.rescaling import in_prices, on_scale

#: About how many prices one pass over a large log scores, and how many new ones each of its parts may propose.
_MAX_PRICES = 30_000
_MAX_PRICES_PER_PART = 1000


@dataclass(kw_only=True, eq=False, repr=False)
class ConstantReserve(ReserveEstimator):
    """The single reserve that earns most on the training auctions, found exactly. X is not looked at.

    Parameters
    ----------
    unsold_value : float
        What an item is worth to the seller if it does not sell.
    unsold_value_column : str
        The column of X that holds that worth for each item.
    min_sell_rate : float
        The share of all auctions that must sell.
    min_floor, max_floor : float
        The range that every floor lies in.
    half_life : str or timedelta
        The age, such as ``"7d"``, at which an auction counts half. Needs times.
    random_state : int
        Seeds the hash that holds auctions out. None means 0: a fit always repeats.

    Attributes
    ----------
    reserve_ : float
    policy_ : Policy

    Examples
    --------
    >>> import floorwise as fw
    >>> bids = [[1.0, 0.5], [3.0, 1.0], [5.0, 4.0]]
    >>> fw.ConstantReserve().fit(None, bids).reserve_
    3.0
    """

    tells_sizes_apart: ClassVar[bool] = False

    def uses_features(self, auctions: TrainingSet) -> bool:
        return False

    def _solve(self, task: Task) -> Solution:
        lowest = 0.0
        if task.censoring_floors is not None:
            lowest = min(float(task.censoring_floors.prices.min()), task.limits.highest)
        reserve = max(best_constant(task.auctions, task.limits), lowest)
        self.reserve_ = reserve

        def eased(easing: float) -> ConstantModel:
            return ConstantModel(reserve=max((1 - easing) * reserve, lowest))

        return Solution("constant", ConstantModel(reserve=reserve), eased=eased)


def single_floor(auctions: TrainingSet, seller: Seller) -> Policy:
    """Return the best single floor for the auctions in memory, or on a scale the best single number."""
    auctions = replace(auctions, curves=auctions.curves.within_bids(), whole=None)
    if seller.scale:
        auctions = on_scale(auctions, seller)
    model = ConstantModel(reserve=best_constant(auctions, seller.for_learner.limits))
    return in_prices(Policy(method="constant", model=model), seller, PriceMenu())


def best_constant(auctions: TrainingSet, limits: Limits) -> float:
    """Return the best single floor that meets the limits. If none sells enough, return the lowest allowed."""
    whole = auctions.whole
    if whole is None and not (limits.lowest or limits.min_sell_rate or auctions.unsold.any()):
        return auctions.curves.best_reserve(auctions.weight, limits.highest)

    prices = _candidates(auctions, limits)
    if whole is not None:
        prices = _thin(prices, _MAX_PRICES)
        if auctions.curves.follows_from_two_bids:
            return _branch_and_bound(whole, prices, limits)
    return _scan(auctions, prices, limits)


def _candidates(auctions: TrainingSet, limits: Limits) -> Floats:
    """Return, in rising order, the floors among which the best must be.

    Between top bids the payoff only rises. Just above one, it can jump up, if the item is better kept.
    """
    auction, sale_price, _ = auctions.curves.sale_points()
    unsold = auctions.unsold
    just_above = np.nextafter(sale_price[sale_price < unsold[auction]], np.inf)
    return np.unique(limits.clip(np.concatenate([[0.0], sale_price, unsold[unsold > 0], just_above])))


def _thin(prices: Floats, count: int) -> Floats:
    """Return about ``count`` of the prices at most, evenly spaced in rank, with the first and the last."""
    return np.append(prices[:: 1 + len(prices) // count], prices[-1:])


def _is_allowed(sold: Floats, weight: float, limits: Limits) -> Mask:
    """Return whether enough of the weight sells at each of some rising prices. The lowest is always allowed."""
    is_allowed = sold >= weight * ((limits.min_sell_rate or 0) - SELL_RATE_SLACK)
    is_allowed[0] = True
    return is_allowed


def _scan(auctions: TrainingSet, prices: Floats, limits: Limits) -> float:
    """Return whichever allowed price earns most over every auction, including those that are not in memory."""

    def totals(part: TrainingSet) -> Sums:
        weight = part.weight.sum()
        return {
            "weight": weight,
            "payoff": weight * part.payoff_curve(prices),
            "sold": weight * part.sell_rate_curve(prices),
        }

    if auctions.whole is None:
        is_allowed = _is_allowed(auctions.sell_rate_curve(prices), 1.0, limits)
        payoff = auctions.payoff_curve(prices[is_allowed])
    else:
        # A pass over a large log is slow, so one pass gives both curves.
        sums = auctions.whole.parts.total(totals)
        is_allowed = _is_allowed(sums["sold"], sums["weight"], limits)
        payoff = sums["payoff"][is_allowed]
    return float(prices[is_allowed][np.argmax(payoff)])


def _branch_and_bound(whole: FullLog, prices: Floats, limits: Limits) -> float:
    """Score some prices, add candidates from the gaps between them that could hold a better one, and repeat."""
    while True:
        prices = np.unique(prices)
        sums = whole.parts.total(partial(_sum_at_prices, prices))
        sold = sums["sold"]
        outbid = sums["outbid"]
        payoff = sums["paid_by_second"] + prices * (sold - outbid) + sums["unsold_value"]
        payoff[~_is_allowed(sold, sums["weight"], limits)] = -np.inf

        # Across a gap, at most the auctions that sell at its start, less those outbid at its end, pay the rise.
        most_from_rise = np.diff(prices) * (sold[:-1] - outbid[1:])
        upper_bound = payoff[:-1] + most_from_rise + sums["gain_from_keeping"][:-1]
        is_promising = np.append(upper_bound, np.inf) >= payoff.max()  # nothing bounds the gap above the last price

        proposals = whole.parts.map(partial(_candidates_in_gaps, prices, is_promising, limits))
        new_prices = np.unique(np.concatenate(proposals))
        if not len(new_prices):
            return float(prices[np.argmax(payoff)])
        prices = np.append(prices, _thin(new_prices, _MAX_PRICES))


def _sum_at_prices(prices: Floats, part: TrainingSet) -> Sums:
    """Return the weighted sums over one part that give the payoff at each price, and a bound up to the next."""
    weight = part.weight
    has_bid = part.top > 0
    bins = len(prices) + 1
    # How many of the prices each bid reaches. A bid that equals a price reaches it.
    top_reach = np.searchsorted(prices, part.top, "right") * has_bid
    second_reach = np.searchsorted(prices, part.second, "right") * has_bid

    def sum_reaching(reach: Ints, values: Floats) -> np.ndarray:
        """Add up, for each price, the values of the auctions whose bid reaches it."""
        return np.cumsum(np.bincount(reach, values, bins)[::-1])[::-1][1:]

    unsold_value = weight * part.unsold
    gain_from_keeping = weight * np.maximum(part.unsold - prices[top_reach - 1], 0.0)
    return {
        "weight": weight.sum(),
        "sold": sum_reaching(top_reach, weight),
        # Where the second bid reaches the floor too, the winner pays that bid.
        "outbid": sum_reaching(second_reach, weight),
        "paid_by_second": sum_reaching(second_reach, weight * part.second),
        "unsold_value": unsold_value.sum() - sum_reaching(top_reach, unsold_value),
        # The most that the seller could gain by losing the sales whose top bids lie before the next price.
        "gain_from_keeping": np.bincount(top_reach, gain_from_keeping, bins)[1:],
    }


def _candidates_in_gaps(prices: Floats, is_promising: Mask, limits: Limits, part: TrainingSet) -> Floats:
    """Return some of a part's candidates that lie strictly inside promising gaps. Gap k starts at ``prices[k]``."""
    candidates = _candidates(part, limits)
    gap = np.searchsorted(prices, candidates, "right") - 1
    is_inside = is_promising[gap] & (candidates > prices[gap])
    return _thin(candidates[is_inside], _MAX_PRICES_PER_PART)
