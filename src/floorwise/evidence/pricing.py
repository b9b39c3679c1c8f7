"""A policy's floors on a log: by group, and for size and media-type rules by bid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.losses import payoff
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Table, fold
from floorwise.core.errors import InputError
from floorwise.evidence.replay import Mixture, Priced, Replay
from floorwise.logs.log import AuctionLog
from floorwise.policies.policy import Policy, table_policy
from floorwise.policies.rules import RulesModel, RuleTable


@dataclass(frozen=True)
class RuleUse:
    """A rule, and its shares of all auctions and all revenue. An auction counts for the rule that its top bid met."""

    group: str
    rule: str
    floor: float
    traffic_share: float
    revenue_share: float


def priced(policy: Policy, log: AuctionLog) -> Mixture:
    """Return the policy's floors for each auction, in the log's currency."""
    model = policy.model
    try:
        if not isinstance(model, RulesModel):
            return [Priced(policy.predict(_columns(policy, log)))]
        mixture = [_by_rules(policy, table, log)[0] for table in model.tables]
    except InputError as error:
        remedy = " If a column holds that field, pass --field-map COLUMN=FIELD." * (policy.training is None)
        raise InputError(error.code, f"{log.audit.files[0]}: {error}{remedy}") from None
    skipped = 1 - sum(each.share for each in mixture)
    return [each for each in (*mixture, Priced(np.zeros(len(log)), skipped)) if each.share > 1e-9]


def priced_by(table: RuleTable, log: AuctionLog) -> Priced:
    """Return one table's floors for every auction. They are taken to be in the log's currency."""
    return priced(table_policy(table), log)[0]


def winning_rules(table: RuleTable, log: AuctionLog) -> Ints:
    """Return the rule that each auction's top bid met."""
    return _by_rules(table_policy(table), table, log)[1]


def as_logged(log: AuctionLog, floors: Floats) -> Mixture:
    """Return the floors that were in force, given each auction's."""
    offers = log.offers
    if offers is None or log.floor is None:
        return [Priced(floors)]
    return [_by_bid(log, floors, np.where((floors == log.floor)[offers.auction], offers.floor, floors[offers.auction]))]


def rule_use(policy: Policy, log: AuctionLog, replay: Replay) -> Floats:
    """Return the weight and the revenue under each rule and default, table after table, as two columns."""
    assert isinstance(policy.model, RulesModel)
    parts = []
    for table in policy.model.tables:
        found, winner = _by_rules(policy, table, log)
        size, earned = len(table.keys) + 1, found.earned(replay.top, replay.second, replay.unsold)
        sums = [np.bincount(winner % size, replay.weight * each, size) for each in (1.0, earned)]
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
    per_bid = log.offers.columns.columns if log.offers and isinstance(policy.model, RulesModel) else {}
    varying = {fold(name) for name, why in log.audit.not_features.items() if why == "varies within an auction"}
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


def _by_rules(policy: Policy, table: RuleTable, log: AuctionLog) -> tuple[Priced, Ints]:
    """Return a table's floors, and the rule that gave each."""
    assert isinstance(policy.model, RulesModel)
    currency, columns, offers = policy.model.currency, _columns(policy, log), log.offers
    prices = policy.limits.clip(
        table.prices * (log.rates.get(currency or "", 1.0) if currency != log.currency else 1.0)
    )
    if offers is None or not set(map(fold, table.used)) & set(map(fold, offers.columns.columns)):
        winner = table.match(columns)
        return Priced(prices[winner], table.share), winner
    winner = table.match(columns.with_columns(offers.top_columns(len(log))))
    own = prices[table.match(columns.take(offers.auction).with_columns(offers.columns.columns))]
    return _by_bid(log, prices[winner], own)._replace(share=table.share), winner


def _by_bid(log: AuctionLog, floors: Floats, own: Floats) -> Priced:
    """Reject each bid under its ``own`` floor, and then take the top two from distinct bidders."""
    offers = log.offers
    assert offers is not None
    passed = np.flatnonzero(offers.amount >= own)
    auctions, first = np.unique(offers.auction[passed], return_index=True)
    winner = np.full(len(log), -1)
    winner[auctions] = passed[first]
    rivals = passed[offers.bidder[passed] != offers.bidder[winner[offers.auction[passed]]]]
    second = np.zeros(len(log))
    np.maximum.at(second, offers.auction[rivals], offers.amount[rivals])
    price = bid = offers.amount[winner[auctions]]
    if log.auction != "first-price":
        runner = second[auctions]
        price = np.maximum(own[winner[auctions]], np.where(runner > 0, np.minimum(runner + log.increment, bid), 0.0))
    paid = np.full(len(log), np.nan)
    plain = payoff(floors, log.top, log.price_paid, np.nan)[auctions]
    paid[auctions] = np.where(price == plain, np.nan, price)
    return Priced(floors, paid=paid)
