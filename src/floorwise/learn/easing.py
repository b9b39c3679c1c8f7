"""The floors of the three choices, which are picked on the training auctions."""

from __future__ import annotations

from functools import cache

import numpy as np

from floorwise.bidders.registry import scenarios_of
from floorwise.core.choices import ChoiceName, Point, find_easings
from floorwise.core.draws import Draw
from floorwise.learn.task import Easing
from floorwise.policy.policy import Policy
from floorwise.replay.pricing import as_logged, priced
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Mixture

_MOST_AUCTIONS = 15_000  # on which the trade is traced. Floors that are alike differ little on any auction
_SELL_RATE_SD = 0.5  # at its widest. Floors sell more on the auctions that they were learned from than on others


def make_choices(policy: Policy, eased: Easing, problem: Problem, against: Policy | None) -> dict[ChoiceName, Policy]:
    """Return each choice's floors. Today's are ``against``, or else the logged ones.

    Choices whose floors are the same get the very same object.
    """
    rows = np.flatnonzero(Draw.CHOICES_SAMPLE.of(problem.auctions.keys) < _MOST_AUCTIONS / len(problem))
    sample = problem.take(rows)
    auctions = scenarios_of(problem).guide.auctions().take(rows)

    def outcome(floors: Mixture) -> tuple[float, float]:
        payoff = sum(group.share * auctions.mean(auctions.payoff(group.floors)) for group in floors)
        return payoff, sum(group.share * auctions.sell_rate(group.floors) for group in floors)

    today = as_logged(sample, sample.auctions.floors) if against is None else priced(against, sample)
    todays_payoff, todays_sell_rate = outcome(today)

    @cache
    def policy_at(easing: float) -> Policy:
        return policy.model_copy(update={"model": eased(easing)}) if easing else policy

    def measure(easing: float) -> Point:
        payoff, sell_rate = outcome(priced(policy_at(easing), sample))
        return Point(payoff - todays_payoff, sell_rate)

    noise = _SELL_RATE_SD / np.sqrt(len(rows))
    return {name: policy_at(easing) for name, easing in find_easings(measure, todays_sell_rate + noise).items()}
