"""Limits for each segment that follow from the log, and that every method then keeps to as it does to a contract."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import FEWEST_FREE, hides_low_bids
from floorwise.core.arrays import Floats
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.learn.task import Task
from floorwise.policy.contracts import NO_FLOOR_ALLOWED
from floorwise.policy.policy import Policy, within_terms
from floorwise.policy.rules import Key, RuleTable, as_values
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Limits
from floorwise.replay.logged_floors import logged_table
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem

#: A segment with fewer auctions than this has no known sell rate, and gets no cap.
_MIN_AUCTIONS = 30
#: Caps are tried on an even grid of this many points, from 0 to the segment's highest floor.
_GRID_POINTS = 60
#: A sell rate that is this far under its aim still meets it, since sums of weights are rounded.
_RATE_SLACK = 1e-9


def floors_that_hide_bids(problem: Problem) -> RuleTable | None:
    """Return the table that the log ran under, if nothing shows what lower floors would sell."""
    logged = problem.before_levelling or problem
    floors = logged.hiding_floors
    scale = problem.seller.scale or Scale()
    if not scale.is_plain or problem.campaigns:
        return None
    has_unfloored_sample = (floors == 0).sum() >= FEWEST_FREE
    if has_unfloored_sample or not hides_low_bids(logged.top, logged.second, floors):
        return None
    return logged_table(logged)


def above_hidden_bids(policy: Policy, task: Task) -> Policy:
    """Keep a model from going under the floors that hide bids. A table sees to that as it is learned."""
    if policy.is_table or task.censoring_floors is None:
        return policy
    seller = policy.seller
    least = within_terms(task.censoring_floors, seller)
    return policy.under(replace(seller, contracts=replace(seller.contracts, min_floors=least)))


def caps_for_sales(policy: Policy, problem: Problem, for_any_floors: bool) -> RuleTable | None:
    """Return a cap for each segment that sells too seldom under the policy, or None if all sell enough.

    A cap is the highest under which the policy's floors would sell enough. With ``for_any_floors`` every segment gets
    one, so low that it would sell enough even if all its floors were at the cap.
    """
    limits = problem.seller.limits
    assert limits.sell_rate_by and limits.min_sell_rate
    labels = as_values(problem.columns.categories(limits.sell_rate_by))
    floors = priced(policy, problem)[0].floors
    auctions = problem.training_set(problem.logged_curves)
    order = np.argsort(labels.codes, kind="stable")
    starts = np.searchsorted(labels.codes[order], np.arange(len(labels.levels) + 1))

    caps: dict[Key, float] = {}
    any_falls_short = False
    for name, start, stop in zip(labels.levels, starts, starts[1:], strict=False):
        rows = order[start:stop]
        if len(rows) < _MIN_AUCTIONS:
            continue
        segment = auctions.take(rows)
        own_floors = floors[rows]
        wanted = wanted_sell_rate(segment, Limits(min_sell_rate=limits.min_sell_rate)) - _RATE_SLACK
        falls_short = segment.sell_rate(own_floors) < min(wanted, limits.min_sell_rate) and bool(own_floors.any())
        any_falls_short |= falls_short
        if falls_short or for_any_floors:
            caps[(name,)] = _highest_cap(segment, own_floors, wanted, for_any_floors)

    if not any_falls_short:
        return None
    return RuleTable(fields=[limits.sell_rate_by], keys=list(caps), floors=list(caps.values()))


def _highest_cap(segment: TrainingSet, floors: Floats, wanted: float, for_any_floors: bool) -> float:
    """Return the highest cap on the grid at which the ``wanted`` share sells, or else the smallest cap there is."""
    for cap in np.linspace(0, floors.max(), _GRID_POINTS)[::-1]:
        capped = cap if for_any_floors else np.minimum(floors, cap)
        if cap > 0 and segment.sell_rate(capped) >= wanted:
            return float(cap)
    return NO_FLOOR_ALLOWED
