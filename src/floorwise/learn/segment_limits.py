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
from floorwise.pose.logged_floors import logged_table
from floorwise.pose.problem import Problem
from floorwise.replay.pricing import priced

_FEWEST = 30  # auctions of a value; with fewer, its sell rate is unknown
_TRIED = 60


def out_of_the_blind(policy: Policy, task: Task, problem: Problem) -> Policy:
    """Keep a model from going under the logged floors, where nothing shows what lower ones would sell.

    A table sees to that as it is learned.
    """
    seller = policy.seller
    auctions = task.auctions
    if policy.is_table or not (seller.scale or Scale()).is_plain or problem.campaigns:
        return policy
    if not hides_low_bids(auctions.top, auctions.second, auctions.floor) or (auctions.floor == 0).sum() >= FEWEST_FREE:
        return policy
    table = logged_table(problem)
    if table is None:
        return policy
    least = within_terms(table, seller)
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
