"""A policy's floors on a problem's auctions: by group, and for rules on a bid's size or bidder, by bid."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.enforcement import as_enforced, eased
from floorwise.auction.sales import Reserves
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import BIDDER, Table, fold
from floorwise.core.errors import InputError
from floorwise.policy.policy import Policy, table_policy
from floorwise.policy.rules import RuleTable
from floorwise.read.columns.features import VARIES
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Mixture, Priced, Replay, for_all

#: A group with no more than this share of the traffic is a rounding error.
_NEGLIGIBLE_SHARE = 1e-9


def priced(policy: Policy, problem: Problem) -> Mixture:
    """Return the policy's reserves for each auction: as a sale's, and as the seller's stack would enforce them."""
    mixture = [Priced(_in_force(group.reserves, problem), group.share) for group in stated_prices(policy, problem)]
    # Traffic that draws none of the policy's groups runs with no floor.
    skipped_share = 1 - sum(group.share for group in mixture)
    mixture.append(Priced(Reserves(np.zeros(len(problem))), skipped_share))
    return [
        Priced(_enforced(group.reserves, problem), group.share) for group in mixture if group.share > _NEGLIGIBLE_SHARE
    ]


def stated_prices(policy: Policy, problem: Problem) -> Iterator[Priced]:
    """Yield each group's prices as the user would write them. They must be in the log's currency."""
    try:
        if policy.rules is None:
            yield Priced(_by_model(policy, problem))
        else:
            for table in policy.rules.tables:
                yield Priced(_by_rules(policy, table, problem).prices, table.share)
    except InputError as error:
        remedy = "" if policy.training else " If a column holds that field, pass --field-map COLUMN=FIELD."
        raise InputError(error.code, f"{problem.name}: {error}{remedy}") from None


def priced_by(table: RuleTable, problem: Problem) -> Priced:
    """Return one table's reserves for every auction. Its prices are taken to be in the log's currency."""
    return priced(table_policy(table), problem)[0]


def winning_rules(table: RuleTable, problem: Problem) -> Ints:
    """Return the rule that each auction's top bid met."""
    return _by_rules(table_policy(table), table, problem).rule


def as_logged(problem: Problem, floors: Floats) -> Mixture:
    """Return the floors that were in force. Where ``floors`` are not the logged ones, they take their place."""
    logged = problem.auctions.floors
    bids = problem.auctions.demand
    enforced = as_enforced(bids, logged, problem.need_mechanism())
    if enforced.by_bid is None:
        return for_all(floors)
    by_bid = np.where((floors == logged)[bids.auction], enforced.by_bid, floors[bids.auction])
    return [Priced(Reserves(np.where(bids.top > 0, bids.at_rank(0, by_bid), floors), by_bid))]


def rule_use(policy: Policy, problem: Problem, replay: Replay) -> Floats:
    """Return the weight and the revenue under each rule and default, table after table, as two columns.

    An auction counts for the rule that its winner met.
    """
    assert policy.rules is not None
    parts = []
    for table in policy.rules.tables:
        prices, rule, bid_rules = _by_rules(policy, table, problem)
        reserves = _enforced(_in_force(prices, problem), problem)
        if reserves.by_bid is not None and bid_rules is not None:
            passed = replay.bids.amount >= reserves.by_bid
            left = replay.bids.where(passed)
            rule = np.where(left.counts > 0, left.at_rank(0, bid_rules[passed]), rule)
        size = len(table.names)
        rule = rule % size  # the default is matched as -1, and listed last
        weight = np.bincount(rule, replay.weight, size)
        revenue = np.bincount(rule, replay.weight * replay.outcome(reserves).earned, size)
        parts.append(table.share * np.column_stack([weight, revenue]))
    return np.concatenate(parts)


def _in_force(prices: Reserves, problem: Problem) -> Reserves:
    """Return the prices as a sale's reserves, raised to any minimum that is set outside the policy."""
    reserves = problem.as_reserves(prices)
    least = problem.auctions.least_floor
    return reserves if least is None else reserves.at_least(least, problem.auctions.demand)


def _enforced(reserves: Reserves, problem: Problem) -> Reserves:
    return eased(reserves, problem.auctions.demand, problem.terms.slack)


def _columns(policy: Policy, problem: Problem) -> Table:
    """Return what the policy reads. The log's time column serves whatever it is called."""
    by_bid = problem.auctions.bids.described if policy.rules else [BIDDER]
    varying = {fold(name) for name, why in problem.audit.not_features.items() if why == VARIES}
    for name in policy.features:
        if fold(name) in varying - set(map(fold, (*by_bid, *problem.columns.columns))):
            raise InputError(
                "bad-feature",
                f"The model needs the column {name!r}, which varies within an auction. Check --auction-id.",
            )

    posed = set(map(fold, problem.seller.columns))  # which are converted already
    money = [name for table in policy.tables if table.scale for name in table.scale.columns if fold(name) not in posed]
    table = problem.auctions.with_money(money).columns
    for feature in policy.model.features:
        if feature.is_clock and problem.time is not None and feature.column not in table.columns:
            table = table.with_columns({feature.column: problem.time})
    return table


class _Matched(NamedTuple):
    """A table's prices, the rule that each auction's top bid met, and each bid's if rules tell bids apart."""

    prices: Reserves
    rule: Ints
    bid_rules: Ints | None = None


def _by_model(policy: Policy, problem: Problem) -> Reserves:
    columns = _columns(policy, problem)
    bids = problem.auctions.demand
    if policy.buyers is None or bids.bidder is None:
        return Reserves(policy.predict(columns))
    of_top_bids, of_all_bids = _contexts(columns, bids, policy.features, [BIDDER])
    return Reserves(policy.predict(of_top_bids), policy.predict(of_all_bids))


def _by_rules(policy: Policy, table: RuleTable, problem: Problem) -> _Matched:
    assert policy.rules is not None
    scale = table.scale
    numbers = table.prices

    def matched(rows: Table) -> tuple[Floats, Ints]:
        rule = table.match(rows)
        prices = numbers[rule] if scale is None else scale.prices(numbers[rule], rows)
        return table.within(prices, policy.seller.limits), rule

    columns = _columns(policy, problem)
    bids = problem.auctions.demand
    by_bid = [name for name in bids.described if fold(name) in map(fold, table.used)]
    if not by_bid:
        prices, rule = matched(columns)
        return _Matched(Reserves(prices), rule)
    used = [*table.used, *(scale.columns if scale else ())]
    of_top_bids, of_all_bids = _contexts(columns, bids, used, by_bid)
    prices, rule = matched(of_top_bids)
    bid_prices, bid_rules = matched(of_all_bids)
    return _Matched(Reserves(prices, bid_prices), rule, bid_rules)


def _contexts(columns: Table, bids: Bids, used: list[str], by_bid: list[str]) -> tuple[Table, Table]:
    """Return the columns that are ``used``, for each auction's top bid and for every bid."""
    shared = columns.only(name for name in used if fold(name) not in map(fold, by_bid))
    described = {name: bids.described[name] for name in by_bid}
    return shared.with_columns(bids.top_columns(by_bid)), shared.take(bids.auction).with_columns(described)
