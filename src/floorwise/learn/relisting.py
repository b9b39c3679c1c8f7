"""What an unsold lot is worth if it can always be listed again.

An unsold lot is worth its discounted next sale, less the cost of listing it. What that sale brings depends in turn on
what the lot is worth if it fails again. So the value is a fixed point, which is found by iteration.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.core.draws import Draw
from floorwise.learn.training import to_learn_from
from floorwise.policy.seller import Seller
from floorwise.replay.problem import Problem

_AUCTIONS = 20_000  # enough for one number
_MOST_ROUNDS = 200  # each shrinks the error by the discount times the share that is unsold
_TOLERANCE = 1e-6
#: The next listing's reserve is chosen among these quantiles of the top bid over the estimate, or is 0.
_RESERVE_QUANTILES = np.linspace(0, 0.98, 40)


def with_next_sale(problem: Problem) -> Problem:
    """Return the problem with ``next_sale`` solved for, if the seller relists and a model does not already know it."""
    fallback = problem.seller.fallback
    if not fallback.relist or fallback.next_sale is not None:
        return problem
    return replace(problem, seller=_with_value(problem.seller, _solve_next_sale(problem)))


def _with_value(seller: Seller, next_sale: float) -> Seller:
    return replace(seller, fallback=replace(seller.fallback, next_sale=next_sale))


def _solve_next_sale(problem: Problem) -> float:
    """Solve for what a listing brings, as a multiple of the estimate.

    The next listing is taken to have the best single multiple as its reserve, and to meet new bidders like these.
    """
    scale = problem.seller.scale
    assert scale is not None
    auctions = replace(to_learn_from(problem), whole=None).at_most(_AUCTIONS, Draw.RELISTING_SAMPLE)
    base = scale.base(auctions.features)
    if not auctions.top[base > 0].any():
        return 0.0

    # What each reserve earns and sells does not depend on the unsold value, so it is worked out once.
    multiples = np.quantile(auctions.top[base > 0] / base[base > 0], _RESERVE_QUANTILES)
    tried = [scale.prices(multiple, auctions.features) for multiple in (0.0, *multiples)]
    outcomes = [(auctions.curves.earned(floors), auctions.curves.sold(floors)) for floors in tried]

    worth = 0.0
    for _ in range(_MOST_ROUNDS):
        payoff = _with_value(problem.seller, worth).payoff(auctions.features)
        best = max(auctions.mean(payoff.of(earned, sold)) for earned, sold in outcomes)
        before = worth
        worth = (best + payoff.fee) / auctions.mean(base)
        if abs(worth - before) <= _TOLERANCE * worth:
            break
    return worth
