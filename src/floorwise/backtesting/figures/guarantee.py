"""The best lower bound on a policy's real revenue that validly applies to a backtest."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.payoff import Payoff
from floorwise.backtesting.matching import SEEN_IN_TRAINING
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.learn.theory import Bound, empirical_bernstein, hoeffding, theorem_1
from floorwise.policy.policy import Policy
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay

#: The chance that a bound fails.
DELTA = 0.05


def revenue_bound(policy: Policy, problem: Problem, max_bid: float) -> Bound | Finding:
    """Return the bound, or the reason why none applies.

    Bids hidden under a logged floor could only add revenue, so they leave the bound valid. So does a random sample.
    """
    highest = problem.audit.highest_bid
    if not highest <= max_bid < math.inf or max_bid <= 0:
        raise InputError(
            "bound-refused",
            f"--max-bid is {max_bid:g}, but {problem.name} has a bid of {highest:g}. Give a finite limit "
            "that no bid can pass, chosen without looking at this log.",
        )
    groups = priced(policy, problem)
    replay = replace(Replay.of(problem), payoff=Payoff(np.zeros(len(problem))))
    earned = np.sum([group.share * replay.outcome(group.reserves).earned for group in groups], axis=0)
    cause = _why_not_under(problem.stated) or _why_not_on_these(problem, earned, max_bid)
    if cause:
        return _refused(cause)

    if not problem.finding(SEEN_IN_TRAINING):
        # Taking the better of two bounds splits the chance of failure between them.
        both = [bound(earned, max_bid=max_bid, delta=DELTA / 2) for bound in (empirical_bernstein, hoeffding)]
        best = max(both, key=lambda bound: bound.value)
        return Bound(best.name, max(best.value, 0.0), DELTA, best.vacuous)

    # On its own training auctions, only a single floor has a bound: a uniform one, over all floors up to the limit.
    dimension = problem.stated.capabilities.pseudo_dimension
    if dimension is None or policy.features or groups[0].floors[0] > max_bid:
        return _refused(
            "the model has seen these auctions, so they are not held out, and Theorem 1 needs a class of floors "
            "fixed before the data was seen. Backtest on later auctions"
        )
    # The class is [0, M], so R = M E (sum of signs)+ / m <= M / (2 sqrt m), whatever the sample.
    loss = theorem_1(
        -float(earned.mean()),
        rademacher=max_bid / (2 * math.sqrt(len(problem))),
        auctions=len(problem),
        pseudo_dimension=dimension,
        max_bid=max_bid,
        delta=DELTA,
        empirical=False,
    )
    return Bound(loss.name, max(-loss.value, 0.0), DELTA, loss.vacuous)


def _why_not_on_these(problem: Problem, earned: Floats, max_bid: float) -> str | None:
    if earned.max() > max_bid:
        return "an auction can bring in more than --max-bid"
    if np.ptp(problem.auctions.weights) > 0:
        return "the bounds need every auction to count alike, and this log has weights"
    if len(problem) < 2:
        return "there is only one auction"
    return None


def _refused(cause: str) -> Finding:
    return Finding("bound-refused", "No lower bound on the {revenue} applies: {cause}.", {"cause": cause})


def _why_not_under(mechanism: Mechanism) -> str | None:
    """Return why the guarantees on revenue say nothing of such auctions, if that is so."""
    if mechanism.side.capabilities.reserve_is_ceiling:
        return "the bounds are for sales, not for tenders"
    if mechanism.capabilities.bids_are_values:
        return None
    if mechanism.capabilities.sells_clicks:
        return "bids that are paid as they stand do not show the bidders' values"
    return f"{mechanism.name} bids do not show the bidders' values"
