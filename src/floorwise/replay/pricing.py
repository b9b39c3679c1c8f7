"""A policy's floors on a log: by group, and for size and media-type rules by bid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.enforcement import as_enforced, eased
from floorwise.auction.mechanism import Reserves
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import BIDDER, Table, fold
from floorwise.core.errors import InputError, Notice
from floorwise.policy.policy import Policy, table_policy
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.read.features import VARIES
from floorwise.read.log import AuctionLog
from floorwise.replay.replay import Mixture, Priced, Replay, for_all


@dataclass(frozen=True)
class RuleUse:
    """A rule, and its shares of all auctions and all revenue. An auction counts for the rule that its winner met."""

    group: str
    rule: str
    floor: float
    traffic_share: float
    revenue_share: float


def priced(policy: Policy, log: AuctionLog) -> Mixture:
    """Return the policy's floors for each auction: in the log's currency, and as its stack would enforce them."""
    model = policy.model
    try:
        if isinstance(model, RulesModel):
            mixture = [Priced(_by_rules(policy, table, log).reserves, table.share) for table in model.tables]
        else:
            mixture = [Priced(_by_model(policy, log))]
    except InputError as error:
        remedy = " If a column holds that field, pass --field-map COLUMN=FIELD." * (policy.training is None)
        raise InputError(error.code, f"{log.name}: {error}{remedy}") from None
    mixture.append(Priced(Reserves(np.zeros(len(log))), 1 - sum(each.share for each in mixture)))
    bids, slack = log.auctions.demand, log.terms.slack
    return [Priced(eased(each.reserves, bids, slack), each.share) for each in mixture if each.share > 1e-9]


def priced_by(table: RuleTable, log: AuctionLog) -> Priced:
    """Return one table's floors for every auction. They are taken to be in the log's currency."""
    return priced(table_policy(table), log)[0]


def ceilings_too_high(policy: Policy, log: AuctionLog) -> Notice | None:
    """Warn of ceilings above the cost of buying elsewhere. A replay takes them for that cost, which flatters them."""
    if log.auctions.pivot is None:
        return None
    parts = [table_policy(each) for each in policy.model.tables] if isinstance(policy.model, RulesModel) else [policy]
    ceilings = np.array(
        [each.model_copy(update={"limits": policy.limits}).predict(_columns(policy, log)) for each in parts]
    )
    share = float(np.mean(~((ceilings > 0) & (ceilings <= log.auctions.pivot * (1 + 1e-9))).all(axis=0)))
    message = (
        f"In {share:.1%} of the tenders the ceiling is missing or above the cost of buying elsewhere, so they would "
        "cost more than is shown. Lower those ceilings to that cost."
    )
    return Notice("ceiling-above-cost", message) if share else None


def winning_rules(table: RuleTable, log: AuctionLog) -> Ints:
    """Return the rule that each auction's top bid met."""
    return _by_rules(table_policy(table), table, log).rule


def as_logged(log: AuctionLog, floors: Floats) -> Mixture:
    """Return the floors that were in force. Where ``floors`` are not the logged ones, they take their place."""
    auctions, bids = log.auctions, log.auctions.demand
    found = as_enforced(bids, auctions.floors, log.need_mechanism())
    if found.by_bid is None:
        return for_all(floors)
    by_bid = np.where((floors == auctions.floors)[bids.auction], found.by_bid, floors[bids.auction])
    return [Priced(Reserves(np.where(bids.top > 0, bids.at_rank(0, by_bid), floors), by_bid))]


def rule_use(policy: Policy, log: AuctionLog, replay: Replay) -> Floats:
    """Return the weight and the revenue under each rule and default, table after table, as two columns."""
    assert isinstance(policy.model, RulesModel)
    parts = []
    for table in policy.model.tables:
        reserves, rule, bid_rules = _by_rules(policy, table, log)
        reserves, bids, size = eased(reserves, replay.bids, log.terms.slack), replay.bids, len(table.keys) + 1
        if reserves.by_bid is not None and bid_rules is not None:
            passed = bids.amount >= reserves.by_bid
            left = bids.where(passed)
            rule = np.where(left.counts > 0, left.at_rank(0, bid_rules[passed]), rule)
        sums = [np.bincount(rule % size, replay.weight * each, size) for each in (1.0, replay.outcome(reserves).earned)]
        parts.append(table.share * np.column_stack(sums))
    return np.concatenate(parts)


