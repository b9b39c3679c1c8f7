"""The floors that a live test points to."""

from __future__ import annotations

import numpy as np

from floorwise.experiments.outcomes import Outcomes
from floorwise.experiments.sequences import pooled
from floorwise.policy.arms import CURRENT
from floorwise.policy.rules import RuleTable
from floorwise.replay.pricing import priced_by, winning_rules
from floorwise.replay.problem import Problem

_FEWEST = 30  # auctions of an arm under a rule; with fewer, it has that arm's overall effect


def next_floors(plan: list[RuleTable], problem: Problem, outcomes: Outcomes) -> tuple[RuleTable, RuleTable]:
    """Return the candidate, and its rules at the floors of whichever arm did best under each.

    Each rule's effects are drawn toward the arm's overall one, so a thin rule follows the crowd. Where no floor
    did best, the rule gets half the lowest floor tried, which leaves the next test something to multiply.
    """
    table = next((planned for planned in plan if not planned.name.startswith(CURRENT)), plan[0]).with_catch_all()
    rule = winning_rules(table, problem)
    shape = (len(table.keys), outcomes.arms)
    residual = outcomes.revenue - outcomes.expected
    weight = outcomes.weight

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(rule * shape[1] + outcomes.arm, values, shape[0] * shape[1]).reshape(shape)

    def rule_means(values: np.ndarray) -> np.ndarray:
        return (sums(weight * values).sum(axis=1) / np.maximum(sums(weight).sum(axis=1), 1e-300))[:, None]

    residual = residual - rule_means(residual)[rule, 0]
    total = np.maximum(sums(weight), 1e-100)
    usual = np.maximum(rule_means(outcomes.revenue), 1e-30)
    effects = sums(weight * residual) / total / usual
    variances = rule_means(residual**2) * sums(weight**2) / (total * usual) ** 2
    variances[sums(np.ones(len(rule))) < _FEWEST] = np.inf
    scores = np.array([pooled(effects[:, arm], variances[:, arm]) for arm in range(shape[1])])
    scores[~np.isfinite(variances).any(axis=0)] = -np.inf
    if not np.isfinite(scores).any():
        return table, table

    unseen = np.bincount(rule, minlength=shape[0]) == 0
    tried = [np.where(unseen, table.floors, rule_means(priced_by(planned, problem).floors)[:, 0]) for planned in plan]
    loosest = np.min(tried, axis=0) / 2
    if table.scale:  # the rules' own numbers are no prices, and the control keeps the reserves that it always had
        tried = [
            planned.changed(scale=None).predict(table.own_contexts)
            if set(planned.used) <= set(table.fields)
            else np.array(table.floors)
            for planned in plan
        ]
        loosest = np.array(table.floors)
    chosen = np.array([loosest, *tried])[scores.argmax(axis=0), np.arange(shape[0])]
    floors = [
        table.side.rounded(floor * (1 + 1e-9 * table.side.exponent))  # so that a mean of equal floors stays as it is
        for floor in np.where(unseen, table.floors, chosen).tolist()
    ]
    return table, table.changed(floors=floors, name="", share=1.0).with_catch_all()
