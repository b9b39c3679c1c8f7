"""What each rule of a table changes: the floor that its auctions had before, and what they gain."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.policy.policy import Policy
from floorwise.policy.rules import WILDCARD, RuleTable
from floorwise.policy.scale import Scale
from floorwise.replay.outcomes import PairedOutcomes
from floorwise.replay.pricing import winning_rules
from floorwise.replay.replay import largest

#: Floors count as one if their variance is under this share of their squared mean. That allows for rounding in sums.
_SAME_FLOOR_VARIANCE = 1e-9


@dataclass(frozen=True)
class RuleEffect:
    """A rule, and what becomes of the auctions that meet it.

    Attributes
    ----------
    values : dict
        The value that the rule names in each field. It leaves out those with a wildcard.
    before : float or None
        The mean floor that these auctions had, in the table's terms. None if no auction met the rule.
    is_mean : bool
        Whether they had several floors.
    is_moved : bool
        Whether any of them gets another floor.
    gain : float
        What they add to the mean revenue of all auctions. So the rules' gains add up to the whole.
    """

    rule: str
    values: dict[str, str]
    floor: float
    before: float | None = None
    is_mean: bool = False
    is_moved: bool = False
    gain: float = 0.0
    lift: float | None = None


class _RuleSums(NamedTuple):
    """One row of ``effect_sums``."""

    weight: float
    earned: float
    baseline: float
    moved: float
    before: float
    before_squared: float


def sole_table(policy: Policy) -> RuleTable | None:
    """Return the policy's table, if it has just one. Where traffic draws among several, no rule owns a gain."""
    return policy.rules.main if policy.rules and len(policy.rules.tables) == 1 else None


def effect_sums(outcomes: PairedOutcomes, table: RuleTable) -> Floats:
    """Return a row for each rule and then the default, with the fields of ``_RuleSums`` as columns."""
    part = outcomes.part
    weight = outcomes.weight
    old = largest(outcomes.paired.baseline).floors
    new = largest(outcomes.paired.floors).floors

    # A sale's reserves become the table's numbers, which may be ceilings or multiples of a column.
    base = (part.seller.scale or Scale()).base(part.columns)
    before = part.seller.side.mirrored(old, part.outside) / np.where(base > 0, base, np.inf)

    by_auction = {
        "weight": weight,
        "earned": outcomes.ours.earned,
        "baseline": outcomes.theirs.earned,
        "moved": weight * (old != new),
        "before": weight * before,
        "before_squared": weight * before**2,
    }
    size = len(table.prices)
    rule = winning_rules(table, part) % size  # the default is matched as -1, and listed last
    return np.column_stack([np.bincount(rule, by_auction[name], size) for name in _RuleSums._fields])


def rule_effects(policy: Policy, sums: Floats | None) -> list[RuleEffect]:
    """Return each rule's effect, table after table, each with its default last. Without ``sums`` none is known."""
    if policy.rules is None:
        return []
    effects = []
    for table in policy.rules.tables:
        for name, values, floor in zip(table.names, named_values(table), table.prices.tolist(), strict=True):
            effects.append(RuleEffect(name, values, floor))
    if sums is None:
        return effects
    total_weight = float(sums[:, 0].sum())
    return [_measured(own, _RuleSums(*row), total_weight) for own, row in zip(effects, sums.tolist(), strict=True)]


def named_values(table: RuleTable) -> list[dict[str, str]]:
    """Return the value that each rule names in each field, and then the default's, which names none."""
    named = [
        {field: value for field, value in zip(table.fields, key, strict=True) if value != WILDCARD}
        for key in table.keys
    ]
    return [*named, {}]


def _measured(effect: RuleEffect, total: _RuleSums, total_weight: float) -> RuleEffect:
    if not total.weight:
        return effect
    before = total.before / total.weight
    variance = total.before_squared / total.weight - before**2
    return replace(
        effect,
        before=before,
        is_mean=variance > _SAME_FLOOR_VARIANCE * before**2,
        is_moved=total.moved > 0,
        gain=(total.earned - total.baseline) / total_weight,
        lift=total.earned / total.baseline - 1 if total.baseline > 0 else None,
    )
