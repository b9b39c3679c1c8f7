"""The choices of a fit, each scored as the chosen one was."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from floorwise.backtesting.evaluation import Evaluation
from floorwise.core.choices import Choice, ChoiceName
from floorwise.policy.policy import Policy
from floorwise.replay.comparison import Comparison, Forecast


def score_choices(evaluation: Evaluation, policies: Mapping[ChoiceName, Policy], chosen: ChoiceName) -> list[Choice]:
    """Score each choice on the evaluation's auctions, in the scenario that floors are learned from."""
    forecasts = {id(policies[chosen]): evaluation.believed}
    choices = []
    for name, policy in policies.items():
        if id(policy) not in forecasts:
            forecasts[id(policy)] = _forecast(evaluation, policy)
        forecast = forecasts[id(policy)]
        choice = Choice(
            name=name,
            lift=forecast.estimate.lift,
            lift_interval=forecast.estimate.interval,
            sell_rate=forecast.sell_rate,
            monthly_gain=evaluation.traffic.monthly(forecast.revenue - forecast.baseline_revenue),
            is_chosen=name == chosen,
        )
        choices.append(choice)
    return choices


def _forecast(evaluation: Evaluation, policy: Policy) -> Forecast:
    comparison = Comparison(replace(evaluation.comparison.pairing, policy=policy), evaluation.problem)
    replayed = comparison.forecast(lambda _, paired: paired)
    return evaluation.scenarios.guide.for_comparison(comparison).forecast(comparison, replayed)
