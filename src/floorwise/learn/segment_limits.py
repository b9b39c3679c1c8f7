"""Limits for each segment that follow from the log, and that every method then keeps to as it does to a contract."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.bidders.hidden_bids import FEWEST_FREE, hides_low_bids
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.learn.task import Task
from floorwise.policy.contracts import SMALLEST
from floorwise.policy.policy import Policy, within_terms
from floorwise.policy.rules import Key, RuleTable, as_values
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Limits
from floorwise.replay.logged_floors import logged_table
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem

_FEWEST = 30  # auctions of a value; with fewer, its sell rate is unknown
_TRIED = 60


def floors_that_hide_bids(problem: Problem) -> RuleTable | None:
    """Return the table that the log ran under, if nothing shows what lower floors would sell."""
    logged = problem.before_levelling or problem
    floors = logged.hiding_floors
    if not (problem.seller.scale or Scale()).is_plain or problem.campaigns:
        return None
    if not hides_low_bids(logged.top, logged.second, floors) or (floors == 0).sum() >= FEWEST_FREE:
        return None
    return logged_table(logged)


def above_hidden_bids(policy: Policy, task: Task) -> Policy:
    """Keep a model from going under the floors that hide bids. A table sees to that as it is learned."""
    if policy.is_table or task.blind_under is None:
        return policy
    seller = policy.seller
    least = within_terms(task.blind_under, seller)
    return policy.under(replace(seller, contracts=replace(seller.contracts, min_floors=least)))


def caps_for_sales(policy: Policy, problem: Problem, is_final: bool) -> RuleTable | None:
    """Return a cap for each value that sells too seldom under the policy, or None if all sell enough.

    It is the highest that mends this. If it ``is_final``, every value gets one under which any floors sell enough.
    """
    limits = problem.seller.limits
    assert limits.sell_rate_by and limits.min_sell_rate
    labels = as_values(problem.columns.categories(limits.sell_rate_by))
    floors = priced(policy, problem)[0].floors
    auctions = problem.training_set(problem.logged_curves)
    order = np.argsort(labels.codes, kind="stable")
    starts = np.searchsorted(labels.codes[order], np.arange(len(labels.levels) + 1))
    caps: dict[Key, float] = {}
    falls_short = False
    for name, start, stop in zip(labels.levels, starts, starts[1:], strict=False):
        rows = order[start:stop]
        own = auctions.take(rows)
        if len(rows) < _FEWEST:
            continue
        wanted = wanted_sell_rate(own, Limits(min_sell_rate=limits.min_sell_rate)) - 1e-9
        is_short = own.sell_rate(floors[rows]) < min(wanted, limits.min_sell_rate) and floors[rows].any()
        falls_short |= bool(is_short)
        if is_short or is_final:
            tried = np.linspace(0, floors[rows].max(), _TRIED)[1:]
            selling = [
                cap for cap in tried if own.sell_rate(cap if is_final else np.minimum(floors[rows], cap)) >= wanted
            ]
            caps[name,] = float(max(selling, default=SMALLEST)) or SMALLEST
    if not falls_short:
        return None
    return RuleTable(fields=[limits.sell_rate_by], keys=list(caps), floors=list(caps.values()))
