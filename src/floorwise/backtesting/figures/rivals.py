"""The methods that a fit compared, each scored as the chosen one was."""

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


def compare_methods(evaluation: Evaluation, rivals: Sequence[Policy]) -> list[Method]:
    """List the rivals and then the evaluated policy, all in the scenario that floors are learned from.

    Rivals are scored on the auctions in memory. Each keeps its distance there from the policy, whose figure comes from
    every auction.
    """
    believed = evaluation.believed
    chosen = Method(evaluation.policy.method, believed.revenue, believed.estimate.lift)
    others = {rival.method: _scored(evaluation, rival) for rival in rivals if rival.method != chosen.method}
    if chosen.lift is None or chosen.lift <= -1 or not others:
        return [*(Method(name, revenue, None) for name, (revenue, _) in others.items()), chosen]
    baseline = chosen.revenue / (1 + chosen.lift)
    shift = chosen.lift - _scored(evaluation, evaluation.policy)[1]
    lifts = {name: max(lift + shift, -1.0) for name, (_, lift) in others.items()}
    return [*(Method(name, baseline * (1 + lift), lift) for name, lift in lifts.items()), chosen]


def _scored(evaluation: Evaluation, policy: Policy) -> tuple[float, float]:
    """Return a policy's mean revenue and its lift on the auctions in memory."""
    comparison = Comparison(replace(evaluation.comparison.pairing, policy=policy), evaluation.problem)
    earned, baseline = evaluation.scenarios.guide.earnings(comparison)
    return earned, earned / (baseline or math.inf) - 1
