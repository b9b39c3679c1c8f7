"""How far above a limit on sales to aim, so that it still holds on the days after the log.

Floors that sell just enough of the training auctions sell too few as soon as prices dip. So the sales that such a dip
would cost are measured on a first fit, and added to the limit for a second.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from floorwise.auction.fixed_prices import fixed_prices
from floorwise.bidders.registry import scenarios_of
from floorwise.core.prices import round_up
from floorwise.policy.policy import Policy
from floorwise.policy.seller import Limits
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem

#: The least dip to allow for, in log prices. Even a log whose days were all alike does not promise that the next are.
_LEAST_DIP = 0.05
#: The margin is rounded up to this step, so that a sample of a large log gives the same margin as all of it.
_MARGIN_STEP = 0.005
#: How many prices may be taken for those of campaigns that bid a fixed price.
_MOST_FIXED_PRICES = 40
#: The margin takes at most this share of the room between the limit and what the lowest floors sell, so that the aim
#: can still be met.
_MOST_OF_THE_ROOM = 0.9


def limits_with_margin(policy: Policy, problem: Problem) -> Limits | None:
    """Return stricter limits to fit under, or None if these floors would meet the seller's after a dip of prices."""
    limits = problem.seller.limits
    wanted = limits.min_click_share or limits.min_sell_rate
    if not wanted:
        return None
    if limits.min_click_share:
        problem = replace(problem, mechanism=problem.need_mechanism().counting_clicks(problem.auctions))

    auctions = scenarios_of(problem).guide.auctions()
    floors = priced(policy, problem)[0].floors
    # A dip of prices costs the same sales as a rise of floors. Bids at a fixed price do not dip.
    is_fixed = np.isin(problem.top, fixed_prices(problem.top, _MOST_FIXED_PRICES)[0])
    dip = np.where(is_fixed, 1.0, math.exp(max(_LEAST_DIP, problem.daily_spread)))
    after_a_dip = auctions.sell_rate(floors * dip)
    if after_a_dip >= wanted and not limits.sell_rate_by:
        return None

    lost = auctions.sell_rate(floors) - after_a_dip
    room = auctions.sell_rate(problem.seller.least(problem.columns)) - wanted
    margin = min(round_up(max(lost, 0.0), _MARGIN_STEP), _MOST_OF_THE_ROOM * room)
    if not margin > 0:
        return None
    aim = min(wanted + margin, 1.0)
    return replace(limits, min_click_share=aim) if limits.min_click_share else replace(limits, min_sell_rate=aim)
