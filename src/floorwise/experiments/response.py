"""The floors that a live test points to.

Each rule of the candidate gets the floor of whichever arm did best under it. An arm's effect under one rule is noisy,
so it is first shrunk toward that arm's overall effect, by empirical Bayes. A thin rule thus follows the others.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.experiments.outcomes import TINY, Outcomes
from floorwise.experiments.sequences import pooled
from floorwise.policy.arms import CURRENT
from floorwise.policy.rules import RuleTable
from floorwise.replay.pricing import priced_by, winning_rules
from floorwise.replay.problem import Problem

_FEWEST_AUCTIONS = 30  # of an arm under a rule; with fewer, it has that arm's overall effect
# Stand-ins for divisors of 0, whose product can still be squared without underflow.
_LEAST_WEIGHT = 1e-100
_LEAST_REVENUE = 1e-30
_NUDGE = 1e-9  # relative, before rounding, so that a mean of equal floors stays as it is


@dataclass(frozen=True)
class _ByRule:
    """A test's auctions, grouped by the candidate's rule that each falls under."""

    rule: Ints
    rule_count: int
    outcomes: Outcomes

    def sums(self, values: Floats) -> Floats:
        """Return a table of sums, with a row for each rule and a column for each arm."""
        arm_count = self.outcomes.arm_count
        cell = self.rule * arm_count + self.outcomes.arm
        sums = np.bincount(cell, values, self.rule_count * arm_count)
        return sums.astype(np.float64).reshape(self.rule_count, arm_count)

    def means(self, values: Floats) -> Floats:
        """Return each rule's weighted mean, over all arms."""
        weight = self.outcomes.weight
        return self.sums(weight * values).sum(axis=1) / np.maximum(self.sums(weight).sum(axis=1), TINY)

    @property
    def is_unseen(self) -> Mask:
        """Marks the rules under which no auction fell."""
        return np.bincount(self.rule, minlength=self.rule_count) == 0


def propose_floors(plan: list[RuleTable], problem: Problem, outcomes: Outcomes) -> tuple[RuleTable, RuleTable]:
    """Return the candidate, and its rules at the floors of whichever arm did best under each."""
    candidates = [table for table in plan if not table.name.startswith(CURRENT)]
    candidate = (candidates or plan)[0].with_catch_all()
    by_rule = _ByRule(winning_rules(candidate, problem), len(candidate.keys), outcomes)

    effects = _shrunk_effects(by_rule)
    if not np.isfinite(effects).any():
        return candidate, candidate

    best_arm = effects.argmax(axis=0)
    best_floors = _floors_by_arm(candidate, plan, problem, by_rule)[best_arm, np.arange(by_rule.rule_count)]
    floors = np.where(by_rule.is_unseen, candidate.floors, best_floors)
    side = candidate.side
    rounded = [side.rounded(floor * (1 + _NUDGE * side.exponent)) for floor in floors.tolist()]
    return candidate, candidate.changed(floors=rounded, name="", share=1.0).with_catch_all()


def _shrunk_effects(by_rule: _ByRule) -> Floats:
    """Return each arm's relative effect on revenue, with a row for each arm and a column for each rule.

    An arm that has too few auctions under every rule gets minus infinity.
    """
    outcomes = by_rule.outcomes
    weight = outcomes.weight
    residual = outcomes.revenue - outcomes.expected
    residual = residual - by_rule.means(residual)[by_rule.rule]

    total_weight = np.maximum(by_rule.sums(weight), _LEAST_WEIGHT)
    mean_revenue = np.maximum(by_rule.means(outcomes.revenue), _LEAST_REVENUE)[:, None]
    effects = by_rule.sums(weight * residual) / total_weight / mean_revenue

    residual_variance = by_rule.means(residual**2)[:, None]
    variances = residual_variance * by_rule.sums(weight**2) / (total_weight * mean_revenue) ** 2
    counts = by_rule.sums(np.ones(len(weight)))
    variances[counts < _FEWEST_AUCTIONS] = np.inf

    shrunk = np.array([pooled(effects[:, arm], variances[:, arm]) for arm in range(outcomes.arm_count)])
    shrunk[~np.isfinite(variances).any(axis=0)] = -np.inf
    return shrunk


def _floors_by_arm(candidate: RuleTable, plan: list[RuleTable], problem: Problem, by_rule: _ByRule) -> Floats:
    """Return the floor to propose if an arm wins, with a row for each arm and a column for each rule."""
    if not candidate.scale:
        tried = [by_rule.means(priced_by(table, problem).floors) for table in plan]
        # Where the control wins, half the lowest floor tried leaves the next test something to multiply.
        return np.array([np.min(tried, axis=0) / 2, *tried])

    # The rules' own numbers are no prices, and the control keeps the reserves that it always had.
    unchanged = np.array(candidate.floors)
    rows = [unchanged]
    for table in plan:
        if set(table.used) <= set(candidate.fields):
            rows.append(table.changed(scale=None).predict(candidate.own_contexts))
        else:
            rows.append(unchanged)
    return np.array(rows)
