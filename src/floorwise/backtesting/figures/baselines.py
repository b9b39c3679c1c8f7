"""The baseline methods of a fit, each scored as the chosen one was."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from floorwise.backtesting.evaluation import Evaluation
from floorwise.policy.policy import Policy
from floorwise.replay.comparison import Comparison


@dataclass(frozen=True)
class Method:
    """A method's revenue per auction, and its lift over the baseline."""

    method: str
    revenue: float
    lift: float | None


def compare_methods(evaluation: Evaluation, baselines: Sequence[Policy]) -> list[Method]:
    """List the baseline methods and then the evaluated policy, all in the scenario that floors are learned from.

    Baselines are scored on the auctions in memory. Each keeps its distance there from the policy, whose figure comes
    from every auction.
    """
    believed = evaluation.believed
    chosen = Method(evaluation.policy.method, believed.revenue, believed.estimate.lift)
    scores = {other.method: _score(evaluation, other) for other in baselines if other.method != chosen.method}
    if not scores:
        return [chosen]
    if chosen.lift is None or chosen.lift <= -1:  # one side earns nothing, so lifts cannot be compared
        methods = [Method(name, revenue, None) for name, (revenue, _) in scores.items()]
        return [*methods, chosen]

    revenue_today = chosen.revenue / (1 + chosen.lift)
    _, chosen_lift_in_memory = _score(evaluation, evaluation.policy)
    shift = chosen.lift - chosen_lift_in_memory
    methods = []
    for name, (_, lift_in_memory) in scores.items():
        lift = max(lift_in_memory + shift, -1.0)
        methods.append(Method(name, revenue_today * (1 + lift), lift))
    return [*methods, chosen]


def _score(evaluation: Evaluation, policy: Policy) -> tuple[float, float]:
    """Return a policy's mean revenue and its lift on the auctions in memory."""
    comparison = evaluation.comparison
    if policy is not comparison.pairing.policy:  # whose floors are worked out already
        comparison = Comparison(replace(comparison.pairing, policy=policy), evaluation.problem)
    earned, baseline = evaluation.scenarios.guide.earnings(comparison)
    return earned, earned / (baseline or math.inf) - 1
