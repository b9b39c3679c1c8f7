"""Corrections for a live test whose arms share their bidders.

A campaign has one factor for all arms, so the test shows only what a plain replay would. What an arm would earn on all
the traffic, once campaigns had reacted to it alone, has to come from the settled replay.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.enforcement import as_it_ran
from floorwise.bidders.automatic.settling import ReactingMarket
from floorwise.core.arrays import Codes, Floats, Ints, number_rows
from floorwise.replay.campaigns import Campaigns
from floorwise.replay.pricing import as_logged
from floorwise.replay.problem import Problem


def settled_over_plain(problem: Problem, campaigns: Campaigns, floors: Floats, arm: Ints, arms: int) -> Floats:
    """Return what each arm would earn on all the traffic once campaigns had settled, over what it earned in the test.

    ``floors`` are those that ran. Each arm's own auctions stand for the traffic.
    """
    problem = problem.with_auctions(replace(problem.auctions, floor=floors))
    today = ReactingMarket.of(problem, campaigns).today
    traffic = problem.auctions.weights.sum()

    ratios = np.ones(arms)
    for number in np.unique(arm[arm < arms]):
        part = problem.take(arm == number)
        weight = part.auctions.weights
        market = ReactingMarket.of(part, campaigns)
        plain = market.today.earned[0] * traffic / weight.sum()
        if plain > 0:
            # Campaigns hold what they held over all the arms together.
            market = replace(market, today=today).weighted(weight * traffic / weight.sum())
            settled = market.settle(as_logged(part, part.auctions.floors))
            ratios[number] = settled.takings.earned[0] / plain
    return ratios


def crossing_share(problem: Problem, group: Ints | Codes) -> float:
    """Return the chance that two payments of one campaign fall in different groups, over that for any two payments."""
    sales = as_it_ran(problem.auctions, problem.need_mechanism())
    assert sales.bids.bidder is not None
    campaign = sales.bids.bidder.codes[sales.winners] + 1
    paid = sales.price * sales.units * problem.auctions.weights[sales.auction]
    total = paid.sum() or 1.0

    cell = number_rows([campaign, group[sales.auction]], len(paid))
    share_of_campaign = np.bincount(cell, paid)[cell] / np.maximum(np.bincount(campaign, paid)[campaign], 1e-300)
    together_in_campaign = paid @ share_of_campaign / total
    together_by_chance = ((np.bincount(group[sales.auction], paid) / total) ** 2).sum()
    return float(np.clip((1 - together_in_campaign) / max(1 - together_by_chance, 1e-9), 0, 1))
