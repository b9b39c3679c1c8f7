"""``backtest``: scoring a policy on a log."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Unpack

from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.names import FieldMap
from floorwise.evaluate.evaluation import Setup, evaluate
from floorwise.evaluate.guarantee import revenue_bound
from floorwise.evaluate.matching import seen_before
from floorwise.evaluate.theory import Bound
from floorwise.pipeline.results import Backtest
from floorwise.pipeline.steps import check_usable, judge, problem_for
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.seller import Seller, SellerOptions
from floorwise.read.log import AuctionLog
from floorwise.replay.shocks import unseen_shock


def backtest(
    policy: PolicyLike,
    log: AuctionLog,
    *,
    against: PolicyLike | None = None,
    field_map: FieldMap = None,
    max_bid: float | None = None,
    prices: float = 1.0,
    by: str | None = None,
    **terms: Unpack[SellerOptions],
) -> Backtest:
    """Score a policy on a log, and say whether to adopt it.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    log : AuctionLog
        Auctions that the policy was not fitted on. If it was, the verdict cannot be ``adopt``.
    against : as ``policy``, optional
        What runs today. The default is the logged floors if there are any, else no reserve.
    field_map : dict, optional
        Which column holds each field of a floors file, such as ``{"site": "domain"}``.
    max_bid : float, optional
        A limit that no bid can pass, known beforehand. With it, the result has a ``bound``.
    prices : float
        What every bid and logged floor is multiplied by first, such as 0.7 for a fall of 30%.
    by : str, optional
        The column each of whose values gets an entry in ``segments``.
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor
    min_click_share, multiple_of, max_floor_column, acts_as, commission, buyers_premium, listing_fee, relist
        The seller's terms, as in ``fit``. They take the place of those that the policy was fitted under.
    """
    check_usable(log)
    chosen = as_policy(policy, field_map)
    baseline = None if against is None else as_policy(against, field_map)
    problem = problem_for(chosen, log, Seller.of(**terms)).noting(seen_before(chosen, log))
    chosen = chosen.under(problem.seller)
    if prices != 1:
        if not 0 < prices < math.inf or not problem.seller.side.keeps_the_item:
            raise InputError("bad-option", f"--prices is {prices}. It takes a number above 0, and a seller's log.")
        problem = replace(problem, dataset=problem.dataset.then(lambda part: part.with_prices_times(prices)))
    bound = None if max_bid is None else revenue_bound(chosen, problem, max_bid)
    if isinstance(bound, Finding):
        problem = problem.noting([bound])
    setup = Setup(against=baseline, shock=unseen_shock(problem.auctions, problem.auctions), by=by)
    result = judge(evaluate(chosen, problem, setup))
    return replace(result, bound=bound) if isinstance(bound, Bound) else result