def rule_shares(model: RulesModel, use: Floats, weight: float, revenue: float) -> list[RuleUse]:
    """Name the rows of ``rule_use``, as shares of these totals."""
    rules = [
        (table.name, *rule) for table in model.tables for rule in zip(table.names, table.prices.tolist(), strict=True)
    ]
    shares = (use / [weight, revenue or 1.0]).tolist()
    return [RuleUse(*rule, *share) for rule, share in zip(rules, shares, strict=True)]


def _columns(policy: Policy, log: AuctionLog) -> Table:
    """Return what the policy reads. The log's time column serves whatever it is called."""
    table = log.columns
    per_bid = log.auctions.bids.described if isinstance(policy.model, RulesModel) else {BIDDER: None}
    varying = {fold(name) for name, why in log.audit.not_features.items() if why == VARIES}
    for name in policy.features:
        if fold(name) in varying - set(map(fold, per_bid)):
            raise InputError(
                "bad-feature",
                f"The model needs the column {name!r}, which varies within an auction. Check --auction-id.",
            )
    for feature in policy.model.features:
        if feature.is_clock and log.time is not None and feature.column not in table.columns:
            table = table.with_columns({feature.column: log.time})
    return table


class _Matched(NamedTuple):
    """A table's reserves, the rule that each auction's top bid met, and each bid's if rules tell bids apart."""

    reserves: Reserves
    rule: Ints
    bid_rules: Ints | None = None


def _by_model(policy: Policy, log: AuctionLog) -> Reserves:
    columns, bids = _columns(policy, log), log.auctions.demand
    if policy.buyers is None or bids.bidder is None:
        return Reserves(log.auctions.mirrored(policy.predict(columns)))
    for_top, for_each = _contexts(columns, bids, policy.features, [BIDDER])
    return Reserves(policy.predict(for_top), policy.predict(for_each))


def _by_rules(policy: Policy, table: RuleTable, log: AuctionLog) -> _Matched:
    assert isinstance(policy.model, RulesModel)
    currency, columns, bids, scale = policy.model.currency, _columns(policy, log), log.auctions.demand, table.scale
    is_converted = currency != log.currency and not (scale and scale.multiple_of)
    numbers = table.prices * (log.terms.rates.get(currency or "", 1.0) if is_converted else 1.0)

    def matched(rows: Table) -> tuple[Floats, Ints]:
        rule = table.match(rows)
        return table.within(numbers[rule] if scale is None else scale.prices(numbers[rule], rows), policy.limits), rule

    by_bid = [name for name in bids.described if fold(name) in map(fold, table.used)]
    if not by_bid:
        floors, rule = matched(columns)
        return _Matched(Reserves(log.auctions.mirrored(floors)), rule)
    if log.is_tender:
        raise InputError(
            "bad-floors", f"Ceilings that differ by {by_bid[0]} within one tender cannot be scored. Remove that field."
        )
    used = [*table.used, *(scale.columns if scale else ())]
    (floors, rule), (own, own_rule) = map(matched, _contexts(columns, bids, used, by_bid))
    return _Matched(Reserves(floors, own), rule, own_rule)


def _contexts(columns: Table, bids: Bids, used: list[str], by_bid: list[str]) -> tuple[Table, Table]:
    """Return the columns that are ``used``, for each auction's top bid and for every bid."""
    shared = columns.only(name for name in used if fold(name) not in map(fold, by_bid))
    own = {name: bids.described[name] for name in by_bid}
    return shared.with_columns(bids.top_columns(by_bid)), shared.take(bids.auction).with_columns(own)
