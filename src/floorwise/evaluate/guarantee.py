"""The best lower bound on a policy's real revenue that validly applies to a backtest."""

from __future__ import annotations

import math

import numpy as np

from floorwise.auction.second_price import SecondPrice
from floorwise.core.errors import InputError, Notice
from floorwise.evaluate.theory import Bound, empirical_bernstein, hoeffding, theorem_1
from floorwise.policy.policy import Policy
from floorwise.policy.seller import Limits
from floorwise.read.log import AuctionLog
from floorwise.replay.pricing import priced
from floorwise.replay.replay import Replay

DELTA = 0.05


def revenue_bound(policy: Policy, log: AuctionLog, max_bid: float, seen: bool) -> Bound | Notice:
    """Return the bound, or the reason why none applies. ``seen`` says that the policy was fitted on this log.

    Bids hidden under a logged floor could only add revenue, so they leave the bound valid.
    """
    highest = (
        log.audit.highest_bid if log.dataset.parts else log.top.max()
    )  # a bound from a random sample is still a bound
    if not highest <= max_bid < math.inf or max_bid <= 0:
        raise InputError(
            "bound-refused",
            f"--max-bid is {max_bid:g}, but {log.name} has a bid of {highest:g}. Give a finite limit "
            "that no bid can pass, chosen without looking at this log.",
        )
    floors = priced(policy, log)
    replay = Replay.of(log, Limits())
    earned = np.sum([each.share * replay.outcome(each.reserves).earned for each in floors], axis=0)
    if replay.mechanism.given_values:
        cause = f"{log.auction} bids do not show the bidders' values"
    elif log.is_tender:
        cause = "the bounds are for sales, not for tenders"
    elif earned.max() > max_bid:
        cause = "an auction can bring in more than --max-bid"
    elif np.ptp(log.auctions.weights) > 0:
        cause = "the bounds need every auction to count alike, and this log has weights"
    elif len(log) < 2:
        cause = "there is only one auction"
    elif not seen:
        both = [bound(earned, max_bid=max_bid, delta=DELTA / 2) for bound in (empirical_bernstein, hoeffding)]
        best = max(both, key=lambda bound: bound.value)
        return Bound(best.name, max(best.value, 0.0), DELTA, best.vacuous)
    elif (
        isinstance(replay.mechanism, SecondPrice) and policy.model.kind == "constant" and floors[0].floors[0] <= max_bid
    ):
        # The class is [0, M], so R = M E (sum of signs)+ / m <= M / (2 sqrt m), whatever the sample.
        loss = theorem_1(
            -float(earned.mean()),
            rademacher=max_bid / (2 * math.sqrt(len(log))),
            auctions=len(log),
            pseudo_dimension=1,
            max_bid=max_bid,
            delta=DELTA,
            empirical=False,
        )
        return Bound(loss.name, max(-loss.value, 0.0), DELTA, loss.vacuous)
    else:
        cause = (
            "the model has seen these auctions, so they are not held out, and Theorem 1 needs a class of floors "
            "fixed before the data was seen. Backtest on later auctions"
        )
    return Notice("bound-refused", f"No lower bound on revenue applies: {cause}.")
